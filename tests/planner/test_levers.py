"""An operator who pulls levers at random, also while a pass is under way."""

from contextlib import suppress
from dataclasses import replace

import pytest

from fairhorn_scheduler import Override, Rejected
from tests.core.chance import seeds
from tests.planner.jobs import Churn
from tests.planner.oracle import packing


def pull(world, app, wanted):
    """As a resource manager does, the world keeps the outcome to replay it."""
    with suppress(Rejected):
        override = world.scheduler.override("default", app, wanted)
        world.note(f"override {app} {override}")
        queue = world.reader.application(app).queue
        tags = {**world.apps[app].tags, "fairhorn/override": override.encode()}
        world.apps[app] = replace(world.apps[app], queue=queue, tags=tags)
        for work in world.waiting(app):
            work.queue = queue


@pytest.mark.parametrize("seed", seeds(5))
def test_held_work_takes_nothing_and_all_of_it_runs_once_released(seed):
    churn = Churn(seed, endless=0, upsets=True, preemption=True)
    world, rng = churn.world, churn.rng
    for _ in range(20):
        churn.add_gang()
        for _ in range(rng.randrange(12)):
            world.scheduler.schedule(1)
        world.do("release", "", "nothing")  # for the world to see what was decided
        for app in rng.sample(live := world.reader.application_ids(), min(2, len(live))):
            queue = rng.choice([world.reader.application(app).override.queue, "org.a", "c"])
            pull(world, app, Override(rng.random() < 0.4, rng.choice([None, -1, 5]), queue))
        held = {app for app in live if world.reader.application(app).override.held}
        starts, evictions = len(world.starts), len(world.evictions)
        churn.play(1)
        assert [work for work in world.starts[starts:] if work.app in held and not work.spec.task_group] == []
        assert [asker for _, asker in world.evictions[evictions:] if asker.app in held] == []
        assert held.isdisjoint(world.holders())
    for app in world.reader.application_ids():
        pull(world, app, Override(queue=world.reader.application(app).override.queue))
    world.run_out()
    for app in world.apps:
        needed = max(1, world.gangs.get(app, 1) - world.running(app))
        assert not packing(world, world.waiting(app), world.placed(), needed), f"{app} waits for ever"
