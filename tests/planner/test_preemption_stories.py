"""Guarantees and victims, one case at a time."""

import random
from math import inf

import pytest

from tests.core.cluster import queue
from tests.planner.jobs import GANG_KINDS, gang
from tests.planner.oracle import Rules
from tests.planner.world import HOUR, MINUTE, World

DELAY = 30


def cluster(*sizes, spot=None, owed=None):
    """Nodes n0, n1 and so on, and an application in each of two leaves. `owed` is guaranteed 12 GPUs."""
    world = World(queue("spot", **(spot or {})), queue("owed", **{"guaranteed": {"gpu": 12}, **(owed or {})}))
    for number, size in enumerate(sizes):
        world.node(f"n{number}", gpu=size, memory=100)
    world.app("spot", "spot")
    world.app("owed", "owed")
    return world


def test_the_later_of_two_teams_gets_the_node_that_it_is_guaranteed():
    node = {"cores": 64, "memory": 512, "gpu": 4}
    world = World(queue("early", guaranteed=node), queue("late", guaranteed=node))
    world.node("n0", **node)
    world.node("n1", **node)
    for team, count in (("early", 8), ("late", 6)):
        world.on_loss[team] = world.ask_again
        world.ask(world.app(team, team), count, cores=8, memory=48, gpu=1)
        world.run(HOUR)
    assert (world.running("early", "late"), len(world.evictions)) == ((4, 4), 4)


def test_a_queue_yields_gpus_though_that_takes_its_memory_below_the_guarantee():
    world = cluster(6, spot={"guaranteed": {"gpu": 1, "memory": 12}})
    world.ask("spot", 6, gpu=1, memory=2)
    world.run()
    world.ask("owed", 6, gpu=1, memory=2)
    world.run(5 * MINUTE)
    assert world.running("spot", "owed") == (1, 5)


@pytest.mark.parametrize("kind", GANG_KINDS)
def test_a_gang_that_straddles_its_guarantee_goes_whole(kind):
    world = cluster(3, 3, spot={"guaranteed": {"gpu": 2}})
    gang(world, "g", "spot", [{"gpu": 1}] * 6, kind=kind)
    world.run()
    world.ask("owed", gpu=2)
    world.run(DELAY + 5)
    assert world.running("g", "owed") == (0, 1)


def test_a_gang_that_straddles_its_guarantee_is_the_last_resort():
    world = World(queue("a", guaranteed={"gpu": 1}), queue("b"), queue("owed", guaranteed={"gpu": 4}))
    world.node("n", gpu=5)
    world.ask(world.app("singles", "b"), 3, gpu=1, priority=1)
    world.run(1)
    gang(world, "g", "a", [{"gpu": 1}] * 2)
    world.run(1)
    world.ask(world.app("owed", "owed"), gpu=2, priority=1)
    world.run(DELAY + 5)
    assert world.running("g", "singles", "owed") == (2, 1, 1)


def test_a_gang_within_its_guarantee_stays():
    world = cluster(4, spot={"guaranteed": {"gpu": 4}})
    gang(world, "g", "spot", [{"gpu": 1}] * 4)
    world.run()
    world.ask("owed", gpu=1)
    world.run(HOUR)
    assert world.evicted() == []


def test_an_asker_does_not_evict_and_then_take_the_room_of_a_reservation():
    world = cluster(6, 3)
    world.stop_time = lambda _: 20
    world.ask("owed", on="n0", gpu=3)
    world.ask("spot", on="n1", gpu=3)
    world.ask(world.app("large", "owed"), gpu=6)
    world.run(8)
    (asker,) = world.ask(world.app("asker", "owed"), gpu=3)
    world.run(2 * MINUTE)
    assert (world.evicted(), asker.node) in (([], "n0"), (["spot-0"], "n1"))


def test_each_of_two_askers_starts_where_its_own_victim_ran():
    world = cluster(2, 2)
    world.stop_time = lambda _: inf
    world.ask("spot", 2, gpu=2)
    world.run()
    world.ask("owed", 2, gpu=2)
    world.run(DELAY + 5)
    assert len(world.evictions) == 2
    for victim, asker in reversed(world.evictions):
        world.confirm(victim)
        world.run(5)
        assert asker.node == victim.node


@pytest.mark.parametrize("tied_to", ["", "n0"])
def test_three_of_a_low_priority_go_before_one_of_a_higher(tied_to):
    world = cluster(6)
    world.ask("spot", 3, gpu=1, priority=10)
    world.run(1)
    world.ask("spot", gpu=3, priority=20)
    world.run(1)
    world.ask("owed", gpu=3, priority=30, tied_to=tied_to)
    world.run(DELAY + 5)
    assert (world.evicted(), world.running("owed")) == (["spot-0", "spot-1", "spot-2"], 1)


@pytest.mark.parametrize("kind", GANG_KINDS)
def test_an_ask_tied_to_a_node_takes_only_the_member_that_is_there(kind):
    world = cluster(2, 2, 2, 2)
    gang(world, "g", "spot", [{"gpu": 2}] * 4, kind=kind)
    world.run()
    world.ask("owed", gpu=1, tied_to="n2")
    world.run(5)
    assert ([victim.node for victim, _ in world.evictions], world.running("g", "owed")) == (["n2"], (3, 1))


def test_an_evicted_member_keeps_first_claim_on_room():
    world = cluster(2, 2)
    gang(world, "g", "spot", [{"gpu": 2}] * 2)
    world.run()
    world.ask("spot", gpu=2, priority=5)
    world.ask("owed", gpu=2, tied_to="n1")
    world.run(5)
    world.node("spare", gpu=2)
    world.run(MINUTE)
    world.ask("g", gpu=2)
    world.run()
    assert world.running("g", "spot", "owed") == (2, 0, 1)


