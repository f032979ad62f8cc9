"""The one loop over domains and members.

It counts first, so that a gang which cannot fit is refused without trying a member. Then it packs greedily:
within each domain if the members must stay together, anywhere, and tightest fit first. A small gang that all
of those miss is packed by backtracking, which on a few nodes tries every way.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..model.ask import Ask
from ..model.demand import Job, Refusal, Shortage
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Assignment, Holding
from ..model.resources import Amounts, Resources, Room, add, amounts_of, excess, total_of
from ..model.shape import Shape
from ..model.steps import Steps, within
from ..model.topology import keeps_to_domains
from .chooser import Candidates, Chooser, Offer, Ranked
from .trial import Trial

BACKTRACKING_MEMBERS = 12
_BACKTRACKING_NODES = 8  # for each shape, or as many as there are members
_BACKTRACKING_STEPS = 40_000

Kinds = dict[Shape, list[Ask]]
_Move = tuple[Shape, Node, Shape]  # a member, its node, and the member with any devices picked for it


class Plan(NamedTuple):
    assignments: tuple[Assignment, ...]  # in an order in which they can be placed
    displaced: tuple[Ask, ...] = ()
    costs: tuple[Any, ...] = ()  # one for each assignment

    @property
    def total(self) -> Amounts:
        return amounts_of(total_of(each.shape.charge for each in self.assignments))

    def holding(self, limits: tuple[Limit, ...]) -> Holding:
        return Holding(self.total, limits, self.assignments, self.displaced)


class Packing:
    """A trial, and the members that have been added to it."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial.fork()
        self.taken: list[tuple[Ask, Offer]] = []
        self.total: Resources = {}

    def take(self, ask: Ask, shape: Shape, offer: Offer) -> None:
        for allocation in offer.displaced:
            self.trial.remove(allocation)
        self.trial.add(shape, offer.node, offer.booked)
        self.taken.append((ask, offer))
        add(self.total, (offer.booked or shape).charge)
        self.trial.meter.steps += 4

    def fork(self) -> Packing:
        fork = Packing(self.trial)
        fork.taken, fork.total = self.taken.copy(), self.total.copy()
        return fork

    def plan(self) -> Plan:
        return Plan(
            tuple(offer.assigned(ask) for ask, offer in self.taken),
            tuple(dict.fromkeys(each for _, offer in self.taken for each in offer.displaced)),
            tuple(offer.cost for _, offer in self.taken),
        )


def replay(trial: Trial, assignments: Sequence[Assignment], chooser: Chooser) -> Steps[Plan | None]:
    """An earlier plan as it would be now, if it still holds with the same devices."""
    packing = Packing(trial)
    for ask, node, booked in assignments:
        trial.meter.steps += 6
        shape = trial.partition.shapes.with_peers(booked, ask.shape.peers) if booked else ask.shape
        offer = chooser.offer(packing.trial, shape, node) if trial.partition.has_node(node) else None
        if offer is None:
            return None
        packing.take(ask, ask.shape, offer)
        yield
    return packing.plan() if keeps_to_domains([each[:2] for each in assignments]) else None


