"""The one writer. Each step keeps the books, the line and the record together, then tells the policies."""

from __future__ import annotations

from collections.abc import Iterable

from fairhorn_contract.tags import INSTANCE_TYPE

from ..books.partition import Partition
from ..config.app_tags import AppTags
from ..line.line import Line
from ..messages import Placed, Released, StateChanged, Termination
from ..model.application import NEXT_STATE, Application, EndedApplication, Event
from ..model.ask import Ask, age_order, line_order
from ..model.budget import Budget, Earmark
from ..model.clock import Timer
from ..model.demand import Group, Job
from ..model.devices import Given
from ..model.node import Node
from ..model.queue import Queue
from ..model.reservation import Holding, Reservation, Tier
from ..model.resources import amounts_of
from ..model.shape import Shape
from ..model.terms import Terms
from ..model.topology import join_parts, leave_parts
from ..plan.packer import Plan
from ..policy.base import Grounds
from ..record import (
    AllocationReleased,
    ApplicationRemoved,
    AskAdded,
    AskCancelled,
    Evicted,
    ForeignRemoved,
    Recharged,
)
from . import devices
from .hooks import hooks_for

OVERDUE_AFTER_SECONDS = 60.0  # past its grace period
_STOPPED = Termination.STOPPED_BY_RM


