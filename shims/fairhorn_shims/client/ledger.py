"""The state that the shim wants, kept up to date by its calls and by the scheduler's decisions. No I/O."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from fairhorn_contract.tags import CONSTRAINTS, DEVICES, EVICT, GRANTS, OVERRIDE
from fairhorn_shims.client.events import (
    AllocationRejected,
    ApplicationChanged,
    ApplicationOverridden,
    ApplicationRejected,
    Event,
    NodeRejected,
    Placed,
    Released,
    ReleaseRequested,
    Termination,
)
from fairhorn_shims.client.inbox import Inbox
from fairhorn_shims.client.model import Allocation, Application, Node
from fairhorn_shims.client.records import AppRecord, Changes, NodeRecord, WorkId, WorkRecord

_FINAL_STATES = ("Completed", "Failed")
_STATES = ("Accepted", "Running", "Completing", "Resuming", "Failing", *_FINAL_STATES)


class Ledger:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.nodes: dict[str, NodeRecord] = {}
        self.apps: dict[str, AppRecord] = {}
        self.work: dict[WorkId, WorkRecord] = {}
        self.changes = Changes()
        self.inbox = Inbox()

    # The shim's calls.

    def put_node(self, spec: Node) -> None:
        node = self.nodes.get(spec.id)
        if node and node.spec == spec:
            return
        if node and node.spec.partition != spec.partition:
            self.remove_node(spec.id)
            node = None
        if node is None:
            node = self.nodes[spec.id] = NodeRecord(spec)
        node.spec = spec
        self.changes.nodes[node] = None
        self.inbox.retract((NodeRejected, spec.id))

    def remove_node(self, node_id: str) -> None:
        self.inbox.retract((NodeRejected, node_id))
        if node := self.nodes.get(node_id):
            for work in list(node.work.values()):
                self._lose(work, f"node {node_id!r} was removed")
            self._drop_node(node)

    def put_application(self, spec: Application) -> None:
        app = self.apps.get(spec.id)
        if app and app.state != "Completed":
            return
        self._retract_app_events(spec.id)
        app = self.apps[spec.id] = AppRecord(spec)
        self.changes.apps[app] = None

    def remove_application(self, app_id: str) -> None:
        self._retract_app_events(app_id)
        if app := self.apps.get(app_id):
            for work in list(app.work.values()):
                work.sent = None  # removing the application releases it
                self._drop_work(work)
            self._drop_app(app)

    def put_allocation(self, spec: Allocation) -> None:
        work_id = (spec.application_id, spec.key)
        work = self.work.get(work_id)
        if work and work.spec == spec and not spec.node_id:
            return
        self._retract_ending(work_id)
        if problem := self._problem_with(spec):
            self.inbox.post((AllocationRejected, work_id), AllocationRejected(*work_id, problem, bool(work)))
        elif work is None:
            self._add_work(spec, self._clock())
        elif self._can_change_in_place(work, spec):
            self._change_work(work, spec)
        else:
            self._drop_work(work)
            self._add_work(spec, work.created_at)

    def release(self, app_id: str, key: str) -> None:
        self._retract_ending((app_id, key))
        if work := self.work.get((app_id, key)):
            self._drop_work(work)
            if app_id:
                self._complete_if_stranded(self.apps[app_id])

    def next_event(self) -> Event | None:
        event = self.inbox.take()
        # An application is kept until the shim has read of its end, since the shim may yet name it.
        if isinstance(event, ApplicationChanged) and event.state in _FINAL_STATES:
            del self.apps[event.application_id]
        return event

    # The scheduler's decisions, about records that it has been sent.

    def placed(self, work: WorkRecord, node_id: str, tags: Mapping[str, str]) -> None:
        if work.node_id == node_id:
            work.device_tags = work.device_tags or _device_tags(tags)
            return
        node = self.nodes.get(node_id)
        if work.node_id or work.revised or not (node and node.sent):
            # The decision crossed a call that overrules it. The scheduler never moves an allocation.
            self._send_afresh(work)
            return
        self._set_node(work, node)
        work.device_tags = given = _device_tags(tags)
        if work.spec.placeholder:
            self.apps[work.id[0]].gang_decided = True
        self.inbox.post((Placed, work.id), Placed(*work.id, node_id, dict(given)))

    def released(self, work: WorkRecord, reason: Termination, message: str) -> None:
        if reason is Termination.STOPPED_BY_RM:
            self._lose(work, message)
            return
        if work.spec.placeholder and work.id[0]:
            self.apps[work.id[0]].gang_decided = True
        if not work.node_id:
            self._end_work(work, Released(*work.id, reason, message))
            return
        work.confirm_with = reason
        if not work.stopping:
            work.stopping = True
            request = ReleaseRequested(*work.id, work.node_id, reason, message)
            self.inbox.post((ReleaseRequested, work.id), request)

    def allocation_rejected(self, work: WorkRecord, spec: Allocation, reason: str) -> None:
        if work.spec is not spec:  # the shim has since put another version, which gets its own chance
            work.sent = work.accepted
        elif work.accepted and work.accepted.node_id == spec.node_id:
            work.spec = work.sent = work.accepted
            self.inbox.post((AllocationRejected, work.id), AllocationRejected(*work.id, reason, kept=True))
        else:
            self._end_work(work, AllocationRejected(*work.id, reason))

    def node_rejected(self, node: NodeRecord, spec: Node, reason: str) -> None:
        node.sent = node.accepted
        if node.spec is not spec:
            return
        if node.accepted:
            node.spec = replace(node.accepted, schedulable=spec.schedulable)
        self.inbox.post((NodeRejected, spec.id), NodeRejected(spec.id, reason, kept=bool(node.accepted)))
        if not node.accepted:
            for work in list(node.work.values()):
                if self._is_running(work):
                    self._end_work(work, AllocationRejected(*work.id, f"its node was rejected: {reason}"))
                else:
                    self._send_afresh(work)
            self._drop_node(node)

    def application_rejected(self, app: AppRecord, reason: str) -> None:
        self.inbox.post((ApplicationRejected, app.spec.id), ApplicationRejected(app.spec.id, reason))
        for work in list(app.work.values()):
            self._end_work(work, AllocationRejected(*work.id, f"its application was rejected: {reason}"))
        app.sent = False
        self._drop_app(app)

    def application_changed(self, app: AppRecord, state: str, message: str) -> None:
        if state in _FINAL_STATES:
            app.sent = False
            if state == "Failed" or app.state == "Failing":
                self._fail(app, message)
            elif app.work:  # it completed while more work was on its way
                self._resend_app(app)
                self.changes.repairs = True
            else:
                self._complete(app, message)
        # A scheduler that the application was replayed to does not know that it is failing.
        elif state in _STATES and state != app.state and app.state != "Failing":
            if app.admitted_at is None:
                app.admitted_at = self._clock()
            self._set_state(app, state, message)

    def application_overridden(self, app: AppRecord, override: str) -> None:
        app_id = app.spec.id
        app.spec = replace(app.spec, tags={**app.spec.tags, OVERRIDE: override})
        self.inbox.post((ApplicationOverridden, app_id), ApplicationOverridden(app_id, override))

    def forget_what_was_sent(self) -> None:
        """The scheduler knows nothing any more, so all that the shim wants is news to it."""
        self.changes = Changes(
            nodes=dict.fromkeys(self.nodes.values()), work=dict.fromkeys(self.work.values())
        )
        for node in self.nodes.values():
            node.sent = node.accepted = None
        for work in self.work.values():
            self._resend_work(work)
        for app in list(self.apps.values()):
            if app.gone:
                continue
            app.sent = app.work_sent = app.forced = False
            app.held_for = None if app.admitted_at is None else self._clock() - app.admitted_at
            self.changes.apps[app] = None
            if app.state == "Resuming":  # the new registration would never announce the end of it
                app.used = bool(app.work)
                self._set_state(app, "Accepted", "runApplication")
            self._complete_if_stranded(app)

    # Allocations.

    def _problem_with(self, spec: Allocation) -> str:
        if not spec.key:
            return "an allocation needs a key"
        if spec.application_id and spec.application_id not in self.apps:
            return f"application {spec.application_id!r} is unknown"
        if spec.application_id and self.apps[spec.application_id].state == "Failed":
            return f"application {spec.application_id!r} has failed"
        if spec.node_id and spec.node_id not in self.nodes:
            return f"node {spec.node_id!r} is unknown"
        if not spec.application_id and not spec.node_id:
            return "an allocation needs an application or, if it is foreign, a node"
        return ""

    def _is_running(self, work: WorkRecord) -> bool:
        """Whether the shim knows that the work has a node."""
        return bool(work.node_id) and (Placed, work.id) not in self.inbox

    def _can_change_in_place(self, work: WorkRecord, spec: Allocation) -> bool:
        if spec.node_id:
            return work.node_id in ("", spec.node_id)
        if work.node_id:
            return self._is_running(work)
        return _fixed_part(work.spec) == _fixed_part(spec)

    def _add_work(self, spec: Allocation, created_at: float) -> None:
        app = self.apps[spec.application_id] if spec.application_id else None
        partition = (app or self.nodes[spec.node_id]).spec.partition
        work = WorkRecord((spec.application_id, spec.key), spec, partition, created_at)
        self.work[work.id] = work
        self.changes.work[work] = None
        if spec.node_id:
            self._set_node(work, self.nodes[spec.node_id])
            work.device_tags = _device_tags(spec.tags)
        if app:
            app.work[work.id] = work
            app.used = True
            if app.state == "Completed":
                self.inbox.retract((ApplicationChanged, app.spec.id, "Completed"))
                self._resend_app(app)

    def _change_work(self, work: WorkRecord, spec: Allocation) -> None:
        if spec.node_id:
            self.inbox.retract((Placed, work.id))
        if spec == work.spec:
            return
        if spec.node_id and not work.node_id:
            self._set_node(work, self.nodes[spec.node_id])
        if spec.node_id and (given := _device_tags(spec.tags)):
            work.device_tags = {**(work.device_tags or {}), **given}
        work.spec = spec
        work.revised = not work.node_id and work.sent is not None
        self.changes.work[work] = None

    def _set_node(self, work: WorkRecord, node: NodeRecord) -> None:
        work.node_id, work.started_at = node.spec.id, self._clock()
        node.work[work.id] = work
        if work.id[0]:
            app = self.apps[work.id[0]]
            app.placed += 1
            app.most_placed = max(app.most_placed, app.placed) if app.placed > 1 else 1

    def _resend_work(self, work: WorkRecord) -> None:
        work.sent = work.accepted = None
        work.revised, work.confirm_with = False, Termination.STOPPED_BY_RM
        self.changes.work[work] = None

    def _send_afresh(self, work: WorkRecord) -> None:
        """Release what the scheduler holds and send the allocation again, with its place in line."""
        spec = replace(work.spec, node_id=work.node_id if self._is_running(work) else "")
        if spec.node_id and work.device_tags:
            spec = replace(spec, tags={**spec.tags, **work.device_tags})
        self._drop_work(work)
        self._add_work(spec, work.created_at)
        self.changes.repairs = True

    def _lose(self, work: WorkRecord, message: str) -> None:
        if not work.spec.application_id:
            self._drop_work(work)
        elif self._is_running(work):
            self._end_work(work, Released(*work.id, Termination.STOPPED_BY_RM, message))
        else:
            self._send_afresh(work)

    def _end_work(self, work: WorkRecord, event: Released | AllocationRejected) -> None:
        self._drop_work(work)
        self._retract_ending(work.id)
        self.inbox.post((type(event), work.id), event)

    def _drop_work(self, work: WorkRecord) -> None:
        work.gone = True
        del self.work[work.id]
        if work.id[0]:
            app = self.apps[work.id[0]]
            del app.work[work.id]
            app.placed -= bool(work.node_id)
        if work.node_id:
            del self.nodes[work.node_id].work[work.id]
            self.inbox.retract((Placed, work.id))
            self.inbox.retract((ReleaseRequested, work.id))
        self.changes.work.pop(work, None)
        if work.sent:
            self.changes.removed_work[work.id] = work

    def _retract_ending(self, work_id: WorkId) -> None:
        self.inbox.retract((Released, work_id))
        self.inbox.retract((AllocationRejected, work_id))

    # Nodes and applications.

    def _drop_node(self, node: NodeRecord) -> None:
        node.gone = True
        del self.nodes[node.spec.id]
        self.changes.nodes.pop(node, None)
        if node.sent:
            self.changes.removed_nodes[node.spec.id] = node

    def _drop_app(self, app: AppRecord) -> None:
        del self.apps[app.spec.id]
        self._withdraw(app)

    def _withdraw(self, app: AppRecord) -> None:
        app.gone = True
        self.changes.apps.pop(app, None)
        if app.sent:
            app.sent = False
            self.changes.removed_apps[app.spec.id] = app

    def _resend_app(self, app: AppRecord) -> None:
        self._withdraw(app)
        fresh = self.apps[app.spec.id] = replace(
            app, state="New", work_sent=False, gone=False, admitted_at=None, held_for=None
        )
        self.changes.apps[fresh] = None
        for work in app.work.values():
            self._resend_work(work)

    def _complete_if_stranded(self, app: AppRecord) -> None:
        """End an application whose work is over before the scheduler saw any: it would stay New for ever."""
        if app.used and not app.work and not app.work_sent:
            if app.state == "Failing":
                self._fail(app, "failApplication")
            else:
                self._complete(app, "completeApplication")

    def _complete(self, app: AppRecord, message: str) -> None:
        self._withdraw(app)
        self._set_state(app, "Completed", message)

    def _fail(self, app: AppRecord, message: str) -> None:
        for work in list(app.work.values()):
            self._end_work(work, Released(*work.id, Termination.TIMEOUT, "its application failed"))
        self._withdraw(app)
        self._set_state(app, "Failed", message)

    def _set_state(self, app: AppRecord, state: str, message: str) -> None:
        app.state = state
        event = ApplicationChanged(app.spec.id, state, message)
        self.inbox.post((ApplicationChanged, app.spec.id, state), event)

    def _retract_app_events(self, app_id: str) -> None:
        self.inbox.retract((ApplicationRejected, app_id))
        self.inbox.retract((ApplicationOverridden, app_id))
        for state in _STATES:
            self.inbox.retract((ApplicationChanged, app_id, state))


def _device_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: tags[name] for name in (DEVICES, GRANTS) if name in tags} if tags else {}


def _fixed_part(ask: Allocation) -> Allocation:
    """All that the scheduler cannot change in an ask that it holds."""
    tags = {name: value for name, value in ask.tags.items() if name not in (CONSTRAINTS, EVICT)}
    return replace(ask, resources={}, tags=tags)
