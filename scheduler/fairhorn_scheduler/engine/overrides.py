"""An operator holds an application, sets its priority, or moves it to another queue."""

from __future__ import annotations

from math import inf

from msgspec.structs import replace

from fairhorn_contract.overrides import Override
from fairhorn_contract.text import quote

from ..books.vetting import vet_move
from ..config.app_tags import read_app_tags
from ..messages import Rejected
from ..model.application import Application
from ..model.queue import Queue
from ..model.terms import Terms
from ..record import ApplicationMoved
from .applications import leaf_with_quota
from .commit import Committer
from .reload import recharge


def override(commit: Committer, application_id: str, wanted: Override) -> Override:
    partition = commit.partition
    if (app := partition.apps.get(application_id)) is None:
        raise Rejected(f"partition {partition.name!r} has no live application {quote(application_id)}")
    old, path = app.override, app.queue.path
    if wanted.queue != old.queue:
        path, is_by_rules = vet_move(partition, app, wanted.queue)
        wanted = replace(wanted, queue="" if is_by_rules else path)
    app.override = wanted
    if wanted.priority != old.priority or path != app.queue.path:
        app.pauses_reserving = False  # those who kept taking its room may no longer have the right
    if path != app.queue.path:
        _move(commit, app, leaf_with_quota(commit, path, read_app_tags(app.id, app.spec.tags)))
    if wanted.priority != old.priority:
        _follow_priority(commit, app)
    commit.set_held(app, wanted.held or app.queue.paused_by() is not None)
    partition.version += 1
    return wanted


def _move(commit: Committer, app: Application, queue: Queue) -> None:
    partition, old = commit.partition, app.queue
    commit.bring_order_up_to_date()  # with what it has released in the old queue
    commit.set_held(app, True)
    for limit in app.accounts:
        partition.changes.limit_changed(limit)
    queue.apps[app.id] = old.apps.pop(app.id)
    app.enter(queue)
    recharge(commit, [app])
    if old.settings.runtime != queue.settings.runtime:
        moved: dict[Terms, Terms] = {}
        for ask in app.asks.values():
            if ask.terms not in moved:
                moved[ask.terms] = ask.terms.as_declared().in_queue(queue.settings)
            commit.restate(ask, moved[ask.terms], app.asks)
    if partition.record.is_kept:
        partition.record.add(ApplicationMoved(partition.name, app.id, queue.path, old.path))
    partition.queues.prune(old)


def _follow_priority(commit: Committer, app: Application) -> None:
    """Its reservations stay, so a job that is raised does not lose the room that it has collected."""
    app.lowest_priority = min((ask.priority for ask in app.asks.values()), default=inf)
    commit.line.follow_priority(app)
    recharge(commit, [app])
    if app.gang:
        commit.partition.changes.gang_changed(app)
