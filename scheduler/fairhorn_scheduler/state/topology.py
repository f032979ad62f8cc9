"""The constraints that depend on other allocations: exclusive keys, affinity, anti-affinity and spread."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count as numbers
from typing import TYPE_CHECKING, Literal

from fairhorn_contract.constraints import Constraints, Match, NodeFilter, Toleration, matches

from .census import Census, CensusKey, count
from .shape import PeerRules, Shape, SpreadRule

if TYPE_CHECKING:
    from .ask import Ask
    from .node import Node
    from .partition import Partition

Objection = Literal["exclusive", "affinity", "anti-affinity", "spread"]
_Label = tuple[str, str]


def admits(node: Node, shape: Shape) -> bool:
    """The one check of a shape's constraints against a node. Room is a separate matter."""
    if node.unlimited:
        return True
    return node.passes(shape.filter) and (shape.peers is None or objection(node, shape.peers) is None)


def objection(node: Node, peers: PeerRules) -> Objection | None:
    for wanted in peers.exclusive:
        scopes = node.exclusive.get(wanted.key)
        if scopes and (not wanted.scope or "" in scopes or wanted.scope in scopes):
            return "exclusive"
    attributes = node.attributes
    for census in peers.anti_affinity:
        if attributes.get(census.over) in census.selected:
            return "anti-affinity"
    for census in peers.counted_in:
        if attributes.get(census.over) in census.declarers:
            return "anti-affinity"
    for rule in peers.affinity:
        is_first = rule[0] in peers.counted_in and not any(census.selected for census in rule)
        for census in rule:
            domain = attributes.get(census.over)
            if domain is None or not (is_first or domain in census.selected):
                return "affinity"
    for census, max_skew, min_domains in peers.spread:
        domain = attributes.get(census.over)
        if domain is None:
            return "spread"
        lowest = census.lowest() if len(census.domains) >= min_domains else 0
        if census.selected.get(domain, 0) + (census in peers.counted_in) - lowest > max_skew:
            return "spread"
    return None


def miss_key(shape: Shape) -> Hashable:
    """Names a shape for as long as every node that refused it, and has not changed, still would."""
    return shape, sum(census.generation for census in shape.peers.watched()) if shape.peers else 0


