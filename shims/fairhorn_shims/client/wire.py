"""Records as si.v1 messages, and messages packed into requests that gRPC will carry."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from google.protobuf.message import Message

from fairhorn_contract.tags import (
    ADMITTED,
    CONSTRAINTS,
    CREATION_TIME,
    FORCE_CREATE,
    FOREIGN,
    GANG_MIN,
    MIN_RESOURCES,
    NODE_ID,
    NODE_PARTITION,
    STARTED_AT,
    STOPPING,
)
from fairhorn_proto import si_pb2 as si
from fairhorn_shims.client.model import Node
from fairhorn_shims.client.records import AppRecord, WorkRecord

# gRPC refuses more than 4 MiB. Smaller requests also let the scheduler start on the first sooner.
_REQUEST_BYTES = 1 << 20
_ITEM_BYTES = (4 << 20) - (64 << 10)
_FRAMING_BYTES = 5
_DEFAULT_HOLD_SECONDS = 900.0


Item = TypeVar("Item", bound=Message)


class Unsendable(Exception):
    """si.v1 cannot carry this item."""


def checked(build: Callable[[], Item]) -> Item:
    try:
        item = build()
    except (TypeError, ValueError, OverflowError) as error:
        raise Unsendable(f"si.v1 cannot carry one of its values: {error}") from error
    if (size := item.ByteSize()) > _ITEM_BYTES:
        raise Unsendable(f"it takes {size} bytes, and a request may take at most {_ITEM_BYTES}")
    return item


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    total = 0
    for item in items:
        size = item.ByteSize() + _FRAMING_BYTES
        if batch and total + size > _REQUEST_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch


def node_action(node: Node, action: si.NodeInfo.ActionFromRM.ValueType) -> si.NodeInfo:
    return si.NodeInfo(nodeID=node.id, action=action, attributes={NODE_PARTITION: node.partition})


def node_description(node: Node, action: si.NodeInfo.ActionFromRM.ValueType) -> si.NodeInfo:
    # An update that sends no attribute besides the partition would keep the old ones.
    attributes = node.attributes
    if action == si.NodeInfo.UPDATE and attributes.keys() <= {NODE_PARTITION}:
        attributes = {NODE_ID: node.id}
    message = si.NodeInfo(
        nodeID=node.id, action=action, attributes={**attributes, NODE_PARTITION: node.partition}
    )
    _fill(message.schedulableResource, node.capacity)
    return message


def application(app: AppRecord) -> si.AddApplicationRequest:
    spec = app.spec
    message = si.AddApplicationRequest(
        applicationID=spec.id,
        queueName=spec.queue,
        partitionName=spec.partition,
        ugi=si.UserGroupInformation(user=spec.user, groups=spec.groups),
        tags=spec.tags,
    )
    if app.placed:
        if app.forced:
            message.tags[FORCE_CREATE] = "true"
        # A gang that has started goes on as its members finish. It must not seem to be still gathering.
        size = spec.tags.get(GANG_MIN, "")
        if size.isdecimal() and app.placed < int(size) <= app.most_placed:
            message.tags[GANG_MIN] = str(app.placed)
    if MIN_RESOURCES in spec.tags:
        _add_hold(message, app)
    total = spec.placeholder_total
    if app.gang_decided:  # what is left of the gang might never add up to the original total
        total = Counter()
        for work in app.work.values():
            if work.spec.placeholder or (work.node_id and work.spec.task_group):
                total.update(work.spec.resources)
    if total and not app.gang_refused:
        _fill(message.placeholderAsk, total)
        message.executionTimeoutMilliSeconds = round(spec.placeholder_timeout * 1000)
        message.gangSchedulingStyle = "Hard" if spec.hard_gang else "Soft"
    return message


def _add_hold(message: si.AddApplicationRequest, app: AppRecord) -> None:
    """An application that was admitted before a replay stays so, for what is left of its time."""
    seconds = app.spec.placeholder_timeout
    if app.held_for is not None:
        seconds = (seconds or _DEFAULT_HOLD_SECONDS) - app.held_for
        if seconds <= 0:
            del message.tags[MIN_RESOURCES]
            return
        message.tags[ADMITTED] = "true"
    message.executionTimeoutMilliSeconds = math.ceil(seconds * 1000)


def allocation(work: WorkRecord) -> si.Allocation:
    spec = work.spec
    tags = {CREATION_TIME: f"{work.created_at:.6f}"}
    if not spec.application_id:
        tags[FOREIGN] = "default"
    if work.node_id:
        tags[STARTED_AT] = f"{work.started_at:.6f}"
        tags.update(work.device_tags or ())
        if work.stopping:
            tags[STOPPING] = "true"
    if work.sent and CONSTRAINTS in work.sent.tags:
        tags[CONSTRAINTS] = '{"version": 1}'  # leaving the tag out would keep the old ones
    tags.update(spec.tags)
    message = si.Allocation(
        applicationID=spec.application_id,
        allocationKey=spec.key,
        partitionName=work.partition,
        nodeID=work.node_id,
        allocationTags=tags,
        priority=spec.priority,
        taskGroupName=spec.task_group,
        placeholder=spec.placeholder,
        originator=spec.originator,
    )
    if spec.preemptible or spec.may_preempt:
        message.preemptionPolicy.allowPreemptSelf = spec.preemptible
        message.preemptionPolicy.allowPreemptOther = spec.may_preempt
    _fill(message.resourcePerAlloc, spec.resources)
    return message


def release(work: WorkRecord) -> si.AllocationRelease:
    return si.AllocationRelease(
        applicationID=work.spec.application_id,
        allocationKey=work.spec.key,
        partitionName=work.partition,
        terminationType=si.TerminationType.ValueType(work.confirm_with),
    )


def _fill(resource: si.Resource, amounts: Mapping[str, int]) -> None:
    resource.SetInParent()
    for name, amount in amounts.items():
        resource.resources[name].value = amount
