"""What all methods share: credentials, decoding, statuses and the count of open streams."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from .. import limits
from ..errors import Refusal
from ..logs import log
from ..security.access import Authenticator
from ..security.tokens import Grant
from ..translate.values import shorten

Context = grpc.aio.ServicerContext[bytes, bytes]
RequestT = TypeVar("RequestT", bound=Message)

# Clients drop a status whose metadata passes 8 KiB, and each byte of the text may be sent as three.
_STATUS_BYTES = 2400


class Calls:
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._open: dict[Callable[[Refusal], None], None] = {}

    def grant(self, context: Context) -> Grant:
        return self._authenticator.authenticate(header(context, "authorization"))

    def unary(
        self, request_type: type[RequestT], method: Callable[[RequestT, Grant], Awaitable[Message]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        return self.unary_with_context(request_type, lambda request, grant, _: method(request, grant))

    def unary_with_context(
        self, request_type: type[RequestT], method: Callable[[RequestT, Grant, Context], Awaitable[Message]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        """Served as a stream of one, which is the same on the wire: a stranger's request is never read."""

        async def handle(_requests: object, context: Context) -> bytes:
            try:
                grant = self.grant(context)
                response = await method(await read_one(context, request_type), grant, context)
                return response.SerializeToString()
            except Exception as error:
                refusal = refusal_for(error)
            await abort(context, refusal)

        return grpc.stream_unary_rpc_method_handler(handle)

    @contextmanager
    def stream(self, check: Callable[[], object], end: Callable[[Refusal], None]) -> Iterator[None]:
        """Count an open stream. It is told to `end` if `check` refuses new tokens, or if the server stops."""

        def recheck() -> None:
            try:
                check()
            except Refusal as refusal:
                end(refusal)

        check()
        if len(self._open) >= limits.STREAMS:
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED, f"this server has its limit of {limits.STREAMS} streams"
            )
        self._open[end] = None
        try:
            with self._authenticator.rechecking(recheck):
                yield
        finally:
            del self._open[end]

    def end_streams(self, refusal: Refusal) -> None:
        for end in list(self._open):
            end(refusal)


def header(context: Context, name: str) -> str:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), "")


async def read_one(context: Context, request_type: type[RequestT]) -> RequestT:
    if not isinstance(payload := await context.read(), bytes):
        raise Refusal(StatusCode.INVALID_ARGUMENT, "the call has no request")
    return request_type.FromString(payload)


def only_manager(visible: Iterable[str]) -> str:
    """What an empty `rm_id` means."""
    rm_ids = sorted(visible)
    if not rm_ids:
        raise Refusal(StatusCode.FAILED_PRECONDITION, "no resource manager has registered yet")
    if len(rm_ids) > 1:
        names = ", ".join(map(repr, rm_ids))
        raise Refusal(
            StatusCode.INVALID_ARGUMENT, f"there are several resource managers; name one of {names}"
        )
    return rm_ids[0]


def require(allowed: bool, verb: str, rm_id: str) -> None:
    if not allowed:
        raise Refusal(
            StatusCode.PERMISSION_DENIED,
            f"this token may not {verb} resource manager {shorten(rm_id, 200)!r}",
        )


def refusal_for(error: Exception) -> Refusal:
    """Always a new one: a traceback would keep a large request alive until the next garbage collection."""
    if isinstance(error, Refusal):
        return Refusal(error.code, str(error))
    if isinstance(error, DecodeError):
        return Refusal(
            StatusCode.INVALID_ARGUMENT, "the request is not a valid message of this method's type"
        )
    log.error("a call failed", exc_info=error)
    return Refusal(
        StatusCode.INTERNAL, f"the server failed ({type(error).__name__}); its log has the details"
    )


async def abort(context: Context, refusal: Refusal) -> NoReturn:
    text = str(refusal).encode(errors="replace")
    details = text[:_STATUS_BYTES].decode(errors="ignore") + ("..." if len(text) > _STATUS_BYTES else "")
    if refusal.code in (
        StatusCode.UNAUTHENTICATED,
        StatusCode.PERMISSION_DENIED,
        StatusCode.RESOURCE_EXHAUSTED,
    ):
        log.warning("call refused", code=refusal.code.name, reason=details, peer=context.peer())
    await context.abort(refusal.code, details)
