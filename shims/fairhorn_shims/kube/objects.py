"""The fields of Kubernetes objects that scheduling depends on. Decoding skips all others."""

import msgspec

from fairhorn_shims.kubeapi import KubeObject
from fairhorn_shims.kubeapi.quantity import Quantity

Quantities = dict[str, Quantity]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"


class Part(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Frozen, so that one instance can be the default of every object that lacks the field."""


class Requirement(Part, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodes(Part, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Part, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPods(Part, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Part, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"

    @property
    def is_soft(self) -> bool:
        return self.when_unsatisfiable == "ScheduleAnyway"


class Toleration(Part, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class Requirements(Part, frozen=True):
    requests: Quantities = {}


class Port(Part, frozen=True):
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Part, frozen=True):
    action: str = ""


class Container(Part, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class Named(Part, frozen=True):
    name: str = ""


class ClaimSource(Part, frozen=True):
    claim_name: str = ""


class Disk(Part, frozen=True):
    """What identifies a disk in any of Kubernetes' own volume types."""

    pd_name: str = ""
    volume_id: str = msgspec.field(default="", name="volumeID")
    disk_uri: str = msgspec.field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False


class DiskSources(Part, frozen=True):
    """The volume types that are attached to a node, inline or as a persistent volume."""

    aws_elastic_block_store: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    gce_persistent_disk: Disk | None = None
    portworx_volume: Disk | None = None


class Volume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Part | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class SchedulingGroup(Part, frozen=True):
    pod_group_name: str = ""


class WorkloadReference(Part, frozen=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class ClaimEntry(Named, frozen=True):
    """Of a pod's `resourceClaims` or `resourceClaimStatuses`."""

    resource_claim_name: str = ""


class PodSpec(Part, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    service_account_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = ""
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    host_users: bool | None = None
    image_pull_secrets: tuple[Named, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[ClaimEntry, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class ContainerStatus(Part, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = {}


class PodStatus(Part, frozen=True):
    phase: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requirements | None = None
    allocated_resources: Quantities = {}
    resource_claim_statuses: tuple[ClaimEntry, ...] = ()
    extended_resource_claim_status: Part | None = None


class Pod(KubeObject):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.metadata.namespace}/pods/{self.metadata.name}"

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)

    def is_owned_by(self, kind: str) -> bool:
        return any(owner.kind == kind for owner in self.metadata.owner_references)


class Taint(Part, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Part, frozen=True):
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(KubeObject):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class PriorityClass(KubeObject):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class ClaimSpec(Part, frozen=True):
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    selector: LabelSelector | None = None
    resources: Requirements | None = None


class StorageStatus(Part, frozen=True):
    phase: str = ""


class Claim(KubeObject):
    spec: ClaimSpec = ClaimSpec()
    status: StorageStatus = StorageStatus()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_LEGACY_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> Quantity:
        return self.spec.resources.requests.get("storage", 0) if self.spec.resources else 0


class VolumeNodeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class ClaimReference(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CsiSource(Part, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class PersistentVolumeSpec(DiskSources, frozen=True):
    csi: CsiSource | None = None
    capacity: Quantities = {}
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()


class PersistentVolume(KubeObject):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: StorageStatus = StorageStatus()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_LEGACY_CLASS, self.spec.storage_class_name)


class TopologyTerm(Part, frozen=True):
    match_label_expressions: tuple[Requirement, ...] = ()


class StorageClass(KubeObject):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class CsiDriverSpec(Part, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(KubeObject):
    spec: CsiDriverSpec = CsiDriverSpec()


class AttachLimit(Part, frozen=True):
    count: int | None = None


class InstalledDriver(Part, frozen=True):
    name: str = ""
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(Part, frozen=True):
    drivers: tuple[InstalledDriver, ...] | None = None


class CsiNode(KubeObject):
    spec: CsiNodeSpec = CsiNodeSpec()

    @property
    def limits(self) -> dict[str, int]:
        drivers = self.spec.drivers or ()
        return {each.name: count for each in drivers if (count := each.allocatable.count) is not None}


class AttachmentSource(Part, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Part, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(KubeObject):
    spec: AttachmentSpec = AttachmentSpec()


class StorageCapacity(KubeObject):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | None = None
    maximum_volume_size: str | None = None
