"""The fields of `resource.k8s.io` that scheduling depends on, those that Fairhorn refuses included."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from fairhorn_shims.kube.objects import NodeSelector, Part, Taint, Toleration
from fairhorn_shims.kubeapi import KubeObject, Resource

_GROUP = "resource.k8s.io"
CLASSES = Resource(_GROUP, "v1", "deviceclasses", "DeviceClass", custom=False)
SLICES = Resource(_GROUP, "v1", "resourceslices", "ResourceSlice", custom=False)
CLAIMS = Resource(_GROUP, "v1", "resourceclaims", "ResourceClaim", custom=False)
TAINT_RULES = [
    Resource(_GROUP, version, "devicetaintrules", "DeviceTaintRule", custom=False)
    for version in ("v1", "v1beta2", "v1alpha3")
]


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)

    def name_on(self, node: str) -> str:
        """For the scheduler. A pool that is named after its node is left out, so like nodes read alike."""
        return f"{self.driver}/{self.name}" if self.pool == node else str(self)

    @classmethod
    def named(cls, name: str, node: str) -> "DeviceId":
        driver, _, rest = name.partition("/")
        pool, _, device = rest.rpartition("/")
        return cls(driver, pool or node, device)


def qualified(name: str, driver: str) -> str:
    """An attribute or a capacity with no domain is in its driver's."""
    return name if "/" in name else f"{driver}/{name}"


class Cel(Part, frozen=True):
    expression: str = ""


class Selector(Part, frozen=True):
    cel: Cel | None = None


class Config(Part, frozen=True):
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class ClassSpec(Part, frozen=True):
    selectors: tuple[Selector, ...] = ()
    config: tuple[Config, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(KubeObject):
    spec: ClassSpec = ClassSpec()


class Attribute(Part, frozen=True):
    """With no member set it is of a newer type, such as a list."""

    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


UNKNOWN_TYPE = Attribute()


class ValidRange(Part, frozen=True):
    min: str = "0"
    max: str | None = None
    step: str | None = None


class RequestPolicy(Part, frozen=True):
    default: str | None = None
    valid_values: tuple[str, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Part, frozen=True):
    value: str = "0"
    request_policy: RequestPolicy | None = None


class DeviceSpec(Part, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, Capacity] = msgspec.field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    consumes_counters: Any = None
    binds_to_node: Any = None
    binding_conditions: Any = None
    binding_failure_conditions: Any = None
    node_allocatable_resource_mappings: Any = None
    node_allocatable_resources: Any = None

    @property
    def refused_field(self) -> str:
        fields = {
            "consumesCounters": self.consumes_counters,
            "bindingConditions": self.binding_conditions,
            "bindingFailureConditions": self.binding_failure_conditions,
            "bindsToNode": self.binds_to_node,
            "nodeAllocatableResourceMappings": self.node_allocatable_resource_mappings,
            "nodeAllocatableResources": self.node_allocatable_resources,
        }
        return next((name for name, value in fields.items() if value), "")


class Pool(Part, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Part, frozen=True):
    driver: str = ""
    pool: Pool = Pool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices_or_null: tuple[DeviceSpec, ...] | None = msgspec.field(default=None, name="devices")
    per_device_node_selection: bool = False
    skip_node_operations: Any = None

    @property
    def devices(self) -> tuple[DeviceSpec, ...]:
        return self.devices_or_null or ()

    @property
    def refused_field(self) -> str:
        if self.per_device_node_selection:
            return "perDeviceNodeSelection"
        if not (self.node_name or self.node_selector or self.all_nodes):
            return "a node selection of an unknown kind"
        return "skipNodeOperations" if self.skip_node_operations else ""


class ResourceSlice(KubeObject):
    spec: SliceSpec = SliceSpec()


class TaintSelector(Part, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # These two were dropped in 1.35.
    device_class_name: str | None = None
    selectors: tuple[Selector, ...] = ()


class TaintRuleSpec(Part, frozen=True):
    device_selector: TaintSelector | None = None
    taint: Taint = Taint()


class TaintRule(KubeObject):
    spec: TaintRuleSpec = TaintRuleSpec()


class CapacityRequests(Part, frozen=True):
    requests: dict[str, str] = msgspec.field(default_factory=dict)


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class Exact(Part, frozen=True):
    """A request's `exactly`, or with a name one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequests = CapacityRequests()


class Request(Part, frozen=True):
    name: str = ""
    exactly: Exact | None = None
    first_available: tuple[Exact, ...] = ()

    def options(self) -> Iterator[tuple[str, Exact]]:
        """Each with the name that its results carry."""
        if self.exactly:
            yield self.name, self.exactly
        for each in self.first_available:
            yield f"{self.name}/{each.name}", each


class Constraint(Part, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Part, frozen=True):
    requests_or_null: tuple[Request, ...] | None = msgspec.field(default=None, name="requests")
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()

    @property
    def requests(self) -> tuple[Request, ...]:
        return self.requests_or_null or ()


class ClaimSpec(Part, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class Result(Part, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: dict[str, str] = msgspec.field(default_factory=dict)
    binding_conditions: tuple[str, ...] = ()

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class Results(Part, frozen=True):
    results: tuple[Result, ...] = ()


class ClaimAllocation(Part, frozen=True):
    devices: Results = Results()
    node_selector: NodeSelector | None = None

    @property
    def node(self) -> str:
        """The one node that it is tied to, if there is one."""
        terms = self.node_selector.node_selector_terms if self.node_selector else ()
        for field in terms[0].match_fields if len(terms) == 1 else ():
            if field.operator == "In" and len(field.values) == 1:
                return field.values[0]
        return ""

    @property
    def identity(self) -> list[tuple[str, DeviceId, str]]:
        """What survives being stored, which rewrites quantities."""
        return [(each.request, each.id, each.share_id) for each in self.devices.results]


class Consumer(Part, frozen=True, omit_defaults=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ClaimStatus(Part, frozen=True):
    allocation: ClaimAllocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(KubeObject):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    @property
    def version(self) -> int:
        """Of two versions of one object, the later has the larger number."""
        return int(self.metadata.resource_version)
