"""Waiting work as the line and the planner see it: jobs, what they demand, and why they are refused."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .budget import Bill, Budget, bill_of
from .reservation import Asker, Reservation, Standing, Tier
from .resources import Amounts, Resources, add, amounts_of

if TYPE_CHECKING:
    from .application import Application
    from .ask import Ask
    from .census import Census
    from .contender import Rank
    from .limit import Limit
    from .shape import Shape

Parts = tuple[tuple["Shape", int], ...]


def parts_of(asks: Sequence[Ask]) -> Parts:
    return ((asks[0].shape, 1),) if len(asks) == 1 else tuple(Counter([ask.shape for ask in asks]).items())


def choosy_limits(limits: tuple[Limit, ...], parts: Parts) -> tuple[Limit, ...]:
    """Those that may rule out some nodes or devices for a job and not others, such as one on a GPU model."""
    return tuple(
        limit for limit in limits if any(shape.varies_in(name) for name in limit.max for shape, _ in parts)
    )


def choosy_budgets(app: Application, parts: Parts) -> tuple[Budget, ...]:
    """As `choosy_limits`."""
    budgets = app.queue.budgets
    return tuple(
        each for each in budgets if any(shape.varies_in(name) for name in each.total for shape, _ in parts)
    )


class Shortage(NamedTuple):
    """Counting alone shows that the nodes lack room for this many members of one shape."""

    shape: Shape
    members: int


class Refusal(NamedTuple):
    """Why a job cannot start. It is parked under this, and tried again when this changes."""

    limit: Limit | None = None  # that has no headroom or no application slot; None if it lacks nodes
    shortage: Shortage | None = None
    gave_up: bool = False  # the search ran out of steps, so there may be a way


class Demand:
    """What a job wants of the nodes. Jobs that would meet the same fate there share one."""

    __slots__ = (
        "covered",
        "key",
        "lanes",
        "limits",
        "parts",
        "plain",
        "refusal",
        "reservation",
        "spares",
        "standing",
        "topology",
        "total",
    )

    key: Hashable

    def __init__(
        self, parts: Parts, standing: Standing, spares: Parts = (), reservation: Reservation | None = None
    ) -> None:
        self.parts = parts
        self.spares = spares
        self.standing = standing
        self.reservation = reservation
        self.total: Amounts = parts[0][0].charge
        if len(parts) > 1 or parts[0][1] > 1:
            total: Resources = {}
            for shape, count in parts:
                add(total, shape.charge, count)
            self.total = amounts_of(total)
        # The rest is kept by the parking. A single ask's demand has a plain one, without its peer rules and
        # its reservation; when that fits nowhere, all the lanes that it covers are parked at one stroke.
        self.plain: Demand | None = None
        self.topology: Hashable = None  # all about its parts that bears on whether it fits
        self.limits: tuple[Limit, ...] = ()  # see `choosy_limits` and `choosy_budgets`
        self.lanes: dict[tuple[tuple[Limit, ...], tuple[Limit, ...], Bill | None], Lane] = {}
        self.covered: set[Lane] = set()
        self.refusal: Refusal | None = None  # while it is parked for nodes

    @property
    def is_gang(self) -> bool:
        return len(self.parts) > 1 or self.parts[0][1] > 1 or bool(self.spares) or self.is_divisible

    @property
    def is_divisible(self) -> bool:
        return self.parts[0][0].is_divisible

    @property
    def is_pinned(self) -> bool:
        return all(shape.required_node for shape, _ in self.parts)

    def shapes(self) -> list[Shape]:
        return [shape for shape, _ in (*self.parts, *self.spares)]

    def least(self) -> Amounts:
        """The least of each resource that it takes, whichever members it starts with."""
        if not self.spares:
            return self.total
        size, least = sum(count for _, count in self.parts), {}
        for name, _ in self.total:
            sizes = sorted((shape.by_name.get(name, 0), count) for shape, count in self.parts + self.spares)
            least[name] = sum([amount for amount, count in sizes for _ in range(count)][:size])
        return amounts_of(least)

    def censuses(self) -> list[Census]:
        return [census for shape in self.shapes() if shape.peers for census in shape.peers.watched()]

    def asker(self, app: Application | None = None) -> Asker:
        tier = Tier.REQUIRED_NODE if self.is_pinned else Tier.ORDINARY
        return Asker(self.standing, tier, app, self.reservation)


class Lane:
    """A demand, with the limits that it must pass, those at which it must get a slot, and what it costs."""

    __slots__ = ("bill", "demand", "groups", "limits", "parked_on", "slots")

    def __init__(
        self, demand: Demand, limits: tuple[Limit, ...], slots: tuple[Limit, ...], bill: Bill | None
    ) -> None:
        self.bill = bill
        self.demand = demand
        self.limits = limits
        self.slots = slots
        self.groups = 0
        self.parked_on: Limit | None = None


class Group:
    """An application's like asks, oldest first; or a gang's, which go `together`.

    An ask that has a reservation is a group by itself.
    """

    __slots__ = ("app", "asks", "is_routine", "key", "lane", "rank", "spares", "together")

    lane: Lane
    rank: Rank[Group]
    is_routine: bool  # its asks start one by one, need no application slot, and are tied to no node or domain

    def __init__(self, key: Hashable, asks: Iterable[Ask], spares: tuple[Ask, ...] = ()) -> None:
        self.key = key
        self.asks = deque(asks)
        self.spares = spares
        self.app = self.asks[0].app
        self.together = key is None

    @property
    def is_in_line(self) -> bool:
        return self.app.groups.get(self.key) is self

    def next_job(self) -> Job:
        return Job(tuple(self.asks) if self.together else (self.asks[0],), self.lane.demand, self.spares)


class Job(NamedTuple):
    """What starts at one moment: an ask, or a gang's first members. A spare may stand in for one."""

    asks: tuple[Ask, ...]
    demand: Demand
    spares: tuple[Ask, ...] = ()

    @staticmethod
    def of(asks: Sequence[Ask], reservation: Reservation | None = None) -> Job:
        """One that is not in line."""
        return Job(tuple(asks), Demand(parts_of(asks), Standing.of(asks), reservation=reservation))

    @staticmethod
    def holding(reservation: Reservation) -> Job:
        group = reservation.asks[0].group
        return group.next_job() if group else Job.of(reservation.asks, reservation)

    @property
    def app(self) -> Application:
        return self.asks[0].app

    @property
    def reservation(self) -> Reservation | None:
        return self.demand.reservation

    @property
    def bill(self) -> Bill | None:
        group = self.asks[0].group
        return (
            group.lane.bill if group and group.lane.demand is self.demand else bill_of(self.asks, self.spares)
        )

    @property
    def since(self) -> float:
        return min([ask.created_at for ask in self.asks])

    @property
    def is_in_line(self) -> bool:
        """Still, and just as it was."""
        group = self.asks[0].group
        return group is not None and group.lane.demand is self.demand

    def asker(self) -> Asker:
        return self.demand.asker(self.app)
