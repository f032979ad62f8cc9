"""The quick paths of decoding and encoding agree with protobuf's own."""

from dataclasses import replace
from operator import mul

from hypothesis import given, settings
from hypothesis import strategies as st

from fairhorn_contract.bounds import MAX_NAME_CHARACTERS
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import ApplicationSpec, AppState, Scheduler, StateChanged, load_config
from fairhorn_scheduler.messages import AskSpec, Placed, Released, Termination
from fairhorn_server.translate.commands import Commands
from fairhorn_server.translate.requests import Kind, decode
from fairhorn_server.translate.responses import encode_decisions
from fairhorn_server.translate.specs import SpecCache
from fairhorn_server.translate.views import shallow
from tests.server.harness import ask, release, resource

# The core refuses a longer name, so no decision has one.
names = st.text(max_size=5) | st.builds(
    mul, st.sampled_from("aé\U0001f600"), st.integers(60, MAX_NAME_CHARACTERS)
)
asks = st.builds(
    si.Allocation,
    allocationKey=names,
    applicationID=names,
    nodeID=names,
    partitionName=st.text(max_size=3),
    priority=st.integers(-(2**31), 2**31 - 1),
    allocationTags=st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=3),
    resourcePerAlloc=st.dictionaries(
        st.text(max_size=3), st.integers(0, 2**63 - 1), min_size=1, max_size=3
    ).map(lambda amounts: resource(**amounts)),
    taskGroupName=st.text(max_size=3) | st.just("g" * 17_000),  # the message's length then takes three bytes
    placeholder=st.booleans(),
    originator=st.booleans(),
    preemptionPolicy=st.builds(
        si.PreemptionPolicy, allowPreemptSelf=st.booleans(), allowPreemptOther=st.booleans()
    ),
)


def batches(**fields):
    return list(decode(Kind.ALLOCATION, si.AllocationRequest(**fields).SerializeToString()).batches)


def read(cache, sent):
    (batch,) = batches(allocations=[sent])
    return batch.asks, *cache.read("k", batch.asks.tags[0], batch.asks.terms[0])


def echo(decision):
    (part,) = encode_decisions("rm", [decision])
    return si.AllocationResponse.FromString(part.data).new[0]


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(asks)
def test_a_placement_echoes_its_ask(sent):
    named, spec, identity = read(SpecCache(), sent)
    assert (spec.priority, identity.tags if identity else {}, named.partitions[0]) == (
        sent.priority,
        dict(sent.allocationTags),
        sent.partitionName,
    )
    for field in ("priority", "allocationTags", "partitionName"):
        sent.ClearField(field)
    for each in (spec, replace(spec)):
        assert (
            echo(Placed("default", named.applications[0], named.keys[0], named.nodes[0], each, 0.0)) == sent
        )


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(names, names, st.sampled_from(Termination), st.text(max_size=5))
def test_a_release_is_written_as_protobuf_would(app, key, termination, message):
    (part,) = encode_decisions("rm", [Released("p", app, key, termination, message, {}, False, "n", 0.0)])
    assert list(si.AllocationResponse.FromString(part.data).released) == [
        si.AllocationRelease(
            partitionName="[rm]p",
            applicationID=app,
            allocationKey=key,
            terminationType=int(termination),
            message=message,
        )
    ]


def test_like_asks_share_a_spec_whatever_the_order_of_their_maps():
    cache = SpecCache()
    one, other = (si.Allocation(resourcePerAlloc=resource(**{name: 1})).SerializeToString() for name in "ab")
    assert cache.read("k1", b"", one + other)[0] is cache.read("k2", b"", other + one)[0]
    assert read(cache, ask("k1"))[1] is read(cache, ask("k2", "another", nodeID="n1"))[1]


def test_the_spec_cache_is_bounded():
    cache = SpecCache()
    for n in range(500):
        read(cache, ask("k", allocationTags={"fairhorn/preferences": f"{n:0100000}"}))
    assert 0 < sum(len(text) for _, tags in cache.known for _, text in tags) < 8 * 2**20


