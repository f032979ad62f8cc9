"""Room that a queue does not use yet, but that counts against its guarantee."""

from collections.abc import Mapping

from ..books.partition import Partition
from ..model.application import Application
from ..model.queue import Queue
from ..model.reservation import Reservation, Tier
from ..model.resources import Amounts, Resources, add


class Promised:
    """To work that has preempted, and to admitted applications.

    Uncounted, ten applications of 4 GPUs would each evict for the same guarantee of 4.
    """

    def __init__(self, partition: Partition) -> None:
        self._nominated: dict[Queue, Resources] = {}
        self._admitted: dict[Queue, Resources] = {}
        self._admitted_before: dict[Application, dict[Queue, Resources]] = {}
        for held in partition.reservations:
            if held.tier is Tier.NOMINATION:
                self.note(held)
            elif held.tier is Tier.ADMISSION and (admission := held.app.admission):
                path = held.app.queue.path_up
                self._admitted_before[held.app] = {each: dict(self._admitted.get(each, ())) for each in path}
                _add_above(self._admitted, held.app, admission.unused())
                partition.meter.steps += 4 * len(path)

    def note(self, nomination: Reservation) -> None:
        _add_above(self._nominated, nomination.app, nomination.total)

    def ahead_of(self, app: Application) -> Mapping[Queue, Resources]:
        """An admitted application is behind earlier ones only, or two could each keep the other out."""
        admitted = self._admitted_before.get(app, self._admitted)
        if not admitted:
            return self._nominated
        ahead = {queue: dict(self._nominated.get(queue, ())) for queue in app.queue.path_up}
        for queue, amounts in ahead.items():
            add(amounts, admitted.get(queue, {}).items())
        return ahead

    def guaranteed_in(self, hold: Reservation, asking: Queue) -> set[str]:
        """The resources in which an admitted application's room lies within a guarantee against `asking`."""
        queues = hold.app.queue.apart_from(asking)
        before = self._admitted_before.get(hold.app, {})
        return {
            name
            for name, amount in hold.total
            if any(
                queue.staying(name) + before.get(queue, {}).get(name, 0) + amount <= queue.guaranteed[name]
                for queue in queues
                if name in queue.guaranteed
            )
        }


def _add_above(totals: dict[Queue, Resources], app: Application, amounts: Amounts) -> None:
    for queue in app.queue.path_up:
        add(totals.setdefault(queue, {}), amounts)
