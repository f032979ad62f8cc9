"""Tells pending pods why they wait: in the `PodScheduled` condition, `nominatedNodeName` and an Event."""

import asyncio
import itertools
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.answers.names import Names
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.records import PodRecord, Waiting
from fairhorn_shims.kube.translate.hold import ERROR, SKIPPED, UNSCHEDULABLE
from fairhorn_shims.kubeapi import WorkQueue, resources
from fairhorn_shims.kubeapi.events import Event
from fairhorn_shims.kubeapi.statusdiff import Status

# A pod that is placed within this time costs no write.
_COALESCE_SECONDS = 0.5
# An estimate is told again only after this long, and only if it has moved by at least as much.
_ESTIMATE_SECONDS = 300.0
# On a full cluster "not enough free" and "reserved" alternate with each release. So a message that a pod has
# had before must stand this long to be written again, and twice as long each time after that.
_RETURN_SECONDS = 60.0
_MOST_DOUBLINGS = 4
_REMEMBERED_MESSAGES = 4
MORE_NODES_WOULD_HELP = (admin.REASON_NODES, admin.REASON_RESERVATION)
NOTHING_TO_SAY = (admin.REASON_UNSPECIFIED, admin.REASON_IN_LINE)


@dataclass(slots=True)
class _Told:
    """What a pod's status says."""

    waiting: Waiting
    at: float
    event: Event | None = None
    earlier_messages: list[str] = field(default_factory=list)
    returns: int = 0
    # The latest message that the scheduler gave, told or not, and since when.
    latest_message: str = ""
    latest_since: float = 0.0

    @property
    def return_seconds(self) -> float:
        return _RETURN_SECONDS * (1 << min(self.returns, _MOST_DOUBLINGS))

    def is_a_return(self, waiting: Waiting) -> bool:
        """Autoscalers act on the reason and on the nomination, so a change of either is never held back."""
        same = (waiting.reason, waiting.nominated_node) == (self.waiting.reason, self.waiting.nominated_node)
        return same and waiting.message in self.earlier_messages

    def replace(self, waiting: Waiting) -> None:
        if self.is_a_return(waiting):
            self.returns += 1
        messages = [
            each for each in (*self.earlier_messages, self.waiting.message) if each != waiting.message
        ]
        self.earlier_messages = messages[-_REMEMBERED_MESSAGES:]
        self.waiting, self.at = waiting, time.monotonic()


