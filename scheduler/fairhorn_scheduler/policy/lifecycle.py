"""Application states, which follow from what an application has waiting and placed."""

from __future__ import annotations

from ..messages import AppState, Termination
from ..model.application import Application, Event
from ..model.ask import Ask
from ..model.node import Node
from .base import Policy

COMPLETING_SECONDS = 30.0
_RUNNING = AppState.RUNNING  # reading an enum's member is slow enough to show on every ask
_TAKING_UP_WORK = frozenset({AppState.NEW, AppState.COMPLETING})


class Lifecycle(Policy):
    def arrived(self, ask: Ask) -> None:
        if ask.app.state in _TAKING_UP_WORK and not ask.app.stand_in:
            self.commit.transition(ask.app, Event.ASKED)

    def placed(self, ask: Ask) -> None:
        app, spec = ask.app, ask.terms.spec
        if not app.has_slot:
            self.commit.count_slot(app)
        if spec.placeholder:
            return
        if app.first_allocation is None:
            app.first_allocation = ask
        if spec.originator:
            app.originators = app.originators or {}
            app.originators[ask] = None
        if app.state is not _RUNNING:
            self.commit.transition(app, Event.STARTED)

    def reported(self, ask: Ask) -> None:
        """A replay comes in any order, so the oldest of it counts as the first allocation."""
        first = ask.app.first_allocation
        if first and first.node and ask.created_at < first.created_at and not ask.terms.spec.placeholder:
            ask.app.first_allocation = ask

    def removed(self, ask: Ask, node: Node | None) -> None:
        app = ask.app
        if app.originators:
            app.originators.pop(ask, None)
        if app.state is _RUNNING or app.state in (AppState.NEW, AppState.ACCEPTED):
            only_placeholders = len(app.asks) == app.placed_placeholders
            if not app.asks or (only_placeholders and node and not ask.terms.spec.placeholder):
                self.commit.transition(app, Event.IDLE)
        elif app.state is AppState.COMPLETING:
            if app.timer is None and not app.placed:
                self.commit.transition(app, Event.QUIET_FOR_LONG)
        elif node and not app.placed_placeholders:
            self.commit.transition(app, Event.PLACEHOLDERS_GONE)
        if app.state is not _RUNNING:
            self.commit.count_slot(app)

    def state_changed(self, app: Application) -> None:
        clock = self.partition.clock
        clock.cancel(app.timer)
        app.timer = None
        if app.state is AppState.RUNNING:
            app.started_at = app.started_at or clock.now
        elif app.state is AppState.COMPLETING:
            app.timer = clock.call_at(clock.now + COMPLETING_SECONDS, lambda: self._complete(app))
        elif app.state is AppState.ACCEPTED and app.placed > app.placed_placeholders:
            self.commit.transition(app, Event.STARTED)
        elif app.state in (AppState.COMPLETED, AppState.FAILED):
            self.commit.end(app)

    def retired(self, app: Application) -> None:
        self.partition.clock.cancel(app.timer)
        app.first_allocation = None  # the two refer to each other, and would otherwise wait for the collector

    def _complete(self, app: Application) -> None:
        app.timer = None
        if not app.placed:
            self.commit.transition(app, Event.QUIET_FOR_LONG)
        for placeholder in [ask for ask in app.allocations() if not ask.leaving]:
            self.commit.evict(placeholder, Termination.TIMEOUT, "its application is complete")