def test_a_resized_or_plain_spec_is_echoed_as_it_is():
    _, spec, _ = read(SpecCache(), ask("k"))
    for resized in (replace(spec, resources={"slots": 7}), AskSpec({"slots": 7})):
        assert echo(Placed("default", "app", "k", "n1", resized, 0.0)).resourcePerAlloc == resource(slots=7)


def test_batches_keep_allocations_before_releases():
    keys = [str(n) for n in range(1500)]
    releases = si.AllocationReleasesRequest(allocationsToRelease=map(release, keys))
    cut = batches(allocations=map(ask, keys), releases=releases)
    assert [(len(batch.asks.keys), len(batch.releases)) for batch in cut] == [
        (1000, 0),
        (500, 500),
        (0, 1000),
    ]
    assert [key for batch in cut for key in batch.asks.keys] == keys
    assert [each.allocationKey for batch in cut for each in batch.releases] == keys


short = st.sampled_from(["", "a", "b"])
tags = st.dictionaries(short, short, max_size=1)
pieces = st.builds(
    si.Allocation,
    allocationKey=short,
    applicationID=short,
    partitionName=short,
    nodeID=short,
    allocationTags=tags,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.lists(pieces, max_size=2), min_size=1, max_size=3))
def test_columns_stay_in_line_when_a_name_is_missing_or_written_twice(joined):
    written = [b"".join(piece.SerializeToString() for piece in each) for each in joined]
    payload = shallow("AllocationRequest")(allocations=written).SerializeToString()
    (batch,) = decode(Kind.ALLOCATION, payload).batches
    assert [
        (*named, dict(si.Allocation.FromString(tagged).allocationTags))
        for *named, tagged, _ in zip(*batch.asks, strict=True)
    ] == [
        (each.partitionName, each.applicationID, each.allocationKey, each.nodeID, dict(each.allocationTags))
        for each in si.AllocationRequest.FromString(payload).allocations
    ]


def test_the_longest_names_are_written_whole():
    app, key, node = (letter * MAX_NAME_CHARACTERS for letter in "\U0001f600\U0001f601\U0001f602")
    placed = Placed("p", app, key, node, AskSpec({"slots": 1}), 0.0)
    released = Released("p", app, key, Termination.TIMEOUT, "", {}, False, node, 0.0)
    *allocations, update = encode_decisions(
        "rm", [placed, released, StateChanged("p", app, AppState.RUNNING, 0.0, "")]
    )
    response = si.AllocationResponse.FromString(b"".join(part.data for part in allocations))
    assert [(each.applicationID, each.allocationKey) for each in (*response.new, *response.released)] == [
        (app, key)
    ] * 2
    assert response.new[0].nodeID == node
    assert si.ApplicationResponse.FromString(update.data).updated[0].applicationID == app


def test_asks_in_a_run_keep_their_own_names_and_one_with_broken_text_is_rejected_alone():
    core = Scheduler(load_config(""))
    for app_id in "ab":
        core.add_application("default", ApplicationSpec(app_id, user="u", tags={"namespace": "n"}))
    size = si.Resource(resources={"gpu": si.Quantity(value=1)})
    names = [("a", "1"), ("a", "2"), ("a", "x" * 200), ("b", "3"), ("b", "bad"), ("b", "4")]
    asks = [si.Allocation(applicationID=app, allocationKey=key, resourcePerAlloc=size) for app, key in names]
    asks[4].taskGroupName = "badbad"
    payload = si.AllocationRequest(allocations=asks).SerializeToString().replace(b"badbad", b"\xff" * 6)
    (batch,) = decode(Kind.ALLOCATION, payload).batches
    outcome = Commands("rm", core).apply(batch)
    assert [each.id for each in outcome.rejected] == ["bad"]
    known = [(app.id, key) for app in core.partitions["default"].apps.values() for key in app.asks]
    assert known == [name for name in names if name[1] != "bad"]
