"""Queues and nodes, as the page shows them. These forms are private to it."""

from collections.abc import Mapping
from itertools import chain, islice

from fairhorn_contract.devices import WHOLE
from fairhorn_scheduler import AskView, PartitionReader, QueueView

from ...driver import clock
from ...translate.values import pod_name, shorten
from ..encoding import After, Fields, Lazy, amounts, exact_amounts, gathered

KEY_CHARACTERS = 253  # the page sends no more of an ID, since a URL has a limit
_NODE_RESOURCES = 16
_NAMED_RESERVATIONS = 3
_LISTED_ALLOCATIONS = 250
_LISTED_PARTS = 32


def queues(partition: PartitionReader, _query: Mapping[str, str]) -> After:
    return gathered(partition.queues(), lambda found: Lazy(now=clock.now(), queues=map(_queue, found)))


def nodes(partition: PartitionReader, _query: Mapping[str, str]) -> Fields:
    """Amounts come as lists in the order of `resources`, since there may be many thousands of nodes."""
    usual = ("vcore", "memory")
    names = sorted(
        partition.summary().capacity, key=lambda name: (name not in usual, "gpu" not in name, name)
    )
    names = names[:_NODE_RESOURCES]
    rows = (
        {
            "id": node.id,
            "size": [node.capacity.get(name, 0) for name in names],
            "free": [_number(node.free.get(name, 0)) for name in names],
            "allocations": node.allocations,
            "foreign": node.foreign_allocations,
            "closed": "drained" if not node.schedulable else "cordoned" if node.cordoned else "",
            "unlimited": node.unlimited,
            "heldFor": node.reserved_for[:_NAMED_RESERVATIONS],
            "stranded": {each.resource: each.stranded / WHOLE for each in node.devices if each.stranded},
            "models": [each.model for each in node.devices if each.model],
        }
        for node in partition.nodes()
    )
    return Lazy(resources=names, nodes=rows)


def node(partition: PartitionReader, query: Mapping[str, str]) -> Fields | None:
    """What runs on one, or None if it is gone."""
    key = query.get("node", "")
    found = partition.node(next((each for each in partition.node_ids() if each[:KEY_CHARACTERS] == key), ""))
    if found is None:
        return None
    asks = chain(partition.allocations_on(found.id), partition.foreign_allocations_on(found.id))
    return {
        "id": found.id,
        "total": found.allocations + found.foreign_allocations,
        "devices": [
            {
                "resource": each.resource,
                "model": each.model,
                "count": each.count,
                "unused": each.unused,
                "parts": [[name, used / WHOLE] for name, used in islice(each.parts.items(), _LISTED_PARTS)],
            }
            for each in found.devices
        ],
        "allocations": [
            {
                "name": name_of(ask),
                "application": ask.application_id,
                "resources": exact_amounts(ask.resources),
                "devices": ask.devices[:_LISTED_PARTS],
            }
            for ask in islice(asks, _LISTED_ALLOCATIONS)
        ],
    }


def name_of(ask: AskView) -> str:
    return shorten(pod_name(ask.identity.tags) or ask.key) + (
        " (placeholder)" if ask.spec.placeholder else ""
    )


def _number(amount: int) -> float:
    return amount if type(amount) is int else float(amount)


def _queue(queue: QueueView) -> Fields:
    return {
        "path": queue.path,
        "leaf": queue.leaf,
        "children": len(queue.children),
        "draining": queue.draining,
        "paused": queue.paused,
        "dynamic": not queue.managed,
        "guaranteed": amounts(queue.guaranteed),
        "max": amounts(queue.max, zeros=True),
        "budget": queue.budget,
        "used": exact_amounts(queue.allocated),
        "pending": exact_amounts(queue.pending),
        "running": queue.running_applications,
        "starting": len(queue.starting_applications),
        "maxApplications": queue.max_applications,
        "waiting": queue.waiting_applications,
        "allocations": queue.allocations,
        "waitingAsks": queue.waiting_asks,
        "waitingSince": queue.waiting_since,
    }
