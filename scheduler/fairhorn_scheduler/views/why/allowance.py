"""Shares out what is left under each limit, so that nodes are blamed for no more work than could use them."""

from typing import NamedTuple

from ...books.partition import Partition
from ...model.application import Application
from ...model.ask import Ask
from ...model.limit import Limit
from ...model.reservation import Asker, Reservation
from ...model.resources import Amounts, Resources, add, amounts_of, excess, total_of
from ...plan.limits import headroom, tightest
from .budgets import BudgetAllowance
from .work import Lot


class Stop(NamedTuple):
    """What keeps the rest of a lot out."""

    limit: Limit
    resource: str = ""  # empty for an application slot, and for a budget


class Allowance:
    """Reservations come first, by seniority; the rest in the order of the calls.

    A limit is read once, so work that is placed between two calls is not counted twice.
    """

    def __init__(self, partition: Partition) -> None:
        self._now = partition.clock.now
        self._unused: dict[Limit, Resources] = {}
        self._headrooms: dict[tuple[Limit, Asker], Resources] = {}
        self._given: dict[Limit, Resources] = {}  # to work without a reservation, which headroom leaves out
        self._slots: dict[Limit, int] = {}
        self._budgets = BudgetAllowance(self._now)
        self._seated: set[Application] = set()
        self._reserved: dict[Reservation, Stop | None] = {}
        for held in sorted(partition.reservations, key=lambda held: -held.tier):
            if not held.awaits_asks:
                asker = held.as_asker()._replace(app=held.app)
                rooms = {limit: self._reserved_room(limit, asker) for limit in held.app.limits}
                _, self._reserved[held] = _fitting(rooms, held.total, 1)
                if self._reserved[held] is None:
                    self._spend(held.app, held.total, 1)

    def admit(self, lot: Lot) -> tuple[tuple[Ask, ...], Stop | None]:
        """The asks of a lot, or its spares, that the limits have room for; and what stops the rest."""
        first, lane = lot.asks[0], lot.lane
        if lane is None or not (lane.limits or lane.slots or lane.bill):
            return lot.asks, None
        app, total = first.app, lane.demand.total
        if (held := first.reservation) in self._reserved and held:
            if (stop := self._reserved[held]) or not lot.spares:
                return () if stop else lot.asks, stop
            self._spend(app, held.total, -1)
            members, stop = _members({limit: self._unused_at(limit) for limit in app.limits}, lot)
            self._spend(app, _charge(members), 1)
            return members, stop
        asker = lane.demand.asker(app if app.reservations else None)
        wanted, budget = 1 if lot.together else len(lot.asks), None
        if lane.bill:
            waived = 0
            if lane.bill.is_waived and app.gang:
                waived = max(1, app.gang.size - len(app.gang.members))
            wanted, budget = self._budgets.fitting(lane.bill, asker, wanted, waived)
        if budget and not wanted:
            return (), Stop(budget)
        slots = () if app in self._seated else lane.slots
        for limit in slots:
            if self._slots.setdefault(limit, limit.max_apps - limit.running_apps) <= 0:
                return (), Stop(limit)
        rooms = {limit: self._room(limit, asker) for limit in app.limits}
        if lot.together:
            asks, stop = _members(rooms, lot)
            jobs, total = min(1, len(asks)), _charge(asks)
        else:
            jobs, stop = _fitting(rooms, total, wanted)
            asks = lot.asks[:jobs]
        if jobs:
            if lane.bill:
                self._budgets.give(lane.bill, jobs)
            self._spend(app, total, jobs)
            for limit in app.limits:
                add(self._given.setdefault(limit, {}), total, jobs)
            for limit in slots:
                self._slots[limit] -= 1
            self._seated.add(app)
        return asks, stop or (Stop(budget) if budget else None)

    def _spend(self, app: Application, total: Amounts, jobs: int) -> None:
        for limit in app.limits:
            unused = self._unused_at(limit)
            add(unused, (item for item in total if item[0] in unused), -jobs)

    def _unused_at(self, limit: Limit) -> Resources:
        if limit not in self._unused:
            self._unused[limit] = limit.unused()
        return self._unused[limit]

    def _reserved_room(self, limit: Limit, asker: Asker) -> Resources:
        unused = self._unused_at(limit)
        if not excess(limit.unused(), limit.held.items()):
            return unused
        return tightest([unused, headroom(limit, asker, self._now)])

    def _room(self, limit: Limit, asker: Asker) -> Resources:
        unused = self._unused_at(limit)
        if not limit.holds:
            return unused
        if (limit, asker) not in self._headrooms:
            self._headrooms[limit, asker] = headroom(limit, asker, self._now)
        unheld, given = self._headrooms[limit, asker], self._given.get(limit, {})
        return {name: min(left, unheld.get(name, left) - given.get(name, 0)) for name, left in unused.items()}


def _members(rooms: dict[Limit, Resources], lot: Lot) -> tuple[tuple[Ask, ...], Stop | None]:
    """A gang's first members or, if those are too large, as many of its smallest."""
    _, stop = _fitting(rooms, _charge(lot.asks), 1)
    if stop is None:
        return lot.asks, None
    room = tightest(rooms.values())

    def size(ask: Ask) -> float:
        return sum([float(amount / max(1, room[name])) for name, amount in ask.shape.charge if name in room])

    smallest = tuple(sorted((*lot.asks, *lot.spares), key=size)[: len(lot.asks)]) if lot.spares else ()
    return smallest if _fitting(rooms, _charge(smallest), 1)[0] else (), stop


def _charge(asks: tuple[Ask, ...]) -> Amounts:
    return amounts_of(total_of(ask.shape.charge for ask in asks))


def _fitting(rooms: dict[Limit, Resources], total: Amounts, wanted: int) -> tuple[int, Stop | None]:
    stop = None
    for limit, room in rooms.items():
        short = [(name, amount) for name, amount in total if name in room and room[name] < amount * wanted]
        # Of several that are short, the resource that it needs the largest share of is named.
        for name, amount in sorted(short, key=lambda item: limit.max.get(item[0], 0) / item[1]):
            if (count := max(0, room[name] // amount)) < wanted:
                wanted, stop = count, Stop(limit, name)
    return wanted, stop
