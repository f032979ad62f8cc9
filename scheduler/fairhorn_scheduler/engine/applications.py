"""Applications are placed in a queue, or rejected."""

from __future__ import annotations

from math import inf, nextafter

from msgspec.structs import replace

from fairhorn_contract import bounds

from ..books.partition import Partition
from ..books.queue_tree import accounts_for
from ..books.vetting import vet, with_quota_tags
from ..config.app_tags import AppTags
from ..messages import ApplicationSpec, AppState, Rejected
from ..model.application import Application, EndedApplication
from ..model.queue import Queue
from ..record import ApplicationAdded, ApplicationRejected
from .commit import Committer
from .reload import recharge


def add(commit: Committer, spec: ApplicationSpec) -> None:
    partition = commit.partition
    partition.version += 1
    try:
        spec, tags, preview = vet(partition, spec)
    except Rejected as rejection:
        _keep_rejection(partition, spec, str(rejection))
        raise
    queue = leaf_with_quota(commit, preview.path, tags)
    # Applications that arrive together are still ordered as they came.
    partition.last_submission = max(partition.clock.now, nextafter(partition.last_submission, inf))
    app = Application(spec, queue, partition.last_submission)
    is_in_force = tags.override.queue in ("", queue.path)
    app.override = tags.override if is_in_force else replace(tags.override, queue="")
    app.on_hold = {} if tags.override.held or queue.paused_by() else None
    app.topology = tags.topology
    app.charged_group, accounts = accounts_for(spec, queue)
    partition.ledger.set_accounts(app, accounts)
    partition.apps[spec.id] = queue.apps[spec.id] = app
    if partition.record.is_kept:
        partition.record.add(ApplicationAdded(partition.name, spec.id, queue.path, spec))
    if tags.gang_min or tags.total or any(spec.placeholder_total.values()):
        commit.declare_gang(app, tags)


def leaf_with_quota(commit: Committer, path: str, tags: AppTags) -> Queue:
    """Made if it is missing. One that is not configured takes the limits in an application's tags."""
    partition = commit.partition
    queue = partition.queues.leaf_for(path)
    if (config := with_quota_tags(queue, tags)) is not queue.config and config != queue.config:
        partition.record.queue_configured(partition.name, queue.path, queue.config, config)
        queue.configure(config)
        partition.queues.measure(queue)
        if queue.apps:
            recharge(commit, list(queue.apps.values()))
            partition.invalidate_shares()
    return queue


def _keep_rejection(partition: Partition, spec: ApplicationSpec, cause: str) -> None:
    now = partition.clock.now
    brief = ApplicationSpec(spec.id[: bounds.MAX_NAME_CHARACTERS], user=spec.user[:256])
    log = ((now, AppState.REJECTED),)
    partition.rejected.append(
        EndedApplication(brief, "", AppState.REJECTED, now, None, now, log, rejection=cause)
    )
    if partition.record.is_kept:
        named = spec.queue.lower() if spec.queue.lower() in partition.queues.by_path else ""
        partition.record.add(ApplicationRejected(partition.name, brief.id, named, brief.user, cause))
