"""Nodes, and how full they are."""

from collections import defaultdict
from collections.abc import Iterator

from fairhorn_contract.devices import WHOLE
from fairhorn_contract.tags import FOREIGN, HOSTNAME, NODE_PARTITION, RACK_NAME
from fairhorn_scheduler import AskView, DevicesView, NodeView, PartitionReader

from ..encoding import Fields, Lazy, amounts, nanoseconds, percentages, present, spare_amounts, with_lists
from ..records.journal import Journal
from ..utilization import BUCKETS, bucket_of
from .applications import allocations


def node_list(journal: Journal, partition: PartitionReader) -> Iterator[Fields]:
    return (node(journal, partition, each) for each in partition.nodes())


def node(journal: Journal, partition: PartitionReader, node: NodeView) -> Fields:
    attributes = {**node.attributes, NODE_PARTITION: f"[{journal.rm.id}]{partition.name}"}
    fields = {
        "nodeID": node.id,
        **present(
            hostName=attributes.get(HOSTNAME),
            rackName=attributes.get(RACK_NAME),
            attributes=dict(sorted(attributes.items())),
            capacity=amounts(node.capacity),
            allocated=amounts(node.allocated),
            occupied=amounts(node.occupied),
            available=None if node.unlimited else spare_amounts(node.free),
            utilized=percentages(node.allocated, node.capacity),
            reservations=node.reserved_keys,
            devices=[_devices(each) for each in node.devices],
        ),
        "schedulable": node.schedulable and not node.cordoned,
        "isReserved": bool(node.reserved_keys),
    }
    return with_lists(
        fields,
        allocations=(node.allocations, allocations(journal, partition, partition.allocations_on(node.id))),
        foreignAllocations=(
            node.foreign_allocations,
            map(_foreign, partition.foreign_allocations_on(node.id)),
        ),
    )


def _devices(devices: DevicesView) -> Fields:
    return {
        "resource": devices.resource,
        "count": devices.count,
        "unused": devices.unused,
        "free": devices.free / WHOLE,
        "stranded": devices.stranded / WHOLE,
        **present(model=devices.model, parts={name: used / WHOLE for name, used in devices.parts.items()}),
    }


def utilization(rm_id: str, partition: PartitionReader) -> Fields:
    fields = Lazy(clusterId=rm_id, partition=partition.name)
    if partition.summary().capacity:
        fields["utilizations"] = _utilizations(partition)
    return fields


def _utilizations(partition: PartitionReader) -> Iterator[Fields | None]:
    names: defaultdict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in range(BUCKETS)])
    for each in partition.nodes():
        for resource, size in each.capacity.items():
            names[resource][bucket_of(each.allocated.get(resource, 0), size)].append(each.id)
        yield None
    for resource, buckets in sorted(names.items()):
        listed = [
            present(bucketName=f"{10 * index}-{10 * index + 10}%", numOfNodes=len(ids), nodeNames=ids)
            for index, ids in enumerate(buckets)
        ]
        yield {"type": resource, "utilization": listed}


def _foreign(ask: AskView) -> Fields:
    spec = ask.spec
    return {
        "allocationKey": ask.key,
        **present(
            nodeId=ask.node_id,
            allocationTags=ask.identity.tags,
            resource=amounts(ask.resources),
            priority=str(spec.priority),
            allocationTime=nanoseconds(ask.placed_at),
            preemptable=spec.tags[FOREIGN] == "default",
        ),
    }
