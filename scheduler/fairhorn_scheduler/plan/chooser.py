"""What the packer asks of a chooser, and the search for the node that offers the least cost."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple, Protocol

from ..model.ask import Ask
from ..model.node import Node
from ..model.reservation import Assignment
from ..model.resources import Room
from ..model.shape import Shape
from ..model.steps import Meter, Steps
from .trial import Trial

# After this many steps for one member, the best offer so far is taken.
_STEPS_FOR_THE_BEST = 50_000


class Offer(NamedTuple):
    """A node's terms for one ask. Each chooser has its own kind of cost."""

    cost: Any
    node: Node
    displaced: tuple[Ask, ...] = ()
    booked: Shape | None = None  # the shape with its devices there

    def assigned(self, ask: Ask) -> Assignment:
        return Assignment(ask, self.node, self.booked if self.booked and self.booked.booking else None)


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


class Candidates:
    """Gives the best offer for one shape again and again, as members are added to a trial.

    A node is asked only when its lower bound comes to the top, so a gang costs as much as it has members.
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
        self._loosenings = self._trial.peers.loosenings
        self._refused: dict[Node, None] = {}

    def reconsider(self, nodes: Iterable[Node]) -> None:
        self._to_ask += [node for node in nodes if self._only is None or node in self._only]

    def best(self) -> Steps[Offer | None]:
        trial = self._trial
        if self._good_for not in (None, trial.edits):
            self._begin((yield from self._chooser.ranking(trial, self._shape)))
        heap = self._heap
        if self._loosenings != trial.peers.loosenings and self._shape.peers:
            self._loosenings = trial.peers.loosenings
            self._to_ask += self._refused
            self._refused = {}
        while self._to_ask:
            self._ask(self._to_ask.pop())
            yield
        good_enough_at = trial.meter.steps + _STEPS_FOR_THE_BEST
        while True:
            upcoming = self._upcoming
            if upcoming and (not heap or (upcoming < heap[0] and trial.meter.steps < good_enough_at)):
                self._upcoming = next(self._ranking, None)
                if upcoming.node not in self._offers:
                    self._ask(upcoming.node)
            elif not heap:
                return None
            else:
                cost, _, node = heappop(heap)
                offer, edits = self._offers[node]
                if offer is None or offer.cost != cost:
                    continue  # it has been asked again since
                if edits == trial.edits:
                    return offer
                self._ask(node)
            yield

    def _ask(self, node: Node) -> None:
        self._trial.meter.steps += 6
        offer = self._chooser.offer(self._trial, self._shape, node)
        self._offers[node] = offer, self._trial.edits
        if offer:
            heappush(self._heap, Ranked(offer.cost, node.id, node))
        else:
            self._refused[node] = None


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
            costs = {}
            for node in nodes():
                self._meter.steps += 4
                if (cost := bound(node)) is not None:
                    costs[node] = cost
                yield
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


def _order(entry: Ranked) -> tuple[Any, str]:
    return entry.cost, entry.node_id
