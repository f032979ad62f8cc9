"""When waiting work will start, going by declared runtimes: reservations first, then the line in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from math import inf
from typing import NamedTuple

from ...books.partition import Partition
from ...line.walk import walk
from ...model.application import Application
from ...model.ask import Ask
from ...model.demand import Group, Job
from ...model.limit import Limit
from ...model.reservation import Assignment
from ...model.resources import excess
from ...model.steps import Steps, within
from ...plan.budgets import blocking_budget
from ...plan.chooser import Rankings
from ...plan.forecast import Forecast
from ...plan.patience import EndlessPatience
from ...plan.soonest import Soonest, waits_of


class Estimate(NamedTuple):
    at: float | None
    basis: str


class Effort(NamedTuple):
    jobs: int  # in line, beyond those with reservations
    steps: int


FOR_A_QUESTION = Effort(jobs=500, steps=300_000)
FOR_A_WATCH = Effort(jobs=32, steps=30_000)

NO_RUNTIMES = Estimate(None, "work in its way declares no runtime (fairhorn/max-runtime)")
NEVER = Estimate(None, "it can never fit the nodes and limits as they are")
NO_SLOT = Estimate(None, "it waits for an application to end, and applications declare no runtime")
NO_BUDGET = Estimate(None, "it waits for its budget to renew, or for promised work to end early")
_TOO_FAR_BACK = Estimate(None, "it is too far back in line to forecast")
_TOO_COSTLY = Estimate(None, "forecasting this far on so many nodes would hold up scheduling")
_PEERS = Estimate(None, "it depends on where other work runs, which cannot be forecast")
_RESERVED = "the declared runtimes of the work in the room that is reserved for it"
_IN_LINE = "the declared runtimes of the work that runs or is ahead of it; later arrivals may overtake it"


class Estimates:
    """Good for one moment. It goes down the line only as far as it is asked to, and its effort allows.

    `steady` leaves out the times that count from the present, and so would move with the clock.
    """

    def __init__(self, partition: Partition, effort: Effort, *, steady: bool = False) -> None:
        self._partition = partition
        self._steps_left = effort.steps
        self._steady = steady
        self._now = partition.clock.now
        self._forecast, self._rankings = Forecast(partition), Rankings(partition.meter)
        self._with_slot: set[Application] = set()
        self._slots_taken: Counter[Limit] = Counter()
        self._known: dict[Ask, Estimate] = {}
        self._hopeless: dict[Group | None, Estimate] = {}
        self._jobs = chain(self._reserved_jobs(), islice(self._jobs_in_line(), effort.jobs))

    def of(self, ask: Ask) -> Steps[Estimate]:
        """For an ask that is in line."""
        while ask not in self._known and ask.group not in self._hopeless:
            if not (yield from self._go_on()):
                return _TOO_FAR_BACK if self._steps_left > 0 else _TOO_COSTLY
        return self._known.get(ask) or self._hopeless[ask.group]

    def times(self) -> Steps[dict[Ask, float]]:
        """All that can be had."""
        while (yield from self._go_on()):
            pass
        return {ask: estimate.at for ask, estimate in self._known.items() if estimate.at is not None}

    def _reserved_jobs(self) -> Iterator[Job]:
        for held in sorted(self._partition.reservations, key=lambda held: (-held.tier, held.number)):
            if held.awaits_asks:
                self._forecast.assume(held.assignments, inf)
            elif held in self._partition.reservations:
                yield Job.holding(held)

    def _jobs_in_line(self) -> Iterator[Job]:
        root = self._partition.queues.root
        lanes = {lane for lane in root.lanes if not lane.demand.reservation}
        yield from (job for _, job in walk(root, lanes, want=lambda group: group not in self._hopeless))

    def _go_on(self) -> Steps[bool]:
        meter, first_step = self._partition.meter, self._partition.meter.steps
        if self._steps_left <= 0 or (job := next(self._jobs, None)) is None:
            return False
        meter.steps += 30 + 5 * len(job.asks)
        estimate = yield from within(meter, self._steps_left, self._estimate(job))
        self._steps_left -= meter.steps - first_step
        if estimate:
            self._known.update(dict.fromkeys(job.asks, estimate))
        if estimate and estimate in (NEVER, NO_SLOT, NO_BUDGET, _PEERS) and (group := job.asks[0].group):
            self._hopeless[group] = estimate
        yield
        return estimate is not None

    def _estimate(self, job: Job) -> Steps[Estimate]:
        partition, forecast, app = self._partition, self._forecast, job.app
        if (held := job.reservation) and held.nodes:
            return self._book(held.assignments, forecast.start_of(held), _RESERVED)
        if any(excess(limit.max, job.demand.least()) for limit in app.limits):
            return NEVER
        if blocking_budget(job.bill, job.asker(), self._now):
            return NO_BUDGET
        slots = () if app in self._with_slot else app.slots_needed()
        if any(limit.running_apps + self._slots_taken[limit] >= limit.max_apps for limit in slots):
            return NO_SLOT
        patience = EndlessPatience(partition, app.queue, job.since)
        plan = yield from Soonest(partition, job, self._rankings, patience, forecast).plan()
        if plan is None:
            return _PEERS if any(ask.shape.peers for ask in job.asks) else NEVER
        self._with_slot.add(app)
        self._slots_taken.update(slots)
        at = max([waits_of(plan).until, *(forecast.headroom_at(limit, plan.total) for limit in app.limits)])
        return self._book(plan.assignments, at, _IN_LINE)

    def _book(self, assignments: Sequence[Assignment], at: float, basis: str) -> Estimate:
        nodes = dict.fromkeys(node for _, node, _ in assignments)
        if self._steady and at <= self._now:
            # Work that overstays leaves the estimate where it was, in the past.
            endings = (ask.ends_at for node in nodes for ask in node.allocations)
            at = max((end for end in endings if end <= self._now), default=inf)
        self._forecast.assume(assignments, at)
        self._rankings.nodes_changed(nodes)
        return Estimate(at, basis) if at < inf else NO_RUNTIMES
