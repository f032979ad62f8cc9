"""Commands arrive, and time passes, while the scheduler is in the middle of a search."""

import random

import pytest

from tests.core.chance import seeds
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
