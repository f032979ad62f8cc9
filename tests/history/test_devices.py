"""The history counts devices as limits do: parts, claims and models."""

import json

import pytest

from fairhorn_proto import si_pb2 as si
from tests.devices.terms import choice, claim, claims, group, inventory, part, wanting
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster
from tests.history.test_counting import server_on
from tests.history.test_questions import EVER, rows_of, words_of
from tests.history.test_recall import hours_spent, settled
from tests.server.harness import config
from tests.web.harness import machine, tell

DRA, AMD = "gpu.nvidia.com", "amd.com/gpu"
CORE = {"vcore": 1000}


@pytest.fixture(autouse=True)
def midnight(clock):
    clock.set(MIDNIGHT)


async def hours_by_application(cluster):
    return {
        each.id: {
            name: pytest.approx(n / HOUR) for name, n in each.resource_seconds.items() if name != "vcore"
        }
        for each in await cluster.ended()
    }


async def test_parts_count_as_parts_through_a_restart(database, clock, connect):
    queues = config({"name": "a", "properties": {"fairhorn.budget": f"{GPU}=100h"}})
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await settled(first, await cluster.register(connect(first.grpc_address), queues))
        for name, fraction in (("tenth", 0.1), ("fifth", 0.2)):
            await cluster.submit(name, tags=part(fraction)["tags"])
        await cluster.wait(HOUR)
    clock.advance(HOUR)
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address), queues)
        await settled(second, cluster)
        assert await hours_spent(cluster) == pytest.approx(0.6)
        for name in ("tenth", "fifth"):
            await cluster.remove(name)
            await cluster.wait(HOUR)
        assert [each[GPU] for each in (await hours_by_application(cluster)).values()] == [0.2, 0.6]
        assert (await cluster.stored(by=()))[0, "", "", GPU] == pytest.approx(0.8 * HOUR)
        assert not second.history._books["rm"].has_news


async def test_claims_are_counted_and_a_shared_one_once(clock, serve, connect):
    cluster = await Cluster(clock).register(connect((await serve()).grpc_address))
    devices = inventory(group("big", "d0", "d1", "d2", "d3", resource=DRA, capacity={"memory": 80}))
    await cluster.rm.add([machine("dra", {"vcore": 8000}, **devices)])
    shared = claims(claim(choice(2, resource=DRA), shared="ns/both"))
    quarter = wanting(choice(resource=DRA, parts={"big": {"memory": 20}}))
    for name, tags in (("first", shared), ("second", shared), ("quarter", quarter)):
        await cluster.submit(name, sizes=[CORE], tags=tags)
    for name, hours in (("first", 1), ("second", 2), ("quarter", 1)):
        await cluster.wait(hours * HOUR)
        await cluster.remove(name)
    assert await hours_by_application(cluster) == {"first": {DRA: 2}, "second": {DRA: 4}, "quarter": {DRA: 1}}


async def test_a_model_comes_from_the_attribute_that_is_configured(clock, serve, connect, fairhorn):
    server = await serve()
    queues = config("a", modelattributes={AMD: "card"})
    cluster = await Cluster(clock).register(connect(server.grpc_address), queues)
    await cluster.rm.add([machine("amd", {AMD: 2})])
    await cluster.submit("job", sizes=[{AMD: 2}])
    await cluster.wait(HOUR)
    labelled = si.NodeInfo(nodeID="amd", action=si.NodeInfo.UPDATE, attributes={"card": "MI300"})
    await tell(cluster.rm.nodes, nodes=[labelled])
    await cluster.wait(2 * HOUR)
    assert words_of(await fairhorn(server, "usage", "--by", "model", *EVER)) == [
        ["MODEL", AMD, "h"],
        ["(none)", "2.00"],
        ["MI300", "4.00"],
        ["(total)", "6.00"],
    ]


async def test_the_export_replays_parts_and_a_gang_that_had_several_models(
    clock, serve, connect, fairhorn, client_of, tmp_path
):
    server = await serve(http="127.0.0.1:0")
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await cluster.submit("wide", sizes=[{GPU: 4}] * 4)
    await cluster.wait(HOUR)
    await cluster.remove("wide")
    keys = await cluster.submit(
        "parts", sizes=[{GPU: 1}] * 64, tags=part(0.25)["tags"] | {"fairhorn/max-runtime": "1h"}
    )
    await cluster.wait(HOUR)
    await cluster.stop(*keys)
    await cluster.wait(60)
    (parts,) = await (await client_of(server)).get("/ws/v1/partition/default/applications/completed")
    assert parts["resourceHistory"]["resourceUsage"]["UNKNOWN"][GPU] == 16 * HOUR
    evictions = rows_of(await fairhorn(server, "history", "--evictions", "-o", "csv", *EVER))
    assert {each["resources"].split(",")[0] for each in evictions} == {f"0.25 {GPU}"}

    (tmp_path / "jobs.csv").write_text(await fairhorn(server, "history", "-o", "csv", *EVER))
    (tmp_path / "nodes.csv").write_text("node,count,gpu\nn,4,4\n")
    files = [tmp_path / "jobs.csv", "--nodes", tmp_path / "nodes.csv"]
    (run,) = json.loads(await fairhorn(None, "simulate", *files, "-o", "json"))["runs"]
    assert ([job["job"] for job in run["jobs"]], run["duration"]) == (["wide", "parts"], 2 * HOUR)
