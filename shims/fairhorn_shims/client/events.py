"""What the client tells a shim."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias


class Termination(IntEnum):
    """Why an allocation ends, numbered as in si.v1."""

    STOPPED_BY_RM = 1
    TIMEOUT = 2
    PREEMPTED_BY_SCHEDULER = 3
    PLACEHOLDER_REPLACED = 4


@dataclass(frozen=True, slots=True)
class Placed:
    """Start this work on this node."""

    application_id: str
    key: str
    node_id: str
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)  # those that name its devices


@dataclass(frozen=True, slots=True)
class ReleaseRequested:
    """Stop this work, then call `release`. Its room stays taken until then."""

    application_id: str
    key: str
    node_id: str
    reason: Termination
    message: str


@dataclass(frozen=True, slots=True)
class Released:
    """The allocation is gone and needs no confirmation: its node was removed, or its gang timed out."""

    application_id: str
    key: str
    reason: Termination
    message: str


@dataclass(frozen=True, slots=True)
class AllocationRejected:
    application_id: str
    key: str
    reason: str
    kept: bool = False  # only a change was refused, and the earlier version stands


@dataclass(frozen=True, slots=True)
class NodeRejected:
    node_id: str
    reason: str
    kept: bool = False  # only a change was refused, and the earlier version stands


@dataclass(frozen=True, slots=True)
class ApplicationRejected:
    application_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class ApplicationChanged:
    """A new state, spelled as in si.v1. After `Completed` or `Failed` the client forgets the application."""

    application_id: str
    state: str
    message: str


@dataclass(frozen=True, slots=True)
class ApplicationOverridden:
    """An operator has held, released, reprioritized or moved an application.

    The client replays that itself. For it to outlast the shim, store `override`, and put the application
    with it as the tag `fairhorn/override`.
    """

    application_id: str
    override: str


@dataclass(frozen=True, slots=True)
class Disconnected:
    """The connection broke. The client goes on taking calls while it reconnects."""

    reason: str


@dataclass(frozen=True, slots=True)
class Reregistered:
    """The client has registered again and is replaying its state. The shim need do nothing."""


Event: TypeAlias = (
    Placed
    | ReleaseRequested
    | Released
    | AllocationRejected
    | NodeRejected
    | ApplicationRejected
    | ApplicationChanged
    | ApplicationOverridden
    | Disconnected
    | Reregistered
)
