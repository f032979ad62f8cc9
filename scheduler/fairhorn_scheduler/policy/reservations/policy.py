"""Keeps reservations true to the cluster, and hands out new ones in the order of the line."""

from __future__ import annotations

from collections.abc import Iterator

from ...books.changes import Changes
from ...books.partition import Partition
from ...config.app_tags import AppTags
from ...line.line import Line
from ...line.walk import walk
from ...model.application import Application
from ...model.ask import Ask, age_order
from ...model.demand import Group, Job, Lane
from ...model.limit import Limit
from ...model.reservation import Holding, Reservation, Tier
from ...model.steps import Steps
from ...plan.limits import full_slot
from ...plan.packer import Plan
from ...plan.start import find_start
from ..base import Commit, Policy, Review, Sweep
from .recovery import Recovery
from .round import OVERTAKEN_AFTER_SECONDS, RESERVE_AFTER_SECONDS, Round, may_reserve

_REPLAN_SECONDS = 60.0


class Reservations(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._recovery = Recovery(partition)
        self._beyond_cap: set[Reservation] = set()
        self._next_for_slot: dict[Limit, Job] = {}  # at each full `maxapplications`
        self._confirmed_at = (-1, -1)  # the versions of the nodes and of the outlook
        self._replan_at = 0.0  # for those that hold no nodes
        self._in_order, self._by_age = Sweep(partition), Sweep(partition)

    def arrived(self, ask: Ask) -> None:
        if ask.created_at < self._recovery.older_than:
            self._recovery.note(ask)

    def gang_declared(self, app: Application, tags: AppTags) -> None:
        if app.stand_in:
            self.arrived(app.stand_in)

    def unreserved(self, reservation: Reservation) -> None:
        self._beyond_cap.discard(reservation)

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        if self._recovery.is_due():
            yield from self._recovery.run(self._new_round)
        for limit in changes.limits if self._next_for_slot else ():
            if limit.has_slot() and (job := self._next_for_slot.pop(limit, None)):
                yield from self._keep_slot_for(job, limit)

    def wants_review(self) -> bool:
        return bool(self.partition.reservations or self._next_for_slot)

    def review(self, review: Review) -> Steps[None]:
        round = self._new_round()
        yield from self._confirm(round)
        yield from round.move_first_if_sooner()
        for job in self._holders():
            if job.reservation is None or job.reservation.nodes or (yield from round.reserve(job)):
                continue
            if job.is_in_line and review.has_come(job.since + OVERTAKEN_AFTER_SECONDS):
                yield from round.reserve(job, overtaken=True)
        yield from self._walk_the_line(round, review)
        yield from self._serve_overtaken(round, review)

    def _new_round(self) -> Round:
        return Round(self.partition, self.commit, self._beyond_cap)

    def _holders(self) -> Iterator[Job]:
        for held in [held for held in self.partition.reservations if held.tier < Tier.VACANCY]:
            self.partition.meter.steps += 2
            if held in self.partition.reservations and held.asks[0].group:
                yield Job.holding(held)

    def _confirm(self, round: Round) -> Steps[None]:
        """A plan that can no longer come true is made afresh. If there is none, the job holds nothing."""
        versions = self.partition.nodes_version, self.partition.outlook_version
        has_changed, self._confirmed_at = versions != self._confirmed_at, versions
        # Patience runs out with time alone, also for work that is not in the way of the headroom held so far.
        if is_time := (now := self.partition.clock.now) >= self._replan_at:
            self._replan_at = now + _REPLAN_SECONDS
        for job in self._holders():
            held = job.reservation
            if held is None or not (
                has_changed or (any(s.peers for s in job.demand.shapes()) if held.nodes else is_time)
            ):
                continue
            plan = (yield from round.soonest(job).confirm(held)) if held.nodes and may_reserve(job) else None
            if plan:
                if job.is_in_line and set(plan.displaced) - set(held.displaced):
                    self.commit.move(held, held.holding._replace(displaced=plan.displaced))
                continue
            plan = (yield from round.plan(job)) if may_reserve(job) else None
            if plan is None:
                round.drop(held)
            elif held.nodes or not held.is_intact:
                round.hold(job, plan.holding(job.app.limits), held.tier)
            elif plan.total != held.total:
                round.hold(job, Holding(plan.total, held.limits), held.tier)

    def _walk_the_line(self, round: Round, review: Review) -> Steps[None]:
        sweep = self._in_order
        parked = self.line.parking.parked()
        self.partition.meter.steps += 2 * len(parked)
        lanes = {lane for lane in parked if lane not in sweep.done and self._is_worth_a_look(lane, round)}
        if any(lane.demand.is_gang and not lane.demand.reservation for lane in lanes):
            # Past the cap, a gang may reserve only if no holder is ahead of it.
            lanes |= {lane for lane in parked if lane.demand.reservation}
        if not sweep.done:
            self._next_for_slot = {}
        passed_over: set[Group] = set()
        was_full = round.is_full
        sweep.resume()
        for group, job in walk(self.line.root, lanes, want=lambda group: group not in passed_over):
            self.partition.meter.steps += 12
            yield
            lane = group.lane
            delay = 0.0 if job.demand.is_pinned and lane.parked_on is None else RESERVE_AFTER_SECONDS
            if job.reservation:
                round.passed_a_holder |= bool(job.reservation.nodes)
            elif not job.app.may_reserve or not review.has_come(job.since + delay):
                passed_over.add(group)
            elif job.is_in_line:
                if limit := full_slot(lane.slots):
                    yield from self._queue_for_slot(round, job, limit)
                if limit or not (yield from round.reserve(job)):
                    lanes.discard(lane)
                    sweep.done.add(lane)
                if sweep.must_pause(review):
                    return
                if round.is_full and not was_full:
                    was_full = True
                    lanes -= {
                        lane
                        for lane in lanes
                        if not (lane.demand.reservation or self._is_worth_a_look(lane, round))
                    }
        sweep.finish(review)

    def _is_worth_a_look(self, lane: Lane, round: Round) -> bool:
        demand = lane.demand
        if demand.reservation:
            return False
        if not round.is_full or lane.parked_on or lane.slots or demand.is_gang or demand.is_pinned:
            return True
        return any(map(demand.standing.outranks, self.partition.ledger.holding_standings))

    def _serve_overtaken(self, round: Round, review: Review) -> Steps[None]:
        """By the line alone, a job would starve behind a queue that always has a lower share, or an older
        application that never stops asking."""
        partition, sweep, root = self.partition, self._by_age, self.line.root
        newest = max(
            [held.since for held in partition.reservations if held.tier is Tier.ORDINARY], default=0.0
        )
        if not root.ages or root.ages[0] + OVERTAKEN_AFTER_SECONDS > newest:
            return
        oldest: dict[Lane, Group] = {}
        for app in list(partition.apps.values()):
            partition.meter.steps += 1 + len(app.groups)
            for group in app.groups.values() if app.may_reserve else ():
                head, known = group.asks[0], oldest.get(group.lane)
                is_older = known is None or age_order(head) < age_order(known.asks[0])
                if is_older and head.created_at + OVERTAKEN_AFTER_SECONDS <= newest and not head.reservation:
                    oldest[group.lane] = group
            yield
        sweep.resume()
        for lane, group in sorted(oldest.items(), key=lambda item: age_order(item[1].asks[0])):
            job = group.next_job()
            if lane not in sweep.done and job.is_in_line and not job.reservation:
                sweep.done.add(lane)
                yield from round.reserve(job, overtaken=True)
                if sweep.must_pause(review):
                    return
                yield
        sweep.finish(review)

    def _queue_for_slot(self, round: Round, job: Job, limit: Limit) -> Steps[None]:
        """Smaller work would otherwise take each slot that is freed before this job could reserve with it."""
        if limit in self._next_for_slot or not may_reserve(job) or not (yield from round.soonest(job).plan()):
            return
        self._next_for_slot[limit] = job
        if any(map(job.demand.standing.outranks, {held.standing for held in self.partition.reservations})):
            for held in reversed(self.partition.reservations):
                only_reserves = (
                    not held.app.placed and held.tier is Tier.ORDINARY and limit in held.app.accounts
                )
                if only_reserves and job.demand.standing.outranks(held.standing):
                    round.drop(held)
                    return

    def _keep_slot_for(self, job: Job, limit: Limit) -> Steps[None]:
        """If it can start, the line will see to that. If not, it reserves the slot, and then room."""
        rivals = [lane.demand.standing for lane in self.line.parking.open if limit in lane.slots]
        if not job.is_in_line or any(rival.outranks(job.demand.standing) for rival in rivals):
            return
        outcome = yield from find_start(self.partition, job)
        if job.is_in_line and not (
            isinstance(outcome, Plan) or job.reservation or full_slot(job.app.slots_needed())
        ):
            self.commit.reserve(job, Tier.ORDINARY, Holding(job.demand.least()))
