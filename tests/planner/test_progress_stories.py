"""Reservations, patience and gangs, one case at a time."""

import random

import pytest

from fairhorn_scheduler import Reason
from tests.core.cluster import queue
from tests.insight.asking import explain
from tests.planner.jobs import GANG_KINDS, driver, gang, stream
from tests.planner.oracle import Rules
from tests.planner.world import DAY, HOUR, MINUTE, OPEN_ENDED, PATIENCE, World


def cluster(*sizes, patience="30m", most=None):
    """Nodes n0, n1 and so on, and the leaves `org.a` and `org.b` under one maximum."""
    org = queue("org", queue("a"), queue("b"), max=most and {"gpu": most})
    world = World(org, properties=patience and {PATIENCE: patience})
    for number, size in enumerate(sizes):
        world.node(f"n{number}", gpu=size)
    return world


def minutes(low, high):
    rng = random.Random(0)
    return lambda: rng.uniform(low, high) * MINUTE


def starts(world, app, within):
    return world.run(within, lambda: world.running(app))


# A driver always gets its executors


@pytest.mark.parametrize("settings", [(6, None), (40, 6)], ids=["nodes", "headroom"])
def test_one_large_ask_does_not_stop_a_queue_at_its_driver(settings):
    world = cluster(settings[0], most=settings[1])
    driver(world, "spark", "org.a", [2, 2], delay=15, lasts=5 * MINUTE)
    world.run(1)
    world.ask(world.app("large", "org.a"), gpu=6)
    world.run(45)
    assert world.running("spark") == 3
    assert starts(world, "large", 6 * MINUTE)


def test_only_the_application_in_the_way_passes_the_reservation():
    world = cluster(6)
    driver(world, "spark", "org.a", [1], delay=15)
    world.run(1)
    world.ask(world.app("large", "org.a"), gpu=6)
    world.run(5)
    world.ask(world.app("newcomer", "org.b"), gpu=1)
    world.run(MINUTE)
    assert world.running("spark", "newcomer") == (2, 0)


def test_a_stream_of_drivers_does_not_keep_a_gang_out():
    world = cluster(16, 16, 16)
    for number in range(100):
        world.after(number * 90, lambda app=f"spark{number}": driver(world, app, "org.a", [1, 1]))
    world.run(15 * MINUTE + 7)
    gang(world, "g", "org.a", [{"gpu": 16}] * 3)
    assert starts(world, "g", 25 * MINUTE)


# No room is held for ever


def blocked(*, patience="30m", most=None, **notebook):
    """A notebook keeps a large ask from the whole of a node or a limit, and a small ask comes after."""
    world = cluster(40 if most else 6, patience=patience, most=most)
    world.ask(world.app("notebook", "org.b"), gpu=1, **notebook)
    world.run(3 * MINUTE)
    world.ask(world.app("large", "org.a"), gpu=6)
    world.run(10)
    world.ask(world.app("small", "org.b"), gpu=1)
    world.run()
    return world


@pytest.mark.parametrize("most", [None, 6], ids=["nodes", "headroom"])
@pytest.mark.parametrize(("patience", "seconds"), [(None, 30 * MINUTE), ("7m", 7 * MINUTE), ("3h", 3 * HOUR)])
def test_the_patience_is_half_an_hour_or_what_the_queue_says(patience, seconds, most):
    world = blocked(patience=patience, most=most)
    assert not starts(world, "small", seconds - 20)
    assert starts(world, "small", MINUTE)
    assert world.holders() == set()
    assert "notebook" in world.explanation("large")


@pytest.mark.parametrize("most", [None, 6], ids=["nodes", "headroom"])
def test_a_queue_whose_patience_is_off_reserves_nothing(most):
    world = blocked(patience="off", most=most)
    assert (world.running("small"), world.holders()) == (1, set())


def test_the_patience_is_that_of_the_waiting_jobs_queue():
    world = World(queue("meek", properties={PATIENCE: "off"}), queue("firm", properties={PATIENCE: "1h"}))
    world.node("n", gpu=6)
    world.ask(world.app("notebook", "meek"), gpu=1)
    world.run(1)
    world.ask(world.app("meek", "meek"), gpu=6)
    world.ask(world.app("firm", "firm"), gpu=6)
    world.run(50 * MINUTE)
    assert world.holders() == {"firm"}
    world.run(11 * MINUTE)
    assert world.holders() == set()


@pytest.mark.parametrize("most", [None, 6], ids=["nodes", "headroom"])
def test_older_work_that_is_marked_open_ended_gets_no_patience(most):
    world = blocked(most=most, tags=OPEN_ENDED)
    assert (world.running("small"), world.holders()) == (1, set())


