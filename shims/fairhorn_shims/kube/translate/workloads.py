"""The workload that a pod is part of, as `kubectl` would name it."""

import hashlib
from collections.abc import Iterator

from fairhorn_shims.kube.objects import Pod


def workloads_of(pod: Pod) -> Iterator[str]:
    """Each as `kind/name`, the one that its user most likely made first."""
    owner, labels = pod.metadata.controller, pod.metadata.labels
    if owner is None:
        return
    suffix = f"-{labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        yield f"deployment/{owner.name.removesuffix(suffix)}"
    if job_set := labels.get("jobset.sigs.k8s.io/jobset-name"):
        yield f"jobset/{job_set}"
    yield f"{owner.kind.lower()}/{owner.name}"


def workload_of(pod: Pod) -> str:
    """Empty for a pod that nothing controls."""
    return next(workloads_of(pod), "")


def distinct_name(name: str, uid: str) -> str:
    """Tells an object from the next one of the same name."""
    return f"{name[:253]}:{hashlib.sha256(uid.encode()).hexdigest()[:8]}"


def workload_id(pod: Pod) -> str:
    """For an application of the pod's workload, or of the pod alone if nothing controls it."""
    meta, owner = pod.metadata, pod.metadata.controller
    if owner is None:
        return f"pod:{distinct_name(meta.name, meta.uid)}"
    kind, _, name = workload_of(pod).partition("/")
    # One ID for all ReplicaSets, or a rollout could wait for a turn that comes only once it is over.
    return f"{kind}:{name[:253] if kind == 'deployment' else distinct_name(name, owner.uid)}"
