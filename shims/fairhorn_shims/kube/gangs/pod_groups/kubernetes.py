"""The PodGroup of Kubernetes itself, from 1.36 on."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from fairhorn_shims.kube.gangs.base import Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups, PodGroupSpec
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.objects import Part, Pod
from fairhorn_shims.kube.topology.wishes import SchedulingConstraints, Wish, of_kubernetes_group
from fairhorn_shims.kube.translate.applications import YUNIKORN
from fairhorn_shims.kube.translate.hold import unsupported
from fairhorn_shims.kubeapi import Informer, Resource
from fairhorn_shims.kubeapi.statusdiff import Status

# Newest first, each with its name for the condition that a scheduler sets.
_VERSIONS = {
    "v1beta1": "PodGroupInitiallyScheduled",
    "v1alpha3": "PodGroupInitiallyScheduled",
    "v1alpha2": "PodGroupScheduled",
}
_QUEUE = YUNIKORN + "queue"


class _GangPolicy(Part, frozen=True):
    min_count: int = 1


class Policy(Part, frozen=True):
    basic: Part | None = None
    gang: _GangPolicy | None = None

    @property
    def size(self) -> int:
        return self.gang.min_count if self.gang else 1

    @property
    def is_known(self) -> bool:
        return self.basic is not None or self.gang is not None


class _Spec(PodGroupSpec):
    scheduling_policy: Policy = Policy()
    scheduling_constraints: SchedulingConstraints | None = None
    resource_claims: tuple[Part, ...] = ()
    parent_composite_pod_group_name: str = ""

    def __post_init__(self) -> None:
        self.min_member = self.scheduling_policy.size


class _PodGroup(PodGroup):
    spec: _Spec | None = None


class _NewestServed:
    def __init__(self, informers: Sequence[Informer[_PodGroup]]) -> None:
        self.synced = asyncio.Event()
        self._informers = informers

    @property
    def current(self) -> Informer[_PodGroup]:
        return next((each for each in self._informers if each.installed), self._informers[0])

    @property
    def objects(self) -> Mapping[str, _PodGroup]:
        return self.current.objects

    @property
    def installed(self) -> bool:
        return self.current.installed

    def get(self, namespace: str, name: str) -> _PodGroup | None:
        return self.current.get(namespace, name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())
            for informer in self._informers:
                await informer.synced.wait()
            self.synced.set()


class Kubernetes(PodGroups):
    prefix = "kubernetes"

    def __init__(self, around: Surroundings) -> None:
        informers = [
            Informer(
                around.context.api,
                Resource("scheduling.k8s.io", version, "podgroups", "PodGroup"),
                _PodGroup,
                self._changed,
                optional=True,
                on_undecodable=self._undecodable,
            )
            for version in _VERSIONS
        ]
        self._groups = _NewestServed(informers)
        self.resource = self._groups.current.resource
        super().__init__(around, self._groups)

    def new_gang(self, key: GangKey) -> Gang:
        return PodGroupGang(self, key)

    def group_name(self, pod: Pod) -> str:
        return group.pod_group_name if (group := pod.spec.scheduling_group) else ""

    def queue(self, group: PodGroup) -> str:
        return group.metadata.labels.get(_QUEUE) or group.metadata.annotations.get(_QUEUE, "")

    def require_supported(self, pod: Pod) -> None:
        if pod.spec.scheduling_group is None:
            return
        if not (name := self.group_name(pod)):
            raise unsupported("spec.schedulingGroup", "without a podGroupName")
        group = self._groups.get(pod.metadata.namespace, name)
        if group is None:
            return
        spec, of_group = group.spec or _Spec(), f"of its PodGroup {name}"
        if not spec.scheduling_policy.is_known:
            raise unsupported(f"spec.schedulingPolicy {of_group}", "neither basic nor gang")
        if spec.parent_composite_pod_group_name:
            raise unsupported(f"spec.parentCompositePodGroupName {of_group}", "a gang of gangs")
        if spec.resource_claims:
            raise unsupported(f"spec.resourceClaims {of_group}", "claims that belong to a group")

    def wishes(self, pod: Pod) -> Iterable[Wish]:
        group = self._groups.get(pod.metadata.namespace, name) if (name := self.group_name(pod)) else None
        return of_kubernetes_group(name, group.spec.scheduling_constraints) if group and group.spec else ()

    def status(self, group: PodGroup, _: object, stored: Status) -> Status | None:
        """Once true, the condition stays so. A group with no pods may be another scheduler's."""
        kind, pods = _VERSIONS[self.resource.version], self.gang_of(group).pods.values()
        conditions = stored.get("conditions") or ()
        if not pods or any(each.get("type") == kind and each.get("status") == "True" for each in conditions):
            return None
        if sum(bool(pod.spec.node_name) for pod in pods) >= group.wants.min_member:
            status, reason, message = "True", "Scheduled", "enough of its pods have nodes"
        else:
            status, reason, message = "False", "Unschedulable", "too few of its pods have nodes; they say why"
        return {"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]}

    def _changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        self.resource = self._groups.current.resource
        super()._changed(old, new)
