"""A reservation gives up room that guarantees or higher priorities keep taking.

They may take reserved room for one short ask after another. No one of those outlasts the job's patience, and
yet the job never starts, and all else that it holds lies idle. So it moves, or else pauses. Tries and pauses
both grow with its wait, so that it still finds a gap if there is one.
"""

from __future__ import annotations

from math import inf

from ..books.partition import Partition
from ..line.line import Line
from ..model.application import Application
from ..model.clock import Timer
from ..model.demand import Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Reservation, Standing, Tier
from ..model.resources import excess
from ..model.steps import Steps
from ..plan.chooser import Rankings
from ..plan.obstacles import Obstacles, lack_at
from ..plan.patience import DEFAULT_SECONDS
from ..plan.soonest import Soonest
from .base import Commit, Policy, Review

_LOOK_SECONDS = 300.0
_MOST_MOVES = 3
_LONGEST_PAUSE_SECONDS = 24 * 3600.0


class Contested(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._look_at: dict[Reservation, float] = {}
        self._met_a_guarantee: set[Reservation] = set()
        self._turned_over_at: dict[Reservation, float] = {}  # when only later work was first in its way
        self._moves: dict[Reservation, int] = {}
        self._pauses: dict[Application, Timer] = {}
        # Until when a job pauses for each. Others then give up sooner, or they would keep all idle in turn.
        self._given_up: dict[Node | Limit, float] = {}

    def reserved(self, reservation: Reservation) -> None:
        if reservation.tier is Tier.ORDINARY:
            self._look_at.setdefault(reservation, self.partition.clock.now + _LOOK_SECONDS)
        elif reservation.tier is Tier.NOMINATION:
            tight = [limit for limit in reservation.limits if excess(limit.unused(), limit.held.items())]
            places: list[Node | Limit] = [*reservation.nodes, *tight]
            for held in [held for place in places for held in place.holds]:
                self.partition.meter.steps += 1
                if held in self._look_at and held.app.queue is not reservation.app.queue:
                    self._met_a_guarantee.add(held)

    def unreserved(self, reservation: Reservation) -> None:
        self._met_a_guarantee.discard(reservation)
        for book in (self._look_at, self._turned_over_at, self._moves):
            book.pop(reservation, None)

    def retired(self, app: Application) -> None:
        self.partition.clock.cancel(self._pauses.pop(app, None))

    def review(self, review: Review) -> Steps[None]:
        """It sets no timer, since work that takes the room brings a review."""
        for held in [held for held, at in self._look_at.items() if at <= review.now]:
            is_contested = held in self._look_at and (yield from self._is_contested(held))
            if held not in self._look_at:
                continue
            self._look_at[held] = review.now + _LOOK_SECONDS
            if not is_contested:
                continue
            short = [place for place in held.places() if lack_at(self.partition, held, place)]
            is_known = any(self._given_up.get(place, 0) > review.now for place in short)
            if is_known or self._turned_over_at.get(held, -inf) > held.began_at:
                yield from self._give_up(held, short)
            else:
                waited = min(held.began_at - held.since, _LONGEST_PAUSE_SECONDS)
                patience = max(held.app.queue.settings.patience or DEFAULT_SECONDS, waited / 2)
                self._turned_over_at[held], self._look_at[held] = review.now, review.now + patience
                self._met_a_guarantee.discard(held)

    def _is_contested(self, held: Reservation) -> Steps[bool]:
        """Whether all the work in its way has been replaced, and some of it by right."""
        in_the_way = yield from Obstacles(self.partition, held).all()
        since = max(held.began_at, self._turned_over_at.get(held, -inf))
        if not in_the_way or any(ask.foreign or ask.placed_at <= since for ask in in_the_way):
            return False
        self.partition.meter.steps += 3 * len(in_the_way)
        outranked = (Standing.of([ask]).outranks(held.standing) for ask in in_the_way)
        return held in self._met_a_guarantee or any(outranked)

    def _give_up(self, held: Reservation, short: list[Node | Limit]) -> Steps[None]:
        partition, job, plan = self.partition, Job.holding(held), None
        held.contested.update(place for place in short if isinstance(place, Node))
        if held.nodes and self._moves.get(held, 0) < _MOST_MOVES:
            plan = yield from Soonest(partition, job, Rankings(partition.meter)).plan()
        if held not in partition.reservations or not job.is_in_line:
            return
        nodes = {node for _, node, _ in plan.assignments} if plan else set()
        if plan and nodes != held.nodes.keys() and held.contested.isdisjoint(nodes):
            self._moves[held], held.began_at = self._moves.get(held, 0) + 1, partition.clock.now
            self.commit.move(held, plan.holding(job.app.limits))
        else:
            self.commit.unreserve(held)
            now = partition.clock.now
            until = now + min(now - held.since, _LONGEST_PAUSE_SECONDS)
            self._given_up = {place: at for place, at in self._given_up.items() if at > now}
            self._given_up = dict.fromkeys(short, until) | self._given_up
            self._pause(held.app, until)

    def _pause(self, app: Application, until: float) -> None:
        partition = self.partition

        def resume() -> None:
            del self._pauses[app]
            app.pauses_reserving = False
            partition.version += 1

        self.retired(app)
        app.pauses_reserving = True
        self._pauses[app] = partition.clock.call_at(until, resume)