class Packer:
    def __init__(self, trial: Trial, chooser: Chooser, ceiling: Mapping[str, int]) -> None:
        self._trial, self._chooser, self._ceiling = trial, chooser, ceiling

    def pack(self, job: Job) -> Steps[Plan | Refusal]:
        size, first = len(job.asks), job.asks[0]
        if size == 1 and not job.spares:
            candidates = yield from self._candidates(self._trial, first.shape, self._chooser)
            offer = yield from candidates.best()
            return Plan((offer.assigned(first),), offer.displaced, (offer.cost,)) if offer else Refusal()
        kinds = self.hardest_first(job.asks)
        if not excess(self._ceiling, job.demand.total):
            outcome = yield from self._pack_all(kinds, size)
            if isinstance(outcome, Plan) or (outcome.shortage and not job.spares):
                return outcome
        if job.spares:
            kinds = self.hardest_first((*job.asks, *job.spares))
            packing = yield from self.fill(dict(reversed(kinds.items())), size, self._chooser, skipping=True)
            if len(packing.taken) == size:
                return packing.plan()
        if size > BACKTRACKING_MEMBERS:
            return Refusal()
        plan = yield from within(self._trial.meter, _BACKTRACKING_STEPS, self._backtrack(kinds, size))
        return plan or Refusal()

    def hardest_first(self, asks: Sequence[Ask]) -> Kinds:
        """Those tied to a node, then those with constraints, then the larger."""
        capacity = self._trial.partition.ledger.capacity
        kinds: Kinds = {}
        for ask in asks:
            kinds.setdefault(ask.shape, []).append(ask)
        self._trial.meter.steps += len(asks) // 4 + 3 * len(kinds)

        def ease(shape: Shape) -> tuple[bool, bool, float]:
            size = max([float(amount / capacity.get(name, 1)) for name, amount in shape.charge], default=0.0)
            is_picky = shape.filter.nodes or (shape.peers and shape.peers.required())
            return not shape.required_node, not is_picky, -size

        return {shape: kinds[shape] for shape in sorted(kinds, key=ease)}

    def fill(
        self,
        kinds: Kinds,
        size: int,
        chooser: Chooser,
        domain: _Domain | None = None,
        *,
        skipping: bool = False,
    ) -> Steps[Packing]:
        """Add members greedily until there are `size` or, unless `skipping`, one finds no node."""
        packing = Packing(self._trial)
        left = {shape: alike[::-1] for shape, alike in kinds.items()}
        while left and len(packing.taken) < size:
            before = len(packing.taken)
            for shape, alike in list(left.items()):
                if domain:
                    yield from self._fill_with(packing, shape, alike, size, chooser, domain.nodes)
                if not (domain and shape in domain.confined):
                    yield from self._fill_with(packing, shape, alike, size, chooser, None)
                # A member that no node takes may be waiting for a fellow that it has affinity to.
                if alike and not (skipping or shape.depends_on_order):
                    return packing
                if not alike or not shape.depends_on_order:
                    del left[shape]
            if len(packing.taken) == before or len(kinds) == 1:
                break
        return packing

    def _fill_with(
        self,
        packing: Packing,
        shape: Shape,
        alike: list[Ask],
        size: int,
        chooser: Chooser,
        only: Collection[Node] | None,
    ) -> Steps[None]:
        if not alike or len(packing.taken) >= size:
            return
        candidates = yield from self._candidates(packing.trial, shape, chooser, only)
        while alike and len(packing.taken) < size and self._is_under_ceiling(packing, shape):
            if (offer := (yield from candidates.best())) is None:
                return
            packing.take(alike.pop(), shape, offer)
            candidates.reconsider(
                dict.fromkeys([offer.node, *(each.node for each in offer.displaced if each.node)])
            )

    def _pack_all(self, kinds: Kinds, size: int) -> Steps[Plan | Refusal]:
        for shape, alike in kinds.items():
            if missing := (yield from self._missing(shape, len(alike))):
                may_backtrack = shape.need and not shape.need.counts_in_turn and size <= BACKTRACKING_MEMBERS
                # With room for none, no other choice of devices helps.
                is_sure = missing == len(alike) or not may_backtrack
                return Refusal(shortage=Shortage(shape, missing) if is_sure else None)
        if lead := self._lead(kinds):
            outcome = yield from self._pack_in_a_domain(kinds, size, lead)
            if isinstance(outcome, Plan) or outcome.shortage:
                return outcome
        packing = yield from self.fill(kinds, size, self._chooser)
        if len(packing.taken) < size and len(kinds) > 1:
            # With unlike members, the chooser's order can strand room that a tighter packing would use.
            packing = yield from self.fill(kinds, size, _Tightest(self._chooser))
            if len(packing.taken) == size:
                return (
                    yield from replay(self._trial, packing.plan().assignments, self._chooser)
                ) or Refusal()
        return packing.plan() if len(packing.taken) == size else Refusal()

    def _missing(self, shape: Shape, members: int) -> Steps[int]:
        """For how many members of one shape there is no room, at the least."""
        if self._named_nodes(shape) is not None:
            return 0
        count = _Count(self._trial, shape, self._chooser, members)
        for _, _, node in (yield from self._chooser.ranking(self._trial, shape)):
            if count.add(node) >= members:
                return 0
            yield
        return members - count.members

    def _lead(self, kinds: Kinds) -> Shape | None:
        """The hardest shape with affinity to the gang itself. Its first member settles the domain for all."""
        counted = {census for shape in kinds if shape.peers for census in shape.peers.counted_in}
        bound = (s for s in kinds if s.peers and any(rule[0] in counted for rule in s.peers.affinity))
        return None if self._trial.partition.unlimited_node else next(bound, None)

    def _pack_in_a_domain(self, kinds: Kinds, size: int, lead: Shape) -> Steps[Plan | Refusal]:
        """Domains are tried in the order in which the ranking gives them room for the lead's members."""
        trial, members = self._trial, len(kinds[lead])
        rules = lead.peers.affinity if lead.peers else ()
        keys = list(dict.fromkeys(census.over for rule in rules for census in rule))
        confined = {shape for shape in kinds if shape.peers and shape.peers.affinity == rules}
        counts: dict[tuple[str, ...], _Count] = {}
        for node in (yield from self._nodes_for(lead)):
            yield
            if not all(key in node.attributes for key in keys):
                continue
            values = tuple(node.attributes[key] for key in keys)
            count = counts.get(values) or counts.setdefault(
                values, _Count(trial, lead, self._chooser, members)
            )
            if count.members < members <= count.add(node):
                having = map(trial.partition.attributes.having, keys, values)
                nodes = dict.fromkeys(
                    sorted(set(next(having)).intersection(*having), key=lambda each: each.id)
                )
                packing = yield from self.fill(kinds, size, self._chooser, _Domain(nodes, confined))
                if len(packing.taken) == size:
                    return packing.plan()
        missing = members - max([count.members for count in counts.values()], default=0)
        is_first = all(trial.peers.selects_none(census) for rule in rules for census in rule)
        needs_one_domain = is_first and len(confined) == len(kinds)
        return Refusal(shortage=Shortage(lead, missing) if needs_one_domain and missing > 0 else None)

    def _backtrack(self, kinds: Kinds, size: int) -> Steps[Plan | None]:
        nodes: dict[Shape, list[Node]] = {shape: [] for shape in kinds}
        for shape, chosen in nodes.items():
            for node in (yield from self._nodes_for(shape)):
                self._trial.meter.steps += 4
                if len(chosen) >= max(size, _BACKTRACKING_NODES):
                    break
                room = self._chooser.most_room(self._trial, node)
                if node not in chosen and self._trial.partition.bookings.count(shape, node, room, 1):
                    chosen.append(node)
                yield
        any_order = sum(map(len, kinds.values())) > size or any(shape.depends_on_order for shape in kinds)
        seen: set[frozenset[tuple[_Move, int]]] = set()

        def go_on(packing: Packing, done: Counter[_Move]) -> Steps[Plan | None]:
            if len(packing.taken) == size:
                return packing.plan()
            used = Counter(shape for shape, _, _ in done.elements())
            left = [shape for shape, alike in kinds.items() if used[shape] < len(alike)]
            for shape in left if any_order else left[:1]:
                for _, node, booked in self._moves(packing, shape, nodes[shape]):
                    after = done + Counter([(shape, node, booked)])
                    self._trial.meter.steps += 12
                    yield
                    if (state := frozenset(after.items())) in seen:
                        continue
                    if offer := self._chooser.offer(packing.trial, booked, node):
                        seen.add(state)
                        fork = packing.fork()
                        fork.take(kinds[shape][used[shape]], shape, offer)
                        if plan := (yield from go_on(fork, after)):
                            return plan
            return None

        return (yield from go_on(Packing(self._trial), Counter()))

    def _moves(self, packing: Packing, shape: Shape, nodes: list[Node]) -> Iterator[_Move]:
        """The devices that one member takes may be the only ones that suit another, so each way is a move."""
        trial = packing.trial
        for node in nodes if self._is_under_ceiling(packing, shape) else ():
            if node.unlimited or not shape.need:
                yield shape, node, shape
            else:
                most = self._chooser.most_room(trial, node)
                for booked in trial.all_ways(shape.plain, node, most, trial.room(node), {}):
                    yield shape, node, trial.partition.shapes.with_peers(booked, shape.peers)

    def _candidates(
        self, trial: Trial, shape: Shape, chooser: Chooser, only: Collection[Node] | None = None
    ) -> Steps[Candidates]:
        if (named := self._named_nodes(shape)) is not None:
            only = [node for node in named if only is None or node in only]
        ranking = (yield from chooser.ranking(trial, shape)) if only is None else ()
        return Candidates(trial, shape, chooser, ranking, only)

    def _nodes_for(self, shape: Shape) -> Steps[Iterable[Node]]:
        if (named := self._named_nodes(shape)) is not None:
            return named
        return (entry.node for entry in (yield from self._chooser.ranking(self._trial, shape)))

    def _named_nodes(self, shape: Shape) -> list[Node] | None:
        """The one node that a shape can go to, if there is no choice."""
        partition = self._trial.partition
        if shape.required_node:
            return [node] if (node := partition.nodes.get(shape.required_node)) else []
        return [partition.unlimited_node] if partition.unlimited_node else None

    def _is_under_ceiling(self, packing: Packing, shape: Shape) -> bool:
        after = ((name, amount + packing.total.get(name, 0)) for name, amount in shape.charge)
        return not (self._ceiling and excess(self._ceiling, after))


