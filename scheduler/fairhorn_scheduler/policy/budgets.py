"""What time does to work that waits under a budget: the budget renews, or running work uses it up.

So that cheaper work cannot starve a costly job, the oldest one that a budget holds back gets an earmark,
which becomes a reservation at the renewal.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from ..books.changes import Changes
from ..books.over_time import bill_held_by
from ..books.partition import Partition
from ..line.line import Line
from ..model.ask import age_order
from ..model.budget import Budget, Earmark
from ..model.clock import Alarm
from ..model.contender import Contender
from ..model.demand import Group, Job, Lane
from ..model.reservation import Holding, Tier
from ..model.steps import Steps
from ..plan.budgets import is_affordable, lack_under, too_small_budget
from ..plan.chooser import Rankings
from ..plan.limits import full_slot
from ..plan.soonest import Soonest
from .base import Commit, Policy, Review

_LOOK_SECONDS = 60.0  # while a budget drains under work that could still pay


class Budgets(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._alarm = Alarm(partition.clock, self._look_again)
        self._renewals: dict[Budget, int] = {}  # of those that work waited under at the last review
        self._earmarked: dict[Budget, Job] = {}
        self._never_fit: dict[Lane, int] = {}  # with the version of the nodes

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        for budget, job in list(self._earmarked.items()):
            self.partition.meter.steps += 2
            earmark = budget.earmark
            has_renewed = earmark is not None and budget.spending.unix_time >= earmark.renews_at
            if earmark and _waits_under(budget, job) and not has_renewed:
                continue
            del self._earmarked[budget]
            self.commit.set_earmark(budget, None)
            is_free = _waits_under(budget, job) and not (job.reservation or full_slot(job.app.slots_needed()))
            if has_renewed and is_free and is_affordable(job):
                self.commit.reserve(job, Tier.ORDINARY, Holding(job.demand.least()))
            yield

    def wants_review(self) -> bool:
        return bool(self._earmarked)

    def review(self, review: Review) -> Steps[None]:
        partition = self.partition
        if not partition.over_time.has_budgets:
            return
        waiting: dict[Budget, list[Lane]] = {}
        for lane in self.line.root.lanes:
            for budget in lane.bill.budgets if lane.bill else ():
                waiting.setdefault(budget, []).append(lane)
        partition.meter.steps += len(self.line.root.lanes)
        partition.changes.any |= not all(_waits_under(*each) for each in self._earmarked.items())
        self._never_fit = {lane: at for lane, at in self._never_fit.items() if lane.groups}
        seen, self._renewals = self._renewals, {budget: budget.renews_at for budget in waiting}
        for budget, lanes in waiting.items():
            if seen.get(budget) != self._renewals[budget]:  # perhaps since its work was parked
                self.commit.budget_changed(budget)
            yield from self._drop_what_it_cannot_pay(budget)
            refused: dict[Lane, None] = {}
            for lane in lanes:
                partition.meter.steps += 8 + len(budget.reserved_for)
                if lane.bill and lack_under(budget, lane.bill, lane.demand.asker(), partition.clock.now):
                    refused[lane] = None
                yield
            if budget.earmark is None and budget.is_known:
                yield from self._grant_earmark(budget, refused)
            self._set_alarm(budget, could_pay=len(refused) < len(lanes))

    def _drop_what_it_cannot_pay(self, budget: Budget) -> Steps[None]:
        """The room would lie idle until the renewal."""
        for held in reversed(list(budget.reserved_for)):
            self.partition.meter.steps += 8 + len(budget.reserved_for)
            if held in budget.reserved_for and held.asks[0].group:
                job, bill = Job.holding(held), bill_held_by(held)
                lack = bill and lack_under(budget, bill, job.asker(), self.partition.clock.now)
                if lack or not is_affordable(job):
                    self.commit.unreserve(held)
            yield

    def _grant_earmark(self, budget: Budget, refused: dict[Lane, None]) -> Steps[None]:
        partition = self.partition
        lanes = {
            lane
            for lane in refused
            if (lane.demand.standing.span < inf or lane.demand.is_divisible)
            and not too_small_budget(lane.bill)
            and self._never_fit.get(lane) != partition.nodes_version
        }
        groups = []
        for group in _groups_below(budget.queue, lanes) if lanes else ():
            partition.meter.steps += 2
            if group.app.may_reserve:
                groups.append((age_order(group.asks[0]), group))
            yield
        for _, group in sorted(groups, key=lambda each: each[0]):
            if group.is_in_line and (lane := group.lane) in lanes and lane.bill:
                lanes.remove(lane)
                job = group.next_job()
                if not (yield from Soonest(partition, job, Rankings(partition.meter)).plan()):
                    self._never_fit[lane] = partition.nodes_version
                elif job.is_in_line:
                    self._earmarked[budget] = job
                    self.commit.set_earmark(budget, Earmark(lane.bill, job.demand.standing, budget.renews_at))
                    return

    def _set_alarm(self, budget: Budget, *, could_pay: bool) -> None:
        """None is set if a renewal would change nothing, so work that can never pay keeps nobody awake."""
        clock = self.partition.clock
        if budget.earmark or budget.left() != budget.total or budget.is_draining:
            self._alarm.ring_by(budget.renews_at - clock.epoch)
        if could_pay and budget.is_draining:
            self._alarm.ring_by(clock.now + _LOOK_SECONDS)

    def _look_again(self) -> None:
        for budget in self._renewals:
            self.commit.budget_changed(budget)


def _waits_under(budget: Budget, job: Job) -> bool:
    """An operator may have moved it to another queue."""
    return job.is_in_line and budget in job.app.queue.budgets


def _groups_below(contender: Contender, lanes: set[Lane]) -> Iterator[Group]:
    for below in [rank.owner for rank in contender.order]:
        if not isinstance(below, Group):
            yield from () if below.lanes.keys().isdisjoint(lanes) else _groups_below(below, lanes)
        elif below.lane in lanes and below.is_in_line:
            yield below
