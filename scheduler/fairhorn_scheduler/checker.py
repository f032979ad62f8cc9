"""Recounts everything that the core keeps incrementally. Slow: tests call it after every command."""

from collections import Counter
from collections.abc import Mapping
from math import inf

from fairhorn_contract.constraints import matches

from .scheduler import Scheduler
from .state.application import Application
from .state.ask import Ask, age_order
from .state.limit import Limit
from .state.line import Group, rank_of
from .state.member import Member
from .state.partition import Partition
from .state.queue import Queue
from .state.resources import Resources, add, total_of, without_zeros


class Miscount(AssertionError):
    pass


def check(scheduler: Scheduler) -> None:
    """Raises Miscount at the first book that is wrong."""
    for partition in scheduler.partitions.values():
        for recount in (_nodes, _index, _applications, _limits, _reservations, _line, _parking, _topology):
            recount(partition)


def _same(what: str, kept: object, recounted: object) -> None:
    if kept != recounted:
        raise Miscount(f"{what} is {kept}, and a recount gives {recounted}")


def _same_amounts(what: str, kept: Mapping[str, int], recounted: Mapping[str, int]) -> None:
    _same(what, without_zeros(kept), without_zeros(recounted))


def _total(asks: list[Ask]) -> Resources:
    return total_of(ask.shape.amounts for ask in asks)


def _placed(partition: Partition) -> list[Ask]:
    return [ask for ask in partition.all_asks() if ask.node]


def _nodes(partition: Partition) -> None:
    ledger, placed = partition.ledger, _placed(partition)
    listed = {(node, ask) for node in partition.nodes.values() for ask in node.allocations}
    _same("what the nodes list", listed, {(ask.node, ask) for ask in placed})
    capacity: Resources = {}
    for node in partition.nodes.values():
        add(capacity, node.capacity.items())
        left = dict(node.capacity)
        add(left, _total(list(node.allocations)).items(), -1)
        _same_amounts(f"free on {node.id}", node.free, left)
        for held in node.holds.values():
            add(left, held.items(), -1)
        _same_amounts(f"room on {node.id}", node.room, left)
        permanent = [ask for ask in node.allocations if ask.foreign or ask.shape.required_node]
        _same_amounts(f"permanent use of {node.id}", node.permanent, _total(permanent))
    _same("the capacity", ledger.capacity, capacity)
    _same("the releases in progress", set(ledger.leaving), {ask for ask in placed if ask.being_freed})
    endings = sorted((ask.ends_at, ask.number, ask) for ask in placed if ask.terms.span < inf)
    _same("the declared endings", ledger.endings, endings)


def _index(partition: Partition) -> None:
    schedulable = [node for node in partition.nodes.values() if node.schedulable]
    _same("the node order", list(partition.index), sorted(schedulable, key=lambda node: node.rank))
    for node in schedulable:
        most_room = node.block.most_room if node.block else {}
        hidden = [name for name, most in most_room.items() if node.room.get(name, 0) > most]
        _same(f"the room on {node.id} that its block hides", hidden, [])


def _applications(partition: Partition) -> None:
    in_queues = {app.id: app for queue in partition.queues.root.subtree() for app in queue.apps.values()}
    _same("the applications in the queues", in_queues, partition.apps)
    _same(
        "the queues by path", partition.queues.by_path, {q.path: q for q in partition.queues.root.subtree()}
    )
    asks = len(partition.foreign) + sum(len(app.asks) for app in partition.apps.values())
    _same("the number of asks", partition.ask_count, asks)
    for app in partition.apps.values():
        placed, waiting = list(app.allocations()), list(app.waiting_asks())
        _same_amounts(f"the usage of {app.id}", app.used, _total(placed))
        _same_amounts(f"what {app.id} waits for", app.pending(), _total(waiting))
        _same(f"the allocations of {app.id}", app.placed, len(placed))
        _same(
            f"the placeholders of {app.id}", app.placeholders, sum(a.terms.spec.placeholder for a in placed)
        )
        _same(f"the slot of {app.id}", app.has_slot, app.counts_as_running())
        aside = [*app.gang.held_back, *app.gang.swaps.values()] if app.gang else []
        in_line = [ask for group in app.groups.values() for ask in group.asks]
        _same(f"the waiting asks of {app.id}", Counter([*aside, *in_line]), Counter(waiting))
        if gang := app.gang:
            members = {ask for ask in placed if gang.includes(ask) and not ask.being_freed}
            _same(f"the gang of {app.id}", set(gang.members), members)


