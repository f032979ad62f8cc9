"""Says why work found no nodes, in words that hold no figure which moves with the load."""

from collections.abc import Iterable
from itertools import islice

from fairhorn_contract.devices import is_gpu

from ...books.bookings import Bookings
from ...books.partition import Partition
from ...books.peer_check import AS_IT_IS
from ...model.demand import Demand, Job, Parts
from ...model.node import Node
from ...model.reservation import Reservation
from ...model.resources import Amounts, amounts_of, covers, shortfall, total_of
from ...model.shape import Shape
from ...model.steps import finish, within
from ...plan.packer import Plan
from ...plan.start import find_nodes
from . import devices, phrases
from .answers import Reason
from .gang_size import TOO_LARGE, is_too_large
from .survey import Pool, Stock, Survey
from .topology import find_squeeze, requires_a_domain, steady_message
from .totals import crowded_out_total, why_never_total

Verdict = tuple[Reason, str]
STEPS_FOR_A_TRY = 20_000
_SAMPLED_NODES = 64
_HELD: Verdict = Reason.RESERVATION, "the room on the nodes that could take it is reserved for other work"


def why_no_nodes(survey: Survey, job: Job) -> Verdict:
    demand, own = job.demand, job.reservation
    if message := why_never_any(survey, demand):
        return Reason.NODES, message
    if demand.is_divisible:
        return crowded_out_total(survey, demand.parts[0][0])
    if requires_a_domain(survey.partition, job):
        return _crowded_out_of_domains(survey.partition, job)
    if demand.is_gang:
        return _crowded_out_gang(survey, demand, own)
    return _crowded_out(survey, demand.parts[0][0])


def _crowded_out_of_domains(partition: Partition, job: Job) -> Verdict:
    squeeze = finish(find_squeeze(partition, job))
    if squeeze is None and partition.ledger.held_nodes:
        unhindered = finish(within(partition.meter, STEPS_FOR_A_TRY, find_nodes(partition, job, None)))
        if isinstance(unhindered, Plan):
            return _HELD
    return Reason.NODES, steady_message(job, squeeze)


def _is_gang(parts: Parts) -> bool:
    return len(parts) > 1 or parts[0][1] > 1


def why_never_any(survey: Survey, demand: Demand) -> str:
    """As `why_never`, for asks that start together. A gang with spares may yet start with other members."""
    if demand.is_divisible:
        return why_never_total(survey, demand.parts[0][0])
    is_gang = _is_gang(demand.parts)
    who = "a member of its gang" if is_gang else "it"
    never = {shape: why_never(survey, shape, who) for shape, _ in demand.parts + demand.spares}
    possible = sum(count for shape, count in demand.parts + demand.spares if not never[shape])
    if possible < sum(count for _, count in demand.parts):
        return next(filter(None, never.values()))
    return TOO_LARGE if is_gang and is_too_large(survey, demand) else ""


def why_never(survey: Survey, shape: Shape, who: str) -> str:
    """Why no node would take a shape even if all were empty. Empty if one would."""
    partition, sifting = survey.partition, survey.sift(shape)
    required = phrases.clipped(shape.required_node)
    if required and shape.required_node not in partition.nodes:
        return f"{who} must run on node {required}, which is not registered"
    if not (required or survey.everywhere.nodes):
        return f"partition {partition.name} has no nodes"
    none = f"its required node {required} does not" if required else "no node"
    if not sifting.passing.nodes:
        if sifting.drained:
            return f"every node that could take {who} is drained"
        if sifting.tainted:
            nodes = f"its required node {required}" if required else "every node that matches"
            return f"{nodes} has a taint that {who} does not tolerate: {phrases.taints_text(sifting.taints)}"
        return f"{none} {'match' if required else 'matches'} {phrases.match_text(survey.unmet(shape))}"
    capacity = sifting.passing.capacity
    if partition.unlimited_node:
        return ""
    if capacity.holds(shape.amounts):
        if not shape.need or devices.could_ever_fit(partition.bookings, shape, sifting.passing):
            return ""
        none = f"{none} have" if required else "no suitable node has"
        return f"{who} needs {devices.size_text(shape)}, and {none} that even when empty"
    lack = shortfall(capacity.most, shape.amounts)
    if not required and (sifting.unmatched or sifting.tainted or sifting.drained):
        none = "no node that is open to it"
    if absent := [name for name in lack if name not in capacity.most]:
        return f"{none} {'have' if required else 'has'} any {phrases.some_of(absent)}"
    needed = phrases.amounts(dict(shape.amounts), lack or None)
    return f"{who} needs {needed}, and {none} {'have' if required else 'has'} that much even when empty"


def _is_kept_out(bookings: Bookings, held_nodes: Iterable[Node], shape: Shape) -> bool:
    """For a shape that found no node: whether one would take it, if nothing were reserved there."""
    roomy = (node for node in held_nodes if covers(node.free, shape.amounts))
    return any(AS_IT_IS.allows(node, shape) and bookings.may_fit(shape, node, node.free) for node in roomy)


