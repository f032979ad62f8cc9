"""Recounts everything that the core keeps incrementally. Slow: tests call it after every command."""

from collections import Counter
from collections.abc import Mapping
from math import inf

from fairhorn_contract.constraints import matches
from fairhorn_contract.devices import model_name

from .books.bookings import booked_shape
from .books.node_index import load_of
from .books.over_time import bill_held_by
from .books.partition import Partition
from .line.line import Line, rank_of
from .line.parking import Parking
from .model.application import Application
from .model.ask import Ask, Ending, age_order
from .model.budget import bill_of
from .model.contender import Contender
from .model.demand import Group, parts_of
from .model.devices import Given
from .model.limit import Limit
from .model.node import Node
from .model.queue import Queue
from .model.reservation import Tier
from .model.resources import Piece, Resources, add, covers, total_of
from .model.topology import keys_of, path_of
from .scheduler import Scheduler


class Miscount(AssertionError):
    pass


def check(scheduler: Scheduler) -> None:
    """Raises Miscount at the first book that is wrong."""
    for engine in scheduler._engines.values():
        for recount in (
            _nodes,
            _devices,
            _index,
            _applications,
            _limits,
            _budgets,
            _reservations,
            _peers,
            _topology,
        ):
            recount(engine.partition)
        _line(engine.partition, engine.commit.line)
        _parking(engine.partition, engine.commit.line.parking)


def _same(what: str, kept: object, recounted: object) -> None:
    if kept != recounted:
        raise Miscount(f"{what} is {kept}, and a recount gives {recounted}")


def _same_amounts(what: str, kept: Mapping[str, int], recounted: Mapping[str, int]) -> None:
    _same(what, *({name: amount for name, amount in book.items() if amount} for book in (kept, recounted)))


def _total(asks: list[Ask]) -> Resources:
    return total_of(ask.shape.charge for ask in asks)


def _taken(asks: list[Ask]) -> Resources:
    return total_of(ask.shape.amounts for ask in asks)


def _left(node: Node, taken: Resources) -> Resources:
    left = dict(node.capacity)
    add(left, taken.items(), -1)
    add(left, [item for name in taken if isinstance(name, Piece) for item in name.opens], -1)
    return left


def _placed(partition: Partition) -> list[Ask]:
    return [ask for ask in partition.all_asks() if ask.node]


def _nodes(partition: Partition) -> None:
    ledger, placed = partition.ledger, _placed(partition)
    listed = {(node, ask) for node in partition.nodes.values() for ask in node.allocations}
    _same("what the nodes list", listed, {(ask.node, ask) for ask in placed})
    capacity: Resources = {}
    for node in partition.nodes.values():
        add(capacity, node.capacity.items())
        add(capacity, node.equipment.capacity.items())
        taken = _taken(list(node.allocations))
        _same_amounts(f"free on {node.id}", node.free, _left(node, taken))
        for held in node.holds.values():
            add(taken, held.items())
        _same_amounts(f"room on {node.id}", node.room, _left(node, taken))
        asks = list(node.allocations)
        _same_amounts(f"foreign use of {node.id}", node.occupied, _taken([a for a in asks if a.foreign]))
        _same_amounts(f"what leaves {node.id}", node.leaving, _taken([a for a in asks if a.being_freed]))
        _same(f"the key holders on {node.id}", set(node.key_holders), {a for a in asks if a.shape.keys})
    _same("the capacity", ledger.capacity, capacity)
    _same("the releases in progress", set(ledger.leaving), {ask for ask in placed if ask.being_freed})
    _same("the declared runtimes", ledger.timed, sum(ask.terms.span < inf for ask in placed))
    doubtful = {
        a for a in placed if not a.foreign and (a.terms.lasts or a.overdue or a.outlasted_since < inf)
    }
    _same("the work that may not end", set(ledger.doubtful), doubtful)


