"""Brings a queue back down to its maximum, some time after it came to be over it."""

from __future__ import annotations

from operator import itemgetter

from ..books.changes import Changes
from ..books.partition import Partition
from ..line.line import Line
from ..messages import Termination
from ..model.ask import Ask
from ..model.clock import Timer
from ..model.node import Node
from ..model.queue import Queue
from ..model.resources import Resources, add, excess
from ..model.steps import Steps
from ..plan.entitlement import ForQuota
from ..plan.trial import Trial
from ..plan.victims import Gangs, Victims, cost_of
from ..record import EvictionRule
from .base import Commit, Grounds, Policy


class QuotaPreemption(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._countdowns: dict[Queue, tuple[float, Timer]] = {}  # since when, and the timer
        self._due: list[Queue] = []

    def reported(self, ask: Ask) -> None:
        if self.partition.config.quota_preemption_enabled:
            for queue in ask.app.queue.path_up:
                self._watch(queue)

    def removed(self, ask: Ask, node: Node | None) -> None:
        for queue in ask.app.queue.path_up if self._countdowns else ():
            if queue in self._countdowns:
                self._watch(queue)

    def reconfigured(self) -> None:
        for queue in [*self._countdowns, *self.partition.queues.root.subtree()]:
            self._watch(queue)

    def prepare(self, changes: Changes) -> Steps[None]:
        while self._due:
            yield from self._enforce(self._due.pop(0))

    def _watch(self, queue: Queue) -> None:
        """Start, shift or stop a queue's countdown."""
        clock, delay = self.partition.clock, queue.settings.quota_preemption_delay
        applies = (
            self.partition.config.quota_preemption_enabled and queue.managed and delay > 0 and _overuse(queue)
        )
        since, timer = self._countdowns.pop(queue, (clock.now, None))
        if not (applies and timer and timer.at == since + delay):
            clock.cancel(timer)
            timer = clock.call_at(since + delay, lambda: self._time_is_up(queue)) if applies else None
        if timer:
            self._countdowns[queue] = since, timer

    def _time_is_up(self, queue: Queue) -> None:
        del self._countdowns[queue]
        self._due.append(queue)
        self.partition.changes.any = True

    def _enforce(self, queue: Queue) -> Steps[None]:
        entitlement, amount = ForQuota(queue), _overuse(queue)
        victims = Victims(Trial(self.partition, None), entitlement, Gangs(entitlement), amount)
        # Each part gives its share; what rounding and odd sizes leave over then comes from any of them.
        for part, share in [*_shares(queue, amount), (queue, amount)]:
            for ask in (yield from self._cheapest_first(part, entitlement)):
                self.partition.meter.steps += 2
                yield
                freed = victims.freed(part.limit)
                left = {name: most - freed.get(name, 0) for name, most in share.items()}
                if any(left.get(name, 0) > 0 for name, _ in ask.shape.charge) and not victims.is_taken(ask):
                    eviction = victims.eviction_for(ask)
                    if eviction and not excess(left, eviction.total.items()):
                        victims.take(eviction)
        message = f"queue {queue.path} is over its maximum"
        grounds = Grounds(EvictionRule.QUEUE_MAXIMUM, queue.path)
        for eviction in list(victims.chosen):
            for ask in eviction.asks if _overuse(queue) else ():
                if ask.node and not ask.leaving:
                    self.commit.evict(ask, Termination.PREEMPTED_BY_SCHEDULER, message, grounds)
            yield

    def _cheapest_first(self, part: Queue, entitlement: ForQuota) -> Steps[list[Ask]]:
        costs = []
        for app in [app for queue in part.subtree() for app in queue.apps.values()]:
            for ask in list(app.allocations()):
                self.partition.meter.steps += 3
                if entitlement.covers(ask):
                    costs.append((cost_of(entitlement, ask), ask))
                yield
        return [ask for _, ask in sorted(costs, key=itemgetter(0))]


def _overuse(queue: Queue) -> Resources:
    return {name: over for name, most in queue.limit.max.items() if (over := queue.staying(name) - most) > 0}


def _shares(queue: Queue, amount: Resources) -> list[tuple[Queue, Resources]]:
    """Split an amount among the leaves, at each level in proportion to usage above the guarantee."""
    if not queue.children:
        return [(queue, amount)]
    surpluses = {
        child: {name: max(0, child.staying(name) - child.guaranteed.get(name, 0)) for name in amount}
        for _, child in sorted(queue.children.items())
    }
    total: Resources = {}
    for surplus in surpluses.values():
        add(total, surplus.items())
    return [
        share
        for child, surplus in surpluses.items()
        for share in _shares(child, {t: most * surplus[t] // (total[t] or 1) for t, most in amount.items()})
    ]
