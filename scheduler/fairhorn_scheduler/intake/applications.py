"""Applications are placed in a queue, or rejected; and removed."""

from dataclasses import replace
from math import inf, nextafter

from fairhorn_contract import bounds
from fairhorn_contract.units import format_resources

from ..app_tags import AppTags, read_app_tags
from ..config.names import is_user_name
from ..messages import ApplicationSpec, AppState, Rejected
from ..placement import RECOVERY_QUEUE, place
from ..record import ApplicationAdded, ApplicationRejected
from ..state.application import Application, EndedApplication, Gang
from ..state.partition import Partition
from ..state.queue import Queue
from ..state.queue_tree import accounts_for
from ..state.resources import amounts_of, excess
from .reload import recharge

_DEFAULT_PLACEHOLDER_TIMEOUT = 15 * 60.0


def add(partition: Partition, spec: ApplicationSpec) -> None:
    now = partition.clock.now
    partition.version += 1
    try:
        spec, tags, preview = vet(partition, spec)
    except Rejected as rejection:
        brief = ApplicationSpec(spec.id[: bounds.MAX_NAME_CHARACTERS], user=spec.user[:256])
        log = ((now, AppState.REJECTED),)
        partition.rejected.append(
            EndedApplication(brief, "", AppState.REJECTED, now, None, now, log, rejection=str(rejection))
        )
        if partition.record.is_kept:
            named = spec.queue.lower() if spec.queue.lower() in partition.queues.by_path else ""
            partition.record.add(
                ApplicationRejected(partition.name, brief.id, named, brief.user, str(rejection))
            )
        raise
    queue = partition.queues.leaf_for(preview.path)
    old_config = queue.config
    if apply_quota_tags(queue, tags):
        partition.record.queue_configured(partition.name, queue.path, old_config, queue.config)
        partition.queues.measure(queue)
        if queue.apps:
            recharge(partition, list(queue.apps.values()))
            partition.invalidate_shares()
    # Applications that arrive together are still ordered as they came.
    partition.last_submission = max(now, nextafter(partition.last_submission, inf))
    app = Application(spec, queue, partition.last_submission)
    app.gang = _gang(spec, tags, now)
    app.charged_group, accounts = accounts_for(spec, queue)
    partition.ledger.set_accounts(app, accounts)
    partition.apps[spec.id] = queue.apps[spec.id] = app
    if partition.record.is_kept:
        partition.record.add(ApplicationAdded(partition.name, spec.id, queue.path, spec))


def remove(partition: Partition, application_id: str) -> None:
    app = partition.apps.get(application_id)
    if app is None:
        return
    partition.retire(app)
    for ask in list(app.asks.values()):
        partition.stop(ask, "its application was removed")
    partition.close_books(app)


def vet(partition: Partition, spec: ApplicationSpec) -> tuple[ApplicationSpec, AppTags, Queue]:
    """Every check, with no change made. A queue that does not exist yet is not part of the tree."""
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
        path = place(partition.config.placement_rules, spec, partition.queues.by_path.get, forced=tags.forced)
        queue = partition.queues.leaf_for(path, attach=False)
        if any(spec.placeholder_total.values()):
            _check_placeholders(spec, tags, queue)
    except ValueError as error:
        raise Rejected(f"application {spec.id!r}: {error}") from None
    return spec, tags, queue


def apply_quota_tags(queue: Queue, tags: AppTags) -> bool:
    """Returns whether the queue changed. The latest application's tags win."""
    if not _takes_quota_tags(queue):
        return False
    config = queue.config
    if tags.quota or tags.guaranteed:
        config = replace(config, max_resources=tags.quota or {}, guaranteed=tags.guaranteed or {})
    if tags.max_applications:
        config = replace(config, max_applications=tags.max_applications)
    changed = config != queue.config
    queue.configure(config)
    return changed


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
        most = queue.limit.max
        if queue is leaf and _takes_quota_tags(leaf) and (tags.quota or tags.guaranteed):
            most = tags.quota or {}
        if over := excess(most, spec.placeholder_total.items()):
            needed = format_resources({name: spec.placeholder_total[name] for name in over})
            allowed = format_resources({name: most[name] for name in over})
            raise ValueError(f"its gang needs {needed} and queue {queue.path} allows only {allowed}")


def _gang(spec: ApplicationSpec, tags: AppTags, now: float) -> Gang | None:
    if tags.gang_min:
        return Gang(size=tags.gang_min)
    if total := amounts_of(spec.placeholder_total):
        return Gang(total=total, timeout=placeholder_timeout(spec, now - (tags.created_at or now)))
    return None


def placeholder_timeout(spec: ApplicationSpec, age: float = 0.0) -> float:
    timeout = spec.placeholder_timeout if spec.placeholder_timeout > 0 else _DEFAULT_PLACEHOLDER_TIMEOUT
    return max(0.001, timeout - max(0.0, age))
