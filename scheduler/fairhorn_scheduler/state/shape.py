"""A shape is all that decides where an ask fits. Like asks share one, so it is judged once for all."""

from __future__ import annotations

from dataclasses import dataclass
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
    # Stands in for the labels: asks whose labels differ in ways that nobody selects on stay alike.
    counted_in: tuple[Census, ...] = ()

    def declared(self) -> list[Census]:
        together = [census for rule in self.affinity for census in rule]
        return [*together, *self.anti_affinity, *(rule.census for rule in self.spread)]

    def watched(self) -> list[Census]:
        """The censuses whose change can open a node to this shape."""
        return [*self.declared(), *(census for census in self.counted_in if census.role == "anti-affinity")]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Shape:
    amounts: Amounts
    filter: NodeFilter
    required_node: str
    peers: PeerRules | None

    def without_peers(self) -> Shape:
        """For a passing check only: the result is not interned."""
        return Shape(self.amounts, self.filter, self.required_node, None) if self.peers else self


class Shapes:
    """Interns shapes, so that they compare and hash by identity."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def get(self, amounts: Amounts, filter: NodeFilter, required_node: str, peers: PeerRules | None) -> Shape:
        key = (amounts, filter, required_node, peers)
        shape = self._known.get(key)
        if shape is None:
            shape = self._known[key] = Shape(*key)
        return shape

    def with_peers(self, shape: Shape, peers: PeerRules | None) -> Shape:
        return self.get(shape.amounts, shape.filter, shape.required_node, peers)
