"""The chooser for reserving and estimating: room that will be free soonest, once running work has ended."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice
from math import inf
from operator import itemgetter
from typing import NamedTuple

from ..books.bookings import Burdens
from ..books.partition import Partition
from ..books.peer_check import reserved_against
from ..model.ask import Ask
from ..model.demand import Job
from ..model.node import Node
from ..model.reservation import Reservation, Tier
from ..model.resources import Resources, Room, UnlimitedRoom, covers, excess
from ..model.shape import Shape
from ..model.steps import Steps
from .chooser import Offer, Ranked, Rankings
from .devices import burdens_of, leeway_of
from .forecast import Forecast
from .limits import tightest
from .packer import Plan, replay
from .patience import Patience
from .search import pack
from .trial import Trial


class Wait(NamedTuple):
    shared: int  # how many others have reserved there first
    until: float
    for_a_driver: bool  # which itself waits for asks, and may never end without them
    distance: float  # with no declared runtimes, the node that lacks least is likeliest


_AT_ONCE = Wait(0, -inf, False, 0.0)


class Soonest:
    """For one job. Given a forecast, it plans behind the work assumed there instead of the holds."""

    def __init__(
        self,
        partition: Partition,
        job: Job,
        rankings: Rankings,
        patience: Patience | None = None,
        forecast: Forecast | None = None,
    ) -> None:
        self._partition, self._job, self._rankings = partition, job, rankings
        self._own = job.reservation
        self._patience = patience or Patience(
            partition, job.app.queue, self._own.since if self._own else job.since
        )
        self._standing = None if forecast else job.demand.standing._replace(span=inf, may_preempt=False)
        self._forecast = forecast or Forecast(partition)

    def plan(self) -> Steps[Plan | None]:
        """None if the job would not fit its nodes and limits once all that it may wait for had ended."""
        ceiling = self._ceiling()
        if excess(ceiling, self._job.demand.least()):
            return None
        outcome = yield from pack(self._trial(), self._job, self, ceiling)
        return outcome if isinstance(outcome, Plan) else None

    def confirm(self, reservation: Reservation) -> Steps[Plan | None]:
        """A reservation's plan as it is now, if it can still come true."""
        if not reservation.is_intact or excess(self._ceiling(), reservation.total):
            return None
        return (yield from replay(self._trial(), reservation.assignments, self))

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        plain, attributes = shape.plain, self._partition.attributes
        ranked = yield from self._rankings.get(
            (Soonest, plain, self._standing),
            lambda: attributes.passing(plain.filter),
            partial(self._least_wait, plain),
        )
        own = [Ranked(_AT_ONCE, node.id, node) for node in self._own.nodes] if self._own else []
        return chain(own, ranked)

    def most_room(self, trial: Trial, node: Node) -> Room:
        if node.unlimited:
            return UnlimitedRoom()
        trial.meter.steps += len(node.allocations) // 4
        room = Room(node.capacity)
        room.take(trial.added.get(node, {}).items())
        for ask in node.allocations:
            if (ask.terms.lasts or ask.overdue or ask.outlasted_since < inf) and not self._patience.waits_for(
                ask
            ):
                room.take(ask.shape.amounts)
        return room

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        most = self.most_room(trial, node)
        if not (most.fits(shape.amounts) and node.suits(shape)):
            return None
        if (displaced := self._to_wait_out(trial, shape, node)) is None:
            return None
        room, forecast = self._behind_the_assumed(trial.room(node), node), self._forecast
        ways = trial.ways(shape, node, most, room, lambda: self._burdens(node))
        times = [
            (self._when(trial, booked, node, room.lack(booked.amounts)), booked)
            for booked in islice(ways, None if self._partition.ledger.timed else 1)
        ]
        if not times:
            return None
        until, booked = min(times, key=itemgetter(0))
        until = max(until, forecast.end_of_all(displaced))
        if until == inf:
            trial.meter.steps += len(node.allocations) // 2
            for ask in node.allocations:
                if not ask.foreign and ask.app.order and ask in ask.app.drivers():
                    most.take(ask.shape.amounts)
        shared = self._count_others(chain(node.holds, reserved_against(node, shape)), self._own)
        shared += bool(self._own and node in self._own.contested)
        distance = self._distance(room, shape, node, room.lack(shape.amounts)) + len(displaced)
        return Offer(Wait(shared, until, not most.fits(booked.amounts), distance), node, displaced, booked)

    def _when(self, trial: Trial, booked: Shape, node: Node, lack: Resources) -> float:
        limits = self._job.app.limits if trial.leeway else ()
        headrooms = [self._forecast.headroom_at(limit, booked.charge) for limit in limits]
        return max([self._forecast.when_on(node, lack, trial.is_gone), *headrooms])

    def _burdens(self, node: Node) -> Burdens:
        """Devices that are held for others come last; then they go by when they are free."""
        end_of = self._forecast.end_of
        burdens = burdens_of(node.allocations, lambda asks: (False, max(map(end_of, asks)), len(asks)))
        held = [name for each, amounts in node.holds.items() if each is not self._own for name in amounts]
        return {**burdens, **dict.fromkeys([*held, *self._forecast.assumed_at(node)], (True, inf, 0))}

    def total(self, costs: Sequence[Wait]) -> tuple[int, float, float, bool]:
        """The longest wait. Among equal ones, the rack with 13 of 16 nodes free beats that with 12.

        A driver only breaks ties, or after a restart a gang would leave the room that it had collected.
        """
        worst = Wait(*map(max, zip(_AT_ONCE, *costs, strict=True)))
        return worst.shared, worst.until, sum([each.distance for each in costs]), worst.for_a_driver

    def _trial(self) -> Trial:
        trial = Trial(self._partition, None, self._job.demand.censuses())
        trial.leeway = leeway_of(self._job, self._patience.eventual_headroom)
        return trial

    def _ceiling(self) -> Resources:
        job = self._job
        tight = [limit for limit in job.app.limits if job.spares or excess(limit.unused(), job.demand.total)]
        return tightest(map(self._patience.eventual_headroom, tight))

    def _least_wait(self, shape: Shape, node: Node) -> Wait | None:
        if not (node.schedulable and covers(node.capacity, shape.amounts)):
            return None
        if self._standing and not (shape.need or shape.pieces or node.holds):  # most nodes, most of the time
            free, lack, distance = node.free, {}, 0.0
            for name, amount in shape.amounts:
                if (missing := amount - free.get(name, 0)) > 0:
                    lack[name] = missing
                    distance += missing / amount
            return Wait(0, self._forecast.when_on(node, lack), False, distance)
        room, bookings = self._behind_the_assumed(Room(node.free), node), self._partition.bookings
        lack = room.lack(shape.amounts)
        until = self._forecast.when_on(node, lack)
        if shape.need and not bookings.may_fit(shape, node, room):
            if not bookings.could_ever_fit(shape, node):
                return None
            until = max(until, self._forecast.next_release_on(node))
        shared = self._count_others(node.holds, None) if node.holds else 0
        return Wait(shared, until, False, self._distance(room, shape, node, lack))

    def _behind_the_assumed(self, room: Room, node: Node) -> Room:
        if self._standing is None:
            room.take(self._forecast.assumed_at(node).items())
        return room

    def _distance(self, room: Room, shape: Shape, node: Node, lack: Resources) -> float:
        amounts = sum([lack[name] / amount for name, amount in shape.amounts if name in lack])
        return amounts + self._partition.bookings.gap(shape, node, room)

    def _count_others(self, holds: Iterable[Reservation], own: Reservation | None) -> int:
        """An admitted application's room is as good as used. It may have a little of every node."""
        if (standing := self._standing) is None:
            return 0
        return sum(
            held is not own and not (held.tier is Tier.ORDINARY and standing.outranks(held.standing))
            for held in holds
            if held.tier is not Tier.ADMISSION
        )

    def _to_wait_out(self, trial: Trial, shape: Shape, node: Node) -> tuple[Ask, ...] | None:
        """The allocations that the shape's peer rules need gone. None if waiting cannot satisfy the rules."""
        displaced: dict[Ask, None] = {}
        for objection in trial.peers.objections(node, shape):
            trial.meter.steps += 2 + len(objection.allocations)
            ending = [
                ask
                for ask in objection.allocations
                if not trial.is_gone(ask) and self._patience.waits_for(ask)
            ]
            if len(ending) < objection.excess:
                return None
            displaced.update(dict.fromkeys(sorted(ending, key=self._forecast.end_of)[: objection.excess]))
        return tuple(displaced)


def waits_of(plan: Plan) -> Wait:
    """The worst of each part of a plan's costs."""
    return Wait(*map(max, zip(*plan.costs, strict=True)))
