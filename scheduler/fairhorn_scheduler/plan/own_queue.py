"""Which of its own queue's reservations give way to a job that is owed a guarantee.

A gang that is too large for the guarantee may wait for days, and the queue would meanwhile use none of it.
If the gang always gave way, a stream of small asks would starve it. So it gives way for as long as it could
not start even if all of the queue's work had ended.
"""

from functools import cached_property

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.demand import Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.queue import Queue
from ..model.reservation import Reservation, Standing, Tier
from ..model.resources import amounts_of, covers
from ..model.steps import Steps
from .entitlement import Entitlement
from .obstacles import lack_at
from .trial import Trial

Passes = frozenset[Reservation]


class OwnQueue:
    """Good for one moment. A job's own queue is the lowest whose guarantee it is owed."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._waiting_for_others: dict[Queue, list[Reservation]] = {}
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
                if (yield from _waits_for_others(self._partition, held, queue)):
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


def _waits_for_others(partition: Partition, held: Reservation, queue: Queue) -> Steps[bool]:
    for place in held.places():
        yield
        if held in place.holds and _lacks_without(partition, held, place, queue):
            return True
    return any(ask.node and not _is_in(ask, queue) for ask in held.displaced)


def _lacks_without(partition: Partition, held: Reservation, place: Node | Limit, queue: Queue) -> bool:
    if not (lack := lack_at(partition, held, place)):
        return False
    if isinstance(place, Limit):
        # A user's limit further up is taken to count all of the queue's work, which errs towards the holder.
        return not covers(place.used if queue in place.queue.path_up else queue.used, amounts_of(lack))
    partition.meter.steps += 5 + len(place.allocations)
    room = Trial(partition, held.as_asker()).room(place)
    room.give(item for ask in place.allocations if _is_in(ask, queue) for item in ask.shape.amounts)
    return not room.fits(tuple(place.holds[held].items()))


def _is_in(ask: Ask, queue: Queue) -> bool:
    return not ask.foreign and queue in ask.app.queue.path_up