class Topology:
    """Keeps a census for each rule in use, and each ask's shape in step with the censuses that select it."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.censuses: dict[CensusKey, Census] = {}
        self._numbers = numbers()
        self._asks_by_label: dict[_Label, dict[Ask, None]] = {}
        # Under None are the censuses that no single label narrows down.
        self._censuses_by_label: dict[_Label | None, dict[Census, None]] = {}

    def enrol(self, ask: Ask) -> None:
        """Give its shape to an ask that the partition does not list yet. `discharge` undoes this."""
        constraints = ask.terms.constraints
        declared = self._declare(constraints)
        labels = constraints.labels
        candidates = set(self._censuses_by_label.get(None, ()))
        for label in labels.items():
            self._asks_by_label.setdefault(label, {})[ask] = None
            candidates.update(self._censuses_by_label.get(label, ()))
        counted_in = [census for census in candidates if matches(census.key.select, labels)]
        peers = declared._replace(counted_in=tuple(sorted(counted_in, key=lambda census: census.number)))
        ask.shape = (
            self._partition.shapes.with_peers(ask.terms.shape, peers) if any(peers) else ask.terms.shape
        )

    def discharge(self, ask: Ask) -> None:
        for label in ask.terms.constraints.labels.items():
            asks = self._asks_by_label[label]
            del asks[ask]
            if not asks:
                del self._asks_by_label[label]
        for census in ask.shape.peers.declared() if ask.shape.peers else ():
            census.users -= 1
            if not census.users:
                self._close(census)

    def count(self, node: Node, peers: PeerRules, step: int, *, trial: bool = False) -> None:
        """Count an allocation in or out. A trial is undone before anything else runs, so it wakes nothing."""
        for held in peers.exclusive:
            scopes = node.exclusive.setdefault(held.key, {})
            count(scopes, held.scope, step)
            if not scopes:
                del node.exclusive[held.key]
        looser = [census for census in peers.counted_in if census.count_selected(node, step)]
        looser += [census for census in peers.anti_affinity if census.count_declarer(node, step)]
        self._loosen(looser, trial)
        if trial and peers.exclusive:
            self._partition.index.update(node)  # so that it forgets the shapes that the node refused

    def suppose(self, node: Node, shape: Shape, step: int) -> None:
        """Count an allocation in or out on trial. The caller undoes it."""
        if shape.peers:
            self.count(node, shape.peers, step, trial=True)

    @contextmanager
    def supposing(self, steps: Sequence[tuple[Node, Shape, int]]) -> Iterator[None]:
        for node, shape, step in steps:
            self.suppose(node, shape, step)
        try:
            yield
        finally:
            for node, shape, step in reversed(steps):
                self.suppose(node, shape, -step)

    def count_node(self, node: Node, step: int) -> None:
        """Count a node and its allocations in or out, around a change of its attributes too."""
        spreads = [census for census in self.censuses.values() if census.role == "spread"]
        self._loosen([census for census in spreads if census.count_node(node, step)], trial=False)
        for ask in node.allocations:
            if ask.shape.peers:
                self.count(node, ask.shape.peers, step)

    def _loosen(self, censuses: list[Census], trial: bool) -> None:
        for census in censuses:
            census.generation += 1
            if not trial:
                self._partition.changes.loosen(census)

    def _declare(self, constraints: Constraints) -> PeerRules:
        use = self._use
        spreads = []
        for rule in constraints.spread:
            eligible = NodeFilter(rule.nodes, constraints.tolerate if rule.honor_taints else (Toleration(),))
            census = use(CensusKey("spread", rule.select, rule.over, eligible))
            spreads.append(SpreadRule(census, rule.max_skew, rule.min_domains))
        return PeerRules(
            constraints.exclusive,
            tuple(
                tuple(use(CensusKey("affinity", rule.select, over)) for over in rule.over)
                for rule in constraints.affinity
            ),
            tuple(
                use(CensusKey("anti-affinity", rule.select, rule.over)) for rule in constraints.anti_affinity
            ),
            tuple(spreads),
        )

    def _use(self, key: CensusKey) -> Census:
        census = self.censuses.get(key) or self._open(key)
        census.users += 1
        return census

    def _open(self, key: CensusKey) -> Census:
        census = self.censuses[key] = Census(key, next(self._numbers))
        census.label_entries = list(dict.fromkeys(self._narrowest_labels(key.select)))
        for label in census.label_entries:
            self._censuses_by_label.setdefault(label, {})[census] = None
        if key.role == "spread":
            for node in self._partition.nodes.values():
                census.count_node(node, 1)
        for ask in self._asks_with(census.label_entries):
            if matches(key.select, ask.terms.constraints.labels):
                peers = ask.shape.peers or PeerRules()
                peers = peers._replace(
                    counted_in=(*(each for each in peers.counted_in if each.users), census)
                )
                self._partition.reshape(ask, self._partition.shapes.with_peers(ask.shape, peers))
                if ask.node:
                    census.count_selected(ask.node, 1)
        return census

    def _close(self, census: Census) -> None:
        del self.censuses[census.key]
        for label in census.label_entries:
            censuses = self._censuses_by_label[label]
            del censuses[census]
            if not censuses:
                del self._censuses_by_label[label]

    def _narrowest_labels(self, select: Match) -> Iterator[_Label | None]:
        """Labels of which whatever `select` matches has at least one."""
        for alternative in select:
            choices = [
                [(test.key, v) for v in sorted(test.values)] for test in alternative if test.op == "in"
            ]
            if choices:
                yield from min(choices, key=lambda ls: sum(len(self._asks_by_label.get(x, ())) for x in ls))
            else:
                yield None

    def _asks_with(self, labels: list[_Label | None]) -> Iterable[Ask]:
        if None in labels:
            return list(self._partition.all_asks())
        return {ask: None for label in labels if label for ask in self._asks_by_label.get(label, ())}
