"""Admin, the watch, REST, the page, the metrics and the history say the same."""

import pytest

from fairhorn_proto import admin_pb2 as admin
from fairhorn_server.web.records import recorder
from tests.server.harness import app, ask, config, eventually, node, resource
from tests.server.test_watch import Mirror
from tests.web.harness import PARTITION, machine, tell


@pytest.fixture(autouse=True)
def frequent_samples(monkeypatch):
    monkeypatch.setattr(recorder, "_SAMPLE_SECONDS", 0.05)


async def page_queues(http):
    return {queue["path"]: queue for queue in (await http.get("/page/queues"))["queues"]}


async def test_a_gang_that_has_some_of_its_placeholders_is_not_running(rm, http):
    await rm.start(slots=4)
    await rm.add(apps=[app("gang", placeholderAsk=resource(slots=2))])
    await tell(
        rm.allocations,
        allocations=[ask("k"), ask("p", "gang", placeholder=True, taskGroupName="g", nodeID="n1")],
    )
    rest = await http.get(f"{PARTITION}/queue/root.a")
    assert rest["allocatingAcceptedApps"] == ["gang"]
    assert (await rm.queues())["root.a"].starting_applications == 1
    (usage,) = await http.get(f"{PARTITION}/usage/users")

    async def sampled():
        return [each["totalContainers"] for each in await http.get("/ws/v1/history/containers")][-1:] == ["2"]

    await eventually(sampled)
    running = {
        "admin": (await rm.queues())["root.a"].running_applications,
        "queue": rest["runningApps"],
        "partition": (await http.get("/ws/v1/partitions"))[0]["applications"]["Running"],
        "usage": len(usage["queues"]["runningApplications"]),
        "page": (await page_queues(http))["root.a"]["running"],
        "metrics": (await http.metrics())["yunikorn_queue_app", "root.a", "running"],
        "history": int((await http.get("/ws/v1/history/apps"))[-1]["totalApplications"]),
    }
    assert running == dict.fromkeys(running, 1)


async def test_foreign_work_is_not_among_a_nodes_allocations(rm, http):
    await rm.start(slots=4)
    theirs = [ask(key, "", nodeID="n1", allocationTags={"foreign": "default"}) for key in "xy"]
    await tell(rm.allocations, allocations=[ask("k"), *theirs])
    allocations = {
        "admin": (await rm.call("ListNodes")).nodes[0].allocations,
        "rest": len((await http.get(f"{PARTITION}/node/n1"))["allocations"]),
        "partition": (await http.get("/ws/v1/partitions"))[0]["totalContainers"],
        "page": (await http.get("/page/nodes"))["nodes"][0]["allocations"],
    }
    assert allocations == dict.fromkeys(allocations, 1)


async def test_a_cordoned_node_shows_as_such(rm, http):
    await rm.register()
    cordon = '[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]'
    taints = {"cordoned": cordon, "tainted": '[{"key": "gpu", "effect": "NoSchedule"}]'}
    await rm.add([machine(name, {"slots": 1}, **{"fairhorn/taints": text}) for name, text in taints.items()])
    assert [each.cordoned for each in (await rm.call("ListNodes")).nodes] == [True, False]
    assert [each["schedulable"] for each in await http.get(f"{PARTITION}/nodes")] == [False, True]


async def test_a_leaf_is_a_queue_that_takes_applications(rm, http):
    await rm.register(config({"name": "shrinks", "queues": [{"name": "old"}]}))
    await rm.add(apps=[app(queue="root.shrinks.old")])
    await rm.call("UpdateConfiguration", config=config("shrinks", {"name": "empty", "parent": True}))
    for path, leaf in (("root.shrinks", True), ("root.empty", False)):
        assert (await rm.queues())[path].leaf is leaf
        assert (await http.get(f"{PARTITION}/queue/{path}"))["isLeaf"] is leaf
        assert (await page_queues(http))[path]["leaf"] is leaf


async def test_every_list_gives_an_ask_the_same_reason(rm, http):
    """The quota has room for either alone, and the nodes for neither."""
    await rm.register(config({"name": "a", "resources": {"max": {"slots": 3}}}))
    await rm.add([node("n1", 1)], [app("first"), app("second")])
    await tell(rm.allocations, allocations=[ask("k1", "first", 2), ask("k2", "second", 2)])
    mirror = Mirror(rm.watch(waiting=True))
    (watched,) = await mirror.catch_up()
    assert len(watched.waiting) == 2
    listed = {each.id: each.reason for each in (await rm.call("ListApplications")).applications}
    rows = {each["id"]: each["why"] for each in (await http.get("/page/applications"))["applications"]}
    metrics = await http.metrics()
    for asks in watched.waiting:
        name = admin.Reason.Name(asks.reason).removeprefix("REASON_")
        (request,) = (await http.get(f"{PARTITION}/application/{asks.application_id}"))["requests"]
        assert listed[asks.application_id] == asks.reason
        assert request["allocationLog"][0]["message"] == asks.message
        assert rows[asks.application_id]["reason"] == name
        assert metrics["fairhorn_waiting_asks", name.lower()] == list(listed.values()).count(asks.reason)
