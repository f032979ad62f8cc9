"""The full answer to "why is it waiting?", for an application, an ask or a pod."""

from collections.abc import Iterator, Mapping

from fairhorn_contract.overrides import NO_OVERRIDE
from fairhorn_contract.tags import POD_NAMESPACE

from ...books.partition import Partition
from ...messages import AppState, Termination
from ...model.application import Application, EndedApplication
from ...model.ask import Ask
from ...model.demand import Job
from ...model.resources import without_models, without_zeros
from ...model.steps import Steps, in_slices
from ...plan.eviction import EvictionSearch
from . import budgets, phrases
from .answers import Cause, Explanation, Reason
from .causes import causes_of, gang_causes, is_hopeless
from .devices import charge_to_show, given_text
from .estimates import FOR_A_QUESTION, NEVER, NO_BUDGET, NO_RUNTIMES, NO_SLOT, Estimate, Estimates
from .holds import hold_causes
from .position import place_in_line
from .prospects import prospect, with_prospect
from .survey import Survey
from .waiting import waiting_in
from .work import NOT_REACHED, Lot, lots_of

_MOST_ANSWERS = 20
_MOST_STEPS = 300_000  # the first answer is given whatever it costs
_HELD = Estimate(None, "it is not in line until an operator lets it go on")
_AT_THE_RELEASE = Estimate(None, "it starts once the release is confirmed")
# For a reason that is no cause of the ask taken alone: the work ahead of it is what would use the limit up.
_REMEDIES = dict.fromkeys(
    (Reason.QUEUE_LIMIT, Reason.USER_LIMIT, Reason.APPLICATION_LIMIT),
    "raise that limit; more nodes alone would not start it",
) | {Reason.BUDGET: budgets.REMEDY}
_LEAVING = {
    Termination.STOPPED_BY_RM: "it is stopping",
    Termination.TIMEOUT: "its time is up",
    Termination.PREEMPTED_BY_SCHEDULER: "it was preempted",
    Termination.PLACEHOLDER_REPLACED: "a real ask is taking its place",
}


def explain(partitions: Mapping[str, Partition], name: str) -> Iterator[Explanation | None]:
    """`name` is an application, an ask's key, or `namespace/pod`. Nothing comes if nothing has that name."""
    for look_up in (_application_named, _asks_named, _ended_named):
        is_found = False
        for _, partition in sorted(partitions.items()):
            for answer in look_up(partition, name):
                is_found |= answer is not None
                yield answer
        if is_found:
            return


def explain_application(partition: Partition, app: Application) -> Iterator[Explanation | None]:
    """One for each kind of ask that it waits with, first in line first; or one that says that none does."""
    lots = lots_of(app)
    if app.stand_in:  # its asks all wait for the same thing
        lots = lots[-1:] or [Lot((app.stand_in,))]
    if not lots:
        placed = f"has {phrases.counted(app.placed, 'allocation')} and " if app.placed else "has "
        summary = f"Application {app.id} is {app.state}; it {placed}nothing waiting."
        yield Explanation(
            partition.name,
            app.id,
            app.queue.path,
            summary,
            resources=without_zeros(app.used),
            override=app.override,
        )
    inquiry = _Inquiry(partition)
    while lots and inquiry.can_go_on():
        lot = lots.pop(0)
        yield (yield from in_slices(partition.meter, inquiry.about(lot.asks[0], lot)))
    if lots:
        count = sum(len(lot.asks) for lot in lots)
        others = f"{phrases.counted(count, 'ask')} of {phrases.counted(len(lots), 'other kind')}"
        summary = f"It also waits with {others}; ask about one, such as {lots[0].asks[0].name}."
        yield Explanation(partition.name, app.id, app.queue.path, summary, count=count)


def _application_named(partition: Partition, name: str) -> Iterator[Explanation | None]:
    if app := partition.apps.get(name):
        yield from explain_application(partition, app)


def _asks_named(partition: Partition, name: str) -> Iterator[Explanation | None]:
    listings = [partition.foreign, *(app.asks for app in partition.apps.values())]
    asks = [listing[name] for listing in listings if name in listing]
    namespace, slash, pod = name.partition("/")
    for listing in listings if slash and not asks else ():
        named = [ask for ask in listing.values() if ask.identity.pod_name == pod]
        asks += [ask for ask in named if ask.identity.tags.get(POD_NAMESPACE) == namespace]
        yield None
    inquiry = _Inquiry(partition)
    for ask in asks:
        if ask.node and inquiry.can_go_on():
            yield inquiry.placed(ask, ask.node.id)
        elif not ask.foreign and ask.is_waiting and inquiry.can_go_on():
            lot = next(lot for lot in lots_of(ask.app) if ask in lot.asks)
            yield (yield from in_slices(partition.meter, inquiry.about(ask, lot)))


def _ended_named(partition: Partition, name: str) -> Iterator[Explanation | None]:
    records = [each for each in (*partition.ended, *partition.rejected) if each.spec.id == name]
    if last := max(reversed(records), key=lambda each: each.ended_at, default=None):
        yield Explanation(partition.name, name, last.queue_path, _how_it_ended(last, partition.clock.now))


