"""A PodGroup's pods, as an application whose first `fairhorn/gang-min` asks start together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fairhorn_contract.tags import EVICT, GANG_MIN, NEVER, PREEMPT
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.gangs.base import Gang, GangKey
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups
from fairhorn_shims.kube.gangs.pod_groups.lineup import Lineup, line_up
from fairhorn_shims.kube.gangs.successes import owner_of, total
from fairhorn_shims.kube.objects import Pod, PriorityClass
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.applications import BOUND_IN_QUEUE, ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.tags import may_be_preempted

# On the PodGroup, so that a restart does not forget members whose pods have been deleted.
_SUCCEEDED = "fairhorn/succeeded"


class PodGroupGang(Gang):
    def __init__(self, dialect: PodGroups, key: GangKey) -> None:
        super().__init__(dialect.around, key, dialect.role)
        self._dialect = dialect
        self._name = self.id.partition(":")[2]
        self._group_uid = ""
        self._terms: object = None  # what the members were last reconciled with
        self._first: frozenset[str] | None = frozenset()  # as in Lineup
        self._queue = ""
        self._started = False

    @property
    def is_over(self) -> bool:
        return super().is_over and self._group is None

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
        queue = (self._dialect.queue(group) if group and not _has_its_queue(record.pod) else "") or spec.queue
        spec = replace(spec, id=self.application_id, queue=queue, catch_all=False)
        if record.pod.terminating:  # the scheduler would count it as a member
            return replace(spec, id=f"{self.id}~leaving")
        if self.app and self.app.members:
            return self.app.spec
        self.wait_for_peers(record)
        minimum = self._minimum(self._line_up())
        return replace(spec, tags={**spec.tags, GANG_MIN: str(minimum)}) if minimum > 1 else spec

    def application_started(self) -> None:
        group = self._group
        names_queue = group and self._dialect.queue(group)
        self._queue, self._started = self.app.spec.queue if self.app and names_queue else "", False

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        group = self._group
        if group and group.wants.min_task_member and not self._may_ask(record):
            raise Held("it is beyond its PodGroup's minTaskMember, and waits until those pods have started")
        if self._dialect.forbids_eviction(record.pod, group):
            allocation = replace(allocation, tags={**allocation.tags, EVICT: NEVER}, preemptible=False)
        kind = self._priority_class()
        return self._under_class(kind, record.pod, allocation) if kind else allocation

    async def step(self) -> None:
        group = self._follow_group()
        self.end_wait_for_peers()
        lineup = self._line_up()
        self._keep_size_current(self._minimum(lineup))
        meta = group and group.metadata
        terms = (
            group and meta and (meta.uid, meta.labels, meta.annotations, group.spec, self._priority_class())
        )
        first = None if self._started else lineup.first
        if terms != self._terms:
            self._terms, self._first = terms, first
            self.mirror.pods.reconcile_all(self.records())
        elif first != self._first:
            self._first = first
            self.mirror.pods.reconcile_all(record for record in self.records() if not record.node)
        pods, options = list(self.pods.values()), self.context.options
        is_ours = not pods or any(pod.spec.scheduler_name in options.names for pod in pods)
        if group and is_ours and not options.observe:
            self._dialect.publish(group, pods)
            if self.successes.by_owner and self.size() > 1:
                await self._dialect.annotate(group, _SUCCEEDED, self.successes.encode(self.size()))

    def _follow_group(self) -> PodGroup | None:
        """A group that is made again under the same name begins a new run."""
        group = self._group
        if group and group.metadata.uid != self._group_uid:
            if self._group_uid:
                self.successes.by_owner.clear()
            self._group_uid = group.metadata.uid
            self.successes.recall(group.metadata.annotations.get(_SUCCEEDED, "{}"))
        return group

    def _may_ask(self, record: PodRecord) -> bool:
        return bool(record.node) or self._first is None or record.uid in self._first

    def _priority_class(self) -> PriorityClass | None:
        group = self._group
        return self.context.cluster.priority_classes.by_name.get(
            group.wants.priority_class_name if group else ""
        )

    def _under_class(self, kind: PriorityClass, pod: Pod, allocation: Allocation) -> Allocation:
        """A class that the pod chose keeps its priority. The cluster's default was not its choice."""
        classes, tags = self.context.cluster.priority_classes.by_name, dict(allocation.tags)
        own = classes.get(pod.spec.priority_class_name)
        if not pod.spec.priority_class_name or (own and own.global_default):
            tags.pop(PREEMPT, None)
            preemptible = tags.get(EVICT) != NEVER and may_be_preempted(pod, classes, kind.metadata.name)
            allocation = replace(allocation, priority=kind.value, preemptible=preemptible)
        if kind.preemption_policy == "Never":
            tags[PREEMPT] = NEVER
        return replace(allocation, tags=tags, may_preempt=PREEMPT not in tags)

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

    def _keep_size_current(self, minimum: int) -> None:
        app, group = self.app, self._group
        if app is None or group is None:
            return
        members = list(app.members.values())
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
        if minimum != declared or (not placed and self._dialect.queue(group) != self._queue):
            self.resubmit()


def _has_its_queue(pod: Pod) -> bool:
    """A pod stays in the queue that it was bound in, whatever its group has come to say."""
    return bool(pod.spec.node_name) and BOUND_IN_QUEUE in pod.metadata.annotations
