"""Who may hold what: the caps on reservations, applied to the jobs that come forward at one moment."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...books.partition import Partition
from ...model.ask import Ask
from ...model.demand import Job
from ...model.limit import Limit
from ...model.node import Node
from ...model.reservation import Holding, Reservation, Standing, Tier
from ...model.resources import count, excess
from ...model.steps import Steps
from ...plan.budgets import is_affordable
from ...plan.chooser import Rankings
from ...plan.forecast import Forecast
from ...plan.limits import blocking_limit, full_slot, passes
from ...plan.packer import Plan
from ...plan.soonest import Soonest, waits_of
from ..base import Commit

RESERVE_AFTER_SECONDS = 2.0
OVERTAKEN_AFTER_SECONDS = 60.0
_NARROWEST_FIRST = ("user", "group", "queue")


def most_held_nodes(partition: Partition) -> int:
    return max(1, len(partition.nodes) // 10)


def may_reserve(job: Job) -> bool:
    fits_its_quota = not any(excess(limit.max, job.demand.least()) for limit in job.app.limits)
    return job.app.may_reserve and fits_its_quota and is_affordable(job)


class Round:
    def __init__(self, partition: Partition, commit: Commit, beyond_cap: set[Reservation]) -> None:
        """`beyond_cap` are the reservations of overtaken jobs: one on nodes, and one at each limit."""
        self._partition, self._commit, self._beyond_cap = partition, commit, beyond_cap
        self._rankings = Rankings(partition.meter)
        self._most = most_held_nodes(partition)
        self._on_nodes: dict[Reservation, Collection[Node]] = {}  # those that count against the cap
        self._held_nodes: dict[Node, int] = {}
        self._gangs = 0
        self._gangs_may_reserve = True
        self.passed_a_holder = False
        for held in partition.reservations:
            self._count(held)
        partition.meter.steps += len(partition.reservations) + len(partition.ledger.held_nodes) // 2

    @property
    def is_full(self) -> bool:
        return len(self._held_nodes) >= self._most

    def soonest(self, job: Job) -> Soonest:
        return Soonest(self._partition, job, self._rankings)

    def plan(self, job: Job) -> Steps[Plan | None]:
        """None too if the job changed during the search."""
        plan = yield from self.soonest(job).plan()
        is_current = plan and job.is_in_line and all(ask.is_waiting for ask, _, _ in plan.assignments)
        return plan if is_current and not full_slot(job.app.slots_needed()) else None

    def reserve(self, job: Job, *, overtaken: bool = False) -> Steps[bool]:
        """Hold what the job lacks first, within the caps or, if `overtaken`, in the one place beyond."""
        self._partition.meter.steps += 15
        if not may_reserve(job) or full_slot(job.app.slots_needed()):
            return False
        asker, now = job.asker().without_backfill(), self._partition.clock.now
        if blocking := [
            limit for limit in job.app.limits if not passes(limit, job.demand.least(), asker, now)
        ]:
            # Headroom held at a wider limit would lie idle for as long as the narrower one stays full.
            narrowest = min(blocking, key=lambda limit: _NARROWEST_FIRST.index(limit.kind))
            return (yield from self._reserve_headroom(job, narrowest, overtaken))
        if self._partition.unlimited_node:
            return False
        if job.demand.is_pinned:
            return (yield from self._reserve_required_nodes(job))
        # Only a plan tells which models the job would be charged for, and so whether it waits at a limit.
        plan = (yield from self.plan(job)) if overtaken and job.demand.limits else None
        if (
            plan
            and (full := self._full_for(job, plan))
            and (yield from self._reserve_headroom(job, full, True))
        ):
            return True
        return (yield from self._reserve_beyond_cap(job) if overtaken else self._reserve_nodes(job))

    def hold(self, job: Job, holding: Holding, tier: Tier = Tier.ORDINARY) -> Reservation:
        """A job that holds something already keeps its seniority."""
        own = job.reservation
        if own:
            self._forget(own)
        if own and own.tier is tier:
            own.began_at = self._partition.clock.now
            self._commit.move(own, holding)
        else:
            own = self._commit.reserve(job, tier, holding)
        self._count(own)
        self._rankings.nodes_changed(own.nodes)
        return own

    def drop(self, reservation: Reservation) -> None:
        self._forget(reservation)
        if reservation in self._partition.reservations:
            self._commit.unreserve(reservation)

    def move_first_if_sooner(self) -> Steps[None]:
        """Work that ends early can make other nodes the soonest free."""
        first = next(iter(self._on_nodes), None)
        if first is None or not self._partition.ledger.timed or not first.asks[0].group:
            return
        job = Job.holding(first)
        if (plan := (yield from self.plan(job))) is None or waits_of(plan).shared:
            return
        forecast, nodes = Forecast(self._partition), {node for _, node, _ in plan.assignments}
        starts_at = max(
            [waits_of(plan).until, *(forecast.headroom_at(each, plan.total) for each in first.limits)]
        )
        held_then = len(self._held_nodes) - len(first.nodes) + len(nodes)
        is_better = starts_at < first.starts_at and nodes != first.nodes.keys()
        if is_better and held_then <= max(self._most, len(self._held_nodes)):
            self.hold(job, plan.holding(first.limits))

    def _reserve_headroom(self, job: Job, blocking: Limit, overtaken: bool) -> Steps[bool]:
        own = job.reservation
        limits = tuple(limit for limit in job.app.limits if limit is blocking or own in limit.holds)
        if own and limits == own.limits:
            return False
        self._partition.meter.steps += len(blocking.holds) // 4
        rivals = [held for held in blocking.holds if held.tier is Tier.ORDINARY and not held.nodes]
        rivals = [held for held in rivals if held is not own]
        if overtaken:
            if not (self._beyond_cap.isdisjoint(rivals) and _is_overtaken(job, rivals)):
                return False
            rivals = []
        else:
            rivals = [held for held in rivals if held not in self._beyond_cap]
        if not all(job.demand.standing.outranks(rival.standing) for rival in rivals):
            return False
        if (plan := (yield from self.plan(job))) is None:
            return False
        for rival in rivals:
            self.drop(rival)
        self._mark(self.hold(job, Holding(plan.total, limits)), overtaken)
        return True

    def _reserve_required_nodes(self, job: Job) -> Steps[bool]:
        """Outside the cap, but one job at a time on each node."""
        nodes = filter(
            None, (self._partition.nodes.get(shape.required_node) for shape in job.demand.shapes())
        )
        if any(held.tier is Tier.REQUIRED_NODE for node in nodes for held in node.holds):
            return False
        if plan := (yield from self.plan(job)):
            self.hold(job, plan.holding(job.app.limits), Tier.REQUIRED_NODE)
        return plan is not None

    def _reserve_nodes(self, job: Job) -> Steps[bool]:
        is_gang = _is_gang(job.asks)
        if is_gang and not self._gangs_may_reserve:
            return False
        outranked = self._outranked_by(job.demand.standing)
        kept: Collection[Node] = self._held_nodes
        if outranked:
            kept = {node for held, nodes in self._on_nodes.items() if held not in outranked for node in nodes}
        is_first_gang = is_gang and self._gangs == sum(_is_gang(held.asks) for held in outranked)
        if len(kept) >= self._most and (self.passed_a_holder or not is_first_gang):
            return False
        # Only the first gang queues behind the holds on the nodes that it needs.
        if (plan := (yield from self.plan(job))) is None or (waits_of(plan).shared and not is_first_gang):
            return False
        if limit := self._full_for(job, plan):
            return (yield from self._reserve_headroom(job, limit, False))
        taken = {node for _, node, _ in plan.assignments}
        if not is_first_gang and len(kept) + sum(node not in kept for node in taken) > self._most:
            self._gangs_may_reserve = False  # no later gang jumps this one
            return False
        # What it outranks gives way where they meet, then from the junior end until the cap holds.
        for held in [held for held in outranked if not taken.isdisjoint(held.nodes)]:
            self.drop(held)
        for held in reversed(outranked):
            if len(self._held_nodes) + len(taken - self._held_nodes.keys()) > self._most:
                self.drop(held)
        self._mark(self.hold(job, plan.holding(job.app.limits)), False)
        self.passed_a_holder = True
        return True

    def _reserve_beyond_cap(self, job: Job) -> Steps[bool]:
        if any(held.nodes for held in self._beyond_cap):
            return False
        self._partition.meter.steps += len(self._on_nodes) // 4
        # What holds headroom or a slot already keeps others waiting, so it need not have been overtaken.
        if not (job.reservation or _is_overtaken(job, self._on_nodes)):
            return False
        if plan := (yield from self.plan(job)):
            self._mark(self.hold(job, plan.holding(job.app.limits)), True)
        return plan is not None

    def _full_for(self, job: Job, plan: Plan) -> Limit | None:
        """A limit that has room for the job, but not for the models or devices of its plan."""
        asker, now = job.asker().without_backfill(), self._partition.clock.now
        return blocking_limit(job.demand.limits, plan.total, asker, now)

    def _outranked_by(self, standing: Standing) -> dict[Reservation, None]:
        if not any(map(standing.outranks, self._partition.ledger.holding_standings)):
            return {}
        self._partition.meter.steps += len(self._on_nodes) + len(self._held_nodes) // 4
        return {held: None for held in self._on_nodes if standing.outranks(held.standing)}

    def _mark(self, reservation: Reservation, is_beyond_cap: bool) -> None:
        self._forget(reservation)
        if is_beyond_cap:
            self._beyond_cap.add(reservation)
        else:
            self._beyond_cap.discard(reservation)
        self._count(reservation)

    def _count(self, held: Reservation) -> None:
        if held.tier is Tier.ORDINARY and held.nodes and held not in self._beyond_cap:
            self._on_nodes[held] = held.nodes
            self._gangs += _is_gang(held.asks)
            for node in held.nodes:
                count(self._held_nodes, node, 1)

    def _forget(self, held: Reservation) -> None:
        self._rankings.nodes_changed(held.nodes)
        if (nodes := self._on_nodes.pop(held, None)) is not None:
            self._gangs -= _is_gang(held.asks)
            for node in nodes:
                count(self._held_nodes, node, -1)


def _is_gang(asks: tuple[Ask, ...]) -> bool:
    return len(asks) > 1 or asks[0].shape.is_divisible


def _is_overtaken(job: Job, holders: Iterable[Reservation]) -> bool:
    """Whether one of them came a minute after the job or later, and is not ahead of it by priority."""
    later, standing = job.since + OVERTAKEN_AFTER_SECONDS, job.demand.standing
    return any(held.since >= later and not held.standing.outranks(standing) for held in holders)
