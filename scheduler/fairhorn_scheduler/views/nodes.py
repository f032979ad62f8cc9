"""Nodes."""

from fairhorn_contract.constraints import CORDON
from fairhorn_contract.tags import NODE_ID

from ..books.partition import Partition
from ..model.node import Node
from ..model.resources import without_zeros
from .frozen import NodeView


def view(partition: Partition, node: Node) -> NodeView:
    occupied = without_zeros(node.occupied)
    foreign = [ask for ask in node.allocations if ask.foreign] if occupied else []
    capacity, attributes = dict(node.capacity), dict(node.attributes)
    del attributes[NODE_ID]
    reserved = [ask for held in node.holds for ask in held.nodes[node]]
    return NodeView(
        partition=partition.name,
        id=node.id,
        attributes=attributes,
        schedulable=node.schedulable,
        cordoned=node.taints is not None and CORDON in node.taints.each,
        unlimited=node.unlimited,
        capacity=capacity,
        allocated={
            name: amount
            for name, free in node.free.items()
            if (amount := capacity.get(name, 0) - free - occupied.get(name, 0))
        },
        occupied=occupied,
        free={name: free for name, free in node.free.items() if free or name in capacity},
        allocations=len(node.allocations) - len(foreign),
        foreign_allocations=len(foreign),
        reserved_for=tuple(sorted({ask.app.id for ask in reserved})),
        reserved_keys=tuple(sorted(ask.key for ask in reserved)),
    )
