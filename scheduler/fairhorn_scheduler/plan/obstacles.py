"""What a reservation still lacks, and which allocations are in its way."""

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Reservation, Tier
from ..model.resources import Resources, Room, excess, relieves
from ..model.steps import Steps
from .limits import headroom


def lack_at(partition: Partition, reservation: Reservation, place: Node | Limit) -> Resources:
    now = partition.clock.now
    partition.meter.steps += 3
    if isinstance(place, Limit):
        if not excess(place.unused(), place.held.items()):
            return {}
        partition.meter.steps += len(place.holds)
        return excess(headroom(place, reservation.as_asker(), now), reservation.total)
    room = Room(place.free)
    for held, amounts in place.holds.items():
        if held is not reservation and not held.yields_to(reservation.as_asker(), now, place):
            room.take(amounts.items())
    return room.lack(tuple(place.holds.get(reservation, {}).items()))


def awaited_releases(partition: Partition, reservation: Reservation | None) -> list[Ask]:
    """The releases that must be confirmed before a nominated job can take its room."""
    if reservation is None or reservation.tier is not Tier.NOMINATION:
        return []
    if victims := [ask for ask in reservation.displaced if ask.node and not ask.overdue]:
        return victims
    if nearby := [ask for node in reservation.nodes for ask in node.allocations if ask.being_freed]:
        return nearby
    tight = {limit for limit in reservation.limits if lack_at(partition, reservation, limit)}
    has_rules = any(ask.shape.peers for ask in reservation.asks)
    leaving = partition.ledger.leaving if tight or has_rules else {}
    partition.meter.steps += len(leaving)
    return [
        ask
        for ask in leaving
        if (has_rules and ask.shape.peers) or not (ask.foreign or tight.isdisjoint(ask.app.limits))
    ]


class Obstacles:
    """The allocations that use what a reservation lacks, where it lacks it, or that break its peer rules."""

    def __init__(self, partition: Partition, reservation: Reservation) -> None:
        self._partition, self._reservation = partition, reservation
        self._lacks: dict[Node | Limit, Resources] = {}
        self._displaced = set(reservation.displaced)

    def lack(self, place: Node | Limit) -> Resources:
        if place not in self._lacks:
            self._lacks[place] = lack_at(self._partition, self._reservation, place)
        return self._lacks[place]

    def include(self, allocation: Ask) -> bool:
        held, node = self._reservation, allocation.node
        if node is None or allocation in self._displaced:
            return node is not None
        if node in held.nodes and relieves(allocation.shape.amounts, self.lack(node)):
            return True
        limits = [limit for limit in held.limits if not allocation.foreign and limit in allocation.app.limits]
        return any(relieves(allocation.shape.charge, self.lack(limit)) for limit in limits)

    def all(self) -> Steps[list[Ask]]:
        held, meter = self._reservation, self._partition.meter
        found = dict.fromkeys(held.displaced)
        listings = [list(node.allocations) for node in held.nodes if self.lack(node)]
        for limit in [limit for limit in held.limits if self.lack(limit)]:
            listings += [
                list(app.asks.values()) for queue in limit.queue.subtree() for app in queue.apps.values()
            ]
        for listing in listings:
            for ask in listing:
                meter.steps += 2
                if self.include(ask):
                    found[ask] = None
                yield
        return [ask for ask in found if ask.node]
