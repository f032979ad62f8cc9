"""fairhorn.v1.Admin's lists and questions."""

import pytest
from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import si_pb2 as si
from fairhorn_server import limits
from tests.server.harness import app, ask, config, node, refused


@pytest.fixture
async def busy(rm):
    """Two of three asks run, and another scheduler uses the node too."""
    await rm.start(slots=3, text=config({"name": "a", "resources": {"max": {"slots": 2}}}, "b"))
    stream = rm.allocations()
    foreign = ask("theirs", "", nodeID="n1", allocationTags={"foreign": "default"})
    await stream.send(allocations=[foreign, ask("k1"), ask("k2"), ask("k3")])
    await stream.close()
    return rm


async def test_lists_show_the_books(busy):
    queues = await busy.queues()
    assert list(queues) == ["root", "root.a", "root.b"]
    assert queues["root"].max == {"slots": 3}
    assert queues["root.a"] == admin.Queue(
        partition="default", path="root.a", leaf=True, managed=True, max={"slots": 2}, allocated={"slots": 2},
        pending={"slots": 1}, running_applications=1, waiting_applications=1, allocations=2, waiting_asks=1,
    )  # fmt: skip
    (listed,) = (await busy.call("ListNodes")).nodes
    assert (listed.allocated, listed.occupied, listed.allocations) == ({"slots": 2}, {"slots": 1}, 2)
    (listed,) = (await busy.call("ListApplications")).applications
    assert (listed.id, listed.user, listed.state, listed.waiting_asks) == ("app", "ann", "Running", 1)
    assert listed.reason == admin.REASON_QUEUE_LIMIT


async def test_allocations_are_listed_by_node_or_by_application(busy, monkeypatch):
    async def listed(**fields):
        response = await busy.call("ListAllocations", **fields)
        return [
            (each.application_id, each.key, each.node_id) for each in response.allocations
        ], response.omitted

    own = [("app", "k1", "n1"), ("app", "k2", "n1")]
    assert await listed(application_id="app") == (own, 0)
    assert await listed(node_id="n1") == ([*own, ("", "theirs", "n1")], 0)
    assert "no node is named 'app'" in await refused(listed(node_id="app"), StatusCode.NOT_FOUND)
    await refused(listed(), StatusCode.INVALID_ARGUMENT)
    monkeypatch.setattr(limits, "RESPONSE_BYTES", 60)
    assert await listed(node_id="n1") == (own[:1], 2)


async def test_pages_cross_partitions_and_are_stable_under_change(rm):
    await rm.register(config(partitions=["y", "x"]))
    await rm.add(nodes=[node(name, partition=partition) for partition in "yx" for name in "dbc"])
    first = await rm.call("ListNodes", page_size=2)
    gone = node("c", partition="x", action=si.NodeInfo.DECOMISSION)
    await rm.add(nodes=[gone, node("a", partition="x")])
    seen, token = list(first.nodes), first.next_page_token
    while token:
        page = await rm.call("ListNodes", page_size=2, page_token=token)
        seen, token = [*seen, *page.nodes], page.next_page_token
    assert [each.partition + each.id for each in seen] == ["xb", "xc", "xd", "yb", "yc", "yd"]
    assert {each.partition for each in (await rm.call("ListNodes", partition="[rm]y")).nodes} == {"y"}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"page_token": "?é"}, StatusCode.INVALID_ARGUMENT),
        ({"page_token": "WzFd"}, StatusCode.INVALID_ARGUMENT),
        ({"page_size": -1}, StatusCode.INVALID_ARGUMENT),
        ({"partition": "nowhere"}, StatusCode.NOT_FOUND),
        ({"rm_id": "nobody"}, StatusCode.FAILED_PRECONDITION),
    ],
)
async def test_a_bad_list_request_is_refused(rm, fields, code):
    await rm.register()
    await refused(rm.call("ListQueues", **fields), code)


async def test_an_empty_rm_id_means_the_only_one(server, rm, connect):
    await refused(rm.call("ListQueues", rm_id=""), StatusCode.FAILED_PRECONDITION)
    await rm.register()
    assert (await rm.call("ListQueues", rm_id="")).queues
    await connect(server.grpc_address, "other").register()
    assert "'other', 'rm'" in await refused(rm.call("ListQueues", rm_id=""), StatusCode.INVALID_ARGUMENT)
    assert (await rm.admin.ListResourceManagers(admin.ListResourceManagersRequest())).rm_ids == [
        "other",
        "rm",
    ]


async def test_sums_beyond_int64_are_clamped(rm):
    most = 2**63 - 1
    await rm.register()
    await rm.add(nodes=[node("n1", most), node("n2", most)], apps=[app()])
    stream = rm.allocations()
    await stream.send(allocations=[ask(f"k{n}", slots=most) for n in range(4)])
    await stream.close()
    root = (await rm.queues())["root"]
    assert root.max == root.allocated == root.pending == {"slots": most}
    assert (await rm.call("ListApplications")).applications[0].allocated == {"slots": most}


async def test_explain_names_the_limit(busy):
    (explanation,) = (await busy.call("Explain", id="k3")).explanations
    limit = next(cause for cause in explanation.causes if cause.reason == admin.REASON_QUEUE_LIMIT)
    assert (limit.subject, limit.shortfall) == ("root.a", {"slots": 1})
    assert "'k9'" in await refused(busy.call("Explain", id="k9"), StatusCode.NOT_FOUND)


async def test_a_dry_run_answers_and_changes_nothing(rm):
    await rm.start(slots=2)
    before = await rm.queues()

    def run(count, queue="root.a"):
        return rm.call(
            "DryRun", queue=queue, user="ann", asks=[admin.DryRunAsk(resources={"slots": 1}, count=count)]
        )

    fits = await run(2)
    assert (fits.outcome, fits.node_ids) == (admin.DryRunResponse.STARTS, ["n1", "n1"])
    assert (await run(3)).outcome == admin.DryRunResponse.WAITS
    assert (await run(0, "root.nowhere")).outcome == admin.DryRunResponse.REJECTED
    for count in (-1, 2**31 - 1):
        await refused(run(count), StatusCode.INVALID_ARGUMENT)
    assert await rm.queues() == before


async def test_an_application_called_dry_run_does_not_spoil_dry_runs(rm):
    await rm.start()
    assert await rm.add(apps=[app("dry-run"), app("dry-run-2")]) == []
    answer = await rm.call(
        "DryRun", queue="root.a", user="ann", asks=[admin.DryRunAsk(resources={"slots": 1})]
    )
    assert answer.outcome == admin.DryRunResponse.STARTS
