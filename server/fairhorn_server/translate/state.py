"""The core's state and answers as fairhorn.v1.Admin messages."""

from collections.abc import Iterable, Mapping, Sequence

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler.insight import answers
from fairhorn_scheduler.insight.totals import QueueTotals
from fairhorn_scheduler.insight.waiting import first_reason
from fairhorn_scheduler.state.application import Application
from fairhorn_scheduler.state.node import Node
from fairhorn_scheduler.state.partition import Partition
from fairhorn_scheduler.state.queue import Queue
from fairhorn_scheduler.state.resources import without_zeros

from .values import clamped, shorten

_LISTED_RESERVATIONS = 100


def queue_message(partition: Partition, queue: Queue, totals: QueueTotals) -> admin.Queue:
    return admin.Queue(
        partition=partition.name,
        path=queue.path,
        leaf=queue.is_leaf,
        managed=queue.managed,
        draining=queue.draining,
        guaranteed=clamped(queue.guaranteed),
        max=clamped(queue.limit.max if queue.parent else partition.ledger.capacity),
        allocated=clamped(without_zeros(queue.used)),
        pending=clamped(without_zeros(totals.pending)),
        running_applications=queue.limit.running_apps,
        waiting_applications=totals.waiting_applications,
        allocations=totals.allocations,
        waiting_asks=totals.waiting_asks,
        max_applications=queue.limit.max_apps,
    )


def node_message(partition: Partition, node: Node) -> admin.Node:
    return admin.Node(
        partition=partition.name,
        id=node.id,
        schedulable=node.schedulable,
        unlimited=node.unlimited,
        capacity=clamped(node.capacity),
        allocated=clamped(node.allocated()),
        occupied=clamped(node.occupied()),
        allocations=sum(not ask.foreign for ask in node.allocations),
        reserved_for=sorted({held.app.id for held in node.holds})[:_LISTED_RESERVATIONS],
    )


def application_message(partition: Partition, app: Application) -> admin.Application:
    return admin.Application(
        partition=partition.name,
        id=app.id,
        queue=app.queue.path,
        user=app.spec.user,
        state=app.state.value,
        submitted_at=app.submitted_at,
        allocated=clamped(without_zeros(app.used)),
        pending=clamped(without_zeros(app.pending())),
        allocations=app.placed,
        waiting_asks=app.waiting,
        reason=admin.Reason.ValueType(first_reason(partition, app) or 0),
    )


def explanation_message(explanation: answers.Explanation) -> admin.Explanation:
    return admin.Explanation(
        partition=explanation.partition,
        application_id=explanation.application_id,
        queue=explanation.queue,
        allocation_key=explanation.allocation_key,
        summary=shorten(explanation.summary),
        node_id=explanation.node_id,
        count=explanation.count,
        resources=clamped(explanation.resources),
        causes=_causes(explanation.causes),
        place_in_line=explanation.place_in_line,
        line_length=explanation.line_length,
        estimated_start=explanation.estimated_start,
        estimate_basis=shorten(explanation.estimate_basis),
        waiting_since=explanation.waiting_since,
    )


def dry_run_message(result: answers.DryRun) -> admin.DryRunResponse:
    return admin.DryRunResponse(
        outcome=admin.DryRunResponse.Outcome.ValueType(result.outcome),
        summary=shorten(result.summary),
        queue=result.queue,
        node_ids=result.node_ids,
        victims=[
            admin.Victim(
                application_id=victim.application_id,
                allocation_key=victim.allocation_key,
                queue=victim.queue,
                node_id=victim.node_id,
                resources=clamped(victim.resources),
            )
            for victim in result.victims
        ],
        causes=_causes(result.causes),
    )


def nominations(asks: answers.WaitingAsks) -> dict[str, str]:
    """By key, the node on which room is being freed for an ask."""
    return dict(zip(asks.allocation_keys, getattr(asks, "nominated_node_ids", ()), strict=False))


def waiting_message(
    asks: answers.WaitingAsks, keys: Sequence[str], nominated: Mapping[str, str]
) -> admin.WaitingAsks:
    return admin.WaitingAsks(
        partition=asks.partition,
        application_id=asks.application_id,
        allocation_keys=keys,
        reason=admin.Reason.ValueType(asks.reason),
        message=shorten(asks.message),
        estimated_start=asks.estimated_start,
        gang=asks.gang,
        nominated_node_ids=[nominated.get(key, "") for key in keys] if nominated else (),
    )


def _causes(causes: Iterable[answers.Cause]) -> list[admin.Cause]:
    return [
        admin.Cause(
            reason=admin.Reason.ValueType(cause.reason),
            message=shorten(cause.message),
            remedy=shorten(cause.remedy),
            subject=cause.subject,
            shortfall=clamped(cause.shortfall),
        )
        for cause in causes
    ]
