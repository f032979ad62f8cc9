"""Evicts for waiting work that is entitled to it, and holds the freed room for that work."""

from __future__ import annotations

from ..books.partition import Partition
from ..line.line import Line
from ..line.walk import walk
from ..messages import Termination
from ..model.ask import Ask
from ..model.contender import Contender
from ..model.demand import Group, Job, Lane
from ..model.queue import Queue
from ..model.reservation import Reservation, Tier
from ..model.steps import Steps
from ..plan.budgets import blocking_budget
from ..plan.eviction import EvictionSearch
from ..plan.limits import full_slot
from ..plan.obstacles import awaited_releases
from ..plan.packer import Plan
from ..record import EvictionRule
from .base import Commit, Grounds, Policy, Review, Sweep


class Preemption(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._pinned, self._others = Sweep(partition), Sweep(partition)

    def review(self, review: Review) -> Steps[None]:
        partition = self.partition
        yield from self._drop_hopeless_nominations()
        parked = self.line.parking.parked()
        partition.meter.steps += len(parked)
        lanes = {lane for lane in parked if _may_preempt(lane)}
        pinned = {lane for lane in lanes if lane.demand.is_pinned}
        search = EvictionSearch(partition)
        yield from self._serve(search, review, self._pinned, pinned)
        if partition.config.preemption_enabled:
            yield from self._serve(search, review, self._others, lanes - pinned)

    def _drop_hopeless_nominations(self) -> Steps[None]:
        """One that has not started must be waiting for releases, and must fit once they are confirmed."""
        partition = self.partition
        nominations = [held for held in partition.reservations if held.tier is Tier.NOMINATION]
        search = EvictionSearch(partition) if nominations else None
        for held in nominations:
            yield
            partition.meter.steps += 40
            group = held.asks[0].group
            if search is None or held not in partition.reservations or group is None:
                continue
            job, plan = group.next_job(), Plan(held.assignments)
            fits = held.is_intact and (yield from search.holds(job, plan, held.total))
            if held not in partition.reservations:
                continue
            # With changes yet to be taken in, its last victim may have only just gone.
            if not (fits and (partition.changes.any or awaited_releases(partition, held))):
                self.commit.unreserve(held)

    def _serve(self, search: EvictionSearch, review: Review, sweep: Sweep, lanes: set[Lane]) -> Steps[None]:
        passed_over: set[Group] = set()

        def enter(contender: Contender) -> bool:
            return sweep is self._pinned or not isinstance(contender, Queue) or _may_be_owed(contender)

        sweep.resume()
        refused: set[tuple[Lane, Queue]] = set()  # for applications with nothing placed, which all fare alike
        for group, job in walk(self.line.root, lanes, enter, lambda group: group not in passed_over):
            self.partition.meter.steps += 20
            yield
            if not job.is_in_line:  # a command came during the pause
                continue
            app, lane = job.app, group.lane
            delay = 0.0 if job.demand.is_pinned else app.queue.settings.preemption_delay
            is_like_others = not (app.placed or app.was_preempted or (app.stand_in and app.asks))
            if (
                not review.has_come(job.since + delay)
                or full_slot(lane.slots)
                or blocking_budget(lane.bill, job.asker(), review.now)
                or (is_like_others and (lane, app.queue) in refused)
                or group in sweep.done
            ):
                passed_over.add(group)
            else:
                if not (yield from self._preempt_for(search, job)):
                    passed_over.add(group)
                    sweep.done.add(group)
                    refused.update([(lane, app.queue)] if is_like_others else [])
                if sweep.must_pause(review):
                    return
        sweep.finish(review)

    def _preempt_for(self, search: EvictionSearch, job: Job) -> Steps[bool]:
        partition, version = self.partition, self.partition.version
        plan = yield from search.find(job)
        if plan is None:
            return False
        if partition.version != version and not (
            (yield from search.holds(job, plan)) and self._stands(job, plan)
        ):
            return False
        if blocking_budget(job.bill, job.asker(), partition.clock.now):
            return False
        nomination = self.commit.reserve(job, Tier.NOMINATION, plan.holding(job.app.limits))
        search.note(nomination)
        yield from self._evict(job, nomination)
        return True

    def _stands(self, job: Job, plan: Plan) -> bool:
        """After commands that came during the search. A victim that has gone may make others needless."""
        return (
            job.is_in_line
            and all(ask.is_waiting and self.partition.has_node(node) for ask, node, _ in plan.assignments)
            and all(ask.node and not ask.leaving for ask in plan.displaced)
            and not full_slot(job.app.slots_needed())
        )

    def _evict(self, job: Job, nomination: Reservation) -> Steps[None]:
        app, victims = nomination.app, nomination.displaced
        message = f"preempted for {nomination.asks[0].name} of application {app.id} in queue {app.queue.path}"
        for victim, following in zip(victims, (*victims[1:], None), strict=False):
            if victim.node and not victim.leaving:
                victim.app.was_preempted = True
                self.commit.evict(victim, Termination.PREEMPTED_BY_SCHEDULER, message, _grounds(job, victim))
            if following and not (victim.app.gang and victim.app is following.app):
                yield
                if nomination not in self.partition.reservations:
                    return


def _grounds(job: Job, victim: Ask) -> Grounds:
    leaf = job.app.queue
    rule = EvictionRule.PRIORITY if victim.app.queue is leaf else EvictionRule.GUARANTEE
    return Grounds(EvictionRule.REQUIRED_NODE if job.demand.is_pinned else rule, leaf.path, job.asks[0])


def _may_preempt(lane: Lane) -> bool:
    held = lane.demand.reservation
    return lane.demand.standing.may_preempt and not (held and held.tier is Tier.NOMINATION)


def _may_be_owed(queue: Queue) -> bool:
    """A quick test that any preemption on behalf of a leaf must pass."""
    unused = (
        each.staying(name) < amount for each in queue.path_up for name, amount in each.guaranteed.items()
    )
    return bool(queue.children) or queue.settings.preempt_within or any(unused)
