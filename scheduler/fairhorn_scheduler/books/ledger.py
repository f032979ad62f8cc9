"""The one place where the books change: what nodes, applications, queues, users and groups use and hold."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING

from ..messages import Termination
from ..model.application import Application
from ..model.ask import Ask, Ending
from ..model.devices import Equipment
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Holding, Reservation, Standing, by_node
from ..model.resources import Resources, add, count, shift, without_zeros

if TYPE_CHECKING:
    from .partition import Partition


class Ledger:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.capacity: Resources = {}
        self.held_nodes: dict[Node, None] = {}
        self.holding_standings: dict[Standing, int] = {}  # the priorities that hold nodes
        self.leaving: dict[Ask, None] = {}  # being freed; foreign ones too
        self.timed = 0  # allocations that declare a runtime
        # Allocations that a reservation may not be able to wait out, foreign ones aside.
        self.doubtful: dict[Ask, None] = {}

    def set_capacity(self, node: Node, capacity: Mapping[str, int]) -> None:
        for book in (node.free, self.capacity):
            add(book, node.capacity.items(), -1)
            add(book, capacity.items())
        self.capacity = without_zeros(self.capacity)
        node.capacity = dict(capacity)
        self._recount_room(node)

    def set_equipment(self, node: Node, equipment: Equipment) -> None:
        add(self.capacity, node.equipment.capacity.items(), -1)
        add(self.capacity, equipment.capacity.items())
        self.capacity = without_zeros(self.capacity)
        node.equipment, node.models, node.device_state = equipment, equipment.models, None

    def charge(self, ask: Ask, node: Node) -> None:
        partition, shape, terms = self._partition, ask.shape, ask.terms
        ask.node = node
        node.allocations[ask] = None
        free = node.free
        if shape.pieces:
            shift(free, shape.amounts, -1)
            node.device_state = None
        else:
            for name, amount in shape.amounts:
                try:
                    free[name] -= amount
                except KeyError:
                    free[name] = -amount
        if node.holds:
            self._recount_room(node)
            partition.changes.node_changed(node)  # the start of what is held here may have moved
        partition.index.update(node, shrank=True)
        if shape.peers:
            partition.peers.count(ask, shape.peers, node, 1)
        if terms.lasts or ask.leaving or ask.outlasted_since < inf:
            self._count_unusual(ask, node, 1)
            if terms.foreign:
                return
        app = ask.app
        if app.queue.tallies:
            partition.over_time.charge(ask)
        books = app.books
        for name, amount in shape.charge:
            for book in books:
                try:  # quicker than get(), and a book seldom lacks the type
                    book[name] += amount
                except KeyError:
                    book[name] = amount
        app.placed += 1
        if terms.spec.placeholder:
            app.placed_placeholders += 1
        if terms.span < inf:
            self._count_ending(ask, app.limits, 1)
            self.timed += 1

    def refund(self, ask: Ask, node: Node) -> None:
        """The caller then updates the node index, once for all that it refunds on a node."""
        partition, shape, terms = self._partition, ask.shape, ask.terms
        ask.node = None
        del node.allocations[ask]
        free = node.free
        if shape.pieces:
            shift(free, shape.amounts, 1)
            node.device_state = None
        else:
            for name, amount in shape.amounts:
                free[name] += amount
        if node.holds:
            self._recount_room(node)
        partition.changes.node_changed(node)
        if shape.peers:
            partition.peers.count(ask, shape.peers, node, -1)
        if terms.lasts or ask.leaving or ask.outlasted_since < inf:
            self._count_unusual(ask, node, -1)
            if terms.foreign:
                return
        app = ask.app
        if app.queue.tallies:
            partition.over_time.refund(ask)
        used, peak, books = app.used, app.peak, app.books
        for name, amount in shape.charge:
            if used[name] > peak.get(name, 0):
                peak[name] = used[name]
            for book in books:
                book[name] -= amount
        app.placed -= 1
        if terms.spec.placeholder:
            app.placed_placeholders -= 1
        if terms.span < inf:
            self._count_ending(ask, app.limits, -1)
            self.timed -= 1
        for limit in app.limits:
            partition.changes.limit_changed(limit)

    def mark_leaving(self, ask: Ask, node: Node, termination: Termination, *, overdue: bool = False) -> None:
        self._count_unusual(ask, node, -1)
        ask.leaving, ask.overdue = termination, overdue
        self._count_unusual(ask, node, 1)
        if not ask.foreign:
            self._partition.over_time.withdraw_promise(ask)

    def mark_outlasted(self, ask: Ask, since: float) -> None:
        ask.outlasted_since = min(ask.outlasted_since, since)
        self.doubtful[ask] = None
        self._partition.outlook_version += 1

    def count_slot(self, app: Application) -> bool:
        """Count an application as running, or stop doing so. Returns whether that changes its lanes."""
        taken = app.counts_as_running() and self._partition.is_live(app)
        if app.has_slot == taken:
            return False
        app.has_slot = taken
        capped = [limit for limit in app.accounts if limit.max_apps]
        for limit in app.accounts:
            limit.running_apps += 1 if taken else -1
        for limit in () if taken else capped:
            self._partition.changes.limit_changed(limit)
        return bool(capped)

    def set_accounts(self, app: Application, accounts: tuple[Limit, ...]) -> None:
        """Charge an application, with all that it uses now, to these limits and no others."""
        limits = tuple(limit for limit in accounts if limit.max)
        if (accounts, limits) == (app.accounts, app.limits):
            return
        stopping = [ask for ask in app.asks.values() if ask.stopping]
        for some, others, step in ((app.accounts, accounts, -1), (accounts, app.accounts, 1)):
            for limit in some:
                if limit not in others:
                    limit.applications += step
                    limit.running_apps += step * app.has_slot
                    add(limit.used, app.used.items(), step)
                    for ask in stopping:
                        add(limit.overdue if ask.overdue else limit.leaving, ask.shape.charge, step)
                    if not limit.applications:
                        limit.queue.named_limits.pop((limit.kind, limit.name), None)
        timed = [ask for ask in app.allocations() if ask.terms.span < inf] if self.timed else []
        for old, new, step in ((app.limits, limits, -1), (limits, app.limits, 1)):
            changed = tuple(limit for limit in old if limit not in new) if timed else ()
            for ask in timed if changed else ():
                self._count_ending(ask, changed, step)
        app.accounts, app.limits = accounts, limits
        app.books = (app.used, *(limit.used for limit in accounts))

    def hold(self, reservation: Reservation, holding: Holding) -> None:
        """Have a reservation hold just this."""
        total, limits, assignments, reservation.displaced = holding
        partition, before = self._partition, reservation.nodes
        for node in before:
            del node.holds[reservation]
        reservation.assignments, reservation.nodes = assignments, {}
        for ask, node, _ in assignments:
            reservation.nodes.setdefault(node, []).append(ask)
        for node, amounts in by_node(assignments).items():
            node.holds[reservation] = amounts
        # A new hold is a change too: its room may be there already, and others may be able to backfill it.
        for node in before | reservation.nodes:
            if node.holds:
                self.held_nodes[node] = None
            else:
                del self.held_nodes[node]
            self._recount_room(node)
            partition.index.update(node)
            partition.changes.node_changed(node)
        partition.peers.mark(reservation)
        if step := bool(assignments) - bool(before):
            count(self.holding_standings, reservation.standing._replace(span=inf, may_preempt=False), step)
        for limit in reservation.limits:
            del limit.holds[reservation]
            add(limit.held, reservation.total, -1)
            partition.changes.limit_changed(limit)
        for limit in limits:
            limit.holds[reservation] = None
            add(limit.held, total)
            partition.changes.limit_changed(limit)
        reservation.limits, reservation.total, reservation.starts_at = limits, total, inf
        if partition.over_time.has_budgets:
            partition.over_time.hold(reservation)

    def _count_unusual(self, ask: Ask, node: Node, step: int) -> None:
        """The books that most allocations are not in."""
        amounts, terms = ask.shape.amounts, ask.terms
        if ask.being_freed:
            add(node.leaving, amounts, step)
            _file(self.leaving, ask, step)
        if terms.foreign:
            add(node.occupied, amounts, step)
        elif terms.lasts or ask.overdue or ask.outlasted_since < inf:
            _file(self.doubtful, ask, step)
        for limit in ask.app.accounts if ask.stopping and not terms.foreign else ():
            add(limit.overdue if ask.overdue else limit.leaving, ask.shape.charge, step)
        if ask.overdue or (node.holds and terms.lasts):
            self._partition.outlook_version += 1

    @staticmethod
    def _count_ending(ask: Ask, limits: tuple[Limit, ...], step: int) -> None:
        ending = Ending(ask.ends_at, ask.number, ask)
        for limit in limits:
            if step > 0:
                insort(limit.endings, ending)
            else:
                del limit.endings[bisect_left(limit.endings, ending)]

    @staticmethod
    def _recount_room(node: Node) -> None:
        node.room = dict(node.free) if node.holds else node.free
        node.device_state = None
        for held in node.holds.values():
            shift(node.room, held.items(), -1)


def _file(asks: dict[Ask, None], ask: Ask, step: int) -> None:
    if step > 0:
        asks[ask] = None
    else:
        del asks[ask]
