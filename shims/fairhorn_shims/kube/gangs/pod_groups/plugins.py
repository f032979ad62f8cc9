"""The PodGroup of Kubernetes' scheduler-plugins."""

from fairhorn_shims.kube.gangs.base import Gang, GangKey
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups, Report, counts
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.applications import YUNIKORN
from fairhorn_shims.kubeapi import resources
from fairhorn_shims.kubeapi.statusdiff import Status

_QUEUE = YUNIKORN + "queue"


class SchedulerPlugins(PodGroups):
    resource = resources.PLUGINS_POD_GROUPS
    prefix = "podgroup"

    def new_gang(self, key: GangKey) -> Gang:
        return PodGroupGang(self, key)

    def group_name(self, pod: Pod) -> str:
        return pod.metadata.labels.get("scheduling.x-k8s.io/pod-group", "")

    def queue(self, group: PodGroup) -> str:
        return group.metadata.labels.get(_QUEUE) or group.metadata.annotations.get(_QUEUE, "")

    def status(self, group: PodGroup, report: Report, stored: Status) -> Status | None:
        """The phases are those of that project's own controller, so the two agree where both run."""
        pods = report.pods
        if not pods and stored.get("phase") in ("Finished", "Failed"):
            return None
        minimum, count = max(group.wants.min_member, 1), counts(pods)
        if count["succeeded"] >= minimum:
            phase = "Finished"
        elif count["failed"] and sum(count.values()) >= minimum:
            phase = "Failed"
        elif count["running"] + count["succeeded"] >= minimum:
            phase = "Running"
        else:
            phase = "Scheduling" if len(pods) >= minimum else "Pending"
        owners = (
            f"{pod.metadata.namespace}/{o.name}" for pod in pods[:1] for o in pod.metadata.owner_references
        )
        return {"phase": phase, "occupiedBy": stored.get("occupiedBy") or ",".join(sorted(owners)), **count}
