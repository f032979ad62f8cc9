"""A shape is all that decides where an ask fits. Like asks share one, so it is judged once for all."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from fairhorn_contract.constraints import Exclusive, NodeFilter
from fairhorn_contract.devices import WHOLE, is_gpu, split_model

from .resources import Amounts, amounts_of, total_of

if TYPE_CHECKING:
    from .census import Census
    from .devices import Booking, Need


class SpreadRule(NamedTuple):
    census: Census
    max_skew: int
    min_domains: int


class PeerRules(NamedTuple):
    """How a shape relates to other allocations."""

    exclusive: tuple[Exclusive, ...] = ()
    affinity: tuple[tuple[Census, ...], ...] = ()
    anti_affinity: tuple[Census, ...] = ()
    spread: tuple[SpreadRule, ...] = ()
    preferred: tuple[Census, ...] = ()  # these rule out no node
    # Stands in for the labels: asks whose labels differ in ways that nobody selects on stay alike.
    counted_in: tuple[Census, ...] = ()

    def required(self) -> list[Census]:
        together = [census for rule in self.affinity for census in rule]
        return [*together, *self.anti_affinity, *(rule.census for rule in self.spread)]

    def declared(self) -> list[Census]:
        return [*self.required(), *self.preferred]

    def mutual(self) -> tuple[Census, ...]:
        """The rules that bear on those that they select, as well as on the ask that declares them."""
        return (*self.anti_affinity, *self.preferred) if self.preferred else self.anti_affinity

    def watched(self) -> list[Census]:
        """The censuses whose change can open a node to this shape."""
        return [
            *self.required(),
            *(each for each in self.counted_in if each.role in ("anti-affinity", "spread")),
        ]


class Shape:
    """One that has a `need` gets its devices when it is booked on a node: see books/bookings.py."""

    __slots__ = (
        "__weakref__",
        "_plain",
        "amounts",
        "booking",
        "by_name",
        "charge",
        "filter",
        "gpu_thousandths",
        "keys",
        "need",
        "peers",
        "pieces",
        "required_node",
        "sparing",
        "stated",
    )

    is_divisible: ClassVar[bool] = False

    def __init__(self, stated: Amounts, filter: NodeFilter, required_node: str, need: Need | None) -> None:
        self.stated = stated  # the ask's resources, in which a part of a device is 1
        self.amounts = stated  # what it takes of a node's room
        self.filter = filter
        self.required_node = required_node
        self.need = need
        self.booking: Booking | None = None
        self.pieces: Amounts = ()  # those of the amounts that are devices
        self.peers: PeerRules | None = None
        self.sparing = object()  # in the node index, stands for it where it must strand no GPUs
        self._plain: Shape | None = None
        self.keys: dict[str, set[str]] = {}  # the scopes of each exclusive key
        if need and need.portion:
            self.amounts = tuple(item for item in stated if item[0] != need.portion.resource)
        self._set_charge(amounts_of(total_of([self.amounts, need.least])) if need else stated)

    def _set_charge(self, charge: Amounts) -> None:
        self.charge = charge  # what limits and shares count; until it is booked, the least that this can be
        self.by_name = dict(charge)
        self.gpu_thousandths = int(WHOLE * sum([amount for name, amount in charge if is_gpu(name)]))

    def booked(self, booking: Booking, pieces: Amounts, charge: Amounts) -> Shape:
        shape = Shape(self.amounts, self.filter, self.required_node, None)
        shape.stated, shape.amounts = self.stated, (*self.amounts, *pieces)
        shape.booking, shape.pieces = booking, pieces
        shape._set_charge(charge)
        return shape

    def among(self, peers: PeerRules) -> Shape:
        shape = copy(self)
        shape.peers, shape._plain, shape.keys = peers, self, {}
        for each in peers.exclusive:
            shape.keys.setdefault(each.key, set()).add(each.scope)
        return shape

    def varies_in(self, name: str) -> bool:
        """Whether its charge under this name depends on where it goes."""
        (resource, model), need = split_model(name), self.need
        if model:
            return resource in self.by_name or (need is not None and resource in need.resources)
        return need is not None and name in need.varying

    @property
    def plain(self) -> Shape:
        """The same without regard to other allocations."""
        return self._plain or self

    @property
    def depends_on_order(self) -> bool:
        """Whether placing another ask can open a node to it."""
        return bool(self.peers and (self.peers.affinity or self.peers.spread))

    def clashes_with(self, other: Shape) -> bool:
        """Whether the two need an exclusive key in scopes that overlap. The empty scope overlaps all."""
        for key in self.keys.keys() & other.keys.keys():
            mine, theirs = self.keys[key], other.keys[key]
            if "" in mine or "" in theirs or not mine.isdisjoint(theirs):
                return True
        return False


class Total(Shape):
    """The size of a whole application, which may be divided among nodes in any way."""

    __slots__ = ()
    is_divisible = True


class Shapes:
    """Interns shapes, so that they compare and hash by identity."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def plain(
        self, amounts: Amounts, filter: NodeFilter, required_node: str, need: Need | None = None
    ) -> Shape:
        key = (amounts, filter, required_node, need and need.text)
        if (shape := self._known.get(key)) is None:
            shape = self._known[key] = Shape(amounts, filter, required_node, need)
        return shape

    def total(self, amounts: Amounts, filter: NodeFilter) -> Shape:
        key = (Total, amounts, filter)
        return self._known.get(key) or self._known.setdefault(key, Total(amounts, filter, "", None))

    def with_peers(self, shape: Shape, peers: PeerRules | None) -> Shape:
        plain = shape.plain
        if peers is None or not any(peers):
            return plain
        return self._known.get((plain, peers)) or self._known.setdefault((plain, peers), plain.among(peers))
