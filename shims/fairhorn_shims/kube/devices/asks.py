"""What a pod's claims add to its ask, or to its allocation once it has a node."""

from dataclasses import dataclass, field, replace

import msgspec

from fairhorn_contract import devices as contract
from fairhorn_contract.constraints import Affinity, Match, Test, parse_constraints
from fairhorn_contract.tags import CLAIMS, CONSTRAINTS, GRANTS, NODE_ID
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import ClaimRecord, Claims
from fairhorn_shims.kube.devices.objects import ClaimAllocation
from fairhorn_shims.kube.devices.requests import Demands
from fairhorn_shims.kube.devices.results import grants_of
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.hold import SILENT, Held, unsupported
from fairhorn_shims.kube.translate.matches import node_match

# Before a claim's uid: a label of each pod that shares it.
_SHARES = "@resourceclaim/"


@dataclass(slots=True)
class Needs:
    claims: dict[str, contract.Claim] = field(default_factory=dict)  # by uid
    nodes: list[Match] = field(default_factory=list)
    # The labels of claims whose pods must all come to the node of the first.
    together: list[str] = field(default_factory=list)
    note: str = ""


class DeviceAsks:
    def __init__(self, catalog: Catalog, claims: Claims, demands: Demands) -> None:
        self._catalog = catalog
        self._claims = claims
        self._demands = demands

    def needs(self, record: PodRecord) -> Needs:
        """Of a pod that has no node. Raises Held or NotSurveyed."""
        needs = Needs()
        for claim in self._claims.of_pod(record.pod):
            if claim.leaving:
                raise Held(f"{claim} is being given back", reason=SILENT)
            try:
                if claim.allocation is None:
                    self._add_requests(needs, claim)
                else:
                    _add_allocated(needs, claim, claim.allocation)
            except Held as held:
                raise Held(f"{claim}: {held.message}", held.remedy, reason=held.reason) from None
        return needs

    def pending(self, needs: Needs, allocation: Allocation) -> Allocation:
        """Raises Held."""
        tags = dict(allocation.tags)
        try:
            if needs.claims:
                tags[CLAIMS] = contract.encode(
                    contract.Claims(version=1, claims=tuple(needs.claims.values()))
                )
                contract.parse_claims(tags[CLAIMS])
            if needs.nodes or needs.together:
                together = [Affinity(((Test(label, "exists"),),), (NODE_ID,)) for label in needs.together]
                tags[CONSTRAINTS] = _extended(tags[CONSTRAINTS], needs.together, needs.nodes, together)
                parse_constraints(tags[CONSTRAINTS])
        except ValueError as error:
            raise Held(
                f"the pod's resourceclaims are too large: {error}", "Use fewer or simpler claims."
            ) from None
        return replace(allocation, tags=tags)

    def placed(self, record: PodRecord, allocation: Allocation) -> Allocation:
        claims = [each for each in self._claims.used_by(record) if self._claims.home(each) == record.node]
        grants = [grant for each in claims for grant in grants_of(each, record.node, self._catalog.classes)]
        tags = {**allocation.tags, GRANTS: contract.encode(grants)}
        # The other pods of its claim still look for it, until they are asked for again with its node.
        if shared := [_SHARES + each.uid for each in claims if each.assumed and self.is_shared(each)]:
            tags[CONSTRAINTS] = _extended(tags[CONSTRAINTS], shared, [], [])
        return replace(allocation, tags=tags)

    def is_shared(self, claim: ClaimRecord) -> bool:
        return len(self._claims.users(claim.key)) > 1

    def _add_requests(self, needs: Needs, claim: ClaimRecord) -> None:
        demand = self._demands.of(claim.stored.spec.devices)
        needs.note = needs.note or demand.note
        if demand.nodes:
            needs.nodes.append((demand.nodes,))
        if not demand.claim.requests:
            return
        needs.claims[claim.uid] = demand.claim
        if self.is_shared(claim):
            needs.claims[claim.uid] = msgspec.structs.replace(demand.claim, shared=claim.uid)
            if demand.may_be_local:
                needs.together.append(_SHARES + claim.uid)


def _add_allocated(needs: Needs, claim: ClaimRecord, allocation: ClaimAllocation) -> None:
    if any(each.binding_conditions for each in allocation.devices.results):
        raise unsupported("bindingConditions", "in its allocation")
    if allocation.node_selector:
        needs.nodes.append(node_match(allocation.node_selector))
    if allocation.node and claim.taken:  # so that it is charged, if no other pod is
        needs.claims[claim.uid] = contract.Claim(shared=claim.uid)


def _extended(text: str, labels: list[str], nodes: list[Match], affinity: list[Affinity]) -> str:
    own = parse_constraints(text)
    return msgspec.structs.replace(
        own,
        labels={**own.labels, **dict.fromkeys(labels, "")},
        nodes=(*own.nodes, *nodes),
        affinity=(*own.affinity, *affinity),
    ).encode()
