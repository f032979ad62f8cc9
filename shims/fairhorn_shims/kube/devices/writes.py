"""Writes to a claim. Each is on condition of the version last seen, so none can land on a newer one."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from fairhorn_shims.kube.devices import verbatim
from fairhorn_shims.kube.devices.claims import ClaimRecord
from fairhorn_shims.kube.devices.objects import CLAIMS, Consumer, ResourceClaim
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kubeapi import ApiClient, Refused

FINALIZER = "resource.kubernetes.io/delete-protection"
# A merge patch would drop each null in a driver's parameters.
_JSON_PATCH = "application/json-patch+json"
_FINALIZERS, _CONSUMERS = "/metadata/finalizers", "/status/reservedFor"

_decode = msgspec.json.Decoder(ResourceClaim).decode


class Writer:
    """A method that returns has moved the claim's record on: by the write, or by reading it after a conflict.

    Hold the claim's `writing` lock. A claim that is gone raises Refused with 404.
    """

    def __init__(self, api: ApiClient, seen: Callable[[ClaimRecord, ResourceClaim], None]) -> None:
        self._api = api
        self._seen = seen

    async def protect(self, claim: ClaimRecord) -> None:
        await self._patch(claim, {_FINALIZERS: [*claim.stored.metadata.finalizers, FINALIZER]})

    async def unprotect(self, claim: ClaimRecord) -> None:
        """Of a claim with no allocation. The new version also shuts out any write still on its way."""
        others = [each for each in claim.stored.metadata.finalizers if each != FINALIZER]
        await self._patch(claim, {_FINALIZERS: others})

    async def reserve(self, claim: ClaimRecord, pod: Pod, provided: Callable[[], bool]) -> None:
        """With the assumed allocation, if there is one."""
        consumer = Consumer("pods", pod.metadata.name, pod.metadata.uid)
        values: dict[str, Any] = {_CONSUMERS: [*claim.stored.status.reserved_for, consumer]}
        version, was_in_doubt = claim.stored.version, claim.in_doubt
        if claim.assumed:
            values["/status/allocation"] = claim.assumed.document
            claim.in_doubt = True
        try:
            await self._patch(claim, values, provided)
        except Refused:
            claim.in_doubt = was_in_doubt and claim.stored.version == version
            raise

    async def keep_for(self, claim: ClaimRecord, consumers: Iterable[Consumer]) -> None:
        await self._patch(claim, {_CONSUMERS: list(consumers)})

    async def deallocate(self, claim: ClaimRecord) -> None:
        await self._patch(claim, {"/status": {}})

    async def _patch(
        self, claim: ClaimRecord, values: dict[str, Any], provided: Callable[[], bool] | None = None
    ) -> None:
        """`values` are by JSON pointer, all in the metadata or all in the status."""
        stored = claim.stored
        try:
            answer = await self._send(stored, values, provided)
        except Refused as error:
            if error.status != 409:
                raise
            answer = await self._api.request("GET", _path(stored))
        newer = _decode(answer)
        if newer.metadata.uid != claim.uid:
            raise Refused(404, f"{claim} has been deleted and made again")
        self._seen(claim, newer)

    async def _send(
        self, stored: ResourceClaim, values: dict[str, Any], provided: Callable[[], bool] | None
    ) -> bytes:
        request, version = self._api.request, stored.metadata.resource_version
        path = _path(stored, "" if _FINALIZERS in values else "status")
        operations = {"/metadata/resourceVersion": version, **values}
        patch = [{"op": "add", "path": pointer, "value": value} for pointer, value in operations.items()]
        try:
            return await request(
                "PATCH", path, patch, content_type=_JSON_PATCH, attempts=1, provided=provided
            )
        except Refused as error:
            if (
                error.status != 422
                or "immutable" not in error.message
                or values.keys() - {_FINALIZERS, _CONSUMERS}
            ):
                raise
        exact = await request("GET", _path(stored), accept=verbatim.PROTOBUF)
        body = verbatim.edited(exact, version, values.get(_FINALIZERS), values.get(_CONSUMERS))
        return await request("PUT", path, body, content_type=verbatim.PROTOBUF, attempts=1, provided=provided)


def _path(stored: ResourceClaim, subresource: str = "") -> str:
    return CLAIMS.path(stored.metadata.namespace, stored.metadata.name, subresource)
