"""A new configuration takes effect. Nothing that runs is moved or lost."""

from __future__ import annotations

from ..books.node_index import NodeIndex
from ..books.queue_tree import accounts_for
from ..config import PartitionConfig
from ..model.application import Application
from ..model.reservation import Holding, Standing
from .commit import Committer
from .nodes import equip


def reconfigure(commit: Committer, config: PartitionConfig) -> None:
    partition = commit.partition
    old, partition.config = partition.config, config
    partition.queues.configure(config.root)
    partition.over_time.recount_promises()
    partition.invalidate_shares()
    commit.bring_order_up_to_date()
    if (old.node_sort, old.resource_weights) != (config.node_sort, config.resource_weights):
        partition.index = NodeIndex(config, partition.attributes, partition.bookings, partition.meter)
        for node in partition.nodes.values():
            node.block = None
            partition.index.add(node)
    for node in partition.nodes.values() if old.model_attributes != config.model_attributes else ():
        equip(commit, node)
    for queue in partition.queues.by_path.values():
        is_paused = queue.paused_by() is not None
        for app in queue.apps.values():
            commit.set_held(app, is_paused or app.override.held)
    recharge(commit, list(partition.apps.values()))
    for hook in commit.hooks.reconfigured:
        hook()


def recharge(commit: Committer, apps: list[Application]) -> None:
    """Bring applications, and the room held for them, under the limits as they now are."""
    partition, ledger = commit.partition, commit.partition.ledger
    holdings = {held: held.holding for app in apps for held in app.reservations}
    for reservation in holdings:
        ledger.hold(reservation, Holding())
    for app in apps:
        app.charged_group, accounts = accounts_for(app.spec, app.queue)
        ledger.set_accounts(app, accounts)
        partition.stale_lanes[app] = None
        for limit in accounts:
            partition.changes.limit_changed(limit)
    for reservation, holding in holdings.items():
        reservation.standing, is_intact = Standing.of(reservation.asks), reservation.is_intact
        kept = tuple(
            limit for limit in reservation.app.limits if holding.assignments or limit in holding.limits
        )
        commit.move(reservation, holding._replace(limits=kept))
        reservation.is_intact = is_intact
    partition.version += 1
    partition.outlook_version += 1
