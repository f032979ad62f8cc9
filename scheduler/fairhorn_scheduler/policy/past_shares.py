"""Past use moves all the time, and the order takes it in now and then. It sets no timer: the order matters
only when something is to be placed."""

from __future__ import annotations

from math import inf

from ..books.changes import Changes
from ..model.steps import Steps
from .base import Policy


class PastShares(Policy):
    def prepare(self, changes: Changes) -> Steps[None]:
        partition, now = self.partition, self.partition.clock.now
        if now < partition.over_time.shares_due_at:
            return
        partition.over_time.shares_due_at = inf
        for queue in list(partition.queues.by_path.values()):
            partition.meter.steps += 1
            if queue.past:
                self.commit.measure_again(queue)
                partition.over_time.refresh_shares_within(queue.past.stale_after)
                partition.meter.steps += 30
                yield
