"""The formats that carry devices: a node's inventory, an ask's claims, and what a placement was given.

docs/protocol.md says what each field means. Every parser raises ValueError, naming the field at fault.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, cast

import msgspec

from fairhorn_contract.bounds import MAX_NAME_CHARACTERS
from fairhorn_contract.constraints import MAX_JSON_CHARACTERS, Strict
from fairhorn_contract.text import quote
from fairhorn_contract.units import INT64_MAX

WHOLE = 1000  # parts of a device are charged in thousandths
MAX_NODE_DEVICES = 2048
MAX_CLAIMS = 32  # of an ask
MAX_REQUESTS = 32  # of a claim, and so many ties too
MAX_CHOICES = 8  # of a request
MAX_CLAIM_DEVICES = 32
MAX_DETAILS = 32  # of a device's resources, attributes and capacities, each

_Parsed = TypeVar("_Parsed")
_FRACTION = re.compile(r"\s*([^=\s]+)\s*=\s*([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*")
_ENCODER = msgspec.json.Encoder(order="deterministic")

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARACTERS)]
Index = Annotated[int, msgspec.Meta(ge=0)]
Amounts = Annotated[
    Mapping[Name, Annotated[int, msgspec.Meta(ge=0, le=INT64_MAX)]], msgspec.Meta(max_length=MAX_DETAILS)
]


class DeviceGroup(Strict, frozen=True):
    """Devices of one node that differ only in name."""

    names: tuple[Name, ...]
    kind: Name
    resources: Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_DETAILS)]
    attributes: Annotated[Mapping[str, str], msgspec.Meta(max_length=MAX_DETAILS)] = {}
    capacity: Amounts | None = None  # of each; None if they are only given whole


class Inventory(Strict, frozen=True):
    version: Literal[1]
    groups: tuple[DeviceGroup, ...] = ()
    marks: frozenset[str] = frozenset()


class Choice(Strict, frozen=True):
    """One way to meet a request."""

    resource: Name
    kinds: frozenset[str] | None = None  # None means any
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_CLAIM_DEVICES)] | Literal["all"] = 1
    parts: Mapping[str, Amounts] = {}  # by kind; a device of any other kind is taken whole
    admin: bool = False
    ties: tuple[Index, ...] = ()  # in its claim's
    unless: frozenset[str] = frozenset()  # it cannot be met on a node with any of these marks

    def accepts(self, group: DeviceGroup) -> bool:
        """Whether these devices match, be they free or not."""
        return self.resource in group.resources and (self.kinds is None or group.kind in self.kinds)

    def part_of(self, group: DeviceGroup) -> Mapping[str, int] | None:
        """What it takes of each of these devices. None is all of it."""
        return None if group.capacity is None else self.parts.get(group.kind)


class Tie(Strict, frozen=True):
    attribute: str
    distinct: bool = False


Request = Annotated[tuple[Choice, ...], msgspec.Meta(min_length=1, max_length=MAX_CHOICES)]


class Claim(Strict, frozen=True):
    requests: Annotated[tuple[Request, ...], msgspec.Meta(max_length=MAX_REQUESTS)] = ()
    ties: Annotated[tuple[Tie, ...], msgspec.Meta(max_length=MAX_REQUESTS)] = ()
    shared: Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)] = ""


class Claims(Strict, frozen=True):
    version: Literal[1]
    claims: Annotated[tuple[Claim, ...], msgspec.Meta(max_length=MAX_CLAIMS)] = ()


class Grant(Strict, frozen=True):
    """One named device, or a part of one, that an allocation has."""

    device: Name
    resource: Name
    part: Amounts | None = None  # None is all of it
    admin: bool = False
    shared: Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)] = ""
    # What it answers in the ask. The scheduler writes these for the RM, and does not read them.
    claim: Index = 0
    request: Index = 0
    choice: Index = 0


class Portion(NamedTuple):
    """What `fairhorn/fraction` says."""

    resource: str
    thousandths: int


def encode(value: Inventory | Claims | Sequence[Grant] | Mapping[str, Sequence[str]]) -> str:
    """Equal values give equal text."""
    return _ENCODER.encode(value).decode()


@lru_cache(maxsize=256)
def parse_inventory(text: str) -> Inventory:
    inventory = _decode(text, Inventory)
    names = Counter(name for group in inventory.groups for name in group.names)
    if names.total() > MAX_NODE_DEVICES:
        raise ValueError(f"it has {names.total()} devices, and the limit is {MAX_NODE_DEVICES}")
    if len(names) < names.total():
        raise ValueError(f"it has two devices named {quote(names.most_common(1)[0][0])}")
    for number, group in enumerate(inventory.groups):
        if len(set(group.resources)) < len(group.resources):
            raise ValueError(f"a resource is listed twice - at `$.groups[{number}].resources`")
    return inventory


@lru_cache(maxsize=256)
def parse_claims(text: str) -> Claims:
    found = _decode(text, Claims)
    shared: set[str] = set()
    for number, claim in enumerate(found.claims):
        where = f"at `$.claims[{number}]`"
        if not claim.requests and not claim.shared:
            raise ValueError(f"a claim needs `requests`, or the name of a `shared` one to join - {where}")
        if claim.shared in shared:
            raise ValueError(f"the shared claim {quote(claim.shared)} is listed twice - {where}")
        if claim.shared:
            shared.add(claim.shared)
        for tie in (tie for request in claim.requests for choice in request for tie in choice.ties):
            if tie >= len(claim.ties):
                raise ValueError(f"a choice names tie {tie}, and its claim has {len(claim.ties)} - {where}")
    return found


@lru_cache(maxsize=256)
def parse_grants(text: str) -> tuple[Grant, ...]:
    grants = _decode(text, tuple[Grant, ...])
    if len(grants) > MAX_NODE_DEVICES:
        raise ValueError(f"it has {len(grants)} grants, and the limit is {MAX_NODE_DEVICES}")
    return grants


def parse_devices(text: str) -> dict[str, tuple[str, ...]]:
    """The names in `fairhorn/devices`, by resource."""
    devices = _decode(text, dict[Name, tuple[Name, ...]])
    if (count := sum(map(len, devices.values()))) > MAX_NODE_DEVICES:
        raise ValueError(f"it has {count} devices, and the limit is {MAX_NODE_DEVICES}")
    return devices


def parse_fraction(text: str) -> Portion:
    match = _FRACTION.fullmatch(text) if len(text) <= MAX_NAME_CHARACTERS else None
    if match is None:
        raise ValueError(f"{quote(text)} is not a resource and a part of it, such as nvidia.com/gpu=0.25")
    # A float's last digits, as in 0.30000000000000004, must not cost a thousandth.
    thousandths = math.ceil(round(Fraction(match[2]), 12) * WHOLE)
    if not 0 < thousandths <= WHOLE:
        raise ValueError(f"the part in {quote(text)} must be above 0 and at most 1")
    return Portion(match[1], thousandths)


def charge_for(part: Mapping[str, int] | None, capacity: Mapping[str, int] | None) -> int:
    """In thousandths of a device. 20Gi of 80Gi with 1 of 3 encoders is 334."""
    if part is None or capacity is None:
        return WHOLE
    shares = (-(-part.get(name, 0) * WHOLE // total) for name, total in capacity.items() if total)
    return min(WHOLE, max(1, max(shares, default=0)))


class _Thousandths(Fraction):
    """Adds as a count does. With plain Fractions the books are a fifth of the cost of placing a part."""

    __slots__ = ("_count",)

    def __init__(self, numerator: int, denominator: int) -> None:
        self._count = numerator * WHOLE // denominator

    def __add__(self, other: Any) -> Any:
        if type(other) is _Thousandths:
            return in_thousandths(self._count + other._count)
        return in_thousandths(self._count + other * WHOLE) if type(other) is int else super().__add__(other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if type(other) is _Thousandths:
            return in_thousandths(self._count - other._count)
        return in_thousandths(self._count - other * WHOLE) if type(other) is int else super().__sub__(other)

    def __rsub__(self, other: Any) -> Any:
        return in_thousandths(other * WHOLE - self._count) if type(other) is int else super().__rsub__(other)

    def __mul__(self, other: Any) -> Any:
        return in_thousandths(self._count * other) if type(other) is int else super().__mul__(other)

    def __truediv__(self, other: Any) -> Any:
        return self._count / WHOLE / other if type(other) is float else super().__truediv__(other)


@lru_cache(maxsize=16384)
def in_thousandths(count: int) -> int:
    """A charge for parts of devices. It alone may be a Fraction, which is as exact as an int."""
    return cast("int", _Thousandths(count, WHOLE)) if count % WHOLE else count // WHOLE


def exactly(rounded: Mapping[str, int], exact: Mapping[str, float]) -> dict[str, int]:
    """Amounts as the scheduler has them, from the two maps that carry them in a message."""
    return {**rounded, **{name: in_thousandths(round(each * WHOLE)) for name, each in exact.items()}}


def model_name(resource: str, model: str) -> str:
    """Under which a resource is charged, beside its total, on the nodes of one model."""
    return f"{resource}@{model}"


def split_model(name: str) -> tuple[str, str]:
    """The resource and the model, which is empty if the name has none."""
    resource, _, model = name.partition("@")
    return resource, model


@lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    """Such as nvidia.com/gpu, amd.com/gpu, gpu, and gpu.nvidia.com or a name that starts with it."""
    is_measure = resource.startswith("gpu.intel.com/") and resource.partition("/")[2] not in ("i915", "xe")
    is_named_so = resource.rpartition("/")[2] == "gpu" or (resource.startswith("gpu.") and not is_measure)
    return is_named_so and not split_model(resource)[1]


def _decode(text: str, kind: type[_Parsed]) -> _Parsed:
    if len(text) > MAX_JSON_CHARACTERS:
        raise ValueError(f"it has {len(text)} characters, and the limit is {MAX_JSON_CHARACTERS}")
    return msgspec.json.decode(text, type=kind)
