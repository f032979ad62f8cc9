"""Why work finds no room in one network domain, and when it will."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from ...books.domains import Domain, Tally
from ...books.partition import Partition
from ...model.demand import Job
from ...model.node import Node
from ...model.reservation import Assignment
from ...model.resources import Room
from ...model.shape import Shape
from ...model.steps import Steps
from ...model.topology import keys_of, requires_a_level
from ...plan.chooser import Rankings
from ...plan.free_now import FreeNow
from ...plan.packer import Packing
from ...plan.soonest import Soonest, waits_of
from ...plan.topology.layout import Branch, layout_of
from ...plan.topology.room import FreeRoom, capacity_tally, fitting
from ...plan.trial import Trial
from . import phrases
from .answers import Cause, Reason


class Squeeze(NamedTuple):
    """A part whose members of one shape no domain has room for."""

    branch: Branch
    shape: Shape
    members: int
    domains: list[Domain]  # those that it may go to, and that are large enough if any is
    free: Mapping[Domain, int]  # held or not
    most: int  # that one of them could hold if it were empty
    noun: str
    who: str
    own: int = 0  # of those places, in its own domain, the ones that its running members take

    @property
    def is_hopeless(self) -> bool:
        return self.most < self.members

    @property
    def is_shut_in(self) -> bool:
        """Only the end of its own gang would make room."""
        return self.most - self.own < self.members <= self.most

    @property
    def level(self) -> str:
        return phrases.clipped(self.branch.part.required)

    @property
    def need(self) -> str:
        what = phrases.counted(self.members, self.noun)
        what = what if self.noun == "node" else f"room for {what}"
        if self.branch.home and self.domains:
            return (
                f"{self.who} needs {what} in {self.level} {_name(self.domains[0])}, beside its other members"
            )
        return f"{self.who} needs {what} in one {self.level}"


def requires_a_domain(partition: Partition, job: Job) -> bool:
    return not partition.unlimited_node and requires_a_level(job.asks)


def find_squeeze(partition: Partition, job: Job) -> Steps[Squeeze | None]:
    """By counting. One that no release would end goes before the others."""
    trial, first, judged = Trial(partition, None), None, set()
    room = FreeRoom(trial, FreeNow(trial), partition.ledger.held_nodes)
    layout = yield from layout_of(job, job.asks, partition.meter)
    for branch in [branch for branch in layout.all_branches() if branch.required]:
        tree = yield from partition.domains.tree(branch.part.levels)
        for shape, count in branch.needs.items():
            members = branch.part.size if branch.awaits_members and len(branch.needs) == 1 else count
            if (case := (tree, branch.required, branch.home, shape, members)) in judged:
                continue
            judged.add(case)
            domains = [each for each in tree.root.below(branch.required) if branch.home in (None, each.path)]
            partition.meter.steps += len(tree.by_path)
            free = (yield from room.tally(tree, shape, Packing(trial), tree.root)).in_domain
            if any(free.get(domain, 0) >= members for domain in domains):
                continue
            empty = yield from capacity_tally(partition, tree, shape)
            most = max([empty.in_domain.get(domain, 0) for domain in domains], default=0)
            domains = [each for each in domains if empty.in_domain.get(each, 0) >= min(members, most)]
            noun = "node" if max(empty.on_node.values(), default=1) <= 1 else "member"
            who = "it" if branch.size == len(job.asks) and count == members else _part(branch)
            squeeze = Squeeze(branch, shape, members, domains, free, most, noun, who)
            if branch.home and domains and job.app.gang:
                squeeze = squeeze._replace(own=_taken_by_own(partition, job, shape, domains[0], empty))
            if squeeze.is_hopeless:
                return squeeze
            first = first or squeeze
    return first


def _taken_by_own(partition: Partition, job: Job, shape: Shape, domain: Domain, empty: Tally) -> int:
    rooms: dict[Node, Room] = {}
    for ask in job.app.allocations():
        partition.meter.steps += 4
        if ask.node and ask.node in domain.nodes and not ask.stopping:
            rooms.setdefault(ask.node, Room(ask.node.capacity)).take(ask.shape.amounts)
    return sum(
        empty.on_node.get(node, 0) - fitting(partition.bookings, room, shape, node)
        for node, room in rooms.items()
    )


def steady_message(job: Job, squeeze: Squeeze | None) -> str:
    """It holds no figure that moves with the load."""
    if squeeze is None:
        return _not_all_at_once(job)
    if not squeeze.domains and squeeze.branch.home:
        return f"{squeeze.need}, and its other members run on nodes without the attribute {squeeze.level}"
    if not squeeze.domains:
        return f"{squeeze.need}, and no node has the attribute {squeeze.level}"
    if squeeze.is_hopeless:
        which = "which" if squeeze.branch.home else "and the largest"
        return f"{squeeze.need}, {which} would have room for {squeeze.most} even if it were empty"
    if squeeze.is_shut_in:
        return f"{squeeze.need}, and they take all the room there that it could use"
    if squeeze.branch.home:
        return f"{squeeze.need}, and too little is free there"
    held = _domain_of(squeeze, job.reservation.assignments) if job.reservation else None
    reserved = f"; {_name(held)} is reserved for it" if held else ""
    return f"{squeeze.need}, and no {squeeze.level} has that much free{reserved}"


def domain_cause(partition: Partition, job: Job) -> Steps[Cause]:
    """For a job that would not fit even if nothing were reserved."""
    squeeze = yield from find_squeeze(partition, job)
    relax = "require a wider level, or only prefer this one"
    if squeeze is None:
        return Cause(Reason.NODES, _not_all_at_once(job), f"wait for work to end, or add nodes, or {relax}")
    if not squeeze.domains:
        return Cause(
            Reason.NODES, steady_message(job, squeeze), "correct the level, or give nodes that attribute"
        )
    if squeeze.is_hopeless:
        remedy = f"add nodes to one {squeeze.level}, or ask for fewer members, or {relax}"
        return Cause(Reason.NODES, steady_message(job, squeeze), remedy)
    if squeeze.is_shut_in:
        remedy = (
            f"add or restore a node in {_name(squeeze.domains[0])}, or stop the other members, "
            f"so that all start again in another {squeeze.level}"
        )
        return Cause(Reason.NODES, steady_message(job, squeeze), remedy)
    best, outlook = yield from _outlook(partition, job, squeeze)
    free = squeeze.free.get(best, 0)
    which = f"that {squeeze.level}" if squeeze.branch.home else f"the best, {_name(best)},"
    lack = {name: amount * (squeeze.members - free) for name, amount in squeeze.shape.charge}
    remedy = f"free or add room for {phrases.counted(squeeze.members - free, 'more member')} in {_name(best)}"
    message = f"{squeeze.need}; {which} has {free} free{outlook}"
    return Cause(Reason.NODES, message, f"{remedy}, or {relax}", shortfall=lack)


def _outlook(partition: Partition, job: Job, squeeze: Squeeze) -> Steps[tuple[Domain, str]]:
    """The domain that the job is likeliest to get, and the end of a sentence about it."""
    held, now = job.reservation, partition.clock.now
    if held and (domain := _domain_of(squeeze, held.assignments)):
        when = (
            f" and will have {squeeze.members} in {phrases.span(held.starts_at - now)}"
            if held.starts_at < inf
            else ""
        )
        return domain, f"{when}; that room is reserved for it"
    plan = (
        (yield from Soonest(partition, job, Rankings(partition.meter)).plan())
        if partition.ledger.timed
        else None
    )
    if plan and (until := waits_of(plan).until) < inf and (domain := _domain_of(squeeze, plan.assignments)):
        when = f"will have {squeeze.members} in {phrases.span(until - now)}"
        return domain, f" and {when}, unless other work starts there"
    return min(squeeze.domains, key=lambda each: (-squeeze.free.get(each, 0), each.order)), ""


def _domain_of(squeeze: Squeeze, assignments: tuple[Assignment, ...]) -> Domain | None:
    nodes = (each.node for each in assignments if squeeze.branch.key in keys_of(each.ask.terms.topology))
    node = next(nodes, None)
    return next((domain for domain in squeeze.domains if node in domain.nodes), None)


def _not_all_at_once(job: Job) -> str:
    keys = {
        key: part
        for ask in job.asks
        for key, part in zip(keys_of(ask.terms.topology), ask.terms.topology, strict=True)
    }
    levels = Counter(phrases.clipped(part.required) for part in keys.values() if part.required)
    needs = [
        f"one {level}" + (f" for each of {count} parts" if count > 1 else "")
        for level, count in levels.items()
    ]
    peers = [shape.peers for shape in job.demand.shapes() if shape.peers]
    rules = [rule for each in peers for rule in phrases.peer_rules(each).values()]
    given = f", given {phrases.some_of(rules)}" if rules else ""
    return f"it needs {phrases.some_of(needs)}, and the free room does not allow that{given}"


def _part(branch: Branch) -> str:
    return f"its part {phrases.clipped(branch.part.name)}" if branch.part.name else "a part of it"


def _name(domain: Domain) -> str:
    """With the wider domains too, if there are several that it could be in."""
    first = next(
        (depth for depth in range(domain.depth) if len(domain.above(depth).children) > 1), domain.depth - 1
    )
    return phrases.clipped("/".join(filter(None, domain.path[first:])))
