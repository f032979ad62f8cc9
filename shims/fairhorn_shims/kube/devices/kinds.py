"""Sorts devices into few kinds, such that every selector in use says the same of all devices of a kind.

A *model* is all that describes a device, less its *serials*: attributes such as `uuid` or `index` that
tell one device from the next. A selector that reads no serial is run once for each model. One that does
is run on every device, and only the devices on which it gives an unusual verdict get a kind of their own.
So `uuid == 'GPU-7'` changes one node of 5,000, and `productName == 'H100'` changes none.
"""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from fairhorn_contract.constraints import Match, Taint
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.objects import Attribute, Capacity, DeviceId, DeviceSpec, qualified
from fairhorn_shims.kube.devices.pacing import paced
from fairhorn_shims.kube.devices.selectors import Verdict, selector
from fairhorn_shims.kube.objects import NodeSelector

# An attribute with more values than this, among all of a driver's devices or in one slice, is a serial.
_MOST_VALUES, _MOST_IN_A_SLICE = 32, 3
_REMEMBERED_VERDICTS = 4096
_REMEMBERED_SURVEYS = 32


class NotSurveyed(Exception):
    """A selector has yet to be run on every device of some model. `Kinds.survey` will do that."""


class Reach(NamedTuple):
    """The nodes from which a slice's devices can be used."""

    node: str  # empty unless they are local to one
    match: Match
    selector: NodeSelector | None


class Traits(NamedTuple):
    driver: str
    attributes: tuple[tuple[str, Attribute], ...]
    serials: tuple[str, ...]
    capacity: tuple[tuple[str, Capacity], ...]
    shareable: bool
    local: bool
    taints: tuple[Taint, ...]
    refused_field: str


@dataclass(slots=True, eq=False)
class Device:
    id: DeviceId
    spec: DeviceSpec
    reach: Reach
    kind: "Kind"

    def attribute(self, name: str) -> Attribute | None:
        attributes = self.spec.attributes
        return attributes.get(name) or attributes.get(name.removeprefix(f"{self.id.driver}/"))


class Model:
    def __init__(self, traits: Traits, sample: DeviceSpec) -> None:
        self.traits = traits
        self.sample = sample
        self.capacity: Mapping[str, Capacity] = {
            qualified(name, traits.driver): each for name, each in traits.capacity
        }
        self.shared_capacity = parts.totals(self.capacity) if traits.shareable else None
        self.devices: dict[Device, None] = {}
        # By expression: of those that read no serial, and for most devices of those that do.
        self.verdicts: dict[str, Verdict] = {}
        self.usual: dict[str, Verdict] = {}
        self.first_failures: dict[str, str] = {}

    def judge(self, expression: str, spec: DeviceSpec) -> Verdict:
        """Each failure reads like the first. One that quotes a serial would make a kind of every device."""
        verdict = selector(expression).judge(self.traits.driver, spec)
        return self.first_failures.setdefault(expression, verdict) if isinstance(verdict, str) else verdict


@dataclass(slots=True, eq=False)
class Kind:
    name: str
    model: Model
    unusual: Mapping[str, Verdict] = field(default_factory=dict)
    count: int = 0


