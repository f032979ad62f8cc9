"""A guarantee or a higher priority takes reserved room again and again, with work that always ends."""

import random

import pytest

from fairhorn_scheduler import Override
from tests.core.cluster import queue
from tests.planner.jobs import stream
from tests.planner.oracle import Rules
from tests.planner.world import DAY, HOUR, MINUTE, World

rights = pytest.mark.parametrize(
    ("runtime", "priority"), [(0, 0), (15 * MINUTE, 0), (0, 1)], ids=["guarantee", "declared", "priority"]
)


def with_a_stream(*sizes, runtime=0, priority=0, most=None):
    """It keeps its 2 GPUs busy, on the first node."""
    two = {"gpu": 2}
    world = World(
        queue("org", queue("team", guaranteed=None if priority else two, max=two), queue("other"), max=most)
    )
    rng = random.Random(0)
    for number, size in enumerate(sizes):
        world.node(f"n{number}", zone=f"z{number}", gpu=size)
    terms = {"gpu": 1, "runtime": runtime, "priority": priority, "rules": Rules(zone="z0")}
    stream(world, "team", "org.team", lambda: rng.uniform(7, 13) * MINUTE, **terms)
    world.run(20 * MINUTE)
    return world


@rights
def test_the_job_moves_to_a_node_that_it_can_have(runtime, priority):
    world = with_a_stream(4, 4, runtime=runtime, priority=priority)
    world.app("batch", "org.other")
    world.on_start["batch"] = lambda _: world.ask("batch", gpu=1, lasts=20 * MINUTE)
    for _ in range(4):
        world.ask("batch", gpu=1, on="n1", lasts=20 * MINUTE, tags={"fairhorn/evict": "never"})
    world.ask(world.app("large", "org.other"), gpu=4)
    world.run(5)
    world.ask("batch", 3, gpu=1, lasts=20 * MINUTE)
    assert world.run(2 * HOUR, lambda: world.running("large"))


@rights
@pytest.mark.parametrize("most", [None, {"gpu": 8}], ids=["nodes", "headroom"])
def test_a_job_that_needs_that_room_does_not_keep_the_rest_idle(runtime, priority, most):
    world = with_a_stream(16 if most else 8, runtime=runtime, priority=priority, most=most)
    world.ask(world.app("large", "org.other"), gpu=8)
    world.run(MINUTE)
    world.ask(world.app("small", "org.other"), gpu=1, lasts=MINUTE)
    assert world.run(1.5 * HOUR, lambda: world.running("small"))
    assert "kept taking what it had reserved" in world.explanation("large")

    holds = []
    for _ in range(48):
        world.run(10 * MINUTE)
        holds.append("large" in world.holders())
    assert 0 < sum(holds) < 24

    world.finish("team")
    assert world.run(DAY, lambda: world.running("large"))


def test_raising_a_jobs_priority_ends_its_pause():
    world = with_a_stream(8, priority=1)
    world.ask(world.app("large", "org.other"), gpu=8)
    world.run(8 * HOUR)
    assert world.run(DAY, lambda: "large" in world.holders())
    assert world.run(DAY, lambda: "large" not in world.holders())
    world.do("override", "large", Override(priority=2))
    assert world.run(30 * MINUTE, lambda: world.running("large"))


def test_a_job_that_still_waits_for_earlier_work_keeps_its_room():
    world = with_a_stream(8)
    world.ask(world.app("long", "org.other"), gpu=1, runtime=5 * HOUR, tags={"fairhorn/evict": "never"})
    world.run(1)
    world.ask(world.app("large", "org.other"), gpu=8)
    world.run(MINUTE)
    world.ask(world.app("small", "org.other"), gpu=1)
    assert not world.run(4 * HOUR, lambda: world.running("small"))


def test_several_such_jobs_do_not_keep_it_idle_in_turn():
    world = with_a_stream(8)
    for number in range(5):
        world.ask(world.app(f"large{number}", "org.other"), gpu=8)
    world.run(6 * HOUR)
    holds = []
    for _ in range(72):
        world.run(10 * MINUTE)
        holds.append(bool(world.holders() - {"team"}))
    assert 0 < sum(holds) < 54
