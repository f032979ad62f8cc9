"""Nodes."""

from collections.abc import Iterable

from fairhorn_contract.constraints import CORDON
from fairhorn_contract.devices import WHOLE, in_thousandths, is_gpu, split_model
from fairhorn_contract.tags import NODE_ID

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.node import Node
from ..model.resources import Resources, total_of, without_models, without_pieces, without_zeros
from .frozen import DevicesView, NodeView


def view(partition: Partition, node: Node) -> NodeView:
    foreign = (
        [ask for ask in node.allocations if ask.foreign] if node.occupied or node.equipment.devices else []
    )
    capacity, free, attributes = dict(node.capacity), without_pieces(node.free), dict(node.attributes)
    occupied = without_zeros(without_pieces(node.occupied))
    allocated = {name: capacity.get(name, 0) - left - occupied.get(name, 0) for name, left in free.items()}
    devices = _devices(partition, node)
    if node.equipment.devices or len(free) < len(node.free):
        allocated, occupied = _charges(ask for ask in node.allocations if not ask.foreign), _charges(foreign)
        for each in devices:
            capacity[each.resource], free[each.resource] = each.count, in_thousandths(each.free)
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
        allocated={name: amount for name, amount in allocated.items() if amount},
        occupied=occupied,
        free={name: left for name, left in free.items() if left or name in capacity},
        allocations=len(node.allocations) - len(foreign),
        foreign_allocations=len(foreign),
        devices=devices,
        reserved_for=tuple(sorted({ask.app.id for ask in reserved})),
        reserved_keys=tuple(sorted(ask.key for ask in reserved)),
    )


def _charges(asks: Iterable[Ask]) -> Resources:
    return without_models(total_of(ask.shape.charge for ask in asks).items())


def _devices(partition: Partition, node: Node) -> tuple[DevicesView, ...]:
    split, found = partition.bookings.state(node, node.free).open, []
    for name in sorted({*filter(is_gpu, node.capacity), *split, *node.equipment.capacity}):
        used = {piece.label: -node.free[piece] for piece in split.get(name, ())}
        named = [each for group, some in node.equipment.groups if name in group.resources for each in some]
        used |= {device.name: device.used(node.free) for device in named}
        wholes = max(0, node.free.get(name, 0))
        found.append(
            DevicesView(
                resource=name,
                model=split_model(node.models.get(name, ""))[1],
                count=node.capacity.get(name, 0) + len(named),
                unused=wholes + sum(not each for each in used.values()),
                free=WHOLE * wholes + sum(max(0, WHOLE - each) for each in used.values()),
                parts={device: each for device, each in sorted(used.items()) if 0 < each < WHOLE},
            )
        )
    return tuple(found)
