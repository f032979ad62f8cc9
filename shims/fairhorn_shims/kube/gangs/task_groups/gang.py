"""A gang of task groups. Its pods are kept from the scheduler until every placeholder has a node."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import (
    Allocation,
    AllocationRejected,
    ApplicationChanged,
    Event,
    Placed,
    Released,
    ReleaseRequested,
    Termination,
)
from fairhorn_shims.kube.gangs.base import Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.successes import owner_of
from fairhorn_shims.kube.gangs.task_groups.definition import (
    TASK_GROUPS,
    Definition,
    InvalidDefinition,
    definition_of,
    group_of,
    is_placeholder,
)
from fairhorn_shims.kube.gangs.task_groups.placeholders import Placeholders
from fairhorn_shims.kube.gangs.task_groups.template import request_of
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.outbound.waiting import MORE_NODES_WOULD_HELP, NOTHING_TO_SAY
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.topology.wishes import Wish
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import SILENT, SKIPPED, UNSCHEDULABLE, Held
from fairhorn_shims.kube.translate.resources import Resources, capped, effective_request
from fairhorn_shims.kubeapi import configmaps

# A gang with no pods remembers its successes this long. A Job waits up to 6 minutes before a retry.
_MEMORY_SECONDS = 600.0
_FLAG = "An autoscaler sees the whole gang only if the scheduler runs with --placeholder-pods"


class AwaitsPlaceholders(Held):
    """Whatever stands in the way of the application's placeholders stands in this pod's."""


class _Stage(Enum):
    NO_GANG = auto()  # none is defined, or it was given up
    CREATING = auto()  # some placeholder pods do not exist yet
    WAITING = auto()  # the scheduler has every placeholder, and has not placed them
    PLACED = auto()
    BROKEN = auto()  # preempted, or without pods: the next ones start together again
    FAILING = auto()  # a Hard gang has timed out


@dataclass(frozen=True)
class _Plan:
    definition: Definition
    originator: PodRecord
    wanted: Counter[str]
    total: Resources


class TaskGroupGang(Gang):
    def __init__(self, around: Surroundings, key: GangKey) -> None:
        super().__init__(around, key, _role)
        self._placeholders = Placeholders(self)
        self._plan: _Plan | None = None
        self._owed = Counter[str]()  # the placeholders that it should have now, by task group
        self._stage = _Stage.NO_GANG
        self._why: admin.WaitingAsks | None = None
        self._complained = False

    @property
    def is_over(self) -> bool:
        return super().is_over and self._seconds_to_remember() <= 0

    @property
    def _disabled(self) -> bool:
        return configmaps.switch(
            self.context.settings.get("service.disableGangScheduling", ""), default=False
        )

    def live_members(self) -> list[PodRecord]:
        """The real pods that run, or may yet."""
        # Those that name no task group are known only to the application.
        known = dict.fromkeys((*self.records(), *(self.app.members.values() if self.app else ())))
        return [
            record
            for record in known
            if not (is_placeholder(record.pod) or record.pod.terminating or record.failure)
        ]

    def size(self) -> int:
        definition = self._definition_by(_originator(self.live_members()))
        return sum(group.size for group in definition.groups.values()) if definition else 0

    def succeeded(self, live: Sequence[Pod]) -> Counter[str]:
        """Those of the live pods' controllers, and any that ended beside a live pod.

        Pods with no controller count only for their own task group: a driver that is run again under
        the same ID needs room for all its executors again.
        """
        owners, groups = set(map(owner_of, live)), set(map(group_of, live))
        oldest = min((self.arrivals.get(pod.metadata.uid, math.inf) for pod in live), default=math.inf)
        succeeded = Counter[str]()
        for owner, tally in self.successes.by_owner.items():
            if tally.latest > oldest or (owner and owner in owners):
                succeeded += tally.by_role
            elif owner in owners:
                succeeded += Counter({name: tally.by_role[name] for name in groups})
        return succeeded

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        if self.app and self.app.members:
            return self.app.spec
        self.wait_for_peers(record)
        plan = self._make_plan()
        if is_placeholder(record.pod):
            if plan is None and not record.node:
                raise Held("the placeholder has no gang, and is to be deleted", reason=SILENT)
            if plan:  # a placeholder's own service account is not the gang's
                spec = self.mirror.pods.asks.named_application(plan.originator.pod)
        spec = replace(spec, id=self.application_id, catch_all=False)
        if plan is None:
            return spec
        timeout, hard = plan.definition.timeout, plan.definition.hard
        return replace(spec, placeholder_total=plan.total, placeholder_timeout=timeout, hard_gang=hard)

    def application_started(self) -> None:
        self._plan, self._why = self._make_plan(), None
        if self._plan:
            self._owed = self._plan.wanted.copy()
            self._stage = _Stage.CREATING
            self._supply_asks()
            self._stage = self._stage_reached()
        elif not self.live_members():  # it is made of what an earlier run left
            self._stage = _Stage.BROKEN

    def application_ended(self) -> None:
        self._placeholders.release_all()
        self._plan, self._owed, self._stage = None, Counter(), _Stage.NO_GANG

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        plan, group = self._plan, group_of(record.pod)
        if is_placeholder(record.pod):
            usable = self._stage in (_Stage.WAITING, _Stage.PLACED) and self._owed[group] > 0
            if not record.node and (not usable or record.uid in self._placeholders.spent):
                raise Held("the placeholder waits for the rest of its gang", reason=SILENT)
            if plan and group in plan.definition.groups:
                return self._placeholders.like(plan.originator, replace(allocation, task_group=group))
            return allocation
        if not record.node and self._stage not in (_Stage.NO_GANG, _Stage.PLACED):
            raise self._hold()
        if plan is None:
            return allocation
        is_member = group in plan.definition.groups and not record.pod.terminating
        originator = record.uid == plan.originator.uid
        return replace(allocation, task_group=group if is_member else "", originator=originator)

    def obstacle_to(self, wish: Wish, pod: Pod) -> tuple[str, str] | None:
        remedy = "Make a gang of the pods with fairhorn/gang-min or a PodGroup instead."
        return ("the placeholders of task groups belong to no slice", remedy) if wish.is_slice else None

    def asks_wait(self, asks: admin.WaitingAsks) -> None:
        if self._stage is _Stage.WAITING and asks.reason not in NOTHING_TO_SAY:
            self._why = asks
            self._reconcile_unplaced()

    def intercept(self, event: Event) -> bool:
        if self._plan is None:
            return False
        self.touch()
        match event:
            case Placed():
                if self._stage is _Stage.WAITING:  # placeholders are placed all at once
                    self._enter(_Stage.PLACED)
                return event.key in self._placeholders.asks
            case Released() | ReleaseRequested():
                return self._released(event)
            case AllocationRejected() if event.key in self._placeholders.asks:
                self._give_up("PlaceholderFailed", f"the scheduler rejected a placeholder: {event.reason}")
                return True
            case ApplicationChanged(state="Failing"):
                self._owed, self._stage = Counter(), _Stage.FAILING
        return False

    async def step(self) -> None:
        self.end_wait_for_peers()
        if not self.pods and (seconds := self._seconds_to_remember()) > 0:
            self.touch(after=seconds)
        placeholders, members = self._placeholders, self.live_members()
        self._complain_once()
        if self._plan and not members and self._stage is not _Stage.FAILING:
            placeholders.release_all()
            self._owed, self._stage = Counter(), _Stage.BROKEN
        if self._plan and any(is_placeholder(pod) and pod.finished for pod in self.pods.values()):
            placeholders.do_without_pods(self._plan.originator.pod, "a placeholder pod has ended")
        if self._stage is _Stage.BROKEN and members:
            if any(map(self.has_room, members)):
                self._enter(_Stage.PLACED)  # it lost only members beyond its minimum
            elif not any(record.stopping for record in self.records()):
                self.resubmit()
        self._supply_asks()
        self._advance()
        if not placeholders.may_write():
            return
        await placeholders.delete_all_but(placeholders.pods(self._owed))
        if placeholders.makes_pods and self._stage is not _Stage.BROKEN and placeholders.missing(self._owed):
            await self._create_pods()

    def _seconds_to_remember(self) -> float:
        if not self.successes.by_owner:
            return 0.0
        return self.last_departure + _MEMORY_SECONDS - time.monotonic()

    def _definition_by(self, originator: PodRecord | None) -> Definition | None:
        try:
            return definition_of(originator.pod) if originator and not self._disabled else None
        except InvalidDefinition:
            return None

    def _make_plan(self) -> _Plan | None:
        """What to declare, given the pods that are there. After a restart some have nodes already."""
        members = self.live_members()
        originator = _originator(members)
        definition = self._definition_by(originator)
        if originator is None or definition is None:
            return None
        groups = definition.groups
        placed = [each.pod for each in members if self.has_room(each) and group_of(each.pod) in groups]
        wanted = Counter({name: group.size for name, group in groups.items()})
        succeeded = self.succeeded([each.pod for each in members])
        if self.starts_afresh(members):  # they stand in only for members that have not come
            succeeded &= wanted - Counter(group_of(each.pod) for each in members)
        wanted -= Counter(map(group_of, placed)) + succeeded
        if placed:
            wanted -= Counter(map(group_of, self._failed_since(members[0].pod)))
        pods = [record.pod for record in self._placeholders.pods(wanted)]
        total = Counter[str]()
        for pod in (*placed, *pods):
            total.update(capped(effective_request(pod)))
        for name, count in (wanted - Counter(map(group_of, pods))).items():
            total.update({kind: amount * count for kind, amount in request_of(groups[name]).items()})
        return _Plan(definition, originator, wanted, dict(total))

    def _failed_since(self, oldest: Pod) -> list[Pod]:
        """Members that may never be replaced. Older ones are left from an earlier run under the same ID."""
        since = oldest.metadata.creation_timestamp or ""
        return [
            pod
            for pod in self.pods.values()
            if pod.status.phase == "Failed"
            and pod.spec.node_name
            and not is_placeholder(pod)
            and (pod.metadata.creation_timestamp or "") >= since
        ]

    def _supply_asks(self) -> None:
        plan, placeholders = self._plan, self._placeholders
        if plan and not placeholders.makes_pods and self._stage is not _Stage.BROKEN:
            for name, count in placeholders.missing(self._owed).items():
                placeholders.ask(plan.definition.groups[name], count, plan.originator)

    async def _create_pods(self) -> None:
        plan, placeholders = self._plan, self._placeholders
        await self.context.client.flush()  # a gang that its queue rejects gets no pods
        for name in list(placeholders.missing(self._owed).elements()):
            if not (plan and plan is self._plan and self._owed[name] and placeholders.makes_pods):
                return
            # Garbage collection would delete a placeholder whose owner is gone.
            others = (record.pod for record in self.records() if not is_placeholder(record.pod))
            if owner := self.pods.get(plan.originator.uid) or next(others, None):
                await placeholders.create(plan.definition.groups[name], owner)

    def _stage_reached(self) -> _Stage:
        placeholders = self._placeholders
        if placeholders.missing(self._owed):
            return _Stage.CREATING
        if placeholders.asks or not all(record.node for record in placeholders.pods(self._owed)):
            return _Stage.WAITING
        return _Stage.PLACED

    def _advance(self) -> None:
        if self._plan is None or self._stage not in (_Stage.CREATING, _Stage.WAITING):
            return
        stage = self._stage_reached()
        if stage is _Stage.WAITING and self._owed and self._is_misdeclared(self._plan):
            self.resubmit()
        else:
            self._enter(stage)

    def _is_misdeclared(self, plan: _Plan) -> bool:
        """A running member has ended, or admission has changed the size of the placeholder pods."""
        now = self._make_plan()
        return now is None or now.total != plan.total

    def _enter(self, stage: _Stage) -> None:
        if stage is not self._stage:
            self._stage = stage
            self._reconcile_unplaced()

    def _reconcile_unplaced(self) -> None:
        if self.app:
            self.mirror.pods.reconcile_all(each for each in self.app.members.values() if not each.node)

    def _released(self, event: Released | ReleaseRequested) -> bool:
        """True if the shim need do no more about it."""
        placeholders, pod = self._placeholders, self.pods.get(event.key)
        if event.reason is Termination.PREEMPTED_BY_SCHEDULER and self._stage is not _Stage.NO_GANG:
            self._enter(_Stage.BROKEN)
        if event.key in placeholders.asks:
            group, handled = placeholders.asks[event.key], True
            placeholders.release(event.key)
        elif pod and is_placeholder(pod):
            group, handled = group_of(pod), isinstance(event, Released)
            placeholders.spent.add(event.key)
            if handled and (record := self.mirror.pods.records.get(event.key)):
                self.mirror.pods.ask_again(record)
        else:
            return False
        if event.reason in (Termination.PLACEHOLDER_REPLACED, Termination.TIMEOUT):
            self._owed -= Counter([group])
        if event.reason is Termination.TIMEOUT and self._stage is _Stage.WAITING:
            self._timed_out()
        elif event.reason is Termination.STOPPED_BY_RM:  # its node is gone
            self._supply_asks()
        return handled

    def _timed_out(self) -> None:
        assert self._plan is not None
        if self._plan.definition.hard and not any(record.node for record in self.live_members()):
            self._owed, self._stage = Counter(), _Stage.FAILING
        else:
            self._give_up("GangTimedOut", "the gang did not get room in time")

    def _give_up(self, reason: str, why: str) -> None:
        self._warn(reason, f"{why}; its pods are scheduled one by one")
        self._placeholders.release_all()
        self._owed = Counter()
        self._enter(_Stage.NO_GANG)

    def _hold(self) -> Held:
        why = self._why
        if self._stage is not _Stage.WAITING or why is None:
            return AwaitsPlaceholders("it waits until there is room for its whole gang", reason=SILENT)
        message, reason = f"its gang waits for room: {why.message.rstrip('.')}", SKIPPED
        if why.reason in (admin.REASON_HELD, admin.REASON_QUEUE_PAUSED):
            message = why.message
        # Beside placeholder pods, a real one that is Unschedulable would be counted twice.
        if why.reason in MORE_NODES_WOULD_HELP and not self._placeholders.makes_pods:
            reason = UNSCHEDULABLE
            if not self.context.options.placeholder_pods:
                message += f". {_FLAG}"
        estimate = why.estimated_start if why.HasField("estimated_start") else None
        return AwaitsPlaceholders(message, reason=reason, estimated_start=estimate)

    def _warn(self, reason: str, note: str) -> None:
        if self._plan:
            self.context.warn(self._plan.originator.pod, reason, note)

    def _complain_once(self) -> None:
        if self._plan or self._complained or self._disabled:
            return
        for record in self.live_members():
            try:
                definition_of(record.pod)
            except InvalidDefinition as error:
                self._complained = True
                note = f"annotation {TASK_GROUPS} is ignored, so there is no gang: {error}"
                self.context.warn(record.pod, "InvalidTaskGroups", note)
                return


def _originator(members: Sequence[PodRecord]) -> PodRecord | None:
    return next((each for each in members if TASK_GROUPS in each.pod.metadata.annotations), None)


def _role(pod: Pod) -> str:
    """No task group has the empty name."""
    return "" if is_placeholder(pod) else group_of(pod)
