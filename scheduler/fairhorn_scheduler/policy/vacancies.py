"""A gang that runs in part has first claim on room.

A member that is lost with its node, drained away or evicted leaves a vacancy, which holds room until it is
filled or time is up. A gang that the RM reports as partly placed, as after a restart, goes before the line
with the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from ..books.changes import Changes
from ..books.partition import Partition
from ..line.line import Line
from ..messages import Termination
from ..model.application import Application
from ..model.ask import Ask
from ..model.clock import Timer
from ..model.demand import Job
from ..model.node import Node
from ..model.reservation import Asker, Holding, Reservation, Tier
from ..model.resources import covers
from ..model.shape import Shape
from ..model.steps import Steps
from ..plan.chooser import Rankings
from ..plan.free_now import FreeNow
from ..plan.packer import Plan, replay
from ..plan.soonest import Soonest
from ..plan.start import find_nodes
from ..plan.trial import Trial
from .base import Commit, Policy, Review

VACANCY_SECONDS = 300.0


class Vacancies(Policy):
    gangs_only = True

    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._open: dict[Application, dict[Reservation, Timer]] = {}
        self._partly_placed: dict[Application, None] = {}
        self._planned_at: dict[Reservation, int] = {}  # the nodes' version

    def arrived(self, ask: Ask) -> None:
        if ask.app in self._open:
            self.partition.changes.gang_changed(ask.app)

    def placed(self, ask: Ask) -> None:
        gang, vacancies = ask.app.gang, self._open.get(ask.app)
        if gang and vacancies and len(gang.members) + len(vacancies) > gang.size:
            there = [held for held in ask.node.holds if held in vacancies] if ask.node else []
            alike = (
                held for held in there or vacancies if held.asks[0].shape.charge == ask.terms.shape.charge
            )
            self.commit.unreserve(next(alike, next(iter(there or vacancies))))

    def leaving(self, ask: Ask) -> None:
        if ask.app.gang and not ask.app.gang.started:
            for vacancy in list(self._open.get(ask.app, ())):
                self.commit.unreserve(vacancy)

    def removed(self, ask: Ask, node: Node | None) -> None:
        self.leaving(ask)
        app, gang = ask.app, ask.app.gang
        if not (node and gang and gang.started and gang.members and gang.includes(ask)):
            return
        is_short = len(gang.members) + len(self._open.get(app, ())) < gang.size
        if is_short and self._was_driven_out(ask, node) and self.partition.is_live(app) and not app.is_held:
            clock, holding = self.partition.clock, Holding(ask.terms.shape.charge, app.limits)
            vacancy = self.commit.reserve(Job.of([ask]), Tier.VACANCY, holding)
            timer = clock.call_at(clock.now + VACANCY_SECONDS, lambda: self.commit.unreserve(vacancy))
            self._open.setdefault(app, {})[vacancy] = timer
            self.partition.changes.gang_changed(app)

    def unreserved(self, reservation: Reservation) -> None:
        if reservation.tier is Tier.VACANCY:
            vacancies = self._open[reservation.app]
            self.partition.clock.cancel(vacancies.pop(reservation))
            self._planned_at.pop(reservation, None)
            if not vacancies:
                del self._open[reservation.app]

    def gang_changed(self, app: Application) -> None:
        if app.gang and app.gang.members and app.gang_in_line:
            self._partly_placed[app] = None
        else:
            self._partly_placed.pop(app, None)

    def retired(self, app: Application) -> None:
        self._partly_placed.pop(app, None)

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        for app in list(self._partly_placed):
            if (group := app.gang_in_line) and group.lane in self.line.parking.open:
                yield from self.try_to_start(group.next_job())
        full: set[Shape] = set()  # for which none of the changed nodes has room
        nowhere: set[Shape] = set()  # for which no node has
        for app, vacancies in list(self._open.items()):
            is_helped = app in changes.gangs or not changes.limits.keys().isdisjoint(app.limits)
            self.partition.meter.steps += 2 * len(vacancies)
            helped = [held for held in vacancies if is_helped or self._may_gain(held, changes, full)]
            if helped:
                yield from self._fill(app, nowhere)
            for vacancy in helped:
                yield from self._take_free_room(vacancy, nowhere)
            yield

    def wants_review(self) -> bool:
        return bool(self._open)

    def review(self, review: Review) -> Steps[None]:
        """Until there is free room, a vacancy collects it on the likeliest node."""
        partition, rankings = self.partition, Rankings(self.partition.meter)
        for vacancy in [held for vacancies in self._open.values() for held in vacancies]:
            if (
                self._planned_at.get(vacancy) == partition.nodes_version
                or vacancy not in partition.reservations
            ):
                continue
            self._planned_at[vacancy] = partition.nodes_version
            soonest = Soonest(partition, Job.holding(vacancy), rankings)
            if not (vacancy.nodes and (yield from soonest.confirm(vacancy))):
                before = list(vacancy.nodes)
                self._move(vacancy, (yield from soonest.plan()))
                rankings.nodes_changed([*before, *vacancy.nodes])

    def _was_driven_out(self, member: Ask, node: Node) -> bool:
        if member.shape.required_node:
            return False
        if member.leaving in (None, Termination.STOPPED_BY_RM):
            return not node.suits(member.shape)  # it is gone, drained or newly tainted
        return member.leaving is Termination.PREEMPTED_BY_SCHEDULER

    def _may_gain(self, vacancy: Reservation, changes: Changes, full: set[Shape]) -> bool:
        shape = vacancy.asks[0].shape
        if not changes.nodes.keys().isdisjoint(vacancy.nodes):
            return True
        if shape.peers and not changes.censuses.keys().isdisjoint(shape.peers.watched()):
            return True
        if shape.plain not in full and not self._has_room(shape.plain, changes.nodes, vacancy):
            full.add(shape.plain)
        return shape.plain not in full

    def _has_room(self, shape: Shape, nodes: Iterable[Node], vacancy: Reservation) -> bool:
        trial = Trial(self.partition, Asker(vacancy.standing, Tier.VACANCY))
        for node in nodes:
            self.partition.meter.steps += 1
            if (
                covers(node.free, shape.amounts)
                and node.suits(shape)
                and trial.book(shape, node, trial.room(node))
            ):
                return True
        return bool(self.partition.unlimited_node)

    def _is_room_anywhere(self, shape: Shape, vacancy: Reservation, nowhere: set[Shape]) -> bool:
        """Beyond what vacancies hold. When thousands are open, one look at the nodes must answer for all."""
        partition, plain = self.partition, shape.plain
        if not (plain in nowhere or plain.required_node):
            nodes = chain(partition.index.with_room(plain), partition.ledger.held_nodes)
            nowhere.update([] if self._has_room(plain, nodes, vacancy) else [plain])
        return plain not in nowhere

    def _fill(self, app: Application, nowhere: set[Shape]) -> Steps[None]:
        for group in [rank.owner for rank in app.order]:
            while app in self._open and app.gang and group.is_in_line:
                job, vacancies = group.next_job(), self._open[app]
                shape, own = job.asks[0].shape, (node for held in vacancies for node in held.nodes)
                if not (
                    self._is_room_anywhere(shape, next(iter(vacancies)), nowhere)
                    or any(covers(node.free, shape.amounts) for node in own)
                ):
                    break
                asker = job.asker()._replace(tier=Tier.VACANCY)
                if not (app.gang.includes(job.asks[0]) and (yield from self.try_to_start(job, asker))):
                    break

    def _take_free_room(self, vacancy: Reservation, nowhere: set[Shape]) -> Steps[None]:
        partition = self.partition
        if vacancy not in partition.reservations or partition.unlimited_node:
            return
        # It names no application, or the gang's other vacancies would yield to it.
        asker = vacancy.as_asker()._replace(tier=Tier.VACANCY)
        trial = Trial(partition, asker)
        if vacancy.nodes and (yield from replay(trial, vacancy.assignments, FreeNow(trial))):
            return
        if self._is_room_anywhere(vacancy.asks[0].shape, vacancy, nowhere):
            outcome = yield from find_nodes(partition, Job.holding(vacancy), asker)
            if isinstance(outcome, Plan):
                self._move(vacancy, outcome)

    def _move(self, vacancy: Reservation, plan: Plan | None) -> None:
        if vacancy in self.partition.reservations and (plan or vacancy.nodes):
            total, assignments = (
                (plan.total, plan.assignments) if plan else (vacancy.asks[0].shape.charge, ())
            )
            self.commit.move(vacancy, Holding(total, vacancy.app.limits, assignments))
