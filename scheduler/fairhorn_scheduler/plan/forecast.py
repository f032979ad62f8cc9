"""When room will be free, going by declared runtimes. Infinity means that they do not tell."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import merge
from math import inf
from typing import NamedTuple

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Assignment, Reservation
from ..model.resources import Amounts, Piece, Resources, Room, add, excess
from .obstacles import lack_at


class _Release(NamedTuple):
    at: float
    amounts: Amounts


class Forecast:
    """Good for one moment: make a new one after anything is placed or released."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._now = partition.clock.now
        self._assumed: dict[Node | Limit, list[_Release]] = {}

    def assume(self, assignments: Iterable[Assignment], at: float) -> None:
        """Have later answers treat this work as taking its room from now until it would end."""
        for each in assignments:
            ends_at = at + each.ask.terms.span
            self._assumed.setdefault(each.node, []).append(_Release(ends_at, each.shape.amounts))
            for limit in each.ask.app.limits:
                self._assumed.setdefault(limit, []).append(_Release(ends_at, each.shape.charge))

    def assumed_at(self, place: Node | Limit) -> Resources:
        total: Resources = {}
        for release in self._assumed.get(place, ()):
            add(total, release.amounts)
        return total

    def start_of(self, reservation: Reservation) -> float:
        """When the room that a reservation holds will all be free."""
        places = (self.free_at(reservation, place) for place in reservation.places())
        return max([self.end_of_all(reservation.displaced), *places])

    def free_at(self, reservation: Reservation, place: Node | Limit) -> float:
        lack = lack_at(self._partition, reservation, place)
        return self.when_on(place, lack) if isinstance(place, Node) else self._when_under(place, lack)

    def headroom_at(self, limit: Limit, total: Amounts) -> float:
        """When `total` will fit under a limit, whatever is held there."""
        room = limit.unused()
        add(room, [item for item in self.assumed_at(limit).items() if item[0] in room], -1)
        return self._when_under(limit, excess(room, total))

    def when_on(
        self, node: Node, lack: Mapping[str, int], is_gone: Callable[[Ask], bool] | None = None
    ) -> float:
        """When what is lacking on a node will have been released."""
        ledger = self._partition.ledger
        if not (lack and (ledger.timed or ledger.leaving or self._assumed)):
            return inf if lack else self._now
        self._partition.meter.steps += len(node.allocations)
        ending = [
            _Release(self.end_of(ask), ask.shape.amounts)
            for ask in node.allocations
            if (ask.terms.span < inf or ask.leaving) and not (is_gone and is_gone(ask))
        ]
        releases = sorted([*ending, *self._assumed.get(node, ())])
        if any(type(name) is Piece and name.opens for release in releases for name, _ in release.amounts):
            return self._when(lack, self._with_devices_emptied(node, releases))
        return self._when(lack, releases)

    def next_release_on(self, node: Node) -> float:
        ledger = self._partition.ledger
        asks = node.allocations if ledger.timed or ledger.leaving else ()
        self._partition.meter.steps += len(asks) // 2
        ends = [*map(self.end_of, asks), *(release.at for release in self._assumed.get(node, ()))]
        return max(self._now, min(ends, default=inf))

    def end_of(self, ask: Ask) -> float:
        if ask.overdue:
            return inf
        # Work that has been told to stop, and declared nothing, is expected to go at once.
        return self._now if ask.stopping and ask.terms.span == inf else ask.ends_at

    def end_of_all(self, asks: Iterable[Ask]) -> float:
        return max([self._now, *(self.end_of(ask) for ask in asks if ask.node)])

    def _with_devices_emptied(self, node: Node, releases: list[_Release]) -> Iterator[_Release]:
        """The release of a device's last part frees the whole device too."""
        room = Room(node.free)
        room.take(self.assumed_at(node).items())
        for at, amounts in releases:
            room.give(amounts)
            emptied = [name for name, _ in amounts if type(name) is Piece and name not in room]
            yield _Release(at, (*amounts, *(item for piece in emptied for item in piece.opens)))

    def _when_under(self, limit: Limit, lack: Mapping[str, int]) -> float:
        if not lack:
            return self._now
        leaving = self._partition.ledger.leaving if any(limit.leaving.values()) else {}
        self._partition.meter.steps += len(leaving)
        under = [ask for ask in leaving if not ask.foreign and limit in ask.app.limits]
        running = (_Release(end.at, end.ask.shape.charge) for end in limit.endings if not end.ask.stopping)
        stopping = sorted(_Release(self.end_of(ask), ask.shape.charge) for ask in under)
        return self._when(lack, merge(stopping, running, sorted(self._assumed.get(limit, ()))))

    def _when(self, lack: Mapping[str, int], releases: Iterable[_Release]) -> float:
        lack = dict(lack)
        for at, amounts in releases:
            self._partition.meter.steps += 1
            for name, amount in amounts:
                if name in lack:
                    lack[name] -= amount
            if max(lack.values()) <= 0:
                return max(at, self._now)
        return inf
