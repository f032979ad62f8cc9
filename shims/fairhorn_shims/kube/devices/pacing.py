"""One change can touch every node or device, and binds and probes must go on meanwhile."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_YIELDS = 0.02


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items as they are now, with turns of the event loop in between."""
    last = time.monotonic()
    for item in list(items):
        yield item
        if time.monotonic() - last > _SECONDS_BETWEEN_YIELDS:
            await asyncio.sleep(0)
            last = time.monotonic()
