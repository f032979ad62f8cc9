"""Admin.Watch. Watchers share snapshots, and each is sent what differs from the last that it got.

So a slow watcher needs no buffer: it skips the snapshots that it missed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Generic, TypeVar

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler.insight.answers import WaitingAsks
from fairhorn_scheduler.insight.totals import Totals
from fairhorn_scheduler.insight.waiting import waiting

from ..driver.manager import ResourceManager
from ..driver.turns import give_way
from ..errors import Refusal
from ..limits import MIB, NAME_CHARACTERS, RESPONSE_BYTES
from ..translate.state import nominations, queue_message, waiting_message

T = TypeVar("T")
Waiting = dict[tuple[str, str], list[WaitingAsks]]  # by partition and application
Queues = dict[tuple[str, str], admin.Queue]  # by partition and path

_SLICE_SECONDS = 0.005
_REST_PER_WORK = 19  # so watching takes a twentieth of the loop
_LEAST_REST_SECONDS = 0.1
_SETTLE_SECONDS = 1.0
_KEYS_AT_ONCE = 2 * MIB // (4 * NAME_CHARACTERS)  # fits a response, even in the longest UTF-8


class _Pace:
    """Slices the work for one RM's watchers, and has them rest in proportion to it."""

    def __init__(self) -> None:
        self._worked = 0.0
        self._rested_at = -_LEAST_REST_SECONDS

    async def rest(self) -> None:
        seconds, self._worked = max(_LEAST_REST_SECONDS, self._worked * _REST_PER_WORK), 0.0
        await asyncio.sleep(self._rested_at + seconds - time.monotonic())
        self._rested_at = time.monotonic()

    async def slices(self, items: Iterable[T]) -> AsyncIterator[list[T]]:
        remaining, more = iter(items), True
        while more:
            start, taken, more = time.thread_time(), [], False
            for item in remaining:
                taken.append(item)
                if more := time.thread_time() - start > _SLICE_SECONDS:
                    break
            self._worked += time.thread_time() - start
            yield taken
            await give_way()


class _Snapshots(Generic[T]):
    def __init__(self, rm: ResourceManager, take: Callable[[], Awaitable[T]], pace: _Pace) -> None:
        self._rm = rm
        self._take = take
        self._pace = pace
        self._lock = asyncio.Lock()
        self._latest: tuple[tuple[int, int], T] | None = None

    async def since(self, version: tuple[int, int]) -> tuple[tuple[int, int], T]:
        """One that was begun at `version` or later, and that version."""
        async with self._lock:
            if self._latest is None or self._latest[0] < version:
                await self._pace.rest()
                # Most of what waits in mid-burst is about to be placed.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SETTLE_SECONDS):
                        await self._rm.settle()
                self._rm.catch_up()
                self._latest = self._rm.scheduler.version, await self._take()
            return self._latest


