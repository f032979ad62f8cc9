"""Follows claims, and keeps the asks and allocations of their pods in step with them."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.cluster import Cache, key_of
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices import classes, objects
from fairhorn_shims.kube.devices.asks import DeviceAsks, Needs
from fairhorn_shims.kube.devices.claims import MOST_CONSUMERS, ClaimRecord, Claims
from fairhorn_shims.kube.devices.holders import Holders
from fairhorn_shims.kube.devices.kinds import NotSurveyed
from fairhorn_shims.kube.devices.objects import DeviceId, ResourceClaim
from fairhorn_shims.kube.devices.pacing import paced
from fairhorn_shims.kube.devices.reservations import Reservations
from fairhorn_shims.kube.devices.supply import Supply
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import PodRecord, Waiting
from fairhorn_shims.kube.translate.hold import ERROR, SILENT, UNSCHEDULABLE, Held, unsupported
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kubeapi import Informer

_COALESCE_SECONDS = 0.1
# All pods wait this long for the fence, so that those with claims keep their place in line.
_PATIENCE_SECONDS = 2.0


class _Standing(NamedTuple):
    """All of a claim that its pods' asks and the nodes' inventories depend on."""

    devices: list[tuple[str, DeviceId, str]] | None
    home: str
    shared: bool
    usable: bool
    owner: str


class Devices(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        self._context, self._pods = context, mirror.pods
        self._stored = Cache(context.api, objects.CLAIMS, ResourceClaim, optional=True)
        self._claims = claims = Claims()
        self._supply = Supply(context, mirror, claims, self._expressions_in_use)
        needed: list[Informer[Any]] = [self._stored.informer, *self._supply.needed]
        self._unlisted = {each.resource.plural for each in needed}
        self._rights_changed = False
        for each in needed:
            each.on_installed = partial(self._note_listed, each)
        catalog, demands = self._supply.catalog, self._supply.demands
        self._asks = DeviceAsks(catalog, claims, demands)
        self._holders = Holders(context, mirror, claims, catalog.classes)
        self._reservations = Reservations(context, mirror, catalog, claims, demands, self._claim_changed)
        self._standings: dict[ClaimRecord, _Standing] = {}
        self._waiting: dict[PodRecord, Needs | None] = {}  # None while it is held
        self._listed, self._fenced, self._started = asyncio.Event(), asyncio.Event(), asyncio.Event()
        mirror.pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in (self._stored, *self._supply.caches):
                tasks.create_task(cache.informer.run())
            tasks.create_task(self._reservations.run())
            tasks.create_task(self._fence())
            await self._started.wait()
            while True:
                await self._supply.due.wait()
                await self._refresh()
                await asyncio.sleep(_COALESCE_SECONDS)

    async def synced(self) -> None:
        for cache in (self._stored, *self._supply.caches):
            await cache.informer.synced.wait()
        self._stored.follow(self._claim_watched)
        self._listed.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._fenced.wait(), _PATIENCE_SECONDS)
        await self._refresh()
        self._started.set()

    async def _fence(self) -> None:
        await self._listed.wait()
        if not self._context.options.observe:
            await self._reservations.fence(self._not_others())
        self._fenced.set()
        await self._ask_anew()

    async def _ask_anew(self) -> None:
        async for record in paced(self._waiting):
            self._pods.reconcile(record)

    async def _refresh(self) -> None:
        change = await self._supply.refresh()
        if change.resources:
            async for claim in paced(each for each in self._claims.by_key.values() if each.taken):
                self._holders.update(claim)
                self._pods.reconcile_all(user for user in self._claims.users(claim.key) if user.node)
        if change.matches or self._rights_changed:
            self._rights_changed = False
            await self._ask_anew()

    def _note_listed(self, informer: Informer[Any]) -> None:
        if informer.installed == (informer.resource.plural in self._unlisted):
            self._unlisted ^= {informer.resource.plural}
            self._rights_changed = True
            self._supply.due.set()

    def _check_listed(self) -> None:
        """Raises Held, since what cannot be listed may have been given to others or taken away."""
        if self._unlisted:
            raise Held(
                f"spec.resourceClaims needs resource.k8s.io/v1, whose {min(self._unlisted)} cannot be listed",
                "That takes Kubernetes 1.34, and the role from this release's chart.",
                reason=ERROR,
            )

    def node_for(self, name: str, view: NodeView) -> NodeView:
        return self._supply.node_for(name, view)

    # Pods.

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        pod = record.pod
        if pod.status.extended_resource_claim_status and not record.node:
            raise unsupported("status.extendedResourceClaimStatus", "an extended resource backed by a claim")
        if not pod.spec.resource_claims:
            return allocation
        self._claims.index(record, current=True)
        if record.node:
            return self._asks.placed(record, allocation)
        self._waiting[record] = None
        self._check_listed()
        if not self._fenced.is_set():
            raise Held(
                "no device is given while the last leader's writes to resourceclaims may yet land",
                "That takes at most 70 seconds.",
                reason=ERROR,
            )
        if allocation.task_group:
            raise Held(
                "spec.resourceClaims in a task group is not supported, as placeholders keep no devices",
                "Make the gang with a PodGroup.",
            )
        try:
            needs = self._asks.needs(record)
        except NotSurveyed:
            self._supply.due.set()
            raise Held("its selectors are being evaluated", reason=SILENT) from None
        self._supply.send_attributes({tie.attribute for claim in needs.claims.values() for tie in claim.ties})
        asked = self._asks.pending(needs, allocation)
        self._waiting[record] = needs
        return asked

    def take(self, record: PodRecord, tags: Mapping[str, str]) -> None:
        """A pod has just been placed, with these tags. Raises Held if it must be placed anew."""
        self._check_listed()
        needs = self._waiting.pop(record, None)
        self._reservations.take(record, list(needs.claims) if needs else [], tags)

    async def advance(self, record: PodRecord) -> bool:
        """True once claims no longer stand in the way of any pod's bind. Raises Held or ApiError."""
        return await self._reservations.advance(record)

    def waiting_for(self, record: PodRecord, asks: admin.WaitingAsks, waiting: Waiting) -> Waiting:
        lacks_nodes = waiting.reason == UNSCHEDULABLE
        needs = self._waiting.get(record)
        for claim in self._claims.used_by(record) if needs else ():
            self._untie(record, claim, lacks_nodes=lacks_nodes)
        note = (needs and needs.note) or self._extended_resource_note(record)
        if not (note and lacks_nodes):
            return waiting
        return replace(waiting, message=f"{waiting.message.rstrip('.')}; {note}")

    def _untie(self, record: PodRecord, claim: ClaimRecord, *, lacks_nodes: bool) -> None:
        """Free a claim that only waiting pods have, if it ties this one to a node or was allocated for it."""
        allocation, users = claim.stored.status.allocation, self._claims.users(claim.key)
        if allocation is None or any(user.node for user in users):
            return
        is_of_no_use = record.uid in claim.consumers or (lacks_nodes and allocation.node_selector)
        if is_of_no_use and claim.consumers <= (waiting := {user.uid for user in users}):
            self._reservations.give_back(claim, waiting)
            self._claim_changed(claim)

    def _extended_resource_note(self, record: PodRecord) -> str:
        offered = {each.spec.extended_resource_name for each in self._supply.catalog.classes.values()}
        for name in record.allocation.resources if record.allocation else ():
            if name in offered or name.startswith(classes.RESOURCE_PREFIX):
                return (
                    f"{name} counts only where a node's allocatable has it, since Fairhorn makes no claim "
                    "for a class's extendedResourceName"
                )
        return ""

    def _reconciled(self, record: PodRecord) -> None:
        if not record.pod.spec.resource_claims:
            return
        is_current, before = self._pods.is_current(record), self._claims.used_by(record)
        self._claims.index(record, current=is_current)
        if not is_current or record.bound:
            self._waiting.pop(record, None)
        self._reservations.pod_reconciled(record)
        for claim in dict.fromkeys((*before, *self._claims.used_by(record))):
            self._claim_changed(claim, record)

    def _expressions_in_use(self) -> set[str]:
        specs = (
            claim.stored.spec.devices for record in self._waiting for claim in self._claims.used_by(record)
        )
        options = (option for spec in specs for request in spec.requests for _, option in request.options())
        return {each.cel.expression for option in options for each in option.selectors if each.cel}

    # Claims.

    def _claim_watched(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new is not None:
            self._claim_changed(self._claims.watched(new))
        elif old is not None:
            self._claim_changed(self._claims.remove(key_of(old.metadata)))

    def _claim_changed(self, claim: ClaimRecord, up_to_date: PodRecord | None = None) -> None:
        before = self._standings.pop(claim, None)
        now = None if claim.gone else self._standings.setdefault(claim, self._standing(claim))
        if before != now:
            for standing in filter(None, (before, now)):
                for _, id, _ in standing.devices or ():
                    self._supply.holder_changed(id, standing.home)
            for user in self._claims.users(claim.key):
                if claim.assumed and not user.node:
                    # It may be of the same gang and placed already, which asking again would undo.
                    asyncio.get_running_loop().call_later(_COALESCE_SECONDS, self._pods.reconcile, user)
                elif user is not up_to_date:
                    self._pods.reconcile(user)
        self._holders.update(claim)

    def _standing(self, claim: ClaimRecord) -> _Standing:
        meta, allocation = claim.stored.metadata, claim.allocation
        is_full = len(claim.stored.status.reserved_for) >= MOST_CONSUMERS
        return _Standing(
            allocation.identity if allocation else None,
            self._claims.home(claim),
            self._asks.is_shared(claim),
            not (meta.deletion_timestamp or claim.leaving or is_full),
            meta.controller.uid if meta.controller else "",
        )

    def _not_others(self) -> list[ClaimRecord]:
        """The claims that no waiting pod of another scheduler names."""
        names = self._context.options.names
        theirs = {
            f"{pod.metadata.namespace}/{each.resource_claim_name}"
            for pod in self._context.cluster.pods.by_name.values()
            if pod.spec.scheduler_name not in names and not pod.spec.node_name
            for each in (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)
        }
        return [claim for key, claim in self._claims.by_key.items() if key not in theirs]
