"""The rules of si.v1's streams, on real channels."""

import asyncio
import getpass
import grp
import os

import pytest
from grpc import StatusCode

from fairhorn_contract import bounds
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler.scheduler import Scheduler
from fairhorn_server import limits
from fairhorn_server.driver.observer import Observer
from tests.server.harness import (
    NOT_SERVING,
    SERVING,
    app,
    ask,
    config,
    node,
    placed,
    refused,
    release,
)


async def test_a_half_closed_stream_gets_all_its_placements_and_ends_ok(rm):
    await rm.start(slots=5000)
    stream = rm.allocations()
    await stream.send(allocations=[ask(f"k{n}") for n in range(5001)])
    assert placed(await stream.close()) == [f"k{n}" for n in range(5000)]
    assert await stream.call.code() is StatusCode.OK


async def test_a_stream_without_requests_ends_ok(rm):
    assert await rm.nodes().close() == []


async def test_every_open_stream_gets_the_responses_but_only_its_own_barriers(rm):
    await rm.start(slots=2)
    own, debugging = rm.allocations(), rm.allocations()
    assert await own.sync() == await debugging.sync() == []
    await debugging.send(allocations=[ask("k1")])
    await debugging.send()
    assert [placed([response]) for response in await debugging.close()] == [["k1"], []]
    assert [placed([response]) for response in await own.close()] == [["k1"]]


async def test_responses_wait_in_order_for_the_next_stream(rm):
    await rm.start(slots=0)
    first = rm.allocations()
    await first.send(allocations=[ask("k1")])
    assert await first.close() == []
    await rm.add(nodes=[node("n2")])
    await rm.add(nodes=[node("n2", action=si.NodeInfo.DECOMISSION)])
    (response,) = await rm.allocations().sync()
    assert placed([response]) == ["k1"]
    assert [(r.allocationKey, r.partitionName) for r in response.released] == [("k1", "[rm]default")]
    updates = [update for response in await rm.apps().sync() for update in response.updated]
    assert [update.state for update in updates] == ["Accepted", "Running", "Completing"]


async def test_a_placement_after_a_release_starts_a_new_response(rm):
    await rm.start()
    stream = rm.allocations()
    await stream.send(allocations=[ask("k")])
    await stream.placements(1)
    await stream.send(allocations=[ask("next")], release=[release("k")])
    responses = await stream.close()
    assert [(len(r.released), placed([r])) for r in responses] == [(1, []), (0, ["next"])]


async def test_a_large_request_is_applied_whole_before_any_of_it_is_scheduled(rm):
    await rm.start()
    stream = rm.allocations()
    await stream.send(allocations=[*(ask(f"k{n}") for n in range(3500)), ask("urgent", priority=9)])
    assert placed(await stream.close()) == ["urgent"]


async def test_a_timer_fires_with_no_request_to_prompt_it(rm):
    await rm.start()
    stream = rm.allocations()
    await stream.send(allocations=[ask("k", allocationTags={"fairhorn/max-runtime": "100ms"})])
    while not (response := await stream.read()).released:
        pass
    assert response.released[0].terminationType == si.TIMEOUT


async def test_registering_again_wipes_the_state_and_aborts_older_streams(rm):
    await rm.start()
    streams = [rm.nodes(), rm.apps(), rm.allocations()]
    for stream in streams:
        await stream.sync()
    await rm.register()
    for stream in streams:
        assert "registered again" in await refused(stream.read(), StatusCode.ABORTED)
    assert await rm.add(nodes=[node("n1")], apps=[app()]) == []


async def test_a_refused_registration_changes_nothing(rm):
    await rm.start()
    stream = rm.allocations()
    await stream.sync()
    bad = "partitions:\n- name: default\n  queues:\n  - name: root\n    queues:\n    - name: 'no good'\n"
    assert "line 6" in await refused(rm.register(bad), StatusCode.INVALID_ARGUMENT)
    await stream.send(allocations=[ask("k")])
    assert placed(await stream.close()) == ["k"]


