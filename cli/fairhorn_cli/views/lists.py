"""Queues, nodes and applications as tables."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest

from fairhorn_cli.views.devices import models_of, parts_of
from fairhorn_cli.views.layout import bar, drawing, override_text, reason_name, span, table
from fairhorn_contract.devices import exactly
from fairhorn_contract.units import format_hours, format_quantity, format_resources
from fairhorn_proto import admin_pb2 as admin


def queue_tree(queues: Sequence[admin.Queue]) -> list[str]:
    """A row for each resource of each queue. Parents must come before their children."""
    several = len({queue.partition for queue in queues}) > 1
    last_child = {(queue.partition, _parent(queue)): queue.path for queue in queues}
    ceilings: dict[tuple[str, str], dict[str, int]] = {}
    indents: dict[tuple[str, str], str] = {}
    rows = []
    for queue in queues:
        own, parent = (queue.partition, queue.path), (queue.partition, _parent(queue))
        inherited = ceilings.get(parent, {})
        ceilings[own] = inherited | {
            name: min(most, inherited.get(name, most)) for name, most in queue.max.items()
        }
        branch, indents[own] = "", ""
        if parent in indents:
            last = last_child[parent] == queue.path
            branch = indents[parent] + ("└─ " if last else "├─ ")
            indents[own] = indents[parent] + ("   " if last else "│  ")
        name = drawing(branch) + queue.path.rpartition(".")[2] + (" (draining)" if queue.draining else "")
        name += " (paused)" if queue.paused else ""
        first = [queue.partition if several else "", name, _running(queue), str(queue.waiting_applications)]
        rest = ["", drawing(indents[own] + ("│" if own in last_child else "")), "", ""]
        for head, usage in zip_longest(
            [first], list(_usage(queue, ceilings[own])) or [[""] * 6], fillvalue=rest
        ):
            rows.append([*head, *usage])
    header = [
        "PARTITION",
        "QUEUE",
        "RUNNING APPS",
        "WAITING APPS",
        "RESOURCE",
        "USED",
        "GUARANTEED",
        "MAX",
        "USAGE",
        "PENDING",
    ]
    return table(header, rows, optional=["PARTITION"])


def budget_table(queues: Sequence[admin.Queue]) -> list[str]:
    """After an empty line; nothing if no queue has a budget."""
    several = len({queue.partition for queue in queues}) > 1
    rows = []
    for queue in queues:
        budget = queue.budget
        for name in sorted(budget.total):
            amounts = (budget.total, budget.spent, budget.promised, budget.left)
            total, *parts = (format_hours(name, each[name]) for each in amounts)
            renews = f"{datetime.fromtimestamp(budget.renews_at, UTC):%Y-%m-%d}"
            where = [queue.partition if several else "", queue.path, name]
            rows.append([*where, f"{total} a {budget.period}", *parts, renews])
    header = ["PARTITION", "QUEUE", "RESOURCE", "BUDGET", "SPENT", "PROMISED", "LEFT", "RENEWS (UTC)"]
    return ["", *table(header, rows, optional=["PARTITION"])] if rows else []


def node_table(nodes: Sequence[admin.Node]) -> list[str]:
    several = len({node.partition for node in nodes}) > 1
    types = sorted({name for node in nodes for name in (*node.capacity, *node.allocated, *node.occupied)})
    rows = [
        [
            node.partition if several else "",
            node.id,
            "drained" if not node.schedulable else "cordoned" if node.cordoned else "schedulable",
            str(node.allocations),
            *(_node_usage(node, name) for name in types),
            models_of(node),
            parts_of(node),
            _amounts(exactly(node.occupied, node.exact_occupied)),
            ", ".join(sorted(node.reserved_for)),
        ]
        for node in nodes
    ]
    seldom = ["MODEL", "USED IN PART", "OF WHICH FOREIGN", "RESERVED FOR"]
    header = ["PARTITION", "NODE", "STATE", "ALLOCATIONS", *types, *seldom]
    return table(header, rows, optional=["PARTITION", *seldom])


def allocation_table(answer: admin.ListAllocationsResponse, now: float) -> list[str]:
    several = len({each.partition for each in answer.allocations}) > 1
    rows = [
        [
            each.partition if several else "",
            (each.pod or each.key) + (" (placeholder)" if each.placeholder else ""),
            each.application_id or "(another scheduler's)",
            span(now - each.placed_at),
            _amounts(exactly(each.resources, each.exact_resources)),
            ", ".join(each.devices),
        ]
        for each in answer.allocations
    ]
    header = ["PARTITION", "ALLOCATION", "APPLICATION", "AGE", "USES", "DEVICES"]
    lines = table(header, rows, optional=["PARTITION", "DEVICES"])
    return [*lines, f"and {answer.omitted} more"] if answer.omitted else lines


def application_table(applications: Sequence[admin.Application], now: float) -> list[str]:
    several = len({application.partition for application in applications}) > 1
    rows = [
        [
            application.partition if several else "",
            application.id,
            application.workload,
            application.queue,
            application.user or "-",
            application.state,
            span(now - application.submitted_at),
            str(application.allocations),
            str(application.waiting_asks),
            reason_name(application.reason) or "-",
            _amounts(exactly(application.allocated, application.exact_allocated)) or "-",
            override_text(application.override),
        ]
        for application in applications
    ]
    header = [
        "PARTITION",
        "APPLICATION",
        "WORKLOAD",
        "QUEUE",
        "USER",
        "STATE",
        "AGE",
        "PLACED",
        "WAITING ASKS",
        "REASON",
        "USES",
        "OPERATOR",
    ]
    return table(header, rows, optional=["PARTITION", "WORKLOAD", "OPERATOR"])


def _parent(queue: admin.Queue) -> str:
    return queue.path.rpartition(".")[0]


def _running(queue: admin.Queue) -> str:
    if not queue.max_applications:
        return str(queue.running_applications)
    starting = f"+{queue.starting_applications}" if queue.starting_applications else ""
    return f"{queue.running_applications}{starting}/{queue.max_applications}"


def _usage(queue: admin.Queue, ceiling: Mapping[str, int]) -> Iterator[list[str]]:
    allocated = exactly(queue.allocated, queue.exact_allocated)
    pending = exactly(queue.pending, queue.exact_pending)
    for name in sorted({*allocated, *queue.guaranteed, *queue.max, *pending}):
        used = allocated.get(name, 0)
        yield [
            name,
            format_quantity(name, used),
            _amount(queue.guaranteed, name),
            _amount(queue.max, name),
            bar(used, ceiling[name]) if name in ceiling else "-",
            _amount(pending, name),
        ]


def _node_usage(node: admin.Node, name: str) -> str:
    own, foreign = exactly(node.allocated, node.exact_allocated), exactly(node.occupied, node.exact_occupied)
    used = own.get(name, 0) + foreign.get(name, 0)
    if not (used or node.unlimited or name in node.capacity):
        return "-"
    capacity = "unlimited" if node.unlimited else format_quantity(name, node.capacity.get(name, 0))
    return f"{format_quantity(name, used)}/{capacity}"


def _amount(amounts: Mapping[str, int], name: str) -> str:
    return format_quantity(name, amounts[name]) if name in amounts else "-"


def _amounts(amounts: Mapping[str, int]) -> str:
    return format_resources(amounts) if amounts else ""
