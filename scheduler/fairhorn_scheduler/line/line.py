"""The order in which waiting asks are served: queues, then applications, then groups of like asks.

Each level is a sorted list that holds only what has something waiting. An allocation moves one entry on
each level of its own path.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import Any

from ..model.application import Application
from ..model.ask import Ask, age_order
from ..model.contender import Contender, Rank
from ..model.demand import Group, Lane
from ..model.queue import Queue
from ..model.resources import Amounts, count
from .parking import Parking


def rank_of(contender: Contender, parent: Queue, priority: int, share: float) -> Rank[Contender]:
    if parent.share_at is None:
        share = contender.since
    first, second = (-priority, share) if parent.settings.priority_first else (share, -priority)
    rank: Rank[Contender] = Rank((first, second, contender.since, contender.tie))
    rank.owner = contender
    return rank


class Line:
    def __init__(self, root: Queue) -> None:
        self.root = root
        self.parking = Parking()
        # For each contender, the keys before which a search has found only parked work. That holds while
        # entries only move back and no lane opens.
        self._resume: dict[Contender, list[Any]] = {}
        self.released: dict[Application, None] = {}  # whose ranks have yet to catch up

    def offer(self, ask: Ask) -> None:
        key = ask.reservation or (ask.shape, ask.terms.manner)
        group = ask.app.groups.get(key)
        if group is None:
            if ask.app.on_hold is None:
                self._enter(Group(key, (ask,)))
            else:
                ask.app.on_hold[ask] = None
            return
        ask.group = group
        asks = group.asks
        last = asks[-1]
        if ask.created_at >= last.created_at and ask.number > last.number:
            asks.append(ask)
            return
        insort(asks, ask, key=age_order)
        if asks[0] is ask:
            self._resume.clear()
            self._follow_head(group)

    def offer_together(self, asks: Iterable[Ask], spares: tuple[Ask, ...]) -> None:
        self._enter(Group(None, asks, spares))

    def withdraw(self, ask: Ask, group: Group) -> None:
        """If the group goes together, all of it leaves the line."""
        asks = group.asks
        if group.together or len(asks) == 1:
            self._withdraw_group(group)
            return
        ask.group = None
        if asks[0] is ask:
            asks.popleft()
            if len(group.app.order) > 1:  # a lone group's rank is put right when a second one comes
                self._follow_head(group)
        else:
            del asks[bisect_left(asks, age_order(ask), key=age_order)]

    def withdraw_gang(self, app: Application) -> None:
        if group := app.gang_in_line:
            self._withdraw_group(group)

    def withdraw_all(self, app: Application) -> list[Ask]:
        """Returns the asks that were in line one by one."""
        asks = [ask for group in app.groups.values() if not group.together for ask in group.asks]
        for group in list(app.groups.values()):
            self._withdraw_group(group)
        return asks

    def follow_priority(self, app: Application) -> None:
        self.change_lanes(app)
        for group in app.groups.values():
            group.rank[:] = -group.lane.demand.standing.priority, *age_order(group.asks[0])
        app.order.sort()
        self.refresh(app)

    def regroup(self, ask: Ask) -> None:
        """Follow a change of an ask's shape or reservation."""
        if (group := ask.group) is None:
            return
        if group.together:
            self.change_lane(group)
        else:
            self.withdraw(ask, group)
            self.offer(ask)

    def first_open(self) -> Group | None:
        """The first group in order whose lane is not parked."""
        open_lanes = self.parking.open
        if not open_lanes:
            return None
        contender = self.root.order[0].owner
        while type(contender) is Queue:
            contender = contender.order[0].owner
        group: Group = contender.order[0].owner
        return group if group.lane in open_lanes else self._search(open_lanes)

    def raise_shares(self, app: Application, amounts: Amounts) -> None:
        """Move an application and its queues back after an allocation. The hottest loop in the core."""
        for contender, parent in app.steps_up:
            order = parent.order
            # A lone contender's share is put right when a second one comes.
            if len(order) < 2 or (share_at := parent.share_at) is None or (rank := contender.rank) is None:
                continue
            share, used, sizes = rank[share_at], contender.used, contender.scale.sizes
            try:
                # Scale.dominant_share, for only the resources that have grown.
                for name, _ in amounts:
                    if (part := used[name] / sizes[name]) > share:
                        share = part
            except (KeyError, ZeroDivisionError):
                share = contender.scale.dominant_share(used)
            del order[0 if order[0] is rank else bisect_left(order, rank)]
            rank[share_at] = share
            insort(order, rank)

    def lower_shares(self, app: Application) -> None:
        """Note a release. Many often come at once, so `catch_up` moves each contender once for all."""
        self.released[app] = None

    def catch_up(self) -> None:
        """Call after releases, and after opening lanes."""
        contenders = {each: None for app in self.released for each in (app, *app.queue.path_up)}
        self.released.clear()
        self._resume.clear()
        for each in contenders:
            if each.rank is not None and each.parent is not None:
                order = each.parent.order
                del order[bisect_left(order, each.rank)]
                each.rank = rank_of(each, each.parent, each.priority, each.scale.dominant_share(each.used))
                insort(order, each.rank)

    def refresh(self, contender: Contender) -> None:
        """Work out afresh where a contender stands, and each queue above it that this moves."""
        self._resume.clear()
        while (parent := contender.parent) is not None:
            if contender.rank is None and len(parent.order) == 1 and parent.share_at is not None:
                lone = parent.order[0].owner
                parent.order[0][parent.share_at] = lone.scale.dominant_share(lone.used)
            if contender.rank is not None:
                del parent.order[bisect_left(parent.order, contender.rank)]
                del parent.priorities[bisect_left(parent.priorities, contender.priority)]
                del parent.ages[bisect_left(parent.ages, contender.since)]
                contender.rank = None
            if contender.order:
                insort(parent.order, _rerank(contender, parent))
                insort(parent.priorities, contender.priority)
                insort(parent.ages, contender.since)
            if (
                parent.rank is not None
                and parent.order
                and parent.since == parent.ages[0]
                and parent.priority == parent.lift(parent.priorities[-1])
            ):
                return
            contender = parent

    def refresh_all(self, queue: Queue | None = None) -> None:
        """Sort everything again, after a change of the totals or the configuration."""
        self._resume.clear()
        queue = queue or self.root
        contenders = [rank.owner for rank in queue.order]
        for each in contenders:
            if isinstance(each, Queue):
                self.refresh_all(each)
        queue.order = sorted(_rerank(each, queue) for each in contenders)
        queue.priorities = sorted(each.priority for each in contenders)
        queue.ages = sorted(each.since for each in contenders)

    def change_lane(self, group: Group) -> None:
        """Follow a change in what a group demands, or in what limits it. The order stays as it is."""
        self._resume.clear()
        self._leave_lane(group)
        self._join_lane(group)

    def change_lanes(self, app: Application) -> None:
        for group in app.groups.values():
            self.change_lane(group)

    def _enter(self, group: Group) -> None:
        app = group.app
        if len(app.order) == 1:
            self._follow_head(app.order[0].owner)
        for ask in group.asks:
            ask.group = group
        app.groups[group.key] = group
        self._join_lane(group)
        group.rank = Rank((-group.lane.demand.standing.priority, *age_order(group.asks[0])))
        group.rank.owner = group
        insort(app.order, group.rank)
        self.refresh(app)

    def _withdraw_group(self, group: Group) -> None:
        app = group.app
        for ask in group.asks:
            ask.group = None
        del app.groups[group.key]
        del app.order[bisect_left(app.order, group.rank)]
        del group.rank  # the two refer to each other, and would otherwise wait for the collector
        self._leave_lane(group)
        self.refresh(app)

    def _follow_head(self, group: Group) -> None:
        order, rank = group.app.order, group.rank
        del order[0 if order[0] is rank else bisect_left(order, rank)]
        rank[1:] = age_order(group.asks[0])
        insort(order, rank)

    def _join_lane(self, group: Group) -> None:
        lane = group.lane = self.parking.join(group)
        is_tied = lane.demand.topology or group.asks[0].shape.required_node
        group.is_routine = not (group.together or lane.slots or is_tied)
        for contender in (group.app, *group.app.queue.path_up):
            contender.lanes[lane] = contender.lanes.get(lane, 0) + 1

    def _leave_lane(self, group: Group) -> None:
        lane = group.lane
        for contender in (group.app, *group.app.queue.path_up):
            count(contender.lanes, lane, -1)
        self.parking.leave(lane)

    def _search(self, open_lanes: set[Lane]) -> Group:
        contender: Contender = self.root
        while True:
            order = contender.order
            resume = self._resume.get(contender)
            position = bisect_left(order, resume) if resume else 0
            if isinstance(contender, Application):
                while order[position].owner.lane not in open_lanes:
                    position += 1
            else:
                while order[position].owner.lanes.keys().isdisjoint(open_lanes):
                    position += 1
            self._resume[contender] = order[position].copy()
            found: Group | Contender = order[position].owner
            if isinstance(found, Group):
                return found
            contender = found


def _rerank(contender: Contender, parent: Queue) -> Rank[Contender]:
    if isinstance(contender, Application):
        contender.priority = contender.order[0].owner.lane.demand.standing.priority
        contender.since, contender.scale = contender.submitted_at, parent.app_scale
    elif isinstance(contender, Queue):
        contender.priority, contender.since = contender.lift(contender.priorities[-1]), contender.ages[0]
    contender.rank = rank_of(
        contender, parent, contender.priority, contender.scale.dominant_share(contender.used)
    )
    return contender.rank
