"""Kubernetes Events: a courtesy to users, so rate-limited, droppable and behind all other requests."""

import asyncio
import secrets
import socket
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import structlog
from prometheus_client import Counter

from .client import ApiClient
from .errors import ApiError, Refused
from .objects import ObjectMeta, timestamp
from .resources import EVENTS, Resource

log = structlog.get_logger()

_DROPPED = Counter("fairhorn_dropped_events", "Kubernetes Events that were shed or could not be sent.")

_NOTE_BYTES = 1024
_REPEAT_SECONDS = 30.0
_COMPLAINT_SECONDS = 60.0
_REMEMBERED_SERIES = 4096


class Event(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    uid: str
    reason: str
    note: str
    action: str
    warning: bool


@dataclass(slots=True)
class _Unsent:
    first_at: str
    count: int = 0


@dataclass
class _Series:
    name: str
    count: int
    sent_at: float


class EventRecorder:
    """Each reason has a line of its own, and the lines take turns, so a flood of one holds up no other.

    Past `backlog` the longest line loses its oldest. Repeats are counted in the first Event's `series`.
    """

    def __init__(
        self,
        api: ApiClient,
        controller: str,
        *,
        per_second: float = 100.0,
        burst: int = 100,
        backlog: int = 50_000,
    ) -> None:
        self.dropped = 0
        self._api = api
        self._controller = controller
        self._instance = f"{controller}-{socket.gethostname()}"[:128]
        self._interval = 1 / per_second
        self._burst = burst
        self._backlog = backlog
        self._lines: OrderedDict[str, OrderedDict[Event, _Unsent]] = OrderedDict()
        self._series: OrderedDict[Event, _Series] = OrderedDict()
        self._wake = asyncio.Event()

    def record(
        self,
        resource: Resource,
        metadata: ObjectMeta,
        reason: str,
        note: str,
        *,
        warning: bool = False,
        action: str = "Scheduling",
    ) -> Event:
        """Never waits and never fails. The result is for `retract`."""
        event = Event(
            resource, metadata.namespace, metadata.name, metadata.uid, reason, note, action, warning
        )
        line = self._lines.setdefault(reason, OrderedDict())
        line.setdefault(event, _Unsent(timestamp(micro=True))).count += 1
        if sum(map(len, self._lines.values())) > self._backlog:
            longest = max(self._lines.values(), key=len)
            self.retract(next(iter(longest)))
            self._drop()
        self._wake.set()
        return event

    def retract(self, event: Event) -> None:
        """Do not send it, if it has not been sent: it is no longer true."""
        if (line := self._lines.get(event.reason)) and line.pop(event, None) and not line:
            del self._lines[event.reason]

    async def run(self) -> None:
        """Until cancelled."""
        next_turn = next_complaint = float("-inf")
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._lines:
                now = time.monotonic()
                if now < next_turn or self._api.saturated:
                    await asyncio.sleep(max(next_turn - now, self._interval))
                    continue
                try:
                    if not await self._send(*self._take()):
                        continue
                except ApiError as error:
                    self._drop()
                    if now >= next_complaint:
                        log.warning("cannot record an Event", error=str(error), dropped=self.dropped)
                        next_complaint = now + _COMPLAINT_SECONDS
                next_turn = max(next_turn, now - (self._burst - 1) * self._interval) + self._interval

    def _drop(self) -> None:
        self.dropped += 1
        _DROPPED.inc()

    def _take(self) -> tuple[Event, _Unsent]:
        reason, line = self._lines.popitem(last=False)
        taken = line.popitem(last=False)
        if line:
            self._lines[reason] = line
        return taken

    async def _send(self, event: Event, unsent: _Unsent) -> bool:
        """False if there was no need for a request."""
        namespace, now, count = event.namespace or "default", time.monotonic(), unsent.count
        if series := self._series.get(event):
            series.count += count
            if series.count - count > 1 and now - series.sent_at < _REPEAT_SECONDS:
                return False  # counted, and sent with a later repeat
            series.sent_at = now
            try:
                await self._api.patch(EVENTS.path(namespace, series.name), _repeats(series.count))
                return True
            except Refused as error:
                if error.status != 404:  # Events expire
                    raise
        name = f"{event.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"
        await self._api.create(
            EVENTS.path(namespace), self._body(event, name, unsent.first_at) | _repeats(count)
        )
        self._series[event] = _Series(name, count, now)
        if len(self._series) > _REMEMBERED_SERIES:
            self._series.popitem(last=False)
        return True

    def _body(self, event: Event, name: str, first_at: str) -> dict[str, Any]:
        return {
            "metadata": {"name": name},
            "eventTime": first_at,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": event.action,
            "note": event.note.encode(errors="replace")[:_NOTE_BYTES].decode(errors="ignore"),
            "reportingController": self._controller,
            "reportingInstance": self._instance,
            "regarding": {
                "apiVersion": event.resource.api_version,
                "kind": event.resource.kind,
                "namespace": event.namespace,
                "name": event.name,
                "uid": event.uid,
            },
        }


def _repeats(count: int) -> dict[str, Any]:
    return {"series": {"count": count, "lastObservedTime": timestamp(micro=True)}} if count > 1 else {}
