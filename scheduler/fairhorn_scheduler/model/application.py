"""An application, and the states that it goes through."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from enum import IntEnum, auto
from math import inf
from typing import TYPE_CHECKING, Final, NamedTuple

from fairhorn_contract.overrides import NO_OVERRIDE, Override

from ..messages import ApplicationSpec, AppState
from .ask import Ask
from .contender import Contender
from .resources import Amounts, Resources, add, total_of

if TYPE_CHECKING:
    from fairhorn_contract.topology import Part

    from .admission import Admission
    from .clock import Timer
    from .demand import Group
    from .gang import Gang, Placeholders
    from .limit import Limit
    from .queue import Queue
    from .reservation import Reservation
    from .topology import Members, PartKey

_LOGGED_STATES = 32
_DEFAULT_TIMEOUT = 15 * 60.0


class Event(IntEnum):
    ASKED = auto()
    STARTED = auto()
    IDLE = auto()
    QUIET_FOR_LONG = auto()
    SOFT_TIMEOUT = auto()
    HARD_TIMEOUT = auto()
    PLACEHOLDERS_GONE = auto()


_RUN, _COMPLETE, _TIMEOUT = "runApplication", "completeApplication", "ResourceReservationTimeout"
# Any other event leaves the state as it is.
NEXT_STATE: Final = {
    (AppState.NEW, Event.ASKED): (AppState.ACCEPTED, _RUN),
    (AppState.ACCEPTED, Event.STARTED): (AppState.RUNNING, _RUN),
    (AppState.ACCEPTED, Event.IDLE): (AppState.COMPLETING, _COMPLETE),
    (AppState.ACCEPTED, Event.SOFT_TIMEOUT): (AppState.RESUMING, _TIMEOUT),
    (AppState.ACCEPTED, Event.HARD_TIMEOUT): (AppState.FAILING, _TIMEOUT),
    (AppState.RUNNING, Event.IDLE): (AppState.COMPLETING, _COMPLETE),
    (AppState.COMPLETING, Event.ASKED): (AppState.RUNNING, _RUN),
    (AppState.COMPLETING, Event.QUIET_FOR_LONG): (AppState.COMPLETED, _COMPLETE),
    (AppState.RESUMING, Event.PLACEHOLDERS_GONE): (AppState.ACCEPTED, _RUN),
    (AppState.FAILING, Event.PLACEHOLDERS_GONE): (AppState.FAILED, "failApplication"),
}


class Application(Contender):
    __slots__ = (
        "accounts",
        "admission",
        "asks",
        "books",
        "charged_group",
        "first_allocation",
        "gang",
        "groups",
        "has_slot",
        "limits",
        "lowest_priority",
        "on_hold",
        "originators",
        "override",
        "parts",
        "pauses_reserving",
        "peak",
        "placed",
        "placed_placeholders",
        "placeholders",
        "queue",
        "reservations",
        "spec",
        "started_at",
        "state",
        "state_log",
        "steps_up",
        "submitted_at",
        "timer",
        "topology",
        "was_preempted",
    )

    def __init__(self, spec: ApplicationSpec, queue: Queue, submitted_at: float) -> None:
        super().__init__(queue, tie=spec.id)
        self.spec = spec
        self.enter(queue)
        self.override: Override = NO_OVERRIDE
        self.on_hold: dict[Ask, None] | None = None  # while it is held, the asks that would be in line
        self.submitted_at = submitted_at
        self.started_at: float | None = None
        self.state = AppState.NEW
        self.state_log: tuple[tuple[float, AppState], ...] = ()
        self.asks: dict[str, Ask] = {}  # waiting and placed
        self.placed = 0
        self.placed_placeholders = 0
        self.first_allocation: Ask | None = None  # the first that it ever had
        self.originators: dict[Ask, None] | None = None  # those placed; None if it never had one
        self.was_preempted = False
        self.lowest_priority = inf  # of all the asks that it has made
        self.peak: Resources = {}  # brought up to date before usage falls
        self.groups: dict[Hashable, Group] = {}
        self.gang: Gang | None = None
        self.admission: Admission | None = None  # until no more room is held for its total
        self.placeholders: Placeholders | None = None
        self.topology: Part | None = None
        self.parts: dict[PartKey, Members] = {}
        self.reservations: dict[Reservation, None] = {}
        self.pauses_reserving = False  # for a while after others have kept taking its room
        self.timer: Timer | None = None
        self.has_slot = False
        self.charged_group = ""
        self.accounts: tuple[Limit, ...] = ()  # all that it is charged to
        self.limits: tuple[Limit, ...] = ()  # those that cap resources
        self.books: tuple[Resources, ...] = ()

    def enter(self, queue: Queue) -> None:
        """Only while it is out of the line."""
        self.parent = self.queue = queue
        # Itself and each queue above it but root, with the queue in whose order that stands.
        self.steps_up: tuple[tuple[Contender, Queue], ...] = tuple(
            zip((self, *queue.path_up), queue.path_up, strict=False)
        )

    @property
    def is_held(self) -> bool:
        """By an operator, or by a paused queue. It is then not in line, and has no reservation."""
        return self.on_hold is not None

    @property
    def may_reserve(self) -> bool:
        return self.queue.settings.patience != 0 and not self.pauses_reserving

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def placeholder_timeout(self) -> float:
        """For how long room is kept for asks that have yet to come."""
        return self.spec.placeholder_timeout if self.spec.placeholder_timeout > 0 else _DEFAULT_TIMEOUT

    @property
    def waiting(self) -> int:
        return len(self.asks) - self.placed

    @property
    def gang_in_line(self) -> Group | None:
        return self.groups.get(None)

    @property
    def stand_in(self) -> Ask | None:
        """What takes its asks' place in line until it is admitted."""
        return self.admission.stand_in if self.admission and not self.admission.is_granted else None

    def drivers(self) -> Collection[Ask]:
        """The allocations that may not end until its other asks have run."""
        if self.originators is not None:
            return self.originators
        return (first,) if (first := self.first_allocation) and first.node else ()

    def slots_needed(self) -> tuple[Limit, ...]:
        return () if self.has_slot else tuple([limit for limit in self.accounts if limit.max_apps])

    def counts_as_running(self) -> bool:
        """One that has never had an allocation does not, even if asking again has made it Running."""
        has_run = self.state is AppState.RUNNING and bool(self.peak)
        return self.state is not AppState.COMPLETING and bool(has_run or self.placed or self.reservations)

    def log_state(self, at: float) -> None:
        self.state_log = (*self.state_log[1 - _LOGGED_STATES :], (at, self.state))

    def allocations(self) -> Iterator[Ask]:
        return (ask for ask in self.asks.values() if ask.node)

    def waiting_asks(self) -> Iterator[Ask]:
        return (ask for ask in self.asks.values() if not ask.node)

    def withheld(self) -> list[Ask]:
        """The waiting asks that are not in line."""
        asks = [ask for ask in self.gang.starters if not ask.group] if self.gang else []
        asks += self.on_hold or ()
        return (
            [*self.placeholders.replacing, *asks, *self.placeholders.awaiting] if self.placeholders else asks
        )

    def pending(self) -> Resources:
        total = total_of(ask.shape.charge for ask in self.withheld())
        for group in () if self.stand_in else self.groups.values():
            add(total, group.lane.demand.total, 1 if group.together else len(group.asks))
        return total

    def peak_usage(self) -> Resources:
        return {name: max(amount, self.peak.get(name, 0)) for name, amount in self.used.items()}


class EndedApplication(NamedTuple):
    """What is kept of a completed, failed or rejected application."""

    spec: ApplicationSpec
    queue_path: str
    state: AppState
    submitted_at: float
    started_at: float | None
    ended_at: float
    state_log: tuple[tuple[float, AppState], ...] = ()
    peak: Amounts = ()
    rejection: str = ""
