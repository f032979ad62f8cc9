"""Sorts the nodes by what they could offer a shape, once for all the shapes that ask the same of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from fairhorn_contract.constraints import Match, NodeFilter, Taint, matches

from ..state.node import Node
from ..state.partition import Partition
from ..state.reservation import Reservation
from ..state.resources import Amounts, Resources, add, covers
from ..state.shape import Shape

# Nodes that a filter cannot tell apart, with the same resource types, and all drained or all not.
_Alike = list[Node]
_FEW_NODES = 64


class Stock:
    """One of the nodes' books, such as their capacity, over a set of nodes."""

    def __init__(self, books: list[Mapping[str, int]]) -> None:
        self._distinct = [(dict(book), n) for book, n in Counter(tuple(b.items()) for b in books).items()]
        self.most: Resources = {}
        self.total: Resources = {}
        for book, count in self._distinct:
            add(self.total, ((name, amount) for name, amount in book.items() if amount > 0), count)
            for name, amount in book.items():
                if amount > self.most.get(name, 0):
                    self.most[name] = amount

    def holds(self, amounts: Amounts, count: int = 1) -> bool:
        """Whether `count` asks of this size fit, each on one node."""
        if not covers(self.most, amounts):
            return False
        for book, nodes in self._distinct:
            if covers(book, amounts):
                count -= nodes * min(book[name] // amount for name, amount in amounts)
                if count <= 0:
                    return True
        return False


class Pool:
    """Some nodes. Each figure is taken when it is first read."""

    def __init__(self, groups: list[_Alike]) -> None:
        self.groups = groups

    def __iter__(self) -> Iterator[Node]:
        return (node for alike in self.groups for node in alike)

    @cached_property
    def capacity(self) -> Stock:
        return Stock([node.capacity for node in self])

    @cached_property
    def free(self) -> Stock:
        return Stock([node.free for node in self])

    @cached_property
    def held(self) -> list[Node]:
        return [node for node in self if node.holds]

    @cached_property
    def free_where_held(self) -> Stock:
        return Stock([node.free for node in self.held])

    @cached_property
    def _unheld(self) -> Stock:
        return Stock([node.room for node in self])

    def unheld_but_by(self, own: Reservation | None) -> Stock:
        if own is None or not own.nodes:
            return self._unheld
        return Stock([_with_own(node, own) for node in self])


def _with_own(node: Node, own: Reservation) -> Resources:
    room = dict(node.room)
    add(room, node.holds.get(own, {}).items())
    return room


class Sifting(NamedTuple):
    """Each node is counted under the first test that it fails."""

    unmatched: int
    tainted: int
    drained: int
    taints: set[Taint]
    passing: Pool


class Survey:
    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.nodes_version = partition.nodes_version
        self._siftings: dict[tuple[NodeFilter, str], Sifting] = {}
        self._pools: dict[object, Pool] = {}
        self._by_value: dict[str, dict[str | None, list[Node]]] = {}

    def sift(self, shape: Shape) -> Sifting:
        key = (shape.filter, shape.required_node)
        if key not in self._siftings:
            self._siftings[key] = self._sift(*key)
        return self._siftings[key]

    def equipped(self, shape: Shape) -> Pool:
        """The passing nodes that have every type of resource that the shape needs."""
        passing, names = self.sift(shape).passing, tuple(name for name, _ in shape.amounts)
        if (passing, names) not in self._pools:
            groups = [alike for alike in passing.groups if all(name in alike[0].capacity for name in names)]
            self._pools[passing, names] = self._pool(groups)
        return self._pools[passing, names]

    def unmet(self, shape: Shape) -> list[Match]:
        """The shape's matches that some node fails."""
        required = self.partition.nodes.get(shape.required_node)
        samples = [required] if required else [alike[0] for alike in self._classes[:_FEW_NODES]]
        wanted = shape.filter.nodes
        return [m for m in wanted if not all(matches(m, node.attributes) for node in samples)] or list(wanted)

    @cached_property
    def everywhere(self) -> Pool:
        return self._pool(self._classes)

    @cached_property
    def _nodes(self) -> list[Node]:
        return list(self.partition.nodes.values())

    @cached_property
    def _classes(self) -> list[_Alike]:
        classes: dict[object, _Alike] = {}
        for node in self._nodes:
            classes.setdefault((node.kind, node.schedulable, *node.capacity), []).append(node)
        return list(classes.values())

    def _sift(self, wanted: NodeFilter, required_node: str) -> Sifting:
        if required_node:
            groups = [[node]] if (node := self.partition.nodes.get(required_node)) else []
            unmatched = len(groups)
        else:
            groups, unmatched = self._worth_testing(wanted), len(self._nodes)
        tainted = drained = 0
        taints: set[Taint] = set()
        passing = []
        for alike in groups:
            node = alike[0]
            if not (node.unlimited or wanted.accepts_attributes(node.attributes)):
                continue
            unmatched -= len(alike)
            if not node.unlimited and (untolerated := wanted.untolerated(node.taints)):
                tainted += len(alike)
                taints.update(untolerated)
            elif node.schedulable or required_node:
                passing.append(alike)
            else:
                drained += len(alike)
        return Sifting(unmatched, tainted, drained, taints, self._pool(passing))

    def _pool(self, groups: list[_Alike]) -> Pool:
        return self._pools.setdefault(tuple((alike[0], len(alike)) for alike in groups), Pool(groups))

    def _worth_testing(self, wanted: NodeFilter) -> list[_Alike]:
        # Work that is tied to its volume's node brings a filter each, which must not cost a pass each.
        for match in () if self.partition.unlimited_node else wanted.nodes:
            if (few := self._few_that_may_match(match)) is not None:
                return [[node] for node in few]
        keys = wanted.keys()
        return [
            part
            for alike in self._classes
            for part in ([alike] if keys.isdisjoint(alike[0].kind.naming_keys) else [[n] for n in alike])
        ]

    def _few_that_may_match(self, match: Match) -> list[Node] | None:
        found: dict[Node, None] = {}
        for tests in match:
            choices = (
                [self._nodes_by(test.key).get(value, []) for value in sorted(test.values)]
                for test in tests
                if test.op == "in"
            )
            few = next((lists for lists in choices if sum(map(len, lists)) <= _FEW_NODES), None)
            if few is None:
                return None
            found.update((node, None) for nodes in few for node in nodes)
        return list(found)

    def _nodes_by(self, key: str) -> dict[str | None, list[Node]]:
        if key not in self._by_value:
            by_value = self._by_value[key] = {}
            for node in self._nodes:
                by_value.setdefault(node.attributes.get(key), []).append(node)
        return self._by_value[key]
