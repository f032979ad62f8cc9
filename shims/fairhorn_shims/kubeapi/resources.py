"""Kinds of object, and where the API server keeps them."""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    custom: bool = True
    """Defined by a CRD, so it takes no strategic merge patch."""

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def _root(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        """With no namespace: a cluster-scoped object, or the collection across all namespaces."""
        scope = f"/namespaces/{namespace}" if namespace else ""
        item = f"/{name}" if name else ""
        part = f"/{subresource}" if subresource else ""
        return f"{self._root}{scope}/{self.plural}{item}{part}"


def _built_in(group: str, plural: str, kind: str) -> Resource:
    return Resource(group, "v1", plural, kind, custom=False)


CONFIG_MAPS = _built_in("", "configmaps", "ConfigMap")
NAMESPACES = _built_in("", "namespaces", "Namespace")
NODES = _built_in("", "nodes", "Node")
PERSISTENT_VOLUME_CLAIMS = _built_in("", "persistentvolumeclaims", "PersistentVolumeClaim")
PERSISTENT_VOLUMES = _built_in("", "persistentvolumes", "PersistentVolume")
PODS = _built_in("", "pods", "Pod")
SERVICES = _built_in("", "services", "Service")
DAEMON_SETS = _built_in("apps", "daemonsets", "DaemonSet")
EVENTS = _built_in("events.k8s.io", "events", "Event")
LEASES = _built_in("coordination.k8s.io", "leases", "Lease")
PRIORITY_CLASSES = _built_in("scheduling.k8s.io", "priorityclasses", "PriorityClass")
STORAGE_CLASSES = _built_in("storage.k8s.io", "storageclasses", "StorageClass")

PLUGINS_POD_GROUPS = Resource("scheduling.x-k8s.io", "v1alpha1", "podgroups", "PodGroup")
VOLCANO_POD_GROUPS = Resource("scheduling.volcano.sh", "v1beta1", "podgroups", "PodGroup")
