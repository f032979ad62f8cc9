"""Readers leave the event loop to the scheduler, and share their work."""

import asyncio
from types import SimpleNamespace

import pytest

from fairhorn_proto import si_pb2 as si
from fairhorn_server.driver import pacing
from fairhorn_server.web import replies
from fairhorn_server.web.rest import events, nodes
from tests.server.harness import app, ask, eventually, node, release
from tests.web.harness import DYNAMIC, PARTITION, tell


@pytest.fixture
def virtual(monkeypatch):
    """A clock that only work and rest move. While `busy`, the scheduler works whenever readers rest."""
    world = SimpleNamespace(now=0.0, worked=0.0, busy=True, pacer=pacing.Pacer())

    async def sleep(seconds):
        world.now += seconds + 1e-9
        if world.busy:
            world.pacer.note_activity()
        await asyncio.sleep(0)

    clock = SimpleNamespace(monotonic=lambda: world.now, perf_counter=lambda: world.now)
    monkeypatch.setattr(pacing, "time", clock)
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(pacing, "give_way", lambda: sleep(0))
    return world


async def read(world, readers):
    def work():
        for _ in range(100):
            world.now += 0.001
            world.worked += 0.001
            yield b"x"

    async def reader():
        return [len(part) async for part in world.pacer.slices(work())]

    return await asyncio.gather(*(reader() for _ in range(readers)))


@pytest.mark.parametrize("readers", [1, 30])
async def test_all_readers_together_take_under_a_tenth_of_a_busy_loop(virtual, readers):
    for slices in await read(virtual, readers):
        assert sum(slices) == 100 and max(slices) <= 5
    assert 0.03 < virtual.worked / virtual.now < 0.1


async def test_readers_do_not_rest_beside_an_idle_scheduler(virtual):
    virtual.busy = False
    await read(virtual, 3)
    assert virtual.worked / virtual.now > 0.99


async def test_readers_of_an_unchanged_state_share_one_reply(rm, http, monkeypatch):
    builds, node_list = [], nodes.node_list
    monkeypatch.setattr(nodes, "node_list", lambda *given: builds.append(1) or node_list(*given))
    monkeypatch.setattr(replies, "_KEPT_SECONDS", 600)
    await rm.start()
    await asyncio.gather(*(http.get(f"{PARTITION}/nodes?noise={number}") for number in range(20)))
    await http.get(f"{PARTITION}/nodes")
    assert len(builds) == 1


async def test_replies_stay_valid_while_everything_changes_between_slices(rm, http, monkeypatch):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(pacing, "_REST_PER_WORK", 0)
    await rm.register(DYNAMIC, extraConfig={"health.checkInterval": "1ns"})
    reads = {
        f"{PARTITION}/applications/active": "[App]",
        f"{PARTITION}/nodes": "[Node]",
        f"{PARTITION}/queues": "Queue",
        f"{PARTITION}/usage/users": "[UserUsage]",
        "/debug/fullstatedump": None,
        "/page/queues": None,
        "/page/nodes": None,
        "/page/applications": None,
        "/page/applications?search=k3&open=2-1": None,
        "/page/node?node=2-1": None,
    }
    done = dict.fromkeys([*reads, "health"], 0)

    async def poll(path):
        while True:
            await http.get(path, reads[path])
            done[path] += 1

    async def monitor():
        while True:
            await http.metrics()
            checks = (await http.get("/ws/v1/scheduler/healthcheck"))["HealthChecks"]
            assert all(check["Succeeded"] for check in checks), checks
            done["health"] += 1

    pollers = [asyncio.create_task(each) for each in (*map(poll, reads), monitor())]
    wave = 0
    while (wave < 8 or min(done.values()) < 2) and not any(task.done() for task in pollers):
        wave += 1
        names = [f"{wave}-{number}" for number in range(4)]
        await rm.add(
            [node(name, 35) for name in names], [app(name, f"root.q{wave}.{name}") for name in names]
        )
        await tell(rm.allocations, allocations=[ask(f"k{n}", name) for name in names for n in range(70)])
        await tell(
            rm.allocations, release=[release(f"k{n}", name) for name in names for n in range(0, 70, 9)]
        )
        await rm.add([node(name, action=si.NodeInfo.DECOMISSION) for name in names])
        await tell(rm.apps, remove=[si.RemoveApplicationRequest(applicationID=name) for name in names])
    for task in pollers:
        task.cancel()
    outcomes = await asyncio.gather(*pollers, return_exceptions=True)
    assert [each for each in outcomes if not isinstance(each, asyncio.CancelledError)] == []


async def test_a_stream_that_is_not_read_is_dropped(rm, http, monkeypatch):
    monkeypatch.setattr(events, "_WRITE_PATIENCE_SECONDS", 0.2)
    await rm.register()
    unread = await http.stream()
    await rm.add([node(f"{number}{'x' * 1000}") for number in range(1000)])

    async def dropped():
        for action in (si.NodeInfo.DRAIN_NODE, si.NodeInfo.DRAIN_TO_SCHEDULABLE):
            await rm.add([node(f"{n}{'x' * 1000}", action=action) for n in range(1000)])
        return "eventStreams" not in await http.get("/debug/fullstatedump")

    await eventually(dropped)
    unread.close()


async def test_the_loop_turns_many_times_between_slices(monkeypatch):
    """gRPC handles one event for each turn."""
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", 0)

    async def read_all():
        return [part async for part in pacing.Pacer().slices([b"x"] * 10)]

    reading, turns = asyncio.create_task(read_all()), 0
    while not reading.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns >= pacing.TURNS * len(reading.result())


@pytest.mark.parametrize("path", ["/ws/v1/partitions", "/debug/fullstatedump", "/page/partitions"])
async def test_a_shared_reply_leaves_out_a_manager_that_registered_while_it_waited(
    serve, connect, client_of, token_file, monkeypatch, path
):
    server = await serve(http="127.0.0.1:0", tokens=token_file)
    await connect(server.grpc_address, "rm", "all-secret").start()
    asked, go, turn = [], asyncio.Event(), pacing.Pacer.turn
    body = replies.Replies._body

    async def held_turn(pacer):
        await go.wait()
        await turn(pacer)

    monkeypatch.setattr(pacing.Pacer, "turn", held_turn)
    monkeypatch.setattr(replies.Replies, "_body", lambda *given: asked.append(1) or body(*given))
    reads = []
    for token in ("all-secret", "rm-secret"):
        reads.append(asyncio.create_task((await client_of(server, token)).fetch(path)))
        await eventually(lambda: len(asked) == len(reads))
    await connect(server.grpc_address, "rival", "all-secret").start()
    go.set()
    _, narrow = await asyncio.gather(*reads)
    assert '"rm"' in await narrow.text() and "rival" not in await narrow.text()
