"""The first law of progress: no deadlock.

A Spark driver ends only once its executors have run. If a reservation waits for the driver's room and
keeps the executors out, neither moves. So they pass it.
"""

from __future__ import annotations

from functools import cache, partial

from ..books.partition import Partition
from ..line.line import Line
from ..line.walk import walk
from ..model.application import Application
from ..model.ask import Ask
from ..model.contender import Contender
from ..model.demand import Group
from ..model.limit import Limit
from ..model.reservation import Reservation, Tier
from ..model.steps import Steps
from ..plan.obstacles import Obstacles
from .base import Commit, Policy, Review, Sweep

# The law allows 30 seconds, and reviews may be 5 apart. Meanwhile a driver that is only a short task may end.
PASS_AFTER_SECONDS = 20.0

_Passes = frozenset[Reservation]


class Drivers(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._sweep = Sweep(partition)

    def review(self, review: Review) -> Steps[None]:
        reservations = [held for held in self.partition.reservations if held.tier is not Tier.NOMINATION]
        apps = self.partition.apps.values() if reservations else ()
        self.partition.meter.steps += len(apps) // 8
        if not any(app.order and app.drivers() for app in apps):
            return  # and asks for no further review
        ripe = [held for held in reservations if review.has_come(held.began_at + PASS_AFTER_SECONDS)]
        blocking = (yield from _Blockades(self.partition, ripe).by_application()) if ripe else {}
        if not blocking:
            return
        # Two drivers may each keep out the reservation that keeps out the other's executors.
        stuck = _with_juniors(frozenset[Reservation]().union(*set(blocking.values())))
        lanes = self.line.parking.parked()
        passed_over: set[Group] = set()
        refused: set[object] = set()

        def enter(contender: Contender) -> bool:
            return not isinstance(contender, Application) or contender in blocking

        self._sweep.resume()
        for group, job in walk(self.line.root, lanes, enter, lambda group: group not in passed_over):
            self.partition.meter.steps += 20
            started = False
            if review.has_come(job.since + PASS_AFTER_SECONDS):
                for passes in dict.fromkeys([blocking[job.app], stuck]):
                    if job.is_in_line and not started and (group.lane, passes) not in refused:
                        started = yield from self.try_to_start(job, job.asker()._replace(passes=passes))
                        refused.update([] if started else [(group.lane, passes)])
            if not started:
                passed_over.add(group)
            elif self._sweep.must_pause(review):
                return
            yield
        self._sweep.finish(review)


class _Blockades:
    """Which of some reservations each application's drivers are in the way of."""

    def __init__(self, partition: Partition, reservations: list[Reservation]) -> None:
        self._partition = partition
        self._reservations = set(reservations)
        self._obstacles = cache(partial(Obstacles, partition))
        self._waiting_at = cache(self._find_waiting_at)
        self._displacing: dict[Ask, list[Reservation]] = {}
        for held in reservations:
            for ask in held.displaced:
                self._displacing.setdefault(ask, []).append(held)

    def by_application(self) -> Steps[dict[Application, _Passes]]:
        found = {}
        for app in list(self._partition.apps.values()):
            self._partition.meter.steps += 1
            if app.order and app.placed:
                if blocked := frozenset(held for driver in app.drivers() for held in self._by(driver)):
                    found[app] = blocked
                yield
        return found

    def _by(self, driver: Ask) -> list[Reservation]:
        if driver.node is None or driver.stopping:
            return []
        near = [held for held in driver.node.holds if held in self._reservations]
        near += [held for limit in driver.app.limits for held in self._waiting_at(limit)]
        self._partition.meter.steps += 3 + 3 * len(near)
        blocked = [held for held in near if self._obstacles(held).include(driver) or self._awaits_nodes(held)]
        return blocked + self._displacing.get(driver, [])

    def _find_waiting_at(self, limit: Limit) -> list[Reservation]:
        holds = [held for held in limit.holds if held in self._reservations]
        return [held for held in holds if not held.nodes or self._obstacles(held).lack(limit)]

    def _awaits_nodes(self, held: Reservation) -> bool:
        """It has its headroom and no nodes yet, so any work may turn out to be in its way."""
        return not (held.nodes or any(map(self._obstacles(held).lack, held.limits)))


def _with_juniors(stuck: _Passes) -> _Passes:
    """A reservation that queues behind a stuck one on a node is stuck too. A higher tier does not queue."""
    return stuck.union(
        other
        for held in stuck
        for node in held.nodes
        for other in node.holds
        if other.number > held.number and other.tier <= held.tier
    )
