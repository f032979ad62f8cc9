"""What a policy may react to, and what it may do. To add one, subclass Policy and list it in the engine."""

from __future__ import annotations

from math import inf
from typing import ClassVar, NamedTuple, Protocol

from ..books.changes import Changes
from ..books.partition import Partition
from ..config.app_tags import AppTags
from ..line.line import Line
from ..messages import Termination
from ..model.application import Application, Event
from ..model.ask import Ask
from ..model.budget import Budget, Earmark
from ..model.demand import Group, Job, Lane
from ..model.node import Node
from ..model.queue import Queue
from ..model.reservation import Asker, Holding, Reservation, Tier
from ..model.shape import Shape
from ..model.steps import Steps
from ..plan.packer import Plan
from ..plan.start import find_start
from ..record import EvictionRule

_STEPS_FOR_A_SWEEP = 250_000


class Grounds(NamedTuple):
    """Why running work is stopped, for the record."""

    rule: EvictionRule
    queue: str = ""  # that gets the room, or is over its maximum
    ask: Ask | None = None  # that gets the room


class Commit(Protocol):
    """A policy changes the books only through this. engine/commit.py says what each step does."""

    def start(self, plan: Plan) -> None: ...
    def place(self, ask: Ask, node: Node, booked: Shape | None = None) -> None: ...
    def reshape(self, ask: Ask, shape: Shape) -> None: ...
    def withdraw(self, ask: Ask) -> None: ...
    def evict(
        self, ask: Ask, termination: Termination, message: str, grounds: Grounds | None = None
    ) -> None: ...
    def time_out(self, ask: Ask, message: str) -> None: ...
    def mark_outlasted(self, ask: Ask, since: float) -> None: ...
    def reserve(self, job: Job, tier: Tier, holding: Holding) -> Reservation: ...
    def move(self, reservation: Reservation, holding: Holding) -> None: ...
    def unreserve(self, reservation: Reservation) -> None: ...
    def set_earmark(self, budget: Budget, earmark: Earmark | None) -> None: ...
    def budget_changed(self, budget: Budget) -> None: ...
    def bill_again(self, app: Application) -> None: ...
    def measure_again(self, queue: Queue) -> None: ...
    def transition(self, app: Application, event: Event) -> None: ...
    def count_slot(self, app: Application) -> None: ...
    def end(self, app: Application) -> None: ...


class Review:
    """One look at the work that is stuck."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.due_again = inf

    def again_at(self, moment: float) -> None:
        self.due_again = min(self.due_again, moment)

    def has_come(self, moment: float) -> bool:
        """If not, there will be another review then."""
        if moment > self.now:
            self.again_at(moment)
        return moment <= self.now


class Sweep:
    """A turn for each parked lane or group, over as many reviews as that takes.

    Those that have had theirs are remembered, so that hopeless work in front cannot use up every review.
    """

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.done: set[Lane | Group] = set()
        self._version: int | None = None  # when it began, while it is unfinished
        self._first_step = self._allowed = 0

    def resume(self) -> None:
        self._first_step, self._allowed = self._partition.meter.steps, 0
        if self._version is None:
            self._version = self._partition.version

    def must_pause(self, review: Review) -> bool:
        """Ask after each turn. The first may have had to survey the nodes, so it gets as long again."""
        spent = self._partition.meter.steps - self._first_step
        self._allowed = self._allowed or max(_STEPS_FOR_A_SWEEP, 2 * spent)
        if spent > self._allowed:
            review.again_at(review.now)
        return spent > self._allowed

    def finish(self, review: Review) -> None:
        if self._version != self._partition.version:
            review.again_at(review.now)
        self.done, self._version = set(), None


class Policy:
    """Every hook that a policy overrides is called for every event. Foreign work has none."""

    gangs_only: ClassVar[bool] = False  # it hears only of the asks of applications that have a gang

    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        self.partition = partition
        self.line = line
        self.commit = commit

    def try_to_start(self, job: Job, asker: Asker | None = None) -> Steps[bool]:
        """Out of turn. A refusal parks nothing."""
        was_in_line = job.is_in_line
        outcome = yield from find_start(self.partition, job, asker)
        # An ask may have been resized during a pause, and the plan would be for what it was.
        if not isinstance(outcome, Plan) or was_in_line != job.is_in_line:
            return False
        self.commit.start(outcome)
        return True

    # An ask's life

    def arrived(self, ask: Ask) -> None:
        pass

    def withholds(self, ask: Ask) -> bool:
        """Whether it keeps a waiting ask out of the line. It then puts it there itself."""
        return False

    def withdrawn(self, ask: Ask) -> None:
        """It no longer waits, or is about to wait afresh."""

    def placed(self, ask: Ask) -> None:
        pass

    def reported(self, ask: Ask) -> None:
        """The RM placed or resized it, which no limit may refuse."""

    def leaving(self, ask: Ask) -> None:
        """It has been told to stop, or the RM says that it is stopping."""

    def removed(self, ask: Ask, node: Node | None) -> None:
        """It is gone from the books; `node` is where it was."""

    # An application's

    def gang_declared(self, app: Application, tags: AppTags) -> None:
        pass

    def admitted(self, app: Application, plan: Plan) -> None:
        """Its stand-in's turn has come, and there is room for its total."""

    def gang_changed(self, app: Application) -> None:
        """Called once for all that has happened to a gang since the last pass, and as soon as it starts."""

    def state_changed(self, app: Application) -> None:
        pass

    def retired(self, app: Application) -> None:
        """It has ended or is being removed. Its asks may yet have to go."""

    # A reservation's

    def reserved(self, reservation: Reservation) -> None:
        """It is new, or holds other room than before."""

    def unreserved(self, reservation: Reservation) -> None:
        pass

    # The pass

    def reconfigured(self) -> None:
        pass

    def prepare(self, changes: Changes) -> Steps[None]:
        """Called before parked work is woken. May add to the changes."""
        yield

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        yield

    def wants_review(self) -> bool:
        """Whether a review is needed even though nothing is parked."""
        return False

    def review(self, review: Review) -> Steps[None]:
        """Called, at a limited rate, after a change and once nothing more can be placed."""
        yield
