"""Items past a limit are refused by name, by a server that has little memory and CPU time."""

import json
import resource
import sys

import pytest
from grpc import StatusCode

from fairhorn_contract import bounds
from fairhorn_contract.constraints import MAX_JSON_CHARACTERS
from fairhorn_server import limits
from tests.server.harness import SERVING, app, ask, node, placed, refused, release
from tests.server.harness import resource as amounts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")

MEMORY_BYTES = 400 * limits.MIB  # beyond what the server has at rest
CPU_SECONDS = 60
HUGE = "x" * 15 * limits.MIB
MANY_TYPES = amounts(**{f"r{number}": 1 for number in range(bounds.MAX_RESOURCE_TYPES + 1)})
MANY_TAGS = {f"t{number}": "" for number in range(bounds.MAX_TAGS + 1)}


@pytest.fixture
async def rm(spawn, connect):
    process = await spawn("--http", "127.0.0.1:0")
    rm = await connect((await process.logged("serving"))["grpc"]).start()
    pid = process.process.pid
    with open(f"/proc/{pid}/status") as status:
        at_rest = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmData"))
    resource.prlimit(pid, resource.RLIMIT_DATA, (at_rest + MEMORY_BYTES,) * 2)
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    yield rm
    assert await rm.health() == SERVING
    assert "after" in placed(await rm.allocations().exchange(allocations=[ask("after")]))


def changed(message, **fields):
    message.MergeFrom(type(message)(**fields))
    return message


def constrained(text):
    return ask("k", allocationTags={"fairhorn/constraints": text})


def oversized_items():
    """The stream, the item, and words of the reason."""
    yield "nodes", node(HUGE), "1024 characters"
    yield "nodes", node("n", partition=HUGE), "does not exist"
    yield "nodes", changed(node("n"), schedulableResource=MANY_TYPES), "the limit is 256"
    yield "nodes", changed(node("n"), attributes=MANY_TAGS), "the limit is 1024"
    yield "nodes", changed(node("n"), attributes={"a": HUGE}), "the limit is 524288"
    yield "nodes", changed(node("n"), attributes={"fairhorn/taints": "[" * 200_000}), "fairhorn/taints"
    yield "apps", app(HUGE), "1024 characters"
    yield "apps", app("a", user="u" * 1025), "user name"
    yield "apps", app("a", queue=HUGE), "524288 bytes"
    yield "apps", app("a", queue="root" + ".a" * 200_000), "too deeply"
    yield "apps", app("a", groups=[HUGE]), "524288 bytes"
    yield "apps", app("a", groups=["g"] * 1_000_000), "524288 bytes"
    yield "apps", app("a", tags={"t": HUGE}), "the limit is 524288"
    yield "apps", app("a", tags={"fairhorn/gang-min": "9" * 500_000}), "gang-min"
    yield "apps", app("a", placeholderAsk=MANY_TYPES), "the limit is 256"
    yield "allocations", ask(HUGE), "1024 characters"
    yield "allocations", ask("k", HUGE), "not in partition"
    yield "allocations", ask("k", nodeID=HUGE), "not in partition"
    yield "allocations", ask("k", taskGroupName=HUGE), "65536 bytes"
    yield "allocations", changed(ask("k"), resourcePerAlloc=MANY_TYPES), "the limit is 256"
    yield "allocations", ask("k", allocationTags=MANY_TAGS), "the limit is 1024"
    yield "allocations", ask("k", allocationTags={"t": HUGE}), "the limit is 524288"
    yield (
        "allocations",
        ask("k", allocationTags={"fairhorn/max-runtime": "1s" * 200_000 + "?"}),
        "max-runtime",
    )
    yield (
        "allocations",
        constrained(json.dumps({"version": 1}) + " " * MAX_JSON_CHARACTERS),
        "limit is 262144",
    )
    yield "allocations", constrained('{"version": 1, "nodes": ' + "[" * 200_000), "fairhorn/constraints"


async def reasons(stream, **fields):
    responses = await stream.exchange(**fields)
    lists = (
        getattr(each, "rejected", None) or getattr(each, "rejectedAllocations", ()) for each in responses
    )
    return [item.reason for items in lists for item in items]


async def test_an_item_past_a_limit_is_rejected(rm):
    streams = {"nodes": rm.nodes(), "apps": rm.apps(), "allocations": rm.allocations()}
    wrong = []
    for number, (kind, item, cause) in enumerate(oversized_items()):
        given = await reasons(streams[kind], **{"new" if kind == "apps" else kind: [item]})
        if len(given) != 1 or cause not in given[0]:
            wrong.append((number, cause, [reason[-200:] for reason in given]))
    assert wrong == []


async def test_a_request_of_millions_of_items_is_refused(rm):
    empty_items = {
        "UpdateNode": b"\x0a\x00",
        "UpdateApplication": b"\x0a\x00",
        "UpdateAllocation": b"\x22\x00",
    }
    for method, item in empty_items.items():
        call = rm.channel.unary_unary(f"/si.v1.Scheduler/{method}")
        text = await refused(call(item * (limits.REQUEST_BYTES // 2)), StatusCode.RESOURCE_EXHAUSTED)
        assert "items" in text


async def test_sums_beyond_64_bits_harm_nothing(rm):
    most = 2**63 - 1
    names = ["big1", "big2", "big3"]
    assert await rm.add(nodes=[node(name, most) for name in names]) == []
    stream = rm.allocations()
    await stream.send(allocations=[ask(name, slots=most) for name in names])
    assert await stream.placements(3) == names
    assert (await rm.queues())["root"].allocated == {"slots": most}
    await stream.exchange(release=map(release, names))
    assert (await rm.queues())["root"].allocated == {}
