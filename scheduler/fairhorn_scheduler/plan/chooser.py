"""What the packer asks of a chooser, and the search for the node that offers the least cost."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

from ..books.peer_check import Place
from ..model.ask import Ask
from ..model.census import Census
from ..model.node import Node
from ..model.reservation import Assignment
from ..model.resources import Room
from ..model.shape import Shape
from ..model.steps import Meter, Steps
from .trial import Trial

# After this many steps for one member, the best offer so far is taken.
_STEPS_FOR_THE_BEST = 50_000
_STEPS_BETWEEN_PAUSES = 100  # a pause passes through every caller, and costs as much as ranking a node
_order = itemgetter(0, 1)  # of a `Ranked`


class Offer(NamedTuple):
    """A node's terms for one ask. Each chooser has its own kind of cost."""

    cost: Any
    node: Node
    displaced: tuple[Ask, ...] = ()
    booked: Shape | None = None  # the shape with its devices there

    def assigned(self, ask: Ask) -> Assignment:
        differs = self.booked and (self.booked.booking or ask.shape.is_divisible)
        return Assignment(ask, self.node, self.booked if differs else None)


class Ranked(NamedTuple):
    cost: Any
    node_id: str
    node: Node


class Fleeting:
    """A ranking that holds for one member only, since placing that member moves whole domains."""

    def __init__(self, entries: Iterator[Ranked]) -> None:
        self._entries = entries

    def __iter__(self) -> Iterator[Ranked]:
        return self._entries


class Chooser(Protocol):
    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        """Every node that may make an offer, by a lower bound of its cost. One may come twice."""

    def most_room(self, trial: Trial, node: Node) -> Room:
        """An upper bound of the room that its offers could make on a node."""

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None: ...

    def total(self, costs: Sequence[Any]) -> Any:
        """What one or more offers cost together, so that domains can be compared."""


class _Shut:
    """Nodes that peer rules keep a shape off for the same reasons, so that they open and shut together."""

    def __init__(self) -> None:
        self.ranked: list[Ranked] = []  # a heap
        self.unranked: list[Node] = []


class Candidates:
    """Gives the best offer for one shape again and again, as members are added to a trial.

    A node is asked only when its lower bound comes to the top, so a gang costs as much as it has members.
    When a peer rule opens a domain, only its best node is asked again, and the next only if that one passed.
    """

    def __init__(
        self,
        trial: Trial,
        shape: Shape,
        chooser: Chooser,
        ranking: Iterable[Ranked],
        only: Collection[Node] | None,
    ) -> None:
        self._trial, self._shape, self._chooser = trial, shape, chooser
        self._only = only
        self._to_ask = trial.touched() if only is None else list(only)
        self._begin(ranking)

    def _begin(self, ranking: Iterable[Ranked]) -> None:
        self._good_for = self._trial.edits if isinstance(ranking, Fleeting) else None
        self._ranking = iter(ranking)
        self._upcoming: Ranked | None = next(self._ranking, None)
        self._heap: list[Ranked] = []
        self._offers: dict[Node, tuple[Offer | None, int]] = {}  # each with the trial's edits at the time
        self._loosenings = len(self._trial.peers.loosened)  # how many have been taken in
        self._numbers = count()
        self._shut: dict[tuple[Place, ...], _Shut] = {}
        self._shut_by: dict[Census, dict[str | None, dict[_Shut, None]]] = {}
        self._opened: list[tuple[Ranked, int, _Shut]] = []  # a heap of the best node of each

    def reconsider(self, nodes: Iterable[Node]) -> None:
        self._to_ask += [node for node in nodes if self._only is None or node in self._only]

    def best(self) -> Steps[Offer | None]:
        trial = self._trial
        if self._good_for not in (None, trial.edits):
            self._begin((yield from self._chooser.ranking(trial, self._shape)))
        heap = self._heap
        for shut in self._take_in_loosenings():
            while shut.unranked and self._ask(shut.unranked.pop()) is not shut:
                yield
            self._open(shut)
        while self._to_ask:
            self._ask(self._to_ask.pop())
            yield
        good_enough_at = trial.meter.steps + _STEPS_FOR_THE_BEST
        while True:
            upcoming, opened = self._upcoming, self._opened
            if opened and (not heap or opened[0][0] < heap[0]) and not (upcoming and upcoming < opened[0][0]):
                entry, _, shut = heappop(opened)
                if self._ask(entry.node, entry) is not shut:
                    self._open(shut)
            elif upcoming and (not heap or (upcoming < heap[0] and trial.meter.steps < good_enough_at)):
                self._upcoming = next(self._ranking, None)
                if upcoming.node not in self._offers:
                    self._ask(upcoming.node, upcoming)
            elif not heap:
                return None
            else:
                cost, _, node = entry = heappop(heap)
                offer, edits = self._offers[node]
                if offer is None or offer.cost != cost:
                    continue  # it has been asked again since
                if edits == trial.edits:
                    return offer
                self._ask(node, entry)
            yield

    def _ask(self, node: Node, bound: Ranked | None = None) -> _Shut | None:
        """Returns where the node is kept, if only a change in other nodes can make it offer."""
        trial, shape = self._trial, self._shape
        trial.meter.steps += 14 if shape.peers else 6
        offer = self._chooser.offer(trial, shape, node)
        self._offers[node] = offer, trial.edits
        if offer:
            heappush(self._heap, Ranked(offer.cost, node.id, node))
        if offer or not shape.peers:
            return None
        trial.meter.steps += 8
        places = tuple([each.place for each in trial.peers.objections(node, shape) if each.place])
        if not (places and node.suits(shape) and self._chooser.most_room(trial, node).fits(shape.amounts)):
            return None
        shut = self._shut.get(places) or self._shut.setdefault(places, _Shut())
        for census, domain in places:
            self._shut_by.setdefault(census, {}).setdefault(domain, {})[shut] = None
        if bound:
            heappush(shut.ranked, bound)
        else:
            shut.unranked.append(node)
        return shut

    def _take_in_loosenings(self) -> dict[_Shut, None]:
        loosened, found = self._trial.peers.loosened, dict[_Shut, None]()
        for census, domain in loosened[self._loosenings :] if self._shut_by else ():
            by_domain = self._shut_by.get(census, {})
            for each in list(by_domain) if domain is None else [domain]:
                found.update(by_domain.pop(each, {}))
        self._loosenings = len(loosened)
        return found

    def _open(self, shut: _Shut) -> None:
        if shut.ranked:
            heappush(self._opened, (heappop(shut.ranked), next(self._numbers), shut))