def _devices(partition: Partition) -> None:
    for node in partition.nodes.values():
        models = {
            name: model_name(name, model) for name, model in partition.config.models_in(node.attributes)
        }
        _same(f"the models on {node.id}", node.models, {} if node.unlimited else models)
        if state := node.device_state:
            pieces = {name: used for name, used in node.room.items() if isinstance(name, Piece)}
            _same(
                f"the state of the devices on {node.id}",
                (state.equipment, state.pieces),
                (node.equipment, pieces),
            )
        holders: Counter[str] = Counter()
        payers: Counter[str] = Counter()
        for ask in node.allocations:
            booking, shape = ask.shape.booking, ask.terms.shape
            given, pays_for = (booking.given, booking.pays_for) if booking else (Given(), frozenset())
            afresh = booked_shape(shape, node.equipment, given, pays_for)
            if not (node.unlimited and booking is None):
                _same(f"the room that {ask.key} takes", ask.shape.amounts, afresh.amounts)
                _same(f"the charge for {ask.key}", ask.shape.charge, afresh.charge)
            if shape.need and shape.need.portion and not node.unlimited:
                _same(f"whether {ask.key} lacks a device", given.device is None, False)
            holders.update(booking.shared if booking and not ask.foreign else ())
            payers.update(pays_for)
        _same(f"who is charged for the shared claims on {node.id}", payers, Counter(holders.keys()))


def _index(partition: Partition) -> None:
    schedulable = [node for node in partition.nodes.values() if node.schedulable]
    _same("the node order", list(partition.index), sorted(schedulable, key=lambda node: node.rank))
    for node in schedulable:
        _same(f"the load of {node.id}", node.rank[0], load_of(node, node.free))
        most_room = node.block.most_room if node.block else {}
        hidden = [name for name, most in most_room.items() if node.room.get(name, 0) > most]
        _same(f"the room on {node.id} that its block hides", hidden, [])
    for shape, frontier in partition.index.frontiers.known.items():
        before = [node for node in schedulable if node.rank < frontier.position and node.passes(shape.filter)]
        fitting = {node for node in before if covers(node.room, shape.amounts)}
        _same(
            "the nodes that a frontier hides", fitting - partition.index.frontiers.in_view_of(frontier), set()
        )


def _applications(partition: Partition) -> None:
    in_queues = {app.id: app for queue in partition.queues.root.subtree() for app in queue.apps.values()}
    _same("the applications in the queues", in_queues, partition.apps)
    _same(
        "the queues by path", partition.queues.by_path, {q.path: q for q in partition.queues.root.subtree()}
    )
    asks = len(partition.foreign) + sum(len(app.asks) for app in partition.apps.values())
    _same("the number of asks", partition.ask_count, asks)
    listed = [
        ask
        for each in (partition.foreign, *(a.asks for a in partition.apps.values()))
        for ask in each.values()
    ]
    _same(
        "the number of identities",
        partition.identity_count,
        sum(a.identity is not a.terms.identity for a in listed),
    )
    for app in partition.apps.values():
        placed, waiting = list(app.allocations()), list(app.waiting_asks())
        _same_amounts(f"the usage of {app.id}", app.used, _total(placed))
        _same_amounts(f"what {app.id} waits for", app.pending(), _total(waiting))
        _same(f"the allocations of {app.id}", app.placed, len(placed))
        _same(
            f"the placeholders of {app.id}",
            app.placed_placeholders,
            sum(a.terms.spec.placeholder for a in placed),
        )
        _same(f"the slot of {app.id}", app.has_slot, app.counts_as_running())
        in_line = [ask for group in app.groups.values() for ask in group.asks]
        own = [ask for ask in in_line if ask is not app.stand_in]
        _same(f"the waiting asks of {app.id}", Counter([*app.withheld(), *own]), Counter(waiting))
        if app.stand_in:
            _same(f"what {app.id} has in line or placed before its admission", [*own, *placed], [])
        is_paused = any(queue.settings.paused and not queue.draining for queue in app.queue.path_up)
        _same(f"whether {app.id} is held", app.is_held, app.override.held or is_paused)
        if app.is_held:
            _same(f"what {app.id} has in line or reserved while held", [*in_line, *app.reservations], [])
        for group in app.groups.values():
            highest = max(ask.priority for ask in (*group.asks, *group.spares))
            _same(f"a priority of {app.id}", {group.lane.demand.standing.priority, -group.rank[0]}, {highest})
        if gang := app.gang:
            members = {ask for ask in placed if gang.includes(ask) and not ask.stopping}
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
        _same_amounts(f"what is overdue at {limit}", limit.overdue, _total([a for a in placed if a.overdue]))
        endings = sorted(Ending(a.ends_at, a.number, a) for a in placed if a.terms.span < inf and limit.max)
        _same(f"the declared endings at {limit}", limit.endings, endings)
        _same(f"the applications of {limit}", limit.applications, len(apps))
        _same(f"the running applications of {limit}", limit.running_apps, sum(app.has_slot for app in apps))
        holds = [held for held in partition.reservations if limit in held.limits]
        _same(f"the holds at {limit}", set(limit.holds), set(holds))
        _same_amounts(f"what is held at {limit}", limit.held, total_of(held.total for held in holds))


