"""Devices that no pod in a queue accounts for, which are sent as foreign work.

They are those of other schedulers' claims, of claims whose pods have gone, and of ones not yet bound.
"""

from collections.abc import Mapping

from fairhorn_contract.devices import encode, parse_grants
from fairhorn_contract.tags import GRANTS, STOPPING, TRUE
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices.claims import ClaimRecord, Claims
from fairhorn_shims.kube.devices.objects import Consumer, DeviceClass
from fairhorn_shims.kube.devices.results import grants_of
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import PodRecord


class Holders:
    def __init__(
        self, context: Context, mirror: Mirror, claims: Claims, classes: Mapping[str, DeviceClass]
    ) -> None:
        self._client = context.client
        self._pods = context.cluster.pods.informer.objects
        self._nodes = mirror.nodes
        self._claims = claims
        self._classes = classes
        self._wanted: dict[ClaimRecord, Allocation] = {}
        self._by_node: dict[str, dict[str, Allocation]] = {}
        mirror.node_listeners.append(self._node_changed)

    def update(self, claim: ClaimRecord) -> None:
        before, now = self._wanted.pop(claim, None), self._holder(claim)
        if now:
            self._wanted[claim] = now
        if before == now:
            return
        if before:
            del self._by_node[before.node_id][before.key]
            if not self._by_node[before.node_id]:
                del self._by_node[before.node_id]
            if not now or now.key != before.key:
                self._client.release("", before.key)
        if now:
            self._by_node.setdefault(now.node_id, {})[now.key] = now
            self._put(now)

    def _node_changed(self, name: str) -> None:
        for holder in self._by_node.get(name, {}).values():
            self._put(holder)

    def _put(self, holder: Allocation) -> None:
        if holder.node_id in self._nodes:
            self._client.put_allocation(holder)

    def _holder(self, claim: ClaimRecord) -> Allocation | None:
        node = self._claims.home(claim)
        if not node or not claim.taken:
            return None
        carriers = {user.uid for user in self._claims.users(claim.key) if _carries(user, claim)}
        others = [each for each in claim.stored.status.reserved_for if each.uid not in carriers]
        is_needed = any(map(self._lives, others))
        if carriers and not is_needed:
            return None
        tags = {GRANTS: encode(grants_of(claim, node, self._classes))}
        # Work cannot stop being about to stop, so that takes a key of its own.
        if claim.leaving or (others and not is_needed):
            return Allocation(
                "", f"freed-claim-{claim.uid}@{node}", {}, node_id=node, tags=tags | {STOPPING: TRUE}
            )
        return Allocation("", f"claim-{claim.uid}@{node}", {}, node_id=node, tags=tags)

    def _lives(self, consumer: Consumer) -> bool:
        pod = self._pods.get(consumer.uid)
        return consumer.resource != "pods" or (pod is not None and not pod.finished)


def _carries(record: PodRecord, claim: ClaimRecord) -> bool:
    text = record.allocation.tags.get(GRANTS) if record.allocation else None
    return text is not None and any(grant.shared == claim.uid for grant in parse_grants(text))
