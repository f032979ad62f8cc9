"""The workload that a pod is part of, as `kubectl` would name it."""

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