def _job_of(stand_in: Ask) -> Job:
    return stand_in.group.next_job() if stand_in.group else Job.of([stand_in])


def _how_it_ended(ended: EndedApplication, now: float) -> str:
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
        self._search = EvictionSearch(partition)
        self._estimates = Estimates(partition, FOR_A_QUESTION)
        self._reasons: dict[Application, dict[str, Cause]] = {}
        self._answers = self._steps = 0

    def can_go_on(self) -> bool:
        return self._answers < _MOST_ANSWERS and self._steps < _MOST_STEPS

    def about(self, ask: Ask, lot: Lot) -> Steps[Explanation]:
        """For an ask that waits."""
        partition, app, first_step = self._partition, ask.app, self._partition.meter.steps
        if causes := hold_causes(app):
            estimate = _HELD
        elif app.gang and not (lot.lane or app.stand_in):
            causes = yield from gang_causes(self._survey, ask, app.gang)
            estimate = yield from self._estimate_out_of_line(ask, causes)
        else:
            job = _job_of(app.stand_in) if app.stand_in else lot.job(ask)
            causes = yield from causes_of(self._survey, job)
            if (
                causes
                and causes[0].reason is not Reason.UNCONFIRMED_RELEASE
                and not is_hopeless(self._survey, job)
            ):
                causes = with_prospect(causes, (yield from prospect(partition, self._search, job)))
            estimate = yield from self._estimate(job, causes)
        causes = yield from self._led_by_its_reason(ask, causes)
        self._answers += 1
        self._steps += partition.meter.steps - first_step + len(app.queue.apps) + len(app.asks) // 8
        more = f" ({phrases.counted(len(causes) - 1, 'more cause')})" if len(causes) > 1 else ""
        return Explanation(
            partition.name,
            app.id,
            app.queue.path,
            f"Waiting: {causes[0].message}{more}.",
            "" if ask is app.stand_in else ask.key,
            count=0 if ask is app.stand_in else len(lot.asks),
            resources=charge_to_show(partition.bookings, ask.shape),
            causes=tuple(causes),
            place_in_line=place_in_line(app.stand_in or ask),
            line_length=sum(
                1 if each.stand_in else each.waiting for each in app.queue.apps.values() if not each.is_held
            ),
            estimated_start=estimate.at,
            estimate_basis=estimate.basis,
            waiting_since=ask.created_at,
            override=app.override,
            pod=ask.pod,
        )

    def placed(self, ask: Ask, node_id: str) -> Explanation:
        self._answers += 1
        app = None if ask.foreign else ask.app
        if app is None:
            summary = f"It runs on {node_id}, where another scheduler put it."
        elif ask.leaving:
            summary = f"It is on {node_id}, but {_LEAVING[ask.leaving]}; the release is yet to be confirmed."
        else:
            ago = phrases.span(self._partition.clock.now - ask.placed_at)
            summary = f"It was placed on {node_id} {ago} ago{given_text(ask)}."
        app_id, queue = (app.id, app.queue.path) if app else ("", "")
        return Explanation(
            self._partition.name,
            app_id,
            queue,
            summary,
            ask.key,
            node_id,
            resources=without_models(ask.shape.charge),
            override=app.override if app else NO_OVERRIDE,
            pod=ask.pod,
        )

    def _led_by_its_reason(self, ask: Ask, causes: list[Cause]) -> Steps[list[Cause]]:
        """The first cause has the reason that every other reader is given."""
        if ask.app not in self._reasons:
            reasons = self._reasons[ask.app] = {}
            for alike in waiting_in(self._partition, [ask.app.id], estimates=False):
                if alike:
                    remedy = _REMEDIES.get(alike.reason, "")
                    reasons.update(
                        dict.fromkeys(alike.allocation_keys, Cause(alike.reason, alike.message, remedy))
                    )
                self._partition.meter.steps += 50
                yield
        given = self._reasons[ask.app].get(ask.key)
        if given is None:
            return causes or [Cause(Reason.IN_LINE, NOT_REACHED)]
        first = next((cause for cause in causes if cause.reason is given.reason), given)
        return [first, *(cause for cause in causes if cause is not first)]

    def _estimate(self, job: Job, causes: list[Cause]) -> Steps[Estimate]:
        ledger = self._partition.ledger
        if not causes:
            return Estimate(None, NOT_REACHED)
        if is_hopeless(self._survey, job):
            return NEVER
        if causes[0].reason is Reason.UNCONFIRMED_RELEASE:
            return _AT_THE_RELEASE
        if causes[0].reason is Reason.BUDGET:
            return NO_BUDGET
        if causes[0].reason is Reason.APPLICATION_LIMIT:
            return NO_SLOT
        return (yield from self._estimates.of(job.asks[0])) if ledger.timed or ledger.leaving else NO_RUNTIMES

    def _estimate_out_of_line(self, ask: Ask, causes: list[Cause]) -> Steps[Estimate]:
        if causes and causes[0].reason is Reason.UNCONFIRMED_RELEASE:
            return _AT_THE_RELEASE
        if ask.app.placeholders and (group := ask.app.gang_in_line):
            return (yield from self._estimate(group.next_job(), causes))
        return Estimate(None, "it is not in line until its gang is ready")
