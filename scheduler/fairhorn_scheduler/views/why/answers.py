"""The answers that the core gives about waiting work. They mirror the messages of fairhorn.v1.Admin."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from fairhorn_contract.overrides import NO_OVERRIDE, Override


class Reason(IntEnum):
    NODES = 1
    QUEUE_LIMIT = 2
    USER_LIMIT = 3
    APPLICATION_LIMIT = 4
    GANG = 5
    RESERVATION = 6
    UNCONFIRMED_RELEASE = 7
    IN_LINE = 8
    BUDGET = 10
    HELD = 11
    QUEUE_PAUSED = 12


@dataclass(frozen=True, slots=True)
class Cause:
    reason: Reason
    message: str
    remedy: str = ""
    subject: str = ""
    shortfall: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Explanation:
    partition: str
    application_id: str
    queue: str
    summary: str
    allocation_key: str = ""
    node_id: str = ""
    count: int = 0
    resources: Mapping[str, int] = field(default_factory=dict)
    causes: tuple[Cause, ...] = ()
    place_in_line: int = 0
    line_length: int = 0
    estimated_start: float | None = None
    estimate_basis: str = ""
    waiting_since: float = 0.0
    override: Override = NO_OVERRIDE
    pod: str = ""  # `namespace/pod`, if the ask's tags name one


@dataclass(frozen=True, slots=True)
class WaitingAsks:
    partition: str
    application_id: str
    allocation_keys: tuple[str, ...]
    reason: Reason
    message: str
    estimated_start: float | None = None
    gang: bool = False
    nominated_node_ids: tuple[str, ...] = ()  # for each key, the node on which room is being freed for it


class Outcome(IntEnum):
    STARTS = 1
    STARTS_AFTER_PREEMPTION = 2
    WAITS = 3
    REJECTED = 4


@dataclass(frozen=True, slots=True)
class Victim:
    application_id: str
    allocation_key: str
    queue: str
    node_id: str
    resources: Mapping[str, int]
    pod: str = ""


@dataclass(frozen=True, slots=True)
class DryRun:
    outcome: Outcome
    summary: str
    queue: str = ""
    node_ids: tuple[str, ...] = ()
    victims: tuple[Victim, ...] = ()
    causes: tuple[Cause, ...] = ()
