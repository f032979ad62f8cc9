"""What users and groups use, queue by queue."""

from collections.abc import Iterator

from fairhorn_scheduler import PartitionReader, QueueUsage, UsageKind, UsageView

from ..encoding import Fields, amounts, present


def listed(kind: UsageKind, partition: PartitionReader, name: str = "") -> Iterator[Fields]:
    return map(_user if kind == "user" else _group, partition.usage(kind, name))


def _user(usage: UsageView) -> Fields:
    return present(
        userName=usage.name, groups=present(**usage.group_by_application), queues=_tree(usage.root)
    )


def _group(usage: UsageView) -> Fields:
    return present(
        groupName=usage.name, applications=list(usage.group_by_application), queues=_tree(usage.root)
    )


def _tree(queue: QueueUsage) -> Fields:
    return present(
        queuePath=queue.path,
        resourceUsage=amounts(queue.allocated),
        runningApplications=queue.running_applications,
        maxResources=amounts(queue.max, zeros=True),
        maxApplications=queue.max_applications,
        children=[_tree(child) for child in queue.children],
    )
