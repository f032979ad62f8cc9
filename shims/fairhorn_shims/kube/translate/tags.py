"""An allocation's tags and preemption flags."""

import itertools
import math
from collections.abc import Mapping

from fairhorn_contract.tags import (
    CREATION_TIME,
    FOREIGN,
    GRACE_PERIOD,
    MAX_RUNTIME,
    POD_LABEL_PREFIX,
    POD_NAME,
    POD_NAMESPACE,
    REQUIRED_NODE,
    STARTED_AT,
    STOPPING,
)
from fairhorn_contract.units import DurationTooLong, parse_duration
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.applications import YUNIKORN
from fairhorn_shims.kube.translate.constraints import required_node
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import KubeObject, parse_time

PREEMPTED = "PreemptionByScheduler"
_ALLOW_PREEMPTION = YUNIKORN + "allow-preemption"
_MOST_LABEL_TAGS = 256  # they are only for show, and the scheduler bounds the number of tags
_LONGEST = 100 * 365 * 86400


def owned_tags(pod: Pod, *, placed: bool) -> dict[str, str]:
    """Raises Held if a pod that is not yet placed declares a runtime that cannot be read."""
    tags = _common_tags(pod)
    for key, value in itertools.islice(pod.metadata.labels.items(), _MOST_LABEL_TAGS):
        tags[POD_LABEL_PREFIX + key] = value
    if node := required_node(pod):
        tags[REQUIRED_NODE] = node
    if _is_victim(pod):
        tags[STOPPING] = "true"
    if runtime := _max_runtime(pod, placed):
        tags[MAX_RUNTIME] = f"{min(runtime, _LONGEST)}s"
        if (grace := pod.spec.termination_grace_period_seconds) > 0:
            tags[GRACE_PERIOD] = f"{min(grace, _LONGEST)}s"
        scheduled = pod.condition("PodScheduled") if pod.spec.node_name else None
        started = pod.status.start_time or (scheduled.last_transition_time if scheduled else None)
        if pod.spec.node_name and (started := started or pod.metadata.creation_timestamp):
            tags[STARTED_AT] = _unix(started)
    return tags


def foreign_tags(pod: Pod) -> dict[str, str]:
    return {**_common_tags(pod), FOREIGN: "static" if pod.is_owned_by("Node") else "default"}


def may_be_preempted(pod: Pod, priority_classes: Mapping[str, KubeObject]) -> bool:
    allowed = pod.metadata.annotations.get(_ALLOW_PREEMPTION)
    if allowed not in ("true", "false") and (kind := priority_classes.get(pod.spec.priority_class_name)):
        allowed = kind.metadata.annotations.get(_ALLOW_PREEMPTION)
    return allowed != "false"


def kubelet_deadline(pod: Pod) -> float | None:
    """When the kubelet will have ended the pod, if it has started it and enforces its declared runtime."""
    seconds, started = pod.spec.active_deadline_seconds, pod.status.start_time
    if seconds is None or started is None or _max_runtime(pod, placed=True) != seconds:
        return None
    return parse_time(started) + seconds + min(pod.spec.termination_grace_period_seconds, _LONGEST)


def _common_tags(pod: Pod) -> dict[str, str]:
    meta = pod.metadata
    tags = {POD_NAMESPACE: meta.namespace, POD_NAME: meta.name}
    if meta.creation_timestamp is not None:
        tags[CREATION_TIME] = _unix(meta.creation_timestamp)
    return tags


def _is_victim(pod: Pod) -> bool:
    """Whether it was preempted and is on its way out, which a scheduler that has restarted cannot know."""
    marked = pod.condition("DisruptionTarget") if pod.terminating and pod.spec.node_name else None
    return marked is not None and (marked.status, marked.reason) == ("True", PREEMPTED)


def _max_runtime(pod: Pod, placed: bool) -> int | None:
    deadline, text = pod.spec.active_deadline_seconds, pod.metadata.annotations.get(MAX_RUNTIME)
    if text is None:
        return deadline
    if seconds := duration(text.strip()):
        return min(seconds, deadline or seconds)
    if placed:
        return deadline
    raise Held(
        f"annotation {MAX_RUNTIME} is {text[:64]!r}, which is not a positive duration such as 90s or 1h30m",
        "Correct or remove the annotation.",
    )


def duration(text: str) -> int:
    """Whole seconds, or zero if the text is not a positive duration."""
    try:
        return max(math.ceil(parse_duration(text)), 0)
    except DurationTooLong:
        return _LONGEST if not text.strip().startswith("-") else 0
    except ValueError:
        return 0


def _unix(moment: str) -> str:
    return str(int(parse_time(moment)))
