"""A check of the books that is cheap enough for a live scheduler. Tests use the full one in checker.py."""

from collections.abc import Iterator

from ..books.partition import Partition
from ..model.resources import Resources, Room, add, total_of
from .frozen import Fault


def faults(partition: Partition) -> Iterator[Fault | None]:
    """Commands may run between steps, so each step compares only what it reads at one moment."""
    books = (partition.ledger.capacity, partition.queues.root.used)
    if any(amount < 0 for book in books for amount in book.values()):
        yield Fault.NEGATIVE_TOTAL
    total: Resources = {}
    version = partition.nodes_version
    for node in list(partition.nodes.values()):
        add(total, node.capacity.items())
        add(total, node.equipment.capacity.items())
        emptied = Room(node.free)
        emptied.give(total_of(ask.shape.amounts for ask in node.allocations).items())
        found = [
            Fault.ALLOCATION_WITHOUT_APPLICATION
            for ask in node.allocations
            if not (ask.foreign or (partition.is_live(ask.app) and ask.app.asks.get(ask.key) is ask))
        ]
        if {name: amount for name, amount in emptied.items() if amount} != node.capacity:
            found.append(Fault.WRONG_NODE)
        if not node.unlimited and any(left < 0 for left in map(Room(node.free).left, node.free)):
            found.append(Fault.OVERCOMMITTED_NODE)
        yield from (*found, None)
    if version == partition.nodes_version and total != partition.ledger.capacity:
        yield Fault.WRONG_TOTAL
    for app in list(partition.apps.values()):
        found = [
            Fault.ALLOCATION_WITHOUT_NODE
            for ask in app.asks.values()
            if ask.node
            and (partition.nodes.get(ask.node.id) is not ask.node or ask not in ask.node.allocations)
        ]
        yield from (*found, None)
