"""The allocations that one peer rule or preference selects, by topology domain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from fairhorn_contract.constraints import Match, NodeFilter

from .resources import count

if TYPE_CHECKING:
    from .ask import Ask
    from .node import Node
    from .reservation import Reservation

Role = Literal["affinity", "anti-affinity", "spread", "preference"]
_Item = TypeVar("_Item")
ByDomain = dict[str, dict[_Item, None]]


def file_under(by_domain: ByDomain[_Item], domain: str, item: _Item, step: int) -> int:
    """Put an item in a domain (1) or take it out (-1). Returns how many the domain then has."""
    items = by_domain.setdefault(domain, {})
    if step > 0:
        items[item] = None
    else:
        items.pop(item, None)
    if not items:
        del by_domain[domain]
    return len(items)


class CensusKey(NamedTuple):
    role: Role
    select: Match
    over: str
    eligible: NodeFilter | None = None  # the nodes that count; None is all
    weight: int | None = None  # of a preference; None if it is for spreading


class Census:
    def __init__(self, key: CensusKey, number: int, domains: dict[str, int]) -> None:
        self.key = key
        self.role = key.role
        self.over = key.over
        self.number = number
        self.users = 0  # asks that declare this rule
        self.label_entries: list[tuple[str, str] | None] = []
        self.selected: ByDomain[Ask] = {}
        self.declarers: ByDomain[Ask] = {}  # anti-affinity and weights work both ways
        # The same for work that has reserved a node, which newcomers must not shut out.
        self.reserved_selected: ByDomain[Reservation] = {}
        self.reserved_declarers: ByDomain[Reservation] = {}
        # For spread: the eligible nodes in each domain, and how many domains have each count above zero.
        self.domains = domains
        self.levels: dict[int, int] = {}
        # Goes up whenever a node that the rule refused may now pass.
        self.generation = 0

    def domain_of(self, node: Node) -> str | None:
        if self.key.eligible is None or node.passes(self.key.eligible):
            return node.attributes.get(self.over)
        return None

    def lowest(self) -> int:
        """How many selected allocations the emptiest domain has."""
        return min(self.levels, default=0) if len(self.selected) >= len(self.domains) else 0

    def count_selected(self, ask: Ask, node: Node, step: int) -> bool:
        """Returns whether the rule got looser."""
        domain = self.domain_of(node)
        if domain is None:
            return False
        if self.role != "spread":
            after = file_under(self.selected, domain, ask, step)
            return self.role != "preference" and (
                after == 0 or (self.role == "affinity" and after == step == 1)
            )
        lowest = self.lowest()
        after = file_under(self.selected, domain, ask, step)
        for level, change in ((after - step, -1), (after, 1)):
            if level:
                count(self.levels, level, change)
        return step < 0 or self.lowest() > lowest

    def count_declarer(self, ask: Ask, node: Node, step: int) -> bool:
        domain = self.domain_of(node)
        is_emptied = domain is not None and file_under(self.declarers, domain, ask, step) == 0
        return is_emptied and self.role != "preference"
