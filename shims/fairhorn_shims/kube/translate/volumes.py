"""Where a pod's volumes let it run, what they take of a node, and which claims have yet to be bound."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fairhorn_contract.constraints import Match, Test
from fairhorn_shims.kube.objects import (
    Claim,
    CsiDriver,
    DiskSources,
    PersistentVolume,
    PersistentVolumeSpec,
    Pod,
    StorageCapacity,
    StorageClass,
)
from fairhorn_shims.kube.storage.attachments import Attachments, Demand, VolumeId
from fairhorn_shims.kube.storage.pool import RESOURCE_PREFIX, Pool
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import label_checks, on_nodes, only_node, volume_matches
from fairhorn_shims.kube.translate.resources import Resources, amount

SELECTED_NODE = "volume.kubernetes.io/selected-node"
# With a driver's name: the node has that driver, and its CSIDriver says `preventPodSchedulingIfMissing`.
DRIVER_ATTRIBUTE = "@csi-driver/"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")


class _Migrated(NamedTuple):
    """A volume type of Kubernetes' own that a CSI driver now attaches."""

    field: str
    provisioner: str
    driver: str


_MIGRATED = (
    _Migrated("aws_elastic_block_store", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    _Migrated("gce_persistent_disk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    _Migrated("azure_disk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    _Migrated("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    _Migrated("portworx_volume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
_DRIVER_OF_PROVISIONER = {each.provisioner: each.driver for each in _MIGRATED}


@dataclass(frozen=True, slots=True)
class Storage:
    """The cluster's storage objects by name, or by `namespace/name` where they have one."""

    claims: Mapping[str, Claim]
    volumes: Mapping[str, PersistentVolume]
    classes: Mapping[str, StorageClass]
    drivers: Mapping[str, CsiDriver]
    capacities: Mapping[str, StorageCapacity]
    attachments: Attachments
    pool: Pool


@dataclass(frozen=True, slots=True)
class VolumeNeeds:
    nodes: tuple[Match, ...] = ()
    single_pod_claims: tuple[str, ...] = ()
    # To be added to the pod's request.
    counts: Resources = field(default_factory=dict)


NO_VOLUMES = VolumeNeeds()


class Reservation(NamedTuple):
    claim: Claim
    volume: PersistentVolume


@dataclass(slots=True)
class Claims:
    """A pod's claims, by how far each has come."""

    # Where the volumes of all but the open ones can be used.
    nodes: list[Match] = field(default_factory=list)
    reserved: list[Reservation] = field(default_factory=list)
    being_provisioned: list[Claim] = field(default_factory=list)
    open: list[Claim] = field(default_factory=list)


def claim_keys(pod: Pod) -> tuple[str, ...]:
    return tuple(f"{pod.metadata.namespace}/{name}" for name, _ in _claim_names(pod))


def placed_volumes(pod: Pod, storage: Storage) -> VolumeNeeds:
    """What the volumes of a pod on a node impose on others."""
    single, counts = _single_pod_claims(pod, storage), storage.attachments.charge(pod.metadata.uid)
    return VolumeNeeds(single_pod_claims=single, counts=counts) if single or counts else NO_VOLUMES


def pending_volumes(pod: Pod, storage: Storage) -> VolumeNeeds:
    """Raises Held while a claim keeps the pod off every node."""
    volumes = attachable(pod, storage)
    if not volumes and not claim_keys(pod):
        return NO_VOLUMES
    claims = sort_claims(pod, storage)
    binding, attaching = _open_demand(claims.open, storage), storage.attachments.demand(volumes)
    nodes = [*claims.nodes, *binding.nodes, *attaching.nodes]
    for name in sorted({volume.driver for volume in volumes}):
        if (driver := storage.drivers.get(name)) and driver.spec.prevent_pod_scheduling_if_missing:
            nodes.append(((Test(DRIVER_ATTRIBUTE + name, "exists"),),))
    counts = binding.counts | attaching.counts
    return VolumeNeeds(tuple(dict.fromkeys(nodes)), _single_pod_claims(pod, storage), counts)


def sort_claims(pod: Pod, storage: Storage) -> Claims:
    """Raises Held for a claim that is not the scheduler's to bind, and is not bound."""
    claims = Claims()
    for name, ephemeral in dict.fromkeys(_claim_names(pod)):
        claim = _usable_claim(pod, name, ephemeral, storage)
        if claim.spec.volume_name and _BIND_COMPLETED in claim.metadata.annotations:
            claims.nodes += volume_matches(_bound_volume(claim, storage))
            continue
        _require_late_binding(claim, storage)
        if SELECTED_NODE in claim.metadata.annotations:
            claims.nodes += provisioning_matches(claim, storage)
            claims.being_provisioned.append(claim)
        elif volume := storage.pool.reserved_for(claim):
            claims.nodes += volume_matches(volume)
            claims.reserved.append(Reservation(claim, volume))
        else:
            claims.open.append(claim)
    return claims


def provisioning_matches(claim: Claim, storage: Storage) -> Iterator[Match]:
    """Where a new volume can be made for a claim whose class exists."""
    kind = storage.classes[claim.class_name]
    if kind.provisioner in _NO_PROVISIONER:
        yield ()
        return
    if kind.allowed_topologies:
        terms = (term.match_label_expressions for term in kind.allowed_topologies)
        yield tuple(
            on_nodes(Test(each.key, "in", frozenset(each.values)) for each in term) for term in terms if term
        )
    # The room that it takes on a selected node may already be deducted from the capacity.
    if selected := claim.metadata.annotations.get(SELECTED_NODE):
        yield only_node(selected)
    elif (driver := storage.drivers.get(kind.provisioner)) and driver.spec.storage_capacity:
        yield _capacity_match(claim, storage)


def attachable(pod: Pod, storage: Storage) -> frozenset[VolumeId]:
    """The pod's volumes that count against a CSI driver's limit. An inline `csi` volume does not."""
    claims = filter(None, map(storage.claims.get, claim_keys(pod)))
    found = (*map(volume_id, pod.spec.volumes), *(_claimed_id(claim, storage) for claim in claims))
    return frozenset(filter(None, found))


def volume_id(sources: DiskSources) -> VolumeId | None:
    if isinstance(sources, PersistentVolumeSpec) and sources.csi:
        return VolumeId(sources.csi.driver, sources.csi.volume_handle)
    for kind in _MIGRATED:
        if disk := getattr(sources, kind.field):
            return VolumeId(kind.driver, disk.volume_id or disk.pd_name or disk.disk_uri)
    return None


def _claimed_id(claim: Claim, storage: Storage) -> VolumeId | None:
    """A claim with no volume yet stands for one of the driver that is likely to attach it."""
    if volume := storage.volumes.get(claim.spec.volume_name) or storage.pool.reserved_for(claim):
        return volume_id(volume.spec)
    handle = f"claim/{claim.metadata.uid}"
    if (kind := storage.classes.get(claim.class_name)) and kind.provisioner not in _NO_PROVISIONER:
        return VolumeId(_DRIVER_OF_PROVISIONER.get(kind.provisioner, kind.provisioner), handle)
    example = storage.pool.example(claim.class_name)
    like = volume_id(example.spec) if example else None
    return like._replace(handle=handle) if like else None


def _open_demand(claims: Sequence[Claim], storage: Storage) -> Demand:
    """An open claim can go where an existing volume serves it, or where a new one can be made."""
    counts, nodes = Counter[str](), list[Match]()
    static, counts_suffice = [], True
    for claim in claims:
        offer = storage.pool.offer(claim)
        if storage.classes[claim.class_name].provisioner not in _NO_PROVISIONER:
            existing = offer.nodes if offer else ()
            nodes += (existing + new for new in provisioning_matches(claim, storage))
            continue
        if offer is None:
            raise Held(
                f"persistentvolumeclaim {claim.metadata.name!r} matches no available persistentvolume, and "
                f"its storageclass {claim.class_name!r} has no provisioner",
                "Add a volume of that class with the size, modes and labels that the claim asks for.",
            )
        if offer.counted is None:
            nodes.append(offer.nodes)
        else:
            nodes += offer.counted
            counts[RESOURCE_PREFIX + claim.class_name] += 1
        static.append(claim)
        counts_suffice &= offer.counted is not None and offer.any_will_do
    if not counts_suffice and len({claim.class_name for claim in static}) < len(static):
        nodes += storage.pool.sites(static)
    return Demand(dict(counts), tuple(nodes))


def _single_pod_claims(pod: Pod, storage: Storage) -> tuple[str, ...]:
    claims = filter(None, map(storage.claims.get, claim_keys(pod)))
    return tuple(
        sorted({each.metadata.name for each in claims if "ReadWriteOncePod" in each.spec.access_modes})
    )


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


def _bound_volume(claim: Claim, storage: Storage) -> PersistentVolume:
    volume = storage.volumes.get(claim.spec.volume_name)
    if volume is None:
        raise Held(
            f"persistentvolumeclaim {claim.metadata.name!r} is bound to persistentvolume "
            f"{claim.spec.volume_name!r}, which does not exist",
            "Restore the volume.",
        )
    return volume


def _require_late_binding(claim: Claim, storage: Storage) -> None:
    name, class_name = claim.metadata.name, claim.class_name
    kind = storage.classes.get(class_name)
    if kind is None and class_name and not claim.spec.volume_name:
        raise Held(
            f"persistentvolumeclaim {name!r} is unbound, and its storageclass {class_name!r} does not exist",
            "Create the class.",
        )
    if (
        kind is None
        or kind.volume_binding_mode != "WaitForFirstConsumer"
        or (claim.spec.volume_name and SELECTED_NODE not in claim.metadata.annotations)
    ):
        raise Held(f"persistentvolumeclaim {name!r} is not bound yet", "See the claim's events.")


def _capacity_match(claim: Claim, storage: Storage) -> Match:
    size = amount(claim.size)
    return tuple(
        on_nodes(label_checks(each.node_topology))
        for _, each in sorted(storage.capacities.items())
        if each.storage_class_name == claim.class_name
        and each.node_topology is not None
        and amount(each.maximum_volume_size or each.capacity or 0) >= size
    )
