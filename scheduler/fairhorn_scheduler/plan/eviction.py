"""Finds whom a waiting job may evict so that all of it fits, on its nodes and under its limits."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cache

from fairhorn_contract.devices import split_model

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.demand import Job
from ..model.limit import Limit
from ..model.node import Node
from ..model.reservation import Reservation, Tier, by_node
from ..model.resources import Amounts, Room, covers, shortfall
from ..model.shape import Shape
from ..model.steps import Steps
from .charges import Charges
from .cheapest import Cheapest, Survey, reach_of, summarise, survey
from .chooser import Rankings
from .devices import Leeway, leeway_of
from .entitlement import Entitlement, ForQueue, ForRequiredNode, owed_queues
from .few_victims import improve
from .free_now import FreeNow
from .own_queue import OwnQueue, Passes
from .packer import Packer, Plan, replay
from .promised import Promised
from .search import pack
from .trial import TrialAfterReleases
from .victims import Eviction, Gangs, interchangeable

_REMEMBERED_FAILURES = 16
_MOST_CHARGES = 32


class EvictionSearch:
    """Good for one moment, during which the plans that it finds may be carried out and noted."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._rankings = Rankings(partition.meter)
        self._charges = Charges(partition)
        self._entitlements: dict[Hashable, tuple[Entitlement, Gangs, Survey]] = {}
        self._surveys: dict[Hashable, Survey] = {}
        self._under_limits: dict[Hashable, list[list[Ask]]] = {}
        # The sizes of single asks that found no victims. Nor will any that is as large in every resource.
        self._failures: dict[Hashable, list[Amounts]] = {}
        self._promised = Promised(partition)
        self.own_queue = OwnQueue(partition)

    def note(self, nomination: Reservation) -> None:
        self._promised.note(nomination)
        victims = nomination.displaced
        self._rankings.nodes_changed(
            dict.fromkeys([*nomination.nodes, *(ask.node for ask in victims if ask.node)])
        )
        for app in {ask.app for ask in victims if ask.app.gang}:
            for _, gangs, _ in self._entitlements.values():
                gangs.forget(app)

    def find(self, job: Job) -> Steps[Plan | None]:
        """Its `displaced` may be empty. Whether the job may preempt yet is for the caller to judge."""
        for each, total, entitlement in self.grounds_of(job):
            passes = yield from self.own_queue.giving_way(each, entitlement)
            if plan := (yield from self.find_on(each, total, entitlement, passes)):
                return plan
        return None

    def grounds_of(self, job: Job) -> Iterator[tuple[Job, Amounts, Entitlement]]:
        """Each choice of members and charge that gives the job a right to preempt."""
        for each in self._choices_of_members(job):
            for total in self.charges_of(each):
                if entitlement := self.entitlement_of(each, total=total):
                    yield each, total, entitlement

    def find_on(
        self, job: Job, total: Amounts, entitlement: Entitlement, passes: Passes
    ) -> Steps[Plan | None]:
        """On one of its grounds, and as if the reservations that it `passes` were not there."""
        trial = self._trial_for(job, entitlement, passes)
        self._set_charge(trial, job, total)
        blocking = tuple(limit for limit in job.app.limits if trial.lack_under(limit, total))
        if any(limit.kind != "queue" or job.demand.is_pinned for limit in blocking):
            return None
        # Victims under the limits that bind make room on a node and under those limits at once.
        for tried in filter(
            None, [self.entitlement_of(job, blocking, total) if blocking else None, entitlement]
        ):
            if plan := (yield from self._find(job, tried, trial, blocking)):
                return plan
        return None

    def charges_of(self, job: Job) -> list[Amounts]:
        """One for each model or choice that a guarantee or maximum tells apart: each has its own grounds."""
        demand, queues = job.demand, job.app.queue.path_up
        named = {name for queue in queues for name in (*queue.guaranteed, *queue.limit.max)}
        varying = {name for name in named if any(shape.varies_in(name) for shape, _ in demand.parts)}
        if demand.is_pinned or not varying:
            return [demand.total]
        guaranteed = {name for queue in queues for name in queue.guaranteed}
        found = dict.fromkeys(_told_apart(each, varying) for each in self._charges.totals(demand, guaranteed))
        return [*[total for total in found if total != demand.total][:_MOST_CHARGES], demand.total]

    def entitlement_of(
        self, job: Job, under: tuple[Limit, ...] = (), total: Amounts = ()
    ) -> Entitlement | None:
        app, demand, total = job.app, job.demand, total or job.demand.total
        if demand.is_pinned:
            return ForRequiredNode(demand.standing.priority, app)
        owed = owed_queues(app.queue, total, self._promised.ahead_of(app))
        if not (owed or app.queue.settings.preempt_within):
            return None
        return ForQueue(app, demand.standing.priority, total, owed, under)

    def holds(self, job: Job, plan: Plan, total: Amounts | None = None) -> Steps[bool]:
        """Whether all of the job fits once the plan's victims, and all that is being freed, have gone."""
        entitlement = self.entitlement_of(job, total=total or plan.total) or self.entitlement_of(job)
        entitlement = entitlement or ForRequiredNode(0, job.app)
        passes = yield from self.own_queue.giving_way(job, entitlement)
        return (yield from fits_after(self._trial_for(job, entitlement, passes), plan, total))

    def _trial_for(self, job: Job, entitlement: Entitlement, passes: Passes) -> TrialAfterReleases:
        def displaces(held: Reservation) -> bool:
            return isinstance(entitlement, ForQueue) and entitlement.is_owed_by(held.app.queue)

        @cache
        def keeps(held: Reservation) -> Collection[str]:
            return self._promised.guaranteed_in(held, job.app.queue) if held.tier is Tier.ADMISSION else ()

        asker = job.asker().without_backfill()._replace(passes=passes)
        return TrialAfterReleases(self._partition, asker, job.demand, displaces, keeps)

    def _set_charge(self, trial: TrialAfterReleases, job: Job, total: Amounts) -> None:
        """The job may be charged `total`, and more only of what has headroom and no guarantee."""
        trial.total, leeway = total, leeway_of(job, trial.headroom)
        least, amounts = dict(job.demand.total), leeway.amounts if leeway else {}
        varying = {name for shape, _ in job.demand.parts if shape.need for name in shape.need.varying}
        for queue in () if job.demand.is_pinned else job.app.queue.path_up:
            amounts |= dict.fromkeys(varying & queue.guaranteed.keys(), 0)
        amounts |= shortfall(least, total)
        if amounts:
            trial.leeway = Leeway(amounts, tuple(name for name, _ in total if split_model(name)[1]))

    def _choices_of_members(self, job: Job) -> Iterator[Job]:
        if not job.spares:
            yield job
            return
        trial = TrialAfterReleases(self._partition, job.asker(), job.demand)
        kinds = Packer(trial, FreeNow(trial), {}).hardest_first((*job.asks, *job.spares))
        easiest = [ask for alike in reversed(kinds.values()) for ask in alike][: len(job.asks)]
        yield from (Job.of(asks, job.reservation) for asks in (job.asks, easiest))

    def _find(
        self, job: Job, entitlement: Entitlement, trial: TrialAfterReleases, blocking: tuple[Limit, ...]
    ) -> Steps[Plan | None]:
        shape, total = job.asks[0].shape, trial.total
        is_special = shape.peers or shape.need or trial.leeway or job.asks[0].terms.topology
        is_plain = not (job.demand.is_gang or job.reservation or is_special)
        passes = Passes(trial.asker.passes if trial.asker else ())
        key = entitlement.key, shape.filter, shape.required_node, passes
        failures = self._failures.setdefault(key, []) if is_plain else []
        if any(covers(dict(total), failed) for failed in failures):
            return None
        entitlement, gangs, evictable = yield from self._prepare(job, entitlement, trial)
        contested = [name for limit in blocking for name in trial.lack_under(limit, total)]
        affinities = [each for each in job.demand.censuses() if each.role == "affinity"]
        named = trial.leeway.models if trial.leeway else ()
        models = [name for name in named if any(name in queue.guaranteed for queue in job.app.queue.path_up)]
        chooser = Cheapest(entitlement, gangs, evictable, self._rankings, contested, affinities, models)
        found = yield from pack(trial, job, chooser)
        plan = (
            (yield from self._clear_limits(found, trial, chooser, entitlement, blocking))
            if isinstance(found, Plan)
            else None
        )
        if job.demand.is_gang or blocking:
            plan = yield from improve(plan, job, trial, chooser, entitlement, evictable)
        if plan is None and len(failures) < _REMEMBERED_FAILURES:
            failures.append(total)
        # Victims are chosen member by member, and a later one may have been an earlier member's affinity.
        return plan if plan and (yield from fits_after(trial, plan)) else None

    def _prepare(
        self, job: Job, entitlement: Entitlement, trial: TrialAfterReleases
    ) -> Steps[tuple[Entitlement, Gangs, Survey]]:
        gangs = Gangs(entitlement)
        if job.demand.is_pinned:
            nodes = filter(
                None, (self._partition.nodes.get(shape.required_node) for shape in job.demand.shapes())
            )
            covered = {node: list(filter(entitlement.covers, node.allocations)) for node in nodes}
            summaries = {node: summarise(trial, entitlement, gangs, asks) for node, asks in covered.items()}
            return entitlement, gangs, {node: each for node, each in summaries.items() if each}
        if entitlement.key not in self._entitlements:
            reaches = reach_of(self._partition, entitlement)
            key = tuple(reaches.items()), entitlement.spared_app, entitlement.under
            if key not in self._surveys:
                self._surveys[key] = yield from survey(trial, entitlement, gangs, reaches)
            self._entitlements[entitlement.key] = entitlement, gangs, self._surveys[key]
        return self._entitlements[entitlement.key]

    def _clear_limits(
        self,
        plan: Plan,
        before: TrialAfterReleases,
        chooser: Cheapest,
        entitlement: Entitlement,
        blocking: tuple[Limit, ...],
    ) -> Steps[Plan | None]:
        """Adds victims until the plan passes its limits, then spares those that it can do without."""
        if len(plan.assignments) == 1 and not blocking:
            return plan
        trial, displaced, total = before.fork(), list(plan.displaced), plan.total
        for ask in displaced:
            trial.remove(ask)
            yield
        for limit in blocking:
            if lack := trial.lack_under(limit, total):
                victims = chooser.victims(trial, lack)
                kinds = yield from self._victims_under(limit, entitlement)
                if not (yield from victims.cover(limit, lack, kinds)):
                    return None
                for ask in victims.asks():
                    trial.remove(ask)
                    displaced.append(ask)
        return (yield from _spare_needless(plan._replace(displaced=tuple(displaced)), trial, entitlement))

    def _victims_under(self, limit: Limit, entitlement: Entitlement) -> Steps[list[list[Ask]]]:
        key = limit, entitlement.key
        if key not in self._under_limits:
            asks = []
            for evictable in self._entitlements[entitlement.key][2].values():
                self._partition.meter.steps += 3 * len(evictable.asks)
                asks += [ask for ask in evictable.asks if limit in ask.app.limits]
                yield
            self._under_limits[key] = interchangeable(entitlement, asks)
        for alike in self._under_limits[key]:
            del alike[: next((at for at, ask in enumerate(alike) if not ask.leaving), len(alike))]
        return [alike for alike in self._under_limits[key] if alike]


