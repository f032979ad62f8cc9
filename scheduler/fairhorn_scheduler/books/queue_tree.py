"""A partition's queues: those of the configuration, those that rules create, and the limits in them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

from ..config import LimitConfig, PartitionConfig, QueueConfig, Template
from ..config.placement import RECOVERY_QUEUE
from ..config.properties import dynamic_settings, with_accounting_of
from ..messages import ApplicationSpec
from ..model.contender import PastScale, Scale
from ..model.limit import Limit, LimitKind
from ..model.queue import Queue
from ..record import QueueAdded, QueueRemoved, Record
from .over_time import OverTime


class QueueTree:
    def __init__(self, config: PartitionConfig, record: Record, over_time: OverTime) -> None:
        self._over_time = over_time
        self._partition, self._record = config.name, record
        self.by_path: dict[str, Queue] = {}
        self.root = self._attach(Queue(None, config.root, managed=True))
        self._capacity: Mapping[str, int] = {}
        self._unlimited = False
        self.configure(config.root)

    def configure(self, config: QueueConfig) -> None:
        """Queues that the configuration has dropped drain. `rescale` must follow."""
        self._configure(self.root, config)
        for queue in reversed(list(self.root.subtree())):
            if queue.draining:
                self.prune(queue)
        for queue in self.root.subtree():
            if queue.parent and not queue.managed:
                fresh = dynamic_settings(
                    queue.parent.settings, _template_for(queue.parent, queue.path, queue.is_leaf)
                )
                queue.settings = with_accounting_of(fresh, queue.settings)
                queue.config = replace(queue.config, settings=queue.settings)
            self._over_time.follow(queue)

    def leaf_for(self, path: str, *, attach: bool = True) -> Queue:
        """The queue at a path, made if it is missing. Without `attach` the tree does not learn of it."""
        return self._find_or_make(path, leaf=True, attach=attach)

    def prune(self, queue: Queue) -> None:
        """Drop a dynamic or draining queue that is empty, and each parent that this leaves so."""
        while (
            queue.parent and (queue.draining or not queue.managed) and not queue.apps and not queue.children
        ):
            if self.by_path.get(queue.path) is not queue:
                return
            del self.by_path[queue.path], queue.parent.children[queue.config.name]
            if self._record.is_kept:
                self._record.add(QueueRemoved(self._partition, queue.path, queue.managed))
            queue = queue.parent

    def close(self) -> None:
        """The partition is dropped."""
        for queue in reversed(list(self.root.subtree())) if self._record.is_kept else ():
            self._record.add(QueueRemoved(self._partition, queue.path, queue.managed))

    def rescale(self, capacity: Mapping[str, int], unlimited: bool) -> None:
        self._capacity, self._unlimited = capacity, unlimited
        for queue in self.by_path.values():
            self.measure(queue)

    def measure(self, queue: Queue) -> None:
        """Set what the shares of a queue and its applications are measured against."""
        sizes = dict(self._capacity)
        for above in reversed(queue.path_up):
            sizes.update(above.limit.max)
        queue.app_scale = Scale(sizes if self._unlimited else self._capacity, Fraction(1), self._unlimited)
        queue.scale = Scale({**sizes, **queue.guaranteed}, queue.settings.weight, self._unlimited)
        if queue.past:
            queue.scale = PastScale(queue.scale, queue.past.value(), queue.guaranteed)

    def _configure(self, queue: Queue, config: QueueConfig) -> None:
        self._record.queue_configured(self._partition, queue.path, queue.config, config)
        queue.configure(config)
        queue.managed, queue.draining = True, False
        for child in config.children:
            existing = queue.children.get(child.name)
            self._configure(existing or self._attach(Queue(queue, child, managed=True)), child)
        named = {child.name for child in config.children}
        for name, unnamed in queue.children.items():
            if name not in named:
                for below in unnamed.subtree():
                    below.draining = below.managed or not config.is_parent

    def _attach(self, queue: Queue) -> Queue:
        self.by_path[queue.path] = queue
        if queue.parent:
            queue.parent.children[queue.config.name] = queue
        if self._record.is_kept:
            self._record.add(QueueAdded(self._partition, queue.path, queue.managed))
        return queue

    def _find_or_make(self, path: str, *, leaf: bool, attach: bool) -> Queue:
        if queue := self.by_path.get(path):
            return queue
        above, _, name = path.rpartition(".")
        parent = self._find_or_make(above, leaf=False, attach=attach)
        template = _template_for(parent, path, leaf)
        config = QueueConfig(
            name,
            is_parent=not leaf,
            max_resources=template.max_resources,
            guaranteed=template.guaranteed,
            max_applications=template.max_applications,
            settings=dynamic_settings(parent.settings, template),
        )
        queue = Queue(parent, config, managed=False)
        self._over_time.follow(queue, attach=attach)
        self.measure(queue)
        return self._attach(queue) if attach else queue


def _template_for(parent: Queue, path: str, is_leaf: bool) -> Template:
    # A dynamic parent has none of its own, so that a reload reaches the leaves made below it.
    template = next(each for each in parent.path_up if each.managed).config.template
    return template if template and is_leaf and path != RECOVERY_QUEUE else Template()


def accounts_for(app: ApplicationSpec, leaf: Queue, *, attach: bool = True) -> tuple[str, tuple[Limit, ...]]:
    """The group that an application is charged to, and every limit that counts its usage."""
    group = next(_limited_groups(app, leaf), "")
    accounts = []
    for queue in leaf.path_up:
        accounts.append(queue.limit)
        entries = queue.config.limits
        by_user = [each for each in entries if app.user in each.users]
        by_user += [each for each in entries if "*" in each.users]
        if by_user:
            accounts.append(_named_limit(queue, "user", app.user, by_user[0], attach))
        if by_group := [each for each in entries if group in each.groups]:
            accounts.append(_named_limit(queue, "group", group, by_group[0], attach))
    return group, tuple(accounts)


def _limited_groups(app: ApplicationSpec, leaf: Queue) -> Iterator[str]:
    for queue in leaf.path_up:
        names = [name for entry in queue.config.limits for name in entry.groups]
        yield from (name for name in names if name in app.groups)
        if "*" in names:
            yield "*"


def _named_limit(queue: Queue, kind: LimitKind, name: str, entry: LimitConfig, attach: bool) -> Limit:
    limit = queue.named_limits.get((kind, name))
    if limit is None or attach:
        limit = limit or Limit(kind, queue, name)
        limit.max, limit.max_apps = entry.max_resources, entry.max_applications
    if attach:
        queue.named_limits[kind, name] = limit
    return limit
