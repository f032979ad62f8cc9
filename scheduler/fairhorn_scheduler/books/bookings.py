"""Picks a shape's devices on a node, which turns it into a *booked* shape.

A booked shape takes pieces of the node's room beside its other amounts, and is charged for the devices and
models that it got. From then on it is counted like any other, so whatever holds, frees or forecasts room
needs to know nothing of devices.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from itertools import count, product
from math import floor
from sys import maxsize
from typing import Any, NamedTuple, cast
from weakref import WeakValueDictionary

from fairhorn_contract.devices import (
    WHOLE,
    Grant,
    Portion,
    charge_for,
    encode,
    in_thousandths,
    is_gpu,
    parse_inventory,
)

from ..model.devices import (
    NO_EQUIPMENT,
    Booking,
    Device,
    Equipment,
    Given,
    Need,
    counted_piece,
    payer_piece,
    shared_piece,
)
from ..model.node import Node
from ..model.resources import Piece, Resources, Room, add, amounts_of, shortfall
from ..model.shape import Shape
from ..model.steps import Meter
from .claims import ClaimSearch, first_way, has_enough
from .sizes import Sizes

QUICK_TRIES = 64  # where the search cannot be paused
MOST_TRIES = 5000
_STEPS_FOR_A_TRY = 5
_REMEMBERED = 20_000
_REMEMBERED_FOR_A_STATE = 256

Burdens = Mapping[str, Any]  # by piece, sortable: how hard it is to get back. One that is left out is free.


class Pick(NamedTuple):
    booked: Shape | None
    tries: int = 0
    gave_up: bool = False


_NOTHING = Pick(None)


class DeviceState:
    """Which pieces of some equipment are in use. Nodes in one state share what was worked out for it."""

    def __init__(self, equipment: Equipment, pieces: dict[Piece, int]) -> None:
        self.equipment, self.pieces = equipment, cast("Resources", pieces)
        self.picks: dict[Hashable, Pick] = {}
        self.shared: dict[str, Piece] = {}
        self.open: dict[str, list[Piece]] = {}  # by resource, the counted devices that are used in part
        self.free_gpu = 0  # in thousandths, and without the whole counted ones
        self.fullest_first: list[Device] = []  # the named ones
        opening = [(left, len(each), each) for each, left in pieces.items() if each.opens]
        for left, _, piece in sorted(opening):  # fullest first
            if piece.grants:
                self.shared[piece.label] = piece
            else:
                self.open.setdefault(piece.resources[0], []).append(piece)
                if left > -WHOLE and is_gpu(piece.resources[0]):
                    self.free_gpu += WHOLE + left
        if equipment.devices:
            used = {
                each: each.used(self.pieces) if each.seats in pieces else 0
                for each in equipment.devices.values()
            }
            self.fullest_first = sorted(used, key=used.__getitem__, reverse=True)
            self.free_gpu += WHOLE * len(equipment.gpus) - sum(map(used.__getitem__, equipment.gpus))

    def left_over(self, resource: str) -> int:
        """The thousandths that are free on counted devices that are used in part."""
        return sum([max(0, WHOLE + self.pieces[piece]) for piece in self.open.get(resource, ())])

    def unused_piece(self, resource: str) -> Piece:
        pieces = (counted_piece(resource, str(number)) for number in count())
        return next(piece for piece in pieces if piece not in self.pieces)


class Bookings:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._equipment: WeakValueDictionary[Hashable, Equipment] = WeakValueDictionary()
        self._states: dict[Hashable, DeviceState] = {}
        self._booked: dict[Hashable, Shape] = {}
        self._direct: dict[Hashable, Pick] = {}  # those that took no search
        self._remembered = 0
        self.sizes = Sizes()

    def equipment(self, inventory: str, models: tuple[tuple[str, str], ...]) -> Equipment:
        if not (inventory or models):
            return NO_EQUIPMENT
        if (found := self._equipment.get((inventory, models))) is None:
            found = Equipment(parse_inventory(inventory) if inventory else None, models)
            self._equipment[inventory, models] = found
            self.sizes.note(found)
        return found

    def state(self, node: Node, room: Mapping[str, int]) -> DeviceState:
        state: DeviceState | None = node.device_state
        if state and room is node.room:
            return state
        used = frozenset([(name, left) for name, left in room.items() if left < 0 and type(name) is Piece])
        state = self._states.get((node.equipment, used))
        if state is None:
            self._make_room()
            state = self._states[node.equipment, used] = DeviceState(node.equipment, dict(used))
        if room is node.room:
            node.device_state = state
        return state

    def pick(self, shape: Shape, node: Node, room: Mapping[str, int], most_tries: int = QUICK_TRIES) -> Pick:
        """The devices that a plain shape gets in this room. Its other amounts are not looked at."""
        need = shape.need
        if need is None or node.unlimited:
            return Pick(self.restore(shape, node, Given()))
        wholes = room.get(need.portion.resource, 0) if need.portion else 0
        if wholes < 0:
            return _NOTHING  # someone waits for whole devices, and parts would keep them from coming free
        state, key = self.state(node, room), (shape, wholes > 0, most_tries)
        pick = state.picks.get(key)
        if pick is None:
            if len(state.picks) >= _REMEMBERED_FOR_A_STATE:
                state.picks.clear()
            self._make_room()
            pick = state.picks[key] = self._pick(shape, need, state, wholes > 0, most_tries)
        return pick

    def may_fit(self, shape: Shape, node: Node, room: Mapping[str, int]) -> bool:
        """False if the shape surely gets no devices in this room. It is quick, and seldom in doubt."""
        if shape.need is None:
            return True
        booked, _, gave_up = self.pick(shape.plain, node, room)
        return gave_up or booked is not None

    def could_ever_fit(self, shape: Shape, node: Node) -> bool:
        """As `may_fit`, on the empty node. A shared claim that is held there may be joined."""
        joinable = self.state(node, node.free).shared if shape.need else {}
        return self.may_fit(shape, node, node.capacity | dict.fromkeys(joinable.values(), -1))

    def book(self, shape: Shape, node: Node, room: Mapping[str, int]) -> Shape | None:
        pick = self.pick(shape, node, room)
        if pick.gave_up:
            pick = self.pick(shape, node, room, MOST_TRIES)
            # Even if it was remembered, since what questions have worked out must not reach a decision.
            self._meter.steps += _STEPS_FOR_A_TRY * pick.tries
        self._meter.steps += 3
        return pick.booked

    def ways(
        self,
        shape: Shape,
        node: Node,
        room: Room,
        now: Mapping[str, int],
        burdens: Burdens,
        allowed: Mapping[str, int] | None = None,
    ) -> Iterator[Shape]:
        """Each way to book a plain shape in a room that may have yet to come, least burdened first."""
        need = shape.need
        if need is None or node.unlimited:
            yield self.restore(shape, node, Given())
            return
        state = self.state(node, now)
        devices: list[str | None] = [None]
        if portion := need.portion:
            pieces = list(state.open.get(portion.resource, ()))
            if len(pieces) < node.capacity.get(portion.resource, 0):
                pieces.append(state.unused_piece(portion.resource))
            pieces.sort(key=lambda piece: burdens.get(piece, ()))
            devices = [piece.label for piece in pieces if room.fits(((piece, portion.thousandths),))]
        if not has_enough(need, node.equipment, room, state.shared):
            return
        search = ClaimSearch(need, node.equipment, room, state.shared, MOST_TRIES)
        most = {name: floor(amount * WHOLE) for name, amount in (allowed or {}).items()}
        counted = 0
        for grants in search.solutions(lambda device: burdens.get(device.seats, ()), most) if devices else ():
            for device, given in product(devices, [grants if need.claims else None]):
                self._meter.steps += 20 + _STEPS_FOR_A_TRY * (search.tries - counted)
                counted = search.tries
                yield self._for_state(shape, state, Given(device, given))
        self._meter.steps += 10 + _STEPS_FOR_A_TRY * (search.tries - counted)

    def count(self, shape: Shape, node: Node, room: Room, most: int = maxsize) -> int:
        """How many asks of a shape fit the room. It may stop counting at `most`."""
        fitting, need = room.count(shape.amounts), shape.need
        if need is None or node.unlimited:
            return fitting
        if portion := need.portion:
            fitting = min(fitting, self._count_parts(portion, node, room))
        if not need.claims:
            return fitting
        room = Room(room)
        for members in range(min(fitting, most)):
            if (booked := self.book(shape.plain, node, room)) is None:
                return members
            room.take(booked.amounts)
        return fitting

    def gap(self, shape: Shape, node: Node, room: Mapping[str, int]) -> float:
        """From 0 to 1, roughly how much of the devices that a shape needs are missing."""
        if (need := shape.need) is None or self.may_fit(shape, node, room):
            return 0.0
        free = 0
        if need.portion:
            pieces = self.state(node, room).open.get(need.portion.resource, ())
            free = max([WHOLE + room[piece] for piece in pieces], default=0)
        for group, devices in node.equipment.groups if need.claims else ():
            if any(name in need.named for name in group.resources):
                free += sum([WHOLE for device in devices if device.seats not in room])
        return max(1 / WHOLE, 1 - free / max(1, need.thousandths))

    def restore(
        self, shape: Shape, node: Node, given: Given, pays_for: frozenset[str] = frozenset()
    ) -> Shape:
        """A plain shape with these devices, whether or not they are free."""
        if given == (None, None) and not (shape.need or node.models):
            return shape
        return self._build(shape, node.equipment, given, pays_for)

    def device_for(self, portion: Portion, node: Node) -> str:
        """For a part that already runs, on a device that the resource manager does not name."""
        state = self.state(node, node.free)
        pieces = state.open.get(portion.resource, [])
        fitting = _fullest(portion, state, has_a_whole=node.free.get(portion.resource, 0) > 0)
        return (fitting or (pieces[-1] if pieces else state.unused_piece(portion.resource))).label

    def _pick(self, shape: Shape, need: Need, state: DeviceState, has_a_whole: bool, most_tries: int) -> Pick:
        piece = _fullest(need.portion, state, has_a_whole) if need.portion else None
        if need.portion and piece is None:
            return _NOTHING
        device = piece.label if piece else None
        if not need.claims or need.is_one_request:
            way = first_way(need, state.equipment, state.pieces, state.fullest_first) if need.claims else None
            if need.claims and way is None:
                return _NOTHING
            key = shape, state.equipment, device, way
            if (pick := self._direct.get(key)) is None:
                given = Given(device, way.grants(need) if way else None)
                pick = self._direct[key] = Pick(self._for_state(shape, state, given))
            return pick
        if not has_enough(need, state.equipment, state.pieces, state.shared):
            return _NOTHING
        search = ClaimSearch(need, state.equipment, state.pieces, state.shared, most_tries)
        if (grants := next(search.solutions(), None)) is None:
            return Pick(None, search.tries, search.gave_up)
        booked = self._for_state(shape, state, Given(device, grants))
        # It may not join a shared claim whose devices are held for someone else.
        pieces = tuple(item for item in booked.amounts if type(item[0]) is Piece and item[0].grants)
        return Pick(None if pieces and not Room(state.pieces).fits(pieces) else booked, search.tries)

    def _count_parts(self, portion: Portion, node: Node, room: Room) -> int:
        wholes, size = room.get(portion.resource, 0), portion.thousandths
        pieces = self.state(node, room).open.get(portion.resource, ())
        on_open = sum([max(0, room.left(piece)) // size for piece in pieces])
        return wholes * (WHOLE // size) + on_open if wholes >= 0 else 0

    def _for_state(self, shape: Shape, state: DeviceState, given: Given) -> Shape:
        claims = {grant.shared for grant in given.grants or () if grant.shared}
        unpaid = frozenset(claim for claim in claims if payer_piece(claim) not in state.pieces)
        return self._build(shape, state.equipment, given, unpaid)

    def _build(self, shape: Shape, equipment: Equipment, given: Given, pays_for: frozenset[str]) -> Shape:
        grants = None if given.grants is None else encode(given.grants)
        key = shape, equipment, given.device, grants, pays_for
        booked = self._booked.get(key)
        if booked is None:
            self._make_room()
            booked = self._booked[key] = booked_shape(shape, equipment, given, pays_for)
        return booked

    def _make_room(self) -> None:
        self._remembered += 1
        if self._remembered > _REMEMBERED:
            for state in self._states.values():
                state.picks.clear()
            self._states, self._booked, self._direct, self._remembered = {}, {}, {}, 0


def _fullest(portion: Portion, state: DeviceState, has_a_whole: bool) -> Piece | None:
    for piece in state.open.get(portion.resource, ()):
        if WHOLE + state.pieces[piece] >= portion.thousandths:
            return piece
    return state.unused_piece(portion.resource) if has_a_whole else None


def booked_shape(shape: Shape, equipment: Equipment, given: Given, pays_for: frozenset[str]) -> Shape:
    portion = shape.need.portion if shape.need else None
    pieces: Resources = {}
    thousandths: Resources = {portion.resource: portion.thousandths} if portion else {}
    if portion and given.device is not None:
        pieces[counted_piece(portion.resource, given.device)] = portion.thousandths
    by_claim: dict[str, list[Grant]] = {}
    for grant in given.grants or ():
        by_claim.setdefault(grant.shared, []).append(grant)
    for claim, grants in by_claim.items():
        taken: Resources = {}
        for grant in [grant for grant in grants if not grant.admin]:
            device = equipment.devices.get(grant.device)
            add(taken, device.pieces(grant.part) if device else ())
            if not claim or claim in pays_for:
                capacity = device.group.capacity if device else None
                add(thousandths, [(grant.resource, charge_for(grant.part, capacity))])
        if claim:
            pieces[shared_piece(claim, tuple(grants), tuple(taken.items()))] = 1
            pieces |= {payer_piece(claim): 1} if claim in pays_for else {}
        else:
            add(pieces, taken.items())
    charge = dict(shape.amounts)
    add(charge, [(name, in_thousandths(amount)) for name, amount in thousandths.items()])
    with_models = charge | {key: charge[name] for name, key in equipment.models.items() if name in charge}
    extra = amounts_of(shortfall(dict(shape.charge), with_models.items()))
    booking = Booking(equipment, portion, given, pays_for, charge, extra)
    return shape.booked(booking, tuple(pieces.items()), amounts_of(with_models))