def _told_apart(total: Amounts, named: set[str]) -> Amounts:
    """Without the models of a resource, unless one of them is named."""
    kept = {split_model(name)[0] for name, _ in total if name in named and split_model(name)[1]}
    return tuple(item for item in total if not split_model(item[0])[1] or split_model(item[0])[0] in kept)


def fits_after(before: TrialAfterReleases, plan: Plan, total: Amounts | None = None) -> Steps[bool]:
    trial = before.fork()
    for ask in plan.displaced:
        if not ask.leaving:
            trial.remove(ask)
            yield
    limits = trial.asker.app.limits if trial.asker and trial.asker.app else ()
    if any(trial.lack_under(limit, total or plan.total) for limit in limits):
        return False
    return (yield from replay(trial, plan.assignments, FreeNow(trial))) is not None


def _spare_needless(plan: Plan, trial: TrialAfterReleases, entitlement: Entitlement) -> Steps[Plan]:
    """`trial` lacks the victims. A later one, such as a whole gang, can make an earlier one needless."""
    wanted: dict[Node | Limit, Amounts] = {}
    rooms: dict[Node | Limit, Room] = {}
    for limit in plan.assignments[0].ask.app.limits:
        wanted[limit] = tuple(item for item in plan.total if item[0] in limit.max)
        rooms[limit] = Room(trial.headroom(limit))
    for node, amounts in by_node(plan.assignments).items():
        wanted[node], rooms[node] = tuple(amounts.items()), trial.room(node)
        trial.meter.steps += 5
        yield
    with_rules = {ask.shape for ask, _, _ in plan.assignments if ask.shape.peers}
    spared: set[Ask] = set()
    evictions = []
    for eviction in _evictions(plan.displaced, entitlement):
        trial.meter.steps += 10 * len(eviction.asks)
        evictions.append(eviction)
        yield
    for eviction in sorted(evictions, key=lambda each: each.cost, reverse=True):
        trial.meter.steps += 10 * len(eviction.asks)
        yield
        places = [place for place in (*eviction.by_node, *eviction.app.limits) if place in rooms]
        for place in places:
            rooms[place].take(eviction.frees(place).items())
        is_needed = not all(rooms[place].fits(wanted[place]) for place in places)
        if is_needed or (with_rules and _is_objected_to(with_rules, eviction)):
            for place in places:
                rooms[place].give(eviction.frees(place).items())
        else:
            spared.update(eviction.asks)
    return plan._replace(displaced=tuple(ask for ask in plan.displaced if ask not in spared))


def _is_objected_to(shapes: set[Shape], eviction: Eviction) -> bool:
    """Whether a peer rule of the job may be why these were chosen."""
    censuses = {census for shape in shapes if shape.peers for census in shape.peers.watched()}
    for ask in eviction.asks:
        if any(shape.clashes_with(ask.shape) for shape in shapes):
            return True
        for census in censuses:
            domain = ask.node.attributes.get(census.over, "") if ask.node else ""
            if ask in census.selected.get(domain, ()) or ask in census.declarers.get(domain, ()):
                return True
    return False


def _evictions(victims: Sequence[Ask], entitlement: Entitlement) -> Iterator[Eviction]:
    by_app: dict[object, list[Ask]] = {}
    for ask in victims:
        by_app.setdefault(ask.app, []).append(ask)
    for asks in by_app.values():
        gang = asks[0].app.gang
        if entitlement.takes_whole_gangs and gang and gang.is_binding and gang.members.keys() <= set(asks):
            yield Eviction(asks, entitlement, whole_gang=True)
        else:
            yield from (Eviction((ask,), entitlement) for ask in asks)
