"""The one check of the constraints that depend on other allocations."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from ..model.ask import Ask
from ..model.census import Census
from ..model.node import Node
from ..model.reservation import Reservation
from ..model.resources import count
from ..model.shape import PeerRules, Shape

Rule = Literal["exclusive", "affinity", "anti-affinity", "spread"]
Place = tuple[Census, str | None]  # a domain of a census; with None, every one


class Objection(NamedTuple):
    """A rule that keeps a shape off a node until `excess` of these allocations are gone."""

    rule: Rule
    allocations: Collection[Ask] = ()  # some may be supposed gone already
    excess: int = 1
    place: Place | None = None  # all of which it shuts; None if it is about this node alone


class PeerCheck:
    """Reads the censuses, with any asks that are supposed in or out laid over them."""

    def __init__(self) -> None:
        self._gone: set[Ask] = set()
        self._key_holders: dict[Node, tuple[Shape, ...]] = {}
        self._selected: dict[tuple[Census, str], int] = {}
        self._declarers: dict[tuple[Census, str], int] = {}
        self._domains_in_use: dict[Census, int] = {}
        self._levels: dict[Census, dict[int, int]] = {}
        self.loosened: list[Place] = []  # where suppositions have opened nodes other than their own

    def fork(self) -> PeerCheck:
        fork = PeerCheck()
        fork._gone, fork._key_holders = self._gone.copy(), self._key_holders.copy()
        fork._selected, fork._declarers = self._selected.copy(), self._declarers.copy()
        fork._domains_in_use = self._domains_in_use.copy()
        fork._levels = {census: levels.copy() for census, levels in self._levels.items()}
        return fork

    def suppose_placed(self, shape: Shape, node: Node) -> None:
        if peers := shape.peers:
            if shape.keys:
                self._key_holders[node] = (*self._key_holders.get(node, ()), shape)
            self._count(peers.counted_in, peers.mutual(), node, 1)

    def suppose_gone(self, ask: Ask, node: Node, censuses: Collection[Census]) -> None:
        """Only `censuses` are told. They are asked whom they count, so they may be a dry run's own."""
        self._gone.add(ask)
        selecting = [
            each for each in censuses if ask in each.selected.get(node.attributes.get(each.over, ""), ())
        ]
        declared = [
            each for each in censuses if ask in each.declarers.get(node.attributes.get(each.over, ""), ())
        ]
        self._count(selecting, declared, node, -1)

    def is_gone(self, ask: Ask) -> bool:
        return ask in self._gone

    def allows(self, node: Node, shape: Shape) -> bool:
        return shape.peers is None or node.unlimited or next(self.objections(node, shape), None) is None

    def objections(self, node: Node, shape: Shape) -> Iterator[Objection]:
        peers = shape.peers
        if peers is None or node.unlimited:
            return
        if shape.keys:
            if any(map(shape.clashes_with, self._key_holders.get(node, ()))):
                yield Objection("exclusive")
            for ask in node.key_holders:
                if ask not in self._gone and shape.clashes_with(ask.shape):
                    yield Objection("exclusive", (ask,))
        attributes = node.attributes
        for census in peers.anti_affinity:
            if (domain := attributes.get(census.over)) is not None and (
                there := self.selected(census, domain)
            ):
                yield Objection("anti-affinity", census.selected.get(domain, ()), there, (census, domain))
        for census in peers.counted_in:
            domain = attributes.get(census.over) if census.role == "anti-affinity" else None
            if domain is not None and (there := self.declarers(census, domain)):
                yield Objection("anti-affinity", census.declarers.get(domain, ()), there, (census, domain))
        if peers.affinity and (place := self._too_far(node, peers)):
            yield Objection("affinity", place=place)
        for census, max_skew, min_domains in peers.spread:
            if (domain := attributes.get(census.over)) is None:
                yield Objection("spread")
                continue
            lowest = self._lowest(census) if len(census.domains) >= min_domains else 0
            excess = self.selected(census, domain) + (census in peers.counted_in) - lowest - max_skew
            if excess > 0:
                yield Objection("spread", census.selected.get(domain, ()), excess, (census, domain))

    def selected(self, census: Census, domain: str) -> int:
        there = len(census.selected.get(domain, ()))
        return there + self._selected.get((census, domain), 0) if self._selected else there

    def declarers(self, census: Census, domain: str) -> int:
        there = len(census.declarers.get(domain, ()))
        return there + self._declarers.get((census, domain), 0) if self._declarers else there

    def selects_none(self, census: Census) -> bool:
        return len(census.selected) + self._domains_in_use.get(census, 0) <= 0

    def _too_far(self, node: Node, peers: PeerRules) -> Place | None:
        for rule in peers.affinity:
            is_first = rule[0] in peers.counted_in and all(map(self.selects_none, rule))
            for census in rule:
                domain = node.attributes.get(census.over)
                if domain is None or not (is_first or self.selected(census, domain)):
                    return census, domain
        return None

    def _lowest(self, census: Census) -> int:
        levels = self._levels.get(census)
        if levels is None:
            return census.lowest()
        in_use = len(census.selected) + self._domains_in_use.get(census, 0)
        return min(levels, default=0) if in_use >= len(census.domains) else 0

    def _count(
        self, selecting: Collection[Census], declared: Collection[Census], node: Node, step: int
    ) -> None:
        for census in declared:
            if (domain := census.domain_of(node)) is not None:
                count(self._declarers, (census, domain), step)
                if step < 0:
                    self.loosened.append((census, domain))
        for census in selecting:
            if (domain := census.domain_of(node)) is None:
                continue
            before, lowest = self.selected(census, domain), self._lowest(census)
            count(self._selected, (census, domain), step)
            if not (before and before + step):
                count(self._domains_in_use, census, step)
            if census.role == "spread":
                levels = self._levels.setdefault(census, census.levels.copy())
                for level, change in ((before, -1), (before + step, 1)):
                    if level:
                        count(levels, level, change)
            if self._lowest(census) > lowest or (census.role == "affinity" and self.selects_none(census)):
                self.loosened.append((census, None))
            elif step < 0 or (census.role == "affinity" and not before):
                self.loosened.append((census, domain))


AS_IT_IS = PeerCheck()


def reserved_against(node: Node, shape: Shape) -> Iterator[Reservation]:
    """The reservations whose work the shape would shut out, if it were placed on the node."""
    peers = shape.peers
    if peers is None:
        return
    for held in node.holds if shape.keys else ():
        if any(shape.clashes_with(ask.shape) for ask in held.nodes[node]):
            yield held
    for census in peers.anti_affinity:
        if census.reserved_selected and (domain := node.attributes.get(census.over)) is not None:
            yield from census.reserved_selected.get(domain, ())
    for census in peers.counted_in:
        if census.reserved_declarers and (domain := census.domain_of(node)) is not None:
            yield from census.reserved_declarers.get(domain, ())
