"""A node, and the class of like nodes that shares its verdicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from fairhorn_contract.constraints import NodeFilter, Taint
from fairhorn_contract.tags import NODE_ID

from .resources import Resources, total_of

if TYPE_CHECKING:
    from .ask import Ask
    from .node_index import Block
    from .reservation import Reservation

_REMEMBERED_VERDICTS = 1024


class NodeClass:
    """Nodes with the same taints and attributes, apart from the attributes that name a node."""

    __slots__ = ("__weakref__", "naming_keys", "verdicts")

    def __init__(self, naming_keys: frozenset[str]) -> None:
        self.naming_keys = naming_keys
        # None marks a filter that reads a naming key, and so is judged node by node.
        self.verdicts: dict[NodeFilter, bool | None] = {}


class NodeClasses:
    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, NodeClass] = WeakValueDictionary()

    def get(self, attributes: Mapping[str, str], taints: tuple[Taint, ...]) -> NodeClass:
        node_id = attributes[NODE_ID]
        naming = frozenset(k for k, value in attributes.items() if value == node_id or k.endswith("hostname"))
        key = (naming, taints, frozenset(item for item in attributes.items() if item[0] not in naming))
        return self._known.setdefault(key, NodeClass(naming))


class Node:
    __slots__ = (
        "allocations",
        "attributes",
        "block",
        "capacity",
        "exclusive",
        "free",
        "holds",
        "id",
        "kind",
        "load_terms",
        "permanent",
        "rank",
        "room",
        "schedulable",
        "taints",
        "unlimited",
    )

    attributes: Mapping[str, str]
    taints: tuple[Taint, ...]
    kind: NodeClass
    rank: tuple[float, str, Node]
    load_terms: tuple[tuple[str, float, int], ...]

    def __init__(self, node_id: str, *, unlimited: bool, schedulable: bool) -> None:
        self.id = node_id
        self.unlimited = unlimited
        self.schedulable = schedulable
        self.capacity: Resources = {}
        self.free: Resources = {}
        # What is free and not held. The same object as `free` while nothing is held.
        self.room = self.free
        self.holds: dict[Reservation, Resources] = {}
        # Used by foreign work and by work tied to this node, neither of which a reservation can wait out.
        self.permanent: Resources = {}
        self.allocations: dict[Ask, None] = {}  # foreign ones too
        self.exclusive: dict[str, dict[str, int]] = {}  # key -> scope -> holders
        self.block: Block | None = None

    def passes(self, filter: NodeFilter) -> bool:
        verdicts = self.kind.verdicts
        if (verdict := verdicts.get(filter)) is not None:
            return verdict
        verdict = filter.accepts_attributes(self.attributes) and not filter.untolerated(self.taints)
        if filter not in verdicts:
            if len(verdicts) >= _REMEMBERED_VERDICTS:
                verdicts.clear()
            verdicts[filter] = verdict if self.kind.naming_keys.isdisjoint(filter.keys()) else None
        return verdict

    def class_may_pass(self, filter: NodeFilter) -> bool:
        """False if every node of this one's class fails the filter."""
        return self.passes(filter) or self.kind.verdicts[filter] is None

    def allocated(self) -> Resources:
        return total_of(ask.shape.amounts for ask in self.allocations if not ask.foreign)

    def occupied(self) -> Resources:
        return total_of(ask.shape.amounts for ask in self.allocations if ask.foreign)

    def being_freed(self) -> Resources:
        return total_of(ask.shape.amounts for ask in self.allocations if ask.being_freed)
