"""A shape is all that decides where an ask fits. Like asks share one, so it is judged once for all."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from fairhorn_contract.constraints import Exclusive, NodeFilter

from .resources import Amounts

if TYPE_CHECKING:
    from .census import Census


class SpreadRule(NamedTuple):
    census: Census
    max_skew: int
    min_domains: int


class PeerRules(NamedTuple):
    """How a shape relates to other allocations."""

    exclusive: tuple[Exclusive, ...] = ()
    affinity: tuple[tuple[Census, ...], ...] = ()
    anti_affinity: tuple[Census, ...] = ()
    spread: tuple[SpreadRule, ...] = ()
    preferred: tuple[Census, ...] = ()  # these rule out no node
    # Stands in for the labels: asks whose labels differ in ways that nobody selects on stay alike.
    counted_in: tuple[Census, ...] = ()

    def required(self) -> list[Census]:
        together = [census for rule in self.affinity for census in rule]
        return [*together, *self.anti_affinity, *(rule.census for rule in self.spread)]

    def declared(self) -> list[Census]:
        return [*self.required(), *self.preferred]

    def mutual(self) -> tuple[Census, ...]:
        """The rules that bear on those that they select, as well as on the ask that declares them."""
        return (*self.anti_affinity, *self.preferred) if self.preferred else self.anti_affinity

    def watched(self) -> list[Census]:
        """The censuses whose change can open a node to this shape."""
        return [
            *self.required(),
            *(each for each in self.counted_in if each.role in ("anti-affinity", "spread")),
        ]


class Shape:
    __slots__ = ("__weakref__", "_plain", "amounts", "filter", "keys", "peers", "required_node")

    def __init__(
        self,
        amounts: Amounts,
        filter: NodeFilter,
        required_node: str,
        peers: PeerRules | None = None,
        plain: Shape | None = None,
    ) -> None:
        self.amounts = amounts
        self.filter = filter
        self.required_node = required_node
        self.peers = peers
        self._plain = plain
        self.keys: dict[str, set[str]] = {}  # the scopes of each exclusive key
        for each in peers.exclusive if peers else ():
            self.keys.setdefault(each.key, set()).add(each.scope)

    @property
    def plain(self) -> Shape:
        """The same without regard to other allocations."""
        return self._plain or self

    @property
    def depends_on_order(self) -> bool:
        """Whether placing another ask can open a node to it."""
        return bool(self.peers and (self.peers.affinity or self.peers.spread))

    def clashes_with(self, other: Shape) -> bool:
        """Whether the two need an exclusive key in scopes that overlap. The empty scope overlaps all."""
        for key in self.keys.keys() & other.keys.keys():
            mine, theirs = self.keys[key], other.keys[key]
            if "" in mine or "" in theirs or not mine.isdisjoint(theirs):
                return True
        return False


class Shapes:
    """Interns shapes, so that they compare and hash by identity."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def plain(self, amounts: Amounts, filter: NodeFilter, required_node: str) -> Shape:
        key = (amounts, filter, required_node)
        return self._known.get(key) or self._known.setdefault(key, Shape(*key))

    def with_peers(self, shape: Shape, peers: PeerRules) -> Shape:
        plain = shape.plain
        if not any(peers):
            return plain
        return self._known.get((plain, peers)) or self._known.setdefault(
            (plain, peers), Shape(plain.amounts, plain.filter, plain.required_node, peers, plain)
        )