class Committer:
    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.line = Line(partition.queues.root)
        self.hooks, self.hooks_without_gang = hooks_for(partition, self.line, self)
        self._overdue_timers: dict[Ask, Timer] = {}

    def bring_order_up_to_date(self) -> None:
        partition = self.partition
        if partition.scales_are_stale:
            partition.scales_are_stale = False
            partition.queues.rescale(partition.ledger.capacity, partition.unlimited_node is not None)
            self.line.refresh_all()
            partition.meter.steps += len(partition.apps) + 5 * len(partition.queues.by_path)
        self.line.catch_up()

    # Waiting asks

    def enlist(self, ask: Ask, listing: dict[str, Ask]) -> None:
        """Make an ask known. It is then neither in line nor placed."""
        partition = self.partition
        if ask.terms.has_rules or partition.peers.censuses:
            partition.peers.enrol(ask)
        listing[ask.key] = ask
        partition.ask_count += 1
        if ask.identity is not ask.terms.identity:
            partition.identity_count += 1
        if ask.terms.topology:
            join_parts(ask)
            partition.changes.member_moved(ask)

    def delist(self, ask: Ask, listing: dict[str, Ask]) -> None:
        del listing[ask.key]
        self.partition.ask_count -= 1
        if ask.identity is not ask.terms.identity:
            self.partition.identity_count -= 1
        if ask.terms.topology:
            self.partition.changes.member_moved(ask)
            leave_parts(ask)
        if ask.terms.has_rules:
            self.partition.peers.discharge(ask)

    def restate(self, ask: Ask, terms: Terms, listing: dict[str, Ask]) -> None:
        """Give other terms to an ask that is neither in line nor charged."""
        if terms.spec is ask.terms.spec:
            ask.terms = terms  # its shape stays, and so do the censuses that only it declares
            return
        self.delist(ask, listing)
        ask.terms, ask.identity, ask.shape = terms, terms.identity, terms.shape
        self.enlist(ask, listing)

    def enqueue(self, ask: Ask) -> None:
        # Every policy hears of it, even if an earlier one has withheld it.
        if not (ask.app.gang and any([hook(ask) for hook in self.hooks.withholds])):  # noqa: C419
            self.line.offer(ask)

    def join(self, ask: Ask, group: Group) -> None:
        """A new ask, of an application without a gang, goes to the end of the group of those like it."""
        partition = self.partition
        self.enlist(ask, ask.app.asks)
        group.asks.append(ask)
        partition.version += 1
        if partition.record.keeps_asks:
            partition.record.add(AskAdded(partition.name, ask.app.id, ask.key, ask.terms.spec.resources))
        for hook in self.hooks_without_gang.arrived:
            hook(ask)

    def withdraw(self, ask: Ask) -> None:
        """Stop waiting: leave the line, and give up any held room."""
        if ask.group:
            self.line.withdraw(ask, ask.group)
        elif ask.app.on_hold:
            ask.app.on_hold.pop(ask, None)
        if ask.reservation:
            self.unreserve(ask.reservation)
        for hook in self.hooks.withdrawn if ask.app.gang else ():
            hook(ask)

    def reshape(self, ask: Ask, shape: Shape) -> None:
        """Change which nodes an ask may have, such as by how it relates to its peers; its amounts stay."""
        if not (ask.node or ask.foreign) and ask.app.gang_in_line:
            self.line.withdraw_gang(ask.app)  # it comes back once, for all its members
            self.partition.changes.gang_changed(ask.app)
        ask.shape = shape
        self.line.regroup(ask)
        self.partition.version += 1

    # Allocations

    def start(self, plan: Plan) -> None:
        app = plan.assignments[0].ask.app
        if app.stand_in:
            for hook in self.hooks.admitted:
                hook(app, plan)
            return
        for ask, node, booked in sorted(plan.assignments, key=lambda each: line_order(each.ask)):
            self.place(ask, node, booked)
        self.partition.meter.steps += 16 * len(plan.assignments)
        if app.gang and not app.gang.started:
            self.settle_gang(app)

    def place(
        self, ask: Ask, node: Node, booked: Shape | None = None, running_since: float | None = None
    ) -> None:
        """`booked` has its devices on the node. `running_since` is for what the RM reports as placed."""
        partition, app, group = self.partition, ask.app, ask.group
        if group is not None and app.gang is None and ask.reservation is None:
            self.line.withdraw(ask, group)
        else:
            self.withdraw(ask)
        if running_since is None:
            ask.placed_at = now = partition.clock.now
            waited = now - ask.created_at if now > ask.created_at else 0.0
        else:
            ask.placed_at, waited = running_since, -1.0
        given = None
        if booked:
            ask.shape = partition.shapes.with_peers(booked, ask.shape.peers) if ask.shape.peers else booked
            given = booked.booking.devices if booked.booking else None
        partition.ledger.charge(ask, node)
        if ask.terms.topology:
            partition.changes.member_moved(ask)
            if app.placed == 1:
                self.line.change_lanes(app)  # its gang no longer fares like others
        self.line.raise_shares(app, ask.shape.charge)
        partition.version += 1
        partition.record.add(
            Placed(
                partition.name,
                app.spec.id,
                ask.key,
                node.id,
                ask.terms.spec,
                waited,
                given,
                ask.shape.charge,
                ask.identity,
            )
        )
        for hook in (self.hooks if app.gang else self.hooks_without_gang).placed:
            hook(ask)

    def rebook(
        self, ask: Ask, node: Node, terms: Terms, listing: dict[str, Ask], given: Given | None = None
    ) -> None:
        """Charge an allocation again, with other terms or devices or on another node."""
        partition, before, had, charge = self.partition, ask.node, ask.shape.booking, ask.shape.charge
        given = given or devices.given_to(ask)
        if before:
            partition.ledger.refund(ask, before)
            partition.index.update(before)
        self.restate(ask, terms, listing)
        ask.shape = partition.shapes.with_peers(
            devices.restored(partition, ask, node, given), ask.shape.peers
        )
        partition.ledger.charge(ask, node)
        partition.version += 1
        if not ask.foreign:
            partition.changes.member_moved(ask)
            self.line.lower_shares(ask.app)
            if partition.record.is_kept and ask.shape.charge != charge:
                partition.record.add(Recharged(partition.name, ask.app.id, ask.key, ask.shape.charge))
        if before and had:
            devices.pass_on_charges(self, before, had.pays_for)

    def evict(self, ask: Ask, termination: Termination, message: str, grounds: Grounds | None = None) -> None:
        """Ask the RM to stop an allocation. It stays on the books until the RM confirms."""
        self.announce_release(ask, termination, message)
        self.expect_release(ask, termination)
        partition = self.partition
        partition.meter.steps += 15
        if grounds and ask.node and partition.record.is_kept:
            rule, queue, asker = grounds
            what = (partition.name, ask.app.id, ask.key, ask.identity, ask.node.id, ask.placed_at)
            for_whom = (asker.app.id, asker.key, asker.identity) if asker else ("", "", None)
            partition.record.add(Evicted(*what, rule, queue, *for_whom))

    def expect_release(self, ask: Ask, termination: Termination) -> None:
        partition, clock = self.partition, self.partition.clock
        if ask.node is None:
            return
        partition.ledger.mark_leaving(ask, ask.node, termination)
        partition.version += 1
        if ask.stopping:
            overdue_at = clock.now + ask.terms.grace + OVERDUE_AFTER_SECONDS
            self._overdue_timers[ask] = clock.call_at(overdue_at, lambda: self._give_up_on(ask))
        if ask.terms.topology:
            partition.changes.member_moved(ask)
        if ask.node.holds:
            partition.changes.node_changed(ask.node)  # the start of what is held there may have moved
        for hook in self.hooks.leaving if not ask.foreign and ask.app.gang else ():
            hook(ask)

    def time_out(self, ask: Ask, message: str) -> None:
        if ask.node:
            self.evict(ask, Termination.TIMEOUT, message)
        else:
            self.announce_release(ask, Termination.TIMEOUT, message)
            self.remove(ask)

    def mark_outlasted(self, ask: Ask, since: float) -> None:
        self.partition.ledger.mark_outlasted(ask, since)
        self.partition.version += 1

    def stop(self, asks: Iterable[Ask], message: str) -> None:
        """The resource manager has ended these allocations, or withdrawn these waiting asks."""
        partition, nodes = self.partition, {}
        for ask in asks:
            if ask.node:
                nodes[ask.node] = True
                self.announce_release(ask, _STOPPED, message)
            elif partition.record.is_kept:
                partition.record.add(
                    AskCancelled(partition.name, ask.app.id, ask.key, ask.terms.spec.resources)
                )
            self._forget(ask)
        for node in nodes:
            partition.index.update(node)

    def remove(self, ask: Ask) -> None:
        """Forget an ask, waiting or placed, without a word to the RM."""
        node = ask.node
        self._forget(ask)
        if node:
            self.partition.index.update(node)

    def announce_release(self, ask: Ask, termination: Termination, message: str) -> None:
        partition, spec, node = self.partition, ask.terms.spec, ask.node
        release = Released(
            partition.name,
            ask.app.spec.id,
            ask.key,
            termination,
            message,
            spec.resources,
            spec.placeholder,
            node.id if node else "",
            ask.placed_at,
        )
        partition.record.add(release)
        if node and partition.record.keeps_asks:
            removed, instance_type = not partition.has_node(node), node.attributes.get(INSTANCE_TYPE, "")
            now, charge = partition.clock.now, ask.shape.charge
            partition.record.add(
                AllocationReleased(partition.name, release, now, removed, instance_type, charge)
            )

    # Reservations

    def reserve(self, job: Job, tier: Tier, holding: Holding) -> Reservation:
        """Hold room for a job, in place of any that it holds."""
        partition, app = self.partition, job.app
        if job.asks[0].reservation:
            self.unreserve(job.asks[0].reservation)
        reservation = Reservation(job.asks, tier, next(partition.numbers), job.since)
        reservation.made_at = reservation.began_at = partition.clock.now
        if tier is Tier.VACANCY:
            job.asks[0].shape = job.asks[0].terms.shape
            partition.peers.enrol(job.asks[0])
        partition.reservations[reservation] = app.reservations[reservation] = None
        self.move(reservation, holding)
        self.count_slot(app)
        return reservation

    def move(self, reservation: Reservation, holding: Holding) -> None:
        """A node that has gone since the plan was made is left out."""
        partition, first = self.partition, reservation.asks[0]
        there = tuple(each for each in holding.assignments if partition.has_node(each.node))
        reservation.is_intact = len(there) == len(holding.assignments)
        members = first.group.next_job().asks if first.group and first.group.together else reservation.asks
        for ask in reservation.asks:
            ask.reservation = None
        reservation.asks = tuple(dict.fromkeys([*members, *(each.ask for each in there)]))
        for ask in reservation.asks:
            ask.reservation = reservation
        partition.ledger.hold(
            reservation, holding._replace(assignments=() if partition.unlimited_node else there)
        )
        self._regroup_holder(reservation)
        partition.version += 1
        partition.meter.steps += 40 + 10 * len(there)
        for hook in self.hooks.reserved:
            hook(reservation)

    def unreserve(self, reservation: Reservation) -> None:
        partition, app = self.partition, reservation.app
        partition.meter.steps += 20 + 5 * len(reservation.assignments)
        partition.ledger.hold(reservation, Holding())
        del partition.reservations[reservation], app.reservations[reservation]
        for ask in reservation.asks:
            ask.reservation = None
        self._regroup_holder(reservation)
        if reservation.tier is Tier.VACANCY:
            partition.peers.discharge(reservation.asks[0])
        partition.version += 1
        self.count_slot(app)
        for hook in self.hooks.unreserved:
            hook(reservation)

    def _regroup_holder(self, reservation: Reservation) -> None:
        self.line.regroup(reservation.asks[0])
        for ask in reservation.asks if reservation.app.parts else ():
            self.partition.changes.member_moved(ask)

    # Use over time

    def set_earmark(self, budget: Budget, earmark: Earmark | None) -> None:
        self.partition.over_time.set_earmark(budget, earmark)

    def budget_changed(self, budget: Budget) -> None:
        self.partition.over_time.changed(budget)

    def bill_again(self, app: Application) -> None:
        if app.queue.budgets:
            self.line.change_lanes(app)
            for reservation in app.reservations:
                self.partition.over_time.hold(reservation)
            self.partition.changes.any = True

    def measure_again(self, queue: Queue) -> None:
        self.partition.queues.measure(queue)
        if queue.rank is not None:
            self.line.refresh(queue)

    # Applications

    def declare_gang(self, app: Application, tags: AppTags) -> None:
        for hook in self.hooks.gang_declared:
            hook(app, tags)

    def set_held(self, app: Application, held: bool) -> None:
        if held == app.is_held:
            return
        if held:
            for reservation in list(app.reservations):
                self.unreserve(reservation)
            app.on_hold = dict.fromkeys(self.line.withdraw_all(app))
        else:
            asks, app.on_hold = app.on_hold or {}, None
            for ask in sorted(asks, key=age_order):
                self.enqueue(ask)
        if app.gang:
            self.partition.changes.gang_changed(app)
        self.partition.version += 1

    def settle_gang(self, app: Application) -> None:
        for hook in self.hooks.gang_changed if self.partition.is_live(app) else ():
            hook(app)

    def transition(self, app: Application, event: Event) -> None:
        partition, now = self.partition, self.partition.clock.now
        if (step := NEXT_STATE.get((app.state, event))) is None or not partition.is_live(app):
            return
        app.state, message = step
        app.log_state(now)
        partition.record.add(StateChanged(partition.name, app.id, app.state, now, message))
        partition.version += 1
        for hook in self.hooks.state_changed:
            hook(app)
        self.count_slot(app)

    def count_slot(self, app: Application) -> None:
        if self.partition.ledger.count_slot(app):
            self.line.change_lanes(app)

    def end(self, app: Application) -> None:
        """It has completed or failed."""
        self.retire(app)
        times = app.submitted_at, app.started_at, self.partition.clock.now
        self.partition.ended.append(
            EndedApplication(app.spec, app.queue.path, app.state, *times, app.state_log, amounts_of(app.peak))
        )

    def retire(self, app: Application) -> None:
        """Forget an application, with whatever it still has."""
        partition = self.partition
        del partition.apps[app.id]
        for hook in self.hooks.retired:
            hook(app)
        for reservation in list(app.reservations):
            self.unreserve(reservation)
        self.stop(list(app.asks.values()), "its application was removed")
        self.count_slot(app)
        partition.ledger.set_accounts(app, ())
        del app.queue.apps[app.id]
        app.steps_up = ()  # it refers to the application, which would otherwise wait for the collector
        if partition.record.is_kept:
            partition.record.add(ApplicationRemoved(partition.name, app.id, app.queue.path))
        partition.queues.prune(app.queue)
        partition.version += 1

    def _forget(self, ask: Ask) -> None:
        partition, node, foreign = self.partition, ask.node, ask.terms.foreign
        if node:
            partition.ledger.refund(ask, node)
        else:
            self.withdraw(ask)
        if ask.leaving:
            partition.clock.cancel(self._overdue_timers.pop(ask, None))
        self.delist(ask, partition.foreign if foreign else ask.app.asks)
        partition.version += 1
        if foreign:
            if node and partition.record.is_kept:
                partition.record.add(
                    ForeignRemoved(partition.name, ask.key, node.id, ask.terms.spec.resources)
                )
            return
        if node:
            self.line.lower_shares(ask.app)
            if ask.shape.booking:
                devices.pass_on_charges(self, node, ask.shape.booking.pays_for)
        for hook in (self.hooks if ask.app.gang else self.hooks_without_gang).removed:
            hook(ask, node)

    def _give_up_on(self, ask: Ask) -> None:
        del self._overdue_timers[ask]
        if ask.node and ask.leaving:
            self.partition.ledger.mark_leaving(ask, ask.node, ask.leaving, overdue=True)
            self.partition.changes.node_changed(ask.node)
            self.partition.version += 1
