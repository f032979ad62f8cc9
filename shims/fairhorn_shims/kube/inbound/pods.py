"""Keeps the scheduler's allocations in step with the cluster's pods.

Whatever happens to a pod changes its record and then calls `reconcile`, which sends the difference.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Mapping

import structlog

from fairhorn_contract.constraints import Constraints
from fairhorn_contract.tags import EVICT, GRANTS, PARTS, STOPPING
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.applications import Applications
from fairhorn_shims.kube.inbound.asks import Asks
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import Placement, PodRecord
from fairhorn_shims.kube.translate.applications import NamespaceView, disagreements
from fairhorn_shims.kube.translate.hold import ERROR, SILENT, Held
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kubeapi import Backoff

log = structlog.get_logger()

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


class Pods:
    def __init__(
        self,
        context: Context,
        applications: Applications,
        nodes: Mapping[str, NodeView],
        namespaces: Mapping[str, NamespaceView],
    ) -> None:
        self.records: dict[str, PodRecord] = {}
        """By uid, which is also a pod's allocation key."""
        self.listeners: list[Callable[[PodRecord], None]] = []
        """Called after a record has been reconciled or dropped."""
        self._context = context
        self._client = context.client
        self._applications = applications
        self._nodes = nodes
        self.arrivals = itertools.count()
        self.asks = Asks(context, namespaces)

    def track(self, pod: Pod) -> PodRecord | None:
        """Take the pod's latest version. None if it neither takes room nor asks for it."""
        static = pod.spec.node_name and pod.is_owned_by("Node")
        owned = pod.spec.scheduler_name in self._context.options.names and not static
        if pod.finished or not (owned or pod.spec.node_name):
            self.drop(pod.metadata.uid)
            return None
        record = self.records.get(pod.metadata.uid)
        if record is None:
            record = self.records[pod.metadata.uid] = PodRecord(pod, owned, next(self.arrivals))
        record.pod = pod
        if pod.spec.node_name or (pod.terminating and not record.bound):
            record.placement = None  # no request to bind it can succeed any more
        return record

    def drop(self, uid: str) -> None:
        """The pod has finished or is gone. That also confirms a release that the scheduler asked for."""
        if record := self.records.pop(uid, None):
            record.placement = None
            self._leave(record)
            self._notify(record)

    def is_current(self, record: PodRecord) -> bool:
        return self.records.get(record.uid) is record

    def reconcile(self, record: PodRecord) -> None:
        if not self.is_current(record):
            return
        try:
            if record.node:
                self._report(record)
            else:
                self._ask(record)
            record.held = None
        except Held as held:
            record.held = held.with_traceback(None)
        except Exception as error:
            log.exception("cannot schedule a pod", pod=record.pod.full_name)
            record.held = Held(f"Fairhorn failed on this pod: {error!r}", "Report it as a bug.", reason=ERROR)
        if record.held and not record.node:
            self.withdraw(record)
        self._notify(record)

    def reconcile_all(self, records: Iterable[PodRecord]) -> None:
        for record in list(records):
            self.reconcile(record)

    def place(self, record: PodRecord, node: str) -> Placement:
        """The scheduler has chosen a node."""
        record.placement, record.allocated_on = Placement(node), node
        self._notify(record)
        return record.placement

    def withdraw(self, record: PodRecord) -> None:
        """Give up the pod's ask or its room."""
        if record.allocation is not None:
            self._client.release(record.allocation.application_id, record.uid)
        record.allocation, record.constraints, record.allocated_on = None, None, ""

    def ask_again(self, record: PodRecord, pause: Held | None = None) -> None:
        """Start over with a pod. With `pause` it is first held back, longer each time.

        A pod that may be on its node by now keeps that node.
        """
        self.withdraw(record)
        if record.placement and not record.placement.attempted:
            record.placement = None
        if pause is not None and record.paused is None and not record.node:
            record.paused = pause
            record.backoff = record.backoff or Backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(record.backoff.next(), self._resume, record)
        self.reconcile(record)

    def reject(self, record: PodRecord, reason: str) -> None:
        """An empty reason gives the pod another chance."""
        record.rejection = reason
        self._leave(record)
        self.ask_again(record)

    def strand(self, record: PodRecord) -> None:
        """Take a pod out of its queue and leave it on its node. That confirms any release asked for."""
        record.stranded, record.stopping = True, None
        self._leave(record)
        self.reconcile(record)

    def fail(self, record: PodRecord, reason: str, message: str) -> None:
        """Have a pod that has no node marked Failed."""
        if not record.node and record.failure is None:
            record.failure = reason, message
            self.reconcile(record)

    def _resume(self, record: PodRecord) -> None:
        record.paused = None
        self.reconcile(record)

    def _ask(self, record: PodRecord) -> None:
        if record.failure:
            raise Held(record.failure[1], reason=SILENT)
        if record.rejection:
            raise Held(record.rejection, "Correct the pod's queue or the queue configuration.")
        if record.paused:
            raise record.paused
        if record.stopping:
            raise Held("the pod is being stopped", reason=SILENT)
        resources, constraints = self.asks.pending_needs(record.pod)
        tags = self.asks.tags(record, constraints)
        self._join(record)
        self._put(record, self.asks.owned(record, resources, tags), constraints)

    def _report(self, record: PodRecord) -> None:
        if record.node not in self._nodes:
            self._leave(record)
            raise Held(f"the pod is on node {record.node}, which this scheduler does not have", reason=SILENT)
        resources, constraints = self.asks.placed_needs(record.pod, self._nodes[record.node])
        if record.allocated_on and record.allocation is not None:
            foreign = not record.allocation.application_id
        else:
            ours = record.owned and self._nodes[record.node].owned
            foreign = not ours or bool(record.rejection) or record.stranded
        tags = self.asks.tags(record, constraints, foreign=foreign)
        if foreign:
            if record.app is not None:
                self._leave(record)
            allocation = Allocation(
                "", record.uid, resources, node_id=record.node, tags=tags, priority=record.pod.spec.priority
            )
        else:
            if not record.allocated_on:  # a running pod stays in its application, whatever its labels become
                self._join(record)
            allocation = self.asks.owned(record, resources, tags)
        if _is_news(record, allocation, constraints):
            self._put(record, allocation, constraints)

    def _join(self, record: PodRecord) -> None:
        spec = self.asks.application(record)
        if record.app is not None and record.app.spec.identity != spec.identity:
            self._leave(record)
        if record.app is None:
            for note in (*disagreements(record.pod), *self.asks.namespace(record.pod).problems):
                self._context.warn(record.pod, "InvalidMetadata", note)
        self._applications.join(record, spec)

    def _leave(self, record: PodRecord) -> None:
        self.withdraw(record)
        self._applications.leave(record)

    def _put(self, record: PodRecord, allocation: Allocation, constraints: Constraints) -> None:
        if allocation != record.allocation:
            self._client.put_allocation(allocation)
        record.allocation, record.constraints, record.allocated_on = (
            allocation,
            constraints,
            allocation.node_id,
        )

    def _notify(self, record: PodRecord) -> None:
        for listener in self.listeners:
            listener(record)


def _is_news(record: PodRecord, allocation: Allocation, constraints: Constraints) -> bool:
    """Whether a pod that has a node differs in anything that the scheduler would take from it again."""
    sent = record.allocation
    return (
        sent is None
        or record.allocated_on != allocation.node_id
        or sent.resources != allocation.resources
        or any(sent.tags.get(tag) != allocation.tags.get(tag) for tag in (STOPPING, EVICT, GRANTS))
        or allocation.tags.get(PARTS) not in (None, sent.tags.get(PARTS))
        or record.constraints is None
        or not record.constraints.affects_others_like(constraints)
    )
