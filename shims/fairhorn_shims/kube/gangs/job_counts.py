"""Tells gangs of the finished members that only their Job knows of.

A pod may succeed and be deleted while no leader watches, or succeed just as it is evicted. Its Job then
makes no other, and the rest of the gang would wait for one for ever.
"""

from fairhorn_shims.kube.gangs.base import Gang
from fairhorn_shims.kube.gangs.successes import owner_of
from fairhorn_shims.kube.gangs.workloads.jobs import Job, Jobs


class JobCounts:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs.informer.objects
        self._gangs: dict[str, Gang] = {}  # by the uid of a Job
        jobs.listeners.append(self._job_changed)

    def credit(self, gang: Gang) -> None:
        """A Job's pods are alike, so any of them gives the role."""
        for uid, pod in {owner_of(each.pod): each.pod for each in gang.live_members()}.items():
            if job := self._jobs.get(uid):
                self._gangs[uid] = gang
                gang.successes.at_least(uid, job.places_filled, like=pod)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and (gang := self._gangs.get(new.metadata.uid)):
            gang.touch()
        elif old and not new:
            self._gangs.pop(old.metadata.uid, None)
