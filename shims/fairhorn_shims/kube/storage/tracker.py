"""Keeps the attachments and the pool in step with the cluster, and the scheduler in step with them."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fairhorn_contract.tags import FOREIGN, STOPPING, TRUE
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.objects import CsiDriver, CsiNode, Node, PersistentVolume, VolumeAttachment
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.storage import attachments, pool
from fairhorn_shims.kube.storage.attachments import Attached, VolumeId
from fairhorn_shims.kube.translate.matches import HOST_LABEL
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kube.translate.resources import Resources
from fairhorn_shims.kube.translate.volumes import DRIVER_ATTRIBUTE, attachable, claim_keys, volume_id

_COALESCE_SECONDS = 0.1
_COUNTS = (attachments.RESOURCE_PREFIX, pool.RESOURCE_PREFIX)
_LONGEST_HANDLE = 400  # an allocation's key is bounded


class _Waiter(NamedTuple):
    """A pod with volumes and no node, as it was last asked for."""

    volumes: frozenset[VolumeId]
    any_attached: bool
    any_unbound: bool


class Volumes(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        self._client = context.client
        self._cluster = context.cluster
        self._storage = context.cluster.storage
        self._attachments = self._storage.attachments
        self._mirror = mirror
        self._waiting: dict[PodRecord, _Waiter] = {}
        self._nodes_by_host: dict[str, dict[str, None]] = {}
        self._attachments_by_volume: dict[str, dict[str, VolumeAttachment]] = {}
        self._required_drivers: set[str] = set()
        self._new_nodes: set[str] = set()
        self._pool_changed = False
        self._timer: asyncio.TimerHandle | None = None
        mirror.pods.listeners.append(self._reconciled)

    async def synced(self) -> None:
        cluster = self._cluster
        cluster.nodes.follow(self._node_changed)
        cluster.csi_drivers.follow(self._driver_changed)
        cluster.csi_nodes.follow(self._csi_node_changed)
        cluster.volumes.follow(self._volume_changed)
        cluster.attachments.follow(self._attachment_changed)
        self._storage.pool.listeners.append(self._free_volumes_changed)

    def node_for(self, name: str, view: NodeView) -> NodeView:
        if (had := self._mirror.nodes.get(name)) is None or had.uid != view.uid:
            if not self._new_nodes:
                asyncio.get_running_loop().call_soon(self._charge_new_nodes)
            self._new_nodes.add(name)
        local = self._storage.pool.capacity(view.attributes.get(HOST_LABEL, ""))
        installed = csi.spec.drivers or () if (csi := self._cluster.csi_nodes.by_name.get(name)) else ()
        drivers = {
            DRIVER_ATTRIBUTE + each.name: "" for each in installed if each.name in self._required_drivers
        }
        capacity = view.capacity | self._attachments.capacity(name) | local
        return replace(view, capacity=capacity, attributes=view.attributes | drivers)

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        """An ask that is larger than its placeholder would lose it, so it first tries without its counts."""
        if allocation.task_group and not record.node and not record.backoff:
            counts = _counts(allocation)
            rest = {name: amount for name, amount in allocation.resources.items() if name not in counts}
            return replace(allocation, resources=rest) if counts else allocation
        return allocation

    # Pods.

    def _reconciled(self, record: PodRecord) -> None:
        pod = record.pod
        if not pod.spec.volumes:
            return
        keys, volumes = claim_keys(pod), attachable(pod, self._storage)
        if not keys and not volumes:
            return
        is_current = self._mirror.pods.is_current(record)
        node = record.node if is_current else ""
        if is_current and not node:
            claims = filter(None, map(self._storage.claims.get, keys))
            self._waiting[record] = _Waiter(
                volumes,
                any_attached=any(map(self._attachments.is_attached, volumes)),
                any_unbound=not all(claim.spec.volume_name for claim in claims),
            )
        else:
            self._waiting.pop(record, None)
        if not node or pod.spec.node_name:
            self._storage.pool.give_back(record.uid)
        self._charge(self._attachments.put_pod(record.uid, node, volumes, record.bound))

    def _charge(self, changed: Iterable[Attached]) -> None:
        """A volume is charged to its pod if it has exactly one on the node, and else as foreign work."""
        pods = self._mirror.pods
        for attached in sorted(changed):
            (node, volume), users = attached, self._attachments.users(attached)
            key = f"{volume.driver}/{volume.handle[-_LONGEST_HANDLE:]}@{node}"
            counts = self._attachments.is_attached(volume) and node in self._mirror.nodes
            if counts and (len(users.pods) > 1 or (users.attachments and not users.pods)):
                # One that no pod uses is being detached, and no pod need be evicted in its stead.
                tags = {FOREIGN: "default"} | ({} if users.pods else {STOPPING: TRUE})
                self._client.put_allocation(
                    Allocation("", key, {volume.resource: 1}, node_id=node, tags=tags)
                )
            else:
                self._client.release("", key)
            for record in filter(None, map(pods.records.get, list(users.pods))):
                if record.allocation and _counts(record.allocation) != self._attachments.charge(record.uid):
                    pods.reconcile(record)
            if volume.driver in self._attachments.limited:
                self._look_again_soon()

    def _charge_new_nodes(self) -> None:
        nodes, self._new_nodes = self._new_nodes, set()
        if self._attachments.limited:
            self._charge(each for each in self._attachments if each.node in nodes)

    def _look_again_soon(self) -> None:
        if self._waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_COALESCE_SECONDS, self._look_again)

    def _look_again(self) -> None:
        pool_changed, self._pool_changed, self._timer = self._pool_changed, False, None
        self._mirror.pods.reconcile_all(
            record
            for record, waiter in self._waiting.items()
            if (pool_changed and waiter.any_unbound)
            or waiter.any_attached
            or any(map(self._attachments.is_attached, waiter.volumes))
        )

    # Storage objects.

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.metadata.labels == new.metadata.labels:
            return
        if old:
            pool.discard(self._nodes_by_host, old.metadata.labels.get(HOST_LABEL, ""), old.metadata.name)
        if new:
            self._nodes_by_host.setdefault(new.metadata.labels.get(HOST_LABEL, ""), {})[new.metadata.name] = (
                None
            )
        self._storage.pool.nodes_changed()

    def _driver_changed(self, old: CsiDriver | None, new: CsiDriver | None) -> None:
        before = set(self._required_drivers)
        if old:
            self._required_drivers.discard(old.metadata.name)
        if new and new.spec.prevent_pod_scheduling_if_missing:
            self._required_drivers.add(new.metadata.name)
        if self._required_drivers != before:
            self._update_nodes(self._mirror.nodes)
            self._mirror.pods.reconcile_all(self._waiting)

    def _csi_node_changed(self, old: CsiNode | None, new: CsiNode | None) -> None:
        if csi_node := new or old:
            before = set(self._attachments.limited)
            self._attachments.set_limits(csi_node.metadata.name, new)
            if before == self._attachments.limited.keys():
                self._update_nodes([csi_node.metadata.name])
                self._look_again_soon()
            else:
                self._update_nodes(self._mirror.nodes)
                self._charge(self._attachments)
                self._mirror.pods.reconcile_all(self._waiting)

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        self._storage.pool.update(old, new)
        if new and (old is None or old.spec.claim_ref != new.spec.claim_ref):
            # Its claim and its attachments come on other watches, which may have been ahead.
            for attachment in self._attachments_by_volume.get(new.metadata.name, {}).values():
                self._count_attachment(attachment)
            if claim := new.spec.claim_ref:
                self._mirror.reconcile_users_of(f"{claim.namespace}/{claim.name}")

    def _attachment_changed(self, old: VolumeAttachment | None, new: VolumeAttachment | None) -> None:
        if new:  # its spec never changes
            volume = new.spec.source.persistent_volume_name
            self._attachments_by_volume.setdefault(volume, {})[new.metadata.name] = new
            self._count_attachment(new)
        elif old:
            pool.discard(
                self._attachments_by_volume, old.spec.source.persistent_volume_name, old.metadata.name
            )
            self._charge(self._attachments.put_attachment(old.metadata.name, None))

    def _count_attachment(self, attachment: VolumeAttachment) -> None:
        volume = self._storage.volumes.get(attachment.spec.source.persistent_volume_name)
        if identity := volume and volume_id(volume.spec):
            attached = Attached(attachment.spec.node_name, identity)
            self._charge(self._attachments.put_attachment(attachment.metadata.name, attached))

    def _free_volumes_changed(self, host: str) -> None:
        if host:
            self._update_nodes(self._nodes_by_host.get(host, ()))
        self._pool_changed = True
        self._look_again_soon()

    def _update_nodes(self, names: Iterable[str]) -> None:
        for name in [name for name in names if name in self._mirror.nodes]:
            self._mirror.update_node(name)


def _counts(allocation: Allocation) -> Resources:
    return {name: amount for name, amount in allocation.resources.items() if name.startswith(_COUNTS)}
