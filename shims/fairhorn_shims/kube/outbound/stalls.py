"""Notices that the process was paused or its event loop was busy, so that its caches are behind."""

import asyncio
import time

_TICK_SECONDS = 0.25
_STALL_SECONDS = 1.0
_CATCH_UP_SECONDS = 0.5


class Stalls:
    def __init__(self) -> None:
        self._ran_at = self._behind_until = time.monotonic()

    async def run(self) -> None:
        while True:
            self._note()
            await asyncio.sleep(_TICK_SECONDS)

    @property
    def behind(self) -> bool:
        self._note()
        return self._behind_until > self._ran_at

    async def catch_up(self) -> None:
        """Just after a stall, give the watches time to deliver what happened during it."""
        if self.behind:
            await asyncio.sleep(self._behind_until - self._ran_at)

    def _note(self) -> None:
        now = time.monotonic()
        if now - self._ran_at > _STALL_SECONDS:
            self._behind_until = now + _CATCH_UP_SECONDS
        self._ran_at = now
