"""Queues."""

from collections.abc import Iterator

from fairhorn_contract.units import format_duration
from fairhorn_scheduler.config import Template
from fairhorn_scheduler.insight.totals import Totals, maximum_of
from fairhorn_scheduler.state.partition import Partition
from fairhorn_scheduler.state.queue import Queue
from fairhorn_scheduler.state.resources import Resources

from ..encoding import After, Fields, Lazy, amounts, percentages, present
from .applications import NO_PRIORITY


def tree(partition: Partition) -> After:
    totals = Totals()
    return After(
        totals.count(partition), lambda: _queue(partition, partition.queues.root, totals, True, True)
    )


def one(partition: Partition, queue: Queue, *, subtree: bool) -> After:
    totals = Totals()
    return After(totals.count(partition), lambda: _queue(partition, queue, totals, subtree))


def _queue(partition: Partition, queue: Queue, totals: Totals, subtree: bool, named: bool = False) -> Fields:
    settings, total, most = queue.settings, totals[queue.path], maximum_of(partition, queue)
    children = [child for _, child in sorted(queue.children.items())]
    fields = Lazy(
        queuename=queue.path,
        partition=partition.name if named else "",
        isLeaf=queue.is_leaf,
        isManaged=queue.managed,
        prioritySorting=settings.priority_first,
        isPriorityFence=settings.priority_fence,
        preemptionEnabled=settings.preemption_policy != "disabled",
        isPreemptionFence=settings.preemption_policy == "fence",
        currentPriority=queue.lift(queue.priorities[-1]) if queue.priorities else NO_PRIORITY,
        **present(
            parent=queue.parent and queue.parent.path,
            status="Draining" if queue.draining else "Active",
            childNames=[child.path for child in children],
            maxResource=amounts(most, zeros=True),
            guaranteedResource=amounts(queue.guaranteed, zeros=True),
            allocatedResource=amounts(queue.used),
            pendingResource=amounts(total.pending),
            preemptingResource=amounts(total.preempting),
            headroom=amounts(_headroom(partition, queue), zeros=True),
            absUsedCapacity=percentages(queue.used, most),
            properties=dict(sorted(settings.properties.items())),
            template=queue.config.template and _template(queue.config.template),
            maxRunningApps=queue.limit.max_apps,
            runningApps=total.running_applications,
            allocatingAcceptedApps=sorted(total.starting_applications),
            sortingPolicy=settings.sort_policy if queue.is_leaf else "fair",
            priorityOffset=settings.priority_offset,
            preemptionDelay=format_duration(settings.preemption_delay),
            quotaPreemptionDelay=format_duration(settings.quota_preemption_delay),
        ),
    )
    if subtree and children:
        fields["children"] = _children(partition, children, totals)
        return fields
    return dict(fields)


def _children(partition: Partition, children: list[Queue], totals: Totals) -> Iterator[Fields]:
    return (_queue(partition, child, totals, subtree=True) for child in children)


def _headroom(partition: Partition, queue: Queue) -> Resources:
    room: Resources = {}
    for above in queue.path_up:
        for name, most in maximum_of(partition, above).items():
            left = most - above.used.get(name, 0)
            room[name] = min(left, room.get(name, left))
    return room


def _template(template: Template) -> Fields:
    return present(
        maxApplications=template.max_applications,
        maxResource=amounts(template.max_resources, zeros=True),
        guaranteedResource=amounts(template.guaranteed, zeros=True),
        properties=dict(sorted(template.properties.items())),
    )
