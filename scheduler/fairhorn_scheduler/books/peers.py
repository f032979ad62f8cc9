"""Keeps a census for each peer rule in use, and each ask's shape in step with the censuses that select it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import count as numbers
from operator import attrgetter
from typing import TYPE_CHECKING

from fairhorn_contract.constraints import Match, NodeFilter, Toleration, matches
from fairhorn_contract.preferences import NO_PREFERENCES

from ..model.ask import Ask
from ..model.census import ByDomain, Census, CensusKey, file_under
from ..model.node import Node
from ..model.reservation import Reservation
from ..model.resources import count
from ..model.shape import PeerRules, Shape, SpreadRule
from ..model.steps import Steps
from ..model.terms import Terms
from .facts import FactIndex

if TYPE_CHECKING:
    from .partition import Partition

_Label = tuple[str, str]
_STEPS_TO_READ_LABELS = 10


def rules_of(terms: Terms, census_for: Callable[[CensusKey], Census]) -> PeerRules:
    """All but `counted_in`."""
    constraints, preferences = terms.constraints, terms.preferences or NO_PREFERENCES
    preferred = [
        CensusKey("preference", rule.select, rule.over, weight=rule.weight) for rule in preferences.peers
    ]
    preferred += [CensusKey("preference", rule.select, rule.over) for rule in preferences.spread]
    spreads = []
    for rule in constraints.spread:
        eligible = NodeFilter(rule.nodes, constraints.tolerate if rule.honor_taints else (Toleration(),))
        census = census_for(CensusKey("spread", rule.select, rule.over, eligible))
        spreads.append(SpreadRule(census, rule.max_skew, rule.min_domains))
    return PeerRules(
        constraints.exclusive,
        tuple(
            tuple(census_for(CensusKey("affinity", rule.select, over)) for over in rule.over)
            for rule in constraints.affinity
        ),
        tuple(
            census_for(CensusKey("anti-affinity", rule.select, rule.over))
            for rule in constraints.anti_affinity
        ),
        tuple(spreads),
        tuple(map(census_for, dict.fromkeys(preferred))),
    )


class _Domains:
    """The eligible nodes in each domain, counted once for all the spread rules that agree on them."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes
        self.censuses: dict[Census, None] = {}


