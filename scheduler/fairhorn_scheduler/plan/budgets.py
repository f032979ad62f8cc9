"""Whether work fits its budgets, given what is spent, promised and held for others."""

from collections.abc import Iterator
from fractions import Fraction
from math import inf
from typing import cast

from ..model.budget import Bill, Budget
from ..model.demand import Job, choosy_budgets
from ..model.reservation import Asker, Tier
from ..model.resources import Resources, add, excess
from ..model.tally import TICKS


def blocking_budget(bill: Bill | None, asker: Asker, now: float) -> Budget | None:
    """One that keeps the work from starting now."""
    for budget in bill.budgets if bill else ():
        if bill and (not budget.is_known or lack_under(budget, bill, asker, now)):
            return budget
    return None


def is_affordable(job: Job) -> bool:
    """By what is known so far, which is enough for holding room."""
    if (bill := job.bill) is None:
        return True
    asker, now = job.asker(), bill.budgets[0].spending.now
    return not any(lack_under(budget, bill, asker, now) for budget in bill.budgets)


def too_small_budget(bill: Bill | None) -> Budget | None:
    """One that could not pay for the work even when it is new."""
    if bill is None or bill.is_waived:
        return None
    return next((each for each in bill.budgets if excess(each.total, bill.cost)), None)


def lack_under(budget: Budget, bill: Bill, asker: Asker, now: float) -> Resources:
    if _is_exempt(bill, asker):
        return {}
    return excess(left_for(budget, asker, now), bill.cost) or lack_beside_earmark(budget, bill, asker)


def affordable_amounts(job: Job) -> Iterator[Resources]:
    """For each budget that may rule out some models or devices, the most that the job can pay for.

    With 6 hours of H100 left, a job of 2 hours may have 3. A budget that it cannot pay on any node gives
    nothing, since the nodes are then not the question.
    """
    demand = job.demand
    if not (budgets := choosy_budgets(job.app, demand.parts + demand.spares)) or (bill := job.bill) is None:
        return
    asker, now = job.asker(), budgets[0].spending.now
    runtime = max(
        [ask.terms.runtime for ask in (*job.asks, *job.spares) if ask.terms.runtime < inf], default=0
    )
    for budget in () if _is_exempt(bill, asker) else budgets:
        if not lack_under(budget, bill, asker, now):
            yield {
                name: cast("int", Fraction(max(0, left)) / max(1, round(runtime * TICKS)))
                for name, left in left_for(budget, asker, now).items()
                if (runtime or left < 1) and any(shape.varies_in(name) for shape in demand.shapes())
            }


def _is_exempt(bill: Bill, asker: Asker) -> bool:
    """Victims have been evicted for it, or it keeps a running gang whole: stopping it would waste more."""
    tier = max(asker.tier, asker.reservation.tier if asker.reservation else 0)
    return bill.is_waived or tier >= Tier.VACANCY


def left_for(budget: Budget, asker: Asker, now: float) -> Resources:
    """Reserved cost yields as reserved room does, except to backfill: what is spent does not come back."""
    left = budget.left()
    if budget.reserved_for:
        asker = asker.without_backfill()
        for reservation, cost in budget.reserved_for.items():
            if not reservation.yields_to(asker, now):
                add(left, [item for item in cost if item[0] in left], -1)
    return left


def lack_beside_earmark(budget: Budget, bill: Bill, asker: Asker) -> Resources:
    """Work that runs past the renewal must leave enough of the next period for the job that has an earmark.

    Of 100 GPU-hours a day, a held job needs 80. Work that starts now may then run 20 into tomorrow, in all.
    """
    earmark = budget.earmark
    if earmark is None or earmark.bill == bill or asker.reservation or asker.passes:
        return {}
    ticks_left = earmark.renews_at * TICKS - budget.spending.tick
    if ticks_left <= 0 or asker.standing.outranks(earmark.standing):
        return {}
    held = dict(bill.amounts)
    carried = [(name, n) for name, cost in bill.cost if (n := cost - held.get(name, 0) * ticks_left) > 0]
    room = {
        name: budget.total[name] - budget.carried.get(name, 0) - cost
        for name, cost in earmark.bill.cost
        if name in budget.total
    }
    return excess(room, carried)