async def test_a_thousand_problems_still_fit_a_status(rm):
    details = await refused(
        rm.register(config(*(f"größe {n}" for n in range(1000)))), StatusCode.INVALID_ARGUMENT
    )
    assert "größe 0" in details


async def test_an_unknown_or_missing_rm_id_is_refused(server, connect):
    stream = connect(server.grpc_address, "stranger").nodes()
    await stream.send(nodes=[node("n1")])
    assert "'stranger'" in await refused(stream.read(), StatusCode.FAILED_PRECONDITION)
    await refused(connect(server.grpc_address, "").register(), StatusCode.INVALID_ARGUMENT)


async def test_resource_managers_cannot_see_or_touch_each_other(server, connect):
    one = await connect(server.grpc_address, "one").start()
    two = await connect(server.grpc_address, "two").start()
    bystander, stream = two.allocations(), one.allocations()
    await bystander.sync()
    await stream.send(
        allocations=[ask("mine", partitionName="[one]default"), ask("theirs", partitionName="[two]default")]
    )
    await stream.send(rmID="two", allocations=[ask("smuggled")])
    responses = []
    assert "belongs to" in await refused(stream.rest(responses), StatusCode.INVALID_ARGUMENT)
    assert placed(responses) == ["mine"]
    (rejection,) = [item for response in responses for item in response.rejectedAllocations]
    assert rejection.allocationKey == "theirs" and "[two]default" in rejection.reason
    await one.register()
    assert await bystander.close() == []
    assert (await two.queues())["root"].max == {"slots": 1}


async def test_a_bad_item_is_rejected_alone(rm):
    await rm.start()
    (response,) = await rm.nodes().exchange(
        nodes=[node("n1"), node("n2"), node("n3", action=0), node("n4", -1)]
    )
    assert [item.nodeID for item in response.accepted] == ["n2"]
    assert [item.nodeID for item in response.rejected if item.nodeID in item.reason] == ["n1", "n3", "n4"]
    stream = rm.allocations()
    await stream.send(
        allocations=[ask("a", "nobody"), ask("b"), ask("c", slots=0), ask("d", taskGroupName="g" * 70_000)]
    )
    responses = await stream.close()
    assert placed(responses) == ["b"]
    assert [item.allocationKey for r in responses for item in r.rejectedAllocations] == ["a", "c", "d"]


async def test_responses_stay_under_the_default_message_size(rm):
    await rm.start(slots=6000)
    stream = rm.allocations()
    keys = [f"{n:01000}" for n in range(6000)]
    await stream.send(allocations=[ask("x" * 5 * limits.MIB), *map(ask, keys)])
    responses = await stream.close()
    assert placed(responses) == keys
    assert "characters" in responses[0].rejectedAllocations[0].reason


async def test_a_request_that_is_too_large_or_is_no_message_is_refused(rm):
    await rm.start()
    for method in ("RegisterResourceManager", "UpdateAllocation"):
        call = rm.channel.unary_unary(f"/si.v1.Scheduler/{method}")
        await refused(call(b"\xff\xff"), StatusCode.INVALID_ARGUMENT)
        await refused(call(bytes(limits.REQUEST_BYTES + 1)), StatusCode.RESOURCE_EXHAUSTED)


