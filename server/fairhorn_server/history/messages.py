"""Stored records as messages, and in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from math import isclose

from fairhorn_contract.devices import is_gpu, split_model
from fairhorn_contract.units import format_duration
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as history
from fairhorn_scheduler import EvictionRule

from .records import Application, Eviction, Outcome, Usage

_RULES: dict[str, str] = {
    EvictionRule.GUARANTEE: "for {asker}, whose queue had less than its guarantee",
    EvictionRule.PRIORITY: "for {asker}, which had a higher priority",
    EvictionRule.REQUIRED_NODE: "for {asker}, which could run on no other node",
    EvictionRule.QUEUE_MAXIMUM: "because queue {queue} was over its maximum",
    EvictionRule.MAX_RUNTIME: "because it had used up its declared runtime",
}
_OUTCOMES = {
    Outcome.COMPLETED: "It completed at {}",
    Outcome.FAILED: "It failed at {}, as its gang timed out",
    Outcome.REMOVED: "Its resource manager withdrew it at {}",
    Outcome.REJECTED: "It was rejected at {}",
    Outcome.UNKNOWN: "It was last seen at {}, and ended while no scheduler was counting",
}


def application_message(app: Application) -> history.EndedApplication:
    return history.EndedApplication(
        partition=app.partition,
        id=app.name,
        queue=app.queue,
        user=app.user,
        groups=app.groups,
        outcome=app.outcome,
        reason=app.reason,
        submitted_at=app.submitted_at,
        started_at=app.started_at,
        ended_at=app.ended_at,
        wait_seconds=_wait(app),
        resource_seconds=app.resource_seconds,
        evictions=app.evictions,
        gang=app.gang or sum(each.count for each in app.tasks if each.placeholder),
        tasks=[
            history.LikeTasks(
                resources=each.resources,
                count=each.count,
                seconds=max(each.seconds, 0.0),
                asked_at=each.asked_at,
                priority=each.priority,
                declared_runtime=each.declared_runtime,
            )
            for each in app.tasks
            if not each.placeholder
        ],
    )


def eviction_message(eviction: Eviction) -> history.Eviction:
    return history.Eviction(
        evicted_at=eviction.evicted_at,
        rule=eviction.rule,
        summary=_why(eviction),
        partition=eviction.partition,
        application_id=eviction.application,
        queue=eviction.queue,
        user=eviction.user,
        allocation_key=eviction.allocation_key,
        pod=eviction.pod or "",
        node_id=eviction.node,
        resources=eviction.resources,
        placed_at=eviction.placed_at,
        for_queue=eviction.for_queue,
        for_application_id=eviction.for_application,
        for_user=eviction.for_user,
        for_allocation_key=eviction.for_allocation_key,
        for_pod=eviction.for_pod,
    )


def usage_messages(rows: Iterable[Usage], *, by_model: bool) -> Iterator[history.Usage]:
    """`rows` are in the store's order."""
    for (start, queue, user), alike in groupby(rows, lambda row: (row.start, row.queue, row.user)):
        used = {row.resource: row.seconds for row in alike}
        for model, seconds in _by_model(used).items() if by_model else [("", used)]:
            yield history.Usage(
                start=start or None, queue=queue, user=user, model=model, resource_seconds=seconds
            )


def _by_model(used: dict[str, float]) -> dict[str, dict[str, float]]:
    """GPUs, and whatever else has models. What ran on nodes that name none is under the empty model."""
    models: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, seconds in used.items():
        resource, model = split_model(name)
        if model:
            models[model][resource] = seconds
    for resource, total in used.items():
        named = sum(each.get(resource, 0.0) for each in models.values())
        if (named or is_gpu(resource)) and total > named and not isclose(total, named):
            models[""][resource] = total - named
    return dict(sorted(models.items()))


def application_explanation(app: Application) -> admin.Explanation:
    summary = _OUTCOMES[app.outcome].format(_date(app.ended_at))
    if app.outcome is Outcome.REJECTED:
        summary += f": {app.reason}."
    elif app.started_at is None:
        summary += f". It waited {_length(_wait(app))} and never started."
    else:
        summary += f". It waited {_length(_wait(app))} and ran for {_length(app.ended_at - app.started_at)}."
    return admin.Explanation(
        partition=app.partition, application_id=app.name, queue=app.queue, summary=summary
    )


def eviction_explanation(eviction: Eviction) -> admin.Explanation:
    return admin.Explanation(
        partition=eviction.partition,
        application_id=eviction.application,
        queue=eviction.queue,
        allocation_key=eviction.pod or eviction.allocation_key,
        summary=f"It was evicted from {eviction.node} at {_date(eviction.evicted_at)} {_why(eviction)}.",
    )


def _why(eviction: Eviction) -> str:
    asker = (
        f"{eviction.for_pod or eviction.for_allocation_key} of {eviction.for_application} "
        f"({eviction.for_user}, {eviction.for_queue})"
    )
    wording = _RULES.get(eviction.rule, "under the rule {rule}")
    return wording.format(asker=asker, queue=eviction.for_queue, rule=eviction.rule)


def _wait(app: Application) -> float:
    return max(0.0, (app.ended_at if app.started_at is None else app.started_at) - app.submitted_at)


def _date(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _length(seconds: float) -> str:
    return format_duration(max(0, round(seconds)))
