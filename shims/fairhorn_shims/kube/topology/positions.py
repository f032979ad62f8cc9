"""A pod's place among its peers, from the labels that controllers write."""

import re
from typing import NamedTuple

from fairhorn_contract.tags import RANK
from fairhorn_shims.kube.objects import Pod

_KUBEFLOW_ROLE = "training.kubeflow.org/replica-type"
_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_ROLES = ("jobset.sigs.k8s.io/replicatedjob-name", _KUBEFLOW_ROLE, "volcano.sh/task-spec", "ray.io/group")
_INDEXES = (
    RANK,
    _WORKER_INDEX,
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
)
_NUMBER = re.compile(r"[0-9]{1,9}")


class Position(NamedTuple):
    role: str = ""
    """The pods of one template, which Kueue calls a pod set."""
    ordinal: int | None = None
    """Its index among the pods that are numbered together."""
    earlier: int = 0
    """How many pods of other roles rank before these."""
    per_job: int = 0
    """In a JobSet, the pods of each Job."""

    @property
    def rank(self) -> int | None:
        return None if self.ordinal is None else self.earlier + self.ordinal


def position_of(pod: Pod) -> Position:
    meta = pod.metadata
    role = next(filter(None, (meta.labels.get(key) or meta.annotations.get(key) for key in _ROLES)), "")
    index = next((index for key in _INDEXES if (index := index_in(pod, key)) is not None), None)
    if _WORKER_INDEX in meta.labels:
        role = "leader" if index_in(pod, _WORKER_INDEX) == 0 else "workers"
    follows_a_master = (
        meta.labels.get(_KUBEFLOW_ROLE, "").lower() == "worker" and RANK not in meta.annotations
    )
    return Position(role, index, earlier=int(follows_a_master))


def index_in(pod: Pod, key: str) -> int | None:
    return number(pod.metadata.labels.get(key) or pod.metadata.annotations.get(key, ""))


def number(text: str) -> int | None:
    return int(text) if _NUMBER.fullmatch(text := text.strip()) else None
