"""Admin.OverrideApplication, and what the resource manager hears of it."""

from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from tests.server.harness import PATIENCE, app, ask, config, node, placed, refused


async def override(rm, name="app", **fields):
    request = admin.OverrideRequest(id=name, **fields)
    response = await rm.admin.OverrideApplication(request, metadata=rm.metadata, timeout=PATIENCE)
    return response.applications[0]


async def test_the_resource_manager_is_given_what_to_replay(serve, connect):
    rm = await connect((await serve()).grpc_address).start(text=config("a", "b"))
    apps = rm.apps()
    await apps.sync()
    await override(rm, held=True, priority=0)
    moved = await override(rm, queue="B")
    assert (moved.queue, moved.override) == ("root.b", admin.Override(held=True, priority=0, queue="root.b"))
    update = (await apps.sync())[-1].updated[-1]
    tag, _, value = update.message.partition("=")
    assert (update.state, tag) == ("New", "fairhorn/override")

    await rm.register(config("a", "b"))
    await rm.add([node("n1")], [app(tags={tag: value})])
    asks = rm.allocations()
    assert placed(await asks.exchange(allocations=[ask("k")])) == []
    (answer,) = (await rm.call("Explain", id="k")).explanations
    assert (answer.queue, answer.override) == ("root.b", moved.override)
    assert answer.causes[0].reason == admin.REASON_HELD
    released = await override(rm, held=False, own_priority=True)
    assert released.override == admin.Override(queue="root.b")
    assert placed([await asks.read()]) == ["k"]


async def test_a_bad_request_is_refused_and_harms_nothing(serve, connect):
    rm = await connect((await serve()).grpc_address).register(config(partitions=("default", "spare")))
    await rm.add(apps=[app(), app(partitionName="spare"), app("solo")])
    assert "give held" in await refused(override(rm, "solo"), StatusCode.INVALID_ARGUMENT)
    assert "default, spare" in await refused(override(rm, held=True), StatusCode.INVALID_ARGUMENT)
    assert "'none'" in await refused(override(rm, "none", held=True), StatusCode.NOT_FOUND)
    for queue in ("typo", "root", "x" * 100_000):
        await refused(override(rm, "solo", held=True, queue=queue), StatusCode.FAILED_PRECONDITION)
    await override(rm, partition="spare", held=True)
    listed = (await rm.call("ListApplications")).applications
    assert [each.partition for each in listed if each.override.held] == ["spare"]
    (reason,) = await rm.add(apps=[app("odd", tags={"fairhorn/override": '{"held": "yes"}'})])
    assert "fairhorn/override" in reason


async def test_it_takes_a_write_token(serve, connect, tmp_path):
    (tmp_path / "tokens").write_text("operator write rm\nuser read rm\n")
    address = (await serve(tokens=tmp_path / "tokens")).grpc_address
    operator = await connect(address, "rm", "operator").start()
    await refused(override(connect(address, "rm", "user"), priority=9), StatusCode.PERMISSION_DENIED)
    assert (await override(operator, priority=9)).override.priority == 9
