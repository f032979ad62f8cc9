"""Admin.Watch."""

import asyncio

from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import PartitionReader
from tests.server.harness import PATIENCE, SMALL_WINDOW, ask, config, node, refused, release


class Mirror:
    def __init__(self, call):
        self.call, self.waiting, self.queues = call, {}, {}

    async def catch_up(self):
        """Returns the responses that it took."""
        responses = []
        while not responses or not responses[-1].caught_up:
            responses.append(response := await asyncio.wait_for(self.call.read(), PATIENCE))
            self.waiting |= {key: asks.reason for asks in response.waiting for key in asks.allocation_keys}
            for key in (key for asks in response.no_longer_waiting for key in asks.allocation_keys):
                del self.waiting[key]
            self.queues |= {queue.path: queue for queue in response.queues}
            for queue in response.removed_queues:
                del self.queues[queue.path]
        return responses

    async def until(self, condition):
        while not condition():
            await self.catch_up()


async def test_waiting_asks_come_whole_and_then_as_changes(rm):
    await rm.start()
    stream = rm.allocations()
    await stream.exchange(allocations=[ask("k1"), ask("k2", slots=5), ask("k3", slots=5)])
    mirror = Mirror(rm.watch(waiting=True))
    await mirror.catch_up()
    assert (mirror.waiting, mirror.queues) == (dict.fromkeys(["k2", "k3"], admin.REASON_NODES), {})
    await stream.send(release=[release("k2")])
    (change,) = await mirror.catch_up()
    assert (list(change.waiting), list(mirror.waiting)) == ([], ["k3"])


async def test_only_queues_that_changed_are_sent_again(rm):
    await rm.register(config("a", "b", "c"))
    mirror = Mirror(rm.watch(queues=True))
    await mirror.catch_up()
    assert mirror.queues == await rm.queues()
    await rm.add(nodes=[node("n1")])
    (change,) = await mirror.catch_up()
    assert [queue.path for queue in change.queues] == ["root"]
    await rm.call("UpdateConfiguration", config=config("a", "d"))
    await mirror.catch_up()
    assert mirror.queues == await rm.queues()


async def test_an_empty_state_is_caught_up_and_registering_again_aborts(rm):
    await rm.register()
    mirror = Mirror(rm.watch(waiting=True))
    assert await mirror.catch_up() == [admin.WatchResponse(caught_up=True)]
    await rm.register()
    await refused(mirror.catch_up(), StatusCode.ABORTED)


async def test_watchers_share_one_look_at_an_unchanged_state(rm, monkeypatch):
    looks, waiting = [], PartitionReader.reasons
    monkeypatch.setattr(PartitionReader, "reasons", lambda reader: looks.append(1) or waiting(reader))
    await rm.start()
    mirrors = [Mirror(rm.watch(waiting=True)) for _ in range(5)]
    for mirror in mirrors:
        await mirror.catch_up()
    assert len(looks) == 1


async def test_a_large_state_is_split_and_a_stalled_watcher_holds_up_nobody(server, rm, connect):
    keys = [f"{n:01000}" for n in range(6000)]
    await rm.start(slots=0)
    stream = rm.allocations()
    await stream.exchange(allocations=map(ask, keys))
    stalled = Mirror(connect(server.grpc_address, options=SMALL_WINDOW).watch(waiting=True))
    prompt = Mirror(rm.watch(waiting=True))
    assert len(await prompt.catch_up()) > 1
    assert list(prompt.waiting) == keys
    await stream.send(release=[release(key) for key in keys[1:]])
    for mirror in (prompt, stalled):
        await mirror.until(lambda mirror=mirror: list(mirror.waiting) == keys[:1])


async def test_a_stalled_watcher_still_gets_the_status_that_ends_it(serve, connect, tmp_path):
    (tmp_path / "tokens").write_text("old write *")
    address = (await serve(tokens=tmp_path / "tokens")).grpc_address
    rm = await connect(address, token="old").start(slots=0)
    stream = rm.allocations()
    await stream.exchange(allocations=[ask(f"{n:01000}") for n in range(4000)])
    stalled = Mirror(connect(address, token="old", options=SMALL_WINDOW).watch(waiting=True))
    await stalled.call.initial_metadata()
    (tmp_path / "tokens").write_text("new write *")
    await refused(stream.read(), StatusCode.UNAUTHENTICATED)
    await refused(stalled.until(lambda: False), StatusCode.UNAUTHENTICATED)
