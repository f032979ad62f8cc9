"""What a job could be charged, where that depends on the models and devices that it gets."""

from collections.abc import Collection, Hashable, Iterator
from functools import cached_property
from itertools import islice

from ..books.partition import Partition
from ..model.demand import Demand
from ..model.node import Node
from ..model.resources import Amounts, Resources, Room, add, amounts_of
from ..model.shape import Shape
from .devices import WAYS_TRIED

_SAMPLES_OF_A_MODEL = 16
_FILTERED_SHAPES = 16  # of one job; each may try every node, and this cannot be paused

Models = tuple[str, ...]  # a node's, one for each resource that has any


class Charges:
    """Good for one moment."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._by_shape: dict[tuple[Shape, bool], dict[Models, list[Amounts]]] = {}

    def totals(self, demand: Demand, favoured: Collection[str] = ()) -> list[Amounts]:
        """Model by model. A member that cannot have that model takes another, if it can a favoured one."""
        filtered = len(demand.parts) <= _FILTERED_SHAPES
        parts = [(self._of(shape.plain, filtered), shape, count) for shape, count in demand.parts]
        totals: dict[Amounts, None] = {}
        for models in self._kinds:
            ways = []
            for by_models, shape, _ in parts:
                others = sorted(by_models, key=lambda each: not any(name in favoured for name in each))
                ways.append(by_models.get(models) or (by_models[others[0]] if others else [shape.charge]))
            for at in range(max(map(len, ways))):
                total: Resources = {}
                for (_, _, count), charges in zip(parts, ways, strict=True):
                    add(total, charges[min(at, len(charges) - 1)], count)
                totals[amounts_of(total)] = None
        return list(totals)

    def _of(self, shape: Shape, filtered: bool) -> dict[Models, list[Amounts]]:
        if (shape, filtered) not in self._by_shape:
            found = self._by_shape[shape, filtered] = {}
            for models, kinds in self._kinds.items():
                nodes = (
                    (node for alike in kinds.values() for node in islice(self._suitable(shape, alike), 1))
                    if filtered
                    else (alike[0] for alike in islice(kinds.values(), _SAMPLES_OF_A_MODEL))
                )
                samples = filter(None, (self._on(shape, node) for node in nodes))
                if charges := [each for some in islice(samples, _SAMPLES_OF_A_MODEL) for each in some]:
                    found[models] = list(dict.fromkeys(charges))
        return self._by_shape[shape, filtered]

    def _on(self, shape: Shape, node: Node) -> list[Amounts]:
        self._partition.meter.steps += 10
        empty = Room(node.capacity)
        ways = self._partition.bookings.ways(shape, node, empty, empty, {})
        return [each.charge for each in islice(ways, WAYS_TRIED)]

    def _suitable(self, shape: Shape, nodes: list[Node]) -> Iterator[Node]:
        for node in nodes:
            self._partition.meter.steps += 1
            if node.suits(shape):
                yield node

    @cached_property
    def _kinds(self) -> dict[Models, dict[Hashable, list[Node]]]:
        """The nodes by their models, and then by their resources and the kinds of their devices."""
        partition = self._partition
        partition.meter.steps += len(partition.nodes) // 2
        equipped: dict[Hashable, list[Node]] = {}
        for node in partition.nodes.values():
            equipped.setdefault((node.equipment, *node.capacity), []).append(node)
        kinds: dict[Models, dict[Hashable, list[Node]]] = {}
        for nodes in equipped.values():
            node = nodes[0]
            kind = *node.capacity, *((group.kind, len(group.names)) for group, _ in node.equipment.groups)
            kinds.setdefault(tuple(node.models.values()), {}).setdefault(kind, []).extend(nodes)
        return kinds
