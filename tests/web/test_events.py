"""Events. A record is shown here as (type, change, detail, object, reference)."""

import gc

import pytest

from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import ApplicationSpec, Placed
from tests.server.harness import app, ask, config, eventually, node, release
from tests.web.harness import DYNAMIC, next_line, tell
from tests.web.schema import check

REQUEST, APP, NODE, QUEUE = 1, 2, 3, 4
SET, ADD, REMOVE = 1, 2, 3


def brief(event):
    numbers = (event.get(name, 0) for name in ("type", "eventChangeType", "eventChangeDetail"))
    return *numbers, event["objectID"], event.get("referenceID", "")


@pytest.fixture
def news(http):
    seen = 0

    async def news():
        nonlocal seen
        events = await http.events(f"start={seen}") or []
        seen += len(events)
        return [brief(event) for event in events]

    return news


async def test_the_life_of_an_application(rm, http, news):
    await rm.register(DYNAMIC)
    await rm.add([node("n1")], [app(queue="root.new"), app("bad", "root.a.below")])
    assert await news() == [
        (QUEUE, ADD, 0, "root", ""),
        (QUEUE, ADD, 0, "root.a", ""),
        (NODE, ADD, 0, "n1", ""),
        (QUEUE, ADD, 401, "root.new", ""),
        (APP, ADD, 203, "app", ""),
        (QUEUE, ADD, 405, "root.new", "app"),
        (APP, SET, 202, "bad", ""),
    ]
    await tell(rm.allocations, allocations=[ask("k1"), ask("orphan", "bad"), ask("k2", slots=9)])
    assert await news() == [
        (APP, ADD, 201, "app", "k1"),
        (APP, SET, 204, "app", ""),
        (APP, ADD, 201, "app", "k2"),
        (REQUEST, 0, 0, "orphan", "bad"),
        (APP, ADD, 200, "app", "k1"),
        (NODE, ADD, 303, "n1", "k1"),
        (APP, SET, 206, "app", ""),
    ]
    await tell(rm.allocations, release=[release("k2"), release("never asked for")])
    assert await news() == [(APP, REMOVE, 100, "app", "k2")]
    await tell(rm.apps, remove=[si.RemoveApplicationRequest(applicationID="app")])
    assert await news() == [
        (APP, REMOVE, 500, "app", "k1"),
        (NODE, REMOVE, 303, "n1", "k1"),
        (QUEUE, REMOVE, 405, "root.new", "app"),
        (APP, REMOVE, 0, "app", ""),
        (QUEUE, REMOVE, 401, "root.new", ""),
    ]
    for key, slots in (("k1", 1), ("k2", 9)):
        resources = [event["resource"] for event in await http.events() if event.get("referenceID") == key]
        assert resources and all(each == {"resources": {"slots": {"value": slots}}} for each in resources)


async def test_changes_to_nodes_and_queues(rm, news):
    await rm.start(slots=2, text=config("a", "b", "c"))
    await tell(rm.allocations, allocations=[ask("k")])
    await news()
    await tell(rm.allocations, allocations=[ask("f", "", nodeID="n1", allocationTags={"foreign": "static"})])
    await tell(rm.allocations, release=[release("f", "")])
    await rm.add([node("n1", 3, action=si.NodeInfo.UPDATE), node("n1", action=si.NodeInfo.DRAIN_NODE)])
    await rm.add([node(name, action=si.NodeInfo.DECOMISSION) for name in ("n1", "unknown")])
    assert await news() == [
        (NODE, ADD, 303, "n1", "f"),
        (NODE, REMOVE, 303, "n1", "f"),
        (NODE, SET, 304, "n1", ""),
        (NODE, SET, 302, "n1", ""),
        (APP, REMOVE, 504, "app", "k"),
        (NODE, REMOVE, 303, "n1", "k"),
        (APP, SET, 207, "app", ""),
        (NODE, REMOVE, 300, "n1", ""),
    ]
    limited = {"name": "a", "resources": {"max": {"slots": 2}, "guaranteed": {"slots": 1}}}
    await rm.call("UpdateConfiguration", config=config(limited, {"name": "b", "parent": True}))
    assert await news() == [
        (QUEUE, SET, 403, "root.a", ""),
        (QUEUE, SET, 404, "root.a", ""),
        (QUEUE, SET, 402, "root.b", ""),
        (QUEUE, REMOVE, 0, "root.c", ""),
    ]


