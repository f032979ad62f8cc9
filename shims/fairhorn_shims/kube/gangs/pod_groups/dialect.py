"""What the kinds of PodGroup have in common."""

# msgspec gives each instance its own copy of an empty default.
# ruff: noqa: RUF012

import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from fairhorn_shims.kube.gangs.base import Dialect, Gang, Surroundings
from fairhorn_shims.kube.gangs.pod_groups.source import Source
from fairhorn_shims.kube.objects import Pod, PriorityClass, Quantities
from fairhorn_shims.kube.topology.wishes import NetworkTopology, SubGroupPolicy, TopologyConstraint, inherited
from fairhorn_shims.kubeapi import Informer, KubeObject, ObjectMeta, Refused, Resource, Struct, WorkQueue
from fairhorn_shims.kubeapi.statusdiff import Status

# A kind that cannot be listed, say for a broken conversion webhook, must not keep other pods waiting.
_FIRST_LIST_SECONDS = 20.0
# A gang that starts within this time costs one write, not one for each pod.
_COALESCE_SECONDS = 0.5


class PodGroupSpec(Struct):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: Quantities = {}
    queue: str = ""
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()
    topology_constraint: TopologyConstraint | None = None


class PodGroup(KubeObject):
    spec: PodGroupSpec | None = None
    status: dict[str, Any] | None = None

    @property
    def wants(self) -> PodGroupSpec:
        return self.spec or PodGroupSpec()


class Stage(Enum):
    IN_LINE = auto()
    HELD = auto()  # it is admitted, and none of its pods has started
    OVER = auto()  # a pod has started, or nothing is to be held for it


@dataclass(frozen=True, slots=True)
class Standing:
    """How far a group is with its admission."""

    stage: Stage = Stage.IN_LINE
    since: float = 0.0
    """When it was admitted, in Unix seconds."""
    may_make_pods: bool = False
    obstacle: str = ""


@dataclass(frozen=True, slots=True)
class Report:
    """What a group's status is made from."""

    pods: Sequence[Pod]
    standing: Standing


class PodGroups(Dialect):
    resource: Resource
    # Begins the IDs of its applications. No label can hold the colon that follows.
    prefix: ClassVar[str]
    # Operators create no pods until the group's status says that it is admitted.
    admits_before_pods: ClassVar[bool] = False

    def __init__(self, around: Surroundings, source: Source[PodGroup] | None = None) -> None:
        super().__init__(around)
        self.informer: Source[PodGroup] = source or Informer(
            around.context.api,
            self.resource,
            PodGroup,
            self._changed,
            optional=True,
            on_undecodable=self._undecodable,
        )
        self._unpublished: dict[str, Report] = {}
        self._writes = WorkQueue[str](self._write)
        around.context.cluster.priority_classes.listeners.append(self._class_changed)

    @abstractmethod
    def group_name(self, pod: Pod) -> str:
        """The PodGroup that a pod names. Empty if it names none."""

    @abstractmethod
    def queue(self, group: PodGroup) -> str:
        """Empty leaves it to the pods and the placement rules."""

    def role(self, pod: Pod) -> str:
        return ""

    def forbids_eviction(self, pod: Pod, group: PodGroup | None) -> bool:
        return False

    def standing(self, group: PodGroup) -> Standing:
        """As far as its status tells."""
        return Standing(may_make_pods=True)

    @abstractmethod
    def status(self, group: PodGroup, report: Report, stored: Status) -> Status | None:
        """What the status should be. None leaves it as it is."""

    def publish(self, group: PodGroup, report: Report) -> None:
        self._unpublished[group.metadata.uid] = report
        self._writes.add(group.metadata.uid, after=_COALESCE_SECONDS if report.pods else 0.0)

    async def annotate(self, group: PodGroup, name: str, value: str) -> None:
        meta = group.metadata
        if meta.annotations.get(name) != value:
            patch = {"metadata": {"uid": meta.uid, "annotations": {name: value}}}
            try:
                await self.around.context.api.patch(self.resource.path(meta.namespace, meta.name), patch)
            except Refused as error:
                if error.status != 404:
                    raise

    def gang_id(self, pod: Pod) -> str:
        name = self.group_name(pod)
        return name and f"{self.prefix}:{name}"

    def owners_annotations(self, pod: Pod) -> Mapping[str, str]:
        """Operators copy a job's annotations to its PodGroup."""
        name = self.group_name(pod)
        return inherited(self.informer.get(pod.metadata.namespace, name) if name else None)

    def gang_of(self, group: PodGroup) -> Gang:
        return self.around.gang(self, (group.metadata.namespace, f"{self.prefix}:{group.metadata.name}"))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.informer.run())
            await self._writes.run()

    async def synced(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.informer.synced.wait(), _FIRST_LIST_SECONDS)

    async def _write(self, uid: str) -> None:
        group, report = self.informer.objects.get(uid), self._unpublished.pop(uid, None)
        if group and report:
            self.around.context.status.submit(
                self.resource, group.metadata, group.status, lambda stored: self.status(group, report, stored)
            )

    def _changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if group := new or old:
            self.gang_of(group).touch()
            if new is None:
                self.around.context.status.forget(group.metadata.uid)

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        names = {each.metadata.name for each in (old, new) if each}
        for group in self.informer.objects.values():
            if group.wants.priority_class_name in names:
                self.gang_of(group).touch()

    def _undecodable(self, metadata: ObjectMeta, problem: str) -> None:
        note = f"Fairhorn cannot read it: {problem}"
        self.around.context.events.record(self.resource, metadata, "InvalidPodGroup", note, warning=True)


class ReadOnlyGroups(PodGroups):
    """They name no queue of Fairhorn's, and nothing is written on them."""

    def queue(self, group: PodGroup) -> str:
        return ""

    def status(self, *_: object) -> None:
        return None

    async def annotate(self, *_: object) -> None:
        pass


def counts(pods: Sequence[Pod]) -> dict[str, int]:
    phases = [pod.status.phase for pod in pods]
    return {phase.lower(): phases.count(phase) for phase in ("Running", "Succeeded", "Failed")}
