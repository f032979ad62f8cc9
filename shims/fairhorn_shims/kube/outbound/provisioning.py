"""Has a pod's `WaitForFirstConsumer` claims provisioned for the node that was chosen for it."""

import time
from collections.abc import Mapping

from fairhorn_contract.constraints import matches
from fairhorn_contract.tags import NODE_ID
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.objects import Claim, Pod
from fairhorn_shims.kube.translate.hold import ERROR, Held
from fairhorn_shims.kube.translate.tags import duration
from fairhorn_shims.kube.translate.volumes import SELECTED_NODE, pending_volumes
from fairhorn_shims.kubeapi import Refused, resources

_TIMEOUT_SECONDS = 600
# Claims and volumes come on separate watches, so a claim can be seen bound to a volume that is not seen yet.
_CACHE_LAG_SECONDS = 2.0


class Provisioning:
    def __init__(self, context: Context, node: str, attributes: Mapping[str, str]) -> None:
        self._context = context
        self._node = node
        self._attributes = {**attributes, NODE_ID: node}
        timeout = duration(context.settings.get("service.volumeBindTimeout", "")) or _TIMEOUT_SECONDS
        self._sound_at = time.monotonic()
        self._deadline = self._sound_at + timeout
        # For each claim known to have been given the node: the version that a lagging cache may still show.
        self._annotated_from: dict[str, str] = {}

    async def advance(self, pod: Pod) -> bool:
        """True once every claim is bound. Raises Held if the pod must be placed anew."""
        try:
            needs = pending_volumes(pod, self._context.cluster.storage)
        except Held:
            if time.monotonic() - self._sound_at > _CACHE_LAG_SECONDS:
                raise
            return False
        self._sound_at = time.monotonic()
        if not all(matches(match, self._attributes) for match in needs.nodes):
            raise Held("the pod's volumes cannot be used on the node that was chosen; it is placed again")
        for claim in needs.to_provision:
            if self._sound_at > self._deadline:
                raise _failed(claim, "was not provisioned in time")
            if SELECTED_NODE in claim.metadata.annotations:
                self._annotated_from.setdefault(claim.metadata.uid, "")
            else:
                await self._select_node(claim)
        return not needs.to_provision

    async def _select_node(self, claim: Claim) -> None:
        meta = claim.metadata
        if meta.uid in self._annotated_from:
            if self._annotated_from[meta.uid] != meta.resource_version:  # the provisioner took it off again
                raise _failed(claim, "could not be provisioned for the node that was chosen")
            return
        # With the version, two pods that share the claim cannot each select their own node.
        patch = {"resourceVersion": meta.resource_version, "annotations": {SELECTED_NODE: self._node}}
        path = resources.PERSISTENT_VOLUME_CLAIMS.path(meta.namespace, meta.name)
        try:
            await self._context.api.patch(path, {"metadata": patch})
        except Refused as error:
            if error.status in (400, 403, 422):
                raise _failed(claim, f"cannot be given its node: {error}") from error
            raise
        self._annotated_from[meta.uid] = meta.resource_version


def _failed(claim: Claim, what: str) -> Held:
    return Held(
        f"persistentvolumeclaim {claim.metadata.name!r} {what}", "See the claim's events.", reason=ERROR
    )