def _crowded_out(survey: Survey, shape: Shape) -> Verdict:
    pool, bookings = survey.equipped(shape), survey.partition.bookings
    required = phrases.clipped(shape.required_node)
    lacks = f"its required node {required} has too little" if required else "no suitable node has enough"
    if name := _scarcest(pool.capacity, shortfall(pool.free.most, shape.amounts), shape.amounts):
        is_split = is_gpu(name) and devices.is_free_only_in_parts(bookings, pool, name, shape.by_name[name])
        return Reason.NODES, f"{lacks} free {name}" + f", as {devices.NO_WHOLE_FROM_PARTS}" * is_split
    if pool.free_where_held.holds(shape.amounts) and _is_kept_out(bookings, pool.held, shape):
        return _HELD
    if shape.need and not devices.places_for(bookings, shape, pool.free_kinds, 1):
        where = f"its required node {required} does not have" if required else "no suitable node has"
        why = f", as {devices.NO_WHOLE_FROM_PARTS}" * devices.is_claimed_only_in_parts(bookings, pool, shape)
        return Reason.NODES, f"{where} {devices.size_text(shape)} free{why}"
    if shape.peers and pool.free.holds(shape.amounts) and _is_ruled_out_by_holds(survey, shape):
        return _HELD
    if shape.peers and pool.free.holds(shape.amounts) and (rules := _objecting_rules(survey, pool, shape)):
        return Reason.NODES, f"every node with room for it is ruled out by {phrases.joined(rules, 'or')}"
    if shape.need:
        return Reason.NODES, f"no way was found to give it {devices.need_text(shape.need)}"
    return Reason.NODES, f"{lacks} free {phrases.some_of(name for name, _ in shape.amounts)} at once"


def _is_ruled_out_by_holds(survey: Survey, shape: Shape) -> bool:
    """Whether a node with room would take it, but for the peer rules of work that has reserved nearby."""
    if not survey.partition.ledger.held_nodes or shape.required_node:
        return False
    roomy = islice(survey.partition.index.with_room(shape), _SAMPLED_NODES)
    return any(AS_IT_IS.allows(node, shape) for node in roomy)


def _objecting_rules(survey: Survey, pool: Pool, shape: Shape) -> list[str]:
    """Those that do object, if few nodes have room; otherwise all that might."""
    if shape.peers is None:
        return []
    rules = phrases.peer_rules(shape.peers)
    if len(rules) > 1:
        roomy = iter(pool.nodes) if shape.required_node else survey.partition.index.with_room(shape)
        sample = list(islice(roomy, _SAMPLED_NODES))
        met = {each.rule for node in sample for each in islice(AS_IT_IS.objections(node, shape), 1)}
        if len(sample) < _SAMPLED_NODES and not met.isdisjoint(rules):
            return [text for kind, text in rules.items() if kind in met]
    return list(rules.values())


def _crowded_out_gang(survey: Survey, demand: Demand, own: Reservation | None) -> Verdict:
    parts = [(survey.equipped(shape), shape, count) for shape, count in demand.parts]
    everywhere = survey.everywhere
    total, bookings = (
        amounts_of(total_of(s.amounts for _, s, n in parts for _ in range(n))),
        survey.partition.bookings,
    )
    lack = shortfall(everywhere.free.total, total)
    for pool, shape, count in parts:
        lack |= dict(item for item in shape.amounts if not pool.free.holds((item,), count))
    if name := _scarcest(everywhere.capacity, lack, total):
        return Reason.NODES, f"the suitable nodes have too little free {name} for its whole gang"
    for pool, shape, count in parts:
        if shape.need and devices.places_for(bookings, shape, pool.free_kinds, count) < count:
            each = devices.size_text(shape)
            return Reason.NODES, f"the suitable nodes do not have {each} free for each member of its gang"
        if shape.need and devices.places_for(bookings, shape, pool.unheld_kinds(own), count) < count:
            return _HELD
    if all(pool.free.holds(shape.amounts, count) for pool, shape, count in parts):
        if not all(pool.unheld_but_by(own).holds(shape.amounts, count) for pool, shape, count in parts):
            return _HELD
        rules = [
            rule for _, shape, _ in parts if shape.peers for rule in phrases.peer_rules(shape.peers).values()
        ]
        if rules:
            return Reason.NODES, f"its whole gang does not fit the free room, given {phrases.some_of(rules)}"
    return Reason.NODES, "the free room is in pieces too small for its whole gang"


def _scarcest(capacity: Stock, lack: dict[str, int], amounts: Amounts) -> str:
    """Naming only one, and choosing it by capacity, keeps the message still while the others come and go."""
    short = [(capacity.total.get(name, 0) / amount, name) for name, amount in amounts if name in lack]
    return phrases.clipped(min(short)[1]) if short else ""
