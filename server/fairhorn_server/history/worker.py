"""The thread that talks to the database."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Unlike a ThreadPoolExecutor's, its thread cannot keep the process from ending when a database hangs."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="history", daemon=True)

    async def run(self, job: Callable[[], T]) -> T:
        """If this is cancelled, a job that has begun still finishes before the next."""
        if self._thread.ident is None:
            self._thread.start()
        future: Future[T] = Future()
        self._jobs.put((future, job))
        return await asyncio.wrap_future(future)

    def stop(self, last: Callable[[], None]) -> None:
        self._jobs.put((Future(), last))
        self._jobs.put(None)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            del future, job  # or the last batch would stay in memory
