"""Which running work a job may wait out, and for how long."""

from math import inf

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.limit import Limit
from ..model.queue import Queue
from ..model.resources import Resources, add

DEFAULT_SECONDS = 30 * 60.0


class Patience:
    """Of one job, which has waited since `since`."""

    def __init__(self, partition: Partition, queue: Queue, since: float) -> None:
        self._partition = partition
        self._since = since
        self._least = queue.settings.patience or DEFAULT_SECONDS

    def gives_up_at(self, allocation: Ask, began_at: float) -> float:
        """For a try that began at `began_at`: the queue's patience, or twice the wait by then if longer.

        A job that has waited 2 hours waits 4 more, so in the end it outwaits any work that ends. The clock is
        the allocation's: it starts with the first try that gave up on it, whoever made that. Otherwise 20
        gangs would each hold the cluster idle in turn for the same notebook.
        """
        began_at = min(began_at, allocation.outlasted_since)
        # It may have waited for this very work before a restart, so that time does not lengthen the try.
        before_restart = max(0.0, self._partition.began_at - max(self._since, allocation.placed_at))
        return began_at + max(self._least, 2 * (began_at - self._since - before_restart))

    def waits_for(self, allocation: Ask) -> bool:
        terms = allocation.terms
        if allocation.stopping:
            return not allocation.overdue
        if terms.runtime < inf:
            return True
        if terms.foreign or terms.shape.required_node:
            return False
        # Younger services get the usual patience, or a stream of them could keep the job out.
        if terms.open_ended and min(allocation.created_at, allocation.placed_at) <= self._since:
            return False
        return self._partition.clock.now < self.gives_up_at(allocation, inf)

    def lasting_under(self, limit: Limit) -> list[Ask]:
        doubtful = self._partition.ledger.doubtful
        self._partition.meter.steps += len(doubtful)
        return [ask for ask in doubtful if limit in ask.app.limits and not self.waits_for(ask)]

    def eventual_headroom(self, limit: Limit) -> Resources:
        room = dict(limit.max)
        for ask in self.lasting_under(limit):
            add(room, [item for item in ask.shape.charge if item[0] in room], -1)
        return room


class EndlessPatience(Patience):
    """Waits out all that the scheduler placed itself and can do without. It shows what keeps a job out."""

    def waits_for(self, allocation: Ask) -> bool:
        return allocation.stopping or not (allocation.foreign or allocation.shape.required_node)
