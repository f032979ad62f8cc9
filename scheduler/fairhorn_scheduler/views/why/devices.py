"""Says what keeps work from the devices and models that it needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from fairhorn_contract.devices import WHOLE, Choice, in_thousandths

from ...books.bookings import MOST_TRIES, Bookings
from ...books.partition import Partition
from ...model.ask import Ask
from ...model.budget import Bill, bill_for
from ...model.demand import Job, choosy_budgets, choosy_limits
from ...model.devices import Need
from ...model.limit import Limit
from ...model.node import Node
from ...model.resources import Amounts, Resources, Room, covers, excess, without_models
from ...model.shape import Shape
from ...model.steps import Steps
from ...plan.budgets import blocking_budget
from ...plan.charges import Charges
from ...plan.limits import blocking_limit
from ...plan.packer import Plan
from ...plan.start import find_nodes
from . import phrases
from .survey import Pool

NO_WHOLE_FROM_PARTS = "parts of different devices do not add up"
WHERE_THERE_IS_ROOM = "on the nodes that have room, {who}"


class Barred(NamedTuple):
    """A limit that has no room for what a job would be charged on the nodes that could take it."""

    limit: Limit
    total: Amounts
    bill: Bill | None = None  # if the limit is a budget


def barred_by_a_limit(partition: Partition, job: Job) -> Steps[Barred | None]:
    """For a job that found no nodes."""
    asker, now, demand = job.asker(), partition.clock.now, job.demand
    limits = choosy_limits(job.app.limits, demand.parts + demand.spares)
    is_choosy = limits or choosy_budgets(job.app, demand.parts + demand.spares)
    plan = (yield from find_nodes(partition, job, asker, any_charge=True)) if is_choosy else None
    if not isinstance(plan, Plan):
        return None
    if budget := blocking_budget(bill := bill_for(plan.assignments), asker, now):
        return Barred(budget, plan.total, bill)
    limit = blocking_limit(limits, plan.total, asker, now)
    return Barred(limit, plan.total) if limit else None


def has_another_way(partition: Partition, job: Job) -> bool:
    """Whether its limits would let it have some other model or device, were that free."""
    totals = Charges(partition).totals(job.demand)
    return any(not any(excess(limit.unused(), total) for limit in job.app.limits) for total in totals)


def size_text(shape: Shape) -> str:
    """Such as "2 vcore and 0.25 of one nvidia.com/gpu"."""
    amounts = [phrases.amounts(dict(shape.amounts))] if shape.amounts or not shape.need else []
    return phrases.joined([*amounts, *([need_text(shape.need)] if shape.need else [])])


def need_text(need: Need) -> str:
    wanted = []
    if portion := need.portion:
        part = phrases.amounts({portion.resource: in_thousandths(portion.thousandths)})
        wanted.append(part.replace(" ", " of one ", 1))
    for claim in need.claims:
        wanted += [" or ".join(map(_choice_text, request[:3])) for request in claim.requests[:4]]
        wanted += [] if claim.requests else ["the devices of its shared claim"]
    ties = [
        f"{'a different' if tie.distinct else 'the same'} {phrases.clipped(tie.attribute)}"
        for claim in need.claims
        for tie in claim.ties
    ]
    # Two like requests are two, and `some_of` would name them once.
    text = phrases.clipped(phrases.joined(wanted), 240)
    return f"{text} with {phrases.some_of(ties)}" if ties else text


def given_text(allocation: Ask) -> str:
    """A clause that names its devices, if it has any."""
    names = allocation.shape.booking.given.names() if allocation.shape.booking else ()
    return f", with the device{'s' * (len(names) > 1)} {phrases.some_of(names, 8)}" if names else ""


def _choice_text(choice: Choice) -> str:
    count = f"a part of {choice.count}" if choice.parts else choice.count
    kinds = " that it selects" if choice.kinds is not None else ""
    return f"{count} {phrases.clipped(choice.resource)}{kinds}"


def places_for(bookings: Bookings, shape: Shape, kinds: list[tuple[Node, Resources, int]], most: int) -> int:
    """How many asks of a shape fit some rooms, each given with a node and how many are like it."""
    places = 0
    for node, room, nodes in kinds:
        if places < most and covers(room, shape.amounts):
            in_doubt = shape.need and bookings.pick(shape.plain, node, room).gave_up
            places += nodes * (most if in_doubt else bookings.count(shape, node, Room(room), most))
    return places


def could_ever_fit(bookings: Bookings, shape: Shape, pool: Pool) -> bool:
    need = shape.need
    if need and not all(claim.requests for claim in need.claims):
        return True  # it joins a shared claim, which is nowhere while the nodes are empty
    return places_for(bookings, shape, pool.empty_kinds, 1) > 0


def is_free_only_in_parts(bookings: Bookings, pool: Pool, name: str, wanted: int) -> bool:
    """Where no node has so many whole devices free: whether one has that much, counting parts."""
    return any(
        bookings.state(node, free).left_over(name) >= WHOLE * (wanted - free.get(name, 0))
        for node, free, _ in pool.free_kinds
    )


def charge_to_show(bookings: Bookings, shape: Shape) -> Resources:
    """A waiting part of a named device counts as on the largest of its kind, where the books have 0.001."""
    charge = without_models(shape.charge)
    for claim in shape.need.claims if shape.need else ():
        for choice, *others in () if claim.shared else claim.requests:
            if choice.parts and not (others or choice.admin or choice.count == "all"):
                more = choice.count * (bookings.sizes.least_charge(choice) - 1)
                charge[choice.resource] += in_thousandths(more)
    return charge


def _left_on_named(shape: Shape, node: Node, room: Mapping[str, int]) -> tuple[str, list[int]]:
    """The first resource of a shape's claims, and what is free of each such device that is used in part."""
    name = next(iter(shape.need.named if shape.need else ()), "")
    named = [each for group, some in node.equipment.groups if name in group.resources for each in some]
    return name, [WHOLE - used for each in named if 0 < (used := each.used(room)) < WHOLE]


