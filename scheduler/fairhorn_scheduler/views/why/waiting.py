"""One reason for every waiting ask, worded so that it changes only when the cause does."""

from collections.abc import Collection, Iterator, Mapping
from itertools import filterfalse, groupby

from ...books.partition import Partition
from ...model.application import Application
from ...model.ask import Ask
from ...model.budget import Budget
from ...model.demand import Demand, Lane, Refusal
from ...model.limit import Limit
from ...model.reservation import Tier
from ...model.resources import Amounts, excess
from ...model.steps import finish, in_slices, within
from ...plan.limits import headroom
from ...plan.obstacles import awaited_releases
from ...plan.start import find_nodes
from . import phrases
from .allowance import Allowance, Stop
from .answers import Reason, WaitingAsks
from .budgets import held_by
from .devices import WHERE_THERE_IS_ROOM, barred_by_a_limit
from .estimates import FOR_A_WATCH, Estimates
from .holds import hold_causes
from .scarcity import STEPS_FOR_A_TRY, Verdict, why_no_nodes
from .survey import Survey
from .work import NOT_REACHED, GangWaits, Lot, by_age, lots_of

_AWAITS_VICTIMS = "the resource manager has yet to confirm the release of work that makes room for it"


def waiting_in(
    partition: Partition, application_ids: Collection[str] | None = None, *, estimates: bool = True
) -> Iterator[WaitingAsks | None]:
    """Commands may run between items. An ask that waits from the first item to the last is given once."""
    named = partition.apps.values() if application_ids is None else map(partition.apps.get, application_ids)
    wanted = {app for app in named if app and app.waiting}
    if not wanted:
        return
    starts: Mapping[Ask, float] = {}
    if estimates and partition.ledger.timed:
        starts = yield from in_slices(partition.meter, Estimates(partition, FOR_A_WATCH, steady=True).times())
    reasons = _Reasons(partition, starts)
    # What is left under a limit goes to older applications first, so those cannot be skipped.
    for app in by_age(partition.apps.values() if any(map(_is_limited, wanted)) else wanted):
        if app in wanted:
            wanted.remove(app)
            yield from reasons.of(app)
        elif not wanted:
            return
        elif _is_limited(app) and not app.is_held:
            reasons.pass_over(app)
            yield None


def _is_limited(app: Application) -> bool:
    return bool(app.limits or app.slots_needed() or app.queue.budgets)


