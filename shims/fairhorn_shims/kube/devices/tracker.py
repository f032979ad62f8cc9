"""Follows classes, slices and claims, and keeps the scheduler's nodes and asks in step with them."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import structlog

from fairhorn_contract.constraints import Match, matches
from fairhorn_contract.tags import NODE_ID
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.cluster import Cache, key_of
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices import classes, objects
from fairhorn_shims.kube.devices.asks import DeviceAsks, Needs
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import MOST_CONSUMERS, ClaimRecord, Claims
from fairhorn_shims.kube.devices.holders import Holders
from fairhorn_shims.kube.devices.inventory import Inventories
from fairhorn_shims.kube.devices.kinds import NotSurveyed, Reach
from fairhorn_shims.kube.devices.objects import DeviceClass, DeviceId, ResourceClaim, ResourceSlice
from fairhorn_shims.kube.devices.requests import Demands
from fairhorn_shims.kube.devices.reservations import Reservations
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import PodRecord, Waiting
from fairhorn_shims.kube.translate.hold import ERROR, SILENT, UNSCHEDULABLE, Held, unsupported
from fairhorn_shims.kube.translate.nodes import NodeView

log = structlog.get_logger()

_COALESCE_SECONDS = 0.1
_SECONDS_BETWEEN_YIELDS = 0.02


class _Standing(NamedTuple):
    """All of a claim that its pods' asks and the nodes' inventories depend on."""

    devices: list[tuple[str, DeviceId, str]] | None
    home: str
    shared: bool
    usable: bool
    owner: str


class Devices(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        api = context.api
        self._context, self._mirror, self._pods = context, mirror, mirror.pods
        # Optional, so that an older cluster, or the role of an earlier release, serves all other pods.
        self._classes = Cache(api, objects.CLASSES, DeviceClass, optional=True)
        self._slices = Cache(api, objects.SLICES, ResourceSlice, optional=True)
        self._stored = Cache(api, objects.CLAIMS, ResourceClaim, optional=True)
        self._rules = [Cache(api, each, objects.TaintRule, optional=True) for each in objects.TAINT_RULES]
        self._needed: list[Cache[Any]] = [self._classes, self._slices, self._stored]
        self._catalog, self._claims = Catalog(self._classes.by_name), Claims()
        self._demands = Demands(self._catalog)
        self._inventories = Inventories(self._catalog, self._claims)
        self._asks = DeviceAsks(self._catalog, self._claims, self._demands)
        self._holders = Holders(context, mirror, self._claims, self._classes.by_name)
        self._reservations = Reservations(
            context, mirror, self._catalog, self._claims, self._demands, self._claim_changed
        )
        self._standings: dict[ClaimRecord, _Standing] = {}
        self._waiting: dict[PodRecord, Needs | None] = {}  # None while it is held
        # By node: the labels and the inventory that was made for them.
        self._sent: dict[str, tuple[Mapping[str, str], dict[str, str]]] = {}
        # What `_refresh` has yet to do.
        self._due = asyncio.Event()
        self._stale_nodes: dict[str, None] = {}
        self._stale_matches: set[Match] = set()
        self._stale_pods: dict[PodRecord, None] = {}
        self._classes_changed = False
        self._ready = asyncio.Event()
        mirror.pods.listeners.append(self._reconciled)
        mirror.node_listeners.append(self._node_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in (*self._needed, *self._rules):
                tasks.create_task(cache.informer.run())
            tasks.create_task(self._reservations.run())
            await self._ready.wait()
            while True:
                await self._due.wait()
                self._due.clear()
                await self._refresh()
                await asyncio.sleep(_COALESCE_SECONDS)

    async def synced(self) -> None:
        for cache in (*self._needed, *self._rules):
            await cache.informer.synced.wait()
        self._classes.follow(self._class_changed)
        self._slices.follow(self._slice_changed)
        self._stored.follow(self._claim_watched)
        for rules in self._rules:
            rules.follow(self._rule_changed)
        if not self._context.options.observe:
            await self._reservations.fence(self._not_others())
        await self._refresh()
        self._ready.set()

    # Nodes.

    def node_for(self, name: str, view: NodeView) -> NodeView:
        if not self._slices.by_name and not self._sent:
            return view
        if name not in self._sent or self._sent[name][0] != view.attributes:
            self._sent[name] = view.attributes, self._inventories.of_node(name, view.attributes)
            if self._catalog.kinds.wanted_surveys:
                self._due.set()
        return replace(view, devices=self._sent[name][1])

    def _node_changed(self, name: str) -> None:
        if name not in self._mirror.nodes:
            self._sent.pop(name, None)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self._catalog.slice_changed(old, new)
        self._due.set()

    def _rule_changed(self, _old: object, _new: object) -> None:
        self._catalog.set_rules([rule.spec for rules in self._rules for rule in rules.by_name.values()])
        self._due.set()

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if (
            new
            and classes.RESOURCE_ANNOTATION in new.metadata.annotations
            and not classes.annotated_resource(new)
        ):
            log.warning(
                f"ignoring {classes.RESOURCE_ANNOTATION}: it is not a name such as example.com/gpu",
                deviceclass=new.metadata.name,
            )
        if changed := new or old:
            self._catalog.class_changed(changed.metadata.name)
        self._demands.forget()
        self._classes_changed = True
        self._due.set()

    def _outdate(self, reach: Reach) -> None:
        if reach.node:
            self._stale_nodes[reach.node] = None
        else:
            self._stale_matches.add(reach.match)
        self._due.set()

    def _outdate_every_node(self) -> None:
        self._stale_nodes.update(dict.fromkeys(self._sent))
        self._due.set()

    async def _refresh(self) -> None:
        """The only place where the catalog changes. It pauses often: a change can touch every node."""
        catalog, breath = self._catalog, _Breath()
        before = set(catalog.kinds.by_name.values()), dict(catalog.faults)
        classes_changed, self._classes_changed = self._classes_changed, False
        while catalog.stale_pools:
            for reach in catalog.rebuild(next(iter(catalog.stale_pools))):
                self._outdate(reach)
            await breath.take()
        surveyed = bool(catalog.kinds.wanted_surveys)
        while catalog.kinds.wanted_surveys:
            for device in await catalog.kinds.survey(self._expressions_in_use()):
                self._outdate(device.reach)
            await breath.take()
        if classes_changed or surveyed or before != (set(catalog.kinds.by_name.values()), catalog.faults):
            self._demands.forget()
            if self._inventories.reconsider():
                self._outdate_every_node()
            self._stale_pods.update(dict.fromkeys(self._waiting))
        if classes_changed:  # what is held may now be charged to another resource
            for claim in list(self._claims.by_key.values()):
                if claim.taken:
                    self._holders.update(claim)
                    self._stale_pods.update(dict.fromkeys(self._claims.users(claim.key)))
                    await breath.take()
        await self._refresh_nodes(breath)
        pods, self._stale_pods = self._stale_pods, {}
        for record in pods:
            self._pods.reconcile(record)
            await breath.take()

    async def _refresh_nodes(self, breath: "_Breath") -> None:
        nodes, self._stale_nodes = self._stale_nodes, {}
        wanted, self._stale_matches = self._stale_matches, set()
        for name, view in list(self._mirror.nodes.items()) if wanted else ():
            facts = {**view.attributes, NODE_ID: name}
            if any(matches(match, facts) for match in wanted):
                nodes[name] = None
            await breath.take()
        for name in nodes:
            self._sent.pop(name, None)
            if name in self._mirror.nodes:
                self._mirror.update_node(name)
            await breath.take()

    def _expressions_in_use(self) -> set[str]:
        claims = (claim for record in self._waiting for claim in self._claims.used_by(record))
        requests = (request for claim in claims for request in claim.stored.spec.devices.requests)
        selectors = [
            each for request in requests for _, option in request.options() for each in option.selectors
        ]
        selectors += (each for found in self._classes.by_name.values() for each in found.spec.selectors)
        return {each.cel.expression for each in selectors if each.cel}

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
        if missing := [each.informer.resource.plural for each in self._needed if not each.informer.installed]:
            raise Held(
                f"spec.resourceClaims needs resource.k8s.io/v1, whose {missing[0]} cannot be listed",
                "That takes Kubernetes 1.34, and the role from this release's chart.",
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
            self._due.set()
            raise Held("its selectors are being evaluated", reason=SILENT) from None
        if (
            tied := {tie.attribute for claim in needs.claims.values() for tie in claim.ties}
            - self._inventories.tied
        ):
            self._inventories.tied |= tied
            self._outdate_every_node()
        asked = self._asks.pending(needs, allocation)
        self._waiting[record] = needs
        return asked

    def take(self, record: PodRecord, tags: Mapping[str, str]) -> None:
        """A pod has just been placed, with these tags. Raises Held if it must be placed anew."""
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
        return (
            replace(waiting, message=f"{waiting.message.rstrip('.')}; {note}")
            if note and lacks_nodes
            else waiting
        )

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
        offered = {each.spec.extended_resource_name for each in self._classes.by_name.values()}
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

    def _look_again(self, record: PodRecord) -> None:
        self._stale_pods[record] = None
        self._due.set()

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
                    if (
                        device := self._catalog.devices.get(id)
                    ) and not standing.home == device.reach.node != "":
                        self._outdate(device.reach)
            for user in self._claims.users(claim.key):
                if claim.assumed and not user.node:
                    # It may be of the same gang and placed already, which asking again would undo.
                    asyncio.get_running_loop().call_later(_COALESCE_SECONDS, self._look_again, user)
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


class _Breath:
    """Lets the event loop run now and then."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    async def take(self) -> None:
        if time.monotonic() - self._last > _SECONDS_BETWEEN_YIELDS:
            await asyncio.sleep(0)
            self._last = time.monotonic()