def is_claimed_only_in_parts(bookings: Bookings, pool: Pool, shape: Shape) -> bool:
    """Where no node has a shape's named devices free: whether one has that much on several of them."""
    charge = charge_to_show(bookings, shape)
    found = (_left_on_named(shape, node, free) for node, free, _ in pool.free_kinds)
    return any(len(left) > 1 and sum(left) >= WHOLE * charge.get(name, 1) for name, left in found)


def _in_parts(name: str, thousandths: int, devices: int) -> str:
    free, where = phrases.amounts({name: in_thousandths(thousandths)}), phrases.counted(devices, "device")
    return f"; {free} is free on {where} that other work has a part of, and {NO_WHOLE_FROM_PARTS}"


def scattered(bookings: Bookings, node: Node, lack: Resources) -> str:
    """A clause, if a node lacks whole devices and has parts of some free."""
    state = bookings.state(node, node.free)
    for name in lack:
        if left := state.left_over(name):
            return _in_parts(name, left, sum(node.free[piece] > -piece.size for piece in state.open[name]))
    return ""


def lack_of_devices(bookings: Bookings, shape: Shape, node: Node, room: Room) -> str:
    """What follows a node's name, if the shape gets no devices in that room."""
    need, pick = shape.need, bookings.pick(shape.plain, node, room, MOST_TRIES)
    if need is None or pick.booked:
        return ""
    if pick.gave_up:
        return f"may have {need_text(need)}, but the search for them was cut short after {MOST_TRIES} tries"
    if not bookings.could_ever_fit(shape, node):
        return f"does not have {need_text(need)}, so emptying it would not do"
    text = f"does not have {need_text(need)} free"
    if portion := need.portion:
        state, name = bookings.state(node, room), portion.resource
        if most := max([room.left(piece) for piece in state.open.get(name, ())], default=0):
            total = phrases.amounts({name: in_thousandths(state.left_over(name))})
            text += f": the most on one device is {phrases.amounts({name: in_thousandths(most)})}"
            text += f"; {total} is free in all, but {NO_WHOLE_FROM_PARTS}" * (state.left_over(name) > most)
    name, left = _left_on_named(shape, node, room)
    return text + (_in_parts(name, sum(left), len(left)) if len(left) > 1 else "")
