"""Applications, their asks and their allocations."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from fairhorn_scheduler import (
    ApplicationView,
    AppState,
    AskView,
    PartitionReader,
    Reason,
    Termination,
    WaitingAsks,
)

from ...driver import clock
from ..encoding import After, Fields, amounts, gathered, nanoseconds, present, with_lists
from ..records.journal import AppRecord, Journal, Spent

NO_PRIORITY = -(2**31)
_NEVER_STARTED_MS = -62135596800000  # Go's zero time


def listed(
    journal: Journal, partition: PartitionReader, ids: Collection[str], state: AppState | None = None
) -> Iterator[Fields | None]:
    reasons = defaultdict(list)
    for alike in partition.reasons(ids):
        if alike:
            reasons[alike.application_id].append(alike)
        yield None
    for app in filter(None, map(partition.application, sorted(ids))):
        yield _live(journal, partition, app, reasons.get(app.id, ())) if state in (None, app.state) else None


def one(journal: Journal, partition: PartitionReader, app: ApplicationView) -> After:
    return gathered(
        partition.reasons([app.id]),
        lambda reasons: _live(journal, partition, partition.application(app.id) or app, reasons),
    )


def _live(
    journal: Journal, partition: PartitionReader, app: ApplicationView, reasons: Iterable[WaitingAsks]
) -> Fields:
    used = {name: amount - app.in_placeholders.get(name, 0) for name, amount in app.allocated.items()}
    record = journal.apps.get((partition.name, app.id))
    fields = {
        **_identity(app),
        **present(
            usedResource=amounts(used),
            maxUsedResource=amounts(app.peak),
            pendingResource=amounts(app.pending),
            hasReserved=bool(app.reserved_keys),
            reservations=app.reserved_keys,
            maxRequestPriority=NO_PRIORITY if app.priority is None else app.priority,
            placeholderData=_placeholders(app),
        ),
        "resourceHistory": _history(record.spent if record else {}),
    }
    return with_lists(
        fields,
        requests=(app.waiting_asks, _requests(partition.waiting_asks(app.id), reasons)),
        allocations=(app.allocations, allocations(journal, partition, partition.allocations(app.id))),
    )


def _history(all_spent: Spent) -> Fields:
    history: Fields = {}
    for (use, instance_type), spent in sorted(all_spent.items()):
        whole = {name: int(amount) for name, amount in spent.items()}
        history.setdefault(use, {})[instance_type] = amounts(whole, zeros=True)
    return history


def _requests(pending: Iterable[AskView], reasons: Iterable[WaitingAsks]) -> Iterator[Fields]:
    logs: dict[str, list[Fields]] = {}
    for alike in reasons:
        if alike.reason is not Reason.IN_LINE:
            log = [{"message": alike.message, "lastOccurrence": nanoseconds(clock.now()), "count": 1}]
            logs.update(dict.fromkeys(alike.allocation_keys, log))
    for ask in pending:
        yield _ask(
            ask,
            requestTime=nanoseconds(ask.created_at),
            requiredNodeId=ask.required_node,
            schedulingAttempted=ask.key in logs,
            triggeredPreemption=ask.has_claim,
            allocationLog=logs.get(ask.key),
        )


def ended(journal: Journal, apps: Iterable[ApplicationView]) -> Iterator[Fields]:
    for app in sorted(apps, key=attrgetter("id")):
        yield {
            **_identity(app),
            **present(
                finishedTime=app.ended_at and nanoseconds(app.ended_at),
                rejectedMessage=app.rejection,
                maxUsedResource=amounts(app.peak),
                maxRequestPriority=NO_PRIORITY,
            ),
            "resourceHistory": _history(
                journal.spent_by_ended[app.partition].get((app.id, app.ended_at or 0.0), {})
            ),
        }


def allocations(journal: Journal, partition: PartitionReader, asks: Iterable[AskView]) -> Iterator[Fields]:
    return (_allocation(journal.apps.get((partition.name, ask.application_id)), ask) for ask in asks)


def _allocation(record: AppRecord | None, ask: AskView) -> Fields:
    placeholder_time = record.placeholder_times.get(ask.key) if record else None
    placed = nanoseconds(ask.placed_at)
    requested = min(placed, nanoseconds(placeholder_time or ask.created_at))
    return _ask(
        ask,
        nodeId=ask.node_id,
        requestTime=requested,
        allocationTime=placed,
        allocationDelay=placed - requested,
        placeholderUsed=placeholder_time is not None,
        preempted=ask.leaving is Termination.PREEMPTED_BY_SCHEDULER,
    )


def _ask(ask: AskView, **more: object) -> Fields:
    spec = ask.spec
    return present(
        allocationKey=ask.key,
        applicationId=ask.application_id,
        allocationTags=ask.identity.tags,
        resource=amounts(ask.resources),
        devices=ask.devices,
        priority=str(spec.priority),
        taskGroupName=spec.task_group,
        placeholder=spec.placeholder,
        originator=spec.originator,
        **more,
    )


def _identity(app: ApplicationView) -> Fields:
    return {
        "applicationID": app.spec.id,
        "partition": app.partition,
        "queueName": app.queue,
        **present(
            applicationState=app.state.value,
            user=app.spec.user,
            groups=app.spec.groups,
            submissionTime=nanoseconds(app.submitted_at),
            startTime=_NEVER_STARTED_MS if app.started_at is None else int(app.started_at * 1000),
            stateLog=[{"time": nanoseconds(at), "applicationState": to.value} for at, to in app.state_log],
        ),
    }


def _placeholders(app: ApplicationView) -> list[Fields]:
    return [
        present(
            taskGroupName=group.name,
            count=group.count,
            minResource=group.each,
            replaced=group.replaced,
            timedout=group.timed_out,
        )
        for group in app.task_groups
    ]
