"""From the scheduler's picks to a claim's `status.allocation`, and from an allocation back to grants."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from fairhorn_contract.devices import Grant
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import Assumed, ClaimRecord, Claims
from fairhorn_shims.kube.devices.classes import resource_of
from fairhorn_shims.kube.devices.kinds import Device
from fairhorn_shims.kube.devices.objects import (
    UNKNOWN_TYPE,
    ClaimAllocation,
    DeviceClaim,
    DeviceClass,
    DeviceId,
    qualified,
)
from fairhorn_shims.kube.devices.requests import Demand, Option, applies
from fairhorn_shims.kube.objects import Requirement


class Outdated(Exception):
    """What the scheduler went by has changed since."""


class _Pick(NamedTuple):
    option: Option
    device: Device

    @property
    def part(self) -> parts.Amounts | None:
        return self.option.choice.parts.get(self.device.kind.name)


class Picks:
    """Checks what was picked on one node against the slices and claims as they are now."""

    def __init__(self, catalog: Catalog, claims: Claims, node: str, attributes: Mapping[str, str]) -> None:
        self._catalog = catalog
        self._claims = claims
        self._node = node
        self._slices = list(catalog.reached_from(node, attributes))
        self._reached = {device.id: device for each in self._slices for device in each.devices}

    def allocation(self, claim: ClaimRecord, demand: Demand, grants: Sequence[Grant]) -> Assumed:
        """Raises Outdated."""
        picks: list[_Pick] = []
        for grant in sorted(grants, key=lambda grant: grant.request):
            try:
                option = demand.options[grant.request][grant.choice]
                pick = _Pick(option, self._reached[DeviceId.named(grant.device, self._node)])
            except LookupError:
                raise Outdated from None
            picks.append(pick if self._is_free(pick, picks) else self._stand_in(pick, picks, demand, grants))
        if not all(self._is_met(request, picks) for request in demand.options) or not _ties_hold(
            demand, picks
        ):
            raise Outdated
        document = _document(claim.stored.spec.devices, picks, self._catalog.classes)
        return Assumed(msgspec.convert(document, ClaimAllocation), document)

    def _is_free(self, pick: _Pick, earlier: list[_Pick]) -> bool:
        if pick.option.choice.admin:
            return True
        others = [part for _, part in self._claims.holders(pick.device.id)]
        others += [
            each.part for each in earlier if each.device is pick.device and not each.option.choice.admin
        ]
        return (
            not others
            or parts.left_of(pick.device.kind.model.shared_capacity, [*others, pick.part]) is not None
        )

    def _stand_in(self, pick: _Pick, earlier: list[_Pick], demand: Demand, grants: Sequence[Grant]) -> _Pick:
        """A device that several nodes reach may be picked on each at once. One just like it will do."""
        wanted = pick.device
        named = {each.device.id for each in earlier} | {
            DeviceId.named(each.device, self._node) for each in grants
        }
        for device in () if wanted.reach.node else self._reached.values():
            if (
                device.kind is wanted.kind
                and device.id not in named
                and all(
                    device.attribute(tie.attribute) == wanted.attribute(tie.attribute)
                    for tie in demand.claim.ties
                    if not tie.distinct
                )
                and self._is_free(other := _Pick(pick.option, device), earlier)
            ):
                return other
        raise Outdated

    def _is_met(self, request: list[Option], picks: list[_Pick]) -> bool:
        own = [pick for pick in picks if any(pick.option is option for option in request)]
        if not own:
            return False
        option, devices = own[0].option, {pick.device for pick in own}
        if len(devices) < len(own) or any(pick.option is not option for pick in own):
            return False
        if any(device.kind.name not in (option.choice.kinds or ()) for device in devices):
            return False
        if option.choice.count != "all":
            return len(devices) == option.choice.count
        every = {device for device in self._reached.values() if device.kind in option.matching}
        return devices == every and not any(each.pool in self._catalog.faults for each in self._slices)


def grants_of(claim: ClaimRecord, node: str, classes: Mapping[str, DeviceClass]) -> list[Grant]:
    """They always name the claim as shared, so that it can pass from one holder to another."""
    if claim.allocation is None:
        return []
    written = dict(option for request in claim.stored.spec.devices.requests for option in request.options())
    return [
        Grant(
            result.id.name_on(node),
            resource_of(
                written[result.request].device_class_name if result.request in written else "", classes
            ),
            parts.consumed_by(result),
            shared=claim.uid,
        )
        for result in claim.allocation.devices.results
        if not result.admin_access
    ]


def _ties_hold(demand: Demand, picks: list[_Pick]) -> bool:
    for number, tie in enumerate(demand.claim.ties):
        values = [pick.device.attribute(tie.attribute) for pick in picks if number in pick.option.choice.ties]
        different = set(values)
        if different & {None, UNKNOWN_TYPE} or len(different) != (
            len(values) if tie.distinct else min(len(values), 1)
        ):
            return False
    return True


def _document(spec: DeviceClaim, picks: list[_Pick], classes: Mapping[str, DeviceClass]) -> dict[str, Any]:
    chosen = {pick.option.name: pick.option.written.device_class_name for pick in picks}
    by_class: defaultdict[str, list[str]] = defaultdict(list)
    for name, class_name in chosen.items():
        by_class[class_name].append(name)
    config = [
        {"source": "FromClass", "requests": names, "opaque": each.opaque}
        for class_name, names in by_class.items()
        for each in classes[class_name].spec.config
    ]
    config += [
        {"source": "FromClaim", "requests": list(each.requests), "opaque": each.opaque}
        for each in spec.config
        if not each.requests or any(applies(each.requests, name) for name in chosen)
    ]
    document: dict[str, Any] = {"devices": {"results": list(map(_result, picks)), "config": config}}
    if term := _node_term([pick.device for pick in picks]):
        document["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return document


def _result(pick: _Pick) -> dict[str, Any]:
    id, written = pick.device.id, pick.option.written
    result: dict[str, Any] = {
        "request": pick.option.name,
        "driver": id.driver,
        "pool": id.pool,
        "device": id.name,
    }
    if written.admin_access:
        result["adminAccess"] = True
    if written.tolerations:
        result["tolerations"] = msgspec.to_builtins(written.tolerations)
    if (part := pick.part) is not None:
        result["shareID"] = str(uuid.uuid4())
        result["consumedCapacity"] = {
            name: parts.written(part[qualified(name, id.driver)]) for name in pick.device.spec.capacity
        }
    return result


def _node_term(devices: list[Device]) -> dict[str, Any]:
    if node := next((device.reach.node for device in devices if device.reach.node), ""):
        return {"matchFields": [msgspec.to_builtins(Requirement("metadata.name", "In", (node,)))]}
    selectors = filter(None, (device.reach.selector for device in devices))
    terms = [term for each in selectors for term in each.node_selector_terms]
    requirements = {
        "matchExpressions": dict.fromkeys(each for term in terms for each in term.match_expressions),
        "matchFields": dict.fromkeys(each for term in terms for each in term.match_fields),
    }
    return {name: msgspec.to_builtins(list(found)) for name, found in requirements.items() if found}
