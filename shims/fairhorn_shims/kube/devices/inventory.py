"""A node's devices, as the attributes that the scheduler is sent."""

from collections.abc import Mapping
from typing import NamedTuple

from fairhorn_contract.constraints import MAX_JSON_CHARACTERS
from fairhorn_contract.devices import MAX_DETAILS, MAX_NODE_DEVICES, DeviceGroup, Inventory, encode
from fairhorn_contract.tags import INVENTORY
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import Claims
from fairhorn_shims.kube.devices.classes import expressions, resource_of
from fairhorn_shims.kube.devices.kinds import Device, Kind, NotSurveyed
from fairhorn_shims.kube.devices.objects import UNKNOWN_TYPE, Attribute
from fairhorn_shims.kube.translate.hold import Held

# For requests that want every matching device, and so cannot be met where one is missing from the list.
# An attribute: the node reaches a pool with a fault, or too many devices to list.
PARTLY_KNOWN = "@devices/partly-known"
# The inventory's marks, before a kind's name: the node reaches one that is not listed, or that has taints.
UNLISTED, TAINTED = "unlisted/", "tainted/"

_MOST_MARKS = 256  # an inventory's text is bounded


class _Listed(NamedTuple):
    device: Device
    capacity: parts.Amounts | None


class Inventories:
    def __init__(self, catalog: Catalog, claims: Claims) -> None:
        self.tied: set[str] = set()
        """The attributes that some claim's constraints have named. No others are sent."""
        self._catalog = catalog
        self._claims = claims
        self._resources: dict[Kind, tuple[str, ...]] = {}

    def reconsider(self) -> bool:
        """Call when a class or a kind has changed. True if some kind is now offered as other resources."""
        before, self._resources = self._resources, {}
        now = {kind: self._resources_of(kind) for kind in before if kind.count}
        return any(names != before[kind] for kind, names in now.items())

    def of_node(self, node: str, attributes: Mapping[str, str]) -> dict[str, str]:
        """The scheduler keeps devices by node, so what is held from another node is left out."""
        listed: list[_Listed] = []
        marks: set[str] = set()
        partly_known = False
        for reached in self._catalog.reached_from(node, attributes):
            partly_known |= reached.pool in self._catalog.faults
            for device in reached.devices:
                model = device.kind.model
                holders = self._claims.holders(device.id)
                elsewhere = [part for claim, part in holders if self._claims.home(claim) != node]
                left = parts.left_of(model.shared_capacity, elsewhere)
                if model.traits.refused_field or (elsewhere and left is None):
                    marks.add(UNLISTED + device.kind.name)
                elif self._resources_of(device.kind):
                    listed.append(_Listed(device, left))
                    if model.traits.taints:
                        marks.add(TAINTED + device.kind.name)
        if len(marks) > _MOST_MARKS:
            marks, partly_known = set(), True
        count = min(len(listed), MAX_NODE_DEVICES)
        while len(text := self._text(node, listed[:count], marks)) > MAX_JSON_CHARACTERS:
            count //= 2
        sent = {INVENTORY: text} if count else {}
        return sent | {PARTLY_KNOWN: ""} if partly_known or count < len(listed) else sent

    def _text(self, node: str, listed: list[_Listed], marks: set[str]) -> str:
        numbers: dict[str, dict[Attribute, str]] = {name: {} for name in sorted(self.tied)}
        alike: dict[object, tuple[list[str], _Listed, dict[str, str]]] = {}
        for each in listed:
            values = {}
            for name, known in numbers.items():
                if (value := each.device.attribute(name)) and value != UNKNOWN_TYPE:
                    values[name] = known.setdefault(value, str(len(known)))
            key = each.device.kind, *values.items(), *(each.capacity or {}).values()
            alike.setdefault(key, ([], each, values))[0].append(each.device.id.name_on(node))
        groups = (
            DeviceGroup(tuple(names), device.kind.name, self._resources_of(device.kind), values, capacity)
            for names, (device, capacity), values in alike.values()
        )
        return encode(Inventory(version=1, groups=tuple(groups), marks=frozenset(marks)))

    def _resources_of(self, kind: Kind) -> tuple[str, ...]:
        if kind not in self._resources:
            classes = self._catalog.classes
            names = {resource_of(name, classes) for name in classes if self._offers(name, kind)}
            self._resources[kind] = tuple(sorted(names)[:MAX_DETAILS])
        return self._resources[kind]

    def _offers(self, name: str, kind: Kind) -> bool:
        try:
            selectors = expressions(self._catalog.classes[name].spec.selectors, name)
            return self._catalog.kinds.verdict(selectors, kind)[1] is True
        except (Held, NotSurveyed):
            return False
