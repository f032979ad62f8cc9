"""Work that must go on while the event loop is busy."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def on_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a new event loop in another thread. If cancelled, cancel it and wait for its end."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    ended = asyncio.get_running_loop().run_in_executor(None, loop.run_until_complete, asyncio.wait([task]))
    try:
        await asyncio.shield(ended)
    finally:
        loop.call_soon_threadsafe(task.cancel)
        await ended
        loop.close()
    return task.result()
