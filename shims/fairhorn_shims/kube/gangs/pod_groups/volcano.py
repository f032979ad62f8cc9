"""Volcano's PodGroup. Operators create no pods until its phase says that the group is admitted."""

import asyncio
from collections.abc import Iterable

from fairhorn_shims.kube.gangs.base import Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups, Report, Stage, Standing, counts
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.gangs.pod_groups.late import LateGroups
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.topology.wishes import Wish, of_volcano_group
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kubeapi import KubeObject, parse_time, resources
from fairhorn_shims.kubeapi.statusdiff import Status

_PREEMPTABLE = "volcano.sh/preemptable"
_NOT_ADMITTED = (None, "", "Pending")
_AWAITS_PODS = "AwaitingPods"
_NOT_IN_TURN = ("NotEnoughResources", "it waits in line for its minResources")
_NO_ROOM = ("NotEnoughResources", "its pods wait for room")
_TOO_FEW = ("NotEnoughTasks", "it has fewer pods than minMember")


class Volcano(PodGroups):
    resource = resources.VOLCANO_POD_GROUPS
    prefix = "volcano"
    admits_before_pods = True

    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        self._late = LateGroups(self)

    def new_gang(self, key: GangKey) -> Gang:
        return PodGroupGang(self, key)

    def group_name(self, pod: Pod) -> str:
        return pod.metadata.annotations.get("scheduling.k8s.io/group-name", "")

    def wishes(self, pod: Pod) -> Iterable[Wish]:
        name = self.group_name(pod)
        if (group := self.informer.get(pod.metadata.namespace, name)) is None:
            return ()
        wants = group.wants
        return of_volcano_group(pod, name, wants.min_member, wants.network_topology, wants.sub_group_policy)

    def role(self, pod: Pod) -> str:
        return _setting(pod, "volcano.sh/task-spec")

    def forbids_eviction(self, pod: Pod, group: PodGroup | None) -> bool:
        """As in Volcano, a value that is not a boolean means false."""
        preemptable = _setting(pod, _PREEMPTABLE) or (_setting(group, _PREEMPTABLE) if group else "")
        return preemptable.lower() not in ("", "true", "t", "1")

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        return self._late.application_for(record, spec)

    def queue(self, group: PodGroup) -> str:
        """The API server writes `default` into every group that names none."""
        return "" if group.wants.queue == "default" else group.wants.queue

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._late.run())
            await super().run()

    def standing(self, group: PodGroup) -> Standing:
        status = group.status or {}
        phase = status.get("phase")
        if phase in _NOT_ADMITTED:
            return Standing()
        # A group that something else admitted has no such condition.
        unknown = _admitted(Stage.HELD)
        admitted = next((c for c in status.get("conditions") or () if c.get("type") == "Admitted"), unknown)
        since = admitted.get("lastTransitionTime") or group.metadata.creation_timestamp
        if phase == "Inqueue" and admitted.get("status") == "False":
            return Standing(may_make_pods=True)
        if phase == "Inqueue" and admitted.get("reason") == _AWAITS_PODS and since:
            return Standing(Stage.HELD, since=parse_time(since), may_make_pods=True)
        return Standing(Stage.OVER, may_make_pods=True)

    def status(self, group: PodGroup, report: Report, stored: Status) -> Status | None:
        """No phase leads back to Pending, which would stop an operator from replacing pods."""
        phase, pods, standing = stored.get("phase"), report.pods, report.standing
        admitted = [_admitted(standing.stage)] if group.wants.min_resources else []
        if not pods and phase == "Completed":
            return None
        if phase in _NOT_ADMITTED and not standing.may_make_pods:
            return {"phase": "Pending", **_conditions(_NOT_IN_TURN, admitted)} if standing.obstacle else None
        minimum = max(group.wants.min_member, 1)
        placed = [pod for pod in pods if pod.spec.node_name and (pod.finished or not pod.terminating)]
        waiting = any(not pod.spec.node_name and not pod.finished for pod in pods)
        running = any(not pod.finished for pod in placed)
        # A failed pod whose replacement waits does not make the group whole.
        if sum(not (waiting and pod.status.phase == "Failed") for pod in placed) >= minimum:
            phase, problem = "Running" if running or waiting else "Completed", None
        else:
            phase = "Unknown" if running and any(map(self._lacks_node, pods)) else "Inqueue"
            problem = _TOO_FEW if len(pods) < minimum else _NO_ROOM
        return {"phase": phase, **counts(pods), **_conditions(problem, admitted)}

    def _lacks_node(self, pod: Pod) -> bool:
        """Not while it is being bound: a job may be set to restart when its group's phase is Unknown."""
        record = self.around.mirror.pods.records.get(pod.metadata.uid)
        return record is not None and not record.node


def _setting(item: KubeObject, key: str) -> str:
    return item.metadata.annotations.get(key) or item.metadata.labels.get(key, "")


def _admitted(stage: Stage) -> Status:
    """The condition from which a restarted shim learns whether to hold room, and since when."""
    reason = _AWAITS_PODS if stage is Stage.HELD else None
    return {"type": "Admitted", "status": str(stage is not Stage.IN_LINE), "reason": reason}


def _conditions(problem: tuple[str, str] | None, others: list[Status]) -> Status:
    reason, message = problem or (None, None)
    return {
        "conditions": [
            *others,
            {"type": "Scheduled", "status": str(problem is None)},
            {"type": "Unschedulable", "status": str(bool(problem)), "reason": reason, "message": message},
        ]
    }
