"""Kubernetes 1.35 has no PodGroup kind: a pod names a group inside a Workload."""

from fairhorn_shims.kube.gangs.base import Surroundings
from fairhorn_shims.kube.gangs.pod_groups.kubernetes import Policy
from fairhorn_shims.kube.gangs.workloads.dialect import Workloads
from fairhorn_shims.kube.gangs.workloads.gang import Membership
from fairhorn_shims.kube.objects import Part, Pod
from fairhorn_shims.kubeapi import Informer, KubeObject, Resource

_WORKLOADS = Resource("scheduling.k8s.io", "v1alpha1", "workloads", "Workload")


class _Group(Part, frozen=True):
    name: str = ""
    policy: Policy = Policy()


class _Spec(Part, frozen=True):
    pod_groups: tuple[_Group, ...] = ()


class Workload(KubeObject):
    spec: _Spec = _Spec()


class WorkloadRefs(Workloads):
    prefix = "workload"

    def __init__(self, around: Surroundings) -> None:
        self._objects = Informer(around.context.api, _WORKLOADS, Workload, self.owner_changed, optional=True)
        super().__init__(around, self._objects)

    def membership(self, pod: Pod) -> Membership | None:
        if (ref := pod.spec.workload_ref) is None:
            return None
        run = ":".join((ref.name, ref.pod_group, ref.pod_group_replica_key)).removesuffix(":")
        if (workload := self.owner(pod)) is None:
            return Membership(run, subjects=(ref.name,), obstacle=self.not_found(ref.name))
        for group in workload.spec.pod_groups:
            if group.name == ref.pod_group:
                return Membership(run, size=group.policy.size, subjects=(ref.name,))
        obstacle = f"its Workload {ref.name} has no pod group {ref.pod_group}", "Correct spec.workloadRef."
        return Membership(run, subjects=(ref.name,), obstacle=obstacle)

    def owner(self, pod: Pod) -> Workload | None:
        ref = pod.spec.workload_ref
        return self._objects.get(pod.metadata.namespace, ref.name) if ref else None
