"""Offers the packer one domain after another, for each part of a job.

Counting rules out most domains and orders the rest, and the parts then take theirs in turn. That is exact
for like members in equal parts. Where it may not be, the combinations of required domains are tried.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any, NamedTuple

from ...books.domains import Domain, Tally, Tree
from ...model.ask import Ask
from ...model.demand import Job, Refusal, Shortage
from ...model.node import Node
from ...model.resources import excess
from ...model.shape import Shape
from ...model.steps import Steps
from ...model.topology import PartKey, keys_of
from ..chooser import Chooser
from ..free_now import FreeNow
from ..packer import BACKTRACKING_MEMBERS, Packing, Plan
from ..preferring import Preferring
from ..trial import Trial
from .confined import Confined
from .later import LaterMembers
from .layout import Branch, Layout, layout_of
from .ranks import in_rank_order
from .room import DomainRoom, FreeRoom, RankedRoom, stretches

_STEPS_FOR_COMPARING = 20_000  # spent on further domains once one has been found
_STEPS_FOR_COMBINATIONS = 200_000
_MOST_COMBINED_PARTS = 64
_SAMPLED_NODES = 64

# A node must be in all of these. There are several only where nested parts have different levels.
Region = tuple[Domain, ...]
_Judge = Callable[[Domain, Tally], tuple[Any, Any]]  # gives the estimate and the ties of an option


class _Option(NamedTuple):
    estimate: Any  # of its cost
    ties: Any
    is_rough: bool  # judged as if its nodes were empty
    domain: Domain


class DomainPacker:
    def __init__(self, trial: Trial, job: Job, chooser: Chooser, ceiling: Mapping[str, int]) -> None:
        self._trial, self._job, self._chooser, self._ceiling = trial, job, chooser, ceiling
        self._meter = trial.meter
        self._trees: dict[tuple[str, ...], Tree] = {}
        self._steps_for_comparing = _STEPS_FOR_COMPARING
        # The last is all that the chooser can offer. Room that is held for others is borrowed only at need.
        self._rooms: list[DomainRoom] = (
            [FreeRoom(trial, chooser, nodes) for nodes in chooser.beyond_unheld(trial)]
            if isinstance(chooser, FreeNow | Preferring)
            else [RankedRoom(trial, chooser)]
        )
        self._room = self._rooms[0]
        self._counts_at_need = False

    def pack(self) -> Steps[Plan | Refusal]:
        outcome = yield from self._search()
        return (yield from in_rank_order(outcome, self._meter)) if isinstance(outcome, Plan) else outcome

    def _search(self) -> Steps[Plan | Refusal]:
        job, empty, shortage = self._job, Packing(self._trial), None
        layout = yield from self._layout(job.asks)
        for room in () if excess(self._ceiling, job.demand.total) else self._rooms:
            self._room = room
            # Room that has a cost is dear to count, and one part seldom needs a look at many domains.
            self._counts_at_need = isinstance(room, RankedRoom) and len(list(layout.all_branches())) == 1
            shortage = yield from self._shortage(layout, empty)
            if not shortage and (packing := (yield from self._fill(layout, None, (), empty))):
                return packing.plan()
            if self._counts_at_need:
                self._counts_at_need = False
                shortage = shortage or (yield from self._shortage(layout, empty))
        self._room = self._rooms[-1]
        if job.spares:
            layout = yield from self._layout((*job.asks, *job.spares))
        elif shortage or self._counting_is_enough():
            return Refusal(shortage=shortage)
        branches = [branch for branch in layout.all_branches() if branch.required]
        if len(branches) > _MOST_COMBINED_PARTS:
            return Refusal()
        last_step = self._meter.steps + _STEPS_FOR_COMBINATIONS
        return (yield from self._combine(branches, {}, empty, last_step)) or Refusal()

    def _counting_is_enough(self) -> bool:
        (shape, members), *others = self._job.demand.parts
        is_small = 1 < members <= BACKTRACKING_MEMBERS
        return not (others or is_small or (members > 1 and shape.depends_on_order))

    def _layout(self, asks: Sequence[Ask]) -> Steps[Layout]:
        layout = yield from layout_of(self._job, asks, self._meter)
        for branch in layout.all_branches():
            if (levels := branch.part.levels) not in self._trees:
                self._trees[levels] = yield from self._trial.partition.domains.tree(levels)
        return layout

    # Counting

    def _tally(self, shape: Shape, packing: Packing, within: Domain) -> Steps[Tally]:
        return self._room.tally(self._trees[within.levels], shape, packing, within)

    def _overview(self, shape: Shape, packing: Packing, within: Domain) -> Steps[Tally]:
        """It may give too much room, until `_place` has a domain counted."""
        if self._counts_at_need and isinstance(self._room, RankedRoom):
            return self._room.at_most(self._trees[within.levels], shape)
        return self._tally(shape, packing, within)

    def _shortage(self, layout: Layout, empty: Packing) -> Steps[Shortage | None]:
        judged = set()
        for branch in layout.all_branches():
            base = self._base(branch, ())
            for shape, members in branch.needs.items():
                if (case := (base, branch.required, shape, members)) in judged:
                    continue
                judged.add(case)
                room = (yield from self._overview(shape, empty, base)).in_domain if base else {}
                domains = base.below(branch.required) if base else []
                self._meter.steps += 5 + len(domains) // 4
                if (missing := members - max([room.get(each, 0) for each in domains], default=0)) > 0:
                    return Shortage(shape, missing)
        for shape, members in self._job.demand.parts if len(layout.branches) > 1 else ():
            root = next(iter(self._trees.values())).root
            if (missing := members - (yield from self._tally(shape, empty, root)).in_domain.get(root, 0)) > 0:
                return Shortage(shape, missing)
        return None

    def _base(self, branch: Branch, region: Region) -> Domain | None:
        """The narrowest domain of a part's own levels that it must stay in. None if there is no such."""
        tree = self._trees[branch.part.levels]
        bounds = [tree.root, *(domain for domain in region if domain.levels == tree.root.levels)]
        if branch.home is not None:
            if branch.home not in tree.by_path:
                return None
            bounds.append(tree.by_path[branch.home])
        base = max(bounds, key=lambda domain: domain.depth)
        agree = all(base.above(domain.depth) is domain for domain in bounds)
        return base if agree and base.above(branch.required).is_named else None

    def _holding(
        self, needs: Mapping[Shape, int], base: Domain, depth: int, region: Region, packing: Packing
    ) -> Steps[list[Domain]]:
        domains = base.below(depth) if depth > base.depth else [base]
        for shape, members in needs.items():
            room = (yield from self._overview(shape, packing, base)).in_domain
            self._meter.steps += 3 + len(domains) // 4
            domains = [domain for domain in domains if room.get(domain, 0) >= members]
        for other in [other for other in region if other.levels != base.levels]:
            self._meter.steps += len(base.nodes) // 16
            domains = [domain for domain in domains if not domain.nodes.keys().isdisjoint(other.nodes)]
        return domains

    def _options(
        self, branch: Branch, base: Domain, region: Region, packing: Packing, judge: _Judge
    ) -> Steps[list[_Option]]:
        """As a heap."""
        options = []
        for depth in range(max(branch.required, base.depth), max(branch.preferred, base.depth) + 1):
            domains = yield from self._holding(branch.needs, base, depth, region, packing)
            tally = yield from self._overview(branch.lead, packing, base)
            for domain in domains:
                if domain.above(branch.required).is_named:
                    options.append(_Option(*judge(domain, tally), self._counts_at_need, domain))
                    yield
        heapify(options)
        return options

    def _judge_for(self, branch: Branch, base: Domain, packing: Packing, later: LaterMembers) -> _Judge:
        """Beside its fellows, narrow, in few pieces, liked, and tight; but before all of that, cheap."""
        lead, wish, tree = branch.lead, later.wish(), self._trees[base.levels]
        near = {domain for node in branch.settled for domain in tree.around(node)}
        members = branch.needs[lead]

        def judge(domain: Domain, tally: Tally) -> tuple[Any, Any]:
            if isinstance(self._room, RankedRoom):
                cost, pieces, dislike = self._room.estimate(tally, lead, domain, members), 0, None
            else:
                cost, pieces = 0, len(stretches(tally, domain, members, branch.preferred))
                dislike = self._dislike(tally, lead, domain, members, packing)
            self._meter.steps += 3 + (len(domain.children) if domain.depth < branch.preferred else 0)
            room = tally.in_domain[domain] - later.owed(domain)
            fit = (room < wish, pieces, dislike, room if room >= wish else -room)
            return cost, (domain not in near, -domain.depth, fit, domain.order)

        return judge

    def _counted(self, branch: Branch, domain: Domain, packing: Packing) -> Steps[Tally | None]:
        """For the part's lead shape. None if the domain turns out too small."""
        for shape, members in branch.needs.items():
            if (yield from self._tally(shape, packing, domain)).in_domain.get(domain, 0) < members:
                return None
        return (yield from self._tally(branch.lead, packing, domain))

    def _dislike(self, tally: Tally, shape: Shape, domain: Domain, members: int, packing: Packing) -> Any:
        """How soft taints and preferences judge the nodes that the members would take, from a sample."""
        chooser, tainted = self._chooser, self._trial.partition.attributes.soft_tainted
        roomy = filter(tally.on_node.get, domain.nodes)
        if not isinstance(chooser, Preferring):
            self._meter.steps += len(domain.nodes) // 8 if tainted else 0
            return bool(tainted) and sum(tally.on_node[n] for n in roomy if not n.soft_taints) < members
        sample = list(islice(roomy, _SAMPLED_NODES))
        self._meter.steps += 8 * len(sample)
        costs = sorted([each.cost for node in sample if (each := chooser.offer(packing.trial, shape, node))])
        return (0, chooser.total(costs[:members])) if costs else (1,)

    # Taking turns

    def _place(self, branch: Branch, region: Region, packing: Packing) -> Steps[Packing | None]:
        if (base := self._base(branch, region)) is None:
            return None
        later = LaterMembers(self._job, branch, self._trial.partition)
        if branch.awaits_members:
            yield from later.count_owed()
        best: tuple[Any, Packing] | None = None
        judge = self._judge_for(branch, base, packing, later)
        options = yield from self._options(branch, base, region, packing, judge)
        while options:
            estimate, _, is_rough, domain = heappop(options)
            if best and estimate >= best[0] and (yield from self._has_one_on_a_node(branch, base, packing)):
                break
            if is_rough:
                if tally := (yield from self._counted(branch, domain, packing)):
                    heappush(options, _Option(*judge(domain, tally), False, domain))
                continue
            first_step = self._meter.steps
            if branch.awaits_members and not (yield from later.could_hold_all(domain)):
                continue
            found = yield from self._fill(branch.inside, branch, (*region, domain), packing)
            if best:
                self._steps_for_comparing -= self._meter.steps - first_step
            if found and isinstance(self._room, FreeRoom):
                return found
            if found:
                cost = self._chooser.total([offer.cost for _, offer in found.taken[len(packing.taken) :]])
                best = (cost, found) if best is None or cost < best[0] else best
            if best and self._steps_for_comparing <= 0:
                break
        return best[1] if best else None

    def _has_one_on_a_node(self, branch: Branch, base: Domain, packing: Packing) -> Steps[bool]:
        """Then no domain costs less than its estimate. Members that share a node may share a victim."""
        on_node = (yield from self._overview(branch.lead, packing, base)).on_node
        self._meter.steps += len(on_node) // 32
        return len(branch.needs) == 1 and max(on_node.values()) == 1

    def _fill(
        self, layout: Layout, around: Branch | None, region: Region, packing: Packing
    ) -> Steps[Packing | None]:
        """All of a layout, which is that of the part `around`."""
        branches = layout.hardest_first()[::-1]
        if around and branches and region[-1].depth < around.preferred:
            for stretch in (yield from self._stretches(around, region[-1], around.preferred, packing)):
                while branches and (
                    found := (yield from self._place(branches[-1], (*region, stretch), packing))
                ):
                    packing = found
                    branches.pop()
        while branches:
            if (found := (yield from self._place(branches.pop(), region, packing))) is None:
                return None
            packing = found
        left = layout.loose
        if around and left:
            for stretch in (yield from self._stretches(around, region[-1], len(around.part.levels), packing)):
                packing, left = yield from self._take(left, (*region, stretch), packing)
        packing, left = yield from self._take(left, region, packing)
        return None if left else packing

    def _stretches(self, branch: Branch, domain: Domain, depth: int, packing: Packing) -> Steps[list[Domain]]:
        """None where room has a cost, which then decides."""
        if isinstance(self._room, RankedRoom) or domain.depth >= depth:
            return []
        tally = yield from self._tally(branch.lead, packing, domain)
        self._meter.steps += len(domain.children)
        return stretches(tally, domain, branch.needs[branch.lead], depth)

    def _take(self, asks: list[Ask], region: Region, packing: Packing) -> Steps[tuple[Packing, list[Ask]]]:
        """As many as fit, and the others."""
        if not asks:
            return packing, asks
        packer = Confined(packing.trial, self._chooser, {}, (yield from self._nodes(asks, region, packing)))
        more = yield from packer.fill(packer.hardest_first(asks), len(asks), packer.chooser, skipping=True)
        taken = {ask for ask, _ in more.taken}
        more.taken = packing.taken + more.taken
        self._meter.steps += len(more.taken) // 32
        return more, [ask for ask in asks if ask not in taken]

    def _nodes(self, asks: Iterable[Ask], region: Region, packing: Packing) -> Steps[dict[Ask, list[Node]]]:
        """For each ask, those in the region that may have room. Nothing if it is the whole partition."""
        narrowest = min(
            (each for each in region if each.path), key=lambda each: len(each.nodes), default=None
        )
        if narrowest is None:
            return {}
        by_shape: dict[Shape, list[Node]] = {}
        for shape in dict.fromkeys(ask.shape for ask in asks):
            room = (yield from self._tally(shape, packing, narrowest)).on_node
            self._meter.steps += len(narrowest.nodes) // 4
            roomy = filter(room.get, narrowest.nodes)
            by_shape[shape] = [node for node in roomy if all(node in domain.nodes for domain in region)]
        return {ask: by_shape[ask.shape] for ask in asks}

    # Trying combinations

    def _combine(
        self, branches: list[Branch], regions: dict[PartKey, Region], empty: Packing, last_step: int
    ) -> Steps[Plan | None]:
        """Gives each part with a required level a domain, and has the packer place all members at once."""
        job = self._job
        if not branches:
            return (yield from self._pack_within(regions, empty))
        branch, *others = branches
        region = _region_of(regions, (branch.key[:at] for at in range(1, len(branch.key))))
        domains, later = [], LaterMembers(job, branch, self._trial.partition)
        if base := self._base(branch, region):
            # Which members a gang with spares starts with is not known yet.
            needs = {} if job.spares else branch.needs
            domains = yield from self._holding(needs, base, branch.required, region, empty)
            room: Counter[Domain] = Counter()
            for shape, members in branch.needs.items():
                tally = yield from self._tally(shape, empty, base)
                self._meter.steps += len(domains)
                room.update({each: min(members, tally.in_domain.get(each, 0)) for each in domains})
            domains = sorted(+room, key=lambda each: (-room[each], each.order))
        for domain in domains or [Domain(branch.part.levels, ("",))] * bool(job.spares):
            if branch.awaits_members and not job.spares and not (yield from later.could_hold_all(domain)):
                continue
            plan = yield from self._combine(
                others, regions | {branch.key: (*region, domain)}, empty, last_step
            )
            if plan or self._meter.steps > last_step:
                return plan
        return None

    def _pack_within(self, regions: Mapping[PartKey, Region], empty: Packing) -> Steps[Plan | None]:
        job = self._job
        by_region: dict[Region, list[Ask]] = {}
        for ask in (*job.asks, *job.spares):
            by_region.setdefault(_region_of(regions, keys_of(ask.terms.topology)), []).append(ask)
        self._meter.steps += 2 * len(job.asks)
        nodes: dict[Ask, list[Node]] = {}
        for region, asks in by_region.items():
            nodes |= yield from self._nodes(asks, region, empty)
        outcome = yield from Confined(self._trial, self._chooser, self._ceiling, nodes).pack(job)
        return outcome if isinstance(outcome, Plan) else None


def _region_of(regions: Mapping[PartKey, Region], widest_first: Iterable[PartKey]) -> Region:
    return next((regions[key] for key in reversed(list(widest_first)) if key in regions), ())