def _budgets(partition: Partition) -> None:
    """What was spent is past, and cannot be recounted from the present. Tests keep a count of their own."""
    for queue in partition.queues.by_path.values():
        own = [
            each
            for above in queue.path_up
            for each in partition.over_time.tallies.get(above.path, {}).values()
        ]
        _same(f"the tallies of {queue.path}", queue.tallies, tuple(own))
        _same(
            f"the budgets over {queue.path}",
            queue.budgets,
            tuple(q.budget for q in queue.path_up if q.budget),
        )
        for tally in partition.over_time.tallies.get(queue.path, {}).values():
            _same(f"what a tally of {queue.path} follows", id(tally.used), id(queue.used))
    for budget in partition.over_time.budgets():
        asks = [ask for ask in _placed(partition) if not ask.foreign and budget in ask.app.queue.budgets]
        _same(
            f"who has promised under {budget}",
            set(budget.promises),
            {a for a in asks if a.terms.runtime < inf and not a.leaving},
        )
        tick = budget.spending.tick
        promised: Resources = {}
        carried: Resources = {}
        for ask, end in budget.promises.items():
            add(promised, ask.shape.charge, end - tick)
            add(carried, ask.shape.charge, max(0, end - budget.carried_from))
        for name in budget.total:
            _same(f"what is promised of {budget}", budget.promised(name, tick), max(0, promised.get(name, 0)))
        _same_amounts(f"what is carried over {budget}", budget.carried, carried)
        paying = [held for held in partition.reservations if held.total and held.tier is not Tier.VACANCY]
        bills = {held: bill_held_by(held) for held in paying}
        _same(
            f"who holds {budget}",
            set(budget.reserved_for),
            {held for held, bill in bills.items() if bill and budget in bill.budgets},
        )
        _same_amounts(f"what is held of {budget}", budget.reserved, total_of(budget.reserved_for.values()))


def _reservations(partition: Partition) -> None:
    by_app = {held for app in partition.apps.values() for held in app.reservations}
    _same("the reservations", set(partition.reservations), by_app)
    stand_ins = [app.admission.stand_in for app in partition.apps.values() if app.admission]
    by_ask = {ask.reservation for ask in (*partition.all_asks(), *stand_ins) if ask.reservation}
    _same("the reservations of asks", by_ask, by_app)
    holds = {(node, held) for node in partition.nodes.values() for held in node.holds}
    _same("the holds on nodes", holds, {(node, held) for held in by_app for node in held.nodes})
    _same("the held nodes", set(partition.ledger.held_nodes), {node for node, _ in holds})
    _same("the holders", sum(partition.ledger.holding_standings.values()), sum(bool(r.nodes) for r in by_app))
    for held in by_app:
        if held.assignments and held.is_intact and held.tier is not Tier.ADMISSION:
            planned = total_of(each.shape.charge for each in held.assignments)
            _same_amounts(f"the size of a reservation of {held.app.id}", dict(held.total), planned)
        if not held.awaits_asks:
            _same("reserved asks that do not wait", [ask.key for ask in held.asks if not ask.is_waiting], [])


