"""A PodGroup's pods, as an application whose first `fairhorn/gang-min` asks start together."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairhorn_contract.tags import (
    ADMITTED,
    EVICT,
    GANG_MIN,
    MIN_RESOURCES,
    NEVER,
    REPLACES,
)
from fairhorn_shims.client import Allocation, ApplicationChanged, ApplicationRejected, Event
from fairhorn_shims.kube.gangs.base import Gang, GangKey
from fairhorn_shims.kube.gangs.pod_groups import priority
from fairhorn_shims.kube.gangs.pod_groups.admission import Admission, encoded, is_covered, serves, total_of
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups, Report, Stage
from fairhorn_shims.kube.gangs.pod_groups.lineup import Lineup, line_up
from fairhorn_shims.kube.gangs.successes import owner_of, total
from fairhorn_shims.kube.objects import Pod, PriorityClass
from fairhorn_shims.kube.records import App, PodRecord, fraction_of_second
from fairhorn_shims.kube.translate.applications import BOUND_IN_QUEUE, ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.resources import Resources
from fairhorn_shims.kube.translate.tags import started_at
from fairhorn_shims.kubeapi import ObjectMeta

# On the PodGroup, so that a restart does not forget members whose pods have been deleted.
_SUCCEEDED = "fairhorn/succeeded"


class PodGroupGang(Gang):
    def __init__(self, dialect: PodGroups, key: GangKey) -> None:
        super().__init__(dialect.around, key, dialect.role)
        self._dialect = dialect
        self._name = self.id.partition(":")[2]
        self._classes = self.context.cluster.priority_classes.by_name
        self._group_uid = ""
        self._terms: object = None  # what the members were last reconciled with
        self._first: frozenset[str] | None = frozenset()  # as in Lineup
        self._queue = ""
        self._started = False
        self._admission: Admission | None = None
        # Of the present application: a pod has asked for room; the scheduler has admitted its minResources;
        # and that admission cannot serve again, since a pod has been bound or the room was given up.
        self._asked = self._admitted = self._used = False

    @property
    def is_over(self) -> bool:
        return super().is_over and self._group is None

    @property
    def holds_room(self) -> bool:
        return self._admitted and not self._used

    @property
    def group_uids(self) -> list[str]:
        """Of its PodGroup and that group's controller, which may make the group again."""
        meta = group.metadata if (group := self._group) else None
        return [each.uid for each in (meta, meta.controller) if each] if meta else []

    @property
    def _group(self) -> PodGroup | None:
        return self._dialect.informer.get(self.namespace, self._name)

    def size(self) -> int:
        return group.wants.min_member if (group := self._group) else 1

    def succeeded(self, live: Sequence[Pod]) -> Counter[str]:
        """A run is that of the live pods' controllers, so another Job under the same group starts anew.

        Once it has begun, it includes the controllers that had too few pods for a run of their own,
        such as the other Jobs of a JobSet.
        """
        owners, tallies = set(map(owner_of, live)), self.successes.by_owner
        placed = (pod for pod in self.pods.values() if pod.spec.node_name and not pod.terminating)
        if owners.isdisjoint(tallies) and owners.isdisjoint(map(owner_of, placed)):
            return Counter()
        size = self.size()
        return total(
            each for owner, each in tallies.items() if owner in owners or each.by_role.total() < size
        )

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        group = self._follow_group()
        if group is None and not record.node:
            raise Held(
                f"its PodGroup {self._name} ({self._dialect.resource.group}) has not been found",
                "Create the PodGroup. Its CRD must be installed, and the scheduler allowed to list it.",
            )
        if record.pod.terminating:  # the scheduler would count it as a member
            return replace(self._in_queue(spec, record.pod), id=f"{self.id}~leaving")
        if self.app and self.app.members:
            return self.app.spec
        self.wait_for_peers(record)
        return self._application(spec, record.pod)

    def application_started(self) -> None:
        group = self._group
        assert self.app is not None
        names_queue = group and self._dialect.queue(group)
        self._queue, self._started = self.app.spec.queue if names_queue else "", False
        self._admitted, self._used = ADMITTED in self.app.spec.tags, False
        if self._admission and MIN_RESOURCES in self.app.spec.tags and not self._admitted:
            self._admission.revoke()

    def application_ended(self) -> None:
        self._asked = self._admitted = self._used = False

    def started(self) -> None:
        self._follow_group()
        self._stand_in_line()

    @contextlib.contextmanager
    def some_application(self) -> Iterator[App]:
        """Its own, or one that lasts no longer than the block unless a pod joins it."""
        if self.app:
            yield self.app
            return
        app = self.mirror.applications.submit(self._in_queue(self._without_pods(), None))
        try:
            yield app
        finally:
            if self.app is app and not app.members and MIN_RESOURCES not in app.spec.tags:
                self.resubmit()

    def intercept(self, event: Event) -> bool:
        app, admission = self.app, self._admission
        if app and admission and MIN_RESOURCES in app.spec.tags:
            if isinstance(event, ApplicationChanged) and event.state == "Accepted":
                self._admitted = True
                admission.admit(app.spec)
                self.touch()
            elif isinstance(event, ApplicationChanged) and event.state == "Completing" and self._asked:
                # Its hold has ended with its last ask, say for a refused bind, and others may have the room.
                self._used = True
                admission.revoke()
                self.touch()
            elif isinstance(event, ApplicationRejected):
                admission.end()  # its pods may fare better, and if not they are told why
        return False

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        group, self._asked = self._group, True
        if record.pod.spec.node_name and self._admission:
            self._used = True
            self._admission.end()
        if group and group.wants.min_task_member and not self._may_ask(record):
            raise Held("it is beyond its PodGroup's minTaskMember, and waits until those pods have started")
        if self._dialect.forbids_eviction(record.pod, group):
            allocation = replace(allocation, tags={**allocation.tags, EVICT: NEVER}, preemptible=False)
        kind = self._priority_class()
        return priority.under_class(allocation, record.pod, kind, self._classes) if kind else allocation

    async def step(self) -> None:
        group = self._follow_group()
        self.end_wait_for_peers()
        lineup = self._line_up()
        self._keep_current(lineup)
        self._stand_in_line()
        terms = group and (_written(group), self._priority_class())
        first = None if self._started else lineup.first
        if terms != self._terms:
            self._terms, self._first = terms, first
            self.mirror.pods.reconcile_all(self.records())
        elif first != self._first:
            self._first = first
            self.mirror.pods.reconcile_all(record for record in self.records() if not record.node)
        if group and self._admission and self._is_ours() and not self.context.options.observe:
            await self._learn_why(group, self._admission)
            self._dialect.publish(group, Report(list(self.pods.values()), self._admission.standing))
            if self.successes.by_owner and self.size() > 1:
                await self._dialect.annotate(group, _SUCCEEDED, self.successes.encode(self.size()))

    def _is_ours(self) -> bool:
        names = self.context.options.names
        return not self.pods or any(pod.spec.scheduler_name in names for pod in self.pods.values())

    def _in_queue(self, spec: ApplicationSpec, pod: Pod | None) -> ApplicationSpec:
        group = None if pod and _has_its_queue(pod) else self._group
        queue = (self._dialect.queue(group) if group else "") or spec.queue
        return replace(spec, id=self.application_id, queue=queue, catch_all=False)

    def _application(self, spec: ApplicationSpec, pod: Pod | None) -> ApplicationSpec:
        """For a gang that has no members, given its first pod if there is one yet.

        Where `minResources` is involved, the present application is kept if it still serves, or else removed.
        """
        lineup, spec = self._line_up(), self._in_queue(spec, pod)
        if (minimum := self._minimum(lineup)) > 1:
            spec = replace(spec, tags={**spec.tags, GANG_MIN: str(minimum)})
        if self._group and self._admission:
            starts = (started_at(each.pod) or time.time() for each in self.records() if self.has_room(each))
            spec = self._admission.apply_to(spec, self._total(lineup), min(starts, default=None))
        if MIN_RESOURCES in spec.tags:
            rank = priority.application_tags(self._priority_class(), pod, self._classes)
            spec = replace(spec, tags={**spec.tags, **rank})
        if self.app and (MIN_RESOURCES in spec.tags or MIN_RESOURCES in self.app.spec.tags):
            if not self._used and serves(self.app.spec, spec, admitted=self._admitted):
                return self.app.spec
            if self.holds_room:
                spec = replace(spec, tags={**spec.tags, REPLACES: self.app.id})
            self.resubmit()
        return replace(spec, id=self.application_id)

    def _total(self, lineup: Lineup) -> Resources:
        """What of `minResources` to ask for. The rest of a run, such as a retry, needs only its own room."""
        group = self._group
        total = total_of(group.wants.min_resources) if group and not lineup.succeeded else {}
        # Room that is held already is kept, or the next group would be admitted to it.
        live = [record.pod for record in self.live_members()] if total and not self.holds_room else []
        return {} if is_covered(total, live, self._minimum(lineup)) else total

    def _stand_in_line(self) -> None:
        """Keep an application for a group whose pods wait for its admission, for as long as it needs one."""
        group, admission = self._group, self._admission
        if admission is None:
            return
        if admission.seconds_held > 0:
            self.touch(after=admission.seconds_held)
        elif admission.standing.stage is Stage.HELD:
            admission.end()
        if not self._total(self._line_up()):
            admission.let_make_pods()
        if self.app and self.app.members:
            return
        is_due = group and admission.standing.stage is not Stage.OVER and total_of(group.wants.min_resources)
        if not (is_due and self._dialect.admits_before_pods and self._is_ours()):
            if self.app and MIN_RESOURCES in self.app.spec.tags:
                self.resubmit()  # which only removes it, and so ends its hold
        elif self.namespace not in self.mirror.namespaces:  # its quota would be missed
            self.touch(after=1.0)
        else:
            spec = self._application(self._without_pods(), None)
            if self.app is None and MIN_RESOURCES in spec.tags:
                self.mirror.applications.submit(spec)

    def _without_pods(self) -> ApplicationSpec:
        return self.mirror.pods.asks.named_application(Pod(ObjectMeta(namespace=self.namespace)))

    async def _learn_why(self, group: PodGroup, admission: Admission) -> None:
        if admission.standing.may_make_pods or self.app is None:
            return
        if admission.seconds_to_next_look <= 0:
            told = admission.standing.obstacle
            explanations = await self.context.client.explain(self.app.id)
            admission.explained([cause for each in explanations[:1] for cause in each.causes])
            if not told and (obstacle := admission.standing.obstacle):
                note = self.mirror.names.rewrite(obstacle, self.namespace.__eq__)
                self.context.events.record(
                    self._dialect.resource, group.metadata, "Unschedulable", note, warning=True
                )
        self.touch(after=max(admission.seconds_to_next_look, 0.0))

    def _follow_group(self) -> PodGroup | None:
        """A group that is made again under the same name begins a new run."""
        group = self._group
        if group and group.metadata.uid != self._group_uid:
            if self._group_uid:
                self.successes.by_owner.clear()
            fraction = fraction_of_second(next(self.mirror.pods.arrivals))
            self._admission = Admission(group, self._dialect.standing(group), fraction)
            # That was the last group's admission, or its place in line.
            self._used |= self.app is not None and (self._admitted or bool(self._group_uid))
            self._group_uid = group.metadata.uid
            self.successes.recall(group.metadata.annotations.get(_SUCCEEDED, "{}"))
        return group

    def _may_ask(self, record: PodRecord) -> bool:
        return bool(record.node) or self._first is None or record.uid in self._first

    def _priority_class(self) -> PriorityClass | None:
        return self._classes.get(group.wants.priority_class_name) if (group := self._group) else None

    def _line_up(self) -> Lineup:
        group = self._group
        if group is None:
            return Lineup()
        live = sorted(self.live_members(), key=lambda record: not record.node)
        roles = {record.uid: self._dialect.role(record.pod) for record in live}
        succeeded = self.succeeded([record.pod for record in live])
        return line_up(group.wants, roles, succeeded, afresh=self.starts_afresh(live))

    def _minimum(self, lineup: Lineup) -> int:
        """How many must be on nodes at once. The scheduler does not know of members that have finished."""
        minimum = self.size() - lineup.succeeded
        failed = sum(pod.status.phase == "Failed" and bool(pod.spec.node_name) for pod in self.pods.values())
        if failed and any(map(self.has_room, self.records())):
            # A failed member may never be replaced, and those that run should not wait for it.
            minimum = max(minimum - failed, min(minimum, len(self.live_members())))
        return max(minimum, 1)

    def _keep_current(self, lineup: Lineup) -> None:
        app, group = self.app, self._group
        if app is None or group is None:
            return
        members, minimum = list(app.members.values()), self._minimum(lineup)
        declared, placed = int(app.spec.tags.get(GANG_MIN, 1)), sum(map(self.has_room, members))
        self._started = placed > 0 and (self._started or placed >= max(declared, minimum))
        if not placed:
            # While the last run's pods are members, those of the next would start one by one.
            for record in members:
                if record.node and record.pod.terminating and not record.stopping:
                    self.mirror.pods.withdraw(record)
                    self.mirror.pods.reconcile(record)
        if self._started or all(record.node for record in members):
            return
        if minimum != declared or (not placed and self._must_queue_again(app, group, lineup)):
            self.resubmit()

    def _must_queue_again(self, app: App, group: PodGroup, lineup: Lineup) -> bool:
        """For a gang of which nothing runs."""
        if self._dialect.queue(group) != self._queue:
            return True
        if self.holds_room or any(record.stopping for record in app.members.values()):
            return False
        asked = app.spec.tags.get(MIN_RESOURCES, "")
        return bool(asked and self._used) or asked != encoded(self._total(lineup))


def _written(group: PodGroup) -> object:
    """All of it that bears on its pods, which its status does not."""
    return group.metadata.uid, group.metadata.labels, group.metadata.annotations, group.spec


def _has_its_queue(pod: Pod) -> bool:
    """A pod stays in the queue that it was bound in, whatever its group has come to say."""
    return bool(pod.spec.node_name) and BOUND_IN_QUEUE in pod.metadata.annotations