class _Domain(NamedTuple):
    nodes: Collection[Node]
    confined: Collection[Shape]  # the others only prefer it


class _Count:
    """At most how many members of one shape some nodes can take."""

    def __init__(self, trial: Trial, shape: Shape, chooser: Chooser, wanted: int) -> None:
        self._trial, self._shape, self._chooser, self._wanted = trial, shape, chooser, wanted
        self._nodes: set[Node] = set()
        peers = shape.peers
        apart = [each.over for each in peers.anti_affinity if each in peers.counted_in] if peers else []
        # Members that keep apart take one place in each domain, however much room it has.
        self._domains: dict[str, set[str]] = {over: set() for over in apart}
        self._counts: Counter[str | None] = Counter()
        self.members = 0

    def add(self, node: Node) -> int:
        self._trial.meter.steps += 5
        if node in self._nodes:
            return self.members
        self._nodes.add(node)
        room = self._chooser.most_room(self._trial, node)
        fitting = self._trial.partition.bookings.count(self._shape, node, room, self._wanted)
        if fitting := min(fitting, 1) if self._shape.keys else fitting:
            self._counts[None] += fitting
            for over, domains in self._domains.items():
                domain = node.attributes.get(over)
                self._counts[over] += fitting if domain is None else domain not in domains
                domains.update([] if domain is None else [domain])
            self.members = min(self._counts.values())
        return self.members


class _Tightest:
    """Another chooser's offers, in order of the room that they leave."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        entries = []
        for _, node_id, node in (yield from self._chooser.ranking(trial, shape)):
            trial.meter.steps += 5
            entries.append(Ranked(self._slack(trial, shape, node), node_id, node))
            yield
        return sorted(entries)

    def most_room(self, trial: Trial, node: Node) -> Room:
        return self._chooser.most_room(trial, node)

    def total(self, costs: Sequence[float]) -> float:
        return sum(costs)

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        offer = self._chooser.offer(trial, shape, node)
        return offer and offer._replace(cost=self._slack(trial, shape, node))

    def _slack(self, trial: Trial, shape: Shape, node: Node) -> float:
        room = self.most_room(trial, node)
        return sum([room.get(name, 0) / amount for name, amount in shape.amounts])
