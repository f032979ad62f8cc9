"""What a shim tells the scheduler. Amounts are integers: `vcore` in thousandths, `memory` in bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field


def _copy(record: object, *mappings: str) -> None:
    # Changes are found by comparing with the last version, which the caller must not be able to alter.
    for name in mappings:
        object.__setattr__(record, name, dict(getattr(record, name)))


@dataclass(frozen=True, slots=True)
class Node:
    """A machine. Its ID is unique among all of the shim's partitions."""

    id: str
    capacity: Mapping[str, int]
    _: KW_ONLY
    attributes: Mapping[str, str] = field(default_factory=dict)
    partition: str = "default"
    schedulable: bool = True

    def __post_init__(self) -> None:
        _copy(self, "capacity", "attributes")


@dataclass(frozen=True, slots=True)
class Application:
    """A job: the unit that is put in a queue. Its ID is unique among all of the shim's partitions."""

    id: str
    _: KW_ONLY
    queue: str = ""
    user: str = ""
    groups: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    partition: str = "default"
    placeholder_total: Mapping[str, int] = field(default_factory=dict)
    placeholder_timeout: float = 0.0  # seconds, also of a hold for `fairhorn/min-resources`; 0: the default
    hard_gang: bool = False

    def __post_init__(self) -> None:
        _copy(self, "tags", "placeholder_total")


@dataclass(frozen=True, slots=True)
class Allocation:
    """One unit of work: an ask, or with `node_id` something that already runs there.

    With an empty `application_id` it is foreign: another scheduler's work, which only takes room.
    """

    application_id: str
    key: str
    resources: Mapping[str, int]
    _: KW_ONLY
    node_id: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    priority: int = 0
    task_group: str = ""
    placeholder: bool = False
    originator: bool = False
    preemptible: bool = False
    may_preempt: bool = False

    def __post_init__(self) -> None:
        _copy(self, "resources", "tags")
