import asyncio

from fairhorn_shims.kubeapi import EventRecorder, ObjectMeta, connect, resources
from tests.cluster.waiting import eventually

POD = ObjectMeta(name="pod", namespace="default", uid="1234")


def notes(proxy):
    return [request.body["note"] for request in proxy.seen("POST", "/events$") if request.status]


async def test_an_event_names_its_object_and_a_repeat_joins_its_series(api, admin, background):
    recorder = EventRecorder(api, "fairhorn")
    background(recorder.run())
    recorder.record(resources.PODS, POD, "FailedScheduling", "\N{SNOWMAN}" * 1000, warning=True)
    (event,) = await eventually(lambda: admin.events("pod"))
    assert (event["type"], event["regarding"]["uid"], event["note"]) == (
        "Warning",
        "1234",
        "\N{SNOWMAN}" * 341,
    )

    async def counted():
        return [event.get("series", {}).get("count") for event in await admin.events("pod")] == [3]

    for _ in range(2):
        recorder.record(resources.PODS, POD, "FailedScheduling", "\N{SNOWMAN}" * 1000, warning=True)
    await eventually(counted)


async def test_cluster_scoped_objects_and_long_names_get_events_too(api, admin, background):
    recorder = EventRecorder(api, "fairhorn")
    background(recorder.run())
    name = "n" * 199 + "." + "n" * 53
    recorder.record(resources.NODES, ObjectMeta(name=name, uid="1"), "Noted", "note")
    await eventually(lambda: admin.events(name))


async def test_a_flood_is_paced_and_sheds_its_own_oldest(api, proxy, background):
    recorder = EventRecorder(api, "fairhorn", per_second=10, burst=1, backlog=4)
    recorder.record(resources.PODS, POD, "Scheduled", "bound")
    for n in range(100):
        recorder.record(resources.PODS, POD, "FailedScheduling", str(n), warning=True)
    started = asyncio.get_running_loop().time()
    background(recorder.run())
    await eventually(lambda: notes(proxy) == ["bound", "97", "98", "99"])
    assert recorder.dropped == 97
    assert proxy.requests[-1].at - started >= 0.3


async def test_bound_pods_do_not_wait_behind_a_backlog_of_waiting_ones(api, proxy, background):
    recorder = EventRecorder(api, "fairhorn")
    for n in range(5000):
        recorder.record(resources.PODS, POD, "FailedScheduling", f"waits {n}", warning=True)
    for n in range(5000):
        recorder.record(resources.PODS, POD, "Scheduled", f"bound {n}")
    background(recorder.run())
    await eventually(lambda: notes(proxy)[:4] == ["waits 0", "bound 0", "waits 1", "bound 1"])
    assert recorder.dropped == 0


async def test_a_retracted_event_is_not_sent(api, proxy, background):
    recorder = EventRecorder(api, "fairhorn")
    recorder.retract(recorder.record(resources.PODS, POD, "FailedScheduling", "stale", warning=True))
    recorder.record(resources.PODS, POD, "Scheduled", "bound")
    background(recorder.run())
    await eventually(lambda: notes(proxy) == ["bound"])


async def test_a_refused_event_is_dropped(api, proxy, background):
    proxy.fail("POST", "", 403)
    recorder = EventRecorder(api, "fairhorn")
    for note in "ab":
        recorder.record(resources.PODS, POD, "Scheduled", note)
    background(recorder.run())
    await eventually(lambda: notes(proxy) == ["a", "b"])
    assert recorder.dropped == 1


async def test_events_never_go_ahead_of_other_requests(proxy, background):
    stalled = proxy.fail("GET", "", "stall")
    async with connect(proxy.kubeconfig, concurrency=1) as api:
        recorder = EventRecorder(api, "fairhorn")
        first = asyncio.create_task(api.request("GET", "/version"))
        await eventually(lambda: stalled.hits)
        recorder.record(resources.PODS, POD, "Scheduled", "note")
        running = background(recorder.run())
        later = asyncio.gather(*(api.request("GET", "/version") for _ in range(3)))
        stalled.lift()
        await asyncio.gather(first, later)
        await eventually(lambda: notes(proxy))
        running.cancel()
    assert [request.method for request in proxy.requests] == ["GET"] * 4 + ["POST"]
