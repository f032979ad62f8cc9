"""Which waiting work is worth trying.

Groups of asks that would meet the same fate share a lane. When one of them is refused, the lane is parked
under the refusal, and opens again only when that changes. Neither step touches the groups or their order,
so its cost does not depend on how much is waiting.
"""

from collections import Counter
from collections.abc import Hashable

from ..model.ask import Ask
from ..model.budget import bill_of
from ..model.census import Census
from ..model.demand import Demand, Group, Lane, Parts, Refusal, choosy_budgets, choosy_limits, parts_of
from ..model.limit import Limit
from ..model.reservation import Reservation, Standing, Tier


def _shares_the_fate_of_plain_work(ask: Ask) -> bool:
    """Whether it finds no node, its own reserved one aside, when a like ask without peer rules finds none."""
    if ask.terms.topology:
        return False
    if (held := ask.reservation) is None:
        return ask.shape.peers is not None
    return ask.shape.peers is None and held.tier is Tier.ORDINARY and bool(held.nodes)


def _topology_of(group: Group, asks: tuple[Ask, ...]) -> Hashable:
    """Like gangs fare alike until they have members to stay beside."""
    members = Counter([(ask.shape, ask.terms.topology) for ask in (*asks, *group.spares)])
    if not any(parts for _, parts in members):
        return None
    return tuple(members.items()), None if group.together and not group.app.placed else group.app


class Parking:
    def __init__(self) -> None:
        self.demands: dict[Hashable, Demand] = {}
        # These sets are never walked in a way that lets their order reach a decision.
        self.open: set[Lane] = set()
        self.for_nodes: dict[Demand, set[Lane]] = {}
        self.on_limit: dict[Limit, set[Lane]] = {}
        self._by_census: dict[Census, dict[Demand, None]] = {}
        # Reserved lanes whose own room has changed. A refusal of other work says nothing about them.
        self.with_own_room: set[Lane] = set()

    def join(self, group: Group) -> Lane:
        app, head = group.app, group.asks[0]
        asks = tuple(group.asks) if group.together else (head,)
        standing = Standing.of((*asks, *group.spares))
        spares = parts_of(group.spares) if group.spares else ()
        # What a gang with spares starts with depends on its limits, so it shares its demand with no other.
        topology = _topology_of(group, asks) if app.parts else None
        parts = parts_of(asks)
        choosy = choosy_limits(app.limits, parts + spares) if app.limits else ()
        choosy += choosy_budgets(app, parts + spares) if app.queue.budgets else ()
        owner = (topology, choosy) if choosy else topology
        demand = self._demand(parts, standing, spares, head.reservation, app if spares else owner)
        demand.topology, demand.limits = topology, choosy
        if demand.plain is None and not (demand.is_gang or choosy) and _shares_the_fate_of_plain_work(head):
            demand.plain = self._demand(((head.shape.plain, 1),), standing, (), None, None)
        key = app.limits, app.slots_needed(), bill_of(asks, group.spares)
        lane = demand.lanes.get(key)
        if lane is None:
            lane = demand.lanes[key] = Lane(demand, *key)
            for each in filter(None, (demand, demand.plain)):
                each.covered.add(lane)
            self.open.add(lane)
            if head.reservation:
                self.with_own_room.add(lane)
        lane.groups += 1
        return lane

    def leave(self, lane: Lane) -> None:
        lane.groups -= 1
        if lane.groups:
            return
        self._take_out(lane)
        self.with_own_room.discard(lane)
        del lane.demand.lanes[lane.limits, lane.slots, lane.bill]
        for demand in filter(None, (lane.demand, lane.demand.plain)):
            demand.covered.remove(lane)
            if not demand.covered:
                del self.demands[demand.key]

    def park_for_nodes(self, demand: Demand, refusal: Refusal, tried: Lane | None = None) -> None:
        """Park every open lane that a demand covers."""
        if tried:
            self.with_own_room.discard(tried)
        if lanes := (self.open & demand.covered) - self.with_own_room:
            self.open -= lanes
            self.for_nodes.setdefault(demand, set()).update(lanes)
            demand.refusal = refusal
            for census in demand.censuses():
                self._by_census.setdefault(census, {})[demand] = None

    def park_on_limit(self, lane: Lane, limit: Limit) -> None:
        self._take_out(lane)
        lane.parked_on = limit
        self.on_limit.setdefault(limit, set()).add(lane)

    def wake_demand(self, demand: Demand) -> None:
        if (lanes := self.for_nodes.pop(demand, None)) is None:
            return
        self.open |= lanes
        demand.refusal = None
        for census in demand.censuses():
            if (demands := self._by_census.get(census)) is not None:
                demands.pop(demand, None)
                if not demands:
                    del self._by_census[census]

    def watching(self, census: Census) -> list[Demand]:
        return list(self._by_census.get(census, ()))

    def wake_lane(self, lane: Lane) -> None:
        self._take_out(lane)
        self.open.add(lane)

    def wake_for_own_room(self, lane: Lane) -> None:
        self.with_own_room.add(lane)
        if lane.parked_on is None:
            self.wake_lane(lane)

    def parked(self) -> set[Lane]:
        return set[Lane]().union(*self.for_nodes.values(), *self.on_limit.values())

    def _demand(
        self,
        parts: Parts,
        standing: Standing,
        spares: Parts,
        reservation: Reservation | None,
        owner: Hashable,
    ) -> Demand:
        key = parts, standing, spares, reservation, owner
        demand = self.demands.get(key)
        if demand is None:
            demand = self.demands[key] = Demand(parts, standing, spares, reservation)
            demand.key = key
        return demand

    def _take_out(self, lane: Lane) -> None:
        """Of wherever it is."""
        if lane in self.open:
            self.open.remove(lane)
        elif limit := lane.parked_on:
            lane.parked_on = None
            self.on_limit[limit].remove(lane)
            if not self.on_limit[limit]:
                del self.on_limit[limit]
        else:
            for demand in filter(None, (lane.demand, lane.demand.plain)):
                if lane in (lanes := self.for_nodes.get(demand, set())):
                    lanes.remove(lane)
                    if not lanes:
                        self.wake_demand(demand)