class _Reasons:
    def __init__(self, partition: Partition, starts: Mapping[Ask, float]) -> None:
        self._partition = partition
        self._survey = Survey(partition)
        self._allowance = Allowance(partition)
        self._verdicts: dict[object, Verdict] = {}
        self._starts = starts

    def pass_over(self, app: Application) -> None:
        for lot in lots_of(app):
            self._allowance.admit(lot)

    def of(self, app: Application) -> Iterator[WaitingAsks]:
        partition, gang = self._partition, app.gang
        if holds := hold_causes(app):
            if keys := tuple([ask.key for ask in app.waiting_asks()]):
                yield WaitingAsks(
                    partition.name, app.id, keys, holds[0].reason, holds[0].message, gang=bool(gang)
                )
            return
        lots, version = lots_of(app), partition.version
        if stand_in := app.stand_in:
            verdict = Reason.IN_LINE, NOT_REACHED
            if lots and (lane := lots[0].lane):
                verdict = self._in_line(lots[0], lane)[0][1]
            if keys := tuple([ask.key for ask in app.waiting_asks()]):
                yield WaitingAsks(partition.name, app.id, keys, *verdict, self._starts.get(stand_in), True)
            return
        waits = GangWaits(app, gang) if gang and lots and lots[-1].lane is None else None
        gangs_own, answered = "", set[Ask]()  # a spare may be answered for with the gang
        for lot in lots:
            if partition.version != version or answered:
                lot = lot._replace(asks=tuple(a for a in lot.asks if a.is_waiting and a not in answered))
                if not lot.asks:
                    continue
            if lot.lane:
                verdicts = self._in_line(lot, lot.lane)
                if lot.together:
                    gangs_own, answered = verdicts[0][1][1], {ask for asks, _ in verdicts for ask in asks}
            elif waits:
                reason, message, incomplete = waits.of(lot.asks[0])
                if reason is Reason.GANG and gangs_own and not incomplete:
                    message += f": {gangs_own}"
                verdicts = [(lot.asks, (reason, message))]
            in_gang = lot.together or bool(gang and not lot.lane and gang.includes(lot.asks[0]))
            nominated = _nominated_nodes(lot)
            for asks, (reason, message) in verdicts:
                for start, some in groupby(asks, self._starts.get):
                    keys = tuple([ask.key for ask in some])
                    node_ids = tuple(nominated.get(key, "") for key in keys) if nominated else ()
                    yield WaitingAsks(partition.name, app.id, keys, reason, message, start, in_gang, node_ids)

    def _in_line(self, lot: Lot, lane: Lane) -> list[tuple[tuple[Ask, ...], Verdict]]:
        if awaited_releases(self._partition, lot.asks[0].reservation):
            return [(lot.asks, (Reason.UNCONFIRMED_RELEASE, _AWAITS_VICTIMS))]
        admitted, stop = self._allowance.admit(lot)
        verdicts = [(admitted, self._for_nodes(lot, lane))] if admitted else []
        rest = tuple(filterfalse(set(admitted).__contains__, lot.asks)) if stop else ()
        if stop and lane.bill and isinstance(stop.limit, Budget):
            message = held_by(stop.limit, lane.bill, lot.subject)
            verdicts.append((rest, (Reason.BUDGET, message)))
        elif stop:
            verdicts.append((rest, self._for_limit(lot, lane.demand, stop)))
        return sorted(verdicts, key=lambda each: lot.asks[0] not in each[0])

    def _for_nodes(self, lot: Lot, lane: Lane) -> Verdict:
        if self._survey.nodes_version != self._partition.nodes_version:
            self._survey = Survey(self._partition)
        demand = lane.demand
        if demand not in self._verdicts:
            verdict = Reason.IN_LINE, NOT_REACHED
            if self._is_refused(lot, demand):
                barred = self._barred(lot) if demand.limits else None
                verdict = barred or why_no_nodes(self._survey, lot.job(lot.asks[0]))
            self._verdicts[demand] = verdict
        return self._verdicts[demand]

    def _barred(self, lot: Lot) -> Verdict | None:
        job, partition = lot.job(lot.asks[0]), self._partition
        barred = finish(within(partition.meter, STEPS_FOR_A_TRY, barred_by_a_limit(partition, job)))
        if barred is None:
            return None
        limit, who = barred.limit, lot.subject
        if barred.bill and isinstance(limit, Budget):
            return Reason.BUDGET, held_by(limit, barred.bill, who)
        name = min(excess(headroom(limit, job.asker(), partition.clock.now), barred.total))
        too_large = _too_large((limit,), barred.total, WHERE_THERE_IS_ROOM.format(who=who))
        return too_large or _used_up(Stop(limit, name), who)

    def _is_refused(self, lot: Lot, demand: Demand) -> bool:
        """What is parked for nodes found none. The rest is tried, unless that would take long."""
        if demand.refusal or (demand.plain and demand.plain.refusal and not demand.reservation):
            return True
        job = lot.job(lot.asks[0])
        search = find_nodes(self._partition, job, job.asker())
        return isinstance(finish(within(self._partition.meter, STEPS_FOR_A_TRY, search)), Refusal)

    def _for_limit(self, lot: Lot, demand: Demand, stop: Stop) -> Verdict:
        limits = lot.asks[0].app.limits
        key = (demand, limits, stop)
        if key not in self._verdicts:
            who = lot.subject
            self._verdicts[key] = _too_large(limits, demand.least(), who) or _used_up(stop, who)
        return self._verdicts[key]


def _nominated_nodes(lot: Lot) -> dict[str, str]:
    held = next((ask.reservation for ask in lot.asks[: 1 if lot.lane else None] if ask.reservation), None)
    return (
        {ask.key: node.id for ask, node, _ in held.assignments}
        if held and held.tier is Tier.NOMINATION
        else {}
    )


def _too_large(limits: tuple[Limit, ...], total: Amounts, who: str) -> Verdict | None:
    for limit in limits:
        if over := excess(limit.max, total):
            needed, most = phrases.amounts(dict(total), over), phrases.amounts(limit.max, over)
            return phrases.limit_reason(
                limit
            ), f"{who} needs {needed}, and {limit} may use only {most} in all"
    return None


def _used_up(stop: Stop, who: str) -> Verdict:
    limit = stop.limit
    if not stop.resource:
        most = phrases.counted(limit.max_apps, "application")
        return Reason.APPLICATION_LIMIT, f"{limit} may run {most} at a time, and others are running or ahead"
    most = phrases.amounts(limit.max, [stop.resource])
    message = f"{limit} may use {most}, and the work that is running or ahead leaves too little for {who}"
    return phrases.limit_reason(limit), message
