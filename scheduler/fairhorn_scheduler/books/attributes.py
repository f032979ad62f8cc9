"""The nodes by their attributes and taints."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from weakref import WeakValueDictionary

from fairhorn_contract.constraints import NodeFilter, Taint

from ..model.node import Node, Taints
from ..model.steps import Meter
from .facts import FactIndex

_REMEMBERED_FILTERS = 128


class Attributes:
    def __init__(self, nodes: Mapping[str, Node], meter: Meter) -> None:
        self._meter = meter
        self._nodes = nodes
        self._facts: FactIndex[Node] = FactIndex(nodes.values, lambda node: node.attributes)
        self._taints: WeakValueDictionary[tuple[Taint, ...], Taints] = WeakValueDictionary()
        self._matching: dict[NodeFilter, Set[Node]] = {}
        self.having, self.by_value = self._facts.having, self._facts.by_value
        self.soft_tainted: dict[Node, None] = {}
        self._classes: dict[Hashable, list[Set[Node]]] = {}

    def set(
        self, node: Node, attributes: Mapping[str, str], taints: tuple[Taint, ...], soft: tuple[Taint, ...]
    ) -> None:
        self.forget(node)
        node.attributes = attributes
        node.taints = self._taints.setdefault(taints, Taints(taints)) if taints else None
        node.soft_taints = soft
        if soft:
            self.soft_tainted[node] = None
        self._facts.add(node)

    def forget(self, node: Node) -> None:
        self._facts.remove(node)
        self.soft_tainted.pop(node, None)
        self._matching.clear()
        self._classes.clear()

    def matching(self, filter: NodeFilter) -> Set[Node]:
        """The nodes whose attributes pass a filter. Taints are a separate matter."""
        nodes = self._matching.get(filter)
        if nodes is None:
            if len(self._matching) >= _REMEMBERED_FILTERS:
                del self._matching[next(iter(self._matching))]
            nodes = self._matching[filter] = self._facts.matching(filter.nodes)
            tests = sum(len(tests) for match in filter.nodes for tests in match)
            self._meter.steps += (tests + 1) * (5 + max(len(nodes), len(self._nodes) // 8) // 16)
        return nodes

    def passing(self, filter: NodeFilter) -> list[Node]:
        """Drained ones too, and in no fixed order."""
        nodes = self.matching(filter) if filter.nodes else self._nodes.values()
        self._meter.steps += len(nodes) // 8
        return [node for node in nodes if not node.taints or node.taints.tolerated_by(filter)]

    def classes(self, key: Hashable, sets: Callable[[], Iterable[Set[Node]]]) -> list[Set[Node]]:
        """All nodes, in classes that none of the sets cuts through. They are remembered under `key`."""
        if key not in self._classes:
            if len(self._classes) >= _REMEMBERED_FILTERS:
                del self._classes[next(iter(self._classes))]
            classes: list[Set[Node]] = [frozenset(self._nodes.values())]
            for some in sets():
                self._meter.steps += len(self._nodes) // 16 + len(classes)
                classes = [
                    part
                    for each in classes
                    for part in ((each,) if each.isdisjoint(some) else (each & some, each - some))
                    if part
                ]
            self._classes[key] = classes
        return self._classes[key]