class Kinds:
    def __init__(self) -> None:
        self.by_name: dict[str, Kind] = {}
        self.wanted_surveys: dict[tuple[str, Model], dict[Device, Verdict]] = {}
        """In the order of their turns, each with its verdicts so far."""
        self._models: dict[Traits, Model] = {}
        self._kinds: dict[tuple[Model, frozenset[tuple[str, Verdict]]], Kind] = {}
        self._serials: defaultdict[str, set[str]] = defaultdict(set)
        self._values: defaultdict[tuple[str, str], set[Attribute]] = defaultdict(set)

    def learn_serials(self, driver: str, devices: Sequence[DeviceSpec]) -> bool:
        """True if there are new ones, so that the driver's earlier devices are to be sorted again."""
        serials = self._serials[driver]
        found: defaultdict[str, set[Attribute]] = defaultdict(set)
        for device in devices:
            for name in device.attributes.keys() - serials:
                found[name].add(device.attributes[name])
        known = len(serials)
        for name, values in found.items():
            self._values[driver, name] |= values
            if len(values) > _MOST_IN_A_SLICE or len(self._values[driver, name]) > _MOST_VALUES:
                serials.add(name)
                del self._values[driver, name]
        return len(serials) > known

    def add(
        self, id: DeviceId, spec: DeviceSpec, reach: Reach, taints: tuple[Taint, ...], refused_field: str
    ) -> Device:
        serials = self._serials[id.driver]
        traits = Traits(
            id.driver,
            tuple(sorted(each for each in spec.attributes.items() if each[0] not in serials)),
            tuple(sorted(serials & spec.attributes.keys())),
            tuple(sorted(spec.capacity.items())),
            spec.allow_multiple_allocations,
            bool(reach.node),
            taints,
            refused_field,
        )
        model = self._models.get(traits) or self._models.setdefault(traits, Model(traits, spec))
        verdicts = {expression: model.judge(expression, spec) for expression in model.usual}
        device = Device(id, spec, reach, self._join(model, verdicts))
        model.devices[device] = None
        return device

    def remove(self, device: Device) -> None:
        model = device.kind.model
        self._leave(device.kind)
        del model.devices[device]
        if not model.devices:
            del self._models[model.traits]

    def verdict(self, expressions: Iterable[str], kind: Kind) -> tuple[str, Verdict]:
        """The first expression that does not hold for the kind, and why. Raises NotSurveyed."""
        for expression in expressions:
            if (verdict := self._verdict(expression, kind)) is not True:
                return expression, verdict
        return "", True

    async def survey(self, in_use: Set[str], seconds: float) -> list[Device]:
        """Run the wanted selectors for about this long. Returns the devices whose kind has changed.

        Devices may be added or removed between calls, and not during one. A survey that is cut short goes
        to the back, so that a slow selector holds up no other.
        """
        changed: list[Device] = []
        deadline = time.monotonic() + seconds
        async for (expression, model), verdicts in paced(self.wanted_surveys.items()):
            if expression not in in_use:
                del self.wanted_surveys[expression, model]
                continue
            async for device in paced(each for each in model.devices if each not in verdicts):
                verdicts[device] = model.judge(expression, device.spec)
                if time.monotonic() >= deadline:
                    self.wanted_surveys[expression, model] = self.wanted_surveys.pop((expression, model))
                    return changed
            del self.wanted_surveys[expression, model]
            changed += self._sort(expression, model, {each: verdicts[each] for each in model.devices}, in_use)
        return changed

    def _sort(
        self, expression: str, model: Model, verdicts: Mapping[Device, Verdict], in_use: Set[str]
    ) -> list[Device]:
        if not verdicts:
            return []
        if len(model.usual) >= _REMEMBERED_SURVEYS:
            model.usual = {each: usual for each, usual in model.usual.items() if each in in_use}
        ((usual, _),) = Counter(verdicts.values()).most_common(1)
        model.usual[expression] = usual
        model.first_failures = {
            each: why for each, why in model.first_failures.items() if each in model.usual
        }
        changed = []
        for device, verdict in verdicts.items():
            if verdict != usual or not device.kind.unusual.keys() <= model.usual.keys():
                before, device.kind = (
                    device.kind,
                    self._join(model, {**device.kind.unusual, expression: verdict}),
                )
                self._leave(before)
                changed.append(device)
        return changed

    def _verdict(self, expression: str, kind: Kind) -> Verdict:
        model = kind.model
        if expression in model.usual:
            return kind.unusual.get(expression, model.usual[expression])
        if expression not in model.verdicts:
            if selector(expression).may_read(model.traits.serials):
                self.wanted_surveys.setdefault((expression, model), {})
                raise NotSurveyed
            if len(model.verdicts) >= _REMEMBERED_VERDICTS:
                model.verdicts.clear()
            model.verdicts[expression] = selector(expression).judge(model.traits.driver, model.sample)
        return model.verdicts[expression]

    def _join(self, model: Model, verdicts: Mapping[str, Verdict]) -> Kind:
        unusual = {
            each: verdict for each, verdict in verdicts.items() if verdict != model.usual.get(each, verdict)
        }
        key = model, frozenset(unusual.items())
        kind = self._kinds.get(key)
        if kind is None:
            kind = self._kinds[key] = Kind(_name(model.traits, unusual), model, unusual)
            self.by_name[kind.name] = kind
        kind.count += 1
        return kind

    def _leave(self, kind: Kind) -> None:
        kind.count -= 1
        if not kind.count:
            del self._kinds[kind.model, frozenset(kind.unusual.items())], self.by_name[kind.name]


def _name(traits: Traits, unusual: Mapping[str, Verdict]) -> str:
    """People see it in lists of nodes, and it is the same in every run."""
    product = dict(traits.attributes).get("productName")
    digest = hashlib.blake2s(repr((traits, sorted(unusual.items()))).encode(), digest_size=6).hexdigest()
    return f"{(product and product.string) or traits.driver}#{digest}"
