"""Sharing one event loop among gRPC, the scheduler and all who read its state."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from math import inf
from typing import TypeVar

T = TypeVar("T")

TURNS = 16
_SLICE_SECONDS = 0.004
_REST_PER_WORK = 12
# A scheduler that has done nothing for this long is idle, and readers need not rest.
_QUIET_SECONDS = 0.03


async def give_way() -> None:
    """Call it between slices of long work.

    grpc.aio signals each event with a byte on a socket, and reads one byte for each turn of the event loop.
    With one turn per slice that socket fills up, and then no call moves, health checks included, until some
    200 turns have emptied it. So each slice is followed by a run of empty turns, which cost microseconds.
    """
    for _ in range(TURNS):
        await asyncio.sleep(0)


class Pacer:
    """Keeps all readers together, over HTTP and gRPC, to a thirteenth of a busy scheduler's loop."""

    def __init__(self) -> None:
        self.last_activity = -inf
        self._rested_at = -inf
        self._line = asyncio.Lock()

    def note_activity(self) -> None:
        """The scheduler has worked, so its state may have changed."""
        self.last_activity = time.monotonic()

    async def turn(self) -> None:
        """Wait in line to do a little work, and then `charge` for it."""
        async with self._line:
            await give_way()
            while (rest := self._resume_at() - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            self._rested_at = -inf

    def charge(self, seconds: float) -> None:
        self._rested_at = max(self._rested_at, time.monotonic()) + seconds * _REST_PER_WORK

    async def slices(
        self, items: Iterable[T | None], on_work: Callable[[float], None] = lambda _seconds: None
    ) -> AsyncIterator[list[T]]:
        """Take what an iterator gives, a turn at a time. None and b"" are no items, only places to pause."""
        remaining, more = iter(items), True
        while more:
            await self.turn()
            start, taken, more = time.perf_counter(), [], False
            try:
                for item in remaining:
                    if item:
                        taken.append(item)
                    if more := time.perf_counter() - start > _SLICE_SECONDS:
                        break
            finally:
                seconds = time.perf_counter() - start
                self.charge(seconds)
                on_work(seconds)
            if taken:
                yield taken

    async def collect(self, items: Iterable[T | None]) -> list[T]:
        return [item async for some in self.slices(items) for item in some]

    def _resume_at(self) -> float:
        return min(self._rested_at, self.last_activity + _QUIET_SECONDS)