class _Ranking:
    def __init__(self, costs: dict[Node, Any], seen: int) -> None:
        self.costs = costs
        self.entries = sorted([Ranked(cost, node.id, node) for node, cost in costs.items()], key=_order)
        self.seen = seen  # how many of the changed nodes it has taken in
        self.revised: dict[Node, Any] = {}


class Rankings:
    """Rankings that took a pass over the nodes, kept for like jobs planned at the same moment."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._known: dict[Hashable, _Ranking] = {}
        self._changed: list[Node] = []

    def nodes_changed(self, nodes: Iterable[Node]) -> None:
        self._changed += nodes

    def revise(self, key: Hashable, node: Node, cost: Any) -> None:
        """A better bound is known. None means that the node will make no offer."""
        if (ranking := self._known.get(key)) and ranking.costs.get(node) != cost:
            ranking.revised[node] = cost

    def get(
        self, key: Hashable, nodes: Callable[[], Iterable[Node]], bound: Callable[[Node], Any]
    ) -> Steps[list[Ranked]]:
        ranking = self._known.get(key)
        if ranking is None:
            costs, meter = {}, self._meter
            pause_at = meter.steps + _STEPS_BETWEEN_PAUSES
            for node in nodes():
                meter.steps += 4
                if (cost := bound(node)) is not None:
                    costs[node] = cost
                if meter.steps >= pause_at:
                    yield
                    pause_at = meter.steps + _STEPS_BETWEEN_PAUSES
            ranking = self._known[key] = _Ranking(costs, len(self._changed))
        for node in dict.fromkeys(self._changed[ranking.seen :]):
            self._meter.steps += 4
            ranking.revised[node] = bound(node)
            yield
        ranking.seen = len(self._changed)
        if ranking.revised:
            # A copy, since an earlier caller may still be walking the old one.
            entries = ranking.entries = ranking.entries.copy()
            self._meter.steps += len(entries) // 128 + 4 * len(ranking.revised)
            for node, cost in ranking.revised.items():
                if (old := ranking.costs.pop(node, None)) is not None:
                    del entries[bisect_left(entries, (old, node.id), key=_order)]
                if cost is not None:
                    ranking.costs[node] = cost
                    insort(entries, Ranked(cost, node.id, node), key=_order)
            ranking.revised = {}
        return ranking.entries
