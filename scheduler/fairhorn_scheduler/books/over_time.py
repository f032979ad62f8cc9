"""The books of use over time: budgets, and decayed use. Only queues that are set up for one are counted."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING

from fairhorn_contract.devices import split_model

from ..model.ask import Ask
from ..model.budget import Bill, Budget, Earmark, bill_for, bill_of
from ..model.queue import Queue
from ..model.reservation import Reservation, Tier
from ..model.resources import add
from ..model.tally import TICKS, Decay, Measure, Spending, Tally

if TYPE_CHECKING:
    from .partition import Partition

_TALLIES_BEFORE_A_SWEEP = 1000


class OverTime:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        # By path, since a dynamic queue that empties and comes back must not start afresh.
        self.tallies: dict[str, dict[Measure, Tally]] = {}
        self._sweep_at = _TALLIES_BEFORE_A_SWEEP
        self._bills: dict[Reservation, Bill] = {}
        self._is_known = True
        self.has_budgets = False
        self.shares_due_at = inf  # when the order is next to take in how past use has moved

    def follow(self, queue: Queue, *, attach: bool = True) -> None:
        """Count for a queue what its settings ask, which its parent must have had done first."""
        settings, parent = queue.settings, queue.parent
        measures: list[Measure] = [settings.budget_period] if settings.budget else []
        if parent and parent.settings.half_life:
            measures.append(parent.settings.half_life)
        known = self.tallies.get(queue.path, {})
        own = {measure: known.get(measure) or self._new_tally(measure) for measure in measures}
        budget, queue.budget, queue.past = queue.budget, None, None
        for tally in own.values():
            if attach:
                tally.settle()
                tally.used = queue.used
            if isinstance(tally, Decay):
                queue.past = tally
            else:
                queue.budget = budget = budget or Budget(queue)
                budget.spending, budget.is_known = tally, self._is_known
                budget.total = {name: seconds * TICKS for name, seconds in settings.budget.items()}
                budget.model_attributes = {
                    name: self._partition.config.model_attribute(split_model(name)[0])
                    for name in budget.total
                    if split_model(name)[1]
                }
        queue.tallies = (*own.values(), *(parent.tallies if parent else ()))
        queue.budgets = (*filter(None, [queue.budget]), *(parent.budgets if parent else ()))
        if attach:
            self._keep(queue, own)

    def recount_promises(self) -> None:
        """After a reload, which may have put other budgets over what runs."""
        for budget in self.budgets():
            budget.forget_promises()
            self.set_earmark(budget, None)
        for app in self._partition.apps.values() if self._partition.ledger.timed else ():
            for ask in app.allocations() if app.queue.budgets else ():
                self._promise(ask)

    def budgets(self) -> Iterator[Budget]:
        queues = self._partition.queues.by_path.values() if self.has_budgets else ()
        return filter(None, [queue.budget for queue in queues])

    # The ledger calls these before it changes what the queues use.

    def charge(self, ask: Ask) -> None:
        for tally in ask.app.queue.tallies:
            tally.settle()
        self._promise(ask)

    def refund(self, ask: Ask) -> None:
        for tally in ask.app.queue.tallies:
            tally.settle()
        self.withdraw_promise(ask)

    def withdraw_promise(self, ask: Ask) -> None:
        """Also when it is told to stop, which is at the latest when its runtime is over."""
        for budget in ask.app.queue.budgets:
            if ask in budget.promises:
                budget.withdraw_promise(ask)
                self._partition.changes.limit_changed(budget)

    def hold(self, reservation: Reservation) -> None:
        """A job that holds room holds its cost too, or others would spend that while it waits."""
        if bill := self._bills.pop(reservation, None):
            for budget in bill.budgets:
                add(budget.reserved, budget.reserved_for.pop(reservation), -1)
                self._partition.changes.limit_changed(budget)
        if reservation.total and reservation.tier is not Tier.VACANCY and (bill := bill_held_by(reservation)):
            self._bills[reservation] = bill
            for budget in bill.budgets:
                budget.reserved_for[reservation] = bill.cost
                add(budget.reserved, bill.cost)

    def set_earmark(self, budget: Budget, earmark: Earmark | None) -> None:
        budget.earmark = earmark
        if earmark:
            budget.count_carried_from(earmark.renews_at * TICKS)
        self.changed(budget)

    def changed(self, budget: Budget) -> None:
        self._partition.changes.limit_changed(budget)
        self._partition.version += 1

    def refresh_shares_within(self, seconds: float) -> None:
        self.shares_due_at = min(self.shares_due_at, self._partition.clock.now + seconds)

    # For bringing back what was used before

    def set_known(self, is_known: bool) -> None:
        self._is_known = is_known
        for budget in self.budgets():
            budget.is_known = is_known
            self.changed(budget)

    def tally_for(self, path: str, measure: Measure) -> Tally | None:
        """None if the queue exists and is not counted so. One that does not exist may yet be made."""
        if path in self._partition.queues.by_path:
            return self.tallies.get(path, {}).get(measure)
        own = self.tallies.setdefault(path, {})
        return own.get(measure) or own.setdefault(measure, self._new_tally(measure))

    def _promise(self, ask: Ask) -> None:
        if ask.terms.runtime < inf and not ask.leaving:
            for budget in ask.app.queue.budgets:
                budget.promise(ask)

    def _new_tally(self, measure: Measure) -> Tally:
        clock = self._partition.clock
        return Spending(measure, clock) if isinstance(measure, str) else Decay(measure, clock)

    def _keep(self, queue: Queue, own: dict[Measure, Tally]) -> None:
        self.tallies.pop(queue.path, None)
        if not own:
            return
        if len(self.tallies) > self._sweep_at and not queue.managed:
            live = self._partition.queues.by_path
            self.tallies = {
                path: tallies
                for path, tallies in self.tallies.items()
                if path in live or not all(each.is_blank for each in tallies.values())
            }
            self._sweep_at = _TALLIES_BEFORE_A_SWEEP + 2 * len(self.tallies)
        self.tallies[queue.path] = own
        self.has_budgets |= queue.budget is not None
        if queue.past:
            self.refresh_shares_within(queue.past.stale_after)


def bill_held_by(reservation: Reservation) -> Bill | None:
    return bill_for(reservation.assignments) if reservation.assignments else bill_of(reservation.asks)
