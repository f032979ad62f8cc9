"""The chooser for preempting: the room that is cheapest to clear."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from fairhorn_contract.devices import split_model

from ..books.bookings import Bookings, Burdens
from ..books.partition import Partition
from ..model.ask import Ask
from ..model.census import Census
from ..model.node import Node
from ..model.reservation import Tier
from ..model.resources import Piece, Resources, Room, covers
from ..model.shape import Shape
from ..model.steps import Steps, finish
from .chooser import Offer, Ranked, Rankings
from .devices import WAYS_TRIED, burdens_of, charged_names, lacks
from .entitlement import Entitlement, Reach
from .trial import Trial
from .victims import NO_COST, Cost, Gangs, Victims, combined, cost_of, interchangeable

_STEPS_FOR_A_NODE = 20_000  # it cannot be paused, so after these the best way so far stands


class Evictable(NamedTuple):
    """What an entitlement covers on one node."""

    asks: list[Ask]
    total: Resources
    largest: Resources
    least: Cost  # each part is the least of any of its evictions


Survey = dict[Node, Evictable]


def reach_of(partition: Partition, entitlement: Entitlement) -> dict[str, Reach]:
    """By path, the leaves that may have a victim. Most fruitless searches end here, by counting."""
    found = {}
    for leaf in partition.queues.by_path.values():
        partition.meter.steps += 2
        if leaf.apps and any(leaf.used.values()) and isinstance(reach := entitlement.reach(leaf), Reach):
            found[leaf.path] = reach
    return found


def survey(
    trial: Trial, entitlement: Entitlement, gangs: Gangs, reaches: Mapping[str, Reach]
) -> Steps[Survey]:
    by_node: dict[Node, list[Ask]] = {}
    for path, reach in reaches.items():
        leaf = trial.partition.queues.by_path.get(path)
        for app in list(leaf.apps.values()) if leaf else ():
            trial.meter.steps += 1
            for ask in (
                list(app.allocations())
                if app.placed and app.lowest_priority <= reach.highest_priority
                else ()
            ):
                trial.meter.steps += 1
                if ask.node and entitlement.covers(ask):
                    by_node.setdefault(ask.node, []).append(ask)
                yield
    found = {}
    for node, asks in by_node.items():
        if evictable := summarise(trial, entitlement, gangs, asks):
            found[node] = evictable
        yield
    return found


def summarise(trial: Trial, entitlement: Entitlement, gangs: Gangs, asks: list[Ask]) -> Evictable | None:
    trial.meter.steps += 3 + 2 * len(asks)
    total: Resources = {}
    largest: Resources = {}
    costs = []
    for ask in asks:
        if gangs.can_spare(ask, ()):
            costs.append(cost_of(entitlement, ask))
        elif whole := gangs.whole(trial, ask.app):
            costs.append(whole.cost)
        else:
            continue
        for name, amount in ask.shape.amounts:
            total[name] = total.get(name, 0) + amount
            if amount > largest.get(name, 0):
                largest[name] = amount
            for opened, whole_ones in name.opens if type(name) is Piece else ():
                largest[opened] = max(whole_ones, largest.get(opened, 0))
    return Evictable(asks, total, largest, Cost(*map(min, zip(*costs, strict=True)))) if costs else None


class Cheapest:
    def __init__(
        self,
        entitlement: Entitlement,
        gangs: Gangs,
        evictable: Survey,
        rankings: Rankings,
        contested: Collection[str],
        affinities: Collection[Census],
        models: Collection[str] = (),
    ) -> None:
        """`contested` are the resources that the job lacks under its limits, wherever it goes.

        For one that is owed `models`, a victim's guarantee of those counts, and not that of their total.
        """
        self._models = models
        self._entitlement, self._gangs, self._evictable, self._rankings = (
            entitlement,
            gangs,
            evictable,
            rankings,
        )
        self._contested, self._affinities = frozenset(contested), affinities

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        partition, plain = trial.partition, shape.plain

        def nodes() -> Iterable[Node]:
            going = [ask.node for ask in partition.ledger.leaving if ask.node]
            return dict.fromkeys(
                [*self._evictable, *partition.ledger.held_nodes, *going, *partition.index.with_room(plain)]
            )

        return (
            yield from self._rankings.get(
                self._key(shape), nodes, lambda node: self._least_cost(partition.bookings, plain, node)
            )
        )

    def most_room(self, trial: Trial, node: Node) -> Room:
        room = trial.room(node)
        if evictable := self._evictable.get(node):
            room.give(evictable.total.items())
            room.take(trial.freed.get(node, {}).items())
        return room

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        offer = self._offer(trial, shape, node)
        if not (trial.edits or shape.peers or shape.booking or node.holds or trial.leeway):
            # So that the next like job does not find the same out again.
            self._rankings.revise(self._key(shape), node, offer.cost if offer else None)
        return offer

    def total(self, costs: Sequence[Cost]) -> Cost:
        return combined(costs)

    def victims(self, trial: Trial, lack: Iterable[str]) -> Victims:
        contested = set(lack)
        contested -= {split_model(name)[0] for name in self._models if name in contested}
        for name in self._contested:
            contested |= {name} if name in self._models else {name, split_model(name)[0]}
        return Victims(trial, self._entitlement, self._gangs, contested, self._is_needed)

    def _offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        if not node.suits(shape) or trial.holders_against(node, shape):
            return None
        room, burdens = trial.room(node), self._burdens(trial, node)
        ways = trial.ways(shape, node, self.most_room(trial, node), room, lambda: burdens)
        tries = ((booked, lack) for booked in ways for lack in lacks(room, booked.amounts, burdens))
        offers, enough = [], trial.meter.steps + _STEPS_FOR_A_NODE
        for booked, lack in islice(tries, 2 * WAYS_TRIED):
            if offer := self._clearing(trial, shape, node, booked, lack):
                offers.append(offer)
            if offers and trial.meter.steps > enough:
                break
        return min(offers, key=attrgetter("cost"), default=None)

    def _burdens(self, trial: Trial, node: Node) -> Burdens:
        """A victim with four devices counts as a quarter for each."""

        def weigh(asks: list[Ask]) -> tuple[object, ...]:
            cost = combined([cost_of(self._entitlement, ask) for ask in asks])
            victims = sum(1 / len(ask.shape.pieces) for ask in asks)
            return cost.reluctance, cost.priority, victims, cost.ages

        asks = self._evictable[node].asks if node in self._evictable else []
        with_devices = [ask for ask in asks if ask.shape.pieces and not (ask.leaving or trial.is_gone(ask))]
        trial.meter.steps += 8 * len(with_devices)
        return burdens_of(with_devices, weigh)

    def _clearing(
        self, trial: Trial, shape: Shape, node: Node, booked: Shape, lack: Resources
    ) -> Offer | None:
        victims = self.victims(trial, charged_names(node, lack))
        if not all(map(victims.clear, trial.peers.objections(node, shape))):
            return None
        if lack:
            asks = self._evictable[node].asks if node in self._evictable else []
            trial.meter.steps += 20 + 2 * len(asks)
            kinds = interchangeable(self._entitlement, [ask for ask in asks if not victims.is_taken(ask)])
            if not finish(victims.cover(node, lack, kinds)):
                return None
        return Offer(victims.cost(), node, victims.asks(), booked)

    def _key(self, shape: Shape) -> object:
        # What one shape with peer rules has learned is not revised, so it shares the plain bounds only.
        return self._entitlement.key, self._contested, shape.plain, bool(shape.peers)

    def _is_needed(self, ask: Ask) -> bool:
        """One allocation in each domain stays, if the job has affinity to it."""
        node = ask.node
        return node is not None and any(
            next(iter(census.selected.get(node.attributes.get(census.over, ""), ())), None) is ask
            for census in self._affinities
        )

    def _least_cost(self, bookings: Bookings, shape: Shape, node: Node) -> Cost | None:
        if not covers(node.capacity, shape.amounts):
            return None
        room = Room(node.free)
        room.give(node.leaving.items())
        for held, amounts in node.holds.items():
            if held.tier is Tier.NOMINATION:
                room.take(amounts.items())
        lack, evictable = room.lack(shape.amounts), self._evictable.get(node)
        if not lack and bookings.may_fit(shape, node, room):
            return NO_COST if node.suits(shape) else None
        if evictable is None:
            return None
        room.give(evictable.total.items())
        if not (room.fits(shape.amounts) and node.suits(shape) and bookings.may_fit(shape, node, room)):
            return None
        fewest = max([-(-amount // evictable.largest[name]) for name, amount in lack.items()], default=1)
        return evictable.least._replace(victims=max(fewest, evictable.least.victims))
