"""What the dialects without a PodGroup have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar

from fairhorn_shims.kube.gangs.base import Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, ReadOnlyGroups
from fairhorn_shims.kube.gangs.workloads.gang import Membership, WorkloadGang
from fairhorn_shims.kube.gangs.workloads.jobs import Job
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.topology.wishes import inherited
from fairhorn_shims.kubeapi import Informer, KubeObject


class _ImpliedGroups:
    def __init__(self, owners: Informer[Any], prefix: str) -> None:
        self.gangs: dict[GangKey, WorkloadGang] = {}
        self.objects: Mapping[str, PodGroup] = {}
        self.synced: asyncio.Event = owners.synced
        self.run = owners.run
        self.installed = True
        self._prefix = prefix

    def get(self, namespace: str, name: str) -> PodGroup | None:
        gang = self.gangs.get((namespace, f"{self._prefix}:{name}"))
        return gang.implied_group if gang else None


class Workloads(ReadOnlyGroups):
    """Its `resource` is the kind that owns the pods."""

    gang_type: ClassVar[type[WorkloadGang]] = WorkloadGang

    def __init__(self, around: Surroundings, owners: Informer[Any]) -> None:
        self.resource, self.owners = owners.resource, owners
        self.listeners: list[Callable[[KubeObject | None, KubeObject | None], None]] = []
        self._groups = _ImpliedGroups(owners, self.prefix)
        self._followers: dict[tuple[str, str], set[WorkloadGang]] = {}
        super().__init__(around, self._groups)

    @abstractmethod
    def membership(self, pod: Pod) -> Membership | None:
        """None for a pod that does not speak this dialect."""

    @abstractmethod
    def owner(self, pod: Pod) -> KubeObject | None:
        """The pod's owner of this dialect's kind, if it can be read."""

    def jobs_of(self, pods: Collection[Pod]) -> Iterable[Job]:
        """The Jobs that make the pods of a gang, given the one or more that exist."""
        return ()

    def not_found(self, name: str) -> tuple[str, str]:
        kind = self.resource.kind
        return (
            f"its {kind} {name} ({self.resource.group}) has not been found, so its gang's size is unknown",
            f"The {kind} must exist, and the scheduler be allowed to list and watch {self.resource.plural}.",
        )

    def follow(self, gang: WorkloadGang, subjects: Iterable[str]) -> None:
        for subject in subjects:
            gang.subjects.add(subject)
            self._followers.setdefault((gang.namespace, subject), set()).add(gang)

    def subject_changed(self, namespace: str, subject: str) -> None:
        for gang in self._followers.get((namespace, subject), ()):
            gang.subject_changed()

    def owner_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        owner = new or old
        assert owner is not None
        namespace, pods = owner.metadata.namespace, self.around.mirror.pods
        self.subject_changed(namespace, owner.metadata.name)
        if new and inherited(old) != inherited(new):
            waiting = (each.pod for each in pods.records.values() if not each.node)
            for pod in [pod for pod in waiting if self.owner(pod) is new]:
                self.around.regroup(pod)
        for listener in self.listeners:
            listener(old, new)

    def owners_annotations(self, pod: Pod) -> Mapping[str, str]:
        return inherited(self.owner(pod))

    def group_name(self, pod: Pod) -> str:
        return membership.name if (membership := self.membership(pod)) else ""

    def new_gang(self, key: GangKey) -> Gang:
        gang = self._groups.gangs[key] = self.gang_type(self, key)
        return gang

    def gang_over(self, key: GangKey) -> None:
        if gang := self._groups.gangs.pop(key, None):
            for subject in gang.subjects:
                followers = self._followers[gang.namespace, subject]
                followers.remove(gang)
                if not followers:
                    del self._followers[gang.namespace, subject]
