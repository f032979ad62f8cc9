"""Gets a pod's `WaitForFirstConsumer` claims their volumes, existing or new, on the node chosen for it."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from fairhorn_contract.constraints import Match, matches
from fairhorn_contract.tags import NODE_ID
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.objects import Claim, Pod
from fairhorn_shims.kube.translate.hold import ERROR, Held
from fairhorn_shims.kube.translate.tags import duration
from fairhorn_shims.kube.translate.volumes import (
    SELECTED_NODE,
    Claims,
    Reservation,
    provisioning_matches,
    sort_claims,
)
from fairhorn_shims.kubeapi import Refused, resources

_TIMEOUT_SECONDS = 600
# Claims and volumes come on separate watches, so a claim can be seen bound to a volume that is not seen yet.
_CACHE_LAG_SECONDS = 2.0
# With it, the volume controller frees the volume again should the claim end up with another.
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_LASTING_REFUSALS = (400, 403, 422)


class Provisioning:
    def __init__(self, context: Context, node: str, attributes: Mapping[str, str]) -> None:
        self._context = context
        self._storage = context.cluster.storage
        self._node = node
        self._attributes = {**attributes, NODE_ID: node}
        timeout = duration(context.settings.get("service.volumeBindTimeout", "")) or _TIMEOUT_SECONDS
        self._sound_at = time.monotonic()
        self._deadline = self._sound_at + timeout
        # For each claim known to have been given the node: the version that a lagging cache may still show.
        self._annotated_from: dict[str, str] = {}
        # The uids and versions of the volumes that were written, which a lagging cache may still show too.
        self._written: set[tuple[str, str]] = set()

    def reserve(self, pod: Pod) -> Claims | None:
        """Take existing volumes for the claims that can have one. Writes nothing.

        None while the caches may be behind. Raises Held if the pod must be placed anew.
        """
        try:
            claims = sort_claims(pod, self._storage)
        except Held:
            if time.monotonic() - self._sound_at > _CACHE_LAG_SECONDS:
                raise
            return None
        self._sound_at = time.monotonic()
        if wanting := [claim for claim in claims.open if claim.metadata.uid not in self._annotated_from]:
            self._storage.pool.take(wanting, self._attributes, pod.metadata.uid)
            claims = sort_claims(pod, self._storage)
        for claim in claims.open:
            if not self._satisfies(provisioning_matches(claim, self._storage)):
                raise _misplaced(f"persistentvolumeclaim {claim.metadata.name!r} can get no volume")
        if not self._satisfies(claims.nodes):
            raise _misplaced("the pod's volumes cannot be used")
        if driver := self._storage.attachments.overdrawn(pod.metadata.uid):
            raise _misplaced(f"the CSI driver {driver} can attach no more volumes")
        return claims

    async def advance(self, pod: Pod) -> bool:
        """True once every claim is bound. Raises Held if the pod must be placed anew."""
        claims = self.reserve(pod)
        if claims is None:
            return False
        unbound = [*(each.claim for each in claims.reserved), *claims.being_provisioned, *claims.open]
        if unbound and self._sound_at > self._deadline:
            raise _failed(unbound[0], "did not get its volume in time")
        for reservation in claims.reserved:
            await self._bind_volume(reservation)
        for claim in claims.being_provisioned:
            self._annotated_from.setdefault(claim.metadata.uid, "")
        for claim in claims.open:
            await self._select_node(claim)
        return not unbound

    def _satisfies(self, limits: Iterable[Match]) -> bool:
        return all(matches(match, self._attributes) for match in limits)

    async def _bind_volume(self, reservation: Reservation) -> None:
        """The volume controller does the rest."""
        claim, volume = reservation.claim.metadata, reservation.volume.metadata
        named = reservation.volume.spec.claim_ref
        if (named and named.uid) or (volume.uid, volume.resource_version) in self._written:
            return
        reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
        # With the version, a volume that another scheduler or an earlier leader has just given away stays so.
        patch = {
            "metadata": {"resourceVersion": volume.resource_version}
            | ({} if named else {"annotations": {_BOUND_BY_CONTROLLER: "yes"}}),
            "spec": {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference}},
        }
        path = resources.PERSISTENT_VOLUMES.path(name=volume.name)
        await self._write(path, patch, reservation.claim, f"persistentvolume {volume.name!r}")
        self._written.add((volume.uid, volume.resource_version))

    async def _select_node(self, claim: Claim) -> None:
        meta = claim.metadata
        if meta.uid in self._annotated_from:
            if self._annotated_from[meta.uid] != meta.resource_version:  # the provisioner took it off again
                raise _failed(claim, "could not be provisioned for the node that was chosen")
            return
        # With the version, two pods that share the claim cannot each select their own node.
        patch = {"resourceVersion": meta.resource_version, "annotations": {SELECTED_NODE: self._node}}
        path = resources.PERSISTENT_VOLUME_CLAIMS.path(meta.namespace, meta.name)
        await self._write(path, {"metadata": patch}, claim, "its node")
        self._annotated_from[meta.uid] = meta.resource_version

    async def _write(self, path: str, patch: Mapping[str, Any], claim: Claim, what: str) -> None:
        try:
            await self._context.api.patch(path, patch)
        except Refused as error:
            if error.status in _LASTING_REFUSALS:
                raise _failed(claim, f"cannot be given {what}: {error}") from error
            raise


def _misplaced(what: str) -> Held:
    return Held(f"{what} on the node that was chosen; the pod is placed again")


def _failed(claim: Claim, what: str) -> Held:
    return Held(
        f"persistentvolumeclaim {claim.metadata.name!r} {what}", "See the claim's events.", reason=ERROR
    )
