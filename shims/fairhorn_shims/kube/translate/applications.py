"""The application that a pod belongs to, from YuniKorn's labels and annotations."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from fairhorn_contract.tags import (
    NAMESPACE,
    NAMESPACE_GUARANTEED,
    NAMESPACE_MAX_APPLICATIONS,
    NAMESPACE_PARENT_QUEUE,
    NAMESPACE_QUOTA,
)
from fairhorn_shims.kube.objects import Pod, Quantities
from fairhorn_shims.kube.translate.resources import Resources, capped, scheduler_units
from fairhorn_shims.kubeapi import quantity

YUNIKORN = "yunikorn.apache.org/"
QUOTA_TAGS = (NAMESPACE_QUOTA, NAMESPACE_GUARANTEED, NAMESPACE_MAX_APPLICATIONS)
UNIQUE_IDS = "admissionController.filtering.generateUniqueAppId"
BOUND_IN_QUEUE = "fairhorn/queue"
"""The annotation that a bind leaves on a pod: the queue that its application asked for, which may be none.

It outlasts what a restart would otherwise go by: a Spark driver, a PodGroup, a label that can be edited.
"""
# Likewise the service account that set its application's user, where that is not its own. This gives no
# new right, since whoever makes pods in a namespace may give them any of its service accounts.
_BOUND_AS = "fairhorn/service-account"
_ACCOUNT_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_APP_ID = YUNIKORN + "app-id"
_QUEUE = YUNIKORN + "queue"
_UNIQUE_SUFFIX = "-uniqueautogen"

Identity = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ApplicationSpec:
    """What a pod says about its application. The first pod's word stands."""

    id: str
    namespace: str
    queue: str
    user: str
    groups: tuple[str, ...]
    tags: Mapping[str, str]
    # True for the application of a namespace's pods that name none.
    catch_all: bool = False
    placeholder_total: Resources = field(default_factory=dict)
    placeholder_timeout: float = 0.0
    hard_gang: bool = False

    @property
    def identity(self) -> Identity:
        """Pods with equal identities share an application.

        Unrelated pods meet in a catch-all, so there one pod's queue or user must not become another's.
        """
        own = (self.queue, self.user, *self.groups) if self.catch_all else ()
        return (self.namespace, self.id, *own)


@dataclass(frozen=True, slots=True)
class NamespaceView:
    labels: Mapping[str, str]
    tags: Mapping[str, str]
    problems: tuple[str, ...] = ()


class _UserInfo(msgspec.Struct):
    user: str | None = None
    groups: tuple[str, ...] | None = None


def application_spec(
    pod: Pod, namespace: NamespaceView, *, trust_user: bool, unique_ids: bool
) -> ApplicationSpec:
    meta = pod.metadata
    shared = f"yunikorn-{meta.namespace}-autogen"[:63]
    generated = f"{meta.namespace[:26]}-{meta.uid}" if unique_ids else shared
    name = next(filter(None, _ids(pod)), generated)
    if name.endswith(_UNIQUE_SUFFIX):
        name = f"{name.removesuffix(_UNIQUE_SUFFIX)}-{meta.uid}"
    user, groups = _annotated_user(pod) if trust_user else _service_account(pod)
    queue = named_queue(pod)
    if pod.spec.node_name:
        queue = meta.annotations.get(BOUND_IN_QUEUE, queue)
    return ApplicationSpec(
        name, meta.namespace, queue, user, groups, namespace.tags, catch_all=name == shared
    )


def bind_annotations(pod: Pod, spec: ApplicationSpec, *, trust_user: bool) -> dict[str, str]:
    """What a restart needs to put the pod under the same limits, whichever of its peers are left."""
    annotations = {BOUND_IN_QUEUE: spec.queue}
    # A pod that was copied from a running one brings that one's annotation along.
    if not trust_user and (spec.user != _service_account(pod)[0] or _BOUND_AS in pod.metadata.annotations):
        annotations[_BOUND_AS] = spec.user.rpartition(":")[2]
    return annotations


