"""Which of its own queue's reservations give way to a job that is owed a guarantee.

A gang that is too large for the guarantee may wait for days, and the queue would meanwhile use none of it.
If the gang always gave way, a stream of small asks would starve it. So it gives way for as long as it could
not start even if all of the queue's work had ended.
"""

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.limit import Limit
from ..model.node import Node
from ..model.queue import Queue
from ..model.reservation import Reservation, Tier
from ..model.resources import Resources, shortfall, total_of
from ..model.steps import Steps
from .obstacles import lack_at


def reserved_in(partition: Partition, queue: Queue) -> list[Reservation]:
    partition.meter.steps += len(partition.reservations) // 4
    return [
        held
        for held in partition.reservations
        if held.tier is Tier.ORDINARY and queue in held.app.queue.path_up
    ]


def waiting_for_others(partition: Partition, queue: Queue) -> Steps[list[Reservation]]:
    found = []
    for held in reserved_in(partition, queue):
        if (yield from _waits_for_others(partition, held, queue)):
            found.append(held)
    return found


def _waits_for_others(partition: Partition, held: Reservation, queue: Queue) -> Steps[bool]:
    for place in held.places():
        yield
        lack = lack_at(partition, held, place) if held in place.holds else {}
        if lack and shortfall(_used_at(partition, place, queue), lack.items()):
            return True
    return any(ask.node and not _is_in(ask, queue) for ask in held.displaced)


def _used_at(partition: Partition, place: Node | Limit, queue: Queue) -> Resources:
    if isinstance(place, Limit):
        # A user's limit further up is taken to count all of the queue's work, which errs towards the holder.
        return place.used if queue in place.queue.path_up else queue.used
    partition.meter.steps += len(place.allocations)
    return total_of(ask.shape.amounts for ask in place.allocations if _is_in(ask, queue))


def _is_in(ask: Ask, queue: Queue) -> bool:
    return not ask.foreign and queue in ask.app.queue.path_up
