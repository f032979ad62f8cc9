"""An allocation's tags and preemption flags."""

import itertools
import math
import time
from collections.abc import Mapping

from fairhorn_contract.tags import (
    CREATION_TIME,
    FOREIGN,
    GRACE_PERIOD,
    MAX_RUNTIME,
    NEVER,
    OPEN_ENDED,
    POD_LABEL_PREFIX,
    POD_NAME,
    POD_NAMESPACE,
    PREEMPT,
    REQUIRED_NODE,
    STARTED_AT,
    STOPPING,
    TRUE,
)
from fairhorn_contract.units import DurationTooLong, parse_duration
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.applications import YUNIKORN
from fairhorn_shims.kube.translate.constraints import required_node
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import KubeObject, parse_time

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
    if pod.spec.preemption_policy == "Never":
        tags[PREEMPT] = NEVER  # the flag `may_preempt` does not bind an ask that is tied to a node
    if runtime := _max_runtime(pod, placed):
        tags[MAX_RUNTIME] = f"{min(runtime, _LONGEST)}s"
    elif pod.spec.restart_policy == "Always":
        tags[OPEN_ENDED] = TRUE
    if (grace := pod.spec.termination_grace_period_seconds) > 0:
        tags[GRACE_PERIOD] = f"{min(grace, _LONGEST)}s"
    return tags | _stopping_tags(pod)


def foreign_tags(pod: Pod, *, stranded: bool = False) -> dict[str, str]:
    """A stranded pod is being deleted, but nothing can be planned on its going."""
    tags = {**_common_tags(pod), FOREIGN: "static" if pod.is_owned_by("Node") else "default"}
    if stranded or (pod.spec.restart_policy == "Always" and pod.spec.active_deadline_seconds is None):
        tags[OPEN_ENDED] = TRUE
    # Deleting the mirror of a static pod does not stop it.
    return tags if stranded or pod.is_owned_by("Node") else tags | _stopping_tags(pod)


def is_spark_driver(pod: Pod) -> bool:
    return pod.metadata.labels.get("spark-role") == "driver"


def started_at(pod: Pod) -> float | None:
    """When it began to take room. None if it has no node."""
    if not pod.spec.node_name:
        return None
    scheduled = pod.condition("PodScheduled")
    started = pod.status.start_time or (scheduled.last_transition_time if scheduled else None)
    moment = started or pod.metadata.creation_timestamp
    return parse_time(moment) if moment else None


def may_be_preempted(pod: Pod, priority_classes: Mapping[str, KubeObject], class_name: str = "") -> bool:
    """`class_name` stands in for the pod's own priority class."""
    class_name = class_name or pod.spec.priority_class_name
    allowed = pod.metadata.annotations.get(_ALLOW_PREEMPTION)
    if allowed not in ("true", "false") and (kind := priority_classes.get(class_name)):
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
    if (started := started_at(pod)) is not None:
        tags[STARTED_AT] = str(int(started))
    return tags


def _stopping_tags(pod: Pod) -> dict[str, str]:
    """A deletion sets its own grace period, and after a restart only what is left of it counts."""
    if not (pod.spec.node_name and (deadline := pod.metadata.deletion_timestamp)):
        return {}
    left = math.ceil(parse_time(deadline) - time.time())
    return {STOPPING: TRUE, GRACE_PERIOD: f"{min(max(left, 1), _LONGEST)}s"}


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