@pytest.mark.parametrize("limit", ["STREAMS", "STREAMS_PER_KIND"])
async def test_streams_are_limited_until_one_ends(rm, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    await rm.register()
    first = rm.nodes()
    await first.sync()
    await refused(rm.send_once("UpdateNode", si.NodeRequest(rmID="rm")), StatusCode.RESOURCE_EXHAUSTED)
    await first.close()
    assert await rm.nodes().sync() == []


async def test_resource_managers_are_limited_but_may_register_again(server, rm, connect, monkeypatch):
    monkeypatch.setattr(limits, "RESOURCE_MANAGERS", 1)
    await rm.register()
    await refused(connect(server.grpc_address, "other").register(), StatusCode.RESOURCE_EXHAUSTED)
    await rm.register()


async def test_a_full_partition_rejects_more_until_something_leaves(rm, monkeypatch):
    for limit in ("MAX_NODES", "MAX_APPLICATIONS", "MAX_ASKS"):
        monkeypatch.setattr(bounds, limit, 1)
    await rm.start()
    reasons = await rm.add(nodes=[node("n2")], apps=[app("second")])
    stream = rm.allocations()
    responses = await stream.exchange(allocations=[ask("a"), ask("b")])
    reasons += [item.reason for response in responses for item in response.rejectedAllocations]
    assert ["which is the limit" in reason for reason in reasons] == [True] * 3
    await stream.exchange(release=[release("a")])
    assert placed(await stream.exchange(allocations=[ask("b")])) == ["b"]


async def test_the_os_resolver_gives_groups_to_those_who_bring_none(rm):
    own_group = grp.getgrgid(os.getgid()).gr_name
    root = f"{{name: root, queues: [{{name: a, submitacl: ' {own_group}'}}]}}"
    await rm.register(f"partitions: [{{name: default, usergroupresolver: {{type: os}}, queues: [{root}]}}]")
    forced = {"application.create.force": "true"}
    (reason,) = await rm.add(
        apps=[
            app("local", user=getpass.getuser()),
            app("unknown", user="no-such-user"),
            app("vouched", user="no-such-user", groups=[own_group]),
            app("forced", user="no-such-user", tags=forced),
        ]
    )
    assert "'unknown'" in reason and "could not be looked up" in reason


@pytest.mark.parametrize("method", ["schedule", "submit_all", "advance"])
async def test_a_failing_core_is_unhealthy_until_its_rm_registers_again(
    server, rm, connect, monkeypatch, method
):
    await rm.start()
    other = await connect(server.grpc_address, "other").start()
    stream = rm.allocations()
    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, method, lambda *_: 1 / 0)
        await stream.send(allocations=[ask("k")])
        assert "register again" in await refused(stream.read(), StatusCode.INTERNAL)
    assert await rm.health() == await rm.health("si.v1.Scheduler") == NOT_SERVING
    await refused(rm.allocations().sync(), StatusCode.FAILED_PRECONDITION)
    assert placed(await other.allocations().exchange(allocations=[ask("k")])) == ["k"]
    await rm.start()
    assert await rm.health() == SERVING
    assert placed(await rm.allocations().exchange(allocations=[ask("k")])) == ["k"]


async def test_a_request_with_too_many_items_is_refused_whole(rm, monkeypatch):
    await rm.start()
    monkeypatch.setattr(limits, "REQUEST_ITEMS", 2)
    before = await rm.queues()
    for stream, fields in (
        (rm.nodes(), {"nodes": map(node, "abc")}),
        (rm.apps(), {"new": map(app, "ab"), "remove": [si.RemoveApplicationRequest()]}),
        (rm.allocations(), {"allocations": [ask("a")], "release": [release("b"), release("c")]}),
    ):
        await stream.send(**fields)
        assert "2 items" in await refused(stream.read(), StatusCode.RESOURCE_EXHAUSTED)
    assert await rm.queues() == before
    assert await rm.add(nodes=[node("a"), node("b")]) == []


async def test_calls_keep_moving_while_a_core_is_always_busy(server, rm, monkeypatch):
    class Slices(Observer):
        count = 0

        def scheduled(self, _rm, _seconds):
            self.count += 1

    await rm.start()
    server.registry.observers.append(slices := Slices())
    monkeypatch.setattr(Scheduler, "schedule", lambda *_: True)
    await rm.allocations().exchange(allocations=[ask("k")])
    for _ in range(4):
        slices.count = 0
        assert set(await asyncio.gather(*(rm.health() for _ in range(60)))) == {SERVING}
        assert slices.count < 180  # gRPC's stall, which driver/pacing.py describes, would take over 200
