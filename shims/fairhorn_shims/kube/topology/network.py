"""The cluster's levels, from wherever they are described, and the tags that a pod's wishes come to."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from fairhorn_contract.bounds import MAX_ASKS
from fairhorn_contract.tags import PARTS, RANK
from fairhorn_contract.text import quote
from fairhorn_contract.topology import Part, encode_parts, parse_parts
from fairhorn_shims.kube import objects
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import App
from fairhorn_shims.kube.topology import hyper_nodes
from fairhorn_shims.kube.topology.hyper_nodes import HYPER_NODES, HyperNode, Tiers
from fairhorn_shims.kube.topology.levels import levels_for
from fairhorn_shims.kube.topology.wishes import NetworkTopology, Wish
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import attribute
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kubeapi import Informer, KubeObject, Resource, WorkQueue

_KAI_TOPOLOGIES = Resource("kai.scheduler", "v1alpha1", "topologies", "Topology")
_KUEUE_TOPOLOGIES = Resource("kueue.x-k8s.io", "v1beta2", "topologies", "Topology")
_FIRST_LIST_SECONDS = 20.0
_COALESCE_SECONDS = 0.2
_NODES_BETWEEN_YIELDS = 100


class _Level(objects.Part, frozen=True):
    node_label: str = ""


class _Spec(objects.Part, frozen=True):
    levels: tuple[_Level, ...] = ()


class _Topology(KubeObject):
    spec: _Spec = _Spec()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(level.node_label for level in self.spec.levels))


class Network(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        self._context, self._mirror = context, mirror
        self._kai_trees = Informer(context.api, _KAI_TOPOLOGIES, _Topology, self._changed, optional=True)
        self._kueue_trees = Informer(context.api, _KUEUE_TOPOLOGIES, _Topology, self._changed, optional=True)
        self._hyper_nodes = Informer(context.api, HYPER_NODES, HyperNode, self._changed, optional=True)
        self._informers = self._kai_trees, self._kueue_trees, self._hyper_nodes
        self._tiers = Tiers(())
        self._in_use: dict[str, dict[Wish, Part]] = {}  # by application
        self._unresolved: dict[str, App] = {}  # with running members whose level was unknown
        self._updates = WorkQueue[None](self._update, workers=1)
        self._is_started = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())
            await self._updates.run()

    async def synced(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_SECONDS):
                for informer in self._informers:
                    await informer.synced.wait()
        self._tiers, self._is_started = Tiers(self._hyper_nodes.objects.values()), True

    def node_for(self, name: str, view: NodeView) -> NodeView:
        node = self._context.cluster.nodes.by_name.get(name) if self._tiers.tiers else None
        tiers = self._tiers.attributes(name, node.metadata.labels) if node else None
        return replace(view, attributes=view.attributes | tiers) if tiers else view

    def application_ended(self, app: App) -> None:
        self._in_use.pop(app.id, None)
        self._unresolved.pop(app.id, None)

    def tags(self, wishes: Iterable[Wish], rank: int | None, app: App | None) -> dict[str, str]:
        """Raises Held if a required level is unknown."""
        # What all members share goes outside what only some do.
        widest_first = sorted(wishes, key=lambda wish: (wish.is_slice, bool(wish.name)))
        parts = dict.fromkeys(filter(None, (self._part(wish, app) for wish in widest_first)))
        if not parts:
            return {}
        try:
            parse_parts(text := encode_parts(parts))
        except ValueError as error:
            if any(part.required for part in parts):
                raise Held(f"its network topology is refused: {error}", "Ask for fewer levels.") from None
            return {}
        return {PARTS: text} if rank is None else {PARTS: text, RANK: str(rank)}

    def _part(self, wish: Wish, app: App | None) -> Part | None:
        try:
            part = self._by_tiers(wish, wish.tiers) if wish.tiers else self._by_labels(wish)
        except Held:
            if wish.is_hard:
                self._unresolved.update({app.id: app} if app else {})
                raise
            return None
        if app and not app.spec.catch_all:
            part = self._as_for_running_members(part, replace(wish, name="", size=0), app)
        return msgspec.structs.replace(part, name=wish.name[:512], size=min(max(wish.size, 0), MAX_ASKS))

    def _as_for_running_members(self, part: Part, wish: Wish, app: App) -> Part:
        """With other levels than theirs, a replacement would not be bound to their domain."""
        in_use = self._in_use.setdefault(app.id, {})
        if in_use.setdefault(wish, part) != part and not any(each.node for each in app.members.values()):
            in_use[wish] = part
        return in_use[wish]

    def _by_labels(self, wish: Wish) -> Part:
        of_kueue = sorted(self._kueue_trees.objects.values(), key=lambda tree: tree.metadata.name)
        known = [self._context.options.topology_levels, *(tree.labels for tree in of_kueue)]
        if tree := self._kai_trees.get(None, wish.tree):
            known = [tree.labels]
            if wish.required and wish.required not in tree.labels:
                raise Held(
                    f"{wish.field} names {quote(wish.required)}, which is no level of Topology {wish.tree}",
                    "Name the node label of one of its levels.",
                )
        elif wish.tree and wish.required:
            raise Held(
                f"its Topology {quote(wish.tree)} (kai.scheduler) has not been found",
                "Create it and let the scheduler list topologies, or remove the annotation that names it.",
            )
        levels = levels_for(wish.required, wish.preferred, known)
        return Part(tuple(map(attribute, levels)), attribute(wish.required), attribute(wish.preferred))

    def _by_tiers(self, wish: Wish, wanted: NetworkTopology) -> Part:
        tiers = self._tiers
        highest = tiers.highest(wanted) if wanted.is_hard else None
        if not tiers.tiers or (wanted.is_hard and highest is None):
            raise Held(
                f"{wish.field} needs a HyperNode (topology.volcano.sh) of its tier, and none has been found",
                "Create the HyperNodes and let the scheduler list them, or correct the tier.",
            )
        required = "" if highest is None else hyper_nodes.level(highest)
        return Part(hyper_nodes.LEVELS, required, hyper_nodes.level(tiers.tiers[0]))

    def _changed(self, old: _Topology | HyperNode | None, new: _Topology | HyperNode | None) -> None:
        if self._is_started and not (old and new and old.spec == new.spec):
            self._updates.add(None, after=_COALESCE_SECONDS)

    async def _update(self, _: None) -> None:
        mirror = self._mirror
        self._tiers = Tiers(self._hyper_nodes.objects.values())
        for count, name in enumerate(list(mirror.nodes), 1):
            mirror.update_node(name)
            if count % _NODES_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        unresolved, self._unresolved = self._unresolved, {}
        mirror.pods.reconcile_all(each for app in unresolved.values() for each in app.members.values())
        waiting = (each for each in mirror.pods.records.values() if each.owned and not each.node)
        mirror.pods.reconcile_all(
            each for each in waiting if each.held or (each.allocation and PARTS in each.allocation.tags)
        )
