"""Brings a queue back down to its maximum, some time after it came to be over it."""

from ...messages import Termination
from ...record import EvictionRule
from ...state.application import Application
from ...state.ask import Ask
from ...state.node import Node
from ...state.partition import Partition
from ...state.queue import Queue
from ...state.resources import Resources, add, excess
from ...state.timers import Timer
from ..base import Policy
from .mandate import QuotaMandate, staying
from .victims import Selection, preference


def _overuse(queue: Queue) -> Resources:
    return {name: over for name, most in queue.limit.max.items() if (over := staying(queue, name) - most) > 0}


class QuotaPreemption(Policy):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._countdowns: dict[Queue, tuple[float, Timer]] = {}  # since when, and the timer

    def charged_unchecked(self, app: Application) -> None:
        if self.partition.config.quota_preemption_enabled:
            for queue in app.queue.path_up:
                self._watch(queue)

    def removed(self, ask: Ask, node: Node | None) -> None:
        for queue in ask.app.queue.path_up if self._countdowns else ():
            if queue in self._countdowns:
                self._watch(queue)

    def reconfigured(self) -> None:
        for queue in [*self._countdowns, *self.partition.queues.root.subtree()]:
            self._watch(queue)

    def _watch(self, queue: Queue) -> None:
        """Start, shift or stop a queue's countdown."""
        clock, delay = self.partition.clock, queue.settings.quota_preemption_delay
        applies = (
            self.partition.config.quota_preemption_enabled and queue.managed and delay > 0 and _overuse(queue)
        )
        since, timer = self._countdowns.pop(queue, (clock.now, None))
        if not (applies and timer and timer.at == since + delay):
            clock.cancel(timer)
            timer = clock.call_at(since + delay, lambda: self._enforce(queue)) if applies else None
        if timer:
            self._countdowns[queue] = since, timer

    def _enforce(self, queue: Queue) -> None:
        del self._countdowns[queue]
        mandate = QuotaMandate(queue)
        selection = Selection(mandate, {}, None)
        amount = _overuse(queue)
        # Each part gives its share; what rounding and odd sizes leave over then comes from any of them.
        for part, share in [*_shares(queue, amount), (queue, amount)]:
            asks = [ask for each in part.subtree() for app in each.apps.values() for ask in app.allocations()]
            for ask in sorted(filter(mandate.covers, asks), key=lambda ask: preference(mandate, ask)):
                freed = selection.freed(part.limit)
                left = {name: most - freed.get(name, 0) for name, most in share.items()}
                if not any(left.get(name, 0) > 0 for name, _ in ask.shape.amounts):
                    continue
                unit = selection.unit_for(ask, share)
                if unit and not excess(left, unit.total.items()):
                    selection.take(unit)
        for victim in [ask for unit in selection.units for ask in unit.asks]:
            message = f"queue {queue.path} is over its maximum"
            self.partition.evict(victim, Termination.PREEMPTED_BY_SCHEDULER, message)
            self.partition.record_eviction(victim, EvictionRule.QUEUE_MAXIMUM, queue.path)


def _shares(queue: Queue, amount: Resources) -> list[tuple[Queue, Resources]]:
    """Split an amount among the leaves, at each level in proportion to usage above the guarantee."""
    if not queue.children:
        return [(queue, amount)]
    surpluses = {
        child: {name: max(0, staying(child, name) - child.guaranteed.get(name, 0)) for name in amount}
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
