"""Admin.Watch. Watchers share snapshots, and each is sent what differs from the last that it got.

So a slow watcher needs no buffer: it skips the snapshots that it missed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from math import inf
from typing import Generic, TypeVar

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import WaitingAsks

from ..driver.manager import ResourceManager
from ..errors import Refusal
from ..limits import MIB, NAME_CHARACTERS, RESPONSE_BYTES
from ..translate.state import nominations, queue_messages, waiting_message

T = TypeVar("T")
Waiting = dict[tuple[str, str], list[WaitingAsks]]  # by partition and application
Queues = dict[tuple[str, str], admin.Queue]  # by partition and path

# A watcher asks again at every change, so the more a round cost, the later the next begins: after 50 ms of
# work, a second after the last began. What the pacer made it rest meanwhile counts towards that.
_INTERVAL_PER_WORK = 20
_LEAST_INTERVAL_SECONDS = 0.1
_SETTLE_SECONDS = 1.0
_BUDGET_SECONDS = 60.0  # what a budget has spent moves with no change of state
_KEYS_AT_ONCE = 2 * MIB // (4 * NAME_CHARACTERS)  # fits a response, even in the longest UTF-8


class _Rounds:
    """When the watchers of one RM next look at its state."""

    def __init__(self) -> None:
        self._worked = 0.0
        self._begun_at = -inf

    def charge(self, seconds: float) -> None:
        self._worked += seconds

    async def next(self) -> None:
        interval, self._worked = max(_LEAST_INTERVAL_SECONDS, self._worked * _INTERVAL_PER_WORK), 0.0
        await asyncio.sleep(max(0.0, self._begun_at + interval - time.monotonic()))
        self._begun_at = time.monotonic()


class _Snapshots(Generic[T]):
    def __init__(self, rm: ResourceManager, take: Callable[[], Awaitable[T]], rounds: _Rounds) -> None:
        self._rm = rm
        self._take = take
        self._rounds = rounds
        self._lock = asyncio.Lock()
        self._latest: tuple[tuple[int, int], T] | None = None

    def forget(self) -> None:
        self._latest = None

    async def since(self, version: tuple[int, int]) -> tuple[tuple[int, int], T]:
        """One that was begun at `version` or later, and that version."""
        async with self._lock:
            if self._latest is None or self._latest[0] < version:
                await self._rounds.next()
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
        self._rounds = _Rounds()
        self._waiting = _Snapshots(rm, self._take_waiting, self._rounds)
        self._queues = _Snapshots(rm, self._take_queues, self._rounds)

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
            has_budgets = any(queue.HasField("budget") for queue in queues.values())
            try:
                async with asyncio.timeout(_BUDGET_SECONDS if has_budgets else None):
                    await rm.until(lambda: seen not in (None, rm.scheduler.version))  # noqa: B023
            except TimeoutError:
                self._queues.forget()

    async def _send(
        self, changes: Iterable[bytes], write: Callable[[bytes], Awaitable[None]], even_if_none: bool
    ) -> None:
        response = bytearray()
        async for some in self._slices(changes):
            for change in some:
                if len(response) > RESPONSE_BYTES:
                    await write(bytes(response))
                    response.clear()
                response += change  # serialized messages merge by being joined
        if response or even_if_none:
            await write(bytes(response) + admin.WatchResponse(caught_up=True).SerializeToString())

    async def _take_waiting(self) -> Waiting:
        snapshot: Waiting = {}
        reasons = chain.from_iterable(each.reasons() for each in self._rm.scheduler.reader.partitions())
        async for some in self._slices(reasons):
            for asks in some:
                snapshot.setdefault((asks.partition, asks.application_id), []).append(asks)
        return snapshot

    async def _take_queues(self) -> Queues:
        queues = chain.from_iterable(map(queue_messages, self._rm.scheduler.reader.partitions()))
        return {(queue.partition, queue.path): queue async for some in self._slices(queues) for queue in some}

    def _slices(self, items: Iterable[T | None]) -> AsyncIterator[list[T]]:
        return self._rm.pacer.slices(items, self._rounds.charge)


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
