"""Gives each core back what its budgets had spent, and its queues had used, before it counted for itself."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from grpc import StatusCode

from fairhorn_scheduler import Entry, PastQuestion, PastUse

from ..driver import clock
from ..driver.manager import ResourceManager
from ..driver.observer import Observer
from ..errors import Refusal
from ..logs import log
from . import service
from .past_use import past_use
from .records import DAY, HistoryError
from .service import History

if TYPE_CHECKING:
    from .store import Store

# Work under a budget waits so long for a database that has yet to answer. Other work does not wait.
HOLD_SECONDS = 3.0
_LONGEST_PERIODS = {"day": DAY, "week": 7 * DAY, "month": 31 * DAY}


def warnings_for(rm: ResourceManager, history: History | None) -> list[str]:
    uses = sorted(rm.scheduler.recall.uses(), key=str)
    if uses and not (history and history.is_lasting):
        return [
            f"queue {uses[0][1]} has a budget or a half-life, but no lasting history is kept, so past use "
            "starts from zero at each restart or failover; give --history a file or a PostgreSQL URL"
        ]
    return [
        f"queue {path} has a budget by the {period}, but --history-retention is shorter, so a restart "
        "forgets some of what was spent"
        for _, path, period in uses
        if history and isinstance(period, str) and history.retention < _LONGEST_PERIODS[period]
    ][:1]


class Recaller(Observer):
    """It must come after the history among the observers."""

    wants_entries = wants_asks = False

    def __init__(self, history: History | None) -> None:
        self._history = history
        self._uses: dict[ResourceManager, frozenset[object]] = {}
        self._readings: dict[ResourceManager, _Reading] = {}
        self._last_counts: dict[str, list[PastQuestion]] = {}

    def registered(self, rm: ResourceManager) -> None:
        # What this process knows already holds even while the database is away.
        if counts := self._last_counts.pop(rm.id, None):
            with rm.changing():
                for each in counts:
                    rm.scheduler.recall.answer(each._replace(counted={}), each.counted)
        self.reconfigured(rm)

    def reconfigured(self, rm: ResourceManager) -> None:
        known, self._uses[rm] = self._uses.get(rm, frozenset()), rm.scheduler.recall.uses()
        if self._uses[rm] <= known:
            return
        for warning in warnings_for(rm, self._history):
            log.warning(warning, rm=rm.id)
        if self._history:
            self._readings.setdefault(rm, _Reading(rm, self._history)).begin()

    def recorded(self, rm: ResourceManager, entries: Sequence[Entry]) -> None:
        if reading := self._readings.get(rm):
            reading.follow_replay()

    def dropped(self, rm: ResourceManager) -> None:
        self._uses.pop(rm, None)
        if reading := self._readings.pop(rm, None):
            reading.end()
        if rm.ended and rm.ended.code is StatusCode.ABORTED:  # it registers again, and its core is sound
            rm.scheduler.advance(clock.now())
            self._last_counts[rm.id] = rm.scheduler.recall.questions()


class _Reading:
    def __init__(self, rm: ResourceManager, history: History) -> None:
        self._rm, self._history = rm, history
        self._backdated = history.backdated_allocations(rm.id)
        self._is_due = False
        self._task: asyncio.Task[None] | None = None
        self._hold: asyncio.TimerHandle | None = None

    def follow_replay(self) -> None:
        """What a replayed allocation used while no scheduler ran is known only from now on."""
        if (backdated := self._history.backdated_allocations(self._rm.id)) > self._backdated:
            self._backdated = backdated
            self.begin()

    def begin(self) -> None:
        self._is_due = True
        if not self._history.fault:
            if self._hold:
                self._hold.cancel()
            else:
                self._rm.scheduler.recall.hold_budgets(True)
            self._hold = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._let_go)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    def end(self) -> None:
        for handle in (self._task, self._hold):
            if handle:
                handle.cancel()

    async def _run(self) -> None:
        failures = 0
        while self._is_due:
            self._is_due = False
            try:
                await self._read()
            except HistoryError as error:
                if not failures:
                    log.warning(
                        "past use cannot be read yet, so budgets and shares count only what has run since",
                        rm=self._rm.id,
                        cause=str(error),
                    )
                self._is_due, failures = True, failures + 1
                self._let_go()
                await asyncio.sleep(service.RETRY_SECONDS[min(failures, len(service.RETRY_SECONDS)) - 1])
            except Refusal:  # its core has failed
                return
        self._let_go()

    async def _read(self) -> None:
        rm = self._rm
        questions: list[PastQuestion] = []

        def ask_the_core() -> None:
            rm.catch_up()
            questions.extend(rm.scheduler.recall.questions())

        def read(store: Store) -> list[PastUse]:
            return [past_use(store, rm.id, question) for question in questions]

        answers = await self._history.ask_as_of(ask_the_core, read)
        with rm.changing():
            for question, answer in zip(questions, answers, strict=True):
                rm.scheduler.recall.answer(question, answer)

    def _let_go(self) -> None:
        if self._hold:
            self._hold.cancel()
            self._hold = None
            with suppress(Refusal), self._rm.changing():
                self._rm.scheduler.recall.hold_budgets(False)