class Peers:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.censuses: dict[CensusKey, Census] = {}
        # New ones, which have yet to count the asks that came before them. Nothing is placed meanwhile.
        self.unfilled: dict[Census, None] = {}
        self._numbers = numbers()
        self._asks: FactIndex[Ask] = FactIndex(partition.all_asks, attrgetter("identity.labels"))
        # Those whose labels no rule has had to read yet. Most clusters never have one.
        self._unindexed: dict[Ask, None] = {}
        # Under None are the censuses that no single label narrows down.
        self._censuses_by_label: dict[_Label | None, dict[Census, None]] = {}
        self._domains: dict[tuple[str, NodeFilter], _Domains] = {}

    def enrol(self, ask: Ask) -> None:
        """Give its shape to an ask that the partition does not list yet. `discharge` undoes this."""
        constraints = ask.terms.constraints
        if (
            self.censuses
            or constraints.exclusive
            or constraints.affinity
            or constraints.anti_affinity
            or constraints.spread
            or ask.terms.preferences
        ):
            self._asks.add(ask)
            peers = rules_of(ask.terms, self._use)._replace(counted_in=self.selecting(ask.identity.labels))
            ask.shape = self._partition.shapes.with_peers(ask.terms.shape, peers)
        elif ask.terms.has_rules:
            self._unindexed[ask] = None

    def discharge(self, ask: Ask) -> None:
        if ask in self._unindexed:
            del self._unindexed[ask]
        else:
            self._asks.remove(ask)
        for census in ask.shape.peers.declared() if ask.shape.peers else ():
            census.users -= 1
            if not census.users:
                self._close(census)

    def selecting(self, labels: Mapping[str, str]) -> tuple[Census, ...]:
        candidates = set(self._censuses_by_label.get(None, ()))
        for label in labels.items():
            candidates.update(self._censuses_by_label.get(label, ()))
        found = [census for census in candidates if matches(census.key.select, labels)]
        return tuple(sorted(found, key=attrgetter("number")))

    def selected_by(self, select: Match) -> Steps[list[Ask]]:
        """Some may have gone or changed during a pause."""
        partition, asks, unindexed = self._partition, set[Ask](), dict(self._unindexed)
        for tests in select:
            yield
            asks |= (found := self._asks.matching([(tests,)]))
            is_broad = not any(test.op == "in" for test in tests)
            partition.meter.steps += 5 + len(found) // 2 + is_broad * len(tests) * partition.ask_count // 8
        for ask in unindexed:  # a question must leave the index as it is
            yield
            partition.meter.steps += _STEPS_TO_READ_LABELS
            if matches(select, ask.identity.labels):
                asks.add(ask)
            else:
                asks.discard(ask)
        return sorted(asks, key=attrgetter("number"))

    def count(self, ask: Ask, peers: PeerRules, node: Node, step: int) -> None:
        """Count an allocation in (1) or out (-1)."""
        if peers.exclusive:
            others = tuple(each for each in node.key_holders if each is not ask)
            node.key_holders = (*others, ask) if step > 0 else others
        changed = self._partition.changes.census_changed
        for census in peers.counted_in:
            if census.count_selected(ask, node, step):
                changed(census)
        for census in peers.mutual():
            if census.count_declarer(ask, node, step):
                changed(census)

    def count_node(self, node: Node, step: int) -> None:
        """Count a node and its allocations in or out, around a change of its attributes too."""
        for (over, eligible), domains in self._domains.items():
            domain = node.attributes.get(over)
            if (
                domain is not None
                and node.passes(eligible)
                and count(domains.sizes, domain, step) in (0, step)
            ):
                for census in domains.censuses:
                    self._partition.changes.census_changed(census)
        for ask in node.allocations:
            if ask.shape.peers:
                self.count(ask, ask.shape.peers, node, step)

    def mark(self, reservation: Reservation) -> None:
        """List a reservation in the domains that its assignments need kept clear, and in no others."""
        for census, by_domain, domain in reservation.marks:
            file_under(by_domain, domain, reservation, -1)
            self._partition.changes.census_changed(census)
        reservation.marks = list(self._marks_of(reservation))
        for _, by_domain, domain in reservation.marks:
            file_under(by_domain, domain, reservation, 1)

    def fill(self, reshape: Callable[[Ask, Shape], None]) -> Steps[None]:
        """Have the new censuses count what they select. One rule can select every ask in the partition."""
        partition = self._partition
        while self.unfilled:
            if self._unindexed:
                self._asks.add(self._unindexed.popitem()[0])
                partition.meter.steps += _STEPS_TO_READ_LABELS
                yield
                continue
            census = next(iter(self.unfilled))
            shapes: dict[Shape, Shape] = {}
            judged, is_selected = None, False
            asks = yield from self.selected_by(census.key.select)
            for ask in asks:
                yield
                partition.meter.steps += 3
                old, peers = ask.shape, ask.shape.peers or PeerRules()
                if not census.users:
                    break
                if ask.identity is not judged:  # its labels may have changed during a pause
                    judged = ask.identity
                    is_selected = matches(census.key.select, judged.labels)
                    partition.meter.steps += len(census.key.select)
                if census in peers.counted_in or not (is_selected and partition.lists(ask)):
                    continue
                if old not in shapes:
                    counted_in = (*(each for each in peers.counted_in if each.users), census)
                    in_order = tuple(sorted(counted_in, key=attrgetter("number")))
                    shapes[old] = partition.shapes.with_peers(old, peers._replace(counted_in=in_order))
                reshape(ask, shapes[old])
                if ask.node:
                    census.count_selected(ask, ask.node, 1)
            for reservation in dict.fromkeys(ask.reservation for ask in asks if ask.reservation):
                self.mark(reservation)
            self.unfilled.pop(census, None)
            partition.changes.census_changed(census)

    def domain_sizes(self, key: CensusKey) -> dict[str, int]:
        if key.eligible is None:
            return {}
        if known := self._domains.get((key.over, key.eligible)):
            return known.sizes
        nodes = self._partition.attributes.passing(key.eligible)
        return dict(Counter([node.attributes[key.over] for node in nodes if key.over in node.attributes]))

    @staticmethod
    def _marks_of(reservation: Reservation) -> Iterator[tuple[Census, ByDomain[Reservation], str]]:
        for ask, node, _ in reservation.assignments:
            if peers := ask.shape.peers:
                apart = [
                    (each, each.reserved_selected)
                    for each in peers.counted_in
                    if each.role == "anti-affinity"
                ]
                # For spread too, since each newcomer to the domain would add to the skew there.
                declared = (*peers.anti_affinity, *(rule.census for rule in peers.spread))
                for census, by_domain in (*apart, *((each, each.reserved_declarers) for each in declared)):
                    if (domain := census.domain_of(node)) is not None:
                        yield census, by_domain, domain

    def _use(self, key: CensusKey) -> Census:
        census = self.censuses.get(key) or self._open(key)
        census.users += 1
        return census

    def _open(self, key: CensusKey) -> Census:
        census = self.censuses[key] = Census(key, next(self._numbers), self.domain_sizes(key))
        if key.eligible is not None:
            self._domains.setdefault((key.over, key.eligible), _Domains(census.domains)).censuses[census] = (
                None
            )
        census.label_entries = list(dict.fromkeys(self._narrowest_labels(key.select)))
        for label in census.label_entries:
            self._censuses_by_label.setdefault(label, {})[census] = None
        self.unfilled[census] = None
        self._partition.changes.any = True
        return census

    def _close(self, census: Census) -> None:
        key = census.key
        del self.censuses[key]
        self.unfilled.pop(census, None)
        if key.eligible is not None:
            sharing = self._domains[key.over, key.eligible].censuses
            del sharing[census]
            if not sharing:
                del self._domains[key.over, key.eligible]
        for label in census.label_entries:
            censuses = self._censuses_by_label[label]
            del censuses[census]
            if not censuses:
                del self._censuses_by_label[label]

    def _narrowest_labels(self, select: Match) -> Iterator[_Label | None]:
        """Labels of which whatever `select` matches has at least one."""

        def breadth(labels: list[_Label]) -> int:
            return sum(len(self._asks.having(*label)) for label in labels)

        for tests in select:
            choices = [
                [(test.key, value) for value in sorted(test.values)] for test in tests if test.op == "in"
            ]
            if choices:
                yield from min(choices, key=breadth)
            else:
                yield None
