"""Replies are built in paced slices, shared by all who ask the same, and sent at the same pace."""

import asyncio
import re
import time
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from math import inf

from aiohttp import web
from aiohttp.typedefs import Handler

from ..driver.pacing import Pacer
from ..errors import Refusal
from ..limits import MIB
from .encoding import encode, json_pieces

JSON = "application/json; charset=UTF-8"

_LEAST_COMPRESSED_BYTES = 1400
_KEPT_SECONDS = 2.0
_KEPT_BYTES = 128 * MIB
_WRITE_PATIENCE_SECONDS = 30.0
# aiohttp's own work cannot be timed apart from its waiting, so it is charged at these estimates.
_SECONDS_PER_WRITE = 0.0004
_SECONDS_PER_BYTE = 1 / (500 * MIB)
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)


class Failure(Exception):
    """A request ends with this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def body(self) -> bytes:
        return encode({"status_code": self.status, "message": str(self), "description": str(self)})


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Failure as error:
        failure = error
    except Refusal as refusal:  # the token was revoked meanwhile
        failure = Failure(401, str(refusal))
    return web.Response(status=failure.status, body=failure.body(), headers={"Content-Type": JSON})


@dataclass
class _Shared:
    building: asyncio.Lock = field(default_factory=asyncio.Lock)
    readers: int = 0
    begun_at: float = -inf
    parts: list[bytes] = field(default_factory=list)
    compressed: bool = False
    expiry: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


class Replies:
    def __init__(self, pacer: Pacer) -> None:
        self.pacer = pacer
        self._shared: dict[Hashable, _Shared] = {}
        self._kept_bytes = 0

    async def json(
        self, request: web.Request, key: Hashable, build: Callable[[], object], *, fresh: bool = False
    ) -> web.StreamResponse:
        return await self.send(request, key, lambda: json_pieces(build()), fresh=fresh)

    async def send(
        self,
        request: web.Request,
        key: Hashable,
        build: Callable[[], Iterable[bytes]],
        content_type: str = JSON,
        *,
        fresh: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> web.StreamResponse:
        """The reply shows all that the scheduler did before the request came.

        `key` holds all that it depends on besides the path. A `fresh` one changes even on an idle scheduler.
        """
        gzip = bool(_ACCEPTS_GZIP.search(request.headers.get("Accept-Encoding", "")))
        parts, compressed = await self._body((request.rel_url.raw_path, key, gzip), build, gzip, fresh)
        response = web.StreamResponse(
            headers={
                "Content-Type": content_type,
                "Cache-Control": "no-store",
                "Vary": "Accept-Encoding",
                "X-Content-Type-Options": "nosniff",
                **({"Content-Encoding": "gzip"} if compressed else {}),
                **(headers or {}),
            }
        )
        response.content_length = sum(map(len, parts))
        with suppress(ConnectionError):
            await response.prepare(request)
            for part in () if request.method == "HEAD" else parts:
                await self.write(request, response, part)
        return response

    async def write(
        self,
        request: web.Request,
        response: web.StreamResponse,
        data: bytes,
        patience: float = _WRITE_PATIENCE_SECONDS,
    ) -> None:
        """Raises ConnectionError if the reader has gone, or has stopped reading."""
        await self.pacer.turn()
        self.pacer.charge(_SECONDS_PER_WRITE + len(data) * _SECONDS_PER_BYTE)
        try:
            async with asyncio.timeout(patience):
                await response.write(data)
        except TimeoutError:
            if request.transport:
                request.transport.abort()
            raise ConnectionAbortedError from None

    async def _body(
        self, key: Hashable, build: Callable[[], Iterable[bytes]], gzip: bool, fresh: bool
    ) -> tuple[list[bytes], bool]:
        now = time.monotonic()
        oldest = now if fresh else max(self.pacer.last_activity, now - _KEPT_SECONDS)
        shared = self._shared.setdefault(key, _Shared())
        shared.readers += 1
        try:
            async with shared.building:
                if shared.begun_at <= oldest:
                    await self._build(shared, build, gzip)
                return shared.parts, shared.compressed
        finally:
            shared.readers -= 1
            if shared.expiry:
                shared.expiry.cancel()
            kept = _KEPT_SECONDS if shared.parts and self._kept_bytes <= _KEPT_BYTES else 0
            shared.expiry = asyncio.get_running_loop().call_later(kept, self._forget, key)

    async def _build(self, shared: _Shared, build: Callable[[], Iterable[bytes]], gzip: bool) -> None:
        begun_at, compressed = -inf, False

        def pieces() -> Iterator[bytes]:
            nonlocal begun_at, compressed
            begun_at, remaining, head = time.monotonic(), iter(build()), b""
            for piece in remaining:
                head += piece
                if len(head) >= _LEAST_COMPRESSED_BYTES:
                    compressed = gzip
                    break
                yield b""
            whole = chain([head], remaining)
            yield from _gzipped(whole) if compressed else whole

        parts = [b"".join(some) async for some in self.pacer.slices(pieces())]
        self._kept_bytes += sum(map(len, parts)) - shared.size
        shared.parts, shared.compressed, shared.begun_at = _coalesced(parts), compressed, begun_at

    def _forget(self, key: Hashable) -> None:
        if not self._shared[key].readers:
            self._kept_bytes -= self._shared.pop(key).size


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=1, wbits=zlib.MAX_WBITS | 16)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _coalesced(parts: list[bytes], size: int = MIB // 4) -> list[bytes]:
    """Each part takes a turn to send, so small ones are joined."""
    joined = parts[:1]
    for part in parts[1:]:
        if len(joined[-1]) < size:
            joined[-1] += part
        else:
            joined.append(part)
    return joined
