"""Follows the cluster's changes, and finds the pods that each one bears on."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from fairhorn_shims import client
from fairhorn_shims.kube.answers.names import Names
from fairhorn_shims.kube.cluster import key_of
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.applications import Applications
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.objects import Claim, Node, Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.applications import NamespaceView, namespace_view
from fairhorn_shims.kube.translate.constraints import reaches_across_nodes
from fairhorn_shims.kube.translate.nodes import NodeView, node_view
from fairhorn_shims.kube.translate.volumes import claim_keys, placed_volumes
from fairhorn_shims.kubeapi import KubeObject, resources

_PODS_BETWEEN_YIELDS = 500
_STORAGE_COALESCE_SECONDS = 0.1
_DIGITS = re.compile(r"[0-9]+")

_Topic = tuple[str, str]
_UNPLACED_WITH_CLAIMS: _Topic = ("storage", "")


class Mirror:
    def __init__(self, context: Context) -> None:
        self.nodes: dict[str, NodeView] = {}
        self.closed: set[str] = set()
        """Nodes that take no new pods for the moment."""
        self.node_listeners: list[Callable[[str], None]] = []
        """Called with the name of a node that came, changed or went, before the scheduler can hear of it."""
        self.namespaces: dict[str, NamespaceView] = {}
        self.applications = Applications(context)
        self.pods = Pods(context, self.applications, self.nodes, self.namespaces)
        self.names = Names(context, self)
        self.pods.listeners.append(self._index)
        self._sees_every_node = not context.options.node_selector
        if not self._sees_every_node:
            self.pods.listeners.append(self._widen_if_needed)
        self._context = context
        self._dependents: defaultdict[_Topic, dict[PodRecord, None]] = defaultdict(dict)
        self._topics: dict[PodRecord, frozenset[_Topic]] = {}
        self._storage_timer: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        """Send what the caches hold, and from then on every change."""
        cluster = self._context.cluster
        for namespace in cluster.namespaces.by_name.values():
            self._namespace_changed(None, namespace)
        for node in cluster.nodes.by_name.values():
            self._node_changed(None, node)
        records = []
        for pod in sorted(cluster.pods.by_name.values(), key=_age):
            for extension in self._context.extensions:
                extension.pod_changed(None, pod)
            records.append(self.pods.track(pod))
        cluster.namespaces.listeners.append(self._namespace_changed)
        cluster.nodes.listeners.append(self._node_changed)
        cluster.pods.listeners.append(self._pod_changed)
        cluster.claims.listeners.append(self._claim_changed)
        for cache in cluster.behind_claims:
            cache.listeners.append(self._storage_changed)
        # Bound pods first, so that one of them, and no waiting pod, sets the queue of its application.
        for count, record in enumerate(sorted(filter(None, records), key=lambda each: not each.node), 1):
            self.pods.reconcile(record)
            if count % _PODS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)  # let probes be answered

    def put_node(self, name: str) -> None:
        if view := self.nodes.get(name):
            is_open = view.owned and name not in self.closed
            attributes = view.attributes | view.devices
            node = client.Node(name, view.capacity, attributes=attributes, schedulable=is_open)
            self._context.client.put_node(node)

    def pods_on(self, node: str) -> list[PodRecord]:
        """Those that are bound there, and those that are about to be."""
        return self._depending_on(("node", node))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._context.expectations.observe(resources.PODS, old, new)
        try:
            for extension in self._context.extensions:
                extension.pod_changed(old, new)
        finally:  # whatever else fails, a pod's room must be counted
            if new is not None:
                if record := self.pods.track(new):
                    self.pods.reconcile(record)
            elif old is not None:
                self.pods.drop(old.metadata.uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            self.update_node(node.metadata.name)

    def update_node(self, name: str) -> None:
        had, view = self.nodes.get(name), self._view_of(name)
        if view == had:
            return
        if had and not (view and view.uid == had.uid):
            had = None
            del self.nodes[name]
            self._context.client.remove_node(name)
            for record in self.pods_on(name):
                if not record.bound:
                    record.placement = None
                self.pods.ask_again(record)
            self._announce_node(name)
        if view:
            self.nodes[name] = view
            self.put_node(name)
            if had is None:
                self.pods.reconcile_all(self.pods_on(name))
            self._announce_node(name)

    def _announce_node(self, name: str) -> None:
        for listener in self.node_listeners:
            listener(name)

    def _view_of(self, name: str) -> NodeView | None:
        cluster = self._context.cluster
        if node := cluster.nodes.by_name.get(name):
            view = node_view(node)
            for extension in self._context.extensions:
                view = extension.node_for(name, view)
            return view
        if self._sees_every_node and (node := cluster.every_node.by_name.get(name)):
            return replace(node_view(node), capacity={}, owned=False)
        return None

    def _widen_if_needed(self, record: PodRecord) -> None:
        """Nodes outside the selector cost nothing until some pod's constraints can reach them."""
        cluster, pod = self._context.cluster, record.pod
        if self._sees_every_node:
            return
        if reaches_across_nodes(pod) or placed_volumes(pod, cluster.storage).single_pod_claims:
            self._sees_every_node = True
            cluster.every_node.listeners.append(self._node_changed)
            for name in cluster.every_node.by_name:
                self.update_node(name)

    def _namespace_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if new is not None:
            meta = new.metadata
            view = namespace_view(meta.name, meta.labels, meta.annotations)
            if view != self.namespaces.get(meta.name):
                self.namespaces[meta.name] = view
                self.pods.reconcile_all(self._depending_on(("namespace", meta.name)))
        elif old is not None:
            self.namespaces.pop(old.metadata.name, None)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if claim := new or old:
            self.reconcile_users_of(key_of(claim.metadata))

    def reconcile_users_of(self, claim_key: str) -> None:
        self.pods.reconcile_all(self._depending_on(("claim", claim_key)))

    def _storage_changed(self, _old: object, _new: object) -> None:
        def look_again() -> None:
            self._storage_timer = None
            self.pods.reconcile_all(self._depending_on(_UNPLACED_WITH_CLAIMS))

        if self._storage_timer is None and _UNPLACED_WITH_CLAIMS in self._dependents:
            self._storage_timer = asyncio.get_running_loop().call_later(_STORAGE_COALESCE_SECONDS, look_again)

    def _depending_on(self, topic: _Topic) -> list[PodRecord]:
        return list(self._dependents.get(topic, ()))

    def _index(self, record: PodRecord) -> None:
        before = self._topics.pop(record, frozenset())
        now = frozenset(_topics(record) if self.pods.is_current(record) else ())
        for topic in before - now:
            del self._dependents[topic][record]
            if not self._dependents[topic]:
                del self._dependents[topic]
        for topic in now - before:
            self._dependents[topic][record] = None
        if now:
            self._topics[record] = now


def _topics(record: PodRecord) -> Iterator[_Topic]:
    yield "namespace", record.pod.metadata.namespace
    if node := record.node:
        yield "node", node
    for key in claim_keys(record.pod) if record.pod.spec.volumes else ():
        yield "claim", key
        if not node:
            yield _UNPLACED_WITH_CLAIMS


def _age(pod: Pod) -> tuple[str, str, str]:
    """Creation times are whole seconds. Within one, `worker-9` was most likely made before `worker-10`."""
    meta = pod.metadata
    return meta.creation_timestamp or "", meta.namespace, _DIGITS.sub(lambda run: run[0].zfill(12), meta.name)
