"""Room that is held for waiting work, and the rules for who may use it meanwhile."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from .resources import Amounts, Resources, add

if TYPE_CHECKING:
    from .application import Application
    from .ask import Ask
    from .census import ByDomain, Census
    from .limit import Limit
    from .node import Node
    from .queue import Queue
    from .shape import Shape


class Tier(IntEnum):
    """Room that is held at one tier yields to work of a higher one."""

    ORDINARY = 0
    ADMISSION = 1  # for the part of its total that an admitted application has yet to use
    REQUIRED_NODE = 2
    VACANCY = 3  # for whatever replaces a gang's lost member
    NOMINATION = 4  # for work that has preempted


def _alters_priorities(queue: Queue) -> bool:
    settings = queue.settings
    if queue.parent is None or settings.priority_first != queue.parent.settings.priority_first:
        return True
    return settings.priority_fence or bool(settings.priority_offset)


class Standing(NamedTuple):
    """All about a job that decides whose room it may take."""

    priority: int
    # The nearest queue above it that alters priorities, or root. Jobs with one scope compare directly.
    scope: Queue
    span: float
    may_preempt: bool

    @staticmethod
    def of(asks: Sequence[Ask]) -> Standing:
        scope, first = next(filter(_alters_priorities, asks[0].app.queue.path_up)), asks[0].terms
        if len(asks) == 1:
            return Standing(asks[0].priority, scope, first.span, first.may_preempt)
        return Standing(
            max([ask.priority for ask in asks]),
            scope,
            max([ask.terms.span for ask in asks]),
            all(ask.terms.may_preempt for ask in asks),
        )

    def outranks(self, other: Standing) -> bool:
        """Priority counts only where the line, too, puts it first."""
        if self.scope is other.scope:
            return self.priority > other.priority and self.scope.settings.priority_first
        shared = next(queue for queue in self.scope.path_up if queue in other.scope.path_up)
        return shared.settings.priority_first and self._priority_beside(other) > other._priority_beside(self)

    def _priority_beside(self, other: Standing) -> int:
        priority = self.priority
        for queue in self.scope.apart_from(other.scope):
            priority = queue.lift(priority)
        return priority


class Asker(NamedTuple):
    """Who wants room, as a reservation sees it."""

    standing: Standing
    tier: Tier = Tier.ORDINARY
    app: Application | None = None
    reservation: Reservation | None = None  # its own
    passes: Collection[Reservation] = ()  # those that wait for its application, and so let it by

    def without_backfill(self) -> Asker:
        return self._replace(standing=self.standing._replace(span=inf))


class Assignment(NamedTuple):
    ask: Ask
    node: Node
    booked: Shape | None = None  # with its devices there; or this node's portion of a total

    @property
    def shape(self) -> Shape:
        """For its amounts and its charge."""
        return self.booked or self.ask.shape


def by_node(assignments: Iterable[Assignment]) -> dict[Node, Resources]:
    """What they take of each node."""
    wanted: dict[Node, Resources] = {}
    for each in assignments:
        add(wanted.setdefault(each.node, {}), each.shape.amounts)
    return wanted


class Holding(NamedTuple):
    """What a reservation holds: `total` at each of the limits, and room for the assignments."""

    total: Amounts = ()
    limits: tuple[Limit, ...] = ()
    assignments: tuple[Assignment, ...] = ()
    displaced: tuple[Ask, ...] = ()


class Reservation:
    """Holds only the amounts that its asks need, so whatever is free beyond them stays in use."""

    def __init__(self, asks: tuple[Ask, ...], tier: Tier, number: int, since: float) -> None:
        self.asks = asks  # all that the job may start with; a vacancy's is the member that was lost
        self.app = asks[0].app
        self.standing = Standing.of(asks)
        self.tier = tier
        self.number = number  # lower is senior
        self.since = since  # when the job began to wait
        self.made_at = since
        self.began_at = since  # when it began to wait for the room that it holds now
        self.total: Amounts = ()
        self.assignments: tuple[Assignment, ...] = ()  # in an order in which they can be placed
        self.is_intact = True  # false once a node of its plan is gone
        self.nodes: dict[Node, list[Ask]] = {}
        self.contested: set[Node] = set()  # where others have kept taking its room
        self.limits: tuple[Limit, ...] = ()
        self.displaced: tuple[Ask, ...] = ()  # a nomination's victims; else what its peer rules wait out
        self.marks: list[tuple[Census, ByDomain[Reservation], str]] = []  # where the censuses list it
        self.starts_at = inf  # by the declared runtimes

    @property
    def holding(self) -> Holding:
        return Holding(self.total, self.limits, self.assignments, self.displaced)

    @property
    def awaits_asks(self) -> bool:
        """It holds room for whatever its application asks for next, and not for a job in line."""
        return self.tier is Tier.VACANCY or self.tier is Tier.ADMISSION

    def places(self) -> list[Node | Limit]:
        return [*self.nodes, *self.limits]

    def as_asker(self) -> Asker:
        return Asker(self.standing._replace(span=inf), reservation=self)

    def yields_to(self, asker: Asker, now: float, node: Node | None = None) -> bool:
        """Whether the asker may use the room held on `node`, or with none given, the headroom."""
        own = asker.reservation
        if self is own or self in asker.passes or (self.app is asker.app and self.awaits_asks):
            return True
        # A reservation gives rights where it holds room. One that holds only headroom must be able to
        # reach nodes too, or it and a junior on the nodes could wait for each other.
        meets = own is not None and (
            node is None or node in own.nodes or (not own.nodes and own.tier is Tier.ORDINARY)
        )
        if (own.tier if own and meets else asker.tier) > self.tier:
            return True
        if self.tier is Tier.ADMISSION and asker.app and asker.app.stand_in:
            return False  # or both could start, and each wait for the other's room
        if self.tier is Tier.ADMISSION and self.app.admission and self.app.admission.has_preempted:
            return False  # or its victims would have gone for somebody else
        if self.tier < Tier.VACANCY and (
            asker.standing.outranks(self.standing) or now + asker.standing.span <= self.starts_at < inf
        ):
            return True
        return own is not None and meets and own.tier is self.tier and own.number < self.number