async def test_any_window_is_a_slice_of_the_whole(cluster, http):
    whole = await http.events()
    assert (await http.get("/ws/v1/events/batch"))["HighestID"] == len(whole) - 1
    for start in range(len(whole)):
        assert await http.events(f"start={start}&count=3") == whole[start : start + 3]


async def test_the_ring_and_the_reply_are_bounded(rm, http):
    await rm.register(extraConfig={"event.ringBufferCapacity": "10", "event.RESTResponseSize": "4"})
    await rm.add([node(f"n{number}") for number in range(2, 25)])
    batch = await http.get("/ws/v1/events/batch", "EventBatch")
    assert (batch["LowestID"], batch["HighestID"], batch["EventRecords"]) == (15, 24, None)
    assert [event["objectID"] for event in await http.events("start=15&count=99")] == [
        "n15",
        "n16",
        "n17",
        "n18",
    ]
    assert await http.events("start=14") is await http.events("start=25") is None
    await rm.register()
    again = await http.get("/ws/v1/events/batch?start=15")
    assert (again["InstanceUUID"], again["HighestID"]) == (batch["InstanceUUID"], 26)


async def test_bad_parameters_and_tracking_turned_off(rm, http):
    await rm.register(extraConfig={"event.trackingEnabled": "perhaps", "event.ringBufferCapacity": "-1"})
    assert len(await http.events()) == 2
    for query in (
        "batch?count=0",
        "batch?count=x",
        "batch?start=-1",
        f"batch?start={2**64}",
        "stream?count=1.5",
    ):
        assert (await http.refusal(f"/ws/v1/events/{query}"))[0] == 400
    stream = await http.stream()
    await rm.call("UpdateConfiguration", config=config(), extra_config={"event.trackingEnabled": "false"})
    assert (await next_line(stream))["status_code"] == 500
    for route in ("batch", "stream"):
        assert await http.refusal(f"/ws/v1/events/{route}") == (500, "Event tracking is disabled")


async def test_a_stream_replays_and_then_follows(rm, http):
    early = await http.stream()
    await rm.register()
    late = await http.stream("count=1")
    await rm.add([node(f"n{number}") for number in range(2500)])
    whole = await http.events()
    assert [await next_line(early) for _ in whole] == whole
    assert [await next_line(late) for _ in whole[1:]] == whole[1:]
    await rm.register()
    check(event := await next_line(late), "Event")
    assert brief(event) == (QUEUE, ADD, 0, "root", "")


async def test_a_stream_that_would_miss_events_says_so(rm, http):
    await rm.register(extraConfig={"event.ringBufferCapacity": "5"})
    stream = await http.stream()
    await rm.add([node(f"n{number}") for number in range(6)])
    assert "fell behind" in (await next_line(stream))["message"]
    assert await stream.read() == b""


@pytest.mark.parametrize("key", ["event.maxStreams", "event.maxStreamsPerHost"])
async def test_streams_are_limited_whatever_host_they_name(rm, http, key):
    await rm.register(extraConfig={key: "2"})
    streams = [await http.stream(), await http.stream()]
    assert (await http.fetch("/ws/v1/events/stream", headers={"Host": "other.localhost"})).status == 503
    streams.pop().close()

    async def admitted():
        async with http.session.get("/ws/v1/events/stream") as response:
            return response.status == 200

    await eventually(admitted)


async def test_nothing_piles_up_under_churn(rm, http):
    await rm.register(DYNAMIC, extraConfig={"event.ringBufferCapacity": "500"})
    await rm.add([node("n1", 1000)])

    def alive():
        gc.collect()
        return sum(type(each) in (Placed, ApplicationSpec) for each in gc.get_objects())

    counts = []
    for wave in range(12):
        names = [f"app{wave}-{number}" for number in range(50)]
        await rm.add(apps=[app(name, f"root.{name}") for name in names])
        await tell(rm.allocations, allocations=[ask(key, name) for name in names for key in "ab"])
        await tell(rm.apps, remove=[si.RemoveApplicationRequest(applicationID=name) for name in names])
        if wave in (2, 11):
            counts.append(alive())
    assert counts[1] <= counts[0]
    assert (await http.metrics())["yunikorn_scheduler_container_allocation_attempt_total", "released"] == 1200
