"""Budgets and past shares on a real server: what is shown of them, and their return from the history."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from playwright.async_api import expect

from fairhorn_proto import admin_pb2 as admin
from fairhorn_server.history import recall
from fairhorn_server.rpc import watch
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster
from tests.history.test_counting import server_on
from tests.server.harness import config, eventually
from tests.web.browser import browser, visit  # noqa: F401

BUDGET = {"fairhorn.budget": f"{GPU}=10h", "fairhorn.budget.period": "day"}
LEAVES = [{"name": "x"}, {"name": "y"}]
BUDGETED = config({"name": "a"}, {"name": "b", "properties": BUDGET, "queues": LEAVES})
UNBUDGETED = config({"name": "a"}, {"name": "b", "queues": LEAVES})
DECAYED = config({"name": "b", "properties": {"fairhorn.share.halflife": "168h"}, "queues": LEAVES})


@pytest.fixture(autouse=True)
def morning(clock):
    clock.set(MIDNIGHT + HOUR)


async def settled(server, cluster):
    """Until all past use has been read, and the decisions that follow have arrived."""
    (recaller,) = [each for each in server.registry.observers if isinstance(each, recall.Recaller)]
    await eventually(lambda: all(each._task.done() for each in recaller._readings.values()))
    await cluster.wait(0)


async def hours_spent(cluster):
    queues = (await cluster.rm.call("ListQueues")).queues
    return next(each.budget.spent[GPU] / HOUR for each in queues if each.HasField("budget"))


async def spend(server, cluster, hours):
    await settled(server, cluster)
    await cluster.submit("spender", "root.b.x", sizes=[{GPU: 4}])
    await cluster.wait(hours / 4 * HOUR)


async def test_a_spent_budget_stays_spent_after_a_restart(database, clock, connect):
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await spend(first, await cluster.register(connect(first.grpc_address), BUDGETED), 12)
        await cluster.remove("spender")
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address), BUDGETED)
        await cluster.submit("held", "root.b.y")
        await settled(second, cluster)
        assert (cluster.starts["held"], await hours_spent(cluster)) == (0, 12)
        await cluster.wait(20 * HOUR)
        await cluster.wait(0)
        assert cluster.starts["held"] == 1


async def test_what_ran_through_a_failover_is_counted_once_with_the_gap(database, clock, connect):
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await spend(first, await cluster.register(connect(first.grpc_address), BUDGETED), 4)
    clock.advance(2 * HOUR)
    async with server_on(database) as second:
        for hours in (12, 16):
            await cluster.register(connect(second.grpc_address), BUDGETED)
            await cluster.submit(f"held{hours}", "root.b.y")
            await settled(second, cluster)
            assert (cluster.starts.total(), await hours_spent(cluster)) == (1, hours)
            await cluster.wait(HOUR)


async def test_a_new_budget_counts_the_period_so_far_and_warns_of_memory(clock, serve, connect):
    server = await serve()
    cluster = await Cluster(clock).register(connect(server.grpc_address), UNBUDGETED)
    await spend(server, cluster, 12)
    (warning,) = (await cluster.rm.call("UpdateConfiguration", config=BUDGETED)).warnings
    assert "queue root.b has a budget or a half-life, but no lasting history is kept" in warning
    await cluster.submit("held", "root.b.y")
    await settled(server, cluster)
    assert (cluster.starts["held"], await hours_spent(cluster)) == (0, 12)


async def test_a_budget_comes_back_when_its_database_does(postgres, clock, serve, connect):
    database, cluster = postgres.new_database(), Cluster(clock)
    async with server_on(database) as first:
        await spend(first, await cluster.register(connect(first.grpc_address), BUDGETED), 12)
        await cluster.remove("spender")
    with postgres.stopped():
        second = await serve(history=database)
        await cluster.register(connect(second.grpc_address), BUDGETED)
        await cluster.submit("lucky", "root.b.y")
        await cluster.wait(HOUR)
        assert (cluster.starts["lucky"], await hours_spent(cluster)) == (1, 1)
    await settled(second, cluster)
    assert await hours_spent(cluster) == 13


async def test_a_new_registration_keeps_what_was_spent_while_the_database_is_away(
    postgres, clock, serve, connect
):
    server = await serve(history=postgres.new_database())
    cluster = await Cluster(clock).register(connect(server.grpc_address), BUDGETED)
    await spend(server, cluster, 4)
    with postgres.stopped():
        clock.advance(2 * HOUR)
        await cluster.register(cluster.rm, BUDGETED)
        await eventually(lambda: server.history.fault)
        await cluster.submit("held", "root.b.y")
        await cluster.wait(HOUR)
        assert (cluster.starts["held"], await hours_spent(cluster)) == (0, 16)
    await settled(server, cluster)
    assert await hours_spent(cluster) == 16


async def test_a_budget_goes_by_path_and_starts_afresh_with_the_month(database, clock, connect):
    def monthly(leaf):
        properties = {"fairhorn.budget": f"{GPU}=10h"}
        return config({"name": "b", "properties": properties, "queues": [{"name": leaf}]})

    clock.set(MIDNIGHT - 2 * HOUR)
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await spend(first, await cluster.register(connect(first.grpc_address), monthly("x")), 14)
        await cluster.remove("spender")
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address), monthly("renamed"))
        await settled(second, cluster)
        assert await hours_spent(cluster) == 6


async def test_a_database_that_hangs_holds_up_only_budgeted_work_and_not_for_long(
    tmp_path, clock, serve, connect, monkeypatch
):
    monkeypatch.setattr(recall, "HOLD_SECONDS", 60)
    server = await serve(history=str(tmp_path / "history.db"))
    with closing(sqlite3.connect(tmp_path / "history.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        cluster = await Cluster(clock).register(connect(server.grpc_address), BUDGETED)
        await cluster.submit("budgeted", "root.b.x")
        await cluster.submit("free", "root.a")
        assert cluster.starts == {"free": 1}
        (answer,) = (await cluster.rm.call("Explain", id="budgeted")).explanations
        assert "is being read from the history" in answer.summary

        monkeypatch.setattr(recall, "HOLD_SECONDS", 0.05)
        await cluster.register(connect(server.grpc_address), BUDGETED)
        while not cluster.starts["budgeted"]:
            await cluster.wait(0)
        assert not server.history.fault  # the write still hangs


async def test_past_shares_come_back(database, clock, connect):
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await cluster.register(connect(first.grpc_address), DECAYED)
        await cluster.submit("early", "root.b.x", sizes=[{GPU: 4}] * 4)
        await cluster.wait(168 * HOUR)
        await cluster.remove("early")
    clock.advance(168 * HOUR)
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address), DECAYED)
        await settled(second, cluster)
        for name in ("plug", "x", "y"):
            await cluster.submit(name, f"root.b.{name.replace('plug', 'x')}", sizes=[{GPU: 1}] * 16)
        await cluster.remove("plug")
        assert (cluster.starts["x"], cluster.starts["y"]) == (4, 12)  # x has a mean of 4


async def test_queues_the_page_and_the_watch_show_spent_promised_and_left(
    clock,
    serve,
    connect,
    fairhorn,
    visit,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setattr(watch, "_BUDGET_SECONDS", 0.05)
    server = await serve(http="127.0.0.1:0")
    cluster = await Cluster(clock).register(connect(server.grpc_address), BUDGETED)
    await settled(server, cluster)
    await cluster.submit("job", "root.b.x", sizes=[{GPU: 4}], tags={"fairhorn/max-runtime": "2h"})
    updates = cluster.rm.admin.Watch(admin.WatchRequest(queues=True))
    await updates.read()
    clock.advance(HOUR * 3 / 8)
    (changed,) = (await asyncio.wait_for(updates.read(), 10)).queues
    updates.cancel()
    assert (changed.path, changed.budget.spent[GPU]) == ("root.b", 1.5 * HOUR)

    (row,) = [line for line in (await fairhorn(server, "queues")).splitlines() if "a day" in line]
    assert row.split() == ["root.b", GPU, "10h", "a", "day", "1.5h", "6.5h", "2h", "2025-03-02"]
    budgets = [each["budget"] for each in json.loads(await fairhorn(server, "queues", "-o", "json"))]
    assert [each["left"] for each in budgets if each] == [{GPU: 2 * HOUR}]
    page = await visit(server.http_address)
    await expect(page.locator("#queues .budget")).to_have_text(
        "GPU budget of 10 h a day: 1.5 h spent, 6.5 h promised, 2 h left until 2025-03-02"
    )
