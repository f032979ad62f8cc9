"""What operators, clocks and neighbours do to a database that is in use."""

import pytest
from sqlalchemy import event

from fairhorn_proto import history_pb2 as wire
from fairhorn_server import StartupError
from fairhorn_server.history import service
from fairhorn_server.history.records import DAY
from fairhorn_server.history.store import Store, schema, usage
from fairhorn_server.rpc import history as history_rpc
from tests.history.clocked import MIDNIGHT
from tests.history.cluster import GPU, HOUR, Cluster, close_to
from tests.history.test_counting import server_on
from tests.server.harness import eventually


async def run(cluster, name, seconds=100):
    await cluster.submit(name, sizes=[{GPU: 1}])
    await cluster.wait(seconds)
    await cluster.remove(name)


async def names(cluster):
    return [each.id for each in await cluster.ended()]


@pytest.mark.parametrize("ahead", [HOUR, 90 * DAY])
async def test_a_predecessor_whose_clock_was_ahead_stops_no_count(database, clock, connect, ahead):
    clock.advance(ahead)
    cluster = Cluster(clock)
    async with server_on(database) as first:
        await cluster.register(connect(first.grpc_address))
        await cluster.submit("job", sizes=[{GPU: 1}])
        await cluster.wait(100)
    clock.advance(-ahead)
    async with server_on(database) as second:
        await cluster.register(connect(second.grpc_address))
        await cluster.wait(200)
        await cluster.remove("job")
        assert (await cluster.stored(by=()))[0, "", "", GPU] == pytest.approx(300)
        assert [each.resource_seconds[GPU] for each in await cluster.ended()] == pytest.approx([300])
        assert second.history.dropped_records == 0


async def test_a_cluster_whose_id_another_took_goes_on_saying_so(database, clock, serve, connect):
    ours, theirs = await serve(history=database), await serve(history=database)
    cluster = await Cluster(clock).register(connect(ours.grpc_address))
    clock.advance(10)
    await (await Cluster(clock).register(connect(theirs.grpc_address))).stored()
    for name in ("one", "two"):
        dropped = ours.history.dropped_records
        await run(cluster, name)
        assert await names(cluster) == [] and ours.history.dropped_records > dropped
    assert (ours.history.is_failing, theirs.history.is_failing) == (True, False)


async def test_a_retention_deletes_nothing_of_another_clusters(database, clock, serve, connect):
    clusters = []
    for rm_id, days in (("short", 2), ("long", 400)):
        server = await serve(history=database, history_retention=days * DAY)
        clusters.append(await Cluster(clock).register(connect(server.grpc_address, rm_id)))
    for name in ("old", "new"):
        clock.advance(10 * DAY)
        for cluster in reversed(clusters):
            await run(cluster, name)
            await cluster.stored()
    assert [await names(each) for each in clusters] == [["new"], ["old", "new"]]
    assert [(await each.stored(by=()))[0, "", "", GPU] for each in clusters] == [100, 200]


async def test_a_shorter_retention_makes_room_in_a_full_database(tmp_path, clock, serve, connect, sql):
    database, cluster = str(tmp_path / "history.db"), Cluster(clock)
    long_names = (f"{number:01000}" for number in range(100))
    async with server_on(database) as first:
        await cluster.register(connect(first.grpc_address))
        for _ in range(40):
            await run(cluster, next(long_names), 1)
    sql(database, "VACUUM")
    clock.advance(10 * DAY)
    server = await serve(history=database, history_retention=2 * DAY)
    await server.history.ask(lambda store: forbid_growth(store._database._engine))
    await cluster.register(connect(server.grpc_address))
    for _ in range(10):
        await run(cluster, next(long_names), 1)
    await cluster.stored()
    await eventually(lambda: not server.history.fault)
    assert len(await names(cluster)) == 10


def forbid_growth(engine):
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("PRAGMA max_page_count = 1"))


async def test_tables_that_were_dropped_are_made_again(database, clock, serve, connect, sql, monkeypatch):
    monkeypatch.setattr(service, "RETRY_SECONDS", (0.5,))
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await run(cluster, "lost")
    await cluster.stored()
    for table in (schema.VERSION_TABLE, *schema.metadata.tables):
        sql(database, f"DROP TABLE {table}")
    await run(cluster, "kept")
    await eventually(lambda: server.history.fault)
    await eventually(lambda: not server.history.fault)
    assert await names(cluster) == ["kept"]
    assert await cluster.stored() == close_to(cluster.recount(cluster.stays[1:]))


async def test_a_connection_that_can_only_read_is_given_up(postgres, clock, serve, connect, sql):
    database = postgres.new_database()
    Store(database).close()
    ((name,),) = sql(database, "SELECT current_database()")
    sql(database, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    server = await serve(history=database)
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await run(cluster, "job")
    assert "read-only" in await eventually(lambda: server.history.fault)
    sql(postgres.url("postgres"), f"ALTER DATABASE {name} RESET ALL")
    await eventually(lambda: not server.history.fault)
    await cluster.check_all()


async def test_a_database_must_be_able_to_spell_any_name(postgres, clock, serve, connect):
    with pytest.raises(StartupError, match="has the encoding LATIN1"):
        await serve(history=postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'"))
    server = await serve(history=postgres.new_database("TEMPLATE template0 ENCODING 'SQL_ASCII'"))
    cluster = await Cluster(clock).register(connect(server.grpc_address))
    await run(cluster, "研究\0")
    assert await names(cluster) == ["研究\ufffd"]


@pytest.mark.parametrize("step", ["HOUR", "DAY"])
async def test_a_long_report_is_read_in_parts(database, clock, serve, connect, monkeypatch, step):
    cluster = await Cluster(clock, 2).register(connect((await serve(history=database)).grpc_address))
    await cluster.churn(12, longest=16 * HOUR)
    request = wire.ListUsageRequest(by=[step, "USER"], filter={"since": MIDNIGHT + 1.5 * HOUR})
    whole = list((await cluster.history.ListUsage(request)).usage)
    monkeypatch.setattr(usage, "_ROWS_AT_ONCE", 100 if step == "HOUR" else 10)
    for most_bytes in (2**20, 100):
        monkeypatch.setattr(history_rpc, "RESPONSE_BYTES", most_bytes)
        pages = []
        while not pages or request.page_token:
            pages.append(await cluster.history.ListUsage(request))
            request.page_token = pages[-1].next_page_token
        assert len(pages) > 1 and [row for page in pages for row in page.usage] == whole