def named_queue(pod: Pod) -> str:
    return next(filter(None, _queues(pod)), "")


def disagreements(pod: Pod) -> list[str]:
    """Warnings for a pod whose labels and annotations name several applications or queues."""
    warnings = []
    for what, values in (("application IDs", _ids(pod)), ("queues", _queues(pod))):
        named = list(dict.fromkeys(filter(None, values)))
        if len(named) > 1:
            warnings.append(f"the pod names the {what} {', '.join(map(repr, named))}; the first one applies")
    return warnings


def namespace_view(name: str, labels: Mapping[str, str], annotations: Mapping[str, str]) -> NamespaceView:
    def annotation(key: str) -> str:
        return annotations.get(YUNIKORN + key, "").strip()

    tags, problems = {NAMESPACE: name}, []
    legacy = {kind: value for kind in ("cpu", "memory") if (value := annotation(f"namespace.max.{kind}"))}
    quota = "namespace.quota" if annotation("namespace.quota") else f"namespace.max.{'/'.join(legacy)}"
    for tag, source, text in (
        (NAMESPACE_QUOTA, quota, annotation("namespace.quota") or json.dumps(legacy)),
        (NAMESPACE_GUARANTEED, "namespace.guaranteed", annotation("namespace.guaranteed") or "{}"),
    ):
        try:
            if resources := _limits(text):
                tags[tag] = json.dumps(
                    {"resources": {kind: {"value": n} for kind, n in sorted(resources.items())}}
                )
        except ValueError as error:
            problems.append(_ignored(source, name, str(error)))
    if count := annotation("namespace.maxApps"):
        if count.isascii() and count.isdigit():
            tags[NAMESPACE_MAX_APPLICATIONS] = count
        else:
            problems.append(_ignored("namespace.maxApps", name, f"{count!r} is not a count"))
    if parent := annotation("parentqueue"):
        tags[NAMESPACE_PARENT_QUEUE] = parent
    return NamespaceView(labels, tags, tuple(problems))


def _ignored(annotation: str, namespace: str, why: str) -> str:
    return f"annotation {YUNIKORN}{annotation} of namespace {namespace} is ignored: {why}"


def _limits(text: str) -> Resources:
    """Empty if every amount is zero. Beside others, a zero forbids its resource."""
    quantities = msgspec.json.decode(text, type=Quantities)
    for value in quantities.values():
        quantity.parse(value)
    positive = capped(scheduler_units(quantities))
    zeros = {"vcore" if name == "cpu" else name: 0 for name in quantities}
    return zeros | positive if positive else {}


def _ids(pod: Pod) -> tuple[str | None, ...]:
    labels = pod.metadata.labels
    return (
        labels.get(_APP_ID),
        pod.metadata.annotations.get(_APP_ID),
        labels.get("applicationId"),
        labels.get("spark-app-selector"),
    )


def _queues(pod: Pod) -> tuple[str | None, ...]:
    labels = pod.metadata.labels
    return labels.get(_QUEUE), pod.metadata.annotations.get(_QUEUE), labels.get("queue")


def _service_account(pod: Pod) -> tuple[str, tuple[str, ...]]:
    namespace, name = pod.metadata.namespace, pod.spec.service_account_name or "default"
    if pod.spec.node_name and _ACCOUNT_NAME.fullmatch(
        bound_as := pod.metadata.annotations.get(_BOUND_AS, "")
    ):
        name = bound_as
    return (
        f"system:serviceaccount:{namespace}:{name}",
        ("system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"),
    )


def _annotated_user(pod: Pod) -> tuple[str, tuple[str, ...]]:
    try:
        info = msgspec.json.decode(pod.metadata.annotations.get(YUNIKORN + "user.info", ""), type=_UserInfo)
    except (msgspec.DecodeError, RecursionError):
        return "nobody", ()
    return info.user or "nobody", info.groups or ()
