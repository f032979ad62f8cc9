"""An application that declares its total starts only when all of that fits, and the room is then held.

Otherwise Spark drivers could fill a queue or a cluster, each waiting for executors that have no room. The
hold shrinks as its asks are placed, and ends when it has used the total, is idle, or time is up.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

from fairhorn_contract.constraints import NO_FILTER, NodeFilter

from ..books.changes import Changes
from ..books.partition import Partition
from ..config.app_tags import AppTags
from ..line.line import Line
from ..messages import AppState, AskSpec
from ..model.admission import Admission, StandIn
from ..model.application import Application, Event
from ..model.ask import Ask
from ..model.demand import Group, Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Asker, Holding, Reservation, Tier, by_node
from ..model.resources import Resources, add, covers, excess, shortfall, total_of
from ..model.steps import Steps
from ..model.tally import TICKS
from ..model.terms import TermsReader
from ..plan.division import ANY_NODE, Division
from ..plan.free_now import FreeNow
from ..plan.limits import blocking_limit, full_slot
from ..plan.obstacles import lack_at
from ..plan.packer import Plan
from ..plan.start import find_start
from ..plan.trial import Trial
from .base import Commit, Policy, Review

_STAND_IN_KEY = "min-resources"


class Admissions(Policy):
    gangs_only = True

    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._reader = TermsReader(partition.shapes)
        self._waiting: dict[Application, Admission] = {}
        self._granted: dict[Application, Admission] = {}
        self._oversized: dict[Application, Admission] = {}  # holding room that it has since used
        self._lacks: dict[Application, Resources] = {}  # what a hold has found no room for on the nodes
        self._capacities: dict[NodeFilter, Resources] = {}
        self._nodes_version = partition.nodes_version

    def gang_declared(self, app: Application, tags: AppTags) -> None:
        if (total := tags.total) is None:
            return
        partition, now = self.partition, self.partition.clock.now
        spec = AskSpec(total.resources, total.priority, may_preempt=total.may_preempt)
        terms = self._reader.read(_STAND_IN_KEY, spec)
        terms = replace(terms, shape=partition.shapes.total(terms.shape.amounts, NO_FILTER))
        created_at, number = min(tags.created_at or now, now), next(partition.numbers)
        stand_in = StandIn(_STAND_IN_KEY, terms.identity, terms, terms.shape, created_at, number, app)
        app.submitted_at = min(app.submitted_at, tags.created_at or app.submitted_at)
        app.admission = self._waiting[app] = Admission(stand_in)
        partition.changes.gang_changed(app)
        if total.is_admitted:
            self._grant(app, Plan(()))
        elif old := partition.apps.get(total.replaces):
            self._take_over(app, app.admission, old)

    def admitted(self, app: Application, plan: Plan) -> None:
        self._grant(app, plan)

    def arrived(self, ask: Ask) -> None:
        if admission := ask.app.admission:
            self.partition.changes.gang_changed(ask.app)
            if admission.tolerations is None:
                admission.tolerations = ask.shape.filter.tolerate

    def placed(self, ask: Ask) -> None:
        if ask.app.stand_in:  # the RM reports that it runs
            self._grant(ask.app, Plan(()))
        if ask.app.admission and ask.app.placed == 1:
            ask.app.admission.turn = next(self.partition.numbers)
        self._count_time_from(ask.app, ask.placed_at)
        self.reported(ask)

    def reported(self, ask: Ask) -> None:
        if ask.app.admission:
            self.partition.changes.gang_changed(ask.app)

    def removed(self, ask: Ask, node: Node | None) -> None:
        self.reported(ask)

    def state_changed(self, app: Application) -> None:
        if app.state is AppState.COMPLETING:
            self._end(app)

    def retired(self, app: Application) -> None:
        self._end(app)

    def gang_changed(self, app: Application) -> None:
        if admission := app.admission:
            self._choose_nodes(admission)
            self._choose_runtime(app, admission)

    def reconfigured(self) -> None:
        for app in (*self._waiting, *self._granted):
            self.partition.changes.gang_changed(app)

    def prepare(self, changes: Changes) -> Steps[None]:
        if self._nodes_version != self.partition.nodes_version:
            self._nodes_version, self._capacities = self.partition.nodes_version, {}
            for admission in [*self._waiting.values(), *self._granted.values()]:
                self._choose_nodes(admission)
                yield

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        """A lane that is parked for others says nothing about asks that have room held for them."""
        if not self._granted:
            return
        touched = {held.app for node in changes.nodes for held in node.holds if held.tier is Tier.ADMISSION}
        self.partition.meter.steps += len(changes.nodes) + 2 * len(self._granted)
        for app, admission in list(self._granted.items()):
            if app in changes.gangs or app in touched:
                admission.found_no_node.clear()
            if app.order and (app in changes.gangs or changes.nodes or changes.limits):
                yield from self._start_asks(app, admission, changes)
            if app in changes.gangs or app in touched or not (admission.hold and admission.hold.is_intact):
                yield from self._follow(app, admission)
            if self._may_gain(app, changes):
                yield from self._hold_the_rest(app, admission, only_if_more=True)
            yield

    def wants_review(self) -> bool:
        return bool(self._oversized)

    def review(self, review: Review) -> Steps[None]:
        """A hold on 500 nodes is not divided afresh for each of 2,000 executors."""
        for app, admission in list(self._oversized.items()):
            yield from self._hold_the_rest(app, admission)

    def _follow(self, app: Application, admission: Admission) -> Steps[None]:
        hold, unused = admission.hold, admission.unused()
        is_enough = hold and hold.is_intact and hold.nodes and unused and covers(dict(hold.total), unused)
        if hold and is_enough and unused != hold.total:
            self._oversized[app] = admission
        elif not (hold and is_enough) or self._is_encroached(hold):
            yield from self._hold_the_rest(app, admission)

    def _grant(self, app: Application, plan: Plan) -> None:
        admission = self._waiting.pop(app)
        self.line.withdraw_gang(app)
        own = admission.stand_in.reservation
        admission.has_preempted = bool(own and own.tier is Tier.NOMINATION and own.displaced)
        admission.is_granted, self._granted[app] = True, admission
        self._count_time_from(app, self.partition.clock.now)
        self._lacks[app] = shortfall(dict(plan.total), admission.unused())
        self._hold(admission, plan)
        self.commit.transition(app, Event.ASKED)
        self.partition.changes.gang_changed(app)

    def _take_over(self, app: Application, admission: Admission, old: Application) -> None:
        """Only the limits that are new to it are checked, so it need not queue again for the rest."""
        hold, asker = old.admission and old.admission.hold, Job.of([admission.stand_in]).asker()
        if not (hold and covers(dict(hold.total), admission.total)) or app.is_held:
            return
        new, now = [limit for limit in app.accounts if limit not in old.accounts], self.partition.clock.now
        if not (full_slot(new) or blocking_limit(new, admission.total, asker, now)):
            has_preempted = bool(old.admission and old.admission.has_preempted)
            self._end(old)
            self._grant(app, Plan(()))
            admission.has_preempted = has_preempted

    def _count_time_from(self, app: Application, moment: float) -> None:
        """It was admitted before any of it ran, so a restart gives a job of yesterday no new hold."""
        admission, clock, ends_at = app.admission, self.partition.clock, moment + app.placeholder_timeout
        if admission is None or (admission.timer and admission.timer.at <= ends_at):
            return
        clock.cancel(admission.timer)
        if ends_at < clock.now:
            self._end(app)
        else:
            admission.timer = clock.call_at(ends_at, lambda: self._end(app))

    def _end(self, app: Application) -> None:
        if (admission := self._waiting.pop(app, None) or self._granted.pop(app, None)) is None:
            return
        self._lacks.pop(app, None)
        self._oversized.pop(app, None)
        self.partition.clock.cancel(admission.timer)
        self.commit.withdraw(admission.stand_in)
        app.admission = None

    def _choose_nodes(self, admission: Admission) -> None:
        """Those that its first ask tolerates, unless they are too small: then its others tolerate more."""
        partition, stand_in = self.partition, admission.stand_in
        tolerated = NodeFilter((), admission.tolerations or ())
        if tolerated not in self._capacities:
            nodes = [node for node in partition.nodes.values() if node.schedulable and node.passes(tolerated)]
            self._capacities[tolerated] = total_of(tuple(node.capacity.items()) for node in nodes)
            partition.meter.steps += 2 * len(partition.nodes)
        partition.meter.steps += 5
        filter = tolerated if covers(self._capacities[tolerated], admission.total) else ANY_NODE
        if filter != stand_in.shape.filter:
            self.commit.reshape(stand_in, partition.shapes.total(admission.total, filter))
            partition.changes.gang_changed(stand_in.app)

    def _choose_runtime(self, app: Application, admission: Admission) -> None:
        """For its budgets: its first ask's, unless they could never pay that: then its others run shorter."""
        stand_in, first = admission.stand_in, next(iter(app.asks.values()), None)
        runtime = first.terms.runtime if first else app.queue.settings.runtime
        for budget in app.queue.budgets:
            if any(n * runtime * TICKS > budget.total.get(name, inf) for name, n in admission.total):
                runtime = inf
        if app.queue.budgets and runtime != stand_in.terms.runtime:
            # Its asks come at any time, so it promises no end and cannot backfill.
            stand_in.terms = replace(stand_in.terms, runtime=runtime, grace=inf)
            self.commit.bill_again(app)

    def _start_asks(self, app: Application, admission: Admission, changes: Changes) -> Steps[None]:
        groups = [rank.owner for rank in app.order if self._may_start(admission, rank.owner, changes)]
        if (hold := admission.hold) is None or not groups:
            return
        queueing = self._queueing_for(hold)
        # Other holds move to the room that it leaves, or two could each hold half of the node that both need.
        others = [] if self._lacks.get(app) else [each.hold for each in self._granted.values()]
        with_others = queueing.union(filter(None, others)) - self._ahead_of(admission, hold)
        for group in groups:
            while admission.hold and group.is_in_line:
                job, left = group.next_job(), dict(admission.total)
                add(left, [item for item in app.used.items() if item[0] in left], -1)
                passes = queueing if excess(left, job.demand.total) else with_others
                outcome = yield from find_start(self.partition, job, job.asker()._replace(passes=passes))
                if not job.is_in_line:  # resized during a pause
                    continue
                if not isinstance(outcome, Plan):
                    admission.found_no_node.update([] if outcome.limit else [job.demand])
                    break
                self.commit.start(outcome)

    def _may_start(self, admission: Admission, group: Group, changes: Changes) -> bool:
        """When hundreds of applications have an ask that is stuck, a release must not try them all."""
        demand, had_no_node = group.lane.demand, group.lane.demand in admission.found_no_node
        self.partition.meter.steps += 5 + len(changes.nodes)
        shapes = demand.shapes()
        if had_no_node and not (
            any(covers(node.free, shape.amounts) for shape in shapes for node in changes.nodes)
            or (changes.limits and (demand.limits or demand.spares))
            or (changes.censuses and demand.censuses())
        ):
            return False
        admission.found_no_node.discard(demand)
        return not any(excess(limit.unused(), demand.least()) for limit in group.app.limits)

    def _ahead_of(self, admission: Admission, hold: Reservation) -> set[Reservation]:
        """A move, a lifted hold or a lowered maximum can leave a limit too small for all the holds at it.

        So can a runtime that is learned after admission leave a budget.
        """
        ahead: set[Reservation] = set()
        for limit in hold.limits:
            self.partition.meter.steps += 1 + len(limit.holds)
            holds = [held for held in limit.holds if held.tier is Tier.ADMISSION]
            if excess(limit.unused(), total_of(held.total for held in holds).items()):
                ahead.update(held for held in holds if self._granted[held.app].rank < admission.rank)
        for budget in hold.app.queue.budgets:
            self.partition.meter.steps += 1 + len(budget.reserved_for)
            if excess(budget.left(), budget.reserved.items()):
                holds = [held for held in budget.reserved_for if held.tier is Tier.ADMISSION]
                ahead.update(held for held in holds if self._granted[held.app].rank < admission.rank)
        return ahead

    def _queueing_for(self, hold: Reservation) -> set[Reservation]:
        """The ordinary reservations that count on some of the room that it holds."""
        self.partition.meter.steps += len(self._granted) + 2 * len(hold.nodes)
        names = dict(hold.total)
        contested: list[Node | Limit] = [
            *(node for node in hold.nodes if any(node.room[name] < 0 for name in node.holds[hold])),
            *(limit for limit in hold.limits if names.keys() & excess(limit.unused(), limit.held.items())),
        ]
        return {held for place in contested for held in place.holds if held.tier is Tier.ORDINARY}

    def _may_gain(self, app: Application, changes: Changes) -> bool:
        lack = self._lacks.get(app, ())
        self.partition.meter.steps += len(changes.nodes) if lack else 0
        return any(node.free.get(name, 0) > 0 for name in lack for node in changes.nodes)

    def _is_encroached(self, hold: Reservation) -> bool:
        shape = hold.asks[0].shape
        self.partition.meter.steps += 4 * len(hold.nodes)
        return any(not node.suits(shape) or lack_at(self.partition, hold, node) for node in hold.nodes)

    def _hold_the_rest(
        self, app: Application, admission: Admission, *, only_if_more: bool = False
    ) -> Steps[None]:
        partition, stand_in = self.partition, admission.stand_in
        self._oversized.pop(app, None)
        if not (unused := admission.unused()):
            self._end(app)
        if app.admission is None or app.is_held:
            return
        trial = Trial(partition, Asker(Job.of([stand_in]).demand.standing, Tier.ADMISSION, app))
        division = Division(trial, stand_in, FreeNow(trial), unused)
        plan = Plan(()) if partition.unlimited_node else (yield from division.as_much_as_fits())
        if app.admission is None:
            return
        hold, lacked = admission.hold, self._lacks.get(app)
        self._lacks[app] = {} if partition.unlimited_node else shortfall(dict(plan.total), unused)
        if hold and hold.is_intact and hold.total == unused:
            is_alike = by_node(hold.assignments) == by_node(plan.assignments)
            if is_alike or (only_if_more and lacked == self._lacks[app]):
                return  # a move is a change, which would bring it here again
        self._hold(admission, plan)

    def _hold(self, admission: Admission, plan: Plan) -> None:
        stand_in, unused = admission.stand_in, admission.unused()
        app, hold = stand_in.app, stand_in.reservation
        if app.is_held:
            return
        holding = Holding(unused, app.limits, plan.assignments)
        if hold and hold.tier is Tier.ADMISSION:
            self.commit.move(hold, holding)
        else:
            admission.turn = next(self.partition.numbers)
            self.commit.reserve(Job.of([stand_in]), Tier.ADMISSION, holding)
