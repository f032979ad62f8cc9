"""The core's state and answers as fairhorn.v1.Admin messages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import asdict

from fairhorn_contract.devices import WHOLE
from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import (
    ApplicationView,
    AskView,
    Cause,
    DevicesView,
    DryRun,
    Explanation,
    NodeView,
    Override,
    PartitionReader,
    QueueView,
    Reason,
    WaitingAsks,
)

from .values import clamped, pod_name, shorten, unrounded

_LISTED_RESERVATIONS = 100
_LISTED_DEVICES = 100


def queue_messages(
    partition: PartitionReader, paths: list[str] | None = None
) -> Iterator[admin.Queue | None]:
    return (_queue_message(queue) if queue else None for queue in partition.queues(paths))


def node_messages(partition: PartitionReader, ids: list[str]) -> Iterator[admin.Node]:
    return map(_node_message, filter(None, map(partition.node, ids)))


def application_messages(partition: PartitionReader, ids: list[str]) -> Iterator[admin.Application | None]:
    reasons: dict[str, Reason] = {}
    for alike in partition.reasons(ids):
        if alike:
            reasons.setdefault(alike.application_id, alike.reason)
        yield None
    for app in filter(None, map(partition.application, ids)):
        # Asks that came while the reasons were read have not been looked at yet.
        yield _application_message(app, reasons.get(app.id, Reason.IN_LINE) if app.waiting_asks else None)


def allocation_message(partition: PartitionReader, ask: AskView) -> admin.Allocation:
    return admin.Allocation(
        partition=partition.name,
        application_id=ask.application_id,
        key=ask.key,
        pod=shorten(pod_name(ask.identity.tags)),
        node_id=ask.node_id,
        resources=clamped(ask.resources),
        exact_resources=unrounded(ask.resources),
        placed_at=ask.placed_at,
        placeholder=ask.spec.placeholder,
        devices=ask.devices[:_LISTED_DEVICES],
    )


def _queue_message(queue: QueueView) -> admin.Queue:
    return admin.Queue(
        partition=queue.partition,
        path=queue.path,
        leaf=queue.leaf,
        managed=queue.managed,
        draining=queue.draining,
        paused=queue.paused,
        guaranteed=clamped(queue.guaranteed),
        max=clamped(queue.max),
        allocated=clamped(queue.allocated),
        exact_allocated=unrounded(queue.allocated),
        pending=clamped(queue.pending),
        exact_pending=unrounded(queue.pending),
        running_applications=queue.running_applications,
        starting_applications=len(queue.starting_applications),
        waiting_applications=queue.waiting_applications,
        allocations=queue.allocations,
        waiting_asks=queue.waiting_asks,
        max_applications=queue.max_applications,
        budget=admin.Budget(**asdict(queue.budget)) if queue.budget else None,
    )


def _node_message(node: NodeView) -> admin.Node:
    return admin.Node(
        partition=node.partition,
        id=node.id,
        schedulable=node.schedulable,
        cordoned=node.cordoned,
        unlimited=node.unlimited,
        capacity=clamped(node.capacity),
        allocated=clamped(node.allocated),
        exact_allocated=unrounded(node.allocated),
        occupied=clamped(node.occupied),
        exact_occupied=unrounded(node.occupied),
        allocations=node.allocations,
        reserved_for=node.reserved_for[:_LISTED_RESERVATIONS],
        devices=map(_devices_message, node.devices[:_LISTED_DEVICES]),
    )


def _devices_message(devices: DevicesView) -> admin.Devices:
    return admin.Devices(
        resource=devices.resource,
        model=shorten(devices.model, 200),
        count=devices.count,
        unused=devices.unused,
        free=devices.free / WHOLE,
        stranded=devices.stranded / WHOLE,
        parts={name: used / WHOLE for name, used in islice(devices.parts.items(), _LISTED_DEVICES)},
    )


def _application_message(app: ApplicationView, reason: Reason | None) -> admin.Application:
    return admin.Application(
        partition=app.partition,
        id=app.id,
        queue=app.queue,
        user=app.spec.user,
        state=app.state.value,
        submitted_at=app.submitted_at,
        allocated=clamped(app.allocated),
        exact_allocated=unrounded(app.allocated),
        pending=clamped(app.pending),
        exact_pending=unrounded(app.pending),
        allocations=app.allocations,
        waiting_asks=app.waiting_asks,
        reason=admin.Reason.ValueType(reason or 0),
        override=_override_message(app.override),
    )


def _override_message(override: Override) -> admin.Override | None:
    message = admin.Override(held=override.held, priority=override.priority, queue=override.queue)
    return message if message.ListFields() else None


def explanation_message(explanation: Explanation) -> admin.Explanation:
    return admin.Explanation(
        partition=explanation.partition,
        application_id=explanation.application_id,
        queue=explanation.queue,
        allocation_key=explanation.allocation_key,
        summary=shorten(explanation.summary),
        node_id=explanation.node_id,
        count=explanation.count,
        resources=clamped(explanation.resources),
        exact_resources=unrounded(explanation.resources),
        causes=_causes(explanation.causes),
        place_in_line=explanation.place_in_line,
        line_length=explanation.line_length,
        estimated_start=explanation.estimated_start,
        estimate_basis=shorten(explanation.estimate_basis),
        waiting_since=explanation.waiting_since,
        override=_override_message(explanation.override),
        pod=shorten(explanation.pod),
        workload=explanation.application_id if explanation.pod else "",
    )


def dry_run_message(result: DryRun) -> admin.DryRunResponse:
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
                exact_resources=unrounded(victim.resources),
                pod=shorten(victim.pod),
            )
            for victim in result.victims
        ],
        causes=_causes(result.causes),
    )


def nominations(asks: WaitingAsks) -> dict[str, str]:
    """By key, the node on which room is being freed for an ask."""
    return dict(zip(asks.allocation_keys, asks.nominated_node_ids, strict=False))


def waiting_message(
    asks: WaitingAsks, keys: Sequence[str], nominated: Mapping[str, str]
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


def _causes(causes: Iterable[Cause]) -> list[admin.Cause]:
    return [
        admin.Cause(
            reason=admin.Reason.ValueType(cause.reason),
            message=shorten(cause.message),
            remedy=shorten(cause.remedy),
            subject=cause.subject,
            shortfall=clamped(cause.shortfall),
            exact_shortfall=unrounded(cause.shortfall),
        )
        for cause in causes
    ]
