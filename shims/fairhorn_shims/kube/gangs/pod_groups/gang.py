"""A PodGroup's pods, as an application whose first `fairhorn/gang-min` asks start together."""

from collections import Counter
from dataclasses import replace

from fairhorn_contract.tags import GANG_MIN
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.gangs.base import Gang, GangKey
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held


class PodGroupGang(Gang):
    def __init__(self, dialect: PodGroups, key: GangKey) -> None:
        super().__init__(dialect.around, key)
        self._dialect = dialect
        self._name = self.id.partition(":")[2]
        self._seen: object = None  # what the members were last reconciled with
        self._queue = ""
        self._started = False
        self._first = frozenset[str]()  # with minima by role, the uids of the pods that may ask for room

    @property
    def _group(self) -> PodGroup | None:
        return self._dialect.informer.get(self.namespace, self._name)

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        group = self._group
        if group is None and not record.node:
            raise Held(
                f"its PodGroup {self._name} ({self._dialect.resource.group}) has not been found",
                "Create the PodGroup. Its CRD must be installed, and the scheduler allowed to list it.",
            )
        queue = (self._dialect.queue(group) if group else "") or spec.queue
        spec = replace(spec, id=self.application_id, queue=queue, catch_all=False)
        if record.pod.terminating:  # the scheduler would count it as a member
            return replace(spec, id=f"{self.id}~leaving")
        if self.app and self.app.members:
            return self.app.spec
        minimum = self._minimum()
        return replace(spec, tags={**spec.tags, GANG_MIN: str(minimum)}) if minimum > 1 else spec

    def application_started(self) -> None:
        group = self._group
        self._queue, self._started = self._dialect.queue(group) if group else "", False

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        group = self._group
        if group is None:
            return allocation
        if self._roles() and not (record.node or self._started or record.uid in self._first):
            raise Held("it is beyond its PodGroup's minTaskMember, and waits until those pods have started")
        classes = self.context.cluster.priority_classes.by_name
        if not record.pod.spec.priority_class_name and (kind := classes.get(group.wants.priority_class_name)):
            return replace(allocation, priority=kind.value)
        return allocation

    async def step(self) -> None:
        group = self._group
        self._keep_size_current()
        self._first = self._first_members()
        seen = group and (group.metadata.uid, group.spec, self._first)
        if seen != self._seen:
            self._seen = seen
            self.mirror.pods.reconcile_all(record for record in self.records() if not record.node)
        pods, options = list(self.pods.values()), self.context.options
        is_ours = not pods or any(pod.spec.scheduler_name in options.names for pod in pods)
        if group and is_ours and not options.observe:
            self._dialect.publish(group, pods)

    def _minimum(self) -> int:
        """How many must be on nodes at once. The scheduler does not know of members that have finished."""
        group = self._group
        if group is None:
            return 1
        ended = Counter(pod.status.phase for pod in self.pods.values() if pod.finished and pod.spec.node_name)
        minimum = group.wants.min_member - ended["Succeeded"]
        if ended["Failed"] and any(map(self.has_room, self.records())):
            # A failed member may never be replaced, and those that run should not wait for it.
            present = sum(not record.pod.terminating for record in self.records())
            minimum = max(minimum - ended["Failed"], min(minimum, present))
        return max(minimum, 1)

    def _keep_size_current(self) -> None:
        app, group = self.app, self._group
        if app is None or group is None:
            return
        members = list(app.members.values())
        declared, placed = int(app.spec.tags.get(GANG_MIN, 1)), sum(map(self.has_room, members))
        minimum = self._minimum()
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

    def _roles(self) -> Counter[str]:
        """The least that each role must start with. Volcano too ignores minima that exceed the group's."""
        group = self._group
        roles = +Counter(group.wants.min_task_member if group else {})
        return roles if group and roles.total() <= group.wants.min_member else Counter()

    def _first_members(self) -> frozenset[str]:
        """The scheduler starts a gang with any asks, so it gets only a set that has each role's minimum."""
        group, needed = self._group, self._roles()
        if group is None or not needed:
            return frozenset()
        spare = group.wants.min_member - needed.total()
        succeeded = [pod for pod in self.pods.values() if pod.status.phase == "Succeeded"]
        if self._started or len(succeeded) >= group.wants.min_member:
            return frozenset(self.pods)
        live = sorted((each for each in self.records() if not each.pod.terminating), key=lambda r: not r.node)
        first = set()
        for pod in (*succeeded, *(record.pod for record in live)):
            if needed[role := self._dialect.role(pod)] > 0:
                needed[role] -= 1
            elif spare > 0:
                spare -= 1
            else:
                continue
            first.add(pod.metadata.uid)
        return frozenset(first)
