"""Whether work fits its budgets, given what is spent, promised and held for others."""

from ..model.budget import Bill, Budget
from ..model.demand import Job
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
    return next((each for each in bill.budgets if excess(each.total, bill.cost)), None) if bill else None


def lack_under(budget: Budget, bill: Bill, asker: Asker, now: float) -> Resources:
    # Victims have been evicted for it, or it keeps a running gang whole: stopping it now would waste more.
    if max(asker.tier, asker.reservation.tier if asker.reservation else 0) >= Tier.VACANCY:
        return {}
    return excess(left_for(budget, asker, now), bill.cost) or lack_beside_earmark(budget, bill, asker)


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
