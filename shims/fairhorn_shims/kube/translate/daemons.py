"""The pod that a DaemonSet's controller will make for each node."""

from typing import Any

import msgspec

from fairhorn_shims.kube.objects import Part, Pod
from fairhorn_shims.kubeapi import KubeObject

_TAINT = "node.kubernetes.io/"
# The controller adds these to every pod, so a daemon comes to a cordoned node too.
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}
_TOLERATED_ON_HOST_NETWORK = {**_TOLERATED, "network-unavailable": "NoSchedule"}


class _Template(Part, frozen=True):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)


class _DaemonSetSpec(Part, frozen=True):
    template: _Template = _Template()


class DaemonSet(KubeObject):
    spec: _DaemonSetSpec = _DaemonSetSpec()


def daemon_pod(daemon_set: DaemonSet) -> Pod:
    """With the defaults that the API server gives a pod but not a template."""
    spec, meta = _requesting(daemon_set.spec.template.spec), daemon_set.metadata
    host_network = bool(spec.get("hostNetwork"))
    for field in ("containers", "initContainers"):
        spec[field] = [_requesting(container) for container in spec.get(field) or ()]
        for container in spec[field] if host_network else ():
            container["ports"] = [{"hostPort": p["containerPort"], **p} for p in container.get("ports") or ()]
    tolerated = _TOLERATED_ON_HOST_NETWORK if host_network else _TOLERATED
    spec["tolerations"] = [
        *(spec.get("tolerations") or ()),
        *({"key": _TAINT + key, "operator": "Exists", "effect": effect} for key, effect in tolerated.items()),
    ]
    metadata = {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid}
    return msgspec.convert({"metadata": metadata, "spec": spec}, Pod)


def _requesting(part: dict[str, Any]) -> dict[str, Any]:
    """A copy of a container or a pod's spec, in which a limit with no request is the request too."""
    if not (resources := part.get("resources")):
        return dict(part)
    return {**part, "resources": {"requests": resources.get("limits", {}) | resources.get("requests", {})}}
