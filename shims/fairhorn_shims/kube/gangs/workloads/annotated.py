"""Gangs by the pod annotations `fairhorn/gang-min` and `fairhorn/gang`."""

import re
from collections.abc import Collection, Iterable

from fairhorn_contract.tags import GANG_MIN
from fairhorn_shims.kube.gangs.base import Surroundings
from fairhorn_shims.kube.gangs.successes import owner_of
from fairhorn_shims.kube.gangs.workloads.dialect import Workloads
from fairhorn_shims.kube.gangs.workloads.gang import Membership
from fairhorn_shims.kube.gangs.workloads.jobs import Job, Jobs
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.workloads import distinct_name
from fairhorn_shims.kubeapi import ObjectMeta

_GANG = "fairhorn/gang"
_KAI_MIN = "kai.scheduler/batch-min-member"  # on the Job
_NAME = re.compile(r"[A-Za-z0-9._-]{1,253}")
_COUNT = re.compile(r"[0-9]{1,9}")


class Annotated(Workloads):
    prefix = "gang"

    def __init__(self, around: Surroundings, jobs: Jobs) -> None:
        super().__init__(around, jobs.informer)
        self._jobs = jobs.informer.objects
        jobs.listeners.append(self.owner_changed)

    def membership(self, pod: Pod) -> Membership | None:
        meta = pod.metadata
        name, key, minimum = meta.annotations.get(_GANG, "").strip(), GANG_MIN, meta.annotations.get(GANG_MIN)
        if minimum is None and (job := self.owner(pod)) and (key := size_key(job.metadata)):
            minimum = job.metadata.annotations[key]
        if not name and minimum is None:
            return None
        size, controller, obstacle = count(minimum or ""), meta.controller, None
        if minimum is not None and not size:
            obstacle = unreadable(key, minimum)
        if name and not _NAME.fullmatch(name):
            name, obstacle = "", unreadable(_GANG, name, "a name of up to 253 letters, digits and . _ -")
        elif size > 1 and not (name or controller):
            obstacle = (
                f"it has the annotation {GANG_MIN}, but no controller whose pods would be its gang",
                f"Give the pods of the gang the same annotation {_GANG}.",
            )
        whose = controller or meta
        run = name or distinct_name(whose.name, whose.uid)
        return Membership(
            run, size=size, subjects=(whose.name,), obstacle=obstacle, is_by_controller=not name
        )

    def owner(self, pod: Pod) -> Job | None:
        return self._jobs.get(owner_of(pod))

    def jobs_of(self, pods: Collection[Pod]) -> Iterable[Job]:
        return (job for uid in dict.fromkeys(map(owner_of, pods)) if (job := self._jobs.get(uid)))


def size_key(job: ObjectMeta) -> str:
    """The annotation by which a Job makes a gang of its pods. Empty if it has none."""
    return next((key for key in (GANG_MIN, _KAI_MIN) if key in job.annotations), "")


def count(text: str) -> int:
    """Zero if the text is no gang's size."""
    return int(text) if _COUNT.fullmatch(text := text.strip()) else 0


def unreadable(
    annotation: str, text: str, wanted: str = "a whole number from 1 to 999999999"
) -> tuple[str, str]:
    return f"annotation {annotation} is {text[:64]!r}, which is not {wanted}", "Correct the annotation."
