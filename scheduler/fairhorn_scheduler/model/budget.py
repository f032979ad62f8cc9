"""A cap on what a queue uses in a period, and what work would cost under it. Both are amounts times ticks."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from .limit import Limit
from .resources import Amounts, Resources, add, amounts_of, total_of
from .tally import TICKS, Spending

if TYPE_CHECKING:
    from .ask import Ask
    from .queue import Queue
    from .reservation import Reservation, Standing


class Bill(NamedTuple):
    """What a job needs of the budgets above it.

    With 8 GPUs for a declared hour, that is 8 GPU-hours. Without a runtime it is the least that can be
    counted, so such work needs only that something is left.
    """

    budgets: tuple[Budget, ...]
    cost: Amounts
    amounts: Amounts  # that it holds while it runs


class Earmark(NamedTuple):
    """Part of the next period, kept for one job."""

    bill: Bill
    standing: Standing
    renews_at: int  # Unix time


class Budget(Limit):
    """Work is parked on it as on any limit, but it has no maximum, and `app.limits` leaves it out."""

    __slots__ = (
        "_promised_rate",
        "_promised_until",
        "carried",
        "carried_from",
        "earmark",
        "is_known",
        "promises",
        "reserved",
        "reserved_for",
        "spending",
        "total",
    )

    spending: Spending
    total: Resources

    def __init__(self, queue: Queue) -> None:
        super().__init__("budget", queue)
        self.is_known = True  # false while what was spent before is being read back
        self.earmark: Earmark | None = None
        self.reserved_for: dict[Reservation, Amounts] = {}
        self.reserved: Resources = {}
        self.forget_promises()

    @property
    def renews_at(self) -> int:
        """In Unix time."""
        return self.spending.bounds[1]

    def promised(self, name: str, tick: int) -> int:
        """The rest of the runtimes that running work has declared."""
        return max(0, self._promised_until.get(name, 0) - self._promised_rate.get(name, 0) * tick)

    def left(self) -> Resources:
        """Below zero if it is overspent. What is reserved is not taken off."""
        spending = self.spending
        tick = spending.tick
        return {
            name: total - spending.spent(name, tick) - self.promised(name, tick)
            for name, total in self.total.items()
        }

    @property
    def is_draining(self) -> bool:
        """Whether time alone lowers what is left, because work runs that has promised no end."""
        return any(self.queue.used.get(name, 0) > self._promised_rate.get(name, 0) for name in self.total)

    def promise(self, ask: Ask) -> None:
        spending = self.spending
        end = spending.tick_of(ask.placed_at) + _ticks(ask)
        self.promises[ask] = end = max(end, spending.tick)
        self._count_promise(ask, end, 1)

    def withdraw_promise(self, ask: Ask) -> None:
        if (end := self.promises.pop(ask, None)) is not None:
            self._count_promise(ask, end, -1)

    def forget_promises(self) -> None:
        self.promises: dict[Ask, int] = {}  # the tick at which each ends
        self._promised_rate: Resources = {}
        self._promised_until: Resources = {}  # amounts times those ticks
        self.carried: Resources = {}  # the part of the promises that lies after the tick `carried_from`
        self.carried_from = 0

    def count_carried_from(self, tick: int) -> None:
        if tick != self.carried_from:
            self.carried, self.carried_from = {}, tick
            for ask, end in self.promises.items():
                add(self.carried, ask.shape.charge, max(0, end - tick))

    def _count_promise(self, ask: Ask, end: int, step: int) -> None:
        amounts = ask.shape.charge
        add(self._promised_rate, amounts, step)
        add(self._promised_until, amounts, step * end)
        add(self.carried, amounts, step * max(0, end - self.carried_from))

    def __str__(self) -> str:
        return f"the budget of queue {self.queue.path}"


def bill_of(asks: Sequence[Ask], spares: Sequence[Ask] = ()) -> Bill | None:
    """None if no budget counts what they use. A spare may stand in, so the costliest members are billed."""
    if not (budgets := asks[0].app.queue.budgets):
        return None
    costs: dict[str, list[int]] = {name: [] for budget in budgets for name in budget.total}
    open_ended = set()
    for ask in (*asks, *spares):
        for name, amount in ask.shape.charge:
            if name in costs and ask.terms.runtime < inf:
                costs[name].append(amount * _ticks(ask))
            else:
                open_ended.add(name)
    cost = {name: sum(sorted(each)[-len(asks) :]) + (name in open_ended) for name, each in costs.items()}
    budgets = tuple(budget for budget in budgets if any(cost[name] for name in budget.total))
    if not budgets:
        return None
    held = total_of(ask.shape.charge for ask in asks)
    return Bill(budgets, amounts_of(cost), amounts_of({name: held.get(name, 0) for name in cost}))


def _ticks(ask: Ask) -> int:
    return max(1, round(ask.terms.runtime * TICKS))
