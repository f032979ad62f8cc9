"""The search for named devices that meet all of an ask's claims on one node."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from fairhorn_contract.devices import MAX_CLAIM_DEVICES, WHOLE, Choice, Grant, charge_for

from ..model.devices import Device, Equipment, Need, Options
from ..model.resources import Piece, Room, count, shift

Preference = Callable[[Device], Any]  # sorts the devices to try


class _Place(NamedTuple):
    """Of a choice in an ask's claims."""

    claim: int
    request: int
    choice: int


def has_enough(need: Need, equipment: Equipment, room: Mapping[str, int], joinable: Container[str]) -> bool:
    """Whether each request could be met if it were the only one, ties aside. Most nodes fail here."""
    for at, claim in enumerate(need.claims):
        for number, request in enumerate(() if claim.shared in joinable else claim.requests):
            for position, choice in enumerate(request):
                options = equipment.options((need, (at, number, position)), choice)
                if 0 < options.wanted <= len(options.with_room(room)):
                    break
            else:
                return False
    return True


class Way(NamedTuple):
    """To meet an ask of one request."""

    choice: int
    devices: tuple[Device, ...]

    def grants(self, need: Need) -> tuple[Grant, ...]:
        choice = need.claims[0].requests[0][self.choice]
        return tuple(
            Grant(each.name, choice.resource, choice.part_of(each.group), choice.admin, choice=self.choice)
            for each in self.devices
        )


def first_way(need: Need, equipment: Equipment, room: Mapping[str, int], order: list[Device]) -> Way | None:
    """What the search would find first for one request with no ties. `order` is the fullest first."""
    for at, choice in enumerate(need.claims[0].requests[0]):
        options = equipment.options((need, (0, 0, at)), choice)
        if 0 < options.wanted <= MAX_CLAIM_DEVICES:
            devices = options.with_room(room, order, options.wanted)
            if len(devices) == options.wanted:
                return Way(at, tuple(devices))
    return None


class ClaimSearch:
    """Goes back over earlier picks, so it finds a way if there is one and its tries last.

    Devices that nothing tells apart are tried once: 8 like GPUs would take 8! tries to refuse a 9th.
    """

    def __init__(
        self,
        need: Need,
        equipment: Equipment,
        room: Mapping[str, int],
        joinable: Mapping[str, Piece],
        most_tries: int,
    ) -> None:
        """`joinable` are the shared claims that the node holds."""
        self._need, self._equipment, self._room = need, equipment, Room(room)
        self._joinable, self._most_tries = joinable, most_tries
        self.tries = 0
        self._grants: list[Grant] = []
        self._sizes = [0] * len(need.claims)
        self._in_claim: dict[tuple[int, Device], list[bool]] = {}  # for each grant of it, whether a part
        self._tied: dict[tuple[int, int], dict[str, int]] = {}  # the values that each tie has so far
        self._prefer: Preference = lambda _: 0
        self._allowed: dict[str, int] = {}

    @property
    def gave_up(self) -> bool:
        return self.tries > self._most_tries

    def solutions(
        self, prefer: Preference | None = None, allowed: Mapping[str, int] | None = None
    ) -> Iterator[tuple[Grant, ...]]:
        """Best first. `allowed` is the most that may be charged of some resources, in thousandths."""
        self._prefer, self._allowed = prefer or self._prefer, dict(allowed or {})
        requests = []
        for at, claim in enumerate(self._need.claims):
            if piece := self._joinable.get(claim.shared):
                self._room.take([(piece, 1)])
                self._grants += [replace(grant, claim=at) for grant in piece.grants]
            elif claim.requests:
                requests += [(at, number) for number in range(len(claim.requests))]
            else:
                return
        # Each level stays inside its pick while the later ones run. There can be too many to recurse.
        levels: list[Iterator[bool]] = [iter([True])]
        while levels:
            if not next(levels[-1], False):
                levels.pop()
            elif len(levels) > len(requests):
                yield tuple(sorted(self._grants, key=lambda grant: grant.claim))
            else:
                levels.append(self._meet(*requests[len(levels) - 1]))

    def _options(self, place: _Place) -> Options:
        choice = self._need.claims[place.claim].requests[place.request][place.choice]
        return self._equipment.options((self._need, place), choice)

    def _meet(self, claim: int, request: int) -> Iterator[bool]:
        for at, choice in enumerate(self._need.claims[claim].requests[request]):
            place = _Place(claim, request, at)
            options = self._options(place)
            devices, wanted = options.with_room(self._room), options.wanted
            self.tries += len(options.pieces) // 8
            if 0 < wanted <= len(devices) and self._sizes[claim] + wanted <= MAX_CLAIM_DEVICES:
                # The fullest first, so that whole devices stay free.
                devices.sort(key=lambda device: (self._prefer(device), -device.used(self._room)))
                yield from self._pick(place, choice, devices, wanted)

    def _pick(self, place: _Place, choice: Choice, devices: list[Device], wanted: int) -> Iterator[bool]:
        if not wanted:
            yield True
            return
        tried: set[Hashable] = set()
        for at in range(len(devices) - wanted + 1):
            device = devices[at]
            if tried and self._likeness(place, device) in tried:
                continue
            self.tries += 1
            if self.gave_up:
                return
            if self._may_take(place, choice, device):
                self._count(place, choice, device, 1)
                yield from self._pick(place, choice, devices[at + 1 :], wanted - 1)
                self._count(place, choice, device, -1)
            tried.add(self._likeness(place, device))

    def _likeness(self, place: _Place, device: Device) -> Hashable:
        group, room = device.group, self._room
        return (
            group.kind,
            group.resources,
            group.capacity is None,
            room.get(device.seats, 0),
            tuple([(name, piece.size, room.get(piece, 0)) for name, piece in device.capacities.items()]),
            tuple(map(group.attributes.get, self._need.attributes)),
            tuple(self._in_claim.get((place.claim, device), ())),
            self._prefer(device),
        )

    def _may_take(self, place: _Place, choice: Choice, device: Device) -> bool:
        earlier = self._in_claim.get((place.claim, device))
        if earlier and not (all(earlier) and choice.part_of(device.group) is not None):
            return False
        if _charge(choice, device) > self._allowed.get(choice.resource, WHOLE):
            return False
        for at in choice.ties:
            tie, values = self._need.claims[place.claim].ties[at], self._tied.get((place.claim, at))
            value = device.group.attributes.get(tie.attribute)
            if value is None or (values and (value in values) == tie.distinct):
                return False
        return True

    def _count(self, place: _Place, choice: Choice, device: Device, step: int) -> None:
        claim, part = self._need.claims[place.claim], choice.part_of(device.group)
        parts = self._in_claim.setdefault((place.claim, device), [])
        if step > 0:
            self._grants.append(Grant(device.name, choice.resource, part, choice.admin, claim.shared, *place))
            parts.append(part is not None)
        else:
            del self._grants[-1], parts[-1]
        self._sizes[place.claim] += step
        shift(self._room, self._options(place).pieces[device], -step)
        if choice.resource in self._allowed:
            self._allowed[choice.resource] -= step * _charge(choice, device)
        for at in choice.ties:
            value = device.group.attributes[claim.ties[at].attribute]
            count(self._tied.setdefault((place.claim, at), {}), value, step)


def _charge(choice: Choice, device: Device) -> int:
    return 0 if choice.admin else charge_for(choice.part_of(device.group), device.group.capacity)
