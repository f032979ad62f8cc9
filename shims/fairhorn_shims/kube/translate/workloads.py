"""The workload that a pod is part of, as `kubectl` would name it."""

import hashlib
import re
from collections.abc import Iterator

from fairhorn_shims.kube.objects import Pod

# The IDs of a JobSet's attempts and stages, and of a LeaderWorkerSet group's runs, differ after this.
_WHOLE_JOB = re.compile(r"jobset:[^:]+:[0-9a-f]{8}(?=:)|lws:[^:]+(?=:[0-9a-f]{8})")
# What a gang adds to its application's ID when it submits that anew.
_RESUBMISSION = re.compile(r"~(\d+|leaving)$")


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
    if leader_worker_set := labels.get("leaderworkerset.sigs.k8s.io/name"):
        yield f"leaderworkerset/{leader_worker_set}"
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


def job_id(application_id: str) -> str:
    """The same for all the applications that one job has, in turn or side by side."""
    whole = _WHOLE_JOB.match(application_id)
    return whole[0] if whole else _RESUBMISSION.sub("", application_id)
