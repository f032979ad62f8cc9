"""A queue's guarantee, and the room that the same queue has reserved for a job that is too large for it."""

import pytest

from tests.core.cluster import queue
from tests.planner.jobs import stream
from tests.planner.world import HOUR, MINUTE, PATIENCE, World

SOON = 35  # the preemption delay, and a review
EIGHT = {"gpu": 8}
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
    world = World(org, queue("other"), properties={PATIENCE: "24h"})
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
def test_a_stream_within_the_guarantee_does_not_starve_the_gang(limit):
    world = behind_a_gang(limit)
    lengths = iter([7, 11, 13] * 100)
    stream(world, "small", "org.team", lambda: next(lengths) * MINUTE, gpu=1)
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


def test_it_evicts_elsewhere_before_it_takes_what_its_own_queue_has_collected():
    world = World(queue("team", guaranteed={"gpu": 1}), queue("other"))
    world.app("other", "other")
    for node, used in (("collected", 1), ("full", 4)):
        world.node(node, gpu=4)
        world.ask("other", used, gpu=1, on=node)
    world.ask(world.app("large", "team"), gpu=4)
    world.run(MINUTE)
    (small,) = world.ask(world.app("small", "team"), gpu=1)
    world.run(SOON)
    assert small.node == "full"
