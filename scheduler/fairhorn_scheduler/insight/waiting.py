"""One reason for every waiting ask, worded so that it changes only when the cause does."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING

from ..policy.fit import blocking_limit, find_nodes, full_slot
from ..state.application import Application
from ..state.ask import Ask
from ..state.limit import Limit
from ..state.line import Group
from ..state.parking import Lane, Need
from ..state.partition import Partition
from ..state.reservation import Claimant
from ..state.resources import Amounts, excess
from . import phrases
from .allowance import Allowance, Refusal
from .answers import Reason, WaitingAsks
from .estimates import FOR_A_WATCH, Estimates
from .scarcity import Verdict, is_kept_out, why_no_nodes
from .survey import Survey
from .work import NOT_REACHED, GangHolds, Lot, awaited_releases, by_age, lots_of

if TYPE_CHECKING:
    from ..scheduler import Scheduler

_AWAITS_VICTIMS = "the resource manager has yet to confirm the release of work that makes room for it"


def waiting(scheduler: "Scheduler") -> Iterator[WaitingAsks]:
    """Commands may run between items. An ask that waits from the first item to the last is given once."""
    for _, partition in sorted(scheduler.partitions.items()):
        yield from waiting_in(partition)


def waiting_in(partition: Partition) -> Iterator[WaitingAsks]:
    if apps := by_age(partition.apps.values()):
        timed = partition.ledger.endings
        starts = Estimates(partition, FOR_A_WATCH, steady=True).times() if timed else {}
        reasons = _Reasons(partition, starts)
        for app in apps:
            yield from reasons.of(app)


def waiting_of(partition: Partition, app: Application) -> list[WaitingAsks]:
    """For one application taken by itself, with no estimates. For many, `waiting` is far cheaper."""
    return list(_Reasons(partition, {}).of(app)) if app.waiting else []


def first_reason(partition: Partition, app: Application) -> Reason | None:
    """Why an application's first waiting ask waits, taken by itself."""
    if not app.order:
        gang = app.gang
        ask = next(app.waiting_asks(), None) if app.waiting else None
        return GangHolds(app, gang).of(ask).reason if gang and ask else None
    group: Group = app.order[0][-1]
    asks, lane = group.next_unit(), group.lane
    if awaited_releases(partition, asks[0].reservation):
        return Reason.UNCONFIRMED_RELEASE
    if full_slot(lane.slots):
        return Reason.APPLICATION_LIMIT
    claimant = Claimant.of(asks, lane.need.standing)
    if limit := blocking_limit(partition, lane.limits, lane.need.total, claimant):
        return phrases.limit_reason(limit)
    if _is_next(partition, lane, asks):
        return Reason.IN_LINE
    if len(asks) == 1 and is_kept_out(partition.ledger.held_nodes, asks[0].shape):
        return Reason.RESERVATION
    return Reason.NODES


def _is_next(partition: Partition, lane: Lane, asks: tuple[Ask, ...]) -> bool:
    """Whether there are nodes for work that has not been tried. What is parked for nodes found none."""
    if lane in partition.line.parking.for_nodes.get(lane.need, ()):
        return False
    return find_nodes(partition, asks, Claimant.of(asks, lane.need.standing)) is not None


class _Reasons:
    def __init__(self, partition: Partition, starts: Mapping[Ask, float]) -> None:
        self._partition = partition
        self._survey = Survey(partition)
        self._allowance = Allowance(partition)
        self._verdicts: dict[object, Verdict] = {}
        self._starts = starts

    def of(self, app: Application) -> Iterator[WaitingAsks]:
        partition, gang = self._partition, app.gang
        lots, version = lots_of(app), partition.version
        holds = GangHolds(app, gang) if gang and lots and lots[-1].lane is None else None
        gangs_own = ""
        for lot in lots:
            if partition.version != version:
                lot = lot._replace(asks=tuple(a for a in lot.asks if not a.node and app.asks.get(a.key) is a))
                if not lot.asks:
                    continue
            if lot.lane:
                verdicts = self._in_line(lot, lot.lane)
                gangs_own = verdicts[0][1][1] if lot.together else gangs_own
            elif holds:
                reason, message, incomplete = holds.of(lot.asks[0])
                if reason is Reason.GANG and gangs_own and not incomplete:
                    message += f": {gangs_own}"
                verdicts = [(lot.asks, (reason, message))]
            in_gang = lot.together or bool(gang and not lot.lane and gang.includes(lot.asks[0]))
            for asks, (reason, message) in verdicts:
                for start, alike in groupby(asks, self._starts.get):
                    keys = tuple([ask.key for ask in alike])
                    yield WaitingAsks(partition.name, app.id, keys, reason, message, start, in_gang)

    def _in_line(self, lot: Lot, lane: Lane) -> list[tuple[tuple[Ask, ...], Verdict]]:
        if awaited_releases(self._partition, lot.asks[0].reservation):
            return [(lot.asks, (Reason.UNCONFIRMED_RELEASE, _AWAITS_VICTIMS))]
        admitted, refusal = self._allowance.admit(lot)
        verdicts = [(lot.asks[:admitted], self._for_nodes(lot, lane))] if admitted else []
        if refusal:
            verdicts.append((lot.asks[admitted:], self._for_limit(lot, lane.need, refusal)))
        return verdicts

    def _for_nodes(self, lot: Lot, lane: Lane) -> Verdict:
        if self._survey.nodes_version != self._partition.nodes_version:
            self._survey = Survey(self._partition)
        own = lot.asks[0].reservation
        key = (lane.need, own)
        if key not in self._verdicts:
            self._verdicts[key] = (
                (Reason.IN_LINE, NOT_REACHED)
                if _is_next(self._partition, lane, lot.unit)
                else why_no_nodes(self._survey, lane.need, own)
            )
        return self._verdicts[key]

    def _for_limit(self, lot: Lot, need: Need, refusal: Refusal) -> Verdict:
        limits = lot.asks[0].app.limits
        key = (need, limits, refusal)
        if key not in self._verdicts:
            who = "its gang" if lot.together else "it"
            self._verdicts[key] = _too_large(limits, need.total, who) or _used_up(refusal, who)
        return self._verdicts[key]


def _too_large(limits: tuple[Limit, ...], total: Amounts, who: str) -> Verdict | None:
    for limit in limits:
        if over := excess(limit.max, total):
            needed, most = phrases.amounts(dict(total), over), phrases.amounts(limit.max, over)
            return phrases.limit_reason(
                limit
            ), f"{who} needs {needed}, and {limit} may use only {most} in all"
    return None


def _used_up(refusal: Refusal, who: str) -> Verdict:
    limit = refusal.limit
    if not refusal.resource:
        most = phrases.counted(limit.max_apps, "application")
        return Reason.APPLICATION_LIMIT, f"{limit} may run {most} at a time, and others are running or ahead"
    most = phrases.amounts(limit.max, [refusal.resource])
    message = f"{limit} may use {most}, and the work that is running or ahead leaves too little for {who}"
    return phrases.limit_reason(limit), message
