"""Fair share over time."""

import pytest

from tests.core.cluster import Cluster, config, queue
from tests.planner.world import DAY, HOUR

WEEK = 7 * DAY
HALF_LIFE = {"properties": {"fairhorn.share.halflife": "168h"}}


def after_a_had_it_all(seconds, *queues, idle=0, **options):
    cluster = Cluster(config(*(queues or (queue("a"), queue("b"))), **{"root": HALF_LIFE, **options}))
    cluster.node("n", gpu=32)
    cluster.app("early", "root.a")
    cluster.ask("early", gpu=32)
    cluster.wait(seconds)
    assert cluster.scheduler.next_deadline() is None
    cluster.do("remove_application", "early")
    cluster.wait(idle)
    return cluster


def split(cluster, *paths):
    cluster.do("set_schedulable", "n", False)
    for path in paths:
        cluster.app(path, f"root.{path}")
        cluster.ask(path, 32, gpu=1)
    cluster.do("set_schedulable", "n", True)
    return cluster.running(*paths)


# A mean of u sets the two queues level at 16 - u and 16 + u.
@pytest.mark.parametrize(
    ("busy", "idle", "expected"),
    [
        (0, 0, (16, 16)),
        (WEEK, 0, (0, 32)),
        (WEEK, WEEK, (8, 24)),
        (WEEK, 3 * WEEK, (14, 18)),
        (WEEK, 9 * WEEK, (16, 16)),
    ],
)
def test_past_use_halves_with_each_half_life(busy, idle, expected):
    assert split(after_a_had_it_all(busy, idle=idle), "a", "b") == expected


def test_without_a_half_life_the_past_is_forgotten():
    assert split(after_a_had_it_all(WEEK, root={}), "a", "b") == (16, 16)


def test_it_takes_nothing_from_a_guarantee():
    queues = queue("a", guaranteed={"gpu": 8}), queue("b", guaranteed={"gpu": 8})
    assert split(after_a_had_it_all(9 * WEEK, *queues), "a", "b") == (8, 24)


def test_it_evicts_nobody_and_leaves_no_room_idle():
    cluster = after_a_had_it_all(9 * WEEK)
    for name in "ab":
        cluster.app(name, f"root.{name}")
        cluster.ask(name, 32, gpu=1)
    cluster.wait(HOUR)
    assert (cluster.running("a", "b"), cluster.preempted()) == ((32, 0), [])


def test_a_dynamic_queue_cannot_shed_its_past_by_emptying():
    rules = [{"name": "provided", "create": True}]
    cluster = after_a_had_it_all(WEEK, queue("b"), idle=WEEK, placementrules=rules)
    assert "root.a" not in cluster.state.queues.by_path
    assert split(cluster, "a", "b") == (8, 24)


def test_it_is_inherited_and_survives_a_reload():
    text = config(queue("t", queue("x"), queue("y")), root=HALF_LIFE)
    cluster = Cluster(text)
    cluster.node("n", gpu=32)
    cluster.app("early", "root.t.x")
    cluster.ask("early", gpu=8)
    cluster.wait(WEEK)
    cluster.reload(text)
    cluster.release("early", count=1)
    assert split(cluster, "t.x", "t.y") == (12, 20)
