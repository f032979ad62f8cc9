"""Nodes."""

from fairhorn_contract.constraints import CORDON
from fairhorn_contract.tags import NODE_ID

from ..state.node import Node
from ..state.partition import Partition
from ..state.resources import total_of
from .frozen import NodeView


def view(partition: Partition, node: Node) -> NodeView:
    # Foreign work counts as permanent, so on most nodes the allocations need not be read.
    foreign = [ask for ask in node.allocations if ask.foreign] if any(node.permanent.values()) else []
    occupied = total_of(ask.shape.amounts for ask in foreign)
    capacity, attributes = dict(node.capacity), dict(node.attributes)
    del attributes[NODE_ID]
    reserved = [
        ask for held in node.holds for ask, on in zip(held.asks, held.nodes, strict=True) if on is node
    ]
    return NodeView(
        partition=partition.name,
        id=node.id,
        attributes=attributes,
        schedulable=node.schedulable,
        cordoned=CORDON in node.taints,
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
