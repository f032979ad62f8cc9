"""Follows classes, slices and taint rules, and keeps the inventories of the scheduler's nodes in step."""

import asyncio
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

import structlog

from fairhorn_contract.constraints import Match, matches
from fairhorn_contract.tags import NODE_ID
from fairhorn_shims.kube.cluster import Cache
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices import objects
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import Claims
from fairhorn_shims.kube.devices.classes import RESOURCE_ANNOTATION, annotated_resource
from fairhorn_shims.kube.devices.inventory import Inventories
from fairhorn_shims.kube.devices.kinds import Reach
from fairhorn_shims.kube.devices.objects import DeviceClass, DeviceId, ResourceSlice, TaintRule
from fairhorn_shims.kube.devices.pacing import paced
from fairhorn_shims.kube.devices.requests import Demands
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kubeapi import Informer

log = structlog.get_logger()

_SURVEY_SECONDS = 1.0  # for which changed slices and taints wait


class Change(NamedTuple):
    matches: bool  # a request may now match other kinds
    resources: bool  # what is held may now be charged to another resource


class _Sent(NamedTuple):
    for_attributes: Mapping[str, str]
    devices: dict[str, str]


class Supply:
    def __init__(
        self, context: Context, mirror: Mirror, claims: Claims, requested: Callable[[], set[str]]
    ) -> None:
        """`requested` gives the expressions in waiting pods' claims."""
        # Optional, so that an older cluster, or the role of an earlier release, serves all other pods.
        self._classes = Cache(context.api, objects.CLASSES, DeviceClass, optional=True)
        self._slices = Cache(context.api, objects.SLICES, ResourceSlice, optional=True)
        rules = [Cache(context.api, each, TaintRule, optional=True) for each in objects.TAINT_RULES]
        self.caches: list[Cache[Any]] = [self._classes, self._slices, *rules]
        self.needed: list[Informer[Any]] = [self._classes.informer, self._slices.informer]
        self.catalog = Catalog(self._classes.by_name)
        self.demands = Demands(self.catalog)
        self.due = asyncio.Event()
        """Set when `refresh` has work."""
        self._mirror = mirror
        self._requested = requested
        self._inventories = Inventories(self.catalog, claims)
        self._sent: dict[str, _Sent] = {}
        self._stale_nodes: dict[str, None] = {}
        self._stale_matches: set[Match] = set()
        self._classes_changed = False
        self._classes.follow(self._class_changed)
        self._slices.follow(self._slice_changed)
        for cache in rules:
            cache.follow(self._rule_changed)
        mirror.node_listeners.append(self._node_changed)

    def node_for(self, name: str, view: NodeView) -> NodeView:
        if not self._slices.by_name and not self._sent:
            return view
        if name not in self._sent or self._sent[name].for_attributes != view.attributes:
            self._sent[name] = _Sent(view.attributes, self._inventories.of_node(name, view.attributes))
            if self.catalog.kinds.wanted_surveys:
                self.due.set()
        return replace(view, devices=self._sent[name].devices)

    def send_attributes(self, names: Set[str]) -> None:
        """From now on, since a constraint ties devices by them."""
        if not names <= self._inventories.tied:
            self._inventories.tied |= names
            self._outdate_every_node()

    def holder_changed(self, id: DeviceId, home: str) -> None:
        """The scheduler sees to a node's own device that is held from that node. Any other is unlisted."""
        device = self.catalog.devices.get(id)
        if device and not (home and home == device.reach.node):
            self._outdate(device.reach)

    async def refresh(self) -> Change:
        """The only place where the catalog changes."""
        self.due.clear()
        catalog, kinds = self.catalog, self.catalog.kinds
        before = set(kinds.by_name.values()), dict(catalog.faults)
        classes_changed, self._classes_changed = self._classes_changed, False
        while catalog.stale_pools:
            async for pool in paced(catalog.stale_pools):
                for reach in catalog.rebuild(pool):
                    self._outdate(reach)
        if wanted := set(kinds.wanted_surveys):
            for device in await kinds.survey(self._expressions_in_use(), _SURVEY_SECONDS):
                self._outdate(device.reach)
        if kinds.wanted_surveys:
            self.due.set()
        surveyed = not wanted <= kinds.wanted_surveys.keys()
        changed = classes_changed or surveyed or before != (set(kinds.by_name.values()), catalog.faults)
        if changed:
            self.demands.forget()
            if self._inventories.reconsider():
                self._outdate_every_node()
        await self._refresh_nodes()
        return Change(matches=changed, resources=classes_changed)

    async def _refresh_nodes(self) -> None:
        nodes, self._stale_nodes = self._stale_nodes, {}
        wanted, self._stale_matches = self._stale_matches, set()
        async for name, view in paced(self._mirror.nodes.items() if wanted else ()):
            facts = {**view.attributes, NODE_ID: name}
            if any(matches(match, facts) for match in wanted):
                nodes[name] = None
        async for name in paced(nodes):
            self._sent.pop(name, None)
            if name in self._mirror.nodes:
                self._mirror.update_node(name)

    def _expressions_in_use(self) -> set[str]:
        selectors = (each for found in self._classes.by_name.values() for each in found.spec.selectors)
        return self._requested() | {each.cel.expression for each in selectors if each.cel}

    def _node_changed(self, name: str) -> None:
        if name not in self._mirror.nodes:
            self._sent.pop(name, None)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self.catalog.slice_changed(old, new)
        self.due.set()

    def _rule_changed(self, old: TaintRule | None, new: TaintRule | None) -> None:
        self.catalog.rule_changed(old, new)
        self.due.set()

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if new and RESOURCE_ANNOTATION in new.metadata.annotations and not annotated_resource(new):
            complaint = f"ignoring {RESOURCE_ANNOTATION}, which is not a name such as example.com/gpu"
            log.warning(complaint, deviceclass=new.metadata.name)
        if changed := new or old:
            self.catalog.class_changed(changed.metadata.name)
        self.demands.forget()
        self._classes_changed = True
        self.due.set()

    def _outdate(self, reach: Reach) -> None:
        if reach.node:
            self._stale_nodes[reach.node] = None
        else:
            self._stale_matches.add(reach.match)
        self.due.set()

    def _outdate_every_node(self) -> None:
        self._stale_nodes.update(dict.fromkeys(self._sent))
        self.due.set()
