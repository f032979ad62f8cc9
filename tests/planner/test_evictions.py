"""Every eviction serves its asker, and evictions come to an end."""

from typing import NamedTuple

import pytest

from tests.core.chance import seeds
from tests.planner.jobs import Churn


class Promise(NamedTuple):
    victims: list  # one, or a gang's
    asker: object
    awaited: list  # all that was stopping at the time, since the plan may count on any of it
    peers: list  # the asker's application, as it ran
    starts: int
    upsets: int


class Promises:
    """Once all that was stopping has stopped, the asker runs, and on a node that its victim left.

    Premises: meanwhile no node changes, nothing is resized, no foreign work arrives, the scheduler does not
    restart, and the asker's application neither withdraws the ask nor loses an allocation. A victim that
    shares a limit with the asker may have gone for its headroom, so then any node will do.
    """

    def __init__(self, world):
        self.world, self.open, self.kept = world, [], 0
        self._evictions, self._starts = 0, 0
        world.at_rest.append(self.review)

    def review(self):
        world, units = self.world, {}
        for victim, asker in world.evictions[self._evictions :]:
            units.setdefault((victim.app if victim.app in world.gangs else victim, asker), []).append(victim)
        stopping = [work for work in world.work.values() if work.leaving]
        self.open += [
            Promise(victims, asker, stopping, world.staying(asker.app), self._starts, world.upsets)
            for (_, asker), victims in units.items()
        ]
        self._evictions, self._starts = len(world.evictions), len(world.starts)
        for promise in [each for each in self.open if not any(w.key in world.work for w in each.awaited)]:
            self.open.remove(promise)
            if self._stands(promise):
                self._judge(promise)

    def _stands(self, promise):
        world, asker = self.world, promise.asker
        is_whole = set(promise.peers) <= set(world.staying(asker.app))
        return promise.upsets == world.upsets and is_whole and (asker.node or asker.key in world.work)

    def _judge(self, promise):
        world, asker, victims = self.world, promise.asker, promise.victims
        started = [
            work
            for work in world.starts[promise.starts :]
            if work is asker or (work.app == asker.app and asker.app in world.gangs)
        ]
        assert started, f"{victims} stopped for {asker}, which has not started"
        if not any(limit.binds(asker) and limit.binds(victims[0]) for limit in world.limits):
            freed, taken = {work.node for work in victims}, {work.node for work in started}
            assert freed & taken, f"{victims} left {freed} for {asker}, which started on {taken}"
        self.kept += 1


def promises_kept(seed, *, busy):
    churn = Churn(seed, endless=0.5 if busy else 1, upsets=busy, preemption=True, topology=seed % 4 == 3)
    promises = Promises(churn.world)
    churn.play(22)
    churn.world.run(600)
    return promises.kept


@pytest.mark.parametrize("seed", seeds(24))
def test_the_asker_starts_in_the_freed_room(seed):
    promises_kept(seed, busy=False)


@pytest.mark.parametrize("seed", seeds(24))
def test_the_asker_starts_in_the_freed_room_while_other_work_comes_and_goes(seed):
    promises_kept(seed, busy=True)


def test_these_worlds_do_evict():
    assert any(promises_kept(seed, busy=False) >= 3 for seed in range(10))


@pytest.mark.parametrize("seed", seeds(24))
def test_with_steady_demand_evictions_settle(seed):
    """Nothing ends, victims are asked for again, and the guarantees often exceed the cluster."""
    churn = Churn(seed, endless=1, upsets=seed % 2, preemption=True, nodes=(1, 2))
    world = churn.world
    churn.play(16)
    bound = len(world.evictions) + 5 * len(world.work)  # a cycle would pass any bound

    def still_within_bound():
        assert len(world.evictions) <= bound, "evictions go on and on"

    world.at_rest.append(still_within_bound)
    world.run(3600)
    world.run_out()
