"""Stored use against a recount, through all that can befall a server or its database."""

import asyncio
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from fairhorn_server import Settings, limits, running
from fairhorn_server.history import service
from fairhorn_server.history.records import HistoryError
from fairhorn_server.history.store import Store
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster, close_to
from tests.server.harness import Process, ask, eventually


def server_on(database):
    return running(Settings(grpc="127.0.0.1:0", history=database))


def end_some_unseen(cluster):
    """Returns the applications that ended whole."""
    gone = sorted(cluster.live)[:2]
    cluster.vanish(*[key for name in gone for key in cluster.keys_of(name)], *list(cluster.tasks)[-1:])
    cluster.live -= set(gone)
    return gone


async def test_use_equals_a_recount_across_registrations_and_a_failover(database, clock, connect):
    cluster = Cluster(clock, 1)
    async with server_on(database) as first:
        await cluster.register(connect(first.grpc_address))
        await cluster.churn(25)
        for _ in range(2):
            await cluster.register(connect(first.grpc_address))
        await cluster.churn(15)
        await cluster.wait(50)
    unseen = end_some_unseen(cluster)
    clock.advance(2 * HOUR)
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address))
        await cluster.churn(20)
        await cluster.wait(30 * HOUR)
        await cluster.check_all()
        assert [each.id for each in await cluster.ended() if each.outcome == "Unknown"] == unseen
        assert cluster.evicted and len(cluster.apps) > 20

        # Whole days come from another table than the hours around them.
        since, total = MIDNIGHT - HOUR, Counter()
        for (hour, queue, user, name), seconds in cluster.recount().items():
            if since <= hour < MIDNIGHT + 26 * HOUR and queue.startswith("root.b.") and user == "ann":
                total[0, "", "", name] += seconds
        wanted = {"since": since + 1, "until": MIDNIGHT + 25.5 * HOUR, "queue": "root.b", "user": "ann"}
        assert total and await cluster.stored(by=(), **wanted) == close_to(total)


async def test_memory_counts_the_same(clock, serve, connect):
    server = await serve()
    cluster = await Cluster(clock, 3).register(connect(server.grpc_address))
    await cluster.churn(20)
    await cluster.register(connect(server.grpc_address))
    await cluster.churn(20)
    await cluster.wait(600)
    await cluster.check_all()


async def test_a_replay_starts_no_task_and_keeps_the_first_times(clock, serve, connect):
    server = await serve()
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await cluster.submit("full", sizes=[{GPU: 4}] * 4)
    submitted = clock.now()
    await cluster.submit("job", sizes=[{GPU: 1}] * 3)
    await cluster.wait(10)
    await cluster.register(connect(server.grpc_address))
    await cluster.wait(10)
    await cluster.remove("full")
    await cluster.send()
    for _ in range(2):
        await cluster.wait(100)
        await cluster.register(connect(server.grpc_address))
    await cluster.remove("job")
    (job,) = await cluster.ended(name="job")
    assert (job.submitted_at, job.wait_seconds, job.ended_at) == (submitted, 20, submitted + 220)
    assert (sum(each.count for each in job.tasks), job.resource_seconds[GPU]) == (3, pytest.approx(600))


async def test_a_deposed_server_that_lives_on_adds_nothing(database, clock, serve, connect):
    old, new = await serve(history=database), await serve(history=database)
    cluster = await Cluster(clock).register(connect(old.grpc_address))
    stale = Cluster(clock)
    stale.history = cluster.history
    await cluster.submit("job", sizes=[{GPU: 2}] * 3)
    await cluster.wait(100)
    await cluster.register(connect(new.grpc_address))
    clock.advance(3)
    await stale.stored()  # it writes once more, for a time that the new one counts too
    await cluster.wait(100)
    await cluster.stored()
    await cluster.remove("job")
    clock.advance(500)
    await stale.stored()
    await cluster.check_all()
    assert old.history.dropped_records > 0


async def test_a_batch_whose_commit_went_unanswered_counts_once(database, clock, serve, connect, monkeypatch):
    write, answered = Store.write, set()

    def lose_the_first_answer(store, batch):
        write(store, batch)
        if batch.sequence not in answered:
            answered.add(batch.sequence)
            raise HistoryError("the connection broke")

    server = await serve(history=database)
    cluster = await Cluster(clock, 4).register(connect(server.grpc_address))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", lose_the_first_answer)
        await cluster.churn(10)
        await eventually(lambda: len(answered) > 1)
    await eventually(lambda: not server.history.fault)
    await cluster.check_all()


