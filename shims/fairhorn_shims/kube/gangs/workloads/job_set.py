"""JobSets, which Kubeflow's TrainJobs also make. Each stage of each attempt is a gang."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Final

import msgspec

from fairhorn_contract.tags import RANK
from fairhorn_shims.kube.gangs.base import Surroundings
from fairhorn_shims.kube.gangs.successes import total
from fairhorn_shims.kube.gangs.workloads.annotated import size_key
from fairhorn_shims.kube.gangs.workloads.dialect import Workloads
from fairhorn_shims.kube.gangs.workloads.gang import Membership, WorkloadGang
from fairhorn_shims.kube.gangs.workloads.jobs import Job, Jobs
from fairhorn_shims.kube.objects import Part, Pod, PodSpec
from fairhorn_shims.kube.topology.positions import Position, index_in, position_of
from fairhorn_shims.kube.translate.workloads import distinct_name
from fairhorn_shims.kubeapi import Informer, KubeObject, ObjectMeta, Resource

_JOB_SETS = Resource("jobset.x-k8s.io", "v1alpha2", "jobsets", "JobSet")
_NAME = "jobset.sigs.k8s.io/jobset-name"
_UID = "jobset.sigs.k8s.io/jobset-uid"
_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
_ROLE = "jobset.sigs.k8s.io/replicatedjob-name"
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
_INDEX = "batch.kubernetes.io/job-completion-index"


class _PodTemplate(Part, frozen=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: PodSpec = PodSpec()


class _JobSpec(Part, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    template: _PodTemplate | None = None


class _Template(Part, frozen=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: _JobSpec = _JobSpec()


class _Dependency(Part, frozen=True):
    name: str = ""
    status: str = ""


class _ReplicatedJob(Part, frozen=True):
    name: str = ""
    replicas: int = 1
    template: _Template = msgspec.field(default_factory=_Template)
    depends_on: frozenset[_Dependency] = frozenset()

    @property
    def pods_per_job(self) -> int:
        spec = self.template.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


class _StartupPolicy(Part, frozen=True):
    startup_policy_order: str = ""


class _Spec(Part, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = _StartupPolicy()


class JobSet(KubeObject):
    spec: _Spec = _Spec()

    def stage_of(self, role: str) -> list[_ReplicatedJob]:
        """The replicated jobs that are made at the same moment as that one."""
        own = [job for job in self.spec.replicated_jobs if job.name == role]
        if not own or self.spec.startup_policy.startup_policy_order == "InOrder":
            return own
        return [job for job in self.spec.replicated_jobs if job.depends_on == own[0].depends_on]

    def followers(self, job: _ReplicatedJob) -> int:
        """How many pods of each Job the JobSet's webhook refuses until the Job's first pod has a node."""
        places = (self.metadata.annotations, job.template.metadata.annotations)
        exclusive = [annotations for annotations in places if _EXCLUSIVE in annotations]
        is_led = exclusive and not any(_BY_NODE_SELECTOR in annotations for annotations in exclusive)
        return max(job.pods_per_job - 1, 0) if is_led else 0


class _JobSetGang(WorkloadGang):
    def succeeded(self, live: Sequence[Pod]) -> Counter[str]:
        """All its Jobs are one run, even one that was made again."""
        by_jobs = Counter({"": sum(job.places_filled for job in self.jobs)})
        return total(self.successes.by_owner.values()) | by_jobs


class JobSets(Workloads):
    prefix = "jobset"
    gang_type = _JobSetGang

    def __init__(self, around: Surroundings, jobs: Jobs) -> None:
        self._sets = Informer(around.context.api, _JOB_SETS, JobSet, self.owner_changed, optional=True)
        super().__init__(around, self._sets)
        self._jobs = jobs
        jobs.listeners.append(self._job_changed)

    def membership(self, pod: Pod) -> Membership | None:
        labels = pod.metadata.labels
        if not (name := labels.get(_NAME)) or _ROLE not in labels:
            return None
        # Older releases write no uid.
        run = f"{distinct_name(name, labels.get(_UID, ''))}:{labels.get(_ATTEMPT, '0')}"
        job_set, role = self.owner(pod), labels[_ROLE]
        if job_set is None:
            return Membership(run, subjects=(name,), obstacle=self.not_found(name))
        if not (stage := self._stage(job_set, pod)):
            obstacle = f"its JobSet {name} has no replicated job {role}", f"Correct the label {_ROLE}."
            return Membership(run, subjects=(name,), obstacle=obstacle)
        followers = sum(job.replicas * job_set.followers(job) for job in stage)
        is_led = any(job.name == role and job_set.followers(job) for job in stage)
        if is_led and pod.metadata.annotations.get(_INDEX) != "0":
            return Membership(run, f"{stage[0].name}:followers", followers, (name,), splits="template")
        size = sum(job.replicas * job.pods_per_job for job in stage) - followers
        is_all = len(stage) == len(job_set.spec.replicated_jobs) and not followers
        splits: Final = "template" if is_led else "" if is_all else "workload"
        return Membership(run, stage[0].name, max(size, 1), (name,), splits=splits)

    def position(self, pod: Pod) -> Position | None:
        job_set, own, earlier = self.owner(pod), position_of(pod), 0
        for job in job_set.spec.replicated_jobs if job_set and RANK not in pod.metadata.annotations else ():
            if job.name == own.role and own.ordinal is not None:
                index = (index_in(pod, _JOB_INDEX) or 0) * job.pods_per_job + own.ordinal
                return Position(job.name, index, earlier, job.pods_per_job)
            earlier += job.replicas * job.pods_per_job
        return None

    def owner(self, pod: Pod) -> JobSet | None:
        labels = pod.metadata.labels
        found = self._sets.get(pod.metadata.namespace, labels.get(_NAME, ""))
        return found if found and labels.get(_UID) in (None, found.metadata.uid) else None

    def jobs_of(self, pods: Collection[Pod]) -> Iterable[Job]:
        pod = next(iter(pods))
        job_set, labels = self.owner(pod), pod.metadata.labels
        if job_set is None:
            return ()
        roles = {job.name for job in self._stage(job_set, pod)}
        return (
            job
            for job in self._jobs.controlled_by(job_set.metadata.uid)
            if job.metadata.labels.get(_ROLE) in roles
            and job.metadata.labels.get(_ATTEMPT) == labels.get(_ATTEMPT)
        )

    def _stage(self, job_set: JobSet, pod: Pod) -> list[_ReplicatedJob]:
        """Without the replicated jobs whose pods name a gang of their own."""

        def is_apart(job: _ReplicatedJob) -> bool:
            template = job.template.spec.template or _PodTemplate()
            # A webhook may have chosen the scheduler.
            spec = msgspec.structs.replace(template.spec, scheduler_name=pod.spec.scheduler_name)
            return bool(size_key(job.template.metadata)) or self.around.outranked(
                self, Pod(template.metadata, spec)
            )

        role = pod.metadata.labels.get(_ROLE, "")
        return [job for job in job_set.stage_of(role) if job.name == role or not is_apart(job)]

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and (name := job.metadata.labels.get(_NAME)):
            self.subject_changed(job.metadata.namespace, name)
