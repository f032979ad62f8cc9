"""The full answer to "why is it waiting?", for an application, an ask or a pod."""

from itertools import islice, takewhile
from typing import TYPE_CHECKING

from fairhorn_contract.tags import POD_NAME, POD_NAMESPACE

from ..messages import AppState, Termination
from ..policy.preemption.search import Search
from ..state.application import Application, EndedApplication
from ..state.ask import Ask
from ..state.partition import Partition
from ..state.resources import without_zeros
from . import phrases
from .allowance import Allowance
from .answers import Cause, Explanation, Reason
from .causes import causes_of, gang_causes, is_hopeless
from .estimates import NEVER, NO_RUNTIMES, NO_SLOT, Estimate, Estimates
from .position import place_in_line
from .prospects import prospect, with_prospect
from .survey import Survey
from .work import NOT_REACHED, GangHolds, Lot, by_age, lots_of

if TYPE_CHECKING:
    from ..scheduler import Scheduler

_MOST_ANSWERS = 20
_MOST_WORK = 30_000  # nodes and applications looked at; the first answer is given whatever it costs
_MOST_RIVALS = 2000
_AT_THE_RELEASE = Estimate(None, "it starts once the release is confirmed")
_LEAVING = {
    Termination.TIMEOUT: "its time is up",
    Termination.PREEMPTED_BY_SCHEDULER: "it was preempted",
    Termination.PLACEHOLDER_REPLACED: "a real ask is taking its place",
}


def explain(scheduler: "Scheduler", id: str) -> list[Explanation]:
    """`id` is an application, an ask's key, or `namespace/pod`. Empty if nothing has that name."""
    partitions = [partition for _, partition in sorted(scheduler.partitions.items())]
    for look_up in (_application_named, _asks_named, _ended_named):
        if found := [each for partition in partitions for each in look_up(partition, id)]:
            return found
    return []


def explain_application(partition: Partition, app: Application) -> list[Explanation]:
    """One for each kind of ask that it waits with, first in line first; or one that says that none does."""
    lots = lots_of(app)
    if not lots:
        placed = f"has {phrases.counted(app.placed, 'allocation')} and " if app.placed else "has "
        summary = f"Application {app.id} is {app.state}; it {placed}nothing waiting."
        return [
            Explanation(partition.name, app.id, app.queue.path, summary, resources=without_zeros(app.used))
        ]
    inquiry = _Inquiry(partition)
    answers = [inquiry.waiting(lot.asks[0], lot) for lot in lots if inquiry.can_go_on()]
    if rest := lots[len(answers) :]:
        count = sum(len(lot.asks) for lot in rest)
        others = f"{phrases.counted(count, 'ask')} of {phrases.counted(len(rest), 'other kind')}"
        summary = f"It also waits with {others}; explain one by its key, such as {rest[0].asks[0].key}."
        answers.append(Explanation(partition.name, app.id, app.queue.path, summary, count=count))
    return answers


def _application_named(partition: Partition, name: str) -> list[Explanation]:
    app = partition.apps.get(name)
    return explain_application(partition, app) if app else []


def _asks_named(partition: Partition, name: str) -> list[Explanation]:
    listings = [partition.foreign, *(app.asks for app in partition.apps.values())]
    asks = [listing[name] for listing in listings if name in listing]
    namespace, slash, pod = name.partition("/")
    if slash and not asks:
        asks = [
            ask
            for listing in listings
            for ask in listing.values()
            if ask.terms.spec.tags.get(POD_NAME) == pod
            and ask.terms.spec.tags.get(POD_NAMESPACE) == namespace
        ]
    inquiry = _Inquiry(partition)
    return [inquiry.about(ask) for ask in asks[:_MOST_ANSWERS] if inquiry.can_go_on()]


def _ended_named(partition: Partition, name: str) -> list[Explanation]:
    records = [each for each in (*partition.ended, *partition.rejected) if each.spec.id == name]
    if not records:
        return []
    last = max(reversed(records), key=lambda each: each.ended_at)
    return [Explanation(partition.name, name, last.queue_path, _epitaph(last, partition.clock.now))]


def _epitaph(ended: EndedApplication, now: float) -> str:
    ago = f"{phrases.span(now - ended.ended_at)} ago"
    if ended.state is AppState.REJECTED:
        return f"It was rejected {ago}: {ended.rejection}."
    if ended.state is AppState.FAILED:
        return f"It failed {ago}, because its gang's placeholder timeout passed."
    return f"It completed {ago}."


