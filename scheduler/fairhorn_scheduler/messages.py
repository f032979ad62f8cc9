"""What goes into the core and what comes out. Times are Unix seconds; durations are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from fractions import Fraction

from .identity import NO_IDENTITY, Identity


class Rejected(Exception):
    """One item was refused and nothing changed. The text names the item and the cause."""


class Termination(IntEnum):
    """Why an allocation ends, numbered as in si.v1."""

    STOPPED_BY_RM = 1
    TIMEOUT = 2
    PREEMPTED_BY_SCHEDULER = 3
    PLACEHOLDER_REPLACED = 4


class AppState(StrEnum):
    NEW = "New"
    ACCEPTED = "Accepted"
    RUNNING = "Running"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    RESUMING = "Resuming"
    FAILING = "Failing"
    FAILED = "Failed"
    REJECTED = "Rejected"


@dataclass(frozen=True, slots=True)
class ApplicationSpec:
    id: str
    queue: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    placeholder_total: Mapping[str, int] = field(default_factory=dict)
    placeholder_timeout: float = 0.0  # zero or less means 15 minutes
    hard_gang: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class AskSpec:
    """An ask without its name. Pass one object for many like asks: it is checked only once."""

    resources: Mapping[str, int]
    priority: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    task_group: str = ""
    placeholder: bool = False
    originator: bool = False
    preemptible: bool = False
    may_preempt: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Devices:
    """What an ask with a fraction or claims was given. Like placements share one."""

    tags: Mapping[str, str]  # fairhorn/devices and fairhorn/grants
    charge: Mapping[str, int | Fraction]  # all of its resources, with the devices as they are charged


# What limits count of an allocation: a part of a device as that part, and a model beside its resource.
Charge = tuple[tuple[str, int | Fraction], ...]


@dataclass(slots=True)
class Placed:
    partition: str
    application_id: str
    key: str
    node_id: str
    spec: AskSpec
    waited: float  # negative when the RM reported it as already placed
    devices: Devices | None = None
    charge: Charge = ()
    identity: Identity = field(default=NO_IDENTITY, compare=False, repr=False)


@dataclass(slots=True)
class Released:
    """Any type but STOPPED_BY_RM asks the RM to stop the work and to confirm with the same key and type."""

    partition: str
    application_id: str
    key: str
    termination: Termination
    message: str
    resources: Mapping[str, int]
    placeholder: bool
    node_id: str  # empty if it was still waiting
    placed_at: float


@dataclass(slots=True)
class StateChanged:
    partition: str
    application_id: str
    state: AppState
    at: float
    message: str


Decision = Placed | Released | StateChanged
