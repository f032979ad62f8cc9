"""Accounts for every node that an ask or a gang could not use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from ...books.bookings import Bookings
from ...books.partition import Partition
from ...model.ask import Ask
from ...model.demand import Job, Refusal
from ...model.node import Node
from ...model.reservation import Asker, Assignment, Reservation, Tier, by_node
from ...model.resources import (
    Amounts,
    Piece,
    Resources,
    Room,
    add,
    covers,
    shortfall,
    without_pieces,
)
from ...model.shape import Shape
from ...model.steps import Steps
from ...plan.free_now import FreeNow
from ...plan.packer import Packer, Plan
from ...plan.start import find_nodes
from ...plan.trial import Trial
from . import devices, phrases
from .answers import Cause, Reason
from .scarcity import why_never, why_never_any
from .survey import Survey
from .topology import domain_cause, requires_a_domain
from .totals import total_cause

_SHRINK = "ask for fewer or smaller members, or add suitable nodes"


class _Tally(NamedTuple):
    ruled_out: list[str]  # clauses, each about some nodes
    remedies: list[str]
    others: int
    closest: Node | None


def node_causes(survey: Survey, job: Job, refusal: Refusal) -> Steps[list[Cause]]:
    """For a job that `find_nodes` has refused."""
    if job.demand.is_divisible:
        return [total_cause(survey, job)]
    partition = survey.partition
    trial = Trial(partition, job.asker())
    never = why_never_any(survey, job.demand)
    if requires_a_domain(partition, job) and not (refusal.gave_up or never):
        if not isinstance(plan := (yield from find_nodes(partition, job, None)), Plan):
            return [(yield from domain_cause(partition, job))]
        if causes := _reserved(trial, plan.assignments):
            return causes
    if len(job.asks) == 1:
        return _single(survey, job.asks[0], trial)
    if refusal.gave_up and never:
        return [Cause(Reason.NODES, never, _SHRINK)]
    if refusal.gave_up:
        message = "the search for a way to pack its gang was cut short, so as not to hold up scheduling"
        return [Cause(Reason.NODES, message, "give its members fewer rules or fewer sizes, or add nodes")]
    causes = []
    unhindered = (yield from find_nodes(partition, job, None)) if partition.ledger.held_nodes else refusal
    if not isinstance(unhindered, Plan):
        empty_handed = Trial(partition, None)
        packer = Packer(empty_handed, chooser := FreeNow(empty_handed), {})
        packing = yield from packer.fill(
            packer.hardest_first(job.asks), len(job.asks), chooser, skipping=True
        )
        unhindered = packing.plan()
        fitting = {ask for ask, _, _ in unhindered.assignments}
        if left_out := [ask for ask in job.asks if ask not in fitting]:
            causes.append(_gang(survey, job.asks, left_out, packing.trial, never))
    causes += _reserved(trial, unhindered.assignments)
    return causes or [
        Cause(Reason.NODES, "no way was found to pack its gang into the free room", "add a node")
    ]


def _reserved(trial: Trial, assignments: Sequence[Assignment]) -> list[Cause]:
    """The reservations that would still be in the way if all that is wanted of these nodes were free."""
    holders: list[Reservation] = []
    nodes = []
    lack: Resources = {}
    for node, total in by_node(assignments).items():
        if node.holds and (held := _held_on(trial, node, total, assignments)):
            add(lack, held.items())
            nodes.append(node)
            holders += [each for each in node.holds if trial.binds(each, node)]
    causes = []
    if holders:
        where = f"on {phrases.some_of(node.id for node in nodes)}"
        causes.append(reservation_cause(trial.partition, trial.asker, holders, where, lack))
    if by_rules := [held for ask, node, _ in assignments for held in trial.holders_against(node, ask.shape)]:
        names = phrases.some_of(_holder_name(held, trial.asker) for held in by_rules)
        message = f"peer rules keep it away from room that is reserved for {names}"
        causes.append(Cause(Reason.RESERVATION, message, f"wait for {names} to start", by_rules[0].app.id))
    return causes


def _held_on(trial: Trial, node: Node, total: Resources, assignments: Sequence[Assignment]) -> Resources:
    room = trial.room(node)
    held = held_part(without_pieces(total), node.free, room)
    pieces = tuple(item for item in total.items() if type(item[0]) is Piece)
    if pieces and not room.fits(pieces):
        for ask, _, booked in [each for each in assignments if each.node is node]:
            names = ask.shape.need.resources if ask.shape.need else ()
            add(held, [item for item in (booked or ask.shape).charge if item[0] in names])
    return held


def held_part(needed: Mapping[str, int], free: Mapping[str, int], unheld: Mapping[str, int]) -> Resources:
    """How much more is missing because of what is held. More can be held than is free, or is needed."""
    more = shortfall(shortfall(free, needed.items()), shortfall(unheld, needed.items()).items())
    return {name: min(amount, needed[name]) for name, amount in more.items()}


def reservation_cause(
    partition: Partition,
    asker: Asker | None,
    holders: Sequence[Reservation],
    where: str,
    lack: Mapping[str, int],
) -> Cause:
    names = phrases.some_of(_holder_name(held, asker) for held in holders)
    remedy = f"wait for {names} to start"
    left = min(held.starts_at for held in holders) - partition.clock.now
    if all(held.tier < Tier.VACANCY for held in holders):
        remedy += ", or ask with a higher priority"
        if 1 <= left < inf:
            remedy += f", or declare a fairhorn/max-runtime that ends within {phrases.span(int(left))}"
    message = f"{phrases.amounts(lack)} of the room that it needs {where} is reserved for {names}"
    return Cause(Reason.RESERVATION, message, remedy, holders[0].app.id, lack)


def _holder_name(held: Reservation, asker: Asker | None) -> str:
    """Unrelated pods may share an application, so its ID alone would not say which is meant."""
    pod = held.asks[0].pod if len(held.asks) == 1 else ""
    if asker and asker.app is held.app:
        return pod or "other work of its own"
    return phrases.with_application(held.asks[0]) if pod else held.app.id


def release_cause(leaving: Sequence[Ask]) -> Cause:
    names = phrases.some_of(ask.name for ask in leaving)
    return Cause(
        Reason.UNCONFIRMED_RELEASE,
        f"the resource manager was asked to release {names} and has not confirmed it",
        "if this lasts, find out why that work does not stop, and whether the shim is connected",
        leaving[0].key,
    )


def _single(survey: Survey, ask: Ask, trial: Trial) -> list[Cause]:
    shape = ask.shape
    tally = _tally(survey, shape, trial)
    node = tally.closest
    if node is None:
        return [_no_candidates(survey, shape, tally)]
    causes, bookings, free = [], survey.partition.bookings, Room(node.free)
    if cause := _short(bookings, tally, node, shape, free):
        causes.append(cause)
        if own := ask.reservation:
            held = f"; room is being reserved for it on {own.assignments[0].node.id}" if own.nodes else ""
            causes[0] = replace(causes[0], message=causes[0].message + held)
        free.give(node.leaving.items())
        if trial.book(shape, node, free):
            causes.append(release_cause([each for each in node.allocations if each.being_freed]))
    booked = bookings.book(shape.plain, node, trial.room(node)) or bookings.book(shape.plain, node, node.free)
    causes += _reserved(trial, [Assignment(ask, node, booked)])
    return causes


def _gang(survey: Survey, asks: tuple[Ask, ...], left_out: list[Ask], trial: Trial, never: str) -> Cause:
    shape = left_out[0].shape
    tally = _tally(survey, shape, trial)
    node = tally.closest
    short = _short(survey.partition.bookings, tally, node, shape, trial.free(node)) if node else None
    next_one = short or _no_candidates(survey, shape, tally)
    lack: Resources = {}
    for each, members in Counter(ask.shape for ask in left_out).items():
        add(lack, devices.charge_to_show(survey.partition.bookings, each).items(), members)
    message = (
        f"the nodes have room for {len(asks) - len(left_out)} of its gang's {len(asks)} members; "
        f"for the next, which needs {devices.size_text(shape)}: {next_one.message}"
    )
    more = f"free or add room for {phrases.counted(len(left_out), 'more member')} ({phrases.amounts(lack)})"
    remedy = ", or ".join([more, *tally.remedies]) if node else next_one.remedy
    if never:
        message = f"{never}; as it is, {message}"
        remedy = ", or ".join([_SHRINK, *tally.remedies]) if node else remedy
    return Cause(Reason.NODES, message, remedy, shortfall=lack)


def _tally(survey: Survey, shape: Shape, trial: Trial) -> _Tally:
    sifting = survey.sift(shape)
    trial.meter.steps += 6 * len(sifting.passing.nodes)
    ruled_out: list[tuple[int, str, str, str]] = []
    if sifting.unmatched:
        unmet = phrases.match_text(survey.unmet(shape))
        remedy = f"relax the constraint {unmet}"
        ruled_out.append((sifting.unmatched, f"does not match {unmet}", f"do not match {unmet}", remedy))
    if sifting.tainted:
        taints = phrases.taints_text(sifting.taints)
        ruled_out.append(
            (sifting.tainted, f"is tainted ({taints})", f"are tainted ({taints})", f"tolerate {taints}")
        )
    if sifting.drained:
        ruled_out.append((sifting.drained, "is drained", "are drained", "make a drained node schedulable"))
    verdicts = [(next(trial.peers.objections(node, shape), None), node) for node in sifting.passing.nodes]
    objections = Counter(verdict.rule for verdict, _ in verdicts if verdict)
    for kind, rule in phrases.peer_rules(shape.peers).items() if shape.peers else ():
        if count := objections[kind]:
            ruled_out.append((count, f"is ruled out by {rule}", f"are ruled out by {rule}", f"relax {rule}"))
    clauses = [
        f"{count if position else phrases.counted(count, 'node')} {one if count == 1 else many}"
        for position, (count, one, many, _) in enumerate(ruled_out)
    ]

    bookings = trial.partition.bookings

    def gap(node: Node, room: Mapping[str, int]) -> float:
        return _gap(room, shape.amounts) + (bookings.gap(shape, node, room) if shape.need else 0)

    def distance(node: Node) -> tuple[bool, float, float, str]:
        free = gap(node, trial.free(node) if node in trial.added else node.free)
        unheld = gap(node, trial.room(node)) if node.holds else free
        is_large_enough = covers(node.capacity, shape.amounts) and (
            not shape.need or bookings.could_ever_fit(shape, node)
        )
        return not is_large_enough, free, unheld, node.id

    others = [node for verdict, node in verdicts if verdict is None]
    return _Tally(
        clauses, [each[-1] for each in ruled_out], len(others), min(others, key=distance, default=None)
    )


def _gap(room: Mapping[str, int], amounts: Amounts) -> float:
    return sum(max(0, amount - room.get(name, 0)) / amount for name, amount in amounts)


def _no_candidates(survey: Survey, shape: Shape, tally: _Tally) -> Cause:
    required = shape.required_node
    if required and required not in survey.partition.nodes:
        return Cause(Reason.NODES, why_never(survey, shape, "it"), "register that node", required)
    if required:
        message = why_never(survey, shape, "it") or f"it must run on {required}: {tally.ruled_out[0]}"
        return Cause(Reason.NODES, message, ", or ".join(tally.remedies), required)
    message = phrases.joined(tally.ruled_out) if tally.ruled_out else why_never(survey, shape, "it")
    remedy = ", or ".join([f"add a suitable node with {devices.size_text(shape)}", *tally.remedies])
    return Cause(
        Reason.NODES, message, remedy, shortfall=devices.charge_to_show(survey.partition.bookings, shape)
    )


def _short(bookings: Bookings, tally: _Tally, node: Node, shape: Shape, free: Room) -> Cause | None:
    lack, no_devices = free.lack(shape.amounts), devices.lack_of_devices(bookings, shape, node, free)
    if not (lack or no_devices):
        return None
    if shape.required_node:
        which = f"its required node, {node.id},"
    elif tally.ruled_out:
        which = f"the closest of the other {tally.others}" if tally.others > 1 else "the only other"
        which += f", {node.id},"
    else:
        which = f"the closest of {tally.others} nodes" if tally.others > 1 else "the only node"
        which += f", {node.id},"
    clause = f"{which} is short of {phrases.amounts(lack)}" if lack else f"{which} {no_devices}"
    larger = "" if shape.required_node else f"add a suitable node with {devices.size_text(shape)}"
    if too_small := shortfall(node.capacity, shape.amounts):
        clause += f" (it has {phrases.amounts(node.capacity, too_small)} in all, so emptying it would not do)"
        remedies = ["ask for less", larger]
    elif no_devices and not bookings.could_ever_fit(shape, node):
        remedies = ["ask for other devices", larger]
    else:
        awaited = phrases.joined([phrases.amounts(lack)] * bool(lack) + ["devices"] * bool(no_devices))
        remedies = [f"wait for {awaited} to be released on {node.id}", larger]
    clause += f", and {no_devices}" if lack and no_devices else devices.scattered(bookings, node, lack)
    if no_devices and shape.need:
        add(lack, shortfall(dict(shape.amounts), devices.charge_to_show(bookings, shape).items()).items())
    remedy = ", or ".join(filter(None, [*remedies, *tally.remedies]))
    return Cause(Reason.NODES, phrases.joined([*tally.ruled_out, clause]), remedy, node.id, lack)
