"""An overlay on the books. Dropping it is the undo."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from itertools import islice
from typing import Self

from ..books.bookings import Burdens
from ..books.partition import Partition
from ..books.peer_check import PeerCheck, reserved_against
from ..model.application import Application
from ..model.ask import Ask
from ..model.census import Census
from ..model.demand import Demand
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Asker, Reservation, Tier
from ..model.resources import Amounts, Piece, Resources, Room, UnlimitedRoom, add, excess
from ..model.shape import Shape
from .devices import WAYS_TRIED, Leeway


class Trial:
    """The partition as one asker sees it, or with no asker, as if nothing were reserved.

    `censuses` are those that the shapes to be tried depend on. They matter only if allocations are removed.
    """

    def __init__(self, partition: Partition, asker: Asker | None, censuses: Iterable[Census] = ()) -> None:
        self.partition = partition
        self.asker = asker
        self.now = partition.clock.now
        self.meter = partition.meter
        self.peers = PeerCheck()
        self.edits = 0
        self.leeway: Leeway | None = None  # set where a limit may rule out some models or devices
        # Each value is replaced and never changed, so that a fork can share them.
        self.added: dict[Node, Resources] = {}
        self.freed: dict[Node | Limit, Resources] = {}
        self.gone: dict[Application, dict[Ask, None]] = {}
        self._censuses = list(dict.fromkeys(censuses))

    def fork(self) -> Self:
        fork = copy(self)
        fork.peers, fork.added, fork.freed = self.peers.fork(), self.added.copy(), self.freed.copy()
        fork.gone = {app: asks.copy() for app, asks in self.gone.items()}
        self.meter.steps += 10
        return fork

    def add(self, shape: Shape, node: Node, booked: Shape | None = None) -> None:
        self.edits += 1
        self.added[node] = _plus(self.added.get(node), (booked or shape).amounts)
        if self.leeway and booked:
            self.leeway = self.leeway.after(booked)
        self.peers.suppose_placed(shape, node)

    def remove(self, allocation: Ask) -> None:
        if (node := allocation.node) is None or self.is_gone(allocation):
            return
        self.edits += 1
        self.meter.steps += 5
        if not allocation.foreign:
            self.gone.setdefault(allocation.app, {})[allocation] = None
        self.freed[node] = _plus(self.freed.get(node), allocation.shape.amounts)
        for limit in () if allocation.foreign else allocation.app.accounts:
            self.freed[limit] = _plus(self.freed.get(limit), allocation.shape.charge)
        self.peers.suppose_gone(allocation, node, self._censuses)

    def is_gone(self, allocation: Ask) -> bool:
        return self.peers.is_gone(allocation)

    def touched(self) -> list[Node]:
        return list(dict.fromkeys([*self.added, *(place for place in self.freed if isinstance(place, Node))]))

    def free(self, node: Node) -> Room:
        """Held or not."""
        return self._with_edits(Room(node.free), node)

    def room(self, node: Node) -> Room:
        if node.unlimited:
            return UnlimitedRoom()
        return self._with_edits(self._room_before(node), node)

    def book(self, shape: Shape, node: Node, room: Room) -> Shape | None:
        """The one check of a shape against a node's room. Gives it with its devices there, if it fits."""
        if not room.fits(shape.amounts):
            return None
        return self._devices_in(shape.plain, node, room) if _is_special(shape, node, self) else shape.plain

    def ways(
        self, shape: Shape, node: Node, most: Room, now: Room, burdens: Callable[[], Burdens]
    ) -> Iterable[Shape]:
        """How a shape could be booked once a node's room has grown from `now` to `most`, best first."""
        if not most.fits(shape.amounts):
            return ()
        if not _is_special(shape, node, self):
            return (shape.plain,)
        if not shape.need:
            return filter(None, [self._devices_in(shape.plain, node, most)])
        if (at_once := self._devices_in(shape.plain, node, now)) and most.fits(at_once.amounts):
            return (at_once,)
        return self.all_ways(shape.plain, node, most, now, burdens())

    def all_ways(self, shape: Shape, node: Node, most: Room, now: Room, burdens: Burdens) -> Iterator[Shape]:
        leeway = self.leeway
        allowed = leeway.for_claims(shape, node) if leeway else None
        found = self.partition.bookings.ways(shape, node, most, now, burdens, allowed)
        for booked in islice(found, WAYS_TRIED):
            if most.fits(booked.amounts) and (leeway is None or leeway.allows(booked)):
                yield booked

    def admits(self, node: Node, shape: Shape) -> bool:
        """The one check of a shape's constraints against a node. Room is a separate matter."""
        if not node.suits(shape):
            return False
        return shape.peers is None or (
            self.peers.allows(node, shape) and not self.holders_against(node, shape)
        )

    def holders_against(self, node: Node, shape: Shape) -> list[Reservation]:
        """The reservations that keep a shape off a node by their peer rules."""
        return [held for held in reserved_against(node, shape) if self.binds(held, node)]

    def binds(self, held: Reservation, node: Node | None) -> bool:
        return self.asker is not None and not held.yields_to(self.asker, self.now, node)

    def _devices_in(self, shape: Shape, node: Node, room: Room) -> Shape | None:
        if shape.booking:
            booked = shape if shape.booking.equipment is node.equipment else None
        else:
            booked = self.partition.bookings.book(shape, node, room)
        if booked is None or self.leeway is None or self.leeway.allows(booked):
            return booked
        return next(self.all_ways(shape, node, room, room, {}), None) if shape.need else None

    def _room_before(self, node: Node) -> Room:
        room = Room(node.free)
        for held, amounts in node.holds.items():
            if self.binds(held, node):
                room.take(amounts.items())
        return room

    def _with_edits(self, room: Room, node: Node) -> Room:
        if freed := self.freed.get(node):
            room.give(freed.items())
        if added := self.added.get(node):
            room.take(added.items())
        return room


