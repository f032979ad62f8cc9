"""Counts, by topology domain, of the allocations that one affinity, anti-affinity or spread rule selects."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from fairhorn_contract.constraints import Match, NodeFilter

if TYPE_CHECKING:
    from .node import Node

Role = Literal["affinity", "anti-affinity", "spread"]
_Key = TypeVar("_Key", bound=Hashable)


def count(counts: dict[_Key, int], key: _Key, step: int) -> int:
    """Change a count that is dropped at zero, and return it."""
    value = counts[key] = counts.get(key, 0) + step
    if not value:
        del counts[key]
    return value


class CensusKey(NamedTuple):
    role: Role
    select: Match
    over: str
    eligible: NodeFilter | None = None  # the nodes that count; None is all


class Census:
    def __init__(self, key: CensusKey, number: int) -> None:
        self.key = key
        self.role = key.role
        self.over = key.over
        self.number = number
        self.users = 0  # asks that declare this rule
        self.label_entries: list[tuple[str, str] | None] = []
        self.selected: dict[str, int] = {}
        self.declarers: dict[str, int] = {}  # anti-affinity binds both ways
        self.domains: dict[str, int] = {}  # eligible nodes; kept for spread only
        self._domains_by_count: dict[int, int] = {}
        # Goes up whenever a node that the rule refused may now pass.
        self.generation = 0

    def domain_of(self, node: Node) -> str | None:
        if self.key.eligible is None or node.passes(self.key.eligible):
            return node.attributes.get(self.over)
        return None

    def lowest(self) -> int:
        """How many selected allocations the emptiest domain has."""
        return min(self._domains_by_count, default=0) if len(self.selected) >= len(self.domains) else 0

    def count_selected(self, node: Node, step: int) -> bool:
        """Returns whether the rule got looser."""
        domain = self.domain_of(node)
        if domain is None:
            return False
        if self.role != "spread":
            after = count(self.selected, domain, step)
            return after == 0 or (self.role == "affinity" and after == step == 1)
        lowest = self.lowest()
        after = count(self.selected, domain, step)
        for level, change in ((after - step, -1), (after, 1)):
            if level:
                count(self._domains_by_count, level, change)
        return step < 0 or self.lowest() > lowest

    def count_declarer(self, node: Node, step: int) -> bool:
        domain = self.domain_of(node)
        return domain is not None and count(self.declarers, domain, step) == 0

    def count_node(self, node: Node, step: int) -> bool:
        domain = self.domain_of(node)
        return domain is not None and count(self.domains, domain, step) in (0, step)
