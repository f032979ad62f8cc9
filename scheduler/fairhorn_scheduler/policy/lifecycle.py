"""Application states, which follow from what an application has waiting and placed."""

from enum import IntEnum, auto
from typing import Final

from ..messages import AppState, StateChanged, Termination
from ..state.application import Application, EndedApplication
from ..state.ask import Ask
from ..state.node import Node
from ..state.partition import Partition
from ..state.resources import amounts_of
from .base import Policy

COMPLETING_SECONDS = 30.0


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
NEXT: Final = {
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


def advance(partition: Partition, app: Application, event: Event) -> None:
    if (app.state, event) not in NEXT or not partition.is_live(app):
        return
    clock = partition.clock
    app.state, message = NEXT[app.state, event]
    app.log_state(clock.now)
    partition.record.add(StateChanged(partition.name, app.id, app.state, clock.now, message))
    partition.version += 1
    clock.cancel(app.timer)
    app.timer = None
    if app.state is AppState.RUNNING:
        app.started_at = app.started_at or clock.now
    elif app.state is AppState.COMPLETING:
        app.timer = clock.call_at(clock.now + COMPLETING_SECONDS, lambda: _finish(partition, app))
    elif app.state is AppState.ACCEPTED and app.placed > app.placeholders:
        advance(partition, app, Event.STARTED)
    elif app.state in (AppState.COMPLETED, AppState.FAILED):
        _end(partition, app)
        return
    partition.ledger.count_slot(app)


def _finish(partition: Partition, app: Application) -> None:
    app.timer = None
    if not app.placed:
        advance(partition, app, Event.QUIET_FOR_LONG)
    for placeholder in [ask for ask in app.allocations() if not ask.leaving]:
        partition.evict(placeholder, Termination.TIMEOUT, "its application is complete")


def _end(partition: Partition, app: Application) -> None:
    partition.retire(app)
    partition.close_books(app)
    partition.ended.append(
        EndedApplication(
            app.spec,
            app.queue.path,
            app.state,
            app.submitted_at,
            app.started_at,
            partition.clock.now,
            tuple(app.state_log),
            amounts_of(app.peak),
        )
    )


class Lifecycle(Policy):
    def arrived(self, ask: Ask) -> None:
        advance(self.partition, ask.app, Event.ASKED)

    def placed(self, ask: Ask) -> None:
        app = ask.app
        if not app.has_slot:
            self.partition.ledger.count_slot(app)
        if app.state is not AppState.RUNNING and not ask.terms.spec.placeholder:
            advance(self.partition, app, Event.STARTED)

    def removed(self, ask: Ask, node: Node | None) -> None:
        partition, app = self.partition, ask.app
        if app.state in (AppState.RESUMING, AppState.FAILING):
            if node and not app.placeholders:
                advance(partition, app, Event.PLACEHOLDERS_GONE)
        elif app.state is AppState.COMPLETING:
            if app.timer is None and not app.placed:
                advance(partition, app, Event.QUIET_FOR_LONG)
        elif not app.asks or (node and not ask.terms.spec.placeholder and len(app.asks) == app.placeholders):
            advance(partition, app, Event.IDLE)
        if app.state is not AppState.RUNNING:
            partition.ledger.count_slot(app)
