"""Requests to the API server: credentials, limits, retries, and what a failure means."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
import structlog
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from .backoff import Backoff
from .credentials import Credentials, load_credentials
from .errors import ApiError, CredentialsError, OutcomeUnknown, Refused
from .objects import Struct

T = TypeVar("T")
log = structlog.get_logger()

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_LONGEST_RETRY_AFTER = 300.0
_CONNECT_SECONDS = 10.0
_REREAD_SECONDS = 60.0


class _GuardedBody(aiohttp.BytesPayload):
    """Decides as the bytes leave whether they should: waiting for a slot or a connection can take seconds."""

    def __init__(
        self, data: bytes, may_write: Callable[[], bool] | None, provided: Callable[[], bool] | None
    ) -> None:
        super().__init__(data)
        self.has_left = False
        self._may_write = may_write
        self._provided = provided

    def check_fence(self) -> None:
        if self._may_write and not self._may_write():
            raise Refused(0, "not sent, because this process may no longer hold its Lease")

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        if self._provided and not self._provided():
            raise Refused(0, "not sent, because it is no longer wanted")
        self.check_fence()
        self.has_left = True
        await super().write_with_length(writer, content_length)


class ApiClient:
    """One cluster, shared by everything in the process. Made by `connect`."""

    def __init__(
        self,
        http: aiohttp.ClientSession,
        kubeconfig: Path | str | None,
        credentials: Credentials,
        concurrency: int,
    ) -> None:
        self._http = http
        self._kubeconfig = kubeconfig
        self._credentials = credentials
        self._renewing = asyncio.Lock()
        self._slots = asyncio.Semaphore(concurrency)
        self.server = credentials.server
        self.namespace = credentials.namespace
        """The pod's own namespace, or that of the kubeconfig's context."""
        self.may_write: Callable[[], bool] | None = None
        """The fence: while it says no, only reads and urgent requests are sent."""

    @property
    def saturated(self) -> bool:
        """A new request would have to queue, so what can wait should."""
        return self._slots.locked()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        attempts: int = 5,
        timeout: float = 30.0,
        urgent: bool = False,
        provided: Callable[[], bool] | None = None,
    ) -> bytes:
        """Send `body` (bytes, or anything JSON can hold) and return the answer's bytes.

        Throttled and undelivered requests are tried up to `attempts` times, and so are reads that
        break or meet a 5xx. A write is never repeated after an unknown outcome, so `Refused` always
        means that nothing changed. `urgent`, which is for the Lease, skips the concurrency limit
        and the fence. A body is sent only if `provided()` holds at the last moment.
        """
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        may_write = None if urgent or method == "GET" else self.may_write
        guarded = _GuardedBody(data, may_write, provided) if data and (may_write or provided) else None
        payload = guarded or data
        headers = ("Content-Type", content_type), ("Accept", accept)
        backoff = Backoff()
        while True:
            try:
                async with contextlib.nullcontext() if urgent else self._slots:
                    if guarded:
                        guarded.check_fence()  # spares a connection
                    response = await self._open(method, path, query, payload, headers, _within(timeout))
                    return await _read(response)
            except ApiError as error:
                attempts -= 1
                if attempts <= 0 or not _worth_repeating(method, error):
                    raise
                await asyncio.sleep(backoff.next(error.retry_after))

    async def get(self, path: str, type: type[T], *, query: Mapping[str, str] | None = None) -> T:
        return msgspec.json.decode(await self.request("GET", path, query=query), type=type)

    async def create(self, path: str, body: object) -> bytes:
        return await self.request("POST", path, body)

    async def update(self, path: str, body: object) -> bytes:
        return await self.request("PUT", path, body)

    async def patch(self, path: str, body: object, *, strategic: bool = False) -> bytes:
        content_type = STRATEGIC_PATCH if strategic else MERGE_PATCH
        return await self.request("PATCH", path, body, content_type=content_type)

    async def delete(self, path: str, *, uid: str, grace_seconds: int | None = None) -> bool:
        """Delete the object only if it is still the one with `uid`. False: it was already gone."""
        options: dict[str, object] = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        try:
            await self.request("DELETE", path, options)
        except Refused as error:
            if error.status in (404, 409):
                return False
            raise
        return True

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], *, deadline: float
    ) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        """A long GET, outside the concurrency limit, as batches of whole lines of any length."""
        response = await self._open("GET", path, query, None, (), _within(deadline))
        try:
            yield _lines(response)
        except (aiohttp.ClientError, OSError) as error:
            raise _broken(error) from error
        finally:
            response.close()

    def for_another_loop(self) -> contextlib.AbstractAsyncContextManager["ApiClient"]:
        """A client of the same cluster that shares no connection with this one. Enter it on that loop."""
        component = self._http.headers["User-Agent"]
        return _opened(self._kubeconfig, self._credentials, component, 1, _REREAD_SECONDS)

    async def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | _GuardedBody | None,
        headers: tuple[tuple[str, str], ...],
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """The response of a request that succeeded, with its body unread."""
        url = URL(f"{self.server}{quote(path)}{'?' + urlencode(query) if query else ''}", encoded=True)
        renewed = False
        while True:
            credentials = self._credentials
            try:
                response = await self._http.request(
                    method,
                    url,
                    data=data,
                    headers=(*credentials.headers, *headers),
                    timeout=timeout,
                    allow_redirects=False,
                    ssl=credentials.tls,
                    server_hostname=credentials.server_name,
                    proxy=credentials.proxy,
                )
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                # aiohttp itself repeats a PUT or DELETE whose kept-alive connection broke, so for
                # those a failure to connect may hide a first attempt that arrived.
                kind = OutcomeUnknown if method in ("PUT", "DELETE") else Refused
                raise kind(0, f"cannot reach {self.server}: {error}") from error
            except (aiohttp.ClientError, OSError) as error:
                withheld = error.__cause__
                if isinstance(withheld, Refused) and isinstance(data, _GuardedBody) and not data.has_left:
                    raise withheld from None
                raise _broken(error) from error
            if response.status < 300:
                return response
            failure = error_from_status(await _read(response), response.status, response.headers)
            if response.status != 401 or renewed:
                raise failure
            await self._renew(credentials)
            renewed = True

    async def _renew(self, stale: Credentials) -> None:
        async with self._renewing:
            if self._credentials is not stale:
                return  # a burst of 401s runs the exec plugin once
            try:
                self._credentials = await load_credentials(self._kubeconfig, stale)
            except CredentialsError as error:
                log.warning("keeping the old credentials", error=str(error))
                self._credentials = dataclasses.replace(stale)  # the rest of the burst need not try too

    async def _keep_credentials_fresh(self, period: float) -> None:
        while True:
            await asyncio.sleep(period)
            if not self._credentials.lasts(2 * period):
                await self._renew(self._credentials)


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: Path | str | None = None,
    *,
    component: str = "fairhorn",
    concurrency: int = 32,
    reread_seconds: float = _REREAD_SECONDS,
) -> AsyncIterator[ApiClient]:
    """Load credentials (or raise `CredentialsError`) and open a client. Nothing is sent yet."""
    credentials = await load_credentials(kubeconfig)
    async with _opened(kubeconfig, credentials, component, concurrency, reread_seconds) as client:
        yield client


@contextlib.asynccontextmanager
async def _opened(
    kubeconfig: Path | str | None,
    credentials: Credentials,
    component: str,
    concurrency: int,
    reread_seconds: float,
) -> AsyncIterator[ApiClient]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": component, "Accept": JSON, "Accept-Encoding": "identity"},
        read_bufsize=2**20,
    ) as http:
        client = ApiClient(http, kubeconfig, credentials, concurrency)
        refresher = asyncio.create_task(client._keep_credentials_fresh(reread_seconds))
        try:
            yield client
        finally:
            refresher.cancel()


class _Cause(Struct):
    reason: str = ""


class _Details(Struct):
    causes: tuple[_Cause, ...] = ()
    retry_after_seconds: float | None = None


class _Status(Struct):
    code: int = 500
    reason: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


def error_from_status(body: bytes, code: int | None = None, headers: Mapping[str, Any] = {}) -> ApiError:
    """The error that a `Status` object stands for. A load balancer may send any text instead."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status(message=body[:200].decode(errors="replace").strip())
    code = code or status.code
    header = headers.get("Retry-After", "")
    pause = float(header) if header.isdecimal() else status.details.retry_after_seconds
    return (OutcomeUnknown if code >= 500 or code == 408 else Refused)(
        code,
        status.message or "the API server gave no reason",
        reason=status.reason,
        causes=[cause.reason for cause in status.details.causes],
        retry_after=pause and min(pause, _LONGEST_RETRY_AFTER),
    )


def _worth_repeating(method: str, error: ApiError) -> bool:
    if isinstance(error, OutcomeUnknown):
        return method == "GET"
    return error.status in (0, 429)


@lru_cache(maxsize=64)
def _within(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS)


def _broken(error: Exception) -> OutcomeUnknown:
    cause = "it timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
    return OutcomeUnknown(0, f"no answer from the API server: {cause}")


async def _read(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.read()
    except (aiohttp.ClientError, OSError) as error:
        raise _broken(error) from error


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    unfinished: list[bytes] = []
    while chunk := await response.content.readany():
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*unfinished, lines[0]])
            unfinished.clear()
            yield lines
        unfinished.append(rest)
