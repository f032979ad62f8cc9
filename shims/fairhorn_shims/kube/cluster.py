"""The cluster's objects, cached, and who is told when they change."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from fairhorn_shims.kube import objects
from fairhorn_shims.kube.storage.attachments import Attachments
from fairhorn_shims.kube.storage.pool import Pool
from fairhorn_shims.kube.translate.volumes import Storage
from fairhorn_shims.kubeapi import ApiClient, Informer, KubeObject, ObjectMeta, Resource, resources

T = TypeVar("T", bound=KubeObject)

_CSI_DRIVERS = Resource("storage.k8s.io", "v1", "csidrivers", "CSIDriver", custom=False)
_CAPACITIES = Resource("storage.k8s.io", "v1", "csistoragecapacities", "CSIStorageCapacity", custom=False)
_CSI_NODES = Resource("storage.k8s.io", "v1", "csinodes", "CSINode", custom=False)
_ATTACHMENTS = Resource("storage.k8s.io", "v1", "volumeattachments", "VolumeAttachment", custom=False)


def key_of(metadata: ObjectMeta) -> str:
    return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name


class Cache(Generic[T]):
    """One kind of object, by `key_of`."""

    def __init__(
        self,
        api: ApiClient,
        resource: Resource,
        kind: type[T],
        label_selector: str = "",
        *,
        optional: bool = False,
    ) -> None:
        self.by_name: dict[str, T] = {}
        self.listeners: list[Callable[[T | None, T | None], None]] = []
        self.informer = Informer(
            api, resource, kind, self._changed, label_selector=label_selector, optional=optional
        )

    def follow(self, listener: Callable[[T | None, T | None], None]) -> None:
        """Tell `listener` of each object that is here, and from then on of every change."""
        for each in self.by_name.values():
            listener(None, each)
        self.listeners.append(listener)

    def _changed(self, old: T | None, new: T | None) -> None:
        if new is not None:
            self.by_name[key_of(new.metadata)] = new
        elif old is not None:
            self.by_name.pop(key_of(old.metadata), None)
        for listener in self.listeners:
            listener(old, new)


class Cluster:
    def __init__(self, api: ApiClient, node_selector: str) -> None:
        self.pods = Cache(api, resources.PODS, objects.Pod)
        self.nodes = Cache(api, resources.NODES, objects.Node, node_selector)
        self.every_node = Cache(api, resources.NODES, objects.Node) if node_selector else self.nodes
        self.namespaces = Cache(api, resources.NAMESPACES, KubeObject)
        self.priority_classes = Cache(api, resources.PRIORITY_CLASSES, objects.PriorityClass)
        self.claims = Cache(api, resources.PERSISTENT_VOLUME_CLAIMS, objects.Claim)
        self.volumes = Cache(api, resources.PERSISTENT_VOLUMES, objects.PersistentVolume)
        classes = Cache(api, resources.STORAGE_CLASSES, objects.StorageClass)
        self.csi_drivers = Cache(api, _CSI_DRIVERS, objects.CsiDriver)
        # Optional, so that a role from an earlier release, which does not grant them, still serves.
        self.csi_nodes = Cache(api, _CSI_NODES, objects.CsiNode, optional=True)
        self.attachments = Cache(api, _ATTACHMENTS, objects.VolumeAttachment, optional=True)
        capacities = Cache(api, _CAPACITIES, objects.StorageCapacity)
        self.storage = Storage(
            self.claims.by_name,
            self.volumes.by_name,
            classes.by_name,
            self.csi_drivers.by_name,
            capacities.by_name,
            Attachments(self.nodes.by_name),
            Pool(self.nodes.by_name),
        )
        self.behind_claims: list[Cache[Any]] = [self.volumes, classes, self.csi_drivers, capacities]
        self._caches: list[Cache[Any]] = [
            *(self.pods, self.nodes, self.namespaces, self.priority_classes, self.claims),
            *(*self.behind_claims, self.csi_nodes, self.attachments),
            *([self.every_node] if node_selector else []),
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._caches:
                tasks.create_task(cache.informer.run())

    async def synced(self) -> None:
        for cache in self._caches:
            await cache.informer.synced.wait()
