"""What readers get: values as they were at one moment, which no later command changes.

Amounts leave out zeros, except in a maximum or a guarantee, where zero forbids or promises none.
With parts of devices an amount may be a Fraction, in thousandths.
A *running* application is one in the state Running. Counts of allocations leave out foreign ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from fairhorn_contract.devices import is_gpu
from fairhorn_contract.overrides import NO_OVERRIDE, Override

from ..config import PartitionConfig, Period, QueueSettings, Template
from ..identity import Identity
from ..messages import ApplicationSpec, AppState, AskSpec, Termination

Resources = Mapping[str, int]
UsageKind = Literal["user", "group"]


class PartitionSize(Struct, frozen=True, kw_only=True):
    nodes: int
    applications: int  # live ones
    asks: int  # waiting, placed and foreign
    identities: int  # the asks that have one of their own


class PartitionView(Struct, frozen=True, kw_only=True):
    name: str
    config: PartitionConfig
    capacity: Resources
    allocated: Resources
    nodes: int
    reserved_nodes: int
    allocations: int
    applications: Mapping[AppState, int]  # with the ended ones that are still kept

    @property
    def running_applications(self) -> int:
        return self.applications.get(AppState.RUNNING, 0)


class BudgetView(Struct, frozen=True, kw_only=True):
    """In amounts times seconds. Each map has every resource of the budget."""

    period: Period
    renews_at: float  # Unix time
    total: Mapping[str, float]
    spent: Mapping[str, float]
    promised: Mapping[str, float]  # to work that runs or holds a reservation, by its declared runtime
    left: Mapping[str, float]  # not below zero


class QueueView(Struct, frozen=True, kw_only=True):
    """Amounts and counts cover all that is below it."""

    partition: str
    path: str
    children: tuple[str, ...]  # their paths, sorted
    leaf: bool  # it takes applications. A parent may have no children yet, and a new leaf some that drain
    managed: bool
    draining: bool
    paused: bool  # it, or a queue above it
    settings: QueueSettings
    template: Template | None
    guaranteed: Resources
    max: Resources  # for root, what the nodes have
    budget: BudgetView | None  # its own
    headroom: Resources  # under its own maximum and all above it
    max_applications: int  # zero is unlimited
    allocated: Resources
    pending: Resources
    preempting: Resources
    allocations: int
    running_applications: int
    starting_applications: tuple[str, ...]  # not running, but already counted against `max_applications`
    waiting_applications: int
    waiting_asks: int
    waiting_since: float | None  # of the oldest ask that is not held
    priority: int | None  # of what is first in line, as its siblings see it

    @property
    def parent(self) -> str:
        return self.path.rpartition(".")[0]


class DevicesView(Struct, frozen=True, kw_only=True):
    """A node's devices of one resource: its GPUs, and any others that are named or used in part."""

    resource: str
    model: str  # empty if the node names none
    count: int
    unused: int  # of which nobody has any part
    free: int  # thousandths, on those and the rest
    parts: Mapping[str, int]  # the thousandths in use, of each device that is used in part

    @property
    def stranded(self) -> int:
        """The thousandths of GPUs that are free on a node where others are in use."""
        return self.free if self.unused < self.count and is_gpu(self.resource) else 0


class NodeView(Struct, frozen=True, kw_only=True):
    partition: str
    id: str
    attributes: Mapping[str, str]  # as they were sent
    schedulable: bool  # not drained
    cordoned: bool  # it has the taint by which Kubernetes keeps new pods away
    unlimited: bool
    capacity: Resources
    allocated: Resources
    occupied: Resources  # by foreign work
    free: Resources  # with a zero for a type that is used up, and below zero when overcommitted
    allocations: int
    foreign_allocations: int
    devices: tuple[DevicesView, ...]  # in order of resource
    reserved_for: tuple[str, ...]  # applications, sorted
    reserved_keys: tuple[str, ...]  # their asks, sorted


class TaskGroupView(Struct, frozen=True, kw_only=True):
    """The placeholders that a task group has asked for, and what became of them."""

    name: str
    each: Resources
    count: int
    replaced: int
    timed_out: int


class ApplicationView(Struct, frozen=True, kw_only=True):
    partition: str
    spec: ApplicationSpec
    queue: str  # empty if it was rejected
    state: AppState
    state_log: tuple[tuple[float, AppState], ...]
    submitted_at: float
    started_at: float | None
    peak: Resources
    # Of one that has ended:
    ended_at: float | None = None
    rejection: str = ""
    # Of a live one:
    allocated: Resources = {}
    in_placeholders: Resources = {}  # a part of `allocated`
    pending: Resources = {}
    allocations: int = 0
    waiting_asks: int = 0
    waiting_since: float | None = None
    priority: int | None = None  # the highest of its waiting asks
    reserved_keys: tuple[str, ...] = ()
    task_groups: tuple[TaskGroupView, ...] = ()
    override: Override = NO_OVERRIDE
    first_pod: str = ""  # `namespace/pod`, of its first ask that is no placeholder

    @property
    def id(self) -> str:
        return self.spec.id


class AskView(Struct, frozen=True, kw_only=True):
    """An ask, or with a node an allocation."""

    key: str
    application_id: str  # empty if it is foreign
    node_id: str
    spec: AskSpec
    identity: Identity  # which has its tags
    resources: Resources
    devices: tuple[str, ...]  # the names of those that it was given
    required_node: str
    created_at: float
    placed_at: float
    has_claim: bool  # on room that was freed for it by preemption, or that its gang lost
    leaving: Termination | None  # the release that the resource manager has yet to confirm


class QueueUsage(Struct, frozen=True, kw_only=True):
    """One user's or group's, in a queue and all below it."""

    path: str
    allocated: Resources
    running_applications: tuple[str, ...]
    max: Resources
    max_applications: int
    children: tuple[QueueUsage, ...]


class UsageView(Struct, frozen=True, kw_only=True):
    name: str  # of the user or the group
    group_by_application: Mapping[str, str]  # every live one, sorted; empty where no limit names its group
    root: QueueUsage


class Fault(Enum):
    """What an audit of the books can find."""

    NEGATIVE_TOTAL = auto()
    OVERCOMMITTED_NODE = auto()
    WRONG_TOTAL = auto()
    WRONG_NODE = auto()
    ALLOCATION_WITHOUT_APPLICATION = auto()
    ALLOCATION_WITHOUT_NODE = auto()
