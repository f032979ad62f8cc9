"""Parks refused work, and opens again the lanes that a change may have helped."""

from __future__ import annotations

from collections.abc import Collection

from ..books.changes import Changes
from ..books.partition import Partition
from ..books.peer_check import AS_IT_IS
from ..line.parking import Parking
from ..model.demand import Demand, Lane, Refusal, Shortage
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Tier
from ..model.resources import Resources, Room, covers
from ..model.shape import Shape
from ..model.steps import Steps
from ..model.topology import Members, home_of, settled_nodes
from ..plan.budgets import blocking_budget
from ..plan.free_now import may_borrow
from ..plan.limits import passes
from ..plan.trial import Trial

_FEW_NODES = 32  # with more changed than this, trying a demand is quicker than testing each
_MOST_COUNTED = 16  # of asks with claims on one node, past which it is taken to hold any number
_COSTLY_STEPS = 60_000
_REST_PER_STEP = 10e-6  # seconds, which keeps a search that always fails to a tenth of the time


class Waker:
    def __init__(self, partition: Partition, parking: Parking) -> None:
        self._partition, self._parking = partition, parking
        self._resting: dict[Demand, bool] = {}  # after a costly refusal; and whether it is to wake then
        # One release can wake thousands of kinds of ask, of which the first takes the room. The rest are
        # then parked again by the test that woke them, which is far cheaper than trying each.
        self._woken: dict[Demand, None] = {}
        self._woken_by: dict[Node, None] = {}
        self._woken_lanes: dict[Lane, Limit] = {}
        self._refusals_to_go = 0

    def park(self, lane: Lane, refusal: Refusal, steps: int) -> None:
        demand, plain = lane.demand, lane.demand.plain
        if refusal.limit:
            self._parking.park_on_limit(lane, refusal.limit)
        else:
            is_plain_too = plain and (demand.reservation or self._fits_nowhere(plain))
            self._parking.park_for_nodes(plain if plain and is_plain_too else demand, refusal, lane)
        if steps > _COSTLY_STEPS and demand.is_gang and demand not in self._resting:
            clock = self._partition.clock
            self._resting[demand] = False
            clock.call_at(clock.now + steps * _REST_PER_STEP, lambda: self._end_rest(demand))
        self._refusals_to_go -= 1
        if self._refusals_to_go <= 0 and self._parking.open:
            self._park_again()

    def forget_woken(self) -> None:
        """Call when no lane is open."""
        if self._woken_by or self._woken_lanes:
            self._woken, self._woken_by, self._woken_lanes = {}, {}, {}

    def wake(self, changes: Changes) -> Steps[None]:
        parking, meter = self._parking, self._partition.meter
        self._refusals_to_go = 0
        for census in changes.censuses:
            for demand in parking.watching(census):
                self._wake(demand)
        for members in changes.parts:
            self._follow_home(members)
            yield
        for limit in changes.limits:
            lanes = parking.on_limit.get(limit, ())
            meter.steps += 2 * len(lanes)
            for lane in [lane for lane in lanes if self._clears(lane, limit)]:
                parking.wake_lane(lane)
                self._woken_lanes[lane] = limit
            yield
        self._woken_by.update(changes.nodes)
        if len(self._woken_by) > _FEW_NODES:
            self._woken, self._woken_by = {}, dict.fromkeys(changes.nodes)
        if parking.for_nodes and (changes.nodes or changes.limits):
            yield from self._wake_for_nodes(changes)

    def _wake_for_nodes(self, changes: Changes) -> Steps[None]:
        partition, nodes = self._partition, changes.nodes
        most_free, is_few = _most_free(nodes), len(nodes) <= _FEW_NODES
        partition.meter.steps += len(nodes)
        gained: dict[Shape, int] = {}
        for demand in list(self._parking.for_nodes):
            partition.meter.steps += 1
            refusal, held = demand.refusal, demand.reservation
            if refusal is None or (held and held.tier is Tier.NOMINATION and held.displaced):
                continue
            has_more_leeway = demand.limits and not changes.limits.keys().isdisjoint(demand.limits)
            if partition.unlimited_node or (demand.spares and changes.limits) or has_more_leeway:
                self._wake(demand)
            elif refusal.shortage:
                shape, missing = refusal.shortage
                if shape.plain not in gained:
                    gained[shape.plain] = self._room_for(shape.plain, nodes)
                    yield
                if missing > gained[shape.plain]:
                    demand.refusal = refusal._replace(shortage=Shortage(shape, missing - gained[shape.plain]))
                else:
                    self._wake(demand)
            elif demand.is_divisible:
                self._wake(demand)
            elif demand.is_gang:
                # Its members change what their fellows' rules see, so only the rest is a sure test.
                shapes = [shape.plain for shape in demand.shapes() if covers(most_free, shape.amounts)]
                if any(not is_few or self._takes(demand, shape, nodes) for shape in shapes):
                    self._wake(demand)
                yield
            elif covers(most_free, (shape := demand.parts[0][0]).amounts):
                if not is_few or self._takes(demand, shape, nodes):
                    self._wake(demand)
                    if is_few and not (shape.peers or held or demand.limits or demand.topology):
                        self._woken[demand] = None
                yield

    def _follow_home(self, members: Members) -> None:
        """When a part comes to another domain, or is free again, what waits in it needs another look."""
        app, partition = members.app, self._partition
        settled = settled_nodes(app, members.key, None)
        partition.meter.steps += 5 + len(settled) + len(members.asks) // 16
        if (home := home_of(members.key, settled)) != members.last_home:
            members.last_home = home
            partition.outlook_version += bool(app.reservations)
            partition.meter.steps += len(app.groups)
            for group in app.groups.values():
                self._wake(group.lane.demand)

    def _wake(self, demand: Demand) -> None:
        if demand in self._resting:
            self._resting[demand] = True
        else:
            self._parking.wake_demand(demand)

    def _end_rest(self, demand: Demand) -> None:
        if self._resting.pop(demand):
            self._parking.wake_demand(demand)
            self._partition.changes.any = True

    def _park_again(self) -> None:
        parking = self._parking
        self._partition.meter.steps += 2 * (len(self._woken) + len(self._woken_lanes))
        for demand in [
            each for each in self._woken if not self._takes(each, each.parts[0][0], self._woken_by)
        ]:
            parking.park_for_nodes(demand, Refusal())
            del self._woken[demand]
        for lane, limit in list(self._woken_lanes.items()):
            if lane in parking.open and not self._clears(lane, limit):
                parking.park_on_limit(lane, limit)
            if lane not in parking.open:
                del self._woken_lanes[lane]
        self._refusals_to_go = (len(self._woken) + len(self._woken_lanes)) // 8

    def _clears(self, lane: Lane, limit: Limit) -> bool:
        if limit.kind == "budget":
            return blocking_budget(lane.bill, lane.demand.asker(), self._partition.clock.now) is not limit
        if limit in lane.slots and not limit.has_slot():
            return False
        total = lane.demand.least()
        return limit.has_room(total) or passes(limit, total, lane.demand.asker(), self._partition.clock.now)

    def _fits_nowhere(self, demand: Demand) -> bool:
        partition, shape = self._partition, demand.parts[0][0]
        if shape.required_node or partition.index.first_fit(shape):
            return False
        held = partition.ledger.held_nodes if may_borrow(partition, demand.asker()) else {}
        return not self._takes(demand, shape, held)

    def _takes(self, demand: Demand, shape: Shape, nodes: Collection[Node]) -> bool:
        self._partition.meter.steps += 1 + len(nodes) // 2
        may_fit = self._partition.bookings.may_fit
        for node in nodes:
            if covers(node.free, shape.amounts) and node.suits(shape) and AS_IT_IS.allows(node, shape):
                if covers(node.room, shape.amounts) and may_fit(shape, node, node.room):
                    return True
                room = Trial(self._partition, demand.asker()).room(node) if node.holds else None
                if room is not None and room.fits(shape.amounts) and may_fit(shape, node, room):
                    return True
        return False

    def _room_for(self, shape: Shape, nodes: Collection[Node]) -> int:
        """At most how many of a shape the nodes could take, were nothing held there."""
        self._partition.meter.steps += len(nodes)
        roomy = [node for node in nodes if covers(node.free, shape.amounts) and node.suits(shape)]
        count = self._partition.bookings.count
        return sum(count(shape, node, Room(node.free), _MOST_COUNTED) for node in roomy)


def _most_free(nodes: Collection[Node]) -> Resources:
    most: Resources = {}
    for node in nodes:
        for name, amount in node.free.items():
            if amount > most.get(name, 0):
                most[name] = amount
    return most
