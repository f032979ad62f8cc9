"""For how many members each domain has room, at the most, as one chooser sees it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any

from ...books.bookings import Bookings
from ...books.domains import Domain, Tally, Tree
from ...books.partition import Partition
from ...model.ask import Ask
from ...model.node import Node
from ...model.resources import Room, covers
from ...model.shape import Shape
from ...model.steps import Steps
from ..chooser import Chooser, Offer
from ..packer import Packing
from ..trial import Trial

_MOST_WITH_CLAIMS = 256  # members that are counted on one node


def fitting(bookings: Bookings, room: Room, shape: Shape, node: Node) -> int:
    """Members that keep apart take one place on a node, however much room it has."""
    count = bookings.count(shape, node, room, _MOST_WITH_CLAIMS) if node.suits(shape) else 0
    return min(count, 1) if shape.keys or any(over in node.attributes for over in _apart(shape)) else count


def _apart(shape: Shape) -> tuple[str, ...]:
    peers = shape.peers
    return tuple(each.over for each in peers.anti_affinity if each in peers.counted_in) if peers else ()


def _kind(shape: Shape) -> Hashable:
    """Equal for shapes that count alike."""
    return shape.plain, bool(shape.keys), _apart(shape)


def capacity_tally(partition: Partition, tree: Tree, shape: Shape) -> Steps[Tally]:
    """As if the nodes were empty."""
    return partition.domains.tally(
        tree, _kind(shape), lambda node: fitting(partition.bookings, Room(node.capacity), shape, node)
    )


class _Count:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.taken: list[tuple[Ask, Offer]] = []  # the members that it allows for


class DomainRoom(ABC):
    def __init__(self, trial: Trial, chooser: Chooser) -> None:
        self._trial, self._chooser = trial, chooser
        self._counts: dict[tuple[Tree, Shape], _Count] = {}

    def tally(self, tree: Tree, shape: Shape, packing: Packing, within: Domain) -> Steps[Tally]:
        """Beside the packing's members. It is good inside `within`, and until the next call."""
        if (count := self._counts.get((tree, shape))) is None:
            count = self._counts[tree, shape] = _Count((yield from self._first_tally(tree, shape)))
        before, now = count.taken, packing.taken
        common = min(len(before), len(now))
        while common and before[common - 1] is not now[common - 1]:
            common -= 1
        count.taken = now
        changed = dict.fromkeys(offer.node for _, offer in (*before[common:], *now[common:]))
        nodes = [*changed, *self._uncounted(count.tally, shape, within)]
        yield from self._count(count.tally, shape, packing.trial, nodes)
        return count.tally

    def _count(self, tally: Tally, shape: Shape, trial: Trial, nodes: Iterable[Node]) -> Steps[None]:
        for node in nodes:
            trial.meter.steps += 7
            tally.set(
                node, fitting(trial.partition.bookings, self._chooser.most_room(trial, node), shape, node)
            )
            yield

    @abstractmethod
    def _first_tally(self, tree: Tree, shape: Shape) -> Steps[Tally]: ...

    def _uncounted(self, tally: Tally, shape: Shape, within: Domain) -> Iterable[Node]:
        return ()


class FreeRoom(DomainRoom):
    """From the partition's own counts of unheld room. On the nodes in `also`, the asker may have more."""

    def __init__(self, trial: Trial, chooser: Chooser, also: Iterable[Node]) -> None:
        super().__init__(trial, chooser)
        self._also = list(also)

    def _first_tally(self, tree: Tree, shape: Shape) -> Steps[Tally]:
        kind = FreeRoom, _kind(shape)
        domains, bookings = self._trial.partition.domains, self._trial.partition.bookings
        tally = yield from domains.tally(
            tree, kind, lambda node: fitting(bookings, Room(node.room), shape, node)
        )
        self._trial.meter.steps += len(self._also) // 2
        freed = self._trial.freed
        also = [
            each for each in self._also if each.leaving or each in freed or covers(each.free, shape.amounts)
        ]
        yield from self._count(tally, shape, self._trial, also)
        return tally


class RankedRoom(DomainRoom):
    """For a chooser whose room has a cost. Only the domains that are asked about are counted."""

    def __init__(self, trial: Trial, chooser: Chooser) -> None:
        super().__init__(trial, chooser)
        self._least_costs: dict[Shape, dict[Node, Any]] = {}
        self._counted: set[tuple[Shape, Domain]] = set()
        self._bounds: dict[tuple[Tree, Shape], Tally] = {}

    def at_most(self, tree: Tree, shape: Shape) -> Steps[Tally]:
        """Without counting any node. An estimate from it is no higher than one from a true count."""
        if (tree, shape) not in self._bounds:
            yield from self._rank(shape)
            self._bounds[tree, shape] = yield from capacity_tally(self._trial.partition, tree, shape)
        return self._bounds[tree, shape]

    def estimate(self, tally: Tally, shape: Shape, domain: Domain, members: int) -> Any:
        """What the cheapest room for so many members of a shape is likely to cost."""
        least = self._least_costs[shape]
        self._trial.meter.steps += 5 + len(domain.nodes)
        costs: list[Any] = []
        roomy = filter(tally.on_node.get, filter(least.__contains__, domain.nodes))
        for node in sorted(roomy, key=least.__getitem__):
            costs += [least[node]] * min(tally.on_node[node], members)
            if len(costs) >= members:
                break
        return self._chooser.total(costs[:members])

    def _first_tally(self, tree: Tree, shape: Shape) -> Steps[Tally]:
        yield from self._rank(shape)
        return Tally(tree)

    def _rank(self, shape: Shape) -> Steps[None]:
        trial = self._trial
        if shape not in self._least_costs:
            if required := trial.partition.nodes.get(shape.required_node):
                offer = self._chooser.offer(trial, shape, required)
                least = {required: offer.cost} if offer else {}
            else:
                ranking = list((yield from self._chooser.ranking(trial, shape)))
                least = {node: cost for cost, _, node in reversed(ranking)}
            trial.meter.steps += len(least) // 8
            self._least_costs[shape] = least

    def _uncounted(self, tally: Tally, shape: Shape, within: Domain) -> Iterable[Node]:
        if any((shape, within.above(depth)) in self._counted for depth in range(within.depth + 1)):
            return ()
        self._counted.add((shape, within))
        return filter(self._least_costs[shape].__contains__, within.nodes)


def stretches(tally: Tally, domain: Domain, members: int, depth: int) -> list[Domain]:
    """The fewest domains at a depth that hold the members: the roomiest first, and the tightest last.

    7 members on racks with room for 3, 3, 2 and 1 take 3, 3 and 1.
    """
    if domain.depth >= depth:
        return [domain]
    room = tally.in_domain
    left = [child for child in domain.children.values() if room.get(child)]
    left.sort(key=lambda child: (not child.is_named, -room[child], child.order))
    found: list[Domain] = []
    for at, child in enumerate(left):
        if room[child] >= members:
            enough = (each for each in left[at:] if room[each] >= members)
            last = min(enough, key=lambda each: (not each.is_named, room[each], each.order))
            return found + stretches(tally, last, members, depth)
        found += stretches(tally, child, room[child], depth)
        members -= room[child]
    return found
