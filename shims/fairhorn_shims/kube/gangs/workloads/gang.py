"""A gang whose PodGroup is only implied, by what each of its pods says."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fairhorn_shims.kube.gangs.base import GangKey
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroupSpec
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.gangs.workloads.jobs import Job
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.topology.wishes import Wish
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import ObjectMeta

if TYPE_CHECKING:
    from fairhorn_shims.kube.gangs.workloads.dialect import Workloads


@dataclass(frozen=True, slots=True)
class Membership:
    """Which gang a pod is in."""

    run: str
    stage: str = ""
    """Pods that cannot exist until others of their run have started are a gang of their own."""
    size: int = 0
    """Zero if the pod does not say."""
    subjects: tuple[str, ...] = ()
    """The names of the objects that all this depends on."""
    obstacle: tuple[str, str] | None = None
    """Why the pod is held, and the remedy."""
    splits: Literal["", "workload", "template"] = ""
    """What its stages divide. A leader alone counts as a divided template."""
    is_by_controller: bool = False

    @property
    def name(self) -> str:
        return f"{self.run}:{self.stage}" if self.stage else self.run


class WorkloadGang(PodGroupGang):
    def __init__(self, dialect: "Workloads", key: GangKey) -> None:
        super().__init__(dialect, key)
        self.subjects: set[str] = set()
        self.jobs: list[Job] = []
        self._workloads = dialect
        self._memberships: dict[str, Membership] = {}
        # Of each pod that runs or may yet: the size that it gives, and whether another scheduler places it.
        self._live: dict[str, tuple[int, bool]] = {}
        self._sizes: Counter[int] = Counter()
        self._foreign = self._last_size = 0
        self._outdated = False

    @property
    def implied_group(self) -> PodGroup | None:
        """Of the largest size that a pod gives, less the members that another scheduler places."""
        if not self.pods:
            return None
        size = max(+self._sizes, default=0) or self._last_size
        meta = ObjectMeta(name=self.id, namespace=self.namespace, uid=self.id)
        return PodGroup(meta, PodGroupSpec(min_member=size and max(size - self._foreign, 1)))

    def put_pod(self, pod: Pod) -> None:
        uid, membership = pod.metadata.uid, self._workloads.membership(pod)
        known = self._memberships.get(uid)
        if known and pod.spec.node_name and not (membership and membership.name == known.name):
            membership = known
        assert membership is not None
        self._memberships[uid] = membership
        self._last_size = membership.size or self._last_size
        self._workloads.follow(self, membership.subjects)
        self._uncount(uid)
        if not (pod.finished or pod.terminating):
            is_foreign = pod.spec.scheduler_name not in self.context.options.names
            self._live[uid] = membership.size, is_foreign
            self._sizes[membership.size] += 1
            self._foreign += is_foreign
        super().put_pod(pod)

    def remove_pod(self, uid: str) -> None:
        del self._memberships[uid]
        self._uncount(uid)
        super().remove_pod(uid)

    def subject_changed(self) -> None:
        self._outdated = True
        self.touch()

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        if not record.node:
            membership = self._memberships.get(record.uid)
            if membership and membership.obstacle:
                raise Held(*membership.obstacle)
            if not self.size():
                raise Held(
                    "no pod of its gang gives a size", "Give one of them the annotation fairhorn/gang-min."
                )
        return super().application_for(record, spec)

    def obstacle_to(self, wish: Wish, pod: Pod) -> tuple[str, str] | None:
        """Each stage finds a domain of its own."""
        membership = self._memberships.get(pod.metadata.uid)
        splits = membership.splits if membership else ""
        if splits == "template" or (splits and wish.spans_templates):
            remedy = "Have them all made at once, or require the level only of pods that are."
            return "the pods that it binds start in stages, each of which is a gang of its own", remedy
        return None

    def is_of_one_controller(self, pod: Pod) -> bool:
        membership = self._memberships.get(pod.metadata.uid)
        return membership is not None and membership.is_by_controller

    async def step(self) -> None:
        if self._outdated:
            self._outdated = False
            for pod in [pod for pod in self.pods.values() if self._is_misplaced(pod)]:
                self._workloads.around.regroup(pod)
        self.jobs = list(self._workloads.jobs_of(self.pods.values())) if self.pods else []
        for job in self.jobs:
            self.successes.at_least(job.metadata.uid, job.places_filled)
        await super().step()

    def _is_misplaced(self, pod: Pod) -> bool:
        """A pod that has a node stays in its run, but follows its peers to their stage."""
        record = self.mirror.pods.records.get(pod.metadata.uid)
        known, now = self._memberships[pod.metadata.uid], self._workloads.membership(pod)
        if now == known or pod.terminating or (record and record.stopping):
            return False
        if pod.spec.node_name or (record and record.node):
            return now is not None and now.run == known.run and not now.obstacle
        return True

    def _uncount(self, uid: str) -> None:
        if counted := self._live.pop(uid, None):
            self._sizes[counted[0]] -= 1
            self._foreign -= counted[1]
