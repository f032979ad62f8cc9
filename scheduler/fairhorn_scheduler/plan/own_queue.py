"""Which of its own queue's reservations give way to a job that is owed a guarantee.

A gang that is too large for the guarantee may wait for days, and the queue would meanwhile use none of it.
If the gang always gave way, a stream of small asks would starve it. So it gives way for as long as it waits
for work that other queues ran when it reserved. Later work does not count: it backfills behind the small
asks, and the two would keep each other going.
"""

from functools import cached_property

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.demand import Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.queue import Queue
from ..model.reservation import Reservation, Standing, Tier
from ..model.resources import Amounts, Resources, Room, add, amounts_of, excess, total_of
from ..model.steps import Steps
from .entitlement import Entitlement
from .obstacles import lack_at

Passes = frozenset[Reservation]


class OwnQueue:
    """Good for one moment. A job's own queue is the lowest whose guarantee it is owed."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._waiting_for_others: dict[Queue, list[Reservation]] = {}
        self._used: dict[tuple[Limit, Queue], Amounts] = {}
        self._passes: dict[tuple[Queue, Standing], Passes] = {}

    def reserved_in(self, queue: Queue) -> list[Reservation]:
        return self._by_queue.get(queue, [])

    def giving_way(self, job: Job, entitlement: Entitlement) -> Steps[Passes]:
        if not entitlement.owed:
            return Passes()
        key = queue, standing = entitlement.owed[0], job.demand.standing
        if queue not in self._waiting_for_others:
            found = []
            for held in self.reserved_in(queue):
                if (yield from self._waits_for_others(held, queue)):
                    found.append(held)
            self._waiting_for_others[queue] = found
        if key not in self._passes:
            waiting = self._waiting_for_others[queue]
            self._partition.meter.steps += len(waiting)
            self._passes[key] = Passes(held for held in waiting if not held.standing.outranks(standing))
        return self._passes[key]

    @cached_property
    def _by_queue(self) -> dict[Queue, list[Reservation]]:
        found: dict[Queue, list[Reservation]] = {}
        self._partition.meter.steps += len(self._partition.reservations)
        for held in self._partition.reservations:
            for queue in held.app.queue.path_up if held.tier is Tier.ORDINARY else ():
                found.setdefault(queue, []).append(held)
        return found

    def _waits_for_others(self, held: Reservation, queue: Queue) -> Steps[bool]:
        for place in held.places():
            yield
            if held not in place.holds or not lack_at(self._partition, held, place):
                continue
            seniors = [
                each for each in place.holds if each.tier is Tier.ORDINARY and each.number < held.number
            ]
            if isinstance(place, Node):
                self._partition.meter.steps += 5 + len(place.allocations)
                room = Room(place.capacity)
                for ask in place.allocations:
                    room.take(ask.shape.amounts if _counts(ask, queue, held.made_at) else ())
                room.take(item for each in seniors for item in place.holds[each].items())
                if not room.fits(tuple(place.holds[held].items())):
                    return True
            else:
                used = yield from self._used_by_others(place, queue)
                needed = total_of([used, held.total, *(each.total for each in seniors)])
                if excess(place.max, [(name, needed[name]) for name, _ in held.total]):
                    return True
        return any(ask.node and _counts(ask, queue, held.made_at) for ask in held.displaced)

    def _used_by_others(self, limit: Limit, queue: Queue) -> Steps[Amounts]:
        """Since before the first reservation there, so that one count serves for all of them."""
        if (limit, queue) not in self._used:
            since = min([held.made_at for held in limit.holds if held.tier is Tier.ORDINARY])
            leaves = [each for each in limit.queue.subtree() if queue not in each.path_up]
            used: Resources = {}
            for app in [app for leaf in leaves for app in leaf.apps.values() if limit in app.limits]:
                for ask in list(app.allocations()):
                    self._partition.meter.steps += 2
                    add(used, ask.shape.charge if ask.placed_at <= since else ())
                    yield
            self._used[limit, queue] = amounts_of(used)
        return self._used[limit, queue]


def _counts(ask: Ask, queue: Queue, since: float) -> bool:
    return ask.placed_at <= since and (ask.foreign or queue not in ask.app.queue.path_up)
