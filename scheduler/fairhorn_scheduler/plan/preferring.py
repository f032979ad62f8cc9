"""The chooser for work with soft preferences: of the room that is free now, what it likes best.

Nodes are not all scored. They fall into classes that the attributes make equally good, and the node index
gives each class in order. Only rules over small domains, such as hosts, are judged node by node.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from heapq import heappop, heappush, merge
from math import inf
from typing import NamedTuple

from fairhorn_contract.constraints import NodeFilter
from fairhorn_contract.preferences import NO_PREFERENCES, Preferences

from ..books.node_index import LOAD_OF_A_SOFT_TAINT
from ..books.partition import Partition
from ..model.ask import Ask
from ..model.census import Census
from ..model.node import Node
from ..model.resources import Room
from ..model.shape import Shape
from ..model.steps import Steps
from .chooser import Fleeting, Offer, Ranked
from .free_now import FreeNow, Load, Whose
from .trial import Trial

_FEW_DOMAINS = 16  # such as zones, each of which then gets classes of its own


class Dislike(NamedTuple):
    """Each part counts only where those before it are equal."""

    soft_taints: int
    weight: float
    crowding: float


def has_preferences(partition: Partition, ask: Ask) -> bool:
    """Its own, or those of placed work that selects it. The node order alone avoids soft taints."""
    own, peers = ask.terms.preferences, ask.shape.peers
    if own and (own.nodes or own.peers or own.spread or (own.tolerate and partition.attributes.soft_tainted)):
        return True
    return peers is not None and any(each.key.weight and each.declarers for each in peers.counted_in)


class Preferring:
    def __init__(self, trial: Trial, asks: Iterable[Ask]) -> None:
        self._free = FreeNow(trial)
        self._tastes: dict[Shape, _Taste] = {}
        for ask in asks:
            if ask.shape not in self._tastes:
                self._tastes[ask.shape] = _Taste(trial, ask.shape, ask.terms.preferences or NO_PREFERENCES)

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        yield
        entries = self._ranked(trial, shape)
        return Fleeting(entries) if self._tastes[shape].pulls else entries

    def most_room(self, trial: Trial, node: Node) -> Room:
        return self._free.most_room(trial, node)

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        offer = self._free.offer(trial, shape, node)
        return offer and offer._replace(cost=self._tastes[shape].rank(trial, node, offer.cost).cost)

    def total(self, costs: Sequence[tuple[Whose, Dislike, float]]) -> Dislike:
        return Dislike(*map(sum, zip(*(dislike for _, dislike, _ in costs), strict=True)))

    def beyond_unheld(self, trial: Trial) -> list[list[Node]]:
        return self._free.beyond_unheld(trial)

    def _ranked(self, trial: Trial, shape: Shape) -> Iterator[Ranked]:
        taste = self._tastes[shape]

        def in_order(entries: Iterable[Ranked]) -> list[Ranked]:
            return sorted([taste.rank(trial, node, load) for load, _, node in entries])

        yield from in_order(self._free.own_nodes(trial, shape))
        yield from taste.unheld_nodes(trial)
        yield from in_order(self._free.borrowed_nodes(trial, shape))


class _Pull(NamedTuple):
    """What each of some allocations in a node's domain adds to the dislike of that node."""

    census: Census
    weight: int | None  # None adds to the crowding instead
    by_domain: Mapping[str, Mapping[Ask, None]]
    number_in: Callable[[Trial, Census, str], int]


def _selected(trial: Trial, census: Census, domain: str) -> int:
    return trial.peers.selected(census, domain)


def _declarers(trial: Trial, census: Census, domain: str) -> int:
    return trial.peers.declarers(census, domain)


