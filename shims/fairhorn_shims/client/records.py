"""The client's record of each thing that the shim has put, and of what the scheduler has been told of it.

Removing something and putting it again makes a new record. A record is `sent` only once all that the
scheduler had to say about its predecessor has arrived, so a response about an unsent record is stale.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from fairhorn_shims.client.events import Termination
from fairhorn_shims.client.model import Allocation, Application, Node

WorkId: TypeAlias = tuple[str, str]  # the application's ID, and the key


@dataclass(slots=True, eq=False)
class NodeRecord:
    spec: Node
    work: dict[WorkId, "WorkRecord"] = field(default_factory=dict)
    sent: Node | None = None
    accepted: Node | None = None
    open: bool = False  # the scheduler has been told that it may place work here
    gone: bool = False


@dataclass(slots=True, eq=False)
class AppRecord:
    spec: Application
    work: dict[WorkId, "WorkRecord"] = field(default_factory=dict)
    state: str = "New"
    sent: bool = False
    used: bool = False  # it has had work
    work_sent: bool = False  # ...of which the scheduler has heard, since the application was last added
    gang_refused: bool = False  # it runs, but its queue no longer allows its placeholder total
    forced: bool = False  # it runs, but no queue would admit it
    placed: int = 0
    most_placed: int = 0  # since there last were none
    admitted_at: float | None = None  # when it left the state New
    held_for: float | None = None  # how long ago that was, at the last replay
    gang_decided: bool = False  # its placeholders have been placed or have timed out
    gone: bool = False


@dataclass(slots=True, eq=False)
class WorkRecord:
    id: WorkId
    spec: Allocation
    partition: str
    created_at: float
    node_id: str = ""
    started_at: float = 0.0
    device_tags: Mapping[str, str] | None = None  # of its placement, unless the shim has since put others
    sent: Allocation | None = None
    accepted: Allocation | None = None
    revised: bool = False  # a placement may have been made for an earlier version of this ask
    stopping: bool = False  # the shim has been asked to release it
    confirm_with: Termination = Termination.STOPPED_BY_RM
    gone: bool = False


@dataclass(slots=True)
class Changes:
    """What the scheduler has yet to be told. Dictionaries serve as sets that keep their order."""

    nodes: dict[NodeRecord, None] = field(default_factory=dict)
    apps: dict[AppRecord, None] = field(default_factory=dict)
    work: dict[WorkRecord, None] = field(default_factory=dict)
    removed_nodes: dict[str, NodeRecord] = field(default_factory=dict)
    removed_apps: dict[str, AppRecord] = field(default_factory=dict)
    removed_work: dict[WorkId, WorkRecord] = field(default_factory=dict)
    awaited: bool = False  # a flush waits for this round
    repairs: bool = False  # some of this makes good what the round before failed to do

    def __bool__(self) -> bool:
        added = self.nodes or self.apps or self.work
        return bool(added or self.removed_nodes or self.removed_apps or self.removed_work or self.awaited)
