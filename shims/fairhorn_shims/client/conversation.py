"""One registration's exchange with the scheduler: what to send when, and what the replies mean. No I/O.

The three streams have no order among them, so the ledger's changes go out in *rounds* of *steps*. Each step
ends with a barrier on every stream that it used, and the next begins when all of them have been answered.
Whatever the shim does meanwhile gathers for the next round. A replay is a round in which everything is new.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeAlias

from fairhorn_contract.overrides import ANNOUNCEMENT
from fairhorn_proto import si_pb2 as si
from fairhorn_shims.client import wire
from fairhorn_shims.client.events import Termination
from fairhorn_shims.client.ledger import Ledger
from fairhorn_shims.client.model import Allocation, Node
from fairhorn_shims.client.records import AppRecord, Changes, NodeRecord, WorkId, WorkRecord

Request: TypeAlias = si.NodeRequest | si.ApplicationRequest | si.AllocationRequest
Response: TypeAlias = si.NodeResponse | si.ApplicationResponse | si.AllocationResponse
_Steps: TypeAlias = Iterator[list[Request]]


class Conversation:
    def __init__(self, ledger: Ledger, rm_id: str) -> None:
        self._ledger = ledger
        self._rm_id = rm_id
        self._barriers = 0
        # A stream gets no response until it has sent a request.
        self._round: _Steps | None = iter([_all_barriers()])
        self._rounds_begun = 0
        self._rounds_awaited = 0
        self._rounds_applied = 0
        self._described: dict[str, Node] = {}
        self._rejections: dict[WorkId, str] = {}
        ledger.forget_what_was_sent()

    def mark(self) -> int:
        """A point that `has_applied` reaches once all calls so far are applied and all replies are in."""
        self._ledger.changes.awaited = True
        self._rounds_awaited = self._rounds_begun + 1
        return self._rounds_awaited

    def has_applied(self, mark: int) -> bool:
        return self._rounds_applied >= mark

    def next_requests(self) -> list[Request]:
        """What to send now, in order. Call it again after each response and each of the shim's calls."""
        while not self._barriers:
            if self._round is None:
                if not self._ledger.changes:
                    break
                changes, self._ledger.changes = self._ledger.changes, Changes()
                self._round = self._steps(changes)
                self._rounds_begun += 1
            step = next(self._round, None)
            if step is None:
                self._round = None
                if self._ledger.changes.repairs and self._rounds_applied < self._rounds_awaited:
                    self._ledger.changes.awaited = True
                else:
                    self._rounds_applied = self._rounds_begun
            elif step:
                return self._with_barriers(step)
        return []

    def receive(self, response: Response) -> None:
        if not response.ListFields():
            self._barriers -= 1
        elif isinstance(response, si.AllocationResponse):
            self._receive_allocations(response)
        elif isinstance(response, si.ApplicationResponse):
            self._receive_applications(response)
        else:
            self._receive_nodes(response)

    def _with_barriers(self, step: list[Request]) -> list[Request]:
        """An empty request in a step asks for nothing but the barrier."""
        barriers = [kind() for kind in dict.fromkeys(map(type, step))]
        self._barriers = len(barriers)
        requests = [request for request in step if request.ListFields()] + barriers
        for request in requests:
            request.rmID = self._rm_id
        return requests

    def _steps(self, changes: Changes) -> _Steps:
        """Close what is to be closed, add, remove, add what replaces the removed, and only then open.

        So room never looks free to the scheduler before it has heard of the work that fills it.
        """
        nodes = {node: node.spec for node in changes.nodes}
        old_nodes, old_apps = changes.removed_nodes, changes.removed_apps

        yield from self._introduce(
            {node: spec for node, spec in nodes.items() if spec.id not in old_nodes},
            [app for app in changes.apps if app.spec.id not in old_apps],
            changes,
            [wire.node_action(node.spec, si.NodeInfo.DRAIN_NODE) for node in old_nodes.values() if node.open],
        )
        now: list[WorkRecord] = []
        later: list[WorkRecord] = []
        for work in changes.work:
            (now if work.id not in changes.removed_work and self._can_send(work) else later).append(work)
        # A gang keeps its claim for a member that goes with its node, but not for one released before.
        lost = [work for work in changes.removed_work.values() if work.node_id in old_nodes]
        ended = [work for work in changes.removed_work.values() if work.node_id not in old_nodes]
        yield from self._allocate(now, ended)

        if old_nodes or old_apps:
            yield self._removals(old_nodes.values(), old_apps.values())
            yield from self._allocate((), lost)
            yield [si.AllocationRequest()]  # collects the releases that the removals caused
            yield from self._introduce(
                {node: spec for node, spec in nodes.items() if spec.id in old_nodes},
                [app for app in changes.apps if app.spec.id in old_apps],
                changes,
                [],
            )
        yield from self._allocate(filter(self._can_send, later), ())

        opening = []
        for node, spec in nodes.items():
            if node.sent and not (node.gone or node.open) and spec.schedulable and node.spec.schedulable:
                node.open = True
                opening.append(wire.node_action(spec, si.NodeInfo.DRAIN_TO_SCHEDULABLE))
        yield _node_requests(opening)
        if changes.awaited:
            yield _all_barriers()

    def _introduce(
        self, nodes: dict[NodeRecord, Node], apps: list[AppRecord], changes: Changes, infos: list[si.NodeInfo]
    ) -> _Steps:
        for node, spec in nodes.items():
            if not node.gone:
                infos += self._describe(node, spec, changes)
        added = []
        for app in apps:
            if not app.gone:
                try:
                    added.append(wire.checked(partial(wire.application, app)))
                    app.sent = True
                except wire.Unsendable as error:
                    self._ledger.application_rejected(app, str(error))
        yield [*_node_requests(infos), *(si.ApplicationRequest(new=batch) for batch in wire.batches(added))]
        for node in nodes:
            node.accepted = node.sent
        self._described.clear()
        if again := [app for app in apps if not (app.sent or app.gone)]:
            yield from self._introduce({}, again, changes, [])

    def _describe(self, node: NodeRecord, spec: Node, changes: Changes) -> list[si.NodeInfo]:
        infos = []
        if node.sent is None:
            node.open = spec.schedulable and not changes.work
            action = si.NodeInfo.CREATE if node.open else si.NodeInfo.CREATE_DRAIN
        else:
            action = si.NodeInfo.UPDATE
            changed = (spec.capacity, spec.attributes) != (node.sent.capacity, node.sent.attributes)
            filling = changed and any(work in changes.work for work in node.work.values())
            if node.open and (filling or not spec.schedulable):
                node.open = False
                infos.append(wire.node_action(spec, si.NodeInfo.DRAIN_NODE))
            if not changed:
                return infos
        try:
            infos.append(wire.checked(partial(wire.node_description, spec, action)))
            node.sent = self._described[spec.id] = spec
        except wire.Unsendable as error:
            self._ledger.node_rejected(node, spec, str(error))
        return infos

    def _can_send(self, work: WorkRecord) -> bool:
        """If not, then what it names is due in a later step, or in the next round together with it."""
        if work.gone:
            return False
        app_id, ledger = work.spec.application_id, self._ledger
        if (app_id and not ledger.apps[app_id].sent) or (
            work.node_id and not ledger.nodes[work.node_id].sent
        ):
            ledger.changes.work[work] = None
            return False
        return True

    def _allocate(self, records: Iterable[WorkRecord], released: Iterable[WorkRecord]) -> _Steps:
        ledger = self._ledger
        sent: dict[WorkRecord, Allocation] = {}
        items: list[si.Allocation | si.AllocationRelease] = []
        # What runs goes first: an ask for a required node would not wait for that node to be opened.
        for work in sorted(records, key=lambda work: not work.node_id):
            try:
                items.append(wire.checked(partial(wire.allocation, work)))
            except wire.Unsendable as error:
                ledger.allocation_rejected(work, work.spec, str(error))
                work.revised = False
                continue
            work.sent = sent[work] = work.spec
            ledger.changes.work.pop(work, None)
            if work.spec.application_id:
                ledger.apps[work.spec.application_id].work_sent = True
        items += map(wire.release, released)
        self._rejections.clear()
        yield [_allocation_request(batch) for batch in wire.batches(items)]

        if self._rejections:
            # If the cause is that an application had just completed, this brings the news and a new attempt.
            yield [si.ApplicationRequest()]
        for work, spec in sent.items():
            if work.gone or work.sent is None:
                continue
            work.revised = work.revised and work.spec is not spec
            if work.id in self._rejections:
                ledger.allocation_rejected(work, spec, self._rejections[work.id])
            else:
                work.accepted = spec

    def _removals(self, nodes: Iterable[NodeRecord], apps: Iterable[AppRecord]) -> list[Request]:
        infos = [wire.node_action(node.spec, si.NodeInfo.DECOMISSION) for node in nodes]
        removals = [
            si.RemoveApplicationRequest(applicationID=app.spec.id, partitionName=app.spec.partition)
            for app in apps
        ]
        return [
            *_node_requests(infos),
            *(si.ApplicationRequest(remove=batch) for batch in wire.batches(removals)),
        ]

    def _receive_allocations(self, response: si.AllocationResponse) -> None:
        ledger = self._ledger
        for placement in response.new:
            work = ledger.work.get((placement.applicationID, placement.allocationKey))
            if work and work.sent:
                ledger.placed(work, placement.nodeID, placement.allocationTags)
        for release in response.released:
            work = ledger.work.get((release.applicationID, release.allocationKey))
            if work and work.sent:
                reason = Termination(release.terminationType or Termination.STOPPED_BY_RM)
                ledger.released(work, reason, release.message)
        for rejection in response.rejectedAllocations:
            self._rejections[rejection.applicationID, rejection.allocationKey] = rejection.reason

    def _receive_applications(self, response: si.ApplicationResponse) -> None:
        ledger = self._ledger
        for update in response.updated:
            app = ledger.apps.get(update.applicationID)
            if not (app and app.sent):
                continue
            if update.message.startswith(ANNOUNCEMENT):
                ledger.application_overridden(app, update.message.removeprefix(ANNOUNCEMENT))
            else:
                ledger.application_changed(app, update.state, update.message)
        for rejection in response.rejected:
            app = ledger.apps.get(rejection.applicationID)
            if not (app and app.sent):
                continue
            # What runs must be counted before nodes open, so it is sent again with more and more given up.
            # Force comes last, because it sends to the recovery queue what root.default would have taken.
            if app.placed and app.spec.placeholder_total and not app.gang_refused:
                app.sent, app.gang_refused = False, True
            elif app.placed and not app.forced:
                app.sent, app.gang_refused, app.forced = False, False, True
            else:
                ledger.application_rejected(app, rejection.reason)

    def _receive_nodes(self, response: si.NodeResponse) -> None:
        for rejection in response.rejected:
            node = self._ledger.nodes.get(rejection.nodeID)
            spec = self._described.pop(rejection.nodeID, None)
            if node and node.sent and spec:
                self._ledger.node_rejected(node, spec, rejection.reason)


def _all_barriers() -> list[Request]:
    return [si.NodeRequest(), si.ApplicationRequest(), si.AllocationRequest()]


def _node_requests(infos: list[si.NodeInfo]) -> list[Request]:
    return [si.NodeRequest(nodes=batch) for batch in wire.batches(infos)]


def _allocation_request(items: list[si.Allocation | si.AllocationRelease]) -> si.AllocationRequest:
    request = si.AllocationRequest()
    for item in items:
        if isinstance(item, si.Allocation):
            request.allocations.append(item)
        else:
            request.releases.allocationsToRelease.append(item)
    return request
