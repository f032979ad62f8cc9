"""The devices that drivers publish: slices gathered into pools, and which nodes reach each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from fairhorn_contract.constraints import Taint, matches
from fairhorn_contract.tags import NODE_ID
from fairhorn_shims.kube.devices.kinds import Device, Kinds, Reach
from fairhorn_shims.kube.devices.objects import (
    DeviceClass,
    DeviceId,
    DeviceSpec,
    ResourceSlice,
    SliceSpec,
    TaintRule,
    TaintRuleSpec,
    TaintSelector,
)
from fairhorn_shims.kube.devices.selectors import selector
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import node_match

PoolId: TypeAlias = tuple[str, str]  # the driver, and the pool's name

_HARD_EFFECTS = ("NoSchedule", "NoExecute")
_NOWHERE = Reach("", (), None)


@dataclass(slots=True, eq=False)
class Slice:
    """One of the newest generation of its pool."""

    pool: PoolId
    reach: Reach
    devices: list[Device]  # none while the pool has a fault


class Catalog:
    """Changes are noted at once and take effect in `rebuild`, a pool at a time."""

    def __init__(self, classes: Mapping[str, DeviceClass]) -> None:
        self.classes = classes
        self.kinds = Kinds()
        self.devices: dict[DeviceId, Device] = {}
        self.faults: dict[PoolId, str] = {}
        """Why a pool's devices cannot be given."""
        self.stale_pools: dict[PoolId, None] = {}
        # By the pool that they name, if any. Two API versions may serve one rule, so each is counted.
        self._rules: dict[str | None, Counter[TaintRuleSpec]] = {}
        self._published: dict[PoolId, dict[str, SliceSpec]] = {}
        self._slices: dict[PoolId, list[Slice]] = {}
        # By node; under the empty name, those that are local to none.
        self._by_node: defaultdict[str, dict[Slice, None]] = defaultdict(dict)

    def slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old and new and old.spec == new.spec:
            return
        if old:
            del self._published[_pool_of(old.spec)][old.metadata.name]
            self.stale_pools[_pool_of(old.spec)] = None
        if new:
            self._published.setdefault(_pool_of(new.spec), {})[new.metadata.name] = new.spec
            self.stale_pools[_pool_of(new.spec)] = None

    def rule_changed(self, old: TaintRule | None, new: TaintRule | None) -> None:
        if old and new and old.spec == new.spec:
            return
        for rule, change in ((old, -1), (new, 1)):
            if rule and (which := rule.spec.device_selector):
                rules = self._rules.pop(which.pool, Counter()) + Counter({rule.spec: change})
                if rules:
                    self._rules[which.pool] = rules
                self._outdate(which)

    def class_changed(self, name: str) -> None:
        for rule in chain(*self._rules.values()):
            if rule.device_selector and rule.device_selector.device_class_name == name:
                self._outdate(rule.device_selector)

    def rebuild(self, pool: PoolId) -> list[Reach]:
        """Returns the reach of each slice that the pool had or has."""
        specs = [spec for _, spec in sorted(self._published[pool].items())]
        newest = max((spec.pool.generation for spec in specs), default=0)
        specs = [spec for spec in specs if spec.pool.generation == newest]
        if sum(self.kinds.learn_serials(spec.driver, spec.devices) for spec in specs):
            self._outdate(TaintSelector(driver=pool[0]))
        del self.stale_pools[pool]
        self.faults.pop(pool, None)
        if fault := _fault(specs):
            self.faults[pool] = fault
        # The new come before the old go, so that a model outlives the change with all that is known of it.
        old = self._slices.pop(pool, [])
        new = [self._slice(pool, spec) for spec in specs]
        for each in old:
            del self._by_node[each.reach.node][each]
            if not self._by_node[each.reach.node]:
                del self._by_node[each.reach.node]
            for device in each.devices:
                self.kinds.remove(device)
                del self.devices[device.id]
        for each in new:
            self._by_node[each.reach.node][each] = None
            self.devices.update((device.id, device) for device in each.devices)
        if new:
            self._slices[pool] = new
        else:
            del self._published[pool]
        return [each.reach for each in (*old, *new)]

    def reached_from(self, node: str, attributes: Mapping[str, str]) -> Iterator[Slice]:
        """The node's own come first."""
        yield from sorted(self._by_node.get(node, ()), key=lambda each: each.pool)
        if remote := self._by_node.get(""):
            facts = {**attributes, NODE_ID: node}
            reached = (each for each in remote if matches(each.reach.match, facts))
            yield from sorted(reached, key=lambda each: each.pool)

    def _outdate(self, which: TaintSelector) -> None:
        for driver, name in self._published:
            if which.driver in (None, driver) and which.pool in (None, name):
                self.stale_pools[driver, name] = None

    def _slice(self, pool: PoolId, spec: SliceSpec) -> Slice:
        try:
            reach, refused = _reach(spec), spec.refused_field
        except Held:
            reach, refused = _NOWHERE, "a nodeSelector with an unknown operator"
        devices = []
        for each in () if pool in self.faults else spec.devices:
            id = DeviceId(*pool, each.name)
            devices.append(
                self.kinds.add(id, each, reach, self._taints(id, each), refused or each.refused_field)
            )
        return Slice(pool, reach, devices)

    def _taints(self, id: DeviceId, spec: DeviceSpec) -> tuple[Taint, ...]:
        if not spec.taints and not self._rules:
            return ()
        rules = chain(self._rules.get(None, ()), self._rules.get(id.pool, ()))
        ruled = (rule.taint for rule in rules if self._selects(rule.device_selector, id, spec))
        taints = {(each.key, each.value, each.effect) for each in (*spec.taints, *ruled)}
        return tuple(Taint(*each) for each in sorted(taints) if each[2] in _HARD_EFFECTS)

    def _selects(self, which: TaintSelector | None, id: DeviceId, spec: DeviceSpec) -> bool:
        if which is None:
            return False
        if any(
            wanted not in (None, own)
            for wanted, own in zip((which.driver, which.pool, which.device), id, strict=True)
        ):
            return False
        selectors = which.selectors
        if which.device_class_name:
            if which.device_class_name not in self.classes:
                return False
            selectors += self.classes[which.device_class_name].spec.selectors
        return all(
            selector(each.cel.expression).judge(id.driver, spec) is True for each in selectors if each.cel
        )


def _pool_of(spec: SliceSpec) -> PoolId:
    return spec.driver, spec.pool.name


def _reach(spec: SliceSpec) -> Reach:
    if spec.node_name:
        return Reach(spec.node_name, (), None)
    if spec.node_selector:
        return Reach("", node_match(spec.node_selector), spec.node_selector)
    return Reach("", ((),), None) if spec.all_nodes else _NOWHERE


def _fault(specs: list[SliceSpec]) -> str:
    if any(spec.pool.resource_slice_count != len(specs) for spec in specs):
        return "is incomplete"
    names = Counter(device.name for spec in specs for device in spec.devices)
    return "names a device twice" if len(names) < names.total() else ""
