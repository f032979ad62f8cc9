"""Why a budget holds work back."""

from __future__ import annotations

from fairhorn_contract.units import format_hours

from ...model.budget import Bill, Budget
from ...model.reservation import Asker
from ...model.resources import Resources, add, excess
from ...model.tally import TICKS, day_of
from ...plan.budgets import lack_beside_earmark, lack_under, left_for, too_small_budget
from . import phrases
from .answers import Cause, Reason

REMEDY = "raise that budget, or wait for it to renew; more nodes would not start it"
_UNREAD = "what was spent of {} is being read from the history"


class BudgetAllowance:
    """Shares out what is left of each budget, as `Allowance` does under other limits."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._given: dict[Budget, Resources] = {}
        self._left: dict[tuple[Budget, Asker], Resources] = {}

    def fitting(self, bill: Bill, asker: Asker, wanted: int, waived: int) -> tuple[int, Budget | None]:
        """How many of some like jobs can pay or need not, and which budget stops the rest."""
        stop = None
        for budget in sorted(bill.budgets, key=lambda each: -each.renews_at):
            if (budget, asker) not in self._left:
                self._left[budget, asker] = left_for(budget, asker, self._now)
            left, given = self._left[budget, asker], self._given.get(budget, {})
            counts = [(left[name] - given.get(name, 0)) // cost for name, cost in bill.cost if name in left]
            count = 0 if lack_beside_earmark(budget, bill, asker) else min(counts, default=wanted)
            if (count := max(count, waived) * budget.is_known) < wanted:
                wanted, stop = count, budget
        return wanted, stop

    def give(self, bill: Bill, jobs: int) -> None:
        for budget in bill.budgets:
            add(self._given.setdefault(budget, {}), bill.cost, jobs)


def held_by(budget: Budget, bill: Bill, who: str) -> str:
    """It has no figure that moves with the clock."""
    if small := too_small_budget(bill):
        return _too_costly(small, bill, who)
    if not budget.is_known:
        return _UNREAD.format(budget)
    names = [name for name, _ in bill.cost if name in budget.total] or list(budget.total)
    return f"{_terms(budget, names)}, and too little of it is left for {who}; {_renewal(budget)}"


def budget_causes(bill: Bill | None, asker: Asker, who: str, now: float) -> list[Cause]:
    if bill is None:
        return []
    causes = [_cause(budget, bill, asker, who, now) for budget in bill.budgets]
    return [cause for cause in causes if cause]


def _cause(budget: Budget, bill: Bill, asker: Asker, who: str, now: float) -> Cause | None:
    path, cost = budget.queue.path, dict(bill.cost)
    if excess(budget.total, bill.cost) and not bill.is_waived:
        remedy = "raise the budget, or ask for less or declare a shorter runtime"
        return Cause(Reason.BUDGET, _too_costly(budget, bill, who), remedy, path)
    if not budget.is_known:
        return Cause(Reason.BUDGET, _UNREAD.format(budget), "wait a few seconds", path)
    if not (lack := lack_under(budget, bill, asker, now)):
        return None
    name, left, tick = next(iter(lack)), left_for(budget, asker, now), budget.spending.tick
    is_declared = cost[name] > 1
    if left[name] >= cost[name]:
        state = f"{who} would run into the next period, of which too much is earmarked for another job"
        remedy = "wait for the renewal, or declare a shorter runtime"
    else:
        spent = budget.spending.spent(name, tick)
        promised = budget.total[name] - spent - left[name]
        state = f"{_hours(name, spent)} are spent and {_hours(name, promised)} promised"
        state += f", and {who} needs {_hours(name, cost[name])}" if is_declared else ""
        remedy = "wait for the renewal, or raise the budget"
        remedy += f" by {_hours(name, lack[name])}" if is_declared else ""
        remedy += ", or declare a shorter runtime" if is_declared and left[name] > 0 else ""
    return Cause(Reason.BUDGET, f"{_terms(budget, [name])}; {state}; {_renewal(budget)}", remedy, path)


def _too_costly(budget: Budget, bill: Bill, who: str) -> str:
    name = next(iter(excess(budget.total, bill.cost)))
    cost = dict(bill.cost)[name]
    needs = f", and {who} needs {_hours(name, cost)}, which no renewal will give" if cost > 1 else ""
    return _terms(budget, [name]) + needs


def _terms(budget: Budget, names: list[str]) -> str:
    amounts = phrases.some_of(f"{_hours(name, budget.total[name])} of {name}" for name in names)
    return f"queue {budget.queue.path} has a budget of {amounts} a {budget.spending.period}"


def _renewal(budget: Budget) -> str:
    return f"it renews on {day_of(budget.renews_at)} at 00:00 UTC"


def _hours(name: str, ticks: int) -> str:
    return format_hours(name, float(ticks) / TICKS)