async def test_a_kill_loses_at_most_the_last_minute_of_what_has_since_ended(
    database, clock, stack, serve, connect, sql
):
    command = ["-m", "tests.history.clocked", clock.path, "serve", "--grpc", "127.0.0.1:0", "--http", "off"]
    process = Process(
        await asyncio.create_subprocess_exec(
            sys.executable, *command, "--history", database, stderr=asyncio.subprocess.PIPE
        )
    )
    stack.push_async_callback(process.kill)
    cluster = await Cluster(clock, 5).register(connect((await process.logged("serving"))["grpc"]))
    newest = "SELECT coalesce(max(counted_until), 0) FROM fairhorn_registrations"
    for _ in range(25):
        await cluster.churn(1, longest=15)
        # Virtual time must not outrun the writer. Nothing here asks the server to write.
        await eventually(lambda: sql(database, newest)[0][0] > clock.now() - 45 or not cluster.stays)
    await cluster.wait(15)
    burst, name = cluster.rm.allocations(), min(cluster.live)
    await burst.send(allocations=[ask(f"burst{n}", name) for n in range(20_000)])
    await process.kill()
    killed_at = clock.now()

    clock.advance(20)
    end_some_unseen(cluster)
    clock.advance(20)
    safe = [replace(stay, end=max(stay.start, min(stay.end, killed_at - 60))) for stay in cluster.stays]
    await cluster.register(connect((await serve(history=database)).grpc_address))
    await cluster.churn(5)
    least, most = cluster.recount(safe + cluster.all_stays()[len(safe) :]), cluster.recount()
    stored = await cluster.stored()
    assert stored.keys() <= most.keys() and sum(stored.values()) < sum(most.values())
    for key, seconds in most.items():
        assert least[key] * (1 - 1e-6) <= stored.get(key, 0) <= seconds * (1 + 1e-6), key


async def test_nothing_waits_for_a_stopped_database_and_nothing_is_lost(
    postgres, clock, serve, connect, client_of, fairhorn
):
    server = await serve(history=postgres.new_database(), http="127.0.0.1:0")
    http = await client_of(server)
    cluster = await Cluster(clock, 6).register(connect(server.grpc_address))
    await cluster.churn(10)
    with postgres.stopped():
        stopped_at, starts = clock.now(), cluster.starts.total()
        await cluster.churn(10)
        await cluster.register(connect(server.grpc_address))
        await cluster.churn(10)
        assert clock.now() > stopped_at + 60 and cluster.starts.total() > starts
        await eventually(lambda: server.history.fault)
        metrics = await http.metrics()
        assert metrics["fairhorn_history_failing",] == 1 and metrics["fairhorn_history_waiting_records",] > 0
        complaint = await fairhorn(server, "usage", status=1)
        assert complaint.startswith("fairhorn: the history cannot be read") and "hunter2" not in complaint
        assert min(cluster.live) in await fairhorn(server, "explain", min(cluster.live))
    await eventually(lambda: not server.history.fault)
    await cluster.check_all()
    metrics = await http.metrics()
    assert metrics["fairhorn_history_failing",] == metrics["fairhorn_history_dropped_records_total",] == 0
    counted = Counter()
    for (_, queue, _, name), seconds in cluster.recount().items():
        counted["fairhorn_resource_seconds_total", queue, name] += seconds
    assert {key: n for key, n in metrics.items() if key[0] == "fairhorn_resource_seconds_total"} == close_to(
        counted
    )


async def test_a_full_buffer_drops_applications_before_usage(postgres, clock, serve, connect, monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_BUFFER_RECORDS", 10)
    database = postgres.new_database()
    with postgres.stopped():  # from before the start
        server = await serve(history=database)
        cluster = await Cluster(clock).register(connect(server.grpc_address))
        for number in range(25):
            await cluster.submit(f"job{number}")
            await cluster.wait(10)
            await cluster.remove(f"job{number}")
        assert server.history.waiting_records <= 11
    await eventually(lambda: not server.history.fault)
    assert 5 < len(await cluster.ended()) == 25 - server.history.dropped_records <= 10
    assert await cluster.stored() == close_to(cluster.recount())


async def test_a_database_that_hangs_is_a_fault_too(tmp_path, clock, serve, connect, monkeypatch):
    monkeypatch.setattr(service, "SLOW_WRITE_SECONDS", 0.1)
    server = await serve(history=str(tmp_path / "history.db"))
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    with closing(sqlite3.connect(tmp_path / "history.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        await cluster.churn(5)
        assert "slow" in await eventually(lambda: server.history.fault)
        await cluster.churn(5)
        monkeypatch.setattr(service, "SLOW_WRITE_SECONDS", 30)
    await eventually(lambda: not server.history.fault)
    await cluster.check_all()


async def test_with_nothing_running_nothing_is_written(tmp_path, clock, serve, connect, sql):
    database = str(tmp_path / "history.db")
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await cluster.submit("job")
    await cluster.wait(400)
    await cluster.remove("job")
    await cluster.stored()
    written = sql(database, "SELECT * FROM fairhorn_registrations")
    await cluster.wait(HOUR)
    await cluster.stored()
    assert sql(database, "SELECT * FROM fairhorn_registrations") == written
    assert server.history._due_at == float("inf")