class WaitingReporter:
    def __init__(self, context: Context, pods: Pods, names: Names) -> None:
        self._context = context
        self._names = names
        self._pods = pods
        self._wanted: dict[str, Waiting] = {}
        self._told: dict[str, _Told] = {}
        self._queue = WorkQueue[str](self._tell)
        # A line of their own, so that a preemptor's node is not written after a backlog's 5,000 messages.
        self._nominations = WorkQueue[str](self._tell)
        self._telling: set[str] = set()
        pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            tasks.create_task(self._nominations.run())

    def watched(self, response: admin.WatchResponse) -> None:
        for asks in response.waiting:
            estimate = asks.estimated_start if asks.HasField("estimated_start") else None
            reason = UNSCHEDULABLE if asks.reason in MORE_NODES_WOULD_HELP else SKIPPED
            for key, node in itertools.zip_longest(asks.allocation_keys, asks.nominated_node_ids):
                record = self._pods.records.get(key)
                if record is None or record.held or record.node:
                    continue
                if asks.reason in NOTHING_TO_SAY:
                    self._wanted.pop(key, None)
                    continue
                waiting = Waiting(reason, asks.message, estimate)
                for extension in self._context.extensions:
                    waiting = extension.waiting_for(record, asks, waiting)
                self._want(record, replace(waiting, nominated_node=node) if node else waiting)

    def _reconciled(self, record: PodRecord) -> None:
        uid, held = record.uid, record.held
        if record.bound or not self._pods.is_current(record):
            if told := self._told.pop(uid, None):
                self._context.status.forget(uid)
                self._retract(told)
            self._wanted.pop(uid, None)
        elif held and held.reason:
            self._want(record, Waiting(held.reason, held.message, held.estimated_start))
        elif record.placement and record.placement.trouble:
            self._want(record, Waiting(ERROR, record.placement.trouble))
        elif held or record.node:
            self._wanted.pop(uid, None)

    def _want(self, record: PodRecord, waiting: Waiting) -> None:
        uid = record.uid
        if self._wanted.get(uid) == waiting:
            return
        self._wanted[uid] = waiting
        told = self._told.get(uid)
        if told is None:
            told = self._told[uid] = _already_told(record, waiting)
        if told.latest_message != waiting.message:
            told.latest_message, told.latest_since = waiting.message, time.monotonic()
        queue = self._nominations if waiting.nominated_node != told.waiting.nominated_node else self._queue
        queue.add(uid, after=_COALESCE_SECONDS)

    async def _tell(self, uid: str) -> None:
        if uid in self._telling:  # by the other queue
            self._nominations.add(uid, after=_COALESCE_SECONDS)
        elif waiting := self._wanted.get(uid):
            self._telling.add(uid)
            try:
                await self._tell_if_due(self._pods.records[uid], self._told[uid], waiting)
            finally:
                self._telling.remove(uid)

    async def _tell_if_due(self, record: PodRecord, told: _Told, waiting: Waiting) -> None:
        same_status = replace(told.waiting, estimated_start=waiting.estimated_start) == waiting
        if not same_status:
            due = told.latest_since + told.return_seconds if told.is_a_return(waiting) else 0.0
        elif _estimate_has_moved(told.waiting, waiting):
            due = told.at + _ESTIMATE_SECONDS if told.waiting.estimated_start else 0.0
        else:
            return
        if (rest := due - time.monotonic()) > 0:
            self._queue.add(record.uid, after=rest)
            return
        shown = replace(waiting, message=self._names.for_pod(waiting.message, record.pod))
        if not same_status:
            await self._write(record, shown)
        if self._told.get(record.uid) is told:  # else it was bound meanwhile
            told.replace(waiting)
            self._retract(told)
            told.event = self._context.events.record(
                resources.PODS, record.pod.metadata, "FailedScheduling", _note(shown), warning=True
            )

    def _retract(self, told: _Told) -> None:
        if told.event:
            self._context.events.retract(told.event)

    async def _write(self, record: PodRecord, waiting: Waiting) -> None:
        def unscheduled(stored: Status) -> Status | None:
            if is_scheduled(stored):
                return None
            condition = {"status": "False", "reason": waiting.reason, "message": waiting.message}
            return {
                "conditions": [{"type": "PodScheduled", **condition}],
                "nominatedNodeName": waiting.nominated_node or None,
            }

        await self._context.status.write(resources.PODS, record.pod.metadata, record.pod.status, unscheduled)


def is_scheduled(status: Status) -> bool:
    conditions = status.get("conditions") or ()
    return any(each["type"] == "PodScheduled" and each["status"] == "True" for each in conditions)


def _already_told(record: PodRecord, waiting: Waiting) -> _Told:
    """What an earlier leader wrote, so that a restart writes nothing."""
    condition = record.pod.condition("PodScheduled")
    reason, message = (condition.reason, condition.message) if condition else ("", "")
    node = record.pod.status.nominated_node_name
    return _Told(Waiting(reason, message, waiting.estimated_start, node), time.monotonic())


def _estimate_has_moved(told: Waiting, now: Waiting) -> bool:
    if told.estimated_start is None or now.estimated_start is None:
        return told.estimated_start != now.estimated_start
    return abs(now.estimated_start - told.estimated_start) >= _ESTIMATE_SECONDS


def _note(waiting: Waiting) -> str:
    if waiting.estimated_start is None:
        return waiting.message
    start = datetime.fromtimestamp(waiting.estimated_start, UTC)
    return f"{waiting.message.rstrip('.')}. Estimated start: {start:%Y-%m-%dT%H:%M:%SZ}"
