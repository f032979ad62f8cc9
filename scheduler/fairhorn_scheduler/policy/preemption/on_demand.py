"""Evicts for waiting work that is entitled to it, and claims the freed room for that work."""

from ...messages import Termination
from ...record import EvictionRule
from ...state.ask import Ask
from ...state.line import Group
from ...state.member import Member
from ...state.parking import Lane
from ...state.queue import Queue
from ...state.reservation import Claimant, Reservation, Tier
from ...state.resources import add, excess, shortfall
from ...state.topology import admits
from ...state.walk import walk
from ..base import Policy, Review
from ..fit import blocking_limit, full_slot, headroom, room_on
from ..forecast import Forecast
from ..packing import is_open_to
from .mandate import staying
from .search import Eviction, Search

_WORK_PER_TURN = 20


def _has_grounds(leaf: Queue) -> bool:
    """A quick test that any preemption on behalf of a leaf must pass."""
    unused = (staying(queue, t) < amount for queue in leaf.path_up for t, amount in queue.guaranteed.items())
    return leaf.settings.preempt_within or any(unused)


class Preemption(Policy):
    def review(self, review: Review) -> None:
        partition = self.partition
        for claim in list(partition.reservations):
            if claim.tier is Tier.CLAIM and not claim.vacancy and not self._will_come_true(claim):
                partition.cancel_reservation(claim)
        parked = partition.line.parking.parked()
        review.work += len(parked)
        search = Search(partition)
        if lanes := {lane for lane in parked if lane.need.is_pinned}:
            self._serve(search, review, lanes, pinned=True)
        lanes = {lane for lane in parked if lane.need.standing.may_preempt and not lane.need.is_pinned}
        if lanes and partition.config.preemption_enabled:
            self._serve(search, review, lanes, pinned=False)
        review.work += search.work

    def _serve(self, search: Search, review: Review, lanes: set[Lane], *, pinned: bool) -> None:
        passed_over: set[Group] = set()
        survey_work = 0

        def enter(member: Member) -> bool:
            if member.lanes.keys().isdisjoint(lanes):
                return False
            return pinned or not isinstance(member, Queue) or bool(member.children) or _has_grounds(member)

        for _, group, asks in walk(
            self.partition.queues.root, enter, lambda group: group.lane in lanes and group not in passed_over
        ):
            review.work += _WORK_PER_TURN
            if asks[0].reservation and asks[0].reservation.tier is Tier.CLAIM:
                continue
            due = min(ask.created_at for ask in asks) + group.app.queue.settings.preemption_delay
            if not pinned and due > review.now:
                review.again_at(due)
                passed_over.add(group)
            elif full_slot(group.lane.slots):
                passed_over.add(group)
            elif eviction := search.find(asks, group.lane.need.standing):
                self._carry_out(search, asks, eviction, pinned)
                review.work, search.work = review.work + search.work, 0
                # Each review must first survey the nodes, so it goes on for as long again as that took.
                survey_work = survey_work or review.work
                if review.work > 2 * survey_work and review.out_of_budget():
                    return
            elif not (pinned and self._wait_on_node(group, asks)):
                passed_over.add(group)

    def _carry_out(self, search: Search, asks: tuple[Ask, ...], eviction: Eviction, pinned: bool) -> None:
        partition, app = self.partition, asks[0].app
        message = f"preempted for {asks[0].key} of application {app.id} in queue {app.queue.path}"
        for victim in eviction.victims:
            partition.evict(victim, Termination.PREEMPTED_BY_SCHEDULER, message)
            rule = EvictionRule.PRIORITY if victim.app.queue is app.queue else EvictionRule.GUARANTEE
            partition.record_eviction(
                victim, EvictionRule.REQUIRED_NODE if pinned else rule, app.queue.path, asks[0]
            )
        nodes = () if partition.unlimited_node else eviction.nodes
        search.note_claim(partition.reserve(asks, Tier.CLAIM, nodes, app.limits), eviction.victims)

    def _wait_on_node(self, group: Group, asks: tuple[Ask, ...]) -> bool:
        """An ask that cannot evict enough on the one node that it may use collects room there."""
        partition, need = self.partition, group.lane.need
        if asks[0].reservation and asks[0].reservation.nodes:
            return True
        if partition.unlimited_node or blocking_limit(
            partition, group.app.limits, need.total, Claimant.of(asks)
        ):
            return False
        plan = Forecast(partition).plan(asks, None)
        if plan is None or any(held.tier is Tier.REQUIRED_NODE for node in plan.nodes for held in node.holds):
            return False
        partition.reserve(asks, Tier.REQUIRED_NODE, plan.nodes, group.app.limits)
        return True

    def _will_come_true(self, claim: Reservation) -> bool:
        """Whether the work will fit once the releases that it waits for are confirmed."""
        partition, now = self.partition, self.partition.clock.now
        claimant = Claimant.of(claim.asks, claim.standing)
        awaited = bool(partition.ledger.leaving) and any(ask.shape.peers for ask in claim.asks)
        for ask, node in zip(claim.asks, claim.nodes, strict=False):
            room = node.being_freed()
            awaited = awaited or bool(room)
            add(room, room_on(node, claimant, now).items())
            if shortfall(room, node.holds[claim].items()):
                return False
            if not is_open_to(node, ask.shape) or not admits(node, ask.shape.without_peers()):
                return False
        for limit in claim.app.limits:
            room = headroom(limit, claimant, now)
            awaited = awaited or bool(excess(room, claim.total))
            if excess(
                {name: amount + limit.leaving.get(name, 0) for name, amount in room.items()}, claim.total
            ):
                return False
        return awaited
