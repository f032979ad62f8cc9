"""One partition's state, and the few steps by which an ask moves through it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from math import inf
from typing import TYPE_CHECKING

from fairhorn_contract.constraints import NO_CONSTRAINTS
from fairhorn_contract.tags import INSTANCE_TYPE

from ..config import PartitionConfig
from ..messages import Placed, Released, Termination
from ..record import (
    AllocationReleased,
    ApplicationRemoved,
    AskCancelled,
    Evicted,
    EvictionRule,
    ForeignRemoved,
    Record,
)
from .application import Application, EndedApplication
from .ask import Ask
from .changes import Changes
from .ledger import Ledger
from .limit import Limit
from .line import Line
from .node import Node, NodeClasses
from .node_index import NodeIndex
from .queue_tree import QueueTree
from .reservation import Reservation, Tier
from .shape import Shape, Shapes
from .timers import Clock
from .topology import Topology

if TYPE_CHECKING:
    from ..policy.base import Policy

_ENDED_APPLICATIONS_KEPT = 1000


class Partition:
    def __init__(self, config: PartitionConfig, clock: Clock, record: Record) -> None:
        self.name = config.name
        self.config = config
        self.clock = clock
        self.record = record
        self.numbers = count()

        self.nodes: dict[str, Node] = {}
        self.unlimited_node: Node | None = None
        self.node_classes = NodeClasses()
        self.index = NodeIndex(config.node_sort == "binpacking", config.resource_weights)
        self.nodes_version = 0  # goes up when what the empty partition could hold changes

        self.queues = QueueTree(config, record)
        self.apps: dict[str, Application] = {}
        self.last_submission = -inf
        self.ended: deque[EndedApplication] = deque(maxlen=_ENDED_APPLICATIONS_KEPT)
        self.rejected: deque[EndedApplication] = deque(maxlen=_ENDED_APPLICATIONS_KEPT)
        self.foreign: dict[str, Ask] = {}
        self.ask_count = 0
        self.last_plain_ask: Ask | None = None  # the newest, if it has no constraints or creation time
        self.reservations: dict[Reservation, None] = {}  # senior first

        self.shapes = Shapes()
        self.topology = Topology(self)
        self.ledger = Ledger(self)
        self.line = Line(self.queues.root)
        self.changes = Changes()
        self.version = 0  # goes up with every change
        self._scales_stale = False
        self.policies: list[Policy] = []
        self.queues.rescale({}, unlimited=False)

    def all_asks(self) -> Iterator[Ask]:
        yield from self.foreign.values()
        for app in self.apps.values():
            yield from app.asks.values()
        yield from (held.asks[0] for held in self.reservations if held.vacancy)

    def is_live(self, app: Application) -> bool:
        return self.apps.get(app.spec.id) is app

    def retire(self, app: Application) -> None:
        """The first step in ending an application, after which policies leave it alone."""
        del self.apps[app.id]
        self.clock.cancel(app.timer)
        if app.gang:
            self.clock.cancel(app.gang.timer)
            self.changes.unsettle(app)
        for reservation in list(app.reservations):
            self.cancel_reservation(reservation)

    def close_books(self, app: Application) -> None:
        """The last step, once it has no asks."""
        self.ledger.count_slot(app)
        self.ledger.set_accounts(app, ())
        del app.queue.apps[app.id]
        app.steps_up = ()  # it refers to the application, which would otherwise wait for the collector
        if self.record.is_kept:
            self.record.add(ApplicationRemoved(self.name, app.id, app.queue.path))
        self.queues.prune(app.queue)
        self.version += 1

    def invalidate_shares(self) -> None:
        self._scales_stale = self.changes.any = True

    def bring_order_up_to_date(self) -> None:
        if self._scales_stale:
            self._scales_stale = False
            self.queues.rescale(self.ledger.capacity, self.unlimited_node is not None)
            self.line.refresh_all()
        self.line.catch_up()

    def admit(self, ask: Ask, listing: dict[str, Ask]) -> None:
        """Make a new ask known. It is then neither in line nor placed."""
        if ask.terms.constraints is not NO_CONSTRAINTS or self.topology.censuses:
            self.topology.enrol(ask)
        listing[ask.key] = ask
        self.ask_count += 1

    def dismiss(self, ask: Ask, listing: dict[str, Ask]) -> None:
        del listing[ask.key]
        self.ask_count -= 1
        if ask.terms.constraints is not NO_CONSTRAINTS:
            self.topology.discharge(ask)

    def enqueue(self, ask: Ask) -> None:
        """A gang's ask is held back until the gang policy has looked at it."""
        gang = ask.app.gang
        if gang is None:
            self.line.offer(ask)
        else:
            gang.held_back[ask] = None
            self.changes.unsettle(ask.app)

    def withdraw(self, ask: Ask) -> None:
        """Stop waiting: leave the line, and give up any held room."""
        if ask.reservation:
            self.cancel_reservation(ask.reservation)
        self._dequeue(ask)

    def _dequeue(self, ask: Ask) -> None:
        gang, group = ask.app.gang, ask.group
        if gang is not None:
            if group is not None and group.together:
                self.line.withdraw_group(group)
                gang.held_back.update(dict.fromkeys(group.asks))
                gang.group = group = None
            gang.held_back.pop(ask, None)
            if gang.swaps and ask in gang.swaps.values():
                gang.swaps = {old: new for old, new in gang.swaps.items() if new is not ask}
            self.changes.unsettle(ask.app)
        if group is not None:
            self.line.withdraw(ask, group)

    def reshape(self, ask: Ask, shape: Shape) -> None:
        """Change how an ask relates to its peers; its amounts stay."""
        group = ask.group
        if group is not None and not group.together:
            self.line.withdraw(ask, group)
            ask.shape = shape
            self.line.offer(ask)
            return
        ask.shape = shape
        if group is not None:
            self.changes.unsettle(ask.app)  # the gang policy moves it to its new lane, once for all members

    def place(self, ask: Ask, node: Node, running_since: float | None = None) -> None:
        """`running_since` is for an allocation that the RM reports as placed."""
        app, group, terms = ask.app, ask.group, ask.terms
        if group is not None and app.gang is None and ask.reservation is None:
            self.line.withdraw(ask, group)
        else:
            self.withdraw(ask)
        if running_since is None:
            ask.placed_at = now = self.clock.now
            waited = now - ask.created_at if now > ask.created_at else 0.0
        else:
            ask.placed_at, waited = running_since, -1.0
        self.ledger.charge(ask, node)
        self.version += 1
        self.record.add(Placed(self.name, app.spec.id, ask.key, node.id, terms.spec, waited))
        if app.placed == 1 or app.gang or terms.runtime < inf:
            for policy in self.policies:
                policy.placed(ask)

    def place_all(self, asks: Sequence[Ask], nodes: Sequence[Node]) -> None:
        for ask, node in zip(asks, nodes, strict=True):
            self.place(ask, node)

    def evict(self, ask: Ask, termination: Termination, message: str) -> None:
        """Ask the RM to stop an allocation. It stays on the books until the RM confirms."""
        self.announce_release(ask, termination, message)
        self.expect_release(ask, termination)

    def record_eviction(
        self, victim: Ask, rule: EvictionRule, for_queue: str = "", for_ask: Ask | None = None
    ) -> None:
        if self.record.is_kept and victim.node:
            what = (self.name, victim.app.id, victim.key, victim.terms.spec, victim.node.id, victim.placed_at)
            for_whom = (for_ask.app.id, for_ask.key, for_ask.terms.spec) if for_ask else ("", "", None)
            self.record.add(Evicted(*what, rule, for_queue, *for_whom))

    def expect_release(self, ask: Ask, termination: Termination) -> None:
        self.ledger.mark_leaving(ask, termination)
        self.version += 1
        for policy in self.policies:
            policy.leaving(ask)

    def remove(self, ask: Ask) -> None:
        """Forget an ask, waiting or placed."""
        node = ask.node
        if node:
            self.ledger.refund(ask, node)
        else:
            self.withdraw(ask)
        self.dismiss(ask, self.foreign if ask.foreign else ask.app.asks)
        self.version += 1
        if self.record.is_kept and node and ask.foreign:
            self.record.add(ForeignRemoved(self.name, ask.key, node.id, ask.terms.spec.resources))
        for policy in () if ask.foreign else self.policies:
            policy.removed(ask, node)

    def announce_release(self, ask: Ask, termination: Termination, message: str) -> None:
        spec, node_id = ask.terms.spec, ask.node.id if ask.node else ""
        names = (self.name, ask.app.id, ask.key)
        release = Released(
            *names, termination, message, spec.resources, spec.placeholder, node_id, ask.placed_at
        )
        self.record.add(release)
        if self.record.is_kept and ask.node:
            removed, instance_type = node_id not in self.nodes, ask.node.attributes.get(INSTANCE_TYPE, "")
            self.record.add(AllocationReleased(self.name, release, self.clock.now, removed, instance_type))

    def stop(self, ask: Ask, message: str) -> None:
        """The resource manager has ended an allocation, or withdrawn a waiting ask."""
        if ask.node:
            self.announce_release(ask, Termination.STOPPED_BY_RM, message)
        elif self.record.is_kept:
            self.record.add(AskCancelled(self.name, ask.app.id, ask.key, ask.terms.spec.resources))
        self.remove(ask)

    def reserve(
        self,
        asks: tuple[Ask, ...],
        tier: Tier,
        nodes: tuple[Node, ...],
        limits: tuple[Limit, ...],
        *,
        vacancy: bool = False,
    ) -> Reservation:
        """Hold room for asks, in place of any that they hold."""
        if asks[0].reservation:
            self.cancel_reservation(asks[0].reservation)
        reservation = Reservation(asks, tier, next(self.numbers), vacancy=vacancy)
        for ask in asks:
            ask.reservation = reservation
        if vacancy:
            self.topology.enrol(asks[0])
        self.reservations[reservation] = reservation.app.reservations[reservation] = None
        self.ledger.count_slot(reservation.app)
        self.move_reservation(reservation, nodes, limits)
        return reservation

    def move_reservation(
        self, reservation: Reservation, nodes: tuple[Node, ...], limits: tuple[Limit, ...]
    ) -> None:
        self.ledger.hold(reservation, nodes, limits)
        self.version += 1
        # The room that it holds may be enough already, and others may be able to backfill it.
        for node in nodes:
            self.changes.grow(node)
        for limit in limits:
            self.changes.ease(limit)

    def cancel_reservation(self, reservation: Reservation) -> None:
        self.move_reservation(reservation, (), ())
        del self.reservations[reservation], reservation.app.reservations[reservation]
        for ask in reservation.asks:
            ask.reservation = None
        if reservation.vacancy:
            self.topology.discharge(reservation.asks[0])
        self.ledger.count_slot(reservation.app)
        for policy in self.policies:
            policy.unreserved(reservation)