def test_open_ended_work_that_is_younger_than_the_job_is_waited_for():
    world = cluster(6)
    world.ask(world.app("batch", "org.b"), gpu=1, lasts=MINUTE)
    world.run(1)
    world.ask(world.app("large", "org.a"), gpu=6)
    world.run(10)
    world.ask(world.app("service", "org.b"), on="n0", gpu=1, tags=OPEN_ENDED)
    world.run(2 * MINUTE)
    world.ask(world.app("small", "org.b"), gpu=1)
    assert not starts(world, "small", 25 * MINUTE)
    assert starts(world, "small", 10 * MINUTE)


def test_work_that_declares_its_runtime_is_waited_for_beyond_the_patience():
    world = blocked(runtime=5 * HOUR)
    assert starts(world, "large", 5 * HOUR)
    assert world.running("small") == 0


def test_a_job_that_has_waited_long_has_twice_that_patience():
    world = cluster(6, patience="10m")
    world.ask(world.app("notebook", "org.b"), gpu=1)
    world.run(1)
    world.drain("n0")
    world.ask(world.app("large", "org.a"), gpu=6)
    world.run(HOUR)
    world.drain("n0", False)
    world.run(10)
    world.ask(world.app("small", "org.b"), gpu=1)
    assert not starts(world, "small", 2 * HOUR - MINUTE)
    assert starts(world, "small", 3 * MINUTE)


def test_what_has_outlasted_one_jobs_patience_is_not_waited_for_by_the_next():
    world = blocked(patience="7m")
    world.run(8 * MINUTE)
    world.finish("small")
    world.finish("large")
    world.ask(world.app("next", "org.a"), gpu=6)
    world.run(10)
    assert world.holders() == set()


def test_a_reservation_moves_on_from_the_nodes_of_notebooks():
    world = cluster(*[4] * 6)
    for number in range(3):
        world.ask(world.app(f"notebook{number}", "org.b"), on=f"n{number}", gpu=1)
    stream(world, "small", "org.b", minutes(6, 12), gpu=2)
    world.run(20 * MINUTE)
    gang(world, "g", "org.a", [{"gpu": 4}] * 3)
    assert starts(world, "g", 5 * HOUR)


def test_notebooks_and_a_gang_that_they_keep_out_leave_no_gpu_idle():
    world = cluster(4, 4, 4)
    notebooks = [world.ask(world.app(f"notebook{n}", "org.a"), on=f"n{n}", gpu=1)[0] for n in range(3)]
    gang(world, "g", "org.a", [{"gpu": 4}] * 3)
    world.run(10)
    stream(world, "small", "org.b", minutes(15, 25), gpu=1)
    world.run(35 * MINUTE)
    for _ in range(12):
        assert world.running("small") == 9
        world.run(20 * MINUTE)
    world.end(*notebooks)
    assert starts(world, "g", HOUR)


# No starvation


@pytest.mark.parametrize("patience", [None, "30m"], ids=["learned", "set"])
def test_a_gang_starts_where_every_job_runs_for_many_hours(patience):
    world = cluster(*[4] * 5, patience=patience)
    stream(world, "long", "org.b", minutes(6 * 60, 9 * 60), gpu=1)
    world.run(DAY)
    gang(world, "g", "org.a", [{"gpu": 4}] * 3)
    assert starts(world, "g", 3 * DAY if patience else DAY)


@pytest.mark.parametrize("kind", GANG_KINDS)
@pytest.mark.parametrize(
    ("theirs", "its"),
    [
        (Rules(), Rules()),
        (Rules(port=True), Rules(port=True)),
        (Rules(label="noisy"), Rules(avoids="noisy")),
        (Rules(avoids="g"), Rules(label="g")),
    ],
    ids=["plain", "port", "avoiding", "avoided"],
)
def test_a_gang_reserves_nodes_whatever_their_present_work_rules_out(theirs, its, kind):
    world = cluster(4, 4, 4, 4)
    stream(world, "small", "org.b", minutes(6, 12), gpu=4, rules=theirs)
    world.run(HOUR)
    gang(world, "g", "org.a", [{"gpu": 4, "rules": its}] * 3, kind=kind)
    world.run(5)
    assert "g" in world.holders()
    assert starts(world, "g", 25 * MINUTE)


def test_a_gang_that_keeps_to_one_rack_reserves_the_only_one_that_is_large_enough():
    world = cluster()
    for number, rack in enumerate("ppqqrrr"):
        world.node(f"n{number}", rack, gpu=4)
    stream(world, "small", "org.b", minutes(6, 12), gpu=1)
    world.run(20 * MINUTE)
    members = gang(world, "g", "org.a", [{"gpu": 4, "rules": Rules(label="g", one_rack=True)}] * 3)
    assert starts(world, "g", 25 * MINUTE)
    assert {member.node for member in members} == {"n4", "n5", "n6"}


