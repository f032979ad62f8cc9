"""After a restart, the work that has waited longest gets its reservation back before the line is served.

Nothing is stored, so the room that it had collected looks free, and younger work would take it.
"""

from __future__ import annotations

from collections.abc import Callable

from ...books.partition import Partition
from ...model.application import Application
from ...model.ask import Ask, age_order
from ...model.demand import Group, Lane
from ...model.reservation import Reservation, Tier
from ...model.steps import Steps
from ...plan.packer import Plan
from ...plan.start import find_start
from .round import RESERVE_AFTER_SECONDS, Round, may_reserve

_REPLAY_SECONDS = 60.0  # after the last sign of a replay
_JOBS_TRIED = 16  # of gangs, and of single asks
_MOST_STEPS = 10_000_000
_STEPS_FOR_LIKE_GANGS = 1_000_000  # in one run


class Recovery:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.older_than = partition.began_at - RESERVE_AFTER_SECONDS
        self._apps: dict[Application, None] = {}
        self._ends_at = partition.began_at + _REPLAY_SECONDS
        self._nodes_version: int | None = None  # when it last tried
        self._regained: list[Reservation] = []
        self._steps_left = _MOST_STEPS

    def note(self, ask: Ask) -> None:
        """Of an ask that is older than the partition."""
        now = self._partition.clock.now
        if now < self._ends_at:
            self._ends_at = min(now + _REPLAY_SECONDS, self._partition.began_at + 10 * _REPLAY_SECONDS)
            self._apps[ask.app] = self._nodes_version = None
            self._partition.changes.any = True

    def is_due(self) -> bool:
        partition = self._partition
        if self._apps and (partition.clock.now >= self._ends_at or self._steps_left < 0):
            self._apps, self._regained = {}, []
        has_nodes = bool(self._apps) and next(iter(partition.index), None) is not None
        return has_nodes and self._nodes_version != partition.nodes_version

    def run(self, new_round: Callable[[], Round]) -> Steps[None]:
        """It starts afresh each time, since the nodes with the collected room may be the last to come."""
        partition, round = self._partition, new_round()
        self._nodes_version, first_step = partition.nodes_version, partition.meter.steps
        for held in self._regained:
            round.drop(held)
        self._regained = []
        has_regained: dict[Lane, bool] = {}  # of the last one tried
        for group in self._oldest():
            if not group.is_in_line:
                continue
            lane = group.lane
            has_time = partition.meter.steps - first_step < _STEPS_FOR_LIKE_GANGS
            if lane in has_regained and not (has_regained[lane] and has_time):
                continue
            has_regained[lane] = False
            if not may_reserve(job := group.next_job()):
                continue
            outcome = yield from find_start(partition, job)
            if not job.is_in_line:
                continue
            if not isinstance(outcome, Plan):
                yield from round.reserve(job)
            elif group.together and not self._regained:
                round.hold(job, outcome.holding(job.app.limits))
            if (own := job.asks[0].reservation) and own.tier is Tier.ORDINARY:
                self._regained.append(own)
                has_regained[lane] = True
        self._steps_left -= partition.meter.steps - first_step

    def _oldest(self) -> list[Group]:
        """Gangs first, since like ones may each have had a rack; then of like asks only the oldest."""
        self._apps = {app: None for app in self._apps if app.waiting or app.stand_in}
        groups = [group for app in self._apps for group in app.groups.values()]
        self._partition.meter.steps += len(self._apps) + 2 * len(groups)
        old = [
            each
            for each in groups
            if each.asks[0].created_at < self.older_than and not each.asks[0].reservation
        ]
        old.sort(key=lambda group: age_order(group.asks[0]))
        by_lane: dict[Lane, Group] = {}
        for group in old:
            by_lane.setdefault(group.lane, group)
        gang_lanes = set([lane for lane, group in by_lane.items() if group.together][:_JOBS_TRIED])
        singles = [group for group in by_lane.values() if not group.together]
        return [group for group in old if group.lane in gang_lanes] + singles[:_JOBS_TRIED]
