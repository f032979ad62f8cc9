"""A queue's runtimes, and what a resource manager may report or reload."""

import pytest

from fairhorn_scheduler import Rejected, load_config
from tests.core.cluster import config, queue
from tests.planner.world import DAY, HOUR, MINUTE, World


def cluster(**runtimes):
    properties = {f"fairhorn.runtime.{name}": value for name, value in runtimes.items()}
    world = World(queue("default", properties=properties), queue("free"))
    world.node("n0", gpu=4)
    world.app("a")
    return world


@pytest.mark.parametrize(
    ("runtimes", "declared", "allowed"),
    [
        ({"default": "20m"}, 0, 20 * MINUTE),
        ({"default": "20m"}, 2 * HOUR, 2 * HOUR),
        ({"max": "3h"}, 0, 3 * HOUR),
        ({"max": "3h"}, 3 * HOUR, 3 * HOUR),
        ({"default": "20m", "max": "3h"}, 0, 20 * MINUTE),
        ({"default": "20m", "max": "3h"}, 5 * MINUTE, 5 * MINUTE),
    ],
)
def test_work_runs_for_what_it_declares_or_else_for_what_its_queue_allows(runtimes, declared, allowed):
    world = cluster(**runtimes)
    (work,) = world.ask("a", gpu=1, runtime=declared)
    world.ask(world.app("elsewhere", "free"), gpu=1)
    world.run(allowed - 1)
    assert world.timed_out == []
    world.run(1)
    assert world.timed_out == [work]
    world.run(DAY)
    assert world.running("elsewhere") == 1


def test_an_ask_that_declares_more_than_its_queue_allows_is_rejected():
    world = cluster(max="3h")
    with pytest.raises(Rejected, match="a-0"):
        world.ask("a", gpu=1, runtime=3 * HOUR + 1)
    assert list(world.reader.waiting_asks("a")) == []


def test_a_default_runtime_is_a_promise_that_backfill_can_use():
    world = cluster(default="20m")
    world.ask(world.app("running", "free"), gpu=2, runtime=HOUR)
    world.run(1)
    world.ask(world.app("large", "free"), gpu=4)
    world.run(10)
    world.ask(world.app("undeclared", "free"), gpu=1)
    world.ask("a", gpu=1)
    world.run(10)
    assert world.running("a", "undeclared") == (1, 0)


def test_a_start_in_the_future_counts_as_now():
    world = cluster()
    tags = {"fairhorn/started-at": str(world.now + DAY)}
    (work,) = world.ask("a", on="n0", gpu=1, runtime=10 * MINUTE, tags=tags)
    world.run(10 * MINUTE - 1)
    assert world.timed_out == []
    world.run(1)
    assert world.timed_out == [work]


def test_a_placed_key_that_is_reported_on_another_node_moves_there_and_is_answered():
    world = cluster()
    (moved,) = world.ask("a", gpu=3)
    world.run()
    (waiting,) = world.ask("a", gpu=4)
    world.node("n1", gpu=3)
    world.run()
    world.resend(moved, on="n1")
    world.run()
    assert world.answers == [(moved.key, "n1")]
    assert [each.key for each in world.reader.allocations_on("n1")] == [moved.key]
    assert waiting.node == "n0"


def test_a_parent_that_a_reload_turns_into_a_leaf_is_served_first_in_first_out():
    world = World(queue("team", queue("below")))
    world.scheduler.reconfigure(load_config(config(queue("team"))))
    for app in ("first", "second"):
        world.ask(world.app(app, "team"), 6, gpu=1)
        world.run(1)
    world.node("n", gpu=6)
    world.run()
    assert world.running("first", "second") == (6, 0)
