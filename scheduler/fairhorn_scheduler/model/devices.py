"""Devices as a kind of room: what an ask needs, what a node has, and the pieces that stand for them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from sys import intern
from typing import NamedTuple

from fairhorn_contract import tags as tag
from fairhorn_contract.devices import (
    WHOLE,
    Choice,
    Claim,
    DeviceGroup,
    Grant,
    Inventory,
    Portion,
    encode,
    in_thousandths,
    is_gpu,
    model_name,
    parse_claims,
    parse_fraction,
)

from ..messages import Devices
from .resources import Amounts, Piece, Resources, add, amounts_of

# A part takes one of a device's seats and a whole takes all, so the two never meet.
_SEATS = 1 << 20
_REMEMBERED_OPTIONS = 256

Pieces = tuple[tuple[Piece, int], ...]


class Need:
    """What an ask wants beyond amounts: a part of a counted device, claims on named ones, or both."""

    def __init__(self, portion: Portion | None, claims: tuple[Claim, ...], text: str) -> None:
        self.portion = portion
        self.claims = claims
        self.text = text  # equal for equal needs
        choices = [choice for claim in claims for request in claim.requests for choice in request]
        self.named = tuple(dict.fromkeys(intern(choice.resource) for choice in choices))
        self.resources = tuple(dict.fromkeys([*self.named, *([portion.resource] if portion else [])]))
        least: Resources = {portion.resource: portion.thousandths} if portion else {}
        self.varying: set[str] = set()  # the resources in which its charge depends on where it goes
        for claim in claims:
            for request in claim.requests:
                first, fewest = request[0], min(map(_least_thousandths, request))
                if not claim.shared and all(choice.resource == first.resource for choice in request):
                    add(least, [(first.resource, fewest)])
                if claim.shared or len(request) > 1 or first.parts or first.count == "all":
                    self.varying.update(choice.resource for choice in request)
        self.thousandths = sum(least.values())
        self.attributes = sorted({tie.attribute for claim in claims for tie in claim.ties})
        self.has_named_parts = any(choice.parts for choice in choices)
        self.is_one_request = sum(len(claim.requests) for claim in claims) == len(claims) == 1 and not (
            claims[0].shared or claims[0].ties
        )
        # Whether giving like asks their devices in turn fits as many as any way does.
        self.counts_in_turn = not claims or (
            self.is_one_request and len(choices) == 1 and not (choices[0].parts and choices[0].count != 1)
        )
        self.least: Amounts = amounts_of({name: in_thousandths(each) for name, each in least.items()})


def _least_thousandths(choice: Choice) -> int:
    count = 1 if choice.count == "all" else choice.count
    return 0 if choice.admin else count * (1 if choice.parts else WHOLE)


@lru_cache(maxsize=1024)
def need_of(fraction: str | None, claims: str | None) -> Need | None:
    """From the two tags, each of which is valid or missing."""
    portion = None if fraction is None else parse_fraction(fraction)
    wanted = () if claims is None else parse_claims(claims).claims
    return Need(portion, wanted, f"{portion} {claims}") if portion or wanted else None


class Device:
    """A named device. Those of one group are alike."""

    __slots__ = ("capacities", "group", "name", "position", "seats")

    def __init__(self, name: str, group: DeviceGroup, position: int) -> None:
        self.name, self.group, self.position = name, group, position
        self.seats = Piece.of(("device", name), _SEATS, group.resources)
        self.capacities = {
            each: Piece.of(("capacity", name, each), size, group.resources)
            for each, size in (group.capacity or {}).items()
            if size
        }

    def pieces(self, part: Mapping[str, int] | None) -> Pieces:
        """What a part of it takes, or with None, all of it."""
        if part is None or self.group.capacity is None:
            return ((self.seats, _SEATS),)
        taken = [(piece, part[name]) for name, piece in self.capacities.items() if part.get(name)]
        return (*taken, (self.seats, 1))

    def has(self, part: Mapping[str, int] | None) -> bool:
        capacity = self.group.capacity or {}
        return all(amount <= capacity.get(name, 0) for name, amount in (part or {}).items())

    def used(self, room: Mapping[str, int]) -> int:
        """In thousandths."""
        seats = -room.get(self.seats, 0)
        if not 0 < seats < _SEATS:
            return WHOLE if seats > 0 else 0
        used = 1
        for piece in self.capacities.values():  # as `charge_for`, which is too slow for every search
            if piece in room and (share := -(room[piece] * WHOLE // piece.size)) > used:
                used = share
        return min(WHOLE, used)


class Options(NamedTuple):
    """How a choice could be met by a node's devices, were they free."""

    pieces: Mapping[Device, Pieces]  # what it would take of each that is large enough
    wanted: int

    def with_room(self, room: Mapping[str, int], order: Iterable[Device] = (), most: int = 0) -> list[Device]:
        """By default all, in the node's order."""
        devices, usable = [], self.pieces
        for device in order or usable:
            if device not in usable:
                continue
            for piece, amount in usable[device]:
                if piece in room and room[piece] + piece.size < amount:
                    break
            else:
                devices.append(device)
                if len(devices) == most:
                    break
        return devices