class _Inquiry:
    """What the answers to one question share."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._survey = Survey(partition)
        self._search = Search(partition)
        self._estimates = Estimates(partition)
        self._answers = self._work = 0

    def can_go_on(self) -> bool:
        return self._answers < _MOST_ANSWERS and self._work + self._search.work < _MOST_WORK

    def about(self, ask: Ask) -> Explanation:
        if ask.node:
            return self._placed(ask, ask.node.id)
        return self.waiting(ask, next(lot for lot in lots_of(ask.app) if ask in lot.asks))

    def waiting(self, ask: Ask, lot: Lot) -> Explanation:
        partition, app = self._partition, ask.app
        self._answers += 1
        self._work += len(partition.nodes) + len(app.queue.apps) + len(app.asks) // 8
        if app.gang and not lot.lane:
            causes = gang_causes(self._survey, ask, app.gang, GangHolds(app, app.gang))
            estimate = self._estimate_out_of_line(ask, causes)
        else:
            unit = lot.asks if lot.together else (ask,)
            causes = self._with_prospect(causes_of(self._survey, unit), unit)
            causes += self._rivals(ask, lot, causes)
            estimate = self._estimate(unit, causes)
        causes = causes or [Cause(Reason.IN_LINE, NOT_REACHED)]
        more = f" ({phrases.counted(len(causes) - 1, 'more cause')})" if len(causes) > 1 else ""
        return Explanation(
            partition.name,
            app.id,
            app.queue.path,
            f"Waiting: {causes[0].message}{more}.",
            ask.key,
            count=len(lot.asks),
            resources=dict(ask.shape.amounts),
            causes=tuple(causes),
            place_in_line=place_in_line(ask),
            line_length=sum(each.waiting for each in app.queue.apps.values()),
            estimated_start=estimate.at,
            estimate_basis=estimate.basis,
            waiting_since=ask.created_at,
        )

    def _placed(self, ask: Ask, node_id: str) -> Explanation:
        app = None if ask.foreign else ask.app
        if app is None:
            summary = f"It runs on {node_id}, where another scheduler put it."
        elif ask.leaving:
            summary = f"It is on {node_id}, but {_LEAVING[ask.leaving]}; the release is yet to be confirmed."
        else:
            ago = phrases.span(self._partition.clock.now - ask.placed_at)
            summary = f"It was placed on {node_id} {ago} ago."
        app_id, queue = (app.id, app.queue.path) if app else ("", "")
        return Explanation(
            self._partition.name, app_id, queue, summary, ask.key, node_id, resources=dict(ask.shape.amounts)
        )

    def _with_prospect(self, causes: list[Cause], unit: tuple[Ask, ...]) -> list[Cause]:
        if not causes or causes[0].reason is Reason.UNCONFIRMED_RELEASE or is_hopeless(self._survey, unit):
            return causes
        return with_prospect(causes, prospect(self._search, unit))

    def _rivals(self, ask: Ask, lot: Lot, causes: list[Cause]) -> list[Cause]:
        """The limit that would bind once the older work had its nodes. The watch gives that as the reason."""
        app, lane = ask.app, lot.lane
        about_nodes = all(cause.reason in (Reason.NODES, Reason.RESERVATION) for cause in causes)
        if not (causes and about_nodes and lane and (lane.limits or lane.slots)):
            return []
        self._work += len(self._partition.apps) // 4
        shared = {*lane.limits, *lane.slots}
        rivals = by_age(
            each for each in self._partition.apps.values() if not shared.isdisjoint(each.accounts)
        )
        older = (each for rival in rivals[: rivals.index(app) + 1] for each in lots_of(rival))
        allowance = Allowance(self._partition)
        for each in islice(takewhile(lambda each: each.asks[0] is not lot.asks[0], older), _MOST_RIVALS):
            allowance.admit(each)
        admitted, refusal = allowance.admit(lot)
        if refusal is None or ask in lot.asks[:admitted]:
            return []
        limit = refusal.limit
        if refusal.resource:
            reason, left = phrases.limit_reason(limit), f"the {refusal.resource} that {limit} has left"
        else:
            reason, left = Reason.APPLICATION_LIMIT, f"every application slot that {limit} has left"
        message = f"more nodes alone would not start it: older work waits for {left}"
        return [Cause(reason, message, "raise that limit as well", limit.queue.path)]

    def _estimate(self, unit: tuple[Ask, ...], causes: list[Cause]) -> Estimate:
        ledger = self._partition.ledger
        if not causes:
            return Estimate(None, NOT_REACHED)
        if is_hopeless(self._survey, unit):
            return NEVER
        if causes[0].reason is Reason.UNCONFIRMED_RELEASE:
            return _AT_THE_RELEASE
        if causes[0].reason is Reason.APPLICATION_LIMIT:
            return NO_SLOT
        return self._estimates.of(unit[0]) if ledger.endings or ledger.leaving else NO_RUNTIMES

    def _estimate_out_of_line(self, ask: Ask, causes: list[Cause]) -> Estimate:
        gang = ask.app.gang
        if causes and causes[0].reason is Reason.UNCONFIRMED_RELEASE:
            return _AT_THE_RELEASE
        if gang and gang.group and gang.uses_placeholders:
            return self._estimate(tuple(gang.group.asks), causes)
        return Estimate(None, "it is not in line until its gang is ready")
