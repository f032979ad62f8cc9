"""Queues, with the sums over their subtrees that scheduling does not need and so does not keep."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf

from ..books.partition import Partition
from ..messages import AppState, Termination
from ..model.application import Application
from ..model.budget import Budget
from ..model.queue import Queue
from ..model.resources import Resources, add, without_zeros
from ..model.tally import TICKS
from .applications import waiting_since
from .frozen import BudgetView, QueueView


@dataclass(slots=True)
class _Totals:
    pending: Resources = field(default_factory=dict)
    preempting: Resources = field(default_factory=dict)
    allocations: int = 0
    waiting_asks: int = 0
    waiting_applications: int = 0
    waiting_since: float = inf
    running_applications: int = 0
    starting_applications: list[str] = field(default_factory=list)

    def add_application(self, app: Application) -> None:
        self.allocations += app.placed
        if app.state is AppState.RUNNING:
            self.running_applications += 1
        elif app.has_slot:
            self.starting_applications.append(app.id)
        if waiting := app.waiting:
            add(self.pending, app.pending().items())
            self.waiting_asks += waiting
            self.waiting_applications += 1
            if not app.is_held:
                self.waiting_since = min(self.waiting_since, waiting_since(app))

    def add_below(self, below: "_Totals") -> None:
        add(self.pending, below.pending.items())
        self.allocations += below.allocations
        self.waiting_asks += below.waiting_asks
        self.waiting_applications += below.waiting_applications
        self.waiting_since = min(self.waiting_since, below.waiting_since)
        self.running_applications += below.running_applications
        self.starting_applications += below.starting_applications


def views(partition: Partition, paths: Iterable[str]) -> Iterator[QueueView | None]:
    totals: defaultdict[str, _Totals] = defaultdict(_Totals)
    for leaf in [queue for queue in partition.queues.by_path.values() if queue.apps]:
        own = _Totals()
        for app in list(leaf.apps.values()):
            own.add_application(app)
            yield None
        for above in leaf.path_up:
            totals[above.path].add_below(own)
    for ask in list(partition.ledger.leaving):
        if ask.leaving is Termination.PREEMPTED_BY_SCHEDULER:
            for above in ask.app.queue.path_up:
                add(totals[above.path].preempting, ask.shape.charge)
        yield None
    for path in paths:
        if queue := partition.queues.by_path.get(path):
            yield _view(partition, queue, totals[path])


def _view(partition: Partition, queue: Queue, totals: _Totals) -> QueueView:
    return QueueView(
        partition=partition.name,
        path=queue.path,
        children=tuple(sorted(child.path for child in queue.children.values())),
        leaf=queue.is_leaf,
        managed=queue.managed,
        draining=queue.draining,
        paused=queue.paused_by() is not None,
        settings=queue.settings,
        template=queue.config.template,
        guaranteed=dict(queue.guaranteed),
        max=dict(_maximum(partition, queue)),
        budget=_budget_view(queue.budget) if queue.budget else None,
        headroom=_headroom(partition, queue),
        max_applications=queue.limit.max_apps,
        allocated=without_zeros(queue.used),
        pending=without_zeros(totals.pending),
        preempting=without_zeros(totals.preempting),
        allocations=totals.allocations,
        running_applications=totals.running_applications,
        starting_applications=tuple(sorted(totals.starting_applications)),
        waiting_applications=totals.waiting_applications,
        waiting_asks=totals.waiting_asks,
        waiting_since=totals.waiting_since if totals.waiting_since < inf else None,
        priority=queue.lift(queue.priorities[-1]) if queue.priorities else None,
    )


def _budget_view(budget: Budget) -> BudgetView:
    spending, tick = budget.spending, budget.spending.tick
    spent = {name: spending.spent(name, tick) for name in budget.total}
    promised = {name: budget.promised(name, tick) + budget.reserved.get(name, 0) for name in budget.total}
    return BudgetView(
        period=spending.period,
        renews_at=budget.renews_at,
        total={name: total / TICKS for name, total in budget.total.items()},
        spent={name: float(amount) / TICKS for name, amount in spent.items()},
        promised={name: float(amount) / TICKS for name, amount in promised.items()},
        left={
            name: float(max(0, n - spent[name] - promised[name])) / TICKS for name, n in budget.total.items()
        },
    )


def _maximum(partition: Partition, queue: Queue) -> Mapping[str, int]:
    return queue.limit.max if queue.parent else partition.ledger.capacity


def _headroom(partition: Partition, queue: Queue) -> Resources:
    room: Resources = {}
    for above in queue.path_up:
        for name, most in _maximum(partition, above).items():
            left = most - above.used.get(name, 0)
            room[name] = min(left, room.get(name, left))
    return room
