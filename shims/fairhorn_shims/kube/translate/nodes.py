"""A Node as capacity and attributes."""

from dataclasses import dataclass, field

from fairhorn_contract.constraints import CORDON, Taint, encode_taints
from fairhorn_contract.preferences import MAX_SOFT_TAINTS
from fairhorn_contract.tags import HOSTNAME, INSTANCE_TYPE, SOFT_TAINTS, TAINTS
from fairhorn_shims.kube.objects import Node
from fairhorn_shims.kube.translate.features import feature_attributes
from fairhorn_shims.kube.translate.matches import attribute
from fairhorn_shims.kube.translate.resources import Resources, capped, scheduler_units

# An attribute that every node shares, for constraints whose domain is the cluster.
WHOLE_CLUSTER = "@cluster"
SOFT_EFFECT = "PreferNoSchedule"


@dataclass(frozen=True, slots=True)
class NodeView:
    uid: str
    capacity: Resources
    attributes: dict[str, str]
    # False for a node outside the selector, which is there only so that its pods count in constraints.
    owned: bool = True
    # More attributes. They change with other pods' claims, which is no reason to place a pod again.
    devices: dict[str, str] = field(default_factory=dict)


def node_view(node: Node) -> NodeView:
    labels = node.metadata.labels
    attributes = {attribute(key): value for key, value in labels.items()}
    attributes[WHOLE_CLUSTER] = "cluster"
    attributes[HOSTNAME] = node.metadata.name
    if instance_type := labels.get("node.kubernetes.io/instance-type"):
        attributes[INSTANCE_TYPE] = instance_type
    attributes |= feature_attributes(node.status.declared_features)
    if soft := sorted((each.key, each.value) for each in node.spec.taints if each.effect == SOFT_EFFECT):
        attributes[SOFT_TAINTS] = encode_taints(tuple(Taint(*each) for each in soft[:MAX_SOFT_TAINTS]))
    taints = {(each.key, each.value, each.effect) for each in node.spec.taints if each.effect != SOFT_EFFECT}
    if node.spec.unschedulable:  # a taint and not a drain, because a pod may tolerate it
        taints.add((CORDON.key, CORDON.value, CORDON.effect))
    if taints:
        attributes[TAINTS] = encode_taints(tuple(Taint(*each) for each in sorted(taints)))
    return NodeView(node.metadata.uid, capped(scheduler_units(node.status.allocatable)), attributes)
