"""The core's record of what it did, so that no reader has to predict or recount it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from itertools import compress
from typing import cast

from msgspec import Struct

from .config import QueueConfig
from .identity import Identity
from .messages import ApplicationSpec, Charge, Decision, Placed, Released, StateChanged


class _Entry(Struct, frozen=True, gc=False):
    """Entries hold only plain values, so they form no cycle and the garbage collector can skip them."""

    partition: str


class _AskEntry(_Entry, frozen=True):
    application_id: str
    key: str
    resources: Mapping[str, int]


class AskAdded(_AskEntry, frozen=True):
    """If it came with a node, `Placed` follows."""


class AskChanged(_AskEntry, frozen=True):
    """Its key was sent again with another size or other constraints."""


class AskCancelled(_AskEntry, frozen=True):
    """The resource manager withdrew it, or its application, while it waited."""


class AllocationReleased(_Entry, frozen=True):
    """Follows each `Released` of work that had a node, with what the resource manager is not told."""

    release: Released
    at: float
    node_removed: bool  # the release's termination gives any other cause
    instance_type: str  # empty if the node names none
    charge: Charge


class Recharged(_Entry, frozen=True):
    """An allocation was resized, its node's model changed, or the charge for a shared claim passed to it."""

    application_id: str
    key: str
    charge: Charge


class ReleaseConfirmed(_Entry, frozen=True):
    """The room is free. An allocation ends either with this or with a `Released` of type STOPPED_BY_RM."""

    application_id: str
    key: str


class EvictionRule(StrEnum):
    """The values are stored in the history, so they never change."""

    GUARANTEE = "guarantee"  # another queue was under its guarantee
    PRIORITY = "priority"  # within one leaf
    REQUIRED_NODE = "required-node"
    QUEUE_MAXIMUM = "queue-maximum"
    MAX_RUNTIME = "max-runtime"


class Evicted(_Entry, frozen=True):
    """Why the scheduler stops running work. Follows the `Released` that asks for it."""

    application_id: str
    key: str
    identity: Identity
    node_id: str
    placed_at: float
    rule: EvictionRule
    for_queue: str  # of the ask that gets the room, or the one that is over its maximum
    for_application_id: str = ""
    for_key: str = ""
    for_identity: Identity | None = None


class PlaceholderReplaced(_Entry, frozen=True):
    application_id: str
    key: str  # of the real ask
    placeholder_key: str
    placeholder_created_at: float


class _ForeignEntry(_Entry, frozen=True):
    key: str
    node_id: str
    resources: Mapping[str, int]


class ForeignAdded(_ForeignEntry, frozen=True):
    """Also when it is sent again with another size or other constraints."""


class ForeignRemoved(_ForeignEntry, frozen=True):
    pass


class _ApplicationEntry(_Entry, frozen=True):
    application_id: str
    queue: str


class ApplicationAdded(_ApplicationEntry, frozen=True):
    spec: ApplicationSpec


class ApplicationRejected(_ApplicationEntry, frozen=True):
    """Its `queue` is the one that it named, or empty if there is no such queue."""

    user: str
    reason: str


class ApplicationMoved(_ApplicationEntry, frozen=True):
    """Nothing of it is placed."""

    old_queue: str


class ApplicationRemoved(_ApplicationEntry, frozen=True):
    """It completed, failed or was withdrawn. This is the last entry about it."""


class QueueAdded(_Entry, frozen=True):
    path: str
    managed: bool


class QueueChanged(_Entry, frozen=True):
    """What did not change is None."""

    path: str
    leaf: bool | None
    max: Mapping[str, int] | None
    guaranteed: Mapping[str, int] | None


class QueueRemoved(_Entry, frozen=True):
    path: str
    managed: bool


class NodeAdded(_Entry, frozen=True):
    node_id: str
    capacity: Mapping[str, int]
    attributes: Mapping[str, str]


class NodeChanged(_Entry, frozen=True):
    """What did not change is None."""

    node_id: str
    capacity: Mapping[str, int] | None = None
    schedulable: bool | None = None
    attributes: Mapping[str, str] | None = None


class NodeRemoved(_Entry, frozen=True):
    """Follows the releases of what ran on it."""

    node_id: str


Entry = Decision | _Entry
_DECISIONS = frozenset({Placed, Released, StateChanged})


class Record:
    """Decisions always go in. Other entries are made only `if record.is_kept`, which is off until `keep`."""

    def __init__(self) -> None:
        self.is_kept = False
        self.keeps_asks = False  # whether the frequent `AskAdded` and `AllocationReleased` are made too
        self._new: list[Entry] = []
        self._decisions: list[Decision] = []
        self._entries: list[Entry] = []
        self.add: Callable[[Entry], None] = self._new.append

    def keep(self, *, asks: bool = True) -> None:
        """From now on entries pile up until they are taken."""
        self._hand_out()
        self.is_kept, self.keeps_asks = True, asks

    def take_decisions(self) -> list[Decision]:
        self._hand_out()
        decisions, self._decisions = self._decisions, []
        return decisions

    def take_entries(self) -> list[Entry]:
        """All since the last call, decisions included, in the order that they happened."""
        self._hand_out()
        entries, self._entries = self._entries, []
        return entries

    def queue_configured(self, partition: str, path: str, old: QueueConfig, new: QueueConfig) -> None:
        leaf = None if new.is_parent == old.is_parent else not new.is_parent
        most = None if new.max_resources == old.max_resources else new.max_resources
        guaranteed = None if new.guaranteed == old.guaranteed else new.guaranteed
        if self.is_kept and (leaf, most, guaranteed) != (None, None, None):
            self.add(QueueChanged(partition, path, leaf, most, guaranteed))

    def _hand_out(self) -> None:
        new = self._new
        if self.is_kept:
            self._entries += new
        decisions = compress(new, map(_DECISIONS.__contains__, map(type, new))) if self.is_kept else new
        self._decisions += cast("Iterable[Decision]", decisions)
        new.clear()