def test_a_gang_that_keeps_to_one_rack_gets_its_headroom_and_its_rack():
    world = cluster(most=8)
    for number, rack in enumerate("ppqqq"):
        world.node(f"n{number}", rack, gpu=4)
    stream(world, "small", "org.b", minutes(5, 15), gpu=1)
    world.run(20 * MINUTE)
    gang(world, "g", "org.a", [{"gpu": 2, "rules": Rules(label="g", one_rack=True, avoids="g")}] * 3)
    assert starts(world, "g", HOUR)


@pytest.mark.parametrize("most", [None, 8], ids=["nodes", "headroom"])
@pytest.mark.parametrize("kind", GANG_KINDS)
@pytest.mark.parametrize("leaf", ["org.a", "org.b"])
def test_a_waiting_gang_keeps_its_room_through_a_restart(leaf, kind, most):
    world = cluster(*[40 if most else 4] * 2, most=most)
    (last,) = world.ask(world.app("last", "org.b"), gpu=1)
    world.run(1)
    gang(world, "g", "org.a", [{"gpu": 4}] * 2, kind=kind)
    world.run(MINUTE)
    world.ask(world.app("younger", leaf), 7, gpu=1)
    world.run(MINUTE)
    for seed in range(3):
        world.restart(random.Random(seed))
        world.run(10)
        assert world.running("younger") == 0
    world.end(last)
    world.run()
    assert world.running("g") == 2


# Gangs


def test_an_elastic_gang_starts_with_the_members_that_fit_and_grows_later():
    world = cluster(3)
    members = gang(world, "g", "org.a", [{"gpu": 5}, {"gpu": 1}, {"gpu": 3}, {"gpu": 2}], elastic=2)
    world.run(1)
    assert [member.node for member in members] == ["", "n0", "", "n0"]
    world.node("late", gpu=8)
    world.run(1)
    assert world.running("g") == 4


def with_a_member_drained(how, most=None):
    """A gang of three loses the member on n2, and a rival of higher priority is waiting."""
    world = cluster(2, 2, 2, most=most)
    members = gang(world, "g", "org.a", [{"gpu": 2}] * 3)
    world.run()
    world.ask(world.app("rival", "org.b"), gpu=2, priority=7, may_preempt=False)
    world.run(5)
    if how == "tainted":
        tainted = {**world.nodes["n2"].attributes, "fairhorn/taints": '[{"key": "repair"}]'}
        world.note("taint n2")
        world.do("update_node", "n2", None, tainted)
    elif how == "drained":
        world.drain("n2")
    if how == "lost":
        world.lose("n2")
    else:
        world.end(next(member for member in members if member.node == "n2"))
    world.run(5)
    world.node("spare", gpu=2)
    return world


@pytest.mark.parametrize("most", [None, 6], ids=["nodes", "headroom"])
@pytest.mark.parametrize("how", ["lost", "drained", "tainted"])
def test_a_member_that_is_drained_away_keeps_its_claim_as_a_lost_one_does(how, most):
    world = with_a_member_drained(how, most)
    assert not starts(world, "rival", 4 * MINUTE)
    world.ask("g", gpu=2)
    world.run()
    assert world.running("g", "rival") == (3, 0)


@pytest.mark.parametrize("how", ["lost", "drained"])
def test_that_claim_lapses_after_five_minutes(how):
    world = with_a_member_drained(how)
    assert not starts(world, "rival", 290)
    assert starts(world, "rival", 10)


def test_a_member_that_simply_ends_leaves_no_claim():
    assert starts(with_a_member_drained("finished"), "rival", 0)


def test_an_ask_that_a_vacancy_keeps_from_its_headroom_is_not_said_to_be_in_line():
    world = with_a_member_drained("lost", most=6)
    world.node("roomy", gpu=8)
    world.run(10)
    (reason,) = [each.reason for each in world.reader.reasons(["rival"]) if each]
    assert reason is not Reason.IN_LINE
    assert reason in [cause.reason for cause in explain(world.scheduler, "rival")[0].causes]


def test_executors_that_pass_a_reservation_leave_a_lost_members_room_on_its_node_alone():
    world = World()
    for name in "abc":
        world.node(name, gpu=4)
    world.app("gang", gang=2)
    for name, gpus in (("a", 4), ("c", 2)):
        world.ask("gang", gpu=gpus, on=name, tags=OPEN_ENDED)
    world.ask(world.app("spark"), gpu=2, on="b")
    world.run(1)
    world.ask(world.app("large"), gpu=4)
    world.run(30)
    world.lose("c")
    world.ask("spark", 2, gpu=1)
    world.run(60)
    world.ask("gang", gpu=2)
    world.run()
    assert world.running("gang", "spark") == (2, 1)