def _line(partition: Partition, line: Line) -> None:
    ranks_are_current = not (line.released or partition.scales_are_stale)

    def groups_below(contender: Contender) -> list[Group]:
        entries: list[Contender] | list[Group]
        if isinstance(contender, Queue):
            below = {
                each: groups_below(each) for each in (*contender.children.values(), *contender.apps.values())
            }
            entries = [each for each, groups in below.items() if groups]
            found = [group for groups in below.values() for group in groups]
            _same(
                f"the priorities in {contender.path}",
                contender.priorities,
                sorted(e.priority for e in entries),
            )
        elif isinstance(contender, Application):
            entries = found = list(contender.groups.values())
        _same(f"the order in {contender.tie}", contender.order, sorted(entry.rank or [] for entry in entries))
        _same(f"the lanes below {contender.tie}", contender.lanes, Counter(group.lane for group in found))
        if found and contender.parent and ranks_are_current and contender.rank:
            rank = rank_of(
                contender,
                contender.parent,
                contender.priority,
                contender.scale.dominant_share(contender.used),
            )
            if len(contender.parent.order) == 1 and (share_at := contender.parent.share_at) is not None:
                rank[share_at] = contender.rank[share_at]  # a lone one's may lag
            _same(f"the rank of {contender.tie}", contender.rank, rank)
        return found

    for group in groups_below(partition.queues.root):
        _same("the group of an ask", {ask.group for ask in group.asks}, {group})
        if group.app not in partition.stale_lanes:
            _same(f"the limits in a lane of {group.app.id}", group.lane.limits, group.app.limits)
            bill = bill_of(group.next_job().asks, group.spares)
            _same(f"the bill of {group.app.id}", group.lane.bill, bill)
        _same(
            "the reservation of a group",
            {ask.reservation for ask in group.asks},
            {group.lane.demand.reservation},
        )
        if group.together:
            _same("the shapes of a gang", parts_of(group.asks), group.lane.demand.parts)
        else:
            _same("the order in a group", list(group.asks), sorted(group.asks, key=age_order))
            _same(
                "the shape of a group", {((ask.shape, 1),) for ask in group.asks}, {group.lane.demand.parts}
            )


def _parking(partition: Partition, parking: Parking) -> None:
    in_use = partition.queues.root.lanes
    lanes = {lane: lane.groups for demand in parking.demands.values() for lane in demand.lanes.values()}
    _same("the lanes", lanes, in_use)
    places = (parking.open, *parking.for_nodes.values(), *parking.on_limit.values())
    _same("where the lanes are", Counter(lane for place in places for lane in place), Counter(list(in_use)))


def _peers(partition: Partition) -> None:
    asks, placed = list(partition.all_asks()), _placed(partition)
    users = Counter(census for ask in asks if ask.shape.peers for census in ask.shape.peers.declared())
    _same("the censuses", {census: census.users for census in partition.peers.censuses.values()}, users)
    for census in [census for census in users if census not in partition.peers.unfilled]:
        selected = {ask for ask in asks if matches(census.key.select, ask.identity.labels)}
        marked = {ask for ask in asks if ask.shape.peers and census in ask.shape.peers.counted_in}
        _same("the asks that a census selects", marked, selected)
        declarers = [
            ask for ask in placed if ask.shape.peers for each in ask.shape.peers.mutual() if each is census
        ]
        for kept, counted in ((census.selected, selected), (census.declarers, declarers)):
            domains = Counter(census.domain_of(ask.node) for ask in counted if ask.node)
            sizes = {domain: len(there) for domain, there in kept.items()}
            _same("a census", sizes, {domain: n for domain, n in domains.items() if domain is not None})
        if census.role == "spread":
            eligible = {census.domain_of(node) for node in partition.nodes.values()} - {None}
            fewest = min((len(census.selected.get(domain or "", ())) for domain in eligible), default=0)
            _same(
                "a spread's domains and lowest count",
                (set(census.domains), census.lowest()),
                (eligible, fewest),
            )


def _topology(partition: Partition) -> None:
    for app in partition.apps.values():
        listed = {(key, ask) for key, members in app.parts.items() for ask in members.asks}
        declared = {(key, ask) for ask in app.asks.values() for key in keys_of(ask.terms.topology)}
        _same(f"the parts of {app.id}", (set(app.parts), listed), ({key for key, _ in declared}, declared))
    domains = partition.domains
    if domains.nodes_version != partition.nodes_version:
        return
    for levels, tree in domains.trees.items():
        paths = {node: path_of(node, levels) for node in partition.nodes.values()}
        kept = {(path, node) for path, domain in tree.by_path.items() for node in domain.nodes}
        depths = range(len(levels) + 1)
        _same("the domains", kept, {(path[:depth], node) for node, path in paths.items() for depth in depths})
    for tally, count, stale in domains.tallies.values():
        for node in tally.tree.root.nodes.keys() - stale - (partition.index.moved or set()):
            _same(f"the members that fit {node.id}", tally.on_node.get(node, 0), count(node))
        for domain in tally.tree.by_path.values():
            on_nodes = sum(tally.on_node.get(node, 0) for node in domain.nodes)
            _same(f"the members that fit {domain.path}", tally.in_domain.get(domain, 0), on_nodes)
