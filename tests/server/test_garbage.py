"""The whole heap is collected for garbage, and not for the scheduler's own growth."""

import gc
import weakref

import pytest

from fairhorn_contract.tags import CREATION_TIME, POD_NAME
from fairhorn_server import garbage, tune_garbage_collector
from tests.server.harness import ask, eventually


@pytest.fixture
def full_collections(monkeypatch):
    monkeypatch.setattr(garbage, "_YOUNG_OBJECTS", 500)
    # Leave out what other tests have left in this process.
    blocks, before = garbage.sys.getallocatedblocks, garbage.sys.getallocatedblocks()
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks() - before)
    monkeypatch.setattr(garbage, "_LEAST_GROWTH_BLOCKS", 30_000)
    threshold, callbacks, seen = gc.get_threshold(), gc.callbacks.copy(), []
    gc.callbacks.append(lambda phase, details: details["generation"] == 2 and seen.append(phase))
    yield seen
    gc.callbacks[:] = callbacks
    gc.set_threshold(*threshold)
    gc.unfreeze()


@pytest.mark.parametrize("as_pods", [False, True])
async def test_a_burst_causes_no_full_collection_and_wiping_it_does(as_pods, server, rm, full_collections):
    tune_garbage_collector(server.registry)
    await rm.start(slots=20_000)
    stream = rm.allocations()
    for batch in range(20):
        keys = [f"{batch}-{n}" for n in range(1000)]
        tags = [{POD_NAME: key, CREATION_TIME: str(batch + 1)} if as_pods else {} for key in keys]
        await stream.exchange(
            allocations=[ask(key, allocationTags=its) for key, its in zip(keys, tags, strict=True)]
        )
    assert not full_collections
    wiped = weakref.ref(server.registry.managers["rm"].scheduler.partitions["default"])
    await stream.close()
    await rm.start()
    await rm.allocations().exchange(allocations=[ask(f"k{n}") for n in range(1000)])
    await eventually(lambda: wiped() is None)
    assert full_collections


async def test_garbage_from_the_time_of_a_burst_is_collected_later(server, rm, full_collections):
    class Ring:
        def __init__(self):
            self.itself = self

    tune_garbage_collector(server.registry)
    await rm.start(slots=20_000)
    stream, rings = rm.allocations(), []
    for batch in range(5):
        rings += [Ring() for _ in range(10_000)]
        await stream.exchange(allocations=[ask(f"{batch}-{n}") for n in range(1000)])
    first = weakref.ref(rings[0])
    rings = [Ring() for _ in range(100_000)]
    await eventually(lambda: first() is None)
