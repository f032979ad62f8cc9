"""Commands arrive, and time passes, while the scheduler is in the middle of a search."""

import random
from itertools import count

import pytest

from tests.core.chance import seeds
from tests.core.cluster import Cluster, config, queue
from tests.planner.jobs import Churn
from tests.planner.oracle import packing
from tests.planner.world import World


@pytest.mark.parametrize("preemption", [False, True], ids=["polite", "preempting"])
# In 1006 a gang has the headroom of one limit when its patience runs out for the work at the next.
@pytest.mark.parametrize("seed", sorted({*seeds(4), 1006}))
def test_nothing_is_overfilled_or_forgotten(seed, preemption):
    churn = Churn(seed, endless=0.2, upsets=True, preemption=preemption)
    world, rng = churn.world, random.Random(seed)
    world.interrupt_after = lambda: rng.choice([1, 2, 4, 8, 16, 32])
    churn.play(30)
    world.interrupt_after = None
    world.run_out()
    for app in world.apps:
        needed = max(1, world.gangs.get(app, 1) - world.running(app))
        found = packing(world, world.waiting(app), world.placed(), needed)
        assert not found, f"{app} waits for ever, though {found} fits; room is held for {world.holders()}"
    assert not world.holders(), "room is held for ever"


@pytest.mark.parametrize("pause", range(1, 12))
def test_nobody_is_evicted_for_an_ask_that_is_withdrawn_at_any_pause(pause):
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "1"}), queue("b")))
    cluster.node("n", gpu=1)
    for app, path in (("borrower", "root.b"), ("owed", "root.a")):
        cluster.app(app, path)
        cluster.ask(app, gpu=1)
    cluster.scheduler.advance(cluster.now + 60)
    for _ in range(pause):
        cluster.scheduler.schedule(1)
    cluster.scheduler.take_decisions()
    cluster.release("owed", "owed-0")
    assert (cluster.preempted(), list(cluster.state.reservations)) == ([], [])


def executor_behind_a_reservation(world):
    world.ask(world.app("spark"), gpu=1, originator=True)
    world.run()
    world.ask(world.app("large"), gpu=4)
    world.run(5)
    (executor,) = world.ask("spark", gpu=1)
    world.run(19)
    world.scheduler.advance(world.now + 2)
    return executor


def executor_of_a_total(world):
    world.ask(world.app("spark", tags={"fairhorn/min-resources": '{"gpu": 4}'}), gpu=1)
    world.run(5)
    return world.ask("spark", gpu=1)[0]


def ask_tied_to_a_node(world):
    world.ask(world.app("daemon"), gpu=1)
    world.run(5)
    return world.ask("daemon", gpu=1, tied_to="n")[0]


@pytest.mark.parametrize("story", [executor_behind_a_reservation, executor_of_a_total, ask_tied_to_a_node])
def test_an_ask_that_outgrows_its_limit_at_any_pause_does_not_start_out_of_turn(story):
    for pause in count(1):
        world = World(queue("default", max={"gpu": 4}))
        world.node("n", gpu=16)
        ask = story(world)
        world.interrupt_after = lambda pause=pause: pause
        world.run()
        if ask.node:
            break
        world.resend(ask, gpu=4)
        world.interrupt_after = None
        world.run(5)
        assert not ask.node
    assert pause > 1
