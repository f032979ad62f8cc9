"""Divides an application's total among nodes, since the sizes of its asks are not known yet.

It fits if the nodes have enough of each resource in sum. As far as it can, it takes them together and in the
total's proportions, because cores on a node that has no memory left are of no use to an ask.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from fractions import Fraction
from itertools import chain
from math import ceil

from fairhorn_contract.constraints import NodeFilter, Toleration

from ..model.ask import Ask, line_order
from ..model.demand import Job, Refusal, Shortage
from ..model.node import Node
from ..model.resources import Amounts, Resources, Room, add, amounts_of, covers, without_zeros
from ..model.shape import Shape
from ..model.steps import Steps
from .cheapest import Cheapest
from .chooser import Candidates, Chooser, Offer
from .free_now import FreeNow
from .packer import Packer, Packing, Plan
from .trial import Trial, TrialAfterReleases
from .victims import Cost, combined

ANY_NODE = NodeFilter((), (Toleration(),))
_PORTIONS_OF_A_NODE = 4
_MOST_PORTIONS = 2048


class Division:
    def __init__(self, trial: Trial, stand_in: Ask, chooser: Chooser, total: Amounts) -> None:
        self._stand_in, self._chooser = stand_in, chooser
        self._packing = Packing(trial)
        self._trial, self._partition = self._packing.trial, trial.partition
        self._left: Resources = dict(total)

    def whole(self) -> Steps[Plan | Refusal]:
        """Free room first, since the chooser's other room costs a wait or a victim."""
        for name in self._scarcest_first():
            if missing := (yield from self._missing(name)):
                return Refusal(
                    shortage=Shortage(self._partition.shapes.plain(((name, 1),), ANY_NODE, ""), missing)
                )
        if isinstance(self._trial, TrialAfterReleases) and not (yield from self._take_for_known_asks()):
            return Refusal()
        coarse = self._fork() if isinstance(self._chooser, Cheapest) else None
        yield from self._take_all(self._unheld)
        yield from self._take_best_offers(self._small_portions())
        yield from self._take_all(lambda node: self._chooser.most_room(self._trial, node))
        if self._left:
            return Refusal()
        if coarse and coarse._left:
            # Eight GPUs on one node suit asks of any size, so they are preferred if they cost no more.
            yield from coarse._take_best_offers(coarse._fewest_nodes())
            yield from coarse._take_all(coarse._unheld)
            if not coarse._left and coarse._harm() <= self._harm():
                return coarse._packing.plan()
        return self._packing.plan()

    def as_much_as_fits(self) -> Steps[Plan]:
        yield from self._take_all(self._unheld)
        yield from self._take_all(self._trial.room)
        return self._packing.plan()

    def _take_for_known_asks(self) -> Steps[bool]:
        """Nobody is evicted for room in which the asks that have come already could not start."""
        if not (asks := self._known_asks()):
            return True
        plan = yield from Packer(self._trial, self._chooser, {}).pack(Job.of(asks))
        if isinstance(plan, Refusal):
            return False
        for ask, node, _ in plan.assignments:
            counted = tuple(item for item in ask.shape.amounts if item[0] in self._left)
            portion = self._partition.shapes.plain(counted, ANY_NODE, "")
            self._take(portion, self._chooser.offer(self._trial, portion, node) if counted else None)
            yield
        return True

    def _known_asks(self) -> list[Ask]:
        """The first in line, as far as the total covers them."""
        gang, left, known = self._stand_in.app.gang, dict(self._left), []
        for ask in sorted(gang.starters if gang else (), key=line_order):
            self._trial.meter.steps += 3
            add(left, [item for item in ask.shape.amounts if item[0] in left], -1)
            if min(left.values()) < 0:
                break
            known.append(ask)
        return known

    def _scarcest_first(self) -> list[str]:
        capacity, used = self._partition.ledger.capacity, self._partition.queues.root.used
        return sorted(
            self._left, key=lambda name: -self._left[name] / max(1, capacity.get(name, 0) - used.get(name, 0))
        )

    def _missing(self, name: str) -> Steps[int]:
        """Hundreds of totals may wait, so one count of the free room answers for all at the same moment."""
        partition, asker, wanted = self._partition, self._trial.asker, self._left[name]
        is_plain = type(self._chooser) is FreeNow and type(self._trial) is Trial
        key = None
        if is_plain and asker and not asker.reservation:
            key = self._shape({name: 1}), asker.standing
        counted_at, found = partition.room_in_sum.get(key, (None, 0))
        if counted_at != (version := partition.version):
            found = 0
            for node in (yield from self._nodes_with([name])):
                found += max(0, self._chooser.most_room(self._trial, node).get(name, 0))
                if found >= wanted:
                    return 0
                yield
            if key:
                kept = {each: known for each, known in partition.room_in_sum.items() if known[0] == version}
                partition.room_in_sum = {**kept, key: (version, found)}
        return max(0, wanted - found)

    def _take_all(self, room_of: Callable[[Node], Room]) -> Steps[None]:
        yield from self._take_in_proportion(list(self._left), room_of)
        for name in self._scarcest_first():
            yield from self._take_in_proportion([name], room_of)

    def _take_in_proportion(self, names: list[str], room_of: Callable[[Node], Room]) -> Steps[None]:
        if not any(name in self._left for name in names):
            return
        for node in (yield from self._nodes_with(names)):
            room, left = room_of(node), {name: self._left[name] for name in names if name in self._left}
            share = min(Fraction(min(room.get(name, 0), amount), amount) for name, amount in left.items())
            if share > 0:
                portion = self._shape({name: ceil(amount * share) for name, amount in left.items()})
                self._take(portion, self._chooser.offer(self._trial, portion, node))
                if not any(name in self._left for name in names):
                    return
            yield

    def _fork(self) -> Division:
        fork = copy(self)
        fork._packing, fork._left = self._packing.fork(), dict(self._left)
        fork._trial = fork._packing.trial
        return fork

    def _harm(self) -> Cost:
        return combined([offer.cost for _, offer in self._packing.taken])._replace(ages=())

    def _small_portions(self) -> int:
        """So many that the chooser can weigh one node against another."""
        partition, capacity = self._partition, self._partition.ledger.capacity
        share = max([amount / capacity.get(name, 1) for name, amount in self._left.items()], default=0)
        return min(_MOST_PORTIONS, _PORTIONS_OF_A_NODE * ceil(share * max(1, len(partition.nodes))))

    def _fewest_nodes(self) -> int:
        nodes = self._partition.nodes.values()
        self._trial.meter.steps += len(nodes) * len(self._left) // 8
        return max(
            -(-amount // max([1, *(node.capacity.get(name, 0) for node in nodes)]))
            for name, amount in self._left.items()
        )

    def _take_best_offers(self, count: int) -> Steps[None]:
        """In `count` equal portions."""
        if not self._left:
            return
        portion = self._shape({name: -(-amount // count) for name, amount in self._left.items()})
        ranking = yield from self._chooser.ranking(self._trial, portion)
        candidates = Candidates(self._trial, portion, self._chooser, ranking, None)
        while self._left and (offer := (yield from candidates.best())):
            if not covers(self._left, portion.amounts):  # portions are rounded up
                rest = self._shape(self._left)
                self._take(rest, self._chooser.offer(self._trial, rest, offer.node))
                return
            self._take(portion, offer)
            candidates.reconsider([offer.node, *(each.node for each in offer.displaced if each.node)])

    def _take(self, portion: Shape, offer: Offer | None) -> None:
        self._trial.meter.steps += 30
        if offer:
            self._packing.take(self._stand_in, portion, offer)
            add(self._left, portion.amounts, -1)
            self._left = without_zeros(self._left)

    def _unheld(self, node: Node) -> Room:
        room = self._trial.room(node)
        for held, amounts in node.holds.items():
            if held is not self._stand_in.reservation and not self._trial.binds(held, node):
                room.take(amounts.items())
        return room

    def _nodes_with(self, names: Iterable[str]) -> Steps[Iterable[Node]]:
        least = self._shape(dict.fromkeys(names, 1))
        ranked = (entry.node for entry in (yield from self._chooser.ranking(self._trial, least)))
        return self._once_each(chain(self._trial.touched(), ranked), least)

    def _once_each(self, nodes: Iterable[Node], shape: Shape) -> Iterable[Node]:
        seen: set[Node] = set()
        for node in nodes:
            self._trial.meter.steps += 8
            if node not in seen and node.suits(shape):
                seen.add(node)
                yield node

    def _shape(self, resources: Resources) -> Shape:
        return self._partition.shapes.plain(amounts_of(resources), self._stand_in.shape.filter, "")
