"""Which task-group gang a pod is in."""

import hashlib
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

from fairhorn_shims.kube.gangs.base import Dialect, Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.task_groups.definition import GROUP_NAME, PLACEHOLDER, TASK_GROUPS, group_of
from fairhorn_shims.kube.gangs.task_groups.gang import TaskGroupGang
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kubeapi.objects import OwnerReference


@dataclass(slots=True)
class _Owned:
    """A gang of pods that have controllers and name no application."""

    traits: tuple[str, ...]
    owners: list[OwnerReference] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)


class TaskGroups(Dialect):
    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        self._owned: dict[GangKey, _Owned] = {}
        self._by_owner: dict[tuple[str, ...], GangKey] = {}

    def gang_id(self, pod: Pod) -> str:
        annotations = pod.metadata.annotations
        if not (TASK_GROUPS in annotations or GROUP_NAME in annotations or PLACEHOLDER in annotations):
            return ""
        if pod.spec.scheduler_name not in self.around.context.options.names:
            return ""
        spec = self.around.mirror.pods.asks.named_application(pod)
        if not spec.catch_all:
            return spec.id
        # A gang cannot share the application of all the namespace's pods that name none.
        owner, definition = pod.metadata.controller, annotations.get(TASK_GROUPS, "")
        if owner is None:
            return _name(definition, *spec.identity)
        # The user is no trait here: the head of a Ray cluster may have a service account of its own.
        return self._gang_of(owner, (spec.namespace, spec.queue, definition), pod)

    def new_gang(self, key: GangKey) -> Gang:
        return TaskGroupGang(self.around, key)

    def gang_over(self, key: GangKey) -> None:
        if owned := self._owned.pop(key, None):
            for owner in owned.owners:
                del self._by_owner[owner.uid, *owned.traits]

    def _gang_of(self, owner: OwnerReference, traits: tuple[str, ...], pod: Pod) -> str:
        key = self._by_owner.get((owner.uid, *traits))
        if key is None:
            host = None if pod.finished else self._host_for(owner, traits, group_of(pod))
            key = host or (pod.metadata.namespace, _name(owner.uid, *traits))
            self._by_owner[owner.uid, *traits] = key
            self._owned.setdefault(key, _Owned(traits)).owners.append(owner)
        self._owned[key].groups.add(group_of(pod))
        return key[1]

    def _host_for(self, owner: OwnerReference, traits: tuple[str, ...], group: str) -> GangKey | None:
        """The gang that holds a place for a pod of another kind of controller.

        A RayJob's cluster and its submitter's Job share a definition, and their names begin alike.
        """

        def likeness(key: GangKey) -> int:
            return max(_common_start(owner.name, each.name) for each in self._owned[key].owners)

        hosts = (
            key
            for key, owned in self._owned.items()
            if owned.traits == traits
            and group not in owned.groups
            and all(each.kind != owner.kind for each in owned.owners)
            and any(
                not (pod.finished or pod.terminating) for pod in self.around.gang(self, key).pods.values()
            )
        )
        return max(hosts, key=likeness, default=None)


def _common_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _name(*traits: str) -> str:
    return f"gang-{hashlib.sha256(repr(traits).encode()).hexdigest()[:12]}"
