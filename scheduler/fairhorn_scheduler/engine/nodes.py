"""Nodes come, change and go."""

from collections.abc import Mapping

from fairhorn_contract import bounds
from fairhorn_contract.constraints import Taint, parse_taints
from fairhorn_contract.devices import parse_inventory
from fairhorn_contract.preferences import parse_soft_taints
from fairhorn_contract.tags import (
    INVENTORY,
    NODE_ID,
    NODE_PARTITION,
    NODE_TYPE,
    SOFT_TAINTS,
    TAINTS,
    UNLIMITED,
)

from ..books.partition import Partition
from ..messages import Rejected
from ..model.devices import NO_EQUIPMENT, Equipment
from ..model.node import Node
from ..model.resources import without_zeros
from ..record import NodeAdded, NodeChanged, NodeRemoved
from .commit import Committer
from .devices import follow_equipment


def add(
    partition: Partition,
    node_id: str,
    capacity: Mapping[str, int],
    attributes: Mapping[str, str],
    schedulable: bool,
) -> None:
    if not 0 < len(node_id) <= bounds.MAX_NAME_CHARACTERS:
        raise Rejected(bounds.name_fault("a node", node_id))
    unlimited = attributes.get(NODE_TYPE) == UNLIMITED
    if cause := _refusal(partition, node_id, unlimited):
        raise Rejected(f"node {node_id!r} cannot join partition {partition.name!r}: {cause}")
    capacity = {} if unlimited else capacity
    taints = _check(partition, node_id, capacity, attributes)
    node = partition.nodes[node_id] = Node(node_id, unlimited=unlimited, schedulable=schedulable)
    if unlimited:
        partition.unlimited_node = node
    _set_attributes(partition, node, attributes, taints)
    partition.ledger.set_equipment(node, _equipment_of(partition, node))
    _set_capacity(partition, node, capacity)
    _changed(partition, node)
    if partition.record.is_kept:
        partition.record.add(NodeAdded(partition.name, node_id, node.capacity, node.attributes))


def update(
    commit: Committer,
    node_id: str,
    capacity: Mapping[str, int] | None,
    attributes: Mapping[str, str] | None,
) -> None:
    partition = commit.partition
    node = partition.nodes.get(node_id)
    if node is None:
        return
    taints = _check(partition, node_id, capacity or {}, attributes or {})
    if attributes and attributes.keys() - {NODE_PARTITION}:
        old = node.attributes
        kept = {key: node.attributes[key] for key in (NODE_TYPE, NODE_PARTITION) if key in node.attributes}
        partition.peers.count_node(node, -1)
        _set_attributes(
            partition, node, {k: v for k, v in attributes.items() if k != NODE_TYPE} | kept, taints
        )
        for member in [ask for ask in node.allocations if ask.terms.topology]:
            partition.changes.member_moved(member)
        equip(commit, node)
        if partition.record.is_kept and node.attributes != old:
            partition.record.add(NodeChanged(partition.name, node_id, attributes=node.attributes))
    if capacity is not None and not node.unlimited and without_zeros(capacity) != node.capacity:
        _set_capacity(partition, node, capacity)
        if partition.record.is_kept:
            partition.record.add(NodeChanged(partition.name, node_id, capacity=node.capacity))
    _changed(partition, node)


def equip(commit: Committer, node: Node) -> None:
    """Follow a change of a node's inventory or models. Reservations there plan afresh at the next review."""
    partition = commit.partition
    if (equipment := _equipment_of(partition, node)) is not node.equipment:
        partition.ledger.set_equipment(node, equipment)
        partition.index.add(node)
        follow_equipment(commit, node)
        partition.invalidate_shares()
        _changed(partition, node)


def set_schedulable(partition: Partition, node_id: str, schedulable: bool) -> None:
    node = partition.nodes.get(node_id)
    if node and node.schedulable != schedulable:
        node.schedulable = schedulable
        if partition.record.is_kept:
            partition.record.add(NodeChanged(partition.name, node_id, schedulable=schedulable))
        _changed(partition, node)


def remove(commit: Committer, node_id: str) -> None:
    partition = commit.partition
    node = partition.nodes.pop(node_id, None)
    if node is None:
        return
    node.schedulable = False
    for reservation in list(node.holds):
        commit.move(reservation, reservation.holding)
    for ask in list(node.allocations):
        if ask.foreign:
            commit.remove(ask)
        elif ask.node:
            commit.stop([ask], f"node {node_id} was removed")
    partition.attributes.forget(node)
    partition.peers.count_node(node, -1)
    partition.ledger.set_equipment(node, NO_EQUIPMENT)
    _set_capacity(partition, node, {})
    partition.changes.nodes.pop(node, None)
    if node.unlimited:
        partition.unlimited_node = None
    partition.version += 1
    partition.nodes_version += 1
    if partition.record.is_kept:
        partition.record.add(NodeRemoved(partition.name, node_id))


def _refusal(partition: Partition, node_id: str, unlimited: bool) -> str:
    if node_id in partition.nodes:
        return "it already has a node with that ID"
    if partition.unlimited_node:
        return f"it has the unlimited node {partition.unlimited_node.id!r}, and so takes no other"
    if unlimited and partition.nodes:
        return f"an unlimited node needs an empty partition, and it has {next(iter(partition.nodes))!r}"
    if len(partition.nodes) >= bounds.MAX_NODES:
        return f"it has {bounds.MAX_NODES} nodes, which is the limit"
    return ""


def _check(
    partition: Partition, node_id: str, capacity: Mapping[str, int], attributes: Mapping[str, str]
) -> tuple[Taint, ...]:
    field = ""
    try:
        bounds.check_resources(capacity)
        bounds.check_tags(attributes, "attributes")
        field = f"attribute {INVENTORY}: "
        groups = parse_inventory(attributes[INVENTORY]).groups if attributes.get(INVENTORY) else ()
        field, known = "", partition.ledger.capacity
        names = {*capacity, *(name for group in groups for name in group.resources)}
        if len(known) + sum(name not in known for name in names) > bounds.MAX_PARTITION_RESOURCE_TYPES:
            raise ValueError(f"a partition may have {bounds.MAX_PARTITION_RESOURCE_TYPES} resource types")
        field = f"attribute {SOFT_TAINTS}: "
        parse_soft_taints(attributes.get(SOFT_TAINTS, ""))
        field = f"attribute {TAINTS}: "
        return parse_taints(attributes.get(TAINTS, ""))
    except ValueError as error:
        raise Rejected(f"node {node_id!r} in partition {partition.name!r}: {field}{error}") from None


def _set_attributes(
    partition: Partition, node: Node, attributes: Mapping[str, str], taints: tuple[Taint, ...]
) -> None:
    soft_taints = parse_soft_taints(attributes.get(SOFT_TAINTS, ""))
    partition.attributes.set(node, {**attributes, NODE_ID: node.id}, taints, soft_taints)
    partition.peers.count_node(node, 1)


def _equipment_of(partition: Partition, node: Node) -> Equipment:
    attributes = {} if node.unlimited else node.attributes
    return partition.bookings.equipment(attributes.get(INVENTORY, ""), partition.config.models_in(attributes))


def _set_capacity(partition: Partition, node: Node, capacity: Mapping[str, int]) -> None:
    partition.ledger.set_capacity(node, without_zeros(capacity))
    partition.index.add(node)
    partition.invalidate_shares()


def _changed(partition: Partition, node: Node) -> None:
    partition.index.update(node)
    partition.changes.node_changed(node)
    partition.version += 1
    partition.nodes_version += 1