class Equipment:
    """A node's named devices, and the models of its resources. Like nodes share one."""

    def __init__(self, inventory: Inventory | None = None, models: Iterable[tuple[str, str]] = ()) -> None:
        groups = inventory.groups if inventory else ()
        listed = [(name, group) for group in groups for name in group.names]
        self.devices = {name: Device(name, group, at) for at, (name, group) in enumerate(listed)}
        self.groups = [(group, [self.devices[name] for name in group.names]) for group in groups]
        self.capacity: Resources = {}
        for group in groups:
            add(self.capacity, [(intern(name), len(group.names)) for name in group.resources if group.names])
        self.gpus = [device for device in self.devices.values() if any(map(is_gpu, device.group.resources))]
        # For each resource that has a model here, the name under which that is charged.
        self.models = {resource: intern(model_name(resource, model)) for resource, model in models}
        self._marks = inventory.marks if inventory else frozenset()
        self._options: dict[Hashable, Options] = {}

    def options(self, key: Hashable, choice: Choice) -> Options:
        """`key` stands for the choice, which has no hash."""
        if (found := self._options.get(key)) is None:
            if len(self._options) >= _REMEMBERED_OPTIONS:
                self._options.clear()
            groups = self.groups if self._marks.isdisjoint(choice.unless) else []
            matching = [device for group, some in groups if choice.accepts(group) for device in some]
            parts = [(device, choice.part_of(device.group)) for device in matching]
            usable = {
                each: () if choice.admin else each.pieces(part) for each, part in parts if each.has(part)
            }
            found = self._options[key] = Options(
                usable, len(matching) if choice.count == "all" else choice.count
            )
        return found


NO_EQUIPMENT = Equipment()


@lru_cache(maxsize=4096)
def counted_piece(resource: str, device: str) -> Piece:
    """While anyone has a part of a counted device, the node has one whole one fewer."""
    return Piece.of(("counted", resource, device), WHOLE, (resource,), ((intern(resource), 1),), device)


def shared_piece(claim: str, grants: tuple[Grant, ...], pieces: Amounts) -> Piece:
    """Each holder of a shared claim takes one, and the first takes the devices for all."""
    once = Piece.of(("claim", claim), 1)  # so that one claim never has two sets of devices
    resources = tuple(dict.fromkeys(grant.resource for grant in grants))
    names = sorted(grant.device for grant in grants)
    key = ("shared", claim, repr(names), repr(sorted(pieces)))
    piece = Piece.of(key, _SEATS, resources, ((once, 1), *pieces), claim)
    piece.grants = grants
    return piece


def payer_piece(claim: str) -> Piece:
    """Taken by the one holder of a shared claim that is charged for it."""
    return Piece.of(("payer", claim), 1)


class Given(NamedTuple):
    """The devices that an allocation has. None is nothing, or in a report, not known."""

    device: str | None = None  # of its fraction
    grants: tuple[Grant, ...] | None = None

    def names(self) -> tuple[str, ...]:
        counted = () if self.device is None else (self.device,)
        return tuple(dict.fromkeys([*counted, *(grant.device for grant in self.grants or ())]))


class Booking:
    """What makes a shape one for a certain kind of node: its devices, and the models that it is charged."""

    def __init__(
        self,
        equipment: Equipment,
        portion: Portion | None,
        given: Given,
        pays_for: frozenset[str],
        charge: Resources,
        extra: Amounts,
    ) -> None:
        self.equipment = equipment
        self.given = given
        self.pays_for = pays_for  # shared claims
        self.extra = extra  # its charge, beyond the least that the ask could be charged
        self.shared = tuple(dict.fromkeys(grant.shared for grant in given.grants or () if grant.shared))
        self._portion, self._charge = portion, charge

    @cached_property
    def devices(self) -> Devices | None:
        """As the resource manager is told."""
        (device, grants), tags = self.given, {}
        names: dict[str, dict[str, None]] = {}
        if self._portion and device is not None:
            names[self._portion.resource] = {device: None}
        for grant in grants or ():
            names.setdefault(grant.resource, {})[grant.device] = None
        if names:
            tags[tag.DEVICES] = encode({resource: list(each) for resource, each in names.items()})
        if grants is not None:
            tags[tag.GRANTS] = encode(grants)
        return Devices(tags, self._charge) if tags else None