@pytest.mark.parametrize("grace", [0, 200])
def test_a_victim_that_never_stops_is_given_up_on_a_minute_after_its_grace_period(grace):
    world = cluster(2, 2)
    world.stop_time = lambda _: inf if len(world.evictions) == 1 else 0
    world.ask("spot", 2, gpu=2, tags={"fairhorn/grace-period": f"{grace}s"})
    world.run()
    (asker,) = world.ask("owed", gpu=2)
    assert world.run(DELAY + 5, lambda: world.evictions)
    world.run(grace + 58)
    assert len(world.evictions) == 1
    world.run(8)
    assert len(world.evictions) == 2
    assert asker.node == world.evictions[1][0].node


def test_no_second_victim_is_taken_after_a_restart():
    world = cluster(2, 2)
    world.stop_time = lambda _: 40
    world.ask("spot", 2, gpu=2)
    world.run()
    (asker,) = world.ask("owed", gpu=2)
    assert world.run(DELAY + 5, lambda: world.evictions)
    world.restart(random.Random(0))
    world.run(5 * MINUTE)
    assert [victim.node for victim, _ in world.evictions] == [asker.node]


def test_room_that_the_resource_manager_says_is_being_freed_spares_a_victim():
    world = cluster(2, 2)
    (older,) = world.ask("spot", gpu=2)
    world.run(1)
    world.ask("spot", gpu=2)
    world.run(1)
    (asker,) = world.ask("owed", gpu=2)
    world.run(DELAY - 10)
    world.resend(older, tags={"fairhorn/stopping": "true"})
    world.run(30)
    world.end(older)
    world.run()
    assert (world.evicted(), asker.node) == ([], older.node)


@pytest.mark.parametrize("kind", GANG_KINDS)
@pytest.mark.parametrize(
    ("theirs", "its"),
    [(Rules(port=True), Rules(port=True)), (Rules(label="noisy"), Rules(avoids="noisy"))],
    ids=["port", "avoiding"],
)
def test_a_gang_evicts_the_work_that_rules_its_nodes_out(theirs, its, kind):
    world = cluster(4, 4)
    for node_id in world.nodes:
        world.ask("spot", on=node_id, gpu=1, rules=theirs)
        world.ask("spot", on=node_id, gpu=1)
    gang(world, "g", "owed", [{"gpu": 3, "rules": its}] * 2, kind=kind)
    world.run(DELAY + 5)
    assert (world.evicted(), world.running("g")) == (["spot-0", "spot-2"], 2)


def test_nobody_takes_a_gangs_port_beside_its_freed_room_while_a_victim_is_slow_to_stop():
    world = cluster(3, 3)
    world.stop_time = lambda victim: 40 * (victim.node == "n0")
    world.ask("spot", 2, gpu=3)
    world.run()
    world.ask("spot", gpu=1, rules=Rules(port=True))
    gang(world, "g", "owed", [{"gpu": 2, "rules": Rules(port=True)}] * 2)
    world.run(DELAY + 45)
    assert (world.evicted(), world.running("g")) == (["spot-0", "spot-1"], 2)


def test_a_gang_that_keeps_to_one_rack_evicts_in_the_only_one_that_is_large_enough():
    world = cluster()
    for number, rack in enumerate("pqqrs"):
        world.node(f"n{number}", rack, gpu=4)
        world.ask("spot", 2 if rack == "q" else 1, on=f"n{number}", gpu=2)
    gang(world, "g", "owed", [{"gpu": 4, "rules": Rules(label="g", one_rack=True)}] * 2)
    world.run(DELAY + 5)
    assert ({victim.node for victim, _ in world.evictions}, world.running("g")) == ({"n1", "n2"}, 2)


@pytest.mark.parametrize(
    ("mark", "wanted", "evicted"),
    [("last", 2, ["spot-0", "spot-1"]), ("last", 4, ["spot-0", "spot-1", "spot-2"]), ("never", 4, [])],
)
def test_work_may_ask_to_be_evicted_last_or_never(mark, wanted, evicted):
    world = cluster(4)
    world.ask("spot", 2, gpu=1, priority=1)
    world.run(1)
    world.ask("spot", gpu=2, tags={"fairhorn/evict": mark})
    world.run(1)
    world.ask("owed", gpu=wanted, priority=1)
    world.run(5 * MINUTE)
    assert world.evicted() == evicted


def test_an_ask_may_promise_never_to_preempt():
    world = cluster(2)
    world.ask("spot", gpu=2)
    world.run()
    world.ask("owed", gpu=2, tags={"fairhorn/preempt": "never"})
    world.run(HOUR)
    assert world.evicted() == []


@pytest.mark.parametrize(
    ("settings", "priority", "named", "not_named"),
    [
        ({}, 5, ["priority"], ["fence"]),
        ({"owed": {"properties": {"preemption.policy": "fence"}}}, 0, ["fence"], []),
        ({"spot": {"guaranteed": {"gpu": 3}}}, 0, ["guarantee", "root.spot"], ["fence"]),
    ],
    ids=["priority", "fence", "guarantee"],
)
def test_explain_names_the_rule_that_keeps_a_queue_from_its_guarantee(settings, priority, named, not_named):
    world = cluster(4, **settings)
    world.ask("spot", 2, gpu=2, priority=priority)
    world.run()
    world.ask("owed", gpu=2)
    world.run(5 * MINUTE)
    text = world.explanation("owed")
    assert world.evicted() == []
    assert [word for word in named + not_named if word in text] == named, text
