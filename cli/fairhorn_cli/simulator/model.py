"""What is simulated. Times are seconds; `vcore` is in thousandths and `memory` in bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairhorn_contract.devices import WHOLE, Portion

GPU = "nvidia.com/gpu"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    capacity: Mapping[str, int]
    attributes: Mapping[str, str] = field(default_factory=dict)
    levels: tuple[str, ...] = ()  # the attributes that describe the network, widest first
    gpu_model: str = ""


def levels_of(nodes: Sequence[Node]) -> tuple[str, ...]:
    return nodes[0].levels if nodes else ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One application of `count` like tasks, of which `gang` must start together."""

    name: str
    submit: float
    runtime: float
    resources: Mapping[str, int]  # of each task
    declared_runtime: float = 0.0  # zero is none
    count: int = 1
    gang: int = 0
    priority: int = 0
    queue: str = ""
    namespace: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    portion: Portion | None = None  # of a device, of which `resources` then has 1
    gpu_models: tuple[str, ...] = ()  # on which it may run; none means any
    required_topology: str = ""
    preferred_topology: str = ""
    slice_topology: str = ""  # required of each `slice_size` tasks
    slice_size: int = 0

    def charge(self, resource: str) -> float:
        """What one task uses."""
        if self.portion and self.portion.resource == resource:
            return self.portion.thousandths / WHOLE
        return self.resources.get(resource, 0)

    @property
    def overruns(self) -> bool:
        return 0 < self.declared_runtime < self.runtime

    @property
    def duration(self) -> float:
        """How long a task holds its room, if it is not preempted."""
        return self.declared_runtime if self.overruns else self.runtime
