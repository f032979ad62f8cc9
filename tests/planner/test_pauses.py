"""Commands arrive, and time passes, while the scheduler is in the middle of a search."""

import random

import pytest

from tests.core.chance import seeds
from tests.core.cluster import Cluster, config, queue
from tests.planner.jobs import Churn
from tests.planner.oracle import packing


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
