"""The database as a stored format: its versions, its retention, and what it takes."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fairhorn_server import StartupError, limits
from fairhorn_server.history.records import DAY, Filter
from fairhorn_server.history.store import Store, schema
from fairhorn_server.history.store.database import Database
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster, close_to
from tests.server.harness import eventually


async def test_replicas_that_start_together_migrate_to_this_releases_tables(database):
    script = "import sys; from fairhorn_server.history.store import Store; Store(sys.argv[1])"
    replicas = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", script, database) for _ in range(2)
    ]
    assert [await each.wait() for each in replicas] == [0, 0]
    with closing(Database(database)) as opened, opened.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


async def test_a_history_of_version_1_opens_whole(database, clock, serve, connect, sql):
    """`done` held 2 H100 for 1.5 hours. `long` had two halves of one: one overran, one still runs."""
    if database.startswith("postgresql:"):
        sql(database, Path(__file__).with_name("version_1.postgresql.sql").read_text())
    else:
        with closing(sqlite3.connect(database)) as old:
            old.executescript(Path(__file__).with_name("version_1.sqlite.sql").read_text())
    clock.set(MIDNIGHT + DAY)
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    clock.advance(HOUR)
    done, long = await cluster.ended()
    assert (done.id, done.user, done.queue, done.outcome) == ("done", "ann", "root.a", "Completed")
    assert dict(done.resource_seconds) == {GPU: 3 * HOUR, f"{GPU}@H100": 3 * HOUR}
    assert [(each.count, each.resources[GPU]) for each in done.tasks] == [(1, 2)]
    assert (long.id, long.outcome, long.evictions) == ("long", "Unknown", 1)
    assert dict(long.resource_seconds) == {GPU: 1.75 * HOUR, f"{GPU}@H100": 1.75 * HOUR}
    (eviction,) = await cluster.evictions()
    assert (eviction.pod, eviction.rule, eviction.resources[GPU]) == ("ns/long-0", "max-runtime", 0.5)
    for by in ((), ["DAY"]):
        assert list((await cluster.stored(by, user="bob")).values()) == [1.75 * HOUR] * 2


async def test_a_later_version_is_refused_at_the_start_and_afterwards(database, clock, serve, connect, sql):
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    sql(database, "UPDATE fairhorn_version SET version_num = '99'")
    with pytest.raises(StartupError, match="history of version 99, and this release knows only up to 1"):
        await serve(history=database)
    await cluster.submit("job")
    await cluster.wait(100)
    await cluster.remove("job")
    assert "version 99" in await eventually(lambda: server.history.fault)
    assert sql(database, "SELECT count(*) FROM fairhorn_hourly_usage") == [(0,)]


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("{}/no/such.db", "unable to open"),
        ("{}", "unable to open"),
        ("{}/notes", "not a database"),
        ("mysql://ann:hunter2@/db", "starts with postgresql://"),
        ("dbname=x password=hunter2", "starts with postgresql://"),
        ("postgresql://ann:hunter2%zz@/db", "not a valid PostgreSQL URL"),
    ],
)
async def test_a_wrong_location_stops_the_start(location, cause, tmp_path, serve):
    (tmp_path / "notes").write_text("my notes " * 100)
    with pytest.raises(StartupError, match=cause) as caught:
        await serve(history=location.format(tmp_path))
    assert "hunter2" not in str(caught.value) and (tmp_path / "notes").read_text() == "my notes " * 100


async def test_any_name_is_stored_and_found(database, clock, serve, connect):
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address, rm_id="r'm%\0"))
    long = "".join(chr(0x1F300 + n * 7 % 700) for n in range(1000))
    names = ["'; DROP TABLE x; --", "a\0b", "back\\u0000\\", "%s :name ?", "007", "null", long]
    for name in names:
        await cluster.submit(name, sizes=[{"vcore": 1}])
        await cluster.wait(40)
        await cluster.stored()
        await cluster.remove(name)
    for name in names:
        (found,) = await cluster.ended(name=name)
        assert (found.id, found.resource_seconds["vcore"]) == (name.replace("\0", "\ufffd"), 40)


async def test_what_is_older_than_the_retention_goes(database, clock, serve, connect, sql):
    server = await serve(history=database, history_retention=10 * DAY)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    for name, user in (("old", "ann"), ("recent", "bob"), ("new", "bob")):
        await cluster.wait(6 * DAY)
        await cluster.submit(name, user=user, tags={"fairhorn/max-runtime": "1m"})
        await cluster.wait(100)
        await cluster.remove(name)
    assert [each.id for each in await cluster.ended()] == ["recent", "new"]
    assert [each.application_id for each in await cluster.evictions()] == ["recent", "new"]
    assert await cluster.stored() == close_to(cluster.recount(cluster.stays[1:]))
    assert {user for _, _, user, _ in await cluster.stored(["USER"])} == {"bob"}
    assert sql(database, "SELECT DISTINCT user_name FROM fairhorn_series") == [("bob",)]


async def test_memory_keeps_only_the_newest(clock, serve, connect, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_HISTORY_ROWS", 3)
    monkeypatch.setattr(limits, "MEMORY_USAGE_ROWS", 4)
    cluster = await Cluster(clock).register(connect((await serve()).grpc_address))
    for number in range(8):
        await cluster.submit(f"job{number}", sizes=[{"vcore": 1}])
        await cluster.wait(HOUR)
        await cluster.remove(f"job{number}")
    assert [each.id for each in await cluster.ended()] == ["job5", "job6", "job7"]
    assert await cluster.stored() == close_to(dict(sorted(cluster.recount().items())[-4:]))


async def test_a_period_and_its_hours_can_be_read_by_queue_before_anything_registers(
    database, clock, serve, connect
):
    cluster = await Cluster(clock).register(connect((await serve(history=database)).grpc_address))
    await cluster.submit("job", "root.b.x", sizes=[{GPU: 2}])
    await cluster.wait(2000 + 2 * DAY + HOUR)
    await cluster.stored()
    with closing(Store(database)) as store:
        march = Filter(rm="rm", since=MIDNIGHT, until=MIDNIGHT + 31 * DAY)
        (spent,) = store.usage(march, ["queue"], resource=GPU)
        assert (spent.queue, spent.seconds) == ("root.b.x", pytest.approx(2 * 49 * HOUR))
        assert [each.seconds for each in store.usage(march, ["queue"], HOUR, GPU)] == pytest.approx(
            [2 * HOUR] * 49
        )


def test_a_server_loads_no_database_library_until_it_needs_one():
    script = """
import asyncio, sys, fairhorn_server as server
async def main():
    async with server.running(server.Settings(grpc="127.0.0.1:0", http="127.0.0.1:0")):
        pass
asyncio.run(main())
assert not {"sqlalchemy", "alembic", "psycopg"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