def _limits(partition: Partition) -> None:
    charged: dict[Limit, list[Application]] = {}
    for queue in partition.queues.by_path.values():
        charged |= {limit: [] for limit in (queue.limit, *queue.named_limits.values())}
    for app in partition.apps.values():
        queues = [limit.queue for limit in app.accounts if limit.kind == "queue"]
        _same(f"the queues of {app.id}", tuple(queues), app.queue.path_up)
        _same(f"the limits of {app.id}", app.limits, tuple(limit for limit in app.accounts if limit.max))
        for limit in app.accounts:
            charged[limit].append(app)
    for limit, apps in charged.items():
        placed = [ask for app in apps for ask in app.allocations()]
        _same_amounts(f"the usage of {limit}", limit.used, _total(placed))
        _same_amounts(f"what leaves {limit}", limit.leaving, _total([a for a in placed if a.being_freed]))
        _same(f"the applications of {limit}", limit.members, len(apps))
        _same(f"the running applications of {limit}", limit.running_apps, sum(app.has_slot for app in apps))
        holds = [held for held in partition.reservations if limit in held.limits]
        _same(f"the holds at {limit}", set(limit.holds), set(holds))
        _same_amounts(f"what is held at {limit}", limit.held, total_of(held.total for held in holds))


def _reservations(partition: Partition) -> None:
    by_app = {held for app in partition.apps.values() for held in app.reservations}
    _same("the reservations", set(partition.reservations), by_app)
    by_ask = {ask.reservation for ask in partition.all_asks() if ask.reservation}
    _same("the reservations of asks", by_ask, by_app)
    holds = {(node, held) for node in partition.nodes.values() for held in node.holds}
    _same("the holds on nodes", holds, {(node, held) for held in by_app for node in held.nodes})
    _same("the held nodes", set(partition.ledger.held_nodes), {node for node, _ in holds})
    _same("the holders", sum(partition.ledger.holding_standings.values()), sum(bool(r.nodes) for r in by_app))
    for held in by_app:
        _same_amounts(
            f"the size of a reservation of {held.app.id}", dict(held.total), _total(list(held.asks))
        )
        out_of_line = [ask.key for ask in held.asks if ask.group is None and not held.vacancy]
        _same("reserved asks that are not in line", out_of_line, [])


def _line(partition: Partition) -> None:
    def groups_below(member: Member) -> list[Group]:
        entries: list[Member] | list[Group]
        if isinstance(member, Queue):
            below = {each: groups_below(each) for each in (*member.children.values(), *member.apps.values())}
            entries = [each for each, groups in below.items() if groups]
            found = [group for groups in below.values() for group in groups]
            _same(f"the priorities in {member.path}", member.priorities, sorted(e.priority for e in entries))
        elif isinstance(member, Application):
            entries = found = list(member.groups.values())
        _same(f"the order in {member.tie}", member.order, sorted(entry.rank or [] for entry in entries))
        _same(f"the lanes below {member.tie}", member.lanes, Counter(group.lane for group in found))
        if found and member.parent and not partition.changes.any:
            rank = rank_of(member, member.parent, member.priority, member.scale.dominant_share(member.used))
            _same(f"the rank of {member.tie}", member.rank, rank)
        return found

    for group in groups_below(partition.queues.root):
        _same("the group of an ask", {ask.group for ask in group.asks}, {group})
        _same(f"the limits in a lane of {group.app.id}", group.lane.limits, group.app.limits)
        if not group.together:
            _same("the order in a group", list(group.asks), sorted(group.asks, key=age_order))
            _same("the shape of a group", {((ask.shape, 1),) for ask in group.asks}, {group.lane.need.parts})


def _parking(partition: Partition) -> None:
    parking, in_use = partition.line.parking, partition.queues.root.lanes
    lanes = {lane: lane.groups for need in parking.needs.values() for lane in need.lanes.values()}
    _same("the lanes", lanes, in_use)
    places = (parking.open, *parking.for_nodes.values(), *parking.on_limit.values())
    _same("where the lanes are", Counter(lane for place in places for lane in place), Counter(list(in_use)))


def _topology(partition: Partition) -> None:
    asks, placed = list(partition.all_asks()), _placed(partition)
    users = Counter(census for ask in asks if ask.shape.peers for census in ask.shape.peers.declared())
    _same("the censuses", {census: census.users for census in partition.topology.censuses.values()}, users)
    for census in users:
        selected = {ask for ask in asks if matches(census.key.select, ask.terms.constraints.labels)}
        marked = {ask for ask in asks if ask.shape.peers and census in ask.shape.peers.counted_in}
        _same("the asks that a census selects", marked, selected)
        declarers = [
            ask
            for ask in placed
            if ask.shape.peers
            for each in ask.shape.peers.anti_affinity
            if each is census
        ]
        for kept, counted in ((census.selected, selected), (census.declarers, declarers)):
            domains = Counter(census.domain_of(ask.node) for ask in counted if ask.node)
            _same("a census", kept, {domain: n for domain, n in domains.items() if domain is not None})
        if census.role == "spread":
            eligible = {census.domain_of(node) for node in partition.nodes.values()} - {None}
            fewest = min((census.selected.get(domain or "", 0) for domain in eligible), default=0)
            _same(
                "a spread's domains and lowest count",
                (set(census.domains), census.lowest()),
                (eligible, fewest),
            )
