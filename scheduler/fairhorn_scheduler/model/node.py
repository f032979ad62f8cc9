"""A node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairhorn_contract.constraints import NodeFilter, Taint

from .devices import NO_EQUIPMENT
from .resources import Resources

if TYPE_CHECKING:
    from .ask import Ask
    from .reservation import Reservation
    from .shape import Shape

_REMEMBERED_VERDICTS = 1024


class Taints:
    """Shared by the nodes that have the same ones, so that tolerations are judged once for all."""

    __slots__ = ("__weakref__", "_verdicts", "each")

    def __init__(self, each: tuple[Taint, ...]) -> None:
        self.each = each
        self._verdicts: dict[NodeFilter, bool] = {}

    def tolerated_by(self, filter: NodeFilter) -> bool:
        verdict = self._verdicts.get(filter)
        if verdict is None:
            if len(self._verdicts) >= _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[filter] = not filter.untolerated(self.each)
        return verdict


class Node:
    __slots__ = (
        "allocations",
        "attributes",
        "block",
        "capacity",
        "device_state",
        "equipment",
        "free",
        "gpus",
        "holds",
        "id",
        "key_holders",
        "leaving",
        "load_terms",
        "models",
        "occupied",
        "rank",
        "refused",
        "room",
        "schedulable",
        "soft_taints",
        "taints",
        "unlimited",
    )

    # These five are the node index's.
    rank: tuple[float, str, Node]
    load_terms: tuple[tuple[str, float, int], ...]
    block: Any
    gpus: Any
    refused: Any  # the device tests that it has failed since it last changed

    def __init__(self, node_id: str, *, unlimited: bool, schedulable: bool) -> None:
        self.id = node_id
        self.unlimited = unlimited
        self.schedulable = schedulable
        self.attributes: Mapping[str, str] = {}
        self.taints: Taints | None = None
        self.soft_taints: tuple[Taint, ...] = ()
        self.capacity: Resources = {}  # without the named devices
        self.equipment = NO_EQUIPMENT
        self.models = self.equipment.models
        self.device_state: Any = None  # of `room`, once the bookings have worked it out
        self.free: Resources = {}
        # What is free and not held. The same object as `free` while nothing is held.
        self.room = self.free
        self.holds: dict[Reservation, Resources] = {}
        self.occupied: Resources = {}  # by foreign allocations
        self.leaving: Resources = {}  # being freed
        self.allocations: dict[Ask, None] = {}  # foreign ones too
        self.key_holders: tuple[Ask, ...] = ()  # the allocations that have exclusive keys
        self.block = self.gpus = None

    def passes(self, filter: NodeFilter) -> bool:
        if self.taints and not self.taints.tolerated_by(filter):
            return False
        return not filter.nodes or filter.accepts_attributes(self.attributes)

    def is_open_to(self, shape: Shape) -> bool:
        """A drained node still takes what is tied to it."""
        return self.id == shape.required_node if shape.required_node else self.schedulable

    def suits(self, shape: Shape) -> bool:
        """Whether it would take the shape, room and other allocations aside."""
        return self.is_open_to(shape) and (self.unlimited or self.passes(shape.filter))

    def __lt__(self, other: Node) -> bool:
        """Breaks the tie between a node and one of the same ID that took its place during a search."""
        return False
