"""The placeholders that a gang has: asks that exist only in the scheduler, and pause pods."""

import itertools
from collections import Counter

from fairhorn_contract.tags import CONSTRAINTS, CREATION_TIME, PARTS, POD_NAMESPACE
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.gangs.base import Gang
from fairhorn_shims.kube.gangs.task_groups import template
from fairhorn_shims.kube.gangs.task_groups.definition import TaskGroup, group_of, is_placeholder
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate import constraints
from fairhorn_shims.kube.translate.preferences import preference_tags
from fairhorn_shims.kube.translate.tags import may_be_preempted, owned_tags
from fairhorn_shims.kubeapi import Refused, resources

_PASSING_REFUSALS = (0, 401, 409, 429)


class Placeholders:
    def __init__(self, gang: Gang) -> None:
        self.asks: dict[str, str] = {}
        """The task group of each that has no pod, by allocation key."""
        self.spent: set[str] = set()
        """The uids of pods that the scheduler has given up."""
        options = gang.context.options
        self.makes_pods = options.placeholder_pods and not options.observe
        self._gang = gang
        self._context = gang.context
        self._owner = "placeholders of {}/{}".format(*gang.key)
        self._numbers = itertools.count(1)

    def pods(self, wanted: Counter[str]) -> list[PodRecord]:
        """The pods that serve, whoever made them: at most as many as are wanted, placed ones first."""
        gang, left = self._gang, wanted - Counter(self.asks.values())
        usable = (
            record
            for record in gang.records()
            if is_placeholder(record.pod)
            and record.uid not in self.spent
            and (gang.has_room(record) or not (record.node or record.pod.terminating or record.stopping))
        )
        kept = []
        for record in sorted(usable, key=lambda record: not record.node):
            if left[group := group_of(record.pod)] > 0:
                left[group] -= 1
                kept.append(record)
        return kept

    def missing(self, wanted: Counter[str]) -> Counter[str]:
        present = Counter(self.asks.values()) + Counter(group_of(each.pod) for each in self.pods(wanted))
        return wanted - present

    def like(self, first: PodRecord, allocation: Allocation) -> Allocation:
        """A placeholder stands in line, preempts and is preempted as the gang's first pod would.

        It keeps to that pod's topology too, unless its task group's annotations give one.
        """
        originator, tags = first.pod, dict(allocation.tags)
        if PARTS not in tags and (parts := self._gang.topology_tags(originator, self._gang).get(PARTS)):
            tags[PARTS] = parts
        if created := owned_tags(originator, placed=True).get(CREATION_TIME):
            tags[CREATION_TIME] = created + first.fraction_of_second
        return Allocation(
            allocation.application_id,
            allocation.key,
            allocation.resources,
            node_id=allocation.node_id,
            tags=tags,
            priority=originator.spec.priority,
            task_group=allocation.task_group,
            placeholder=True,
            preemptible=may_be_preempted(originator, self._context.cluster.priority_classes.by_name),
            may_preempt=originator.spec.preemption_policy != "Never",
        )

    def ask(self, group: TaskGroup, count: int, originator: PodRecord) -> None:
        gang = self._gang
        assert gang.app is not None
        namespace = gang.mirror.namespaces.get(gang.namespace)
        pod = template.imagined_pod(gang.id, group, originator.pod)
        limits = constraints.pending_constraints(pod, namespace.labels if namespace else {})
        tags = {POD_NAMESPACE: gang.namespace, CONSTRAINTS: limits.encode()}
        tags |= {**preference_tags(pod), **gang.topology_tags(pod, gang)}
        request = template.request_of(group)
        for _ in range(count):
            key = f"tg-{gang.app.id[:256]}-{group.name}-{next(self._numbers)}"
            ask = Allocation(gang.app.id, key, request, tags=tags, task_group=group.name)
            self._context.client.put_allocation(self.like(originator, ask))
            self.asks[key] = group.name

    def release(self, key: str) -> None:
        del self.asks[key]
        if app := self._gang.app:
            self._context.client.release(app.id, key)

    def release_all(self) -> None:
        for key in list(self.asks):
            self.release(key)

    def may_write(self) -> bool:
        """False while the cache may not show the pods that were last created or deleted."""
        if seconds := self._context.expectations.blocked_for(self._owner):
            self._gang.touch(after=seconds)
        return not seconds and not self._context.options.observe

    async def create(self, group: TaskGroup, originator: Pod) -> None:
        context, gang = self._context, self._gang
        body = template.manifest(gang.id, group, originator, context.settings)
        try:
            await context.expectations.create(self._owner, resources.PODS, gang.namespace, body)
        except Refused as error:
            if error.status in _PASSING_REFUSALS:
                raise
            self.do_without_pods(originator, f"a placeholder pod was refused: {error.message}")

    def do_without_pods(self, originator: Pod, why: str) -> None:
        if self.makes_pods:
            self.makes_pods = False
            note = f"{why}. The room is held without pods, so an autoscaler will not see all of the gang"
            self._context.warn(originator, "PlaceholderFailed", note)
            self._gang.touch()

    async def delete_all_but(self, kept: list[PodRecord]) -> None:
        gang, records = self._gang, self._gang.mirror.pods.records
        self.spent &= gang.pods.keys()
        keep = {record.uid for record in kept}
        for uid, pod in list(gang.pods.items()):
            record = records.get(uid)
            if is_placeholder(pod) and uid not in keep and not (record and record.stopping):
                self.spent.add(uid)
        for uid in sorted(self.spent):
            if pod_to_go := gang.pods.get(uid):
                await self._context.expectations.delete(self._owner, resources.PODS, pod_to_go.metadata)
