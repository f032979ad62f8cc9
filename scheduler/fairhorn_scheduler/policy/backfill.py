"""Follows when each reservation's room will be free: others backfill until then, and its job starts."""

from __future__ import annotations

from math import inf

from ..books.changes import Changes
from ..books.partition import Partition
from ..line.line import Line
from ..model.demand import Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Reservation, Tier
from ..model.resources import excess
from ..model.steps import Steps
from ..plan.forecast import Forecast
from .base import Commit, Policy


class Backfill(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        # When each place will be free, for those that are not yet. A gang may hold thousands.
        self._free_at: dict[Reservation, dict[Node | Limit, float]] = {}
        self._tight: set[Limit] = set()  # at which not all that is held is unused

    def reserved(self, reservation: Reservation) -> None:
        self._free_at[reservation] = {}

    def unreserved(self, reservation: Reservation) -> None:
        del self._free_at[reservation]

    def prepare(self, changes: Changes) -> Steps[None]:
        if not (self._free_at or self._tight):
            return
        forecast, now = Forecast(self.partition), self.partition.clock.now
        helped: dict[Reservation, None] = {}
        places: list[Node | Limit] = [*changes.nodes, *filter(self._is_or_was_tight, changes.limits)]
        for place in [place for place in places if place.holds]:
            for held in list(place.holds):
                helped[held] = None
                self._free_at[held].pop(place, None)
                if (at := forecast.free_at(held, place)) > now:
                    self._free_at[held][place] = at
                self.partition.meter.steps += 4
            yield
        for held in helped:
            if held in self._free_at:
                self._update(held, forecast, changes)

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        """An ordinary reservation waits for its turn in the line, where higher priorities come first."""
        parking = self.line.parking
        ready = [lane.demand.reservation for lane in parking.with_own_room & parking.open]
        urgent = [held for held in ready if held and held.tier is not Tier.ORDINARY]
        for held in sorted(urgent, key=lambda held: (-held.tier, held.number)):
            if held in self._free_at and held.asks[0].group:
                yield from self.try_to_start(Job.holding(held))

    def _is_or_was_tight(self, limit: Limit) -> bool:
        was_tight = limit in self._tight
        if limit.holds and excess(limit.unused(), limit.held.items()):
            self._tight.add(limit)
            return True
        self._tight.discard(limit)
        return was_tight

    def _update(self, held: Reservation, forecast: Forecast, changes: Changes) -> None:
        now, before = self.partition.clock.now, held.starts_at
        free_at = max(self._free_at[held].values(), default=now)
        self.partition.meter.steps += 3 + (len(self._free_at[held]) + len(held.displaced)) // 16
        if free_at <= now and (group := held.asks[0].group):
            self.line.parking.wake_for_own_room(group.lane)
        if held.tier < Tier.VACANCY:
            held.starts_at = max(free_at, forecast.end_of_all(held.displaced))
        if now < held.starts_at < inf and not held.starts_at <= before < inf:
            # More work may now be short enough to backfill.
            changes.nodes.update(dict.fromkeys(held.nodes))
            changes.limits.update(dict.fromkeys(held.limits))
