"""The shim's own explanations, for the pods that it has not handed to the scheduler."""

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.resources import capped, effective_request
from fairhorn_shims.kube.translate.workloads import workload_of
from fairhorn_shims.kubeapi import parse_time

_MOST_HOLDS = 100


def held_members(records: list[PodRecord]) -> list[admin.Explanation]:
    """One for each reason."""
    found: dict[str, admin.Explanation] = {}
    for record in records:
        if held := record.held:
            if held.message not in found and len(found) < _MOST_HOLDS:
                found[held.message] = _about(record.pod, "The shim has not handed it to the scheduler.")
                found[held.message].application_id = record.app.id if record.app else ""
                found[held.message].causes.add(
                    reason=admin.REASON_HELD_BY_SHIM, message=held.message, remedy=held.remedy
                )
                if record.node:
                    found[held.message].summary = f"It is not counted: {held.message}."
            if held.message in found:
                found[held.message].count += 1
    return list(found.values())


def outsider(pod: Pod, names: tuple[str, ...]) -> admin.Explanation:
    if pod.finished:
        answer = _about(pod, f"It has ended, in phase {pod.status.phase}, and takes no room.")
        answer.ClearField("resources")
        answer.ClearField("waiting_since")
        return answer
    if pod.spec.node_name:
        return _about(pod, f"It takes room on {pod.spec.node_name}, and is in none of the queues.")
    answer = _about(pod, "It is not this scheduler's to place.")
    answer.causes.add(
        reason=admin.REASON_HELD_BY_SHIM,
        message=f"its schedulerName is {pod.spec.scheduler_name}, and this one answers to {', '.join(names)}",
        remedy=f"Ask that scheduler, or create the pod with schedulerName: {names[0]}.",
    )
    return answer


def _about(pod: Pod, summary: str) -> admin.Explanation:
    created = pod.metadata.creation_timestamp
    return admin.Explanation(
        allocation_key=pod.full_name,
        pod=pod.full_name,
        workload=workload_of(pod),
        summary=summary,
        node_id=pod.spec.node_name,
        resources=capped(effective_request(pod)),
        waiting_since=parse_time(created) if created else 0.0,
    )
