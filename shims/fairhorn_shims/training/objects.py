"""The fields that the controller reads from its caches."""

from typing import Any

import msgspec

from fairhorn_shims.kubeapi import KubeObject, Struct

Json = dict[str, Any]


class Job(KubeObject):
    """The spec stays loose here, so that an invalid job can still be told what is wrong with it."""

    spec: Json = msgspec.field(default_factory=dict)
    status: Json = msgspec.field(default_factory=dict)


class PodGroup(KubeObject):
    spec: Json = msgspec.field(default_factory=dict)
    status: Json = msgspec.field(default_factory=dict)


class PriorityClass(KubeObject):
    value: int = 0


class _Terminated(Struct):
    exit_code: int = 0


class _ContainerState(Struct):
    terminated: _Terminated | None = None


class _ContainerStatus(Struct):
    name: str = ""
    restart_count: int = 0
    state: _ContainerState = msgspec.field(default_factory=_ContainerState)


class _Condition(Struct):
    type: str = ""
    status: str = ""


class _PodSpec(Struct):
    node_name: str = ""


class _PodStatus(Struct):
    phase: str = "Pending"
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class Pod(KubeObject):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def failed(self) -> bool:
        phase = self.status.phase
        return phase == "Failed" or (phase == "Running" and self.metadata.deletion_timestamp is not None)

    @property
    def disrupted(self) -> bool:
        """The cluster stopped it: a preemption, a drain, a lost node. The mark alone may yet be lifted."""
        phase = self.status.phase
        stopped = phase == "Failed" or (phase != "Succeeded" and self.metadata.deletion_timestamp is not None)
        return stopped and _Condition("DisruptionTarget", "True") in self.status.conditions

    @property
    def restarts(self) -> int:
        containers = (*self.status.init_container_statuses, *self.status.container_statuses)
        return sum(container.restart_count for container in containers)

    def exit_code(self, main_container: str) -> int | None:
        """That of a failed container: the main one, else another. None if the pod failed otherwise."""
        containers = (*self.status.init_container_statuses, *self.status.container_statuses)
        codes = {each.name: each.state.terminated.exit_code for each in containers if each.state.terminated}
        return codes.get(main_container) or next(filter(None, codes.values()), None)
