"""The PodGroup of NVIDIA's KAI Scheduler."""

from collections.abc import Iterable

from fairhorn_shims.kube.gangs.base import Gang, GangKey
from fairhorn_shims.kube.gangs.pod_groups.dialect import ReadOnlyGroups
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.topology.wishes import Wish, of_kai_group
from fairhorn_shims.kubeapi import Resource


class Kai(ReadOnlyGroups):
    resource = Resource("scheduling.run.ai", "v2alpha2", "podgroups", "PodGroup")
    prefix = "kai"

    def new_gang(self, key: GangKey) -> Gang:
        return PodGroupGang(self, key)

    def group_name(self, pod: Pod) -> str:
        return pod.metadata.annotations.get("pod-group-name", "")

    def wishes(self, pod: Pod) -> Iterable[Wish]:
        name = self.group_name(pod)
        group = self.informer.get(pod.metadata.namespace, name)
        return of_kai_group(name, group.wants.topology_constraint) if group else ()
