"""A queue's guarantee, and the room that the same queue has reserved for a job that is too large for it."""

import pytest

from tests.core.cluster import queue
from tests.devices.world import DeviceWorld
from tests.planner.jobs import stream
from tests.planner.world import HOUR, MINUTE, PATIENCE

SOON = 35  # the preemption delay, and a review
EIGHT = {"gpu": 8}
QUARTER = {"fairhorn/fraction": "gpu=0.25"}
LIMITS = {
    "leaf": ({}, {"max": EIGHT}),
    "parent": ({"max": EIGHT}, {}),
    "user": ({}, {"limits": [{"users": ["ann"], "maxresources": EIGHT}]}),
    "none": ({}, {}),
}


def behind_a_gang(limit, *, priority=0):
    """Another queue has all of two nodes of 4 for an hour, or with no limit, 1 GPU that is never evicted."""
    above, own = LIMITS[limit]
    org = queue("org", queue("team", guaranteed={"gpu": 4}, **own), **above)
    world = DeviceWorld(org, queue("other"), properties={PATIENCE: "24h"})
    world.node("n0", gpu=4)
    world.node("n1", gpu=4)
    count, tags = (1, {"fairhorn/evict": "never"}) if limit == "none" else (8, {})
    world.ask(world.app("other", "other"), count, gpu=1, lasts=HOUR, tags=tags)
    world.run(1)
    world.ask(world.app("gang", "org.team", gang=2), 2, gpu=4, priority=priority)
    world.run(MINUTE)
    assert world.holders() == {"gang"}
    return world


@pytest.mark.parametrize("limit", LIMITS)
def test_the_guarantee_is_won_back_while_the_gang_waits_for_another_queue(limit):
    world = behind_a_gang(limit)
    small = [world.app(f"small{number}", "org.team") for number in range(6)]
    for app in small:
        world.ask(app, gpu=1)
    world.run(SOON)
    assert (sum(world.running(*small)), len(world.evictions)) == (4, 0 if limit == "none" else 4)


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("tags", [{}, QUARTER], ids=["whole", "parts"])
def test_a_stream_within_the_guarantee_does_not_starve_the_gang(limit, tags):
    world = behind_a_gang(limit)
    lengths = iter([7, 11, 13] * 1000)
    stream(world, "small", "org.team", lambda: next(lengths) * MINUTE, gpu=1, tags=tags)
    assert world.run(HOUR + 14 * MINUTE, lambda: world.running("gang"))


@pytest.mark.parametrize("why", ["priority", "own work"])
def test_an_ask_that_must_wait_for_the_gang_is_told_so(why):
    world = behind_a_gang("leaf", priority=int(why == "priority"))
    if why == "own work":
        world.ask(world.app("first", "org.team"), gpu=1)
        world.run(HOUR)
    world.ask(world.app("small", "org.team"), gpu=1)
    world.run(5 * MINUTE)
    assert world.running("small") == 0
    assert "that queue's own reservation goes first" in world.explanation("small")


@pytest.mark.parametrize(("victim", "tags", "priority"), [(4, {}, 0), (1, QUARTER, 0), (1, QUARTER, 1)])
def test_what_a_victim_leaves_over_goes_to_the_next_ask_and_not_to_the_gang(victim, tags, priority):
    world = DeviceWorld(queue("team", guaranteed={"gpu": 4}), queue("other"))
    world.node("n", gpu=16)
    world.ask(world.app("other", "other"), 16 // victim, gpu=victim)
    world.run(1)
    world.ask(world.app("large", "team"), gpu=16, priority=priority)
    world.run(MINUTE)
    world.ask(world.app("small", "team"), 4, gpu=1, tags=tags)
    world.run(SOON)
    assert (world.running("small"), len(world.evictions)) == (4, 1)


@pytest.mark.parametrize("most", [None, EIGHT], ids=["nodes", "headroom"])
def test_work_that_backfills_behind_a_small_ask_does_not_let_in_the_next(most):
    world = DeviceWorld(queue("org", queue("team", guaranteed={"gpu": 4}), queue("other"), max=most))
    world.node("n", gpu=16 if most else 8)
    never = {"fairhorn/evict": "never"}
    world.ask(world.app("earlier", "org.other"), gpu=1, runtime=HOUR, lasts=HOUR - 1, tags=never)
    world.run(1)
    world.ask(world.app("large", "org.team"), gpu=8)
    for app, leaf, runtime in (("small", "team", 10 * HOUR), ("backfill", "other", 5 * HOUR)):
        world.run(MINUTE)
        world.ask(world.app(app, f"org.{leaf}"), gpu=1, runtime=runtime, tags=never)
    world.run(HOUR)
    world.ask(world.app("next", "org.team"), gpu=1, runtime=10 * HOUR)
    world.run(HOUR)
    assert world.running("small", "backfill", "next") == (1, 1, 0)
