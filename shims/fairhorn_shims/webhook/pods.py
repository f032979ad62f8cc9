"""What a new pod in a processed namespace is given."""

from collections.abc import Mapping

from fairhorn_shims.kubeapi import ObjectMeta

from .policy import YUNIKORN, Policy
from .review import Edit, Json, at

ALLOW_PREEMPTION = YUNIKORN + "allow-preemption"
SCHEDULER_NAME = ("spec", "schedulerName")

_APP_ID, _QUEUE = YUNIKORN + "app-id", YUNIKORN + "queue"
_LABELS, _ANNOTATIONS = ("metadata", "labels"), ("metadata", "annotations")


def is_exempt(pod: Json) -> bool:
    """The scheduler's own pods cannot wait for it, and a mirror pod only reports what a kubelet runs."""
    labels, annotations = at(pod, _LABELS) or {}, at(pod, _ANNOTATIONS) or {}
    return (
        labels.get("app") == "yunikorn"
        or labels.get("app.kubernetes.io/name") == "fairhorn"
        or "kubernetes.io/config.mirror" in annotations
    )


def names_no_scheduler(pod: Json) -> bool:
    """The API server fills in its default before admission, so naming that is the same as naming none."""
    return at(pod, SCHEDULER_NAME) in (None, "", "default-scheduler")


def label(edit: Edit, namespace: ObjectMeta, policy: Policy, priority_class: Mapping[str, str]) -> None:
    """Spell out the pod's application, queue and preemptibility. `priority_class` is its annotations."""
    labels, annotations = at(edit.document, _LABELS) or {}, at(edit.document, _ANNOTATIONS) or {}
    named = annotations.get(_APP_ID) or labels.get("applicationId") or labels.get("spark-app-selector")
    in_group = "scheduling.x-k8s.io/pod-group" in labels or "scheduling.k8s.io/group-name" in annotations
    if not (labels.get(_APP_ID) or named or in_group):  # a PodGroup is an application already
        unique = f"{namespace.name[:26]}-uniqueautogen"
        shared = f"yunikorn-{namespace.name}-autogen"[:63]
        if policy.unique_ids or not shared.endswith("-"):  # no label may; the shim derives the same id
            edit.set((*_LABELS, _APP_ID), unique if policy.unique_ids else shared)
    for modern, legacy in ((_APP_ID, "applicationId"), (_QUEUE, "queue")):
        if value := at(edit.document, (*_LABELS, modern)):
            edit.set((*_LABELS, legacy), value)
    if ALLOW_PREEMPTION not in annotations:
        edit.set(
            (*_ANNOTATIONS, ALLOW_PREEMPTION),
            "false" if priority_class.get(ALLOW_PREEMPTION) == "false" else "true",
        )
