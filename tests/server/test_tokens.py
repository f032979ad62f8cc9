"""Bearer tokens: the file, and what each kind of token may do."""

import aiohttp
import pytest
from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import si_pb2 as si
from fairhorn_server.errors import BadFile
from fairhorn_server.security.tokens import Grant, digest, read_tokens
from tests.server.harness import SERVING, ask, config, node, refused

TOKENS = (
    "# who may do what\nowner-secret write rm\nrival-secret write rival 'two words'\nviewer-secret read\n"
)
GRANTS = {
    digest("owner-secret"): Grant(True, frozenset({"rm"})),
    digest("rival-secret"): Grant(True, frozenset({"rival", "two words"})),
    digest("viewer-secret"): Grant(False),
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    return tmp_path / "tokens"


@pytest.fixture
async def server(serve, file):
    return await serve(tokens=file, http="127.0.0.1:0")


@pytest.fixture
async def owner(server, connect):
    return await connect(server.grpc_address, token="owner-secret").start()


@pytest.mark.parametrize(
    "data",
    [
        TOKENS.encode("utf-8-sig"),
        TOKENS.encode("utf-16"),
        TOKENS.replace("\n", "  \r\n\r\n").encode(),
        TOKENS.replace("\n", " # café's\n").encode("cp1252"),
        TOKENS.replace(" write ", "\tWRITE\t")
        .replace("rival '", "rival, '")
        .replace("read", "read *")
        .encode(),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(file, data):
    file.write_bytes(data)
    assert read_tokens(file) == GRANTS


@pytest.mark.parametrize(
    "line",
    [
        "hush",
        "hush write",
        "read hush",
        "hush 'read",
        "hüsh read",
        "'' read",
        "hush read ''",
        "hush read\nhush write *",
    ],
)
def test_a_bad_line_is_named_but_not_quoted(file, line):
    file.write_text(TOKENS + line, encoding="utf-8")
    with pytest.raises(BadFile, match=r"^line [56]: ") as caught:
        read_tokens(file)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("token", "code"),
    [
        (None, StatusCode.UNAUTHENTICATED),
        ("owner-secre", StatusCode.UNAUTHENTICATED),
        ("viewer-secret", StatusCode.PERMISSION_DENIED),
        ("rival-secret", StatusCode.PERMISSION_DENIED),
    ],
)
async def test_a_call_without_the_right_token_changes_nothing(server, owner, connect, token, code):
    before, stream = await owner.queues(), owner.nodes()
    await stream.sync()
    caller = connect(server.grpc_address, token=token)
    await refused(caller.register(), code)
    await refused(caller.call("UpdateConfiguration", config=config("b")), code)
    for method, request in {
        "UpdateNode": si.NodeRequest(rmID="rm", nodes=[node("n2")]),
        "UpdateApplication": si.ApplicationRequest(
            rmID="rm", remove=[si.RemoveApplicationRequest(applicationID="app")]
        ),
        "UpdateAllocation": si.AllocationRequest(rmID="rm", allocations=[ask("k")]),
    }.items():
        await refused(caller.send_once(method, request), code)
    assert len((await owner.call("ListApplications")).applications) == 1
    assert await owner.queues() == before
    assert await stream.close() == []
    assert await caller.health() == SERVING


@pytest.mark.parametrize(
    ("token", "code"), [(None, StatusCode.UNAUTHENTICATED), ("rival-secret", StatusCode.PERMISSION_DENIED)]
)
async def test_reading_needs_a_token_for_that_rm(server, owner, connect, token, code):
    caller = connect(server.grpc_address, token=token)
    for method in ("ListQueues", "ListNodes", "ListApplications", "ListAllocations", "Explain", "DryRun"):
        await refused(caller.call(method), code)
    await refused(caller.watch(queues=True).read(), code)
    assert await connect(server.grpc_address, token="viewer-secret").queues() == await owner.queues()


async def test_a_token_sees_only_its_own_rms(server, owner, connect):
    await connect(server.grpc_address, "rival", "rival-secret").register(config("theirs"))
    listed = await owner.admin.ListResourceManagers(
        admin.ListResourceManagersRequest(), metadata=owner.metadata
    )
    assert listed.rm_ids == ["rm"]
    assert [queue.path for queue in (await owner.call("ListQueues", rm_id="")).queues] == ["root", "root.a"]


async def test_removing_a_token_ends_its_open_streams(server, owner, connect, file):
    stream, watch = owner.allocations(), owner.watch(queues=True)
    await stream.sync()
    await watch.read()
    file.write_text("new-secret write *\n")
    await refused(stream.read(), StatusCode.UNAUTHENTICATED)
    await refused(watch.read(), StatusCode.UNAUTHENTICATED)
    assert await connect(server.grpc_address, token="new-secret").queues()


@pytest.mark.usefixtures("owner")
async def test_http_needs_a_token_except_for_health_and_metrics(server):
    async with aiohttp.ClientSession(f"http://{server.http_address}") as http:
        for path in ("/healthz", "/readyz", "/metrics"):
            assert (await http.get(path)).status == 200
        for token, status in (("wrong", 401), ("", 401), ("viewer-secret", 200)):
            assert (
                await http.get("/ws/v1/partitions", headers={"Authorization": f"bearer {token}"})
            ).status == status
