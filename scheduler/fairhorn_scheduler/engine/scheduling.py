"""The pass: take in what has changed, place or park the first open job in line, and review what is stuck.

Whatever may take long is a task, which pauses when the budget is spent and goes on at the next call. One
task runs at a time, so only commands can change the books during a pause.
"""

from __future__ import annotations

from math import inf

from ..books.changes import Changes
from ..model.clock import Alarm
from ..model.demand import Group, Lane, Refusal
from ..model.node import Node
from ..model.shape import Shape
from ..model.steps import Steps
from ..plan.budgets import blocking_budget
from ..plan.free_now import may_borrow
from ..plan.packer import Plan
from ..plan.preferring import has_preferences
from ..plan.start import find_start
from ..policy.base import Review
from .commit import Committer
from .waking import Waker

_STEPS_FOR_A_PLACEMENT = 16
_LEAST_REVIEW_GAP, _LONGEST_REVIEW_GAP = 0.25, 5.0
_REVIEW_GAP_PER_STEP = 10e-6  # seconds, which keeps reviews to about a tenth of the time


class Pass:
    def __init__(self, commit: Committer) -> None:
        self._commit, self._partition, self._line = commit, commit.partition, commit.line
        self._waker = Waker(commit.partition, commit.line.parking)
        self._task: Steps[None] | None = None
        self._filling: Steps[None] | None = None
        self._steps = 0
        self._reviewed_version = -1
        self._review_allowed_at = -inf
        self._review_due_at = inf
        self._alarm = Alarm(commit.partition.clock)

    def run(self, budget: int) -> bool:
        """Returns whether it stopped for the budget."""
        meter = self._partition.meter
        meter.steps = self._steps  # what questions have cost meanwhile must not reach a decision
        try:
            return self._run_until(meter.steps + budget * _STEPS_FOR_A_PLACEMENT)
        finally:
            self._steps = meter.steps

    def _run_until(self, last_step: int) -> bool:
        partition, meter, line, commit = self._partition, self._partition.meter, self._line, self._commit
        if self._filling or partition.peers.unfilled:
            self._filling = self._go_on(self._filling or partition.peers.fill(commit.reshape), last_step)
        if partition.clock.now >= partition.over_time.shares_due_at and line.root.order:
            partition.changes.any = True
        while meter.steps < last_step:
            if self._task:
                self._task = self._go_on(self._task, last_step)
            elif partition.changes.any:
                self._task = self._take_in_changes()
            elif group := line.first_open():
                # The one fast path: the node index answers for most asks, and the planner for the rest.
                ask, lane = group.asks[0], group.lane
                shape = ask.shape
                if (
                    group.is_routine
                    and not group.app.reservations
                    and not ((shape.peers or ask.terms.preferences) and has_preferences(partition, ask))
                    and (not (lane.limits or lane.bill) or self._is_allowed(shape, lane))
                ):
                    node, booked = partition.index.first_fit(shape), None
                    if node and (
                        not (shape.need or node.models) or (booked := self._book(shape, node, lane))
                    ):
                        commit.place(ask, node, booked)
                        meter.steps += _STEPS_FOR_A_PLACEMENT
                        continue
                    if not (node or partition.unlimited_node or may_borrow(partition, lane.demand.asker())):
                        self._waker.park(lane, Refusal(), 0)
                        meter.steps += _STEPS_FOR_A_PLACEMENT
                        continue
                self._task = self._try(group)
            else:
                self._waker.forget_woken()
                if not self._is_review_due():
                    return False
                self._task = self._review()
        return True

    def _is_allowed(self, shape: Shape, lane: Lane) -> bool:
        if lane.bill and blocking_budget(lane.bill, lane.demand.asker(), self._partition.clock.now):
            return False
        for limit in lane.limits:  # noqa: SIM110 - all() is three times slower here
            if not limit.has_room(shape.charge):
                return False
        return True

    def _book(self, shape: Shape, node: Node, lane: Lane) -> Shape | None:
        """None if that takes a long search, or a limit may rule out what it would get."""
        booked = self._partition.bookings.pick(shape.plain, node, node.room).booked
        self._partition.meter.steps += _STEPS_FOR_A_PLACEMENT
        for limit in lane.demand.limits:
            if booked and (limit.kind == "budget" or not limit.has_room(booked.charge)):
                return None
        return booked

    def _go_on(self, task: Steps[None], last_step: int) -> Steps[None] | None:
        """Returns the task if it is unfinished."""
        meter = self._partition.meter
        for _ in task:
            if meter.steps >= last_step:
                return task
        return None

    def _try(self, group: Group) -> Steps[None]:
        job, lane, first_step = group.next_job(), group.lane, self._partition.meter.steps
        outcome = yield from find_start(self._partition, job)
        if not job.is_in_line:
            return
        if isinstance(outcome, Plan):
            self._commit.start(outcome)
        elif lane in self._line.parking.open and group.lane is lane:
            self._waker.park(lane, outcome, self._partition.meter.steps - first_step)

    def _take_in_changes(self) -> Steps[None]:
        partition, hooks = self._partition, self._commit.hooks
        partition.meter.steps += 10
        changes, partition.changes = partition.changes, Changes()
        yield from partition.peers.fill(self._commit.reshape) if partition.peers.unfilled else ()
        for app in list(partition.stale_lanes):
            del partition.stale_lanes[app]
            self._line.change_lanes(app)
            partition.meter.steps += 1 + 25 * len(app.groups)
            yield
        for app in changes.gangs:
            self._commit.settle_gang(app)
            partition.meter.steps += 10
            yield
        for prepare in hooks.prepare:
            yield from prepare(changes)
        yield from self._waker.wake(changes)
        self._commit.bring_order_up_to_date()
        for serve in hooks.serve_before_line:
            yield from serve(changes)

    def _is_review_due(self) -> bool:
        """If one will be, it sets the alarm."""
        partition, parking, now = self._partition, self._line.parking, self._partition.clock.now
        if not (
            parking.for_nodes or parking.on_limit or any(wants() for wants in self._commit.hooks.wants_review)
        ):
            return False
        due_at = self._review_due_at if partition.version == self._reviewed_version else now
        due_at = max(due_at, self._review_allowed_at)
        if now < due_at < inf:
            self._alarm.ring_by(due_at)
        return due_at <= now

    def _review(self) -> Steps[None]:
        partition, first_step = self._partition, self._partition.meter.steps
        self._reviewed_version, review = partition.version, Review(partition.clock.now)
        for look in self._commit.hooks.review:
            yield from look(review)
        gap = (partition.meter.steps - first_step) * _REVIEW_GAP_PER_STEP
        self._review_due_at = review.due_again
        self._review_allowed_at = partition.clock.now + min(max(gap, _LEAST_REVIEW_GAP), _LONGEST_REVIEW_GAP)
