"""The second law of progress: no room is held for ever.

Work that stays in a reservation's way past the job's patience is marked, and plans then leave it out.
"""

from __future__ import annotations

from collections import deque
from math import inf

from ..books.partition import Partition
from ..line.line import Line
from ..messages import Termination
from ..model.ask import Ask
from ..model.node import Node
from ..model.reservation import Reservation, Tier
from ..model.steps import Steps
from ..plan.obstacles import Obstacles
from ..plan.patience import DEFAULT_SECONDS, Patience
from .base import Commit, Policy, Review

_FIRST_LOOK_SECONDS = 60.0  # most reservations are over by then
_RUNTIMES_KEPT = 256
_RUNTIMES_NEEDED = 20
_LONGEST_USUAL_SECONDS = 24 * 3600.0
_ENDED_BY_ITSELF = (None, Termination.STOPPED_BY_RM)


class Outlasting(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._look_at: dict[Reservation, float] = {}
        self._runtimes: deque[float] = deque(maxlen=_RUNTIMES_KEPT)

    def removed(self, ask: Ask, node: Node | None) -> None:
        if node and ask.leaving in _ENDED_BY_ITSELF and not ask.terms.lasts:
            self._runtimes.append(self.partition.clock.now - ask.placed_at)

    def reserved(self, reservation: Reservation) -> None:
        if reservation.tier < Tier.VACANCY and not reservation.awaits_asks:
            patience = reservation.app.queue.settings.patience or DEFAULT_SECONDS
            self._look_at[reservation] = reservation.began_at + min(patience, _FIRST_LOOK_SECONDS)

    def unreserved(self, reservation: Reservation) -> None:
        self._look_at.pop(reservation, None)

    def review(self, review: Review) -> Steps[None]:
        due = [held for held, at in self._look_at.items() if review.has_come(at)]
        usual = self._usual_runtime() if due else 0.0
        for held in due:
            look_at = yield from self._look(held, review.now, usual)
            if held in self._look_at:
                self._look_at[held] = look_at
                review.again_at(look_at)

    def _look(self, held: Reservation, now: float, usual: float) -> Steps[float]:
        """Returns when to look again."""
        setting = held.app.queue.settings.patience
        patience = Patience(self.partition, held.app.queue, held.since)
        look_at = now + (setting or DEFAULT_SECONDS)
        for ask in (yield from Obstacles(self.partition, held).all()):
            self.partition.meter.steps += 2
            yield
            if ask.node is None or ask.foreign or ask.stopping or ask.terms.runtime < inf:
                continue
            began_at = max(held.began_at, ask.placed_at)
            gives_up_at = patience.gives_up_at(ask, began_at)
            if setting is None and ask.outlasted_since == inf and not ask.terms.lasts:
                gives_up_at = max(gives_up_at, ask.placed_at + usual)
            if gives_up_at <= now:
                self.commit.mark_outlasted(ask, began_at)
            else:
                look_at = min(look_at, gives_up_at)
        return look_at

    def _usual_runtime(self) -> float:
        """A quarter more than nine in ten of the latest allocations took.

        Where jobs run for 10 hours, giving up on them after 30 minutes would only waste the room collected.
        """
        if len(self._runtimes) < _RUNTIMES_NEEDED:
            return 0.0
        return min(_LONGEST_USUAL_SECONDS, 1.25 * sorted(self._runtimes)[len(self._runtimes) * 9 // 10])