class TrialAfterReleases(Trial):
    """Once the releases that are under way have been confirmed.

    What an eviction frees is the asker's. What is free or being freed already is first for the reservations
    that it may not displace. So beside a reservation for 8 GPUs on a node with 4 free, evicting 2 gives it 2.
    """

    def __init__(
        self,
        partition: Partition,
        asker: Asker,
        demand: Demand,
        displaces: Callable[[Reservation], bool] = lambda _: False,
        keeps: Callable[[Reservation], Collection[str]] = lambda _: (),
    ) -> None:
        """A reservation that it `displaces` still `keeps` some resources."""
        super().__init__(partition, asker, demand.censuses())
        self._displaces, self._keeps = displaces, keeps
        self.total = demand.total  # what the job is to be charged
        self._takes_parts = any(shape.need and shape.need.portion for shape in demand.shapes())
        for ask in partition.ledger.leaving if any(shape.peers for shape in demand.shapes()) else ():
            self.meter.steps += 1
            if ask.node and (ask.shape.peers or self._censuses):
                self.peers.suppose_gone(ask, ask.node, self._censuses)

    def binds(self, held: Reservation, node: Node | None) -> bool:
        return super().binds(held, node) and not (held.tier <= Tier.ADMISSION and self._displaces(held))

    def lack_under(self, limit: Limit, total: Amounts) -> Resources:
        unheld = Room(limit.unused())
        unheld.give(item for item in limit.leaving.items() if item[0] in unheld)
        unheld.take(item for item in limit.held.items() if item[0] in unheld)
        return excess(unheld, total) and excess(self.headroom(limit), total)

    def headroom(self, limit: Limit) -> Resources:
        room = Room(limit.unused())
        room.give(limit.leaving.items())
        self.meter.steps += 3 * len(limit.holds)
        self._deduct(room, {held: dict(held.total) for held in limit.holds}, None)
        room.give(self.freed.get(limit, {}).items())
        return {name: room[name] for name in limit.max}

    def _room_before(self, node: Node) -> Room:
        room = Room(node.free)
        room.give(node.leaving.items())
        self._deduct(room, node.holds, node)
        return room

    def _deduct(self, room: Room, holds: Mapping[Reservation, Resources], node: Node | None) -> None:
        binding = [held for held in holds if self.binds(held, node)]
        nominated: set[str] = set()
        for held in binding:
            if held.tier is Tier.NOMINATION:
                room.take(holds[held].items())
                nominated.update(holds[held])
        for held in binding:
            if held.tier is not Tier.NOMINATION:
                if self._takes_parts and node:
                    _keep_parts_for(room, holds[held], nominated)
                room.take_what_is_there(holds[held].items())
        for held, amounts in holds.items():
            if (kept := self._keeps(held)) and self._displaces(held) and super().binds(held, node):
                room.take_what_is_there([item for item in amounts.items() if item[0] in kept])


def _keep_parts_for(room: Room, held: Resources, nominated: Collection[str]) -> None:
    """What is free of a device that is used in part goes towards the whole ones that a reservation lacks.

    Not of one that has just been cleared for a part, or four quarters would clear four devices.
    """
    lack = room.lack(tuple(held.items()))
    for piece in [piece for piece in room if type(piece) is Piece and not piece.grants]:
        if piece not in nominated and any(name in lack for name, _ in piece.opens):
            room.take_what_is_there([(piece, piece.size)])


def _is_special(shape: Shape, node: Node, trial: Trial) -> bool:
    return bool(shape.need or shape.booking or node.models or trial.leeway)


def _plus(book: Resources | None, amounts: Amounts) -> Resources:
    if book is None:
        return dict(amounts)
    book = book.copy()
    add(book, amounts)
    return book
