"""Keeps a gang's asks out of the line until enough are there, then puts them in it as one job."""

from __future__ import annotations

from collections import Counter

from ..config.app_tags import AppTags
from ..model.application import Application, Event
from ..model.ask import Ask, line_order
from ..model.gang import Gang
from ..model.node import Node
from ..model.resources import amounts_of
from .base import Policy


class Gangs(Policy):
    gangs_only = True

    def gang_declared(self, app: Application, tags: AppTags) -> None:
        size = tags.gang_min or (1 if tags.total else 0)
        gang = app.gang = Gang(size, amounts_of(app.spec.placeholder_total))
        gang.members = {ask: None for ask in app.allocations() if gang.includes(ask) and not ask.stopping}
        self._follow_shortage(app)

    def withholds(self, ask: Ask) -> bool:
        gang = _gang_of(ask.app)
        if not (gang.has_yet_to_start and gang.starts_with(ask)):
            return False
        gang.starters[ask] = None
        self.partition.changes.gang_changed(ask.app)
        return True

    def withdrawn(self, ask: Ask) -> None:
        starters = _gang_of(ask.app).starters
        if ask in starters:
            del starters[ask]
            self.line.withdraw_gang(ask.app)
            self.partition.changes.gang_changed(ask.app)

    def placed(self, ask: Ask) -> None:
        gang = _gang_of(ask.app)
        if gang.includes(ask):
            gang.members[ask] = None
            self._follow_shortage(ask.app)
            if not gang.started:
                self.partition.changes.gang_changed(ask.app)

    def leaving(self, ask: Ask) -> None:
        if ask.stopping:
            self._drop_member(ask)

    def removed(self, ask: Ask, node: Node | None) -> None:
        # A placeholder that is being replaced passes its membership on, with no moment between.
        if ask.app.placeholders and ask in ask.app.placeholders.swaps:
            gang = _gang_of(ask.app)
            gang.members.pop(ask, None)
            if ask in gang.founders:
                gang.founders.add(ask.app.placeholders.swaps[ask])
        else:
            self._drop_member(ask)

    def gang_changed(self, app: Application) -> None:
        gang = _gang_of(app)
        if not gang.started and gang.is_whole_with(()):
            gang.started, gang.founders = True, set(gang.members)
            gang.first_sizes = {ask.terms.shape.charge for ask in gang.members}
            if gang.uses_placeholders and gang.total:
                gang.size = len(gang.members)
                self.commit.transition(app, Event.STARTED)
        self._follow_shortage(app)
        if stand_in := app.stand_in:
            if not (app.gang_in_line or app.is_held):
                self.line.offer_together([stand_in], ())
        elif gang.has_yet_to_start:
            self._gather(app, gang)
            self._line_up(app, gang)
        elif gang.starters:
            self._disband(app, gang)

    def _drop_member(self, ask: Ask) -> None:
        gang = _gang_of(ask.app)
        if ask in gang.members:
            del gang.members[ask]
            # With no member left, the next ones must again start together.
            gang.started = gang.started and bool(gang.members)
            self._follow_shortage(ask.app)
            if not gang.started:
                self.partition.changes.gang_changed(ask.app)

    def _follow_shortage(self, app: Application) -> None:
        gang = _gang_of(app)
        if gang.is_short != gang.lacks_members:
            gang.is_short = not gang.is_short
            self.commit.bill_again(app)

    def _gather(self, app: Application, gang: Gang) -> None:
        """Take back the asks that went into the line while an earlier run of the gang lasted."""
        for group in list(app.groups.values()):
            if not group.together and gang.starts_with(group.asks[0]):
                for ask in list(group.asks):
                    self.commit.withdraw(ask)
                    gang.starters[ask] = None

    def _line_up(self, app: Application, gang: Gang) -> None:
        is_whole = gang.starters and not app.is_held and gang.is_whole_with(gang.starters)
        first = gang.first_starters() if is_whole else []
        spares = _spares(gang, first)
        self.partition.meter.steps += 2 * len(gang.starters) if is_whole else 2
        group = app.gang_in_line
        if group and (list(group.asks), group.spares) == (first, spares):
            return
        self.line.withdraw_gang(app)
        for held in [held for held in app.reservations if held.asks[0] in gang.starters]:
            is_as_planned = list(held.asks[: len(first)]) == first and len(held.assignments) in (
                0,
                len(first),
            )
            if not (first and is_as_planned):
                self.commit.unreserve(held)
        if first:
            self.line.offer_together(first, spares)

    def _disband(self, app: Application, gang: Gang) -> None:
        """Those that did not start with the gang now go one by one."""
        self.partition.meter.steps += 4 * len(gang.starters)
        starters, gang.starters = sorted(gang.starters, key=line_order), {}
        self.line.withdraw_gang(app)
        for ask in starters:
            self.commit.withdraw(ask)
            self.line.offer(ask)


def _gang_of(app: Application) -> Gang:
    gang = app.gang
    assert gang is not None
    if gang.total and app.placeholders and app.placeholders.never_started:
        gang.total = ()  # whatever it asks for after a timeout is scheduled as ordinary work
    return gang


def _spares(gang: Gang, first: list[Ask]) -> tuple[Ask, ...]:
    """The other waiting members that could matter: of one shape, a gang of 4 never needs a fifth."""
    if not first or len(first) == len(gang.starters):
        return ()
    counts, spares = Counter(ask.shape for ask in first), []
    for ask in sorted(gang.starters, key=line_order)[len(first) :]:
        counts[ask.shape] += 1
        if counts[ask.shape] <= len(first):
            spares.append(ask)
    return tuple(spares)
