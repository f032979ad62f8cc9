"""What a PodGroup's priority class means for its pods, and for the group while it has none."""

from collections.abc import Mapping
from dataclasses import replace

from fairhorn_contract.tags import APPLICATION_PRIORITY, EVICT, NEVER, PREEMPT
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.objects import Pod, PriorityClass
from fairhorn_shims.kube.translate.tags import may_be_preempted

Classes = Mapping[str, PriorityClass]


def under_class(allocation: Allocation, pod: Pod, kind: PriorityClass, classes: Classes) -> Allocation:
    """A class that the pod chose keeps its priority."""
    tags = dict(allocation.tags)
    if not _chose_a_class(pod, classes):
        tags.pop(PREEMPT, None)
        preemptible = tags.get(EVICT) != NEVER and may_be_preempted(pod, classes, kind.metadata.name)
        allocation = replace(allocation, priority=kind.value, preemptible=preemptible)
    if kind.preemption_policy == "Never":
        tags[PREEMPT] = NEVER
    return replace(allocation, tags=tags, may_preempt=PREEMPT not in tags)


def application_tags(kind: PriorityClass | None, pod: Pod | None, classes: Classes) -> dict[str, str]:
    """By the group's class, else its first pod's, else the one that its pods will get by default."""
    if kind is None and pod:
        priority, policy = pod.spec.priority, pod.spec.preemption_policy
    elif kind := kind or next((each for each in classes.values() if each.global_default), None):
        priority, policy = kind.value, kind.preemption_policy
    else:
        priority, policy = 0, ""
    if pod and pod.spec.preemption_policy == "Never" and _chose_a_class(pod, classes):
        policy = "Never"
    return {APPLICATION_PRIORITY: str(priority), **({PREEMPT: NEVER} if policy == "Never" else {})}


def _chose_a_class(pod: Pod, classes: Classes) -> bool:
    """The cluster's default was not its choice."""
    own = classes.get(pod.spec.priority_class_name)
    return bool(pod.spec.priority_class_name) and not (own and own.global_default)
