"""Events, in batches and as a stream."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import web

from ...errors import Refusal
from ..access import AUTHENTICATOR, grant_of
from ..encoding import Fields, Lazy, amounts, encode, nanoseconds, present
from ..records.event_log import EventLog
from ..records.options import unsigned
from ..records.recorder import Recorder
from ..replies import JSON, Failure, Replies
from ..scope import Scope

_WRITE_PATIENCE_SECONDS = 5.0
_EVENTS_AT_ONCE = 2000


@dataclass(eq=False)
class _Stream:
    client: str
    opened_at: datetime


class EventRoutes:
    def __init__(self, recorder: Recorder, replies: Replies) -> None:
        self._recorder = recorder
        self._replies = replies
        self._unregistered = EventLog()  # stands in until there is a resource manager
        self._streams: dict[_Stream, EventLog] = {}

    async def batch(self, request: web.Request) -> web.StreamResponse:
        log = self._log(request)
        start, count = _number(request, "start", 0), _number(request, "count", log.options.batch_size)
        if not count:
            raise Failure(400, "0 is not a valid value for 'count'")
        count = min(count, log.options.batch_size)

        def build() -> Fields:
            is_kept = log.lowest_id <= start < log.next_id
            return Lazy(
                InstanceUUID=self._recorder.instance,
                LowestID=log.lowest_id,
                HighestID=max(0, log.next_id - 1),
                EventRecords=_records(log, start, start + count) if is_kept else None,
            )

        return await self._replies.json(request, (log, start, count), build)

    async def stream(self, request: web.Request) -> web.StreamResponse:
        log, replay = self._log(request), _number(request, "count", 0)
        stream = _Stream(request.remote or "", datetime.now(UTC))
        response = web.StreamResponse(headers={"Content-Type": JSON, "Cache-Control": "no-store"})
        if request.method == "HEAD":
            return response
        self._admit(stream, log)
        try:
            with suppress(ConnectionError):
                position = max(log.lowest_id, log.next_id - replay)
                await response.prepare(request)
                await self._write(request, response, _line({"InstanceUUID": self._recorder.instance}))
                failure = await self._follow(request, response, stream, position)
                await self._write(request, response, failure.body() + b"\n")
        finally:
            del self._streams[stream]
        return response

    def open_streams(self, scope: Scope) -> list[Fields]:
        logs = [self._recorder.logs[rm_id] for rm_id in scope.key]
        streams = [stream for stream, log in self._streams.items() if log in logs]
        return [{"Name": stream.client, "CreatedAt": stream.opened_at} for stream in streams]

    async def _follow(
        self, request: web.Request, response: web.StreamResponse, stream: _Stream, position: int
    ) -> Failure:
        """Send events from `position` on, and return why that has to stop."""
        try:
            while self._streams[stream] is self._unregistered:
                self._recorder.registration.clear()
                if (log := self._log(request)) is self._unregistered:
                    await self._recorder.registration.wait()
                else:
                    self._admit(stream, log)
            log = self._streams[stream]
            rm_id = next(rm_id for rm_id, each in self._recorder.logs.items() if each is log)
            with request.app[AUTHENTICATOR].rechecking(log.wake_readers):
                while grant_of(request).may_read(rm_id):
                    _require_tracking(log)
                    if position < log.lowest_id:
                        return Failure(500, "The stream fell behind by more than event.ringBufferCapacity")
                    if position == log.next_id:
                        await log.changed()
                        continue
                    start, position = position, min(log.next_id, position + _EVENTS_AT_ONCE)
                    async for lines in self._replies.pacer.slices(map(_line, _records(log, start, position))):
                        await self._write(request, response, b"".join(lines))
        except Failure as failure:
            return failure
        except Refusal as refusal:
            return Failure(401, str(refusal))
        return Failure(403, "The token may no longer read this resource manager")

    async def _write(self, request: web.Request, response: web.StreamResponse, data: bytes) -> None:
        await self._replies.write(request, response, data, _WRITE_PATIENCE_SECONDS)

    def _log(self, request: web.Request) -> EventLog:
        rm = Scope.of(request).only()
        log = self._recorder.logs[rm.id] if rm else self._unregistered
        _require_tracking(log)
        return log

    def _admit(self, stream: _Stream, log: EventLog) -> None:
        clients = [other.client for other, followed in self._streams.items() if followed is log]
        options = log.options
        if (
            len(clients) >= options.max_streams
            or clients.count(stream.client) >= options.max_streams_per_host
        ):
            raise Failure(503, "Maximum number of streaming connections reached")
        self._streams[stream] = log


def _require_tracking(log: EventLog) -> None:
    if not log.options.tracking:
        raise Failure(500, "Event tracking is disabled")


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, "")
    number = unsigned(text) if text else default
    if number is None:
        raise Failure(400, f"The parameter '{name}' must be an unsigned integer")
    return number


def _records(log: EventLog, start: int, end: int) -> Iterator[Fields]:
    return (
        present(
            type=event.subject,
            objectID=event.object_id,
            message=event.message,
            timestampNano=nanoseconds(at),
            eventChangeType=event.change,
            eventChangeDetail=event.detail,
            referenceID=event.reference_id,
            resource=event.resources
            and {
                "resources": {
                    name: present(value=n) for name, n in amounts(event.resources, zeros=True).items()
                }
            },
        )
        for at, event in log.read(start, end)
    )


def _line(fields: Fields) -> bytes:
    return encode(fields) + b"\n"
