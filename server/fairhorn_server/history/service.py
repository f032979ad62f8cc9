"""The history as the rest of the server sees it: an observer that can be asked questions."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from math import inf, nextafter
from typing import TYPE_CHECKING, TypeVar

from fairhorn_scheduler import Entry

from .. import limits
from ..driver import clock
from ..driver.manager import ResourceManager
from ..driver.observer import Observer
from ..errors import StartupError
from ..logs import log
from .bookkeeper import Bookkeeper, OnUse
from .records import Batch, HistoryError, Superseded, Unusable
from .worker import Worker

if TYPE_CHECKING:
    from .store import Store

T = TypeVar("T")

# A kill loses what ended since the last write, so this and the time of a write must stay under a minute.
WRITE_SECONDS = 30.0
# A predecessor that stops in good order has this long for its last write, before ours shuts it out.
_FIRST_WRITE_SECONDS = 5.0
_WRITE_RECORDS = 5000
RETRY_SECONDS = (1.0, 2.0, 5.0, 10.0)
SLOW_WRITE_SECONDS = 30.0
_PATIENCE_SECONDS = 10.0


class History(Observer):
    """While a write fails, that batch is tried again, and the bookkeepers keep what is new."""

    wants_asks = False

    def __init__(self, location: str, retention: float) -> None:
        self.is_lasting = bool(location)
        self.fault = ""  # why the last write failed
        self.dropped_records = 0
        self.on_use: OnUse = lambda _queue, _used: None
        self._location, self.retention = location, retention
        self._store: Store | None = None  # the worker's own
        self._worker = Worker()
        self._books: dict[str, Bookkeeper] = {}
        self._batches: deque[Batch] = deque()
        self._batched_records = 0
        self._is_dropping = False
        self._superseded: dict[str, str] = {}  # each resource manager's last registration that was
        self._last_registered_at = -inf
        self._due_at = inf
        self._timer: asyncio.TimerHandle | None = None
        self._due = asyncio.Event()
        self._writing = asyncio.Lock()

    @property
    def waiting_records(self) -> int:
        return self._batched_records + sum([books.waiting for books in self._books.values()])

    @property
    def is_failing(self) -> bool:
        superseded = (self._superseded.get(rm) == books.registration for rm, books in self._books.items())
        return bool(self.fault) or any(superseded)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises StartupError if the database can never be used. One that is only away is tried again."""
        try:
            if self.is_lasting:
                await self._open_at_start()
            writer = asyncio.create_task(self._write_when_due())
            try:
                yield
            finally:
                writer.cancel()
                await self._write_at_exit()
        finally:
            if self._timer:
                self._timer.cancel()
            self._worker.stop(lambda: self._store.close() if self._store else None)

    def registered(self, rm: ResourceManager) -> None:
        # The database tells the later of two registrations by this time.
        self._last_registered_at = now = max(rm.registered_at, nextafter(self._last_registered_at, inf))
        self._books[rm.id] = Bookkeeper(rm.id, now, self._has_room, lambda *use: self.on_use(*use))
        self._write_within(_FIRST_WRITE_SECONDS)

    def dropped(self, rm: ResourceManager) -> None:
        if books := self._books.pop(rm.id, None):
            batch = books.take(clock.now())
            if self._batched_records < limits.HISTORY_BUFFER_RECORDS:
                self._enqueue(batch)
            else:
                self._drop(batch.size)
            if self.is_lasting or self._batched_records >= _WRITE_RECORDS:
                self._due.set()

    def recorded(self, rm: ResourceManager, entries: Sequence[Entry]) -> None:
        if books := self._books.get(rm.id):
            now = rm.scheduler.now
            books.recorded(entries, now)
            if now >= self._due_at or books.waiting >= _WRITE_RECORDS:
                self._due.set()
            elif self._due_at == inf:
                self._write_within(WRITE_SECONDS)

    def count_up_to_now(self) -> None:
        """Tell `on_use` of all use so far."""
        for books in self._books.values():
            books.cut(clock.now())
            if books.waiting >= _WRITE_RECORDS:
                self._due.set()

    async def ask(self, question: Callable[[Store], T], *, fresh: bool = True) -> T:
        """A `fresh` answer covers all up to now, unless writes fail. Raises HistoryError."""
        async with _patiently():
            if fresh and not self.fault:
                await self._write()
            return await self._worker.run(lambda: question(self._opened()))

    async def ask_as_of(self, moment: Callable[[], None], question: Callable[[Store], T]) -> T:
        """The answer covers all up to the call of `moment`, and nothing later. Raises HistoryError."""
        async with _patiently():
            if not self.fault:
                await self._write(moment)
            if self.fault:
                raise HistoryError(self.fault)
            return await self._worker.run(lambda: question(self._opened()))

    def backdated_allocations(self, rm_id: str) -> int:
        """How many have been replayed that began before this registration."""
        books = self._books.get(rm_id)
        return len(books.backdated) if books else 0

    def _opened(self) -> Store:
        if self._store is None:
            from .store import Store  # SQLAlchemy takes time and memory to import

            self._store = Store(self._location, self.retention)
        return self._store

    async def _open_at_start(self) -> None:
        """Others wait to be scheduled, so a long migration goes on behind them."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                name = await self._worker.run(lambda: self._opened().name)
            log.info("keeping the history", database=name)
        except Unusable as error:
            raise StartupError(f"--history: {error}") from None
        except (HistoryError, TimeoutError) as error:
            self._note_fault(str(error) or "it is slow to open")
            self._due.set()

    async def _write_at_exit(self) -> None:
        if self.is_lasting:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._write()
            if lost := self.waiting_records:
                log.error("history records are lost, as the server stops", records=lost)

    def _write_within(self, seconds: float) -> None:
        """Memory gains nothing by early writes, and has them only when many records wait or it is asked."""
        if self.is_lasting and (at := clock.now() + seconds) < self._due_at:
            if self._timer:
                self._timer.cancel()
            self._due_at, self._timer = at, asyncio.get_running_loop().call_later(seconds, self._due.set)

    async def _write_when_due(self) -> None:
        failures = 0
        while True:
            await self._due.wait()
            await self._write()
            failures = failures + 1 if self.fault else 0
            if failures:
                await asyncio.sleep(RETRY_SECONDS[min(failures, len(RETRY_SECONDS)) - 1])
                self._due.set()

    async def _write(self, before_the_cut: Callable[[], None] = lambda: None) -> None:
        async with self._writing:
            try:
                await self._write_batches()
                before_the_cut()
                self._due.clear()
                self._due_at = inf
                for books in self._books.values():
                    if books.has_news:
                        self._enqueue(books.take(clock.now()))
                        self._write_within(WRITE_SECONDS)
                await self._write_batches()
                if self.fault:
                    await self._run_write(self._opened)
            except HistoryError as error:
                self._note_fault(str(error))
                self._due.set()
                return
            if self.fault:
                log.info("the history is written again", dropped_in_all=self.dropped_records)
            self.fault, self._is_dropping = "", False

    async def _write_batches(self) -> None:
        """The database ignores a batch that it has, so one whose fate is unknown is sent again."""
        while self._batches:
            batch = self._batches[0]
            try:
                await self._run_write(partial(self._store_batch, batch))
            except Superseded:
                self._give_up(batch)
            except HistoryError:
                raise
            except Exception:
                log.exception("the history cannot store some records", rm=batch.rm)
                self._drop(batch.size)
            self._batched_records -= self._batches.popleft().size + 1

    async def _run_write(self, job: Callable[[], object]) -> None:
        try:
            async with asyncio.timeout(SLOW_WRITE_SECONDS):
                await self._worker.run(job)
        except TimeoutError:
            raise HistoryError(
                f"its database is slow: a write has taken {SLOW_WRITE_SECONDS:g} seconds"
            ) from None

    def _store_batch(self, batch: Batch) -> None:
        self._opened().write(batch)

    def _enqueue(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._batched_records += batch.size + 1  # so that empty ones cannot pile up either

    def _give_up(self, batch: Batch) -> None:
        if self._superseded.get(batch.rm) != batch.registration:
            self._superseded[batch.rm] = batch.registration
            log.warning(
                "another server now keeps this resource manager's history; "
                "if that is no failover, two clusters have one ID",
                rm=batch.rm,
            )
        self.dropped_records += batch.size

    def _has_room(self, *, for_usage: bool = False) -> bool:
        """Usage takes few records and is what bills rest on, so it may go on after the rest is refused."""
        if self.waiting_records < limits.HISTORY_BUFFER_RECORDS * (2 if for_usage else 1):
            return True
        self._drop(1)
        return False

    def _drop(self, records: int) -> None:
        self.dropped_records += records
        if not self._is_dropping:
            self._is_dropping = True
            log.error("history records are being dropped", waiting=self.waiting_records, cause=self.fault)

    def _note_fault(self, cause: str) -> None:
        if cause != self.fault:
            log.warning("the history cannot be written; records wait in memory", cause=cause)
        self.fault = cause


@asynccontextmanager
async def _patiently() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise HistoryError(f"its database gave no answer in {_PATIENCE_SECONDS:g} seconds") from None
