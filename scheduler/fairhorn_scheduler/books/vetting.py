"""The checks that an application must pass. They change nothing, so a dry run makes them too."""

from contextlib import suppress
from dataclasses import replace

from fairhorn_contract import bounds
from fairhorn_contract.tags import MIN_RESOURCES
from fairhorn_contract.units import format_resources

from ..config import QueueConfig
from ..config.app_tags import AppTags, read_app_tags
from ..config.names import is_user_name
from ..config.placement import RECOVERY_QUEUE, chosen_leaf, full_path, place
from ..messages import ApplicationSpec, AppState, Rejected
from ..model.application import Application
from ..model.queue import Queue
from ..model.resources import excess
from .partition import Partition
from .queue_tree import accounts_for


def vet(partition: Partition, spec: ApplicationSpec) -> tuple[ApplicationSpec, AppTags, Queue]:
    """A queue that does not exist yet is not part of the tree."""
    if not 0 < len(spec.id) <= bounds.MAX_NAME_CHARACTERS:
        raise Rejected(bounds.name_fault("an application", spec.id))
    try:
        bounds.check_tags(spec.tags)
        bounds.check_resources(spec.placeholder_total)
        tags = read_app_tags(spec.id, spec.tags)
        spec = _with_identity(spec, tags.forced)
        if spec.id in partition.apps:
            raise ValueError(f"partition {partition.name!r} already has a live application with that ID")
        if len(partition.apps) >= bounds.MAX_APPLICATIONS:
            raise ValueError(f"the partition has {bounds.MAX_APPLICATIONS} applications, which is the limit")
        queue = partition.queues.leaf_for(_path_for(partition, spec, tags), attach=False)
        if any(spec.placeholder_total.values()):
            if tags.total:
                raise ValueError(f"it has placeholders and the tag {MIN_RESOURCES}; use one of them")
            _check_placeholders(spec, tags, queue)
    except ValueError as error:
        raise Rejected(f"application {spec.id!r}: {error}") from None
    return spec, tags, queue


def vet_move(partition: Partition, app: Application, name: str) -> tuple[str, bool]:
    """The named queue's path, and whether the placement rules choose it too. No name leaves it to them."""
    spec, find, by_rules = app.spec, partition.queues.by_path.get, ""
    with suppress(Rejected):
        by_rules = place(partition.config.placement_rules, spec, find, forced=False)
    path = full_path(name) if name else by_rules or app.queue.path
    try:
        if path not in (by_rules, app.queue.path):
            chosen_leaf(path, spec, find)
        if path != app.queue.path:
            _check_move(app, partition.queues.leaf_for(path, attach=False))
    except (ValueError, Rejected) as error:
        raise Rejected(f"application {app.id!r} cannot be moved: {error}") from None
    return path, path == by_rules


def with_quota_tags(queue: Queue, tags: AppTags) -> QueueConfig:
    """The queue's configuration once it has this application. The latest application's tags win."""
    config = queue.config
    if _takes_quota_tags(queue) and (tags.quota or tags.guaranteed):
        config = replace(config, max_resources=tags.quota or {}, guaranteed=tags.guaranteed or {})
    if _takes_quota_tags(queue) and tags.max_applications:
        config = replace(config, max_applications=tags.max_applications)
    return config


def _path_for(partition: Partition, spec: ApplicationSpec, tags: AppTags) -> str:
    find = partition.queues.by_path.get
    if tags.override.queue:
        with suppress(ValueError):  # it has gone, or shut this user out, since the move
            return chosen_leaf(tags.override.queue, spec, find)
    return place(partition.config.placement_rules, spec, find, forced=tags.forced)


def _check_move(app: Application, leaf: Queue) -> None:
    if app.placed:
        raise ValueError(f"it has {app.placed} allocation{'s' * (app.placed > 1)} in {app.queue.path}")
    if any(app.spec.placeholder_total.values()):
        _check_placeholders(app.spec, read_app_tags(app.id, app.spec.tags), leaf)
    for ask in app.asks.values():
        if ask.terms.runtime > leaf.settings.max_runtime:
            ask.terms.as_declared().check_runtime(ask.key, leaf.path, leaf.settings)
    if app.has_slot and app.state is AppState.RUNNING:  # all of it was evicted, say, and it keeps its slot
        for limit in accounts_for(app.spec, leaf, attach=False)[1]:
            if limit not in app.accounts and not limit.has_slot():
                raise ValueError(f"it counts as running, and {limit} is at its maxapplications")


def _takes_quota_tags(queue: Queue) -> bool:
    return not queue.managed and queue.path != RECOVERY_QUEUE


def _with_identity(spec: ApplicationSpec, forced: bool) -> ApplicationSpec:
    if not spec.user:
        if not forced:
            raise ValueError("it names no user")
        return replace(spec, user="nobody", groups=("nogroup",))
    if len(spec.user) > bounds.MAX_NAME_CHARACTERS or (spec.groups and not is_user_name(spec.user)):
        raise ValueError(f"{spec.user[:64]!r} is not a valid user name")
    return spec if spec.groups else replace(spec, groups=(spec.user,))


def _check_placeholders(spec: ApplicationSpec, tags: AppTags, leaf: Queue) -> None:
    if tags.gang_min:
        raise ValueError("it has both placeholderAsk and the tag fairhorn/gang-min; use one of them")
    if leaf.settings.sort_policy != "fifo":
        raise ValueError(f"placeholders need a fifo queue, and {leaf.path} is sorted fair")
    for queue in leaf.path_up:
        most = with_quota_tags(leaf, tags).max_resources if queue is leaf else queue.limit.max
        if over := excess(most, spec.placeholder_total.items()):
            needed = format_resources({name: spec.placeholder_total[name] for name in over})
            allowed = format_resources({name: most[name] for name in over})
            raise ValueError(f"its gang needs {needed} and queue {queue.path} allows only {allowed}")
