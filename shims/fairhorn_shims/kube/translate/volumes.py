"""Where a pod's volumes let it run, and which claims must be provisioned before it is bound."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fairhorn_contract.constraints import Match, Test
from fairhorn_shims.kube.objects import (
    Claim,
    CsiDriver,
    PersistentVolume,
    Pod,
    StorageCapacity,
    StorageClass,
)
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import label_checks, node_match, on_nodes, only_node
from fairhorn_shims.kube.translate.resources import amount

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
_CURRENT_LABEL = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_LABELS = (*_CURRENT_LABEL, *_CURRENT_LABEL.values())


@dataclass(frozen=True, slots=True)
class Storage:
    """The cluster's storage objects by name, or by `namespace/name` where they have one."""

    claims: Mapping[str, Claim]
    volumes: Mapping[str, PersistentVolume]
    classes: Mapping[str, StorageClass]
    drivers: Mapping[str, CsiDriver]
    capacities: Mapping[str, StorageCapacity]


@dataclass(frozen=True, slots=True)
class VolumeNeeds:
    nodes: tuple[Match, ...] = ()
    single_pod_claims: tuple[str, ...] = ()
    to_provision: tuple[Claim, ...] = ()


NO_VOLUMES = VolumeNeeds()


def claim_keys(pod: Pod) -> tuple[str, ...]:
    return tuple(f"{pod.metadata.namespace}/{name}" for name, _ in _claim_names(pod))


def placed_volumes(pod: Pod, storage: Storage) -> VolumeNeeds:
    """What the volumes of a pod on a node impose on others."""
    single = [
        claim.metadata.name
        for key in claim_keys(pod)
        if (claim := storage.claims.get(key)) and "ReadWriteOncePod" in claim.spec.access_modes
    ]
    return VolumeNeeds(single_pod_claims=tuple(sorted(set(single)))) if single else NO_VOLUMES


def pending_volumes(pod: Pod, storage: Storage) -> VolumeNeeds:
    """Raises Held while a claim keeps the pod off every node."""
    nodes: list[Match] = []
    to_provision: dict[str, Claim] = {}
    for name, ephemeral in _claim_names(pod):
        claim = _usable_claim(pod, name, ephemeral, storage)
        if claim.spec.volume_name and _BIND_COMPLETED in claim.metadata.annotations:
            nodes += _bound_matches(claim, storage)
        else:
            nodes += _provisioning_matches(claim, storage)
            to_provision[name] = claim
    single = placed_volumes(pod, storage).single_pod_claims
    return VolumeNeeds(tuple(dict.fromkeys(nodes)), single, tuple(to_provision.values()))


def _claim_names(pod: Pod) -> Iterator[tuple[str, bool]]:
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim is not None:
            yield volume.persistent_volume_claim.claim_name, False
        elif volume.ephemeral is not None:
            yield f"{pod.metadata.name}-{volume.name}", True


def _usable_claim(pod: Pod, name: str, ephemeral: bool, storage: Storage) -> Claim:
    claim = storage.claims.get(f"{pod.metadata.namespace}/{name}")
    if claim is None:
        raise Held(f"persistentvolumeclaim {name!r} does not exist", "Create the claim.")
    if claim.metadata.deletion_timestamp is not None:
        raise Held(f"persistentvolumeclaim {name!r} is being deleted", "Create it again once it is gone.")
    if claim.status.phase == "Lost":
        raise Held(f"persistentvolumeclaim {name!r} has lost its volume", "Restore the volume.")
    owners = claim.metadata.owner_references
    if ephemeral and not any(owner.controller and owner.uid == pod.metadata.uid for owner in owners):
        raise Held(f"persistentvolumeclaim {name!r} was not created for this pod", "Delete the old claim.")
    return claim


def _bound_matches(claim: Claim, storage: Storage) -> Iterator[Match]:
    volume = storage.volumes.get(claim.spec.volume_name)
    if volume is None:
        raise Held(
            f"persistentvolumeclaim {claim.metadata.name!r} is bound to persistentvolume "
            f"{claim.spec.volume_name!r}, which does not exist",
            "Restore the volume.",
        )
    if (required := volume.spec.node_affinity.required) is not None:
        yield node_match(required)
    for label in _ZONE_LABELS:
        zones = frozenset(zone.strip() for zone in volume.metadata.labels.get(label, "").split("__"))
        if not all(zones):
            continue
        match: Match = ((Test(label, "in", zones),), tuple(Test(each, "absent") for each in _ZONE_LABELS))
        if label in _CURRENT_LABEL:
            match += ((Test(label, "absent"), Test(_CURRENT_LABEL[label], "in", zones)),)
        yield match


def _provisioning_matches(claim: Claim, storage: Storage) -> Iterator[Match]:
    name = claim.metadata.name
    class_name = claim.metadata.annotations.get(_LEGACY_CLASS, claim.spec.storage_class_name)
    kind = storage.classes.get(class_name)
    if kind is None and class_name and not claim.spec.volume_name:
        raise Held(
            f"persistentvolumeclaim {name!r} is unbound, and its storageclass {class_name!r} does not exist",
            "Create the class.",
        )
    selected = claim.metadata.annotations.get(SELECTED_NODE)
    if (
        kind is None
        or kind.volume_binding_mode != "WaitForFirstConsumer"
        or (claim.spec.volume_name and not selected)
    ):
        raise Held(f"persistentvolumeclaim {name!r} is not bound yet", "See the claim's events.")
    if kind.provisioner in ("", "kubernetes.io/no-provisioner"):
        raise Held(
            f"spec.volumes: persistentvolumeclaim {name!r} needs the scheduler to choose an existing volume "
            f"(storageclass {class_name!r} has no provisioner), which is not supported by Fairhorn",
            "Name a volume in the claim's spec.volumeName.",
        )
    if kind.allowed_topologies:
        terms = (term.match_label_expressions for term in kind.allowed_topologies)
        yield tuple(
            on_nodes(Test(each.key, "in", frozenset(each.values)) for each in term) for term in terms if term
        )
    if selected:  # the room it takes may already be deducted from the capacity
        yield only_node(selected)
    elif (driver := storage.drivers.get(kind.provisioner)) and driver.spec.storage_capacity:
        yield _capacity_match(claim, class_name, storage)


def _capacity_match(claim: Claim, class_name: str, storage: Storage) -> Match:
    size = amount(claim.spec.resources.requests.get("storage", 0)) if claim.spec.resources else 0
    return tuple(
        on_nodes(label_checks(each.node_topology))
        for _, each in sorted(storage.capacities.items())
        if each.storage_class_name == class_name
        and each.node_topology is not None
        and amount(each.maximum_volume_size or each.capacity or 0) >= size
    )
