"""Queues."""

from collections.abc import Mapping

from fairhorn_contract.units import format_duration
from fairhorn_scheduler import PartitionReader, QueueView
from fairhorn_scheduler.config import Template

from ..encoding import After, Fields, Lazy, amounts, gathered, percentages, present, spare_amounts
from ..replies import Failure
from .applications import NO_PRIORITY


def tree(partition: PartitionReader) -> After:
    return one(partition, "root", subtree=True, named=True)


def one(partition: PartitionReader, path: str, *, subtree: bool, named: bool = False) -> After:
    def fields(found: list[QueueView]) -> Fields:
        by_path = {queue.path: queue for queue in found}
        if path not in by_path:
            raise Failure(404, "Queue not found")
        return _queue(by_path[path], by_path, named)

    below = [each for each in partition.queue_paths() if each.startswith(f"{path}.")] if subtree else []
    return gathered(partition.queues([path, *below]), fields)


def _queue(queue: QueueView, by_path: Mapping[str, QueueView], named: bool = False) -> Fields:
    settings = queue.settings
    fields = Lazy(
        queuename=queue.path,
        partition=queue.partition if named else "",
        isLeaf=queue.leaf,
        isManaged=queue.managed,
        prioritySorting=settings.priority_first,
        isPriorityFence=settings.priority_fence,
        preemptionEnabled=settings.preemption_policy != "disabled",
        isPreemptionFence=settings.preemption_policy == "fence",
        currentPriority=NO_PRIORITY if queue.priority is None else queue.priority,
        **present(
            parent=queue.parent,
            status="Draining" if queue.draining else "Active",
            childNames=queue.children,
            maxResource=amounts(queue.max, zeros=True),
            guaranteedResource=amounts(queue.guaranteed, zeros=True),
            allocatedResource=amounts(queue.allocated),
            pendingResource=amounts(queue.pending),
            preemptingResource=amounts(queue.preempting),
            headroom=spare_amounts(queue.headroom),
            absUsedCapacity=percentages(queue.allocated, queue.max),
            properties=dict(sorted(settings.properties.items())),
            template=queue.template and _template(queue.template),
            maxRunningApps=queue.max_applications,
            runningApps=queue.running_applications,
            allocatingAcceptedApps=queue.starting_applications,
            sortingPolicy=settings.sort_policy if queue.leaf else "fair",
            priorityOffset=settings.priority_offset,
            preemptionDelay=format_duration(settings.preemption_delay),
            quotaPreemptionDelay=format_duration(settings.quota_preemption_delay),
        ),
    )
    if children := [by_path[path] for path in queue.children if path in by_path]:
        fields["children"] = (_queue(child, by_path) for child in children)
        return fields
    return dict(fields)


def _template(template: Template) -> Fields:
    return present(
        maxApplications=template.max_applications,
        maxResource=amounts(template.max_resources, zeros=True),
        guaranteedResource=amounts(template.guaranteed, zeros=True),
        properties=dict(sorted(template.properties.items())),
    )
