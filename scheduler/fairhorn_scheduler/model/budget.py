"""A cap on what a queue uses in a period, and what work would cost under it. Both are amounts times ticks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from fairhorn_contract.constraints import NodeFilter, Test
from fairhorn_contract.devices import split_model

from .limit import Limit
from .resources import Amounts, Resources, add, amounts_of
from .tally import TICKS, Spending

if TYPE_CHECKING:
    from .ask import Ask
    from .queue import Queue
    from .reservation import Assignment, Reservation, Standing
    from .shape import Shape


class Bill(NamedTuple):
    """What a job needs of the budgets above it.

    With 8 GPUs for a declared hour, that is 8 GPU-hours. Without a runtime it is the least that can be
    counted, so such work needs only that something is left. Until it has nodes, its cost is the least that
    it could be: nothing in a model that it need not run on.
    """

    budgets: tuple[Budget, ...]
    cost: Amounts
    amounts: Amounts  # that it holds while it runs
    is_waived: bool  # as running members of its gang are idle without it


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
        "model_attributes",
        "promises",
        "reserved",
        "reserved_for",
        "spending",
        "total",
    )

    spending: Spending
    total: Resources
    model_attributes: Mapping[str, str]  # for each name in `total` that is a model's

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

    def charge_of(self, shape: Shape, name: str) -> int:
        """Work that can run on one model only is charged for it before it has a node."""
        if name in self.model_attributes and name not in shape.by_name:
            resource, model = split_model(name)
            if _requires(shape.filter, self.model_attributes[name], model):
                return shape.by_name.get(resource, 0)
        return shape.by_name.get(name, 0)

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


def bill_of(asks: Sequence[Ask], spares: Sequence[Ask] = (), booked: Sequence[Shape] = ()) -> Bill | None:
    """None if no budget can count what they use. A spare may stand in, so the costliest members are billed.

    `booked` has the shapes that a plan gives the asks.
    """
    app = asks[0].app
    if not (budgets := app.queue.budgets):
        return None
    members = (*asks, *spares)
    shapes = booked or [ask.shape for ask in members]
    kinds = dict.fromkeys(shapes)
    cost, held = {}, {}
    for name, budget in {name: each for each in budgets for name in each.total}.items():
        amounts = {shape: budget.charge_of(shape, name) for shape in kinds}
        charged = [(amounts[shape], ask) for shape, ask in zip(shapes, members, strict=True)]
        costs = sorted([amount * _ticks(ask) for amount, ask in charged if ask.terms.runtime < inf])
        is_open_ended = any(amount and ask.terms.runtime == inf for amount, ask in charged)
        cost[name] = sum(costs[-len(asks) :]) + is_open_ended
        held[name] = sum([amount for amount, _ in charged[: len(asks)]])
    counted = {name for name in cost if cost[name] or any(shape.varies_in(name) for shape in kinds)}
    if not (budgets := tuple(budget for budget in budgets if not counted.isdisjoint(budget.total))):
        return None
    is_waived = app.gang is not None and app.gang.is_short and app.gang.could_lack(asks[0])
    return Bill(budgets, amounts_of(cost), amounts_of(held), is_waived)


def bill_for(assignments: Sequence[Assignment]) -> Bill | None:
    return bill_of([each.ask for each in assignments], booked=[each.shape for each in assignments])


def _requires(filter: NodeFilter, attribute: str, value: str) -> bool:
    test = Test(attribute, "in", frozenset([value]))
    return any(all(test in alternative for alternative in match) for match in filter.nodes)


def _ticks(ask: Ask) -> int:
    return max(1, round(ask.terms.runtime * TICKS))