class _Taste:
    """The preferences that bear on one shape."""

    def __init__(self, trial: Trial, shape: Shape, preferences: Preferences) -> None:
        self._partition, self._shape, self._preferences = trial.partition, shape, preferences
        attributes, peers = trial.partition.attributes, shape.peers
        self._tolerant = NodeFilter(tolerate=preferences.tolerate)
        self._liked = [(attributes.matching(NodeFilter((r.match,))), r.weight) for r in preferences.nodes]
        self.pulls: list[_Pull] = []
        for each in peers.preferred if peers else ():
            self.pulls.append(_Pull(each, each.key.weight and -each.key.weight, each.selected, _selected))
        for each in peers.counted_in if peers else ():
            if each.key.weight:
                self.pulls.append(_Pull(each, -each.key.weight, each.declarers, _declarers))
        self._wide: list[_Pull] = []
        self._narrow: list[_Pull] = []
        for pull in self.pulls:
            is_wide = len(attributes.by_value(pull.census.over)) <= _FEW_DOMAINS
            (self._wide if is_wide else self._narrow).append(pull)

    def rank(self, trial: Trial, node: Node, load: Load) -> Ranked:
        dislike = self._dislike(trial, node, self.pulls)
        cost = load.whose, dislike, load.load - LOAD_OF_A_SOFT_TAINT * len(node.soft_taints)
        return Ranked(cost, node.id, node)

    def unheld_nodes(self, trial: Trial) -> Iterator[Ranked]:
        drawn = self._partition.index.with_room(self._shape, self._drawn_to(trial))
        return merge(sorted([self._unheld(trial, node) for node in drawn]), self._by_class(trial))

    def _by_class(self, trial: Trial) -> Iterator[Ranked]:
        """A class is looked into only once no node of another can be better."""
        weight, crowding = self._least_of_narrow()
        closed = []
        for nodes in self._classes():
            shared = self._dislike(trial, next(iter(nodes)), self._wide)
            closed.append((Dislike(shared[0], shared.weight + weight, shared.crowding + crowding), nodes))
        closed.sort(key=lambda each: each[0], reverse=True)
        opened: list[tuple[Ranked, Iterator[Ranked]]] = []
        while closed or opened:
            if closed and not (opened and opened[0][0].cost[1] < closed[-1][0]):
                entries = self._in_class(trial, *closed.pop())
            else:
                first, entries = heappop(opened)
                yield first
            if following := next(entries, None):
                heappush(opened, (following, entries))

    def _in_class(self, trial: Trial, least: Dislike, nodes: Set[Node]) -> Iterator[Ranked]:
        """A node that is better than the least is among those that it is drawn to, and is left out here."""
        shunned = [(each.census.over, each.by_domain) for each in self._narrow if self._can_avoid(each)]
        others = []
        for node in self._partition.index.with_room(self._shape, nodes):
            for over, by_domain in shunned:
                if node.attributes.get(over) in by_domain:
                    break
            else:
                if (entry := self._unheld(trial, node)).cost[1] == least:
                    yield entry
                    continue
            others.append(node)
        entries = [self._unheld(trial, node) for node in others]
        yield from sorted([entry for entry in entries if entry.cost[1] >= least])

    def _can_avoid(self, pull: _Pull) -> bool:
        """Whether it repels, and some domain has none of its allocations."""
        repels = pull.weight is None or pull.weight > 0
        return repels and len(pull.by_domain) < len(self._partition.attributes.by_value(pull.census.over))

    def _unheld(self, trial: Trial, node: Node) -> Ranked:
        return self.rank(trial, node, Load(Whose.NOBODYS, node.rank[0]))

    def _dislike(self, trial: Trial, node: Node, pulls: list[_Pull]) -> Dislike:
        trial.meter.steps += 3 + len(pulls) + len(self._liked) // 4
        weight: float = -sum([liking for nodes, liking in self._liked if node in nodes])
        crowding: float = 0
        for pull in pulls:
            domain = node.attributes.get(pull.census.over)
            if pull.weight is None:
                crowding += inf if domain is None else pull.number_in(trial, pull.census, domain)
            elif domain is not None:
                weight += pull.weight * pull.number_in(trial, pull.census, domain)
        soft_taints = len(self._tolerant.untolerated(node.soft_taints)) if node.soft_taints else 0
        return Dislike(soft_taints, weight, crowding)

    def _least_of_narrow(self) -> tuple[int, int]:
        """What the rules over small domains add to the weight and the crowding, at the least."""
        partition, weight, crowding = self._partition, 0, 0
        for pull in self._narrow:
            domains = partition.attributes.by_value(pull.census.over)
            if len(pull.by_domain) < len(domains):
                continue
            partition.meter.steps += len(domains) // 16
            fewest = min(map(len, pull.by_domain.values()))
            if pull.weight is None:
                crowding += fewest
            elif pull.weight > 0 and sum(map(len, domains.values())) == len(partition.nodes):
                weight += pull.weight * fewest
        return weight, crowding

    def _drawn_to(self, trial: Trial) -> Set[Node]:
        nodes: set[Node] = set()
        for pull in [each for each in self._narrow if each.weight and each.weight < 0]:
            over = pull.census.over
            for domain in (*pull.by_domain, *(node.attributes.get(over, "") for node in trial.added)):
                nodes.update(self._partition.attributes.having(over, domain))
        trial.meter.steps += len(nodes) // 4
        return nodes

    def _classes(self) -> list[Set[Node]]:
        attributes = self._partition.attributes
        overs = sorted({pull.census.over for pull in self._wide})

        def sets() -> Iterator[Set[Node]]:
            by_taints: dict[tuple[int, int], set[Node]] = {}
            for node in attributes.soft_tainted:
                counts = len(node.soft_taints), len(self._tolerant.untolerated(node.soft_taints))
                by_taints.setdefault(counts, set()).add(node)
            yield from by_taints.values()
            yield from (nodes for nodes, _ in self._liked)
            yield from (nodes for over in overs for nodes in attributes.by_value(over).values())

        return attributes.classes((self._preferences.nodes, self._tolerant, *overs), sets)
