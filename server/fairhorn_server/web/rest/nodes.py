"""Nodes, and how full they are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from fairhorn_contract.tags import HOSTNAME, NODE_ID, NODE_PARTITION, RACK_NAME
from fairhorn_scheduler.state.ask import Ask
from fairhorn_scheduler.state.node import Node
from fairhorn_scheduler.state.partition import Partition

from ..encoding import PAUSE, Fields, Lazy, amounts, nanoseconds, percentages, present, with_lists
from ..records.journal import Journal
from ..utilization import BUCKETS, allocated_on, bucket_of, nodes_in_order
from .applications import allocations


def node_list(journal: Journal, partition: Partition) -> Iterator[Fields]:
    return (node(journal, partition, each) for each in nodes_in_order(partition))


def node(journal: Journal, partition: Partition, node: Node) -> Fields:
    attributes = {**node.attributes, NODE_PARTITION: f"[{journal.rm.id}]{partition.name}"}
    del attributes[NODE_ID]
    own = [ask for ask in node.allocations if not ask.foreign]
    foreign = [ask for ask in node.allocations if ask.foreign]
    allocated = allocated_on(node)
    reserved = [
        ask.key for held in node.holds for ask, on in zip(held.asks, held.nodes, strict=True) if on is node
    ]
    fields = {
        "nodeID": node.id,
        **present(
            hostName=attributes.get(HOSTNAME),
            rackName=attributes.get(RACK_NAME),
            attributes=dict(sorted(attributes.items())),
            capacity=amounts(node.capacity),
            allocated=amounts(allocated),
            occupied=foreign and amounts(node.occupied()),
            available=None if node.unlimited else _available(node),
            utilized=percentages(allocated, node.capacity),
            reservations=sorted(reserved),
        ),
        "schedulable": node.schedulable,
        "isReserved": bool(node.holds),
    }
    foreign.sort(key=lambda ask: ask.key)
    return with_lists(
        fields,
        allocations=(len(own), allocations(journal, partition, own)),
        foreignAllocations=(len(foreign), (_foreign(ask, node) for ask in foreign)),
    )


def utilization(rm_id: str, partition: Partition) -> Fields:
    fields = Lazy(clusterId=rm_id, partition=partition.name)
    if partition.ledger.capacity:
        fields["utilizations"] = _utilizations(partition)
    return fields


def _utilizations(partition: Partition) -> Iterator[object]:
    names: defaultdict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in range(BUCKETS)])
    for each in nodes_in_order(partition):
        allocated = allocated_on(each)
        for resource, size in each.capacity.items():
            names[resource][bucket_of(allocated.get(resource, 0), size)].append(each.id)
        yield PAUSE
    for resource, buckets in sorted(names.items()):
        listed = [
            present(bucketName=f"{10 * index}-{10 * index + 10}%", numOfNodes=len(ids), nodeNames=ids)
            for index, ids in enumerate(buckets)
        ]
        yield {"type": resource, "utilization": listed}


def _available(node: Node) -> Mapping[str, int]:
    left = {name: free for name, free in node.free.items() if free or name in node.capacity}
    return amounts(left, zeros=True)


def _foreign(ask: Ask, node: Node) -> Fields:
    spec = ask.terms.spec
    return {
        "allocationKey": ask.key,
        **present(
            nodeId=node.id,
            allocationTags=spec.tags,
            resource=dict(ask.shape.amounts),
            priority=str(spec.priority),
            allocationTime=nanoseconds(ask.placed_at),
            preemptable=spec.tags["foreign"] == "default",
        ),
    }