class Feed:
    """What the watchers of one registration share."""

    def __init__(self, rm: ResourceManager) -> None:
        self._rm = rm
        self._pace = _Pace()
        self._waiting = _Snapshots(rm, self._take_waiting, self._pace)
        self._queues = _Snapshots(rm, self._take_queues, self._pace)

    async def follow(self, request: admin.WatchRequest, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Runs until it is cancelled, or raises the refusal that ends the registration."""
        rm, first = self._rm, True
        asks: Waiting = {}
        queues: Queues = {}
        while True:
            wanted = rm.scheduler.version
            versions, changes = [], []
            if request.waiting:
                old_asks, (version, asks) = asks, await self._waiting.since(wanted)
                versions.append(version)
                changes.append(_waiting_changes(old_asks, asks))
            if request.queues:
                old_queues, (version, queues) = queues, await self._queues.since(wanted)
                versions.append(version)
                changes.append(_queue_changes(old_queues, queues))
            await self._send(chain(*changes), write, even_if_none=first)
            first, seen = False, min(versions, default=None)
            await rm.until(lambda: seen not in (None, rm.scheduler.version))  # noqa: B023

    async def _send(
        self, changes: Iterable[bytes], write: Callable[[bytes], Awaitable[None]], even_if_none: bool
    ) -> None:
        response = bytearray()
        async for some in self._pace.slices(changes):
            for change in filter(None, some):
                if len(response) > RESPONSE_BYTES:
                    await write(bytes(response))
                    response.clear()
                response += change  # serialized messages merge by being joined
        if response or even_if_none:
            await write(bytes(response) + admin.WatchResponse(caught_up=True).SerializeToString())

    async def _take_waiting(self) -> Waiting:
        snapshot: Waiting = {}
        async for some in self._pace.slices(waiting(self._rm.scheduler)):
            for asks in some:
                snapshot.setdefault((asks.partition, asks.application_id), []).append(asks)
        return snapshot

    async def _take_queues(self) -> Queues:
        def messages() -> Iterator[admin.Queue | None]:
            for _, partition in sorted(self._rm.scheduler.partitions.items()):
                totals = Totals()
                yield from totals.count(partition)
                for path in [queue.path for queue in partition.queues.root.subtree()]:
                    if queue := partition.queues.by_path.get(path):
                        yield queue_message(partition, queue, totals[path])

        return {(q.partition, q.path): q async for some in self._pace.slices(messages()) for q in some if q}


class Watcher:
    """One call, which can be ended from outside."""

    def __init__(self, feed: Feed, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._feed = feed
        self._write = write
        self._writing = False
        self._ending: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()

    def end(self, refusal: Refusal) -> None:
        if not self._ending.done():
            self._ending.set_result(refusal)

    async def run(self, request: admin.WatchRequest) -> Refusal:
        following = asyncio.create_task(self._feed.follow(request, self._write_unless_ended))
        try:
            await asyncio.wait((following, self._ending), return_when=asyncio.FIRST_COMPLETED)
            # gRPC cannot send a status while a write is under way.
            if self._writing or following.done():
                await following
            return self._ending.result()
        finally:
            following.cancel()

    async def _write_unless_ended(self, response: bytes) -> None:
        if not self._ending.done():
            self._writing = True
            await self._write(response)
            self._writing = False
        if self._ending.done():
            raise self._ending.result()


# The functions below yield serialized responses, and an empty one wherever they may be interrupted.


def _queue_changes(old: Queues, new: Queues) -> Iterator[bytes]:
    for name, queue in new.items():
        yield b"" if old.get(name) == queue else admin.WatchResponse(queues=[queue]).SerializeToString()
    for partition, path in sorted(old.keys() - new.keys()):
        yield admin.WatchResponse(
            removed_queues=[admin.Queue(partition=partition, path=path)]
        ).SerializeToString()


def _waiting_changes(old: Waiting, new: Waiting) -> Iterator[bytes]:
    for app in chain(new, (app for app in old if app not in new)):
        before, after = old.get(app, []), new.get(app, [])
        yield b""
        if before != after:
            yield from _application_changes(app, before, after)


def _application_changes(
    app: tuple[str, str], before: list[WaitingAsks], after: list[WaitingAsks]
) -> Iterator[bytes]:
    told: dict[str, object] = {}
    told_nodes: dict[str, str] = {}
    for asks in before:
        told_nodes |= nominations(asks)
        for keys in _few_at_a_time(asks.allocation_keys):
            told.update(dict.fromkeys(keys, _status(asks)))
            yield b""
    for asks in after:
        status, nodes = _status(asks), nominations(asks)
        for keys in _few_at_a_time(asks.allocation_keys):
            changed = [
                key for key in keys if told.pop(key, None) != status or told_nodes.get(key) != nodes.get(key)
            ]
            yield admin.WatchResponse(
                waiting=[waiting_message(asks, changed, nodes)] if changed else []
            ).SerializeToString()
    for keys in _few_at_a_time(tuple(told)):
        gone = admin.WaitingAsks(partition=app[0], application_id=app[1], allocation_keys=keys)
        yield admin.WatchResponse(no_longer_waiting=[gone]).SerializeToString()


def _status(asks: WaitingAsks) -> object:
    return asks.reason, asks.message, asks.estimated_start, asks.gang


def _few_at_a_time(keys: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (keys[start : start + _KEYS_AT_ONCE] for start in range(0, len(keys), _KEYS_AT_ONCE))
