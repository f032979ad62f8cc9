"""An application's waiting asks, in lots that share one fate."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from ...model.application import Application
from ...model.ask import Ask
from ...model.demand import Job, Lane
from ...model.gang import Gang
from .answers import Reason
from .totals import WHOLE_APPLICATION

NOT_REACHED = "the scheduler has not reached it yet"


class Lot(NamedTuple):
    asks: tuple[Ask, ...]
    lane: Lane | None = None  # None while they are not in line
    together: bool = False
    spares: tuple[Ask, ...] = ()

    @property
    def subject(self) -> str:
        """What a sentence calls it."""
        return WHOLE_APPLICATION if self.asks[0].shape.is_divisible else "its gang" if self.together else "it"

    def job(self, ask: Ask) -> Job:
        """What would start with one of its asks."""
        asks = self.asks if self.together else (ask,)
        return Job(asks, self.lane.demand, self.spares) if self.lane else Job.of(asks)


def by_age(apps: Iterable[Application]) -> list[Application]:
    """Those with something waiting, in the order in which what is left of a limit is shared out."""
    return sorted((app for app in apps if app.waiting or app.order), key=attrgetter("submitted_at", "tie"))


def lots_of(app: Application) -> list[Lot]:
    """Those in line, in its order; then the rest."""
    groups = [rank.owner for rank in app.order]
    lots = [Lot(tuple(group.asks), group.lane, group.together, group.spares) for group in groups]
    kinds: dict[object, list[Ask]] = {}
    replacing = app.placeholders.replacing if app.placeholders else {}
    for ask in app.withheld():
        spec = ask.terms.spec
        kinds.setdefault((ask.shape, spec.task_group, spec.placeholder, ask in replacing), []).append(ask)
    return lots + [Lot(tuple(alike)) for alike in kinds.values()]


class GangWait(NamedTuple):
    """Why a gang keeps an ask out of the line."""

    reason: Reason
    message: str
    incomplete: bool = False


class GangWaits:
    def __init__(self, app: Application, gang: Gang) -> None:
        self._app, self._gang = app, gang
        self.starters = gang.first_starters() if gang.has_yet_to_start else []
        self._is_whole = not gang.has_yet_to_start or gang.is_whole_with(self.starters)

    def of(self, ask: Ask) -> GangWait:
        gang, placeholders, spec = self._gang, self._app.placeholders, ask.terms.spec
        if placeholders is None:
            if not self._is_whole:
                message = f"its gang starts with {gang.size} members, and not all have been submitted"
                return GangWait(Reason.GANG, message, incomplete=True)
            if self._app.gang_in_line and ask not in self.starters:
                return GangWait(
                    Reason.GANG, f"it waits for the first {gang.size} members of its gang to start"
                )
        elif ask in placeholders.replacing:
            message = "the resource manager has yet to confirm the release of its placeholder"
            return GangWait(Reason.UNCONFIRMED_RELEASE, message)
        elif spec.task_group and placeholders.are_waiting:
            if not self._is_whole:
                message = "not all of its gang's placeholders have been submitted"
                return GangWait(Reason.GANG, message, incomplete=True)
            group = placeholders.task_groups.get(spec.task_group)
            if not spec.placeholder and (gang.has_yet_to_start or (group and group.waiting)):
                return GangWait(Reason.GANG, "it waits for its gang's placeholders to be placed")
        return GangWait(Reason.IN_LINE, NOT_REACHED)
