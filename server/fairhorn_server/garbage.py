"""When to collect garbage.

Python walks the whole heap each time that it has grown by a quarter. In a burst of asks that finds nothing,
and with 500,000 of them it stops the server for most of a second. So here only young objects are collected
as usual, and the rest once the heap has grown by a quarter that the scheduler's state does not explain. Young
objects that the state does explain are not walked at all until then.
"""

import asyncio
import gc
import sys
import threading

from .driver.registry import Registry

_YOUNG_OBJECTS = 20_000
_NEVER = 2**31 - 1
_LEAST_GROWTH_BLOCKS = 200_000
# Roughly. An error only moves a collection forward or back, by a share of the live state.
_ASK_BLOCKS = 4
_IDENTITY_BLOCKS = 4
_NODE_BLOCKS = 25
_APPLICATION_BLOCKS = 40


class _Collector:
    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._least_unexplained = sys.getallocatedblocks()
        self._explained = 0  # at the last young collection

    def __call__(self, phase: str, details: dict[str, int]) -> None:
        """Runs inside a collection, on any thread."""
        if details["generation"] > 0 or self._loop.is_closed():
            return
        if phase == "stop":
            self._loop.call_soon_threadsafe(self._collect_if_due)
        elif threading.get_ident() == self._thread:
            before, self._explained = self._explained, self._explained_blocks()
            if self._explained - before > _YOUNG_OBJECTS:
                gc.freeze()

    def _collect_if_due(self) -> None:
        blocks, explained = sys.getallocatedblocks(), self._explained_blocks()
        self._least_unexplained = min(self._least_unexplained, blocks - explained)
        if blocks - explained - self._least_unexplained > max(_LEAST_GROWTH_BLOCKS, blocks // 4):
            gc.unfreeze()
            gc.collect()
            self._least_unexplained = sys.getallocatedblocks() - explained

    def _explained_blocks(self) -> int:
        managers = self._registry.managers.values() if self._registry else ()
        sizes = [partition.size() for rm in managers for partition in rm.scheduler.reader.partitions()]
        return sum(
            size.asks * _ASK_BLOCKS
            + size.identities * _IDENTITY_BLOCKS
            + size.nodes * _NODE_BLOCKS
            + size.applications * _APPLICATION_BLOCKS
            for size in sizes
        )


def tune_garbage_collector(registry: Registry | None = None) -> None:
    """For the rest of the process. Call it once, on the event loop, when all is imported."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, _NEVER, _NEVER)
    gc.callbacks.append(_Collector(registry))
