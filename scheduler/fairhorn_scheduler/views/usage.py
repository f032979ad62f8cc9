"""What users and groups use, queue by queue."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from ..books.partition import Partition
from ..messages import AppState
from ..model.application import Application
from ..model.resources import Resources, add, without_zeros
from .frozen import QueueUsage, UsageKind, UsageView


def views(partition: Partition, kind: UsageKind, only: str) -> Iterator[UsageView]:
    """An application is charged to a group only if a limit names that group, or `*`."""
    apps_by_name = defaultdict(list)
    for app in partition.apps.values():
        name = app.spec.user if kind == "user" else app.charged_group
        if name and only in ("", name):
            apps_by_name[name].append(app)
    for name, listed in sorted(apps_by_name.items()):
        if apps := sorted(filter(partition.is_live, listed), key=attrgetter("id")):
            groups = {app.id: app.charged_group for app in apps}
            yield UsageView(name=name, group_by_application=groups, root=_tree(kind, name, apps, depth=1))


def _tree(kind: UsageKind, name: str, apps: list[Application], depth: int) -> QueueUsage:
    queue = apps[0].queue.path_up[-depth]
    used: Resources = {}
    below = defaultdict(list)
    for app in apps:
        add(used, app.used.items())
        if len(app.queue.path_up) > depth:
            below[app.queue.path_up[-depth - 1].path].append(app)
    limit = queue.named_limits.get((kind, name))
    return QueueUsage(
        path=queue.path,
        allocated=without_zeros(used),
        running_applications=tuple(app.id for app in apps if app.state is AppState.RUNNING),
        max=dict(limit.max) if limit else {},
        max_applications=limit.max_apps if limit else 0,
        children=tuple(_tree(kind, name, some, depth + 1) for _, some in sorted(below.items())),
    )
