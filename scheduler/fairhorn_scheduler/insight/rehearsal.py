"""Peer rules for asks that are only imagined.

Enrolling an ask for real reshapes the waiting asks that its rules select, which wakes their lanes.
Here a new rule gets a census that the partition never learns of.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fairhorn_contract.constraints import matches

from ..state.ask import Ask, Terms
from ..state.census import Census, CensusKey
from ..state.partition import Partition
from ..state.shape import PeerRules, Shape
from ..state.topology import Topology


class _Rehearsal(Topology):
    """Its own censuses are those that the partition lacks."""

    def shapes_for(self, kinds: Sequence[Terms]) -> list[Shape]:
        partition = self._partition
        declared = [self._declare(terms.constraints) for terms in kinds]
        censuses = [*partition.topology.censuses.values(), *self.censuses.values()]
        shapes = []
        for terms, rules in zip(kinds, declared, strict=True):
            peers = rules._replace(counted_in=_selecting(censuses, terms))
            shapes.append(partition.shapes.with_peers(terms.shape, peers) if any(peers) else terms.shape)
        return shapes

    def _use(self, key: CensusKey) -> Census:
        census = self._partition.topology.censuses.get(key) or self.censuses.get(key)
        if census is None:
            census = self.censuses[key] = Census(key, next(self._numbers))
            for node in self._partition.nodes.values() if key.role == "spread" else ():
                census.count_node(node, 1)
        return census


def _selecting(censuses: Sequence[Census], terms: Terms) -> tuple[Census, ...]:
    return tuple(census for census in censuses if matches(census.key.select, terms.constraints.labels))


@contextmanager
def rehearsing(partition: Partition, kinds: Sequence[Terms]) -> Iterator[list[Shape]]:
    """Gives the shapes that asks with these terms would have if they were submitted together."""
    rehearsal = _Rehearsal(partition)
    shapes = rehearsal.shapes_for(kinds)
    private = list(rehearsal.censuses.values())
    originals: dict[Ask, Shape] = {}
    selections: dict[int, tuple[Census, ...]] = {}  # by the identity of the constraints
    try:
        for ask in partition.all_asks() if private else ():
            if not (ask.node or ask.reservation) or ask in originals:
                continue
            key = id(ask.terms.constraints)
            if key not in selections:
                selections[key] = _selecting(private, ask.terms)
            if selecting := selections[key]:
                # So that supposing it evicted, or placed where it has a claim, reaches these censuses too.
                peers = ask.shape.peers or PeerRules()
                originals[ask] = ask.shape
                ask.shape = replace(ask.shape, peers=peers._replace(counted_in=peers.counted_in + selecting))
                if ask.node:
                    for census in selecting:
                        census.count_selected(ask.node, 1)
        yield shapes
    finally:
        for ask, shape in originals.items():
            ask.shape = shape
