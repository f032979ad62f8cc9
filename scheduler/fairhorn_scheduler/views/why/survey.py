"""Sorts the nodes by what they could offer a shape, by set arithmetic and once for all like shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from fairhorn_contract.constraints import Match, NodeFilter, Taint, matches

from ...books.partition import Partition
from ...model.node import Node, Taints
from ...model.reservation import Reservation
from ...model.resources import Amounts, Resources, covers, shift
from ...model.shape import Shape


class Stock:
    """One of the nodes' books, such as their capacity, over a set of nodes."""

    def __init__(self, books: Iterable[tuple[Mapping[str, int], int]]) -> None:
        """Each book comes with the number of nodes that have it."""
        self._distinct = list(books)
        self.most: Resources = {}
        self.total: Resources = {}
        for book, count in self._distinct:
            for name, amount in book.items():
                if amount > 0:
                    self.total[name] = self.total.get(name, 0) + amount * count
                    self.most[name] = max(amount, self.most.get(name, 0))

    def holds(self, amounts: Amounts, count: int = 1) -> bool:
        """Whether `count` asks of this size fit, each on one node."""
        if not covers(self.most, amounts):
            return False
        for book, nodes in self._distinct:
            if covers(book, amounts):
                count -= nodes * min([book[name] // amount for name, amount in amounts], default=count)
                if count <= 0:
                    return True
        return False


class _Numbering(dict[Node, int]):
    """Gives equal books one number, so that a pool is counted without reading each node again."""

    def __init__(self, book_of: Callable[[Node], Mapping[str, int]]) -> None:
        self._book_of = book_of
        self._numbers: dict[object, int] = {}
        self._books: list[Resources] = []

    def __missing__(self, node: Node) -> int:
        book = self._book_of(node)
        number = self[node] = self._numbers.setdefault(tuple(book.items()), len(self._books))
        if number == len(self._books):
            self._books.append(dict(book))
        return number

    def books_of(self, nodes: Iterable[Node]) -> list[tuple[Resources, int]]:
        return [
            (self._books[number], count) for number, count in Counter(map(self.__getitem__, nodes)).items()
        ]

    def kinds_of(self, nodes: Iterable[Node]) -> list[tuple[Node, Resources, int]]:
        """One node for each book and equipment, with that book and how many nodes are like it."""
        alike: dict[object, list[Node]] = {}
        for node in nodes:
            alike.setdefault((self[node], node.equipment), []).append(node)
        return [(some[0], self._books[self[some[0]]], len(some)) for some in alike.values()]


class Pool:
    """Some nodes, in no fixed order. Each figure is taken when it is first read."""

    def __init__(self, survey: Survey, nodes: frozenset[Node]) -> None:
        self.nodes = nodes
        self._capacity, self._free, self._room = survey.capacities, survey.frees, survey.rooms
        self._held_nodes = survey.partition.ledger.held_nodes

    @cached_property
    def capacity(self) -> Stock:
        return Stock(self._capacity.books_of(self.nodes))

    @cached_property
    def free(self) -> Stock:
        return Stock(self._free.books_of(self.nodes))

    @cached_property
    def empty_kinds(self) -> list[tuple[Node, Resources, int]]:
        return self._capacity.kinds_of(self.nodes)

    @cached_property
    def free_kinds(self) -> list[tuple[Node, Resources, int]]:
        return self._free.kinds_of(self.nodes)

    def unheld_kinds(self, own: Reservation | None) -> list[tuple[Node, Resources, int]]:
        held = [node for node in (own.nodes if own else ()) if node in self.nodes]
        with_own = [(node, _with_own(node, own), 1) for node in held if own]
        return [*self._room.kinds_of(self.nodes.difference(held)), *with_own]

    @cached_property
    def held(self) -> Set[Node]:
        return self.nodes & self._held_nodes.keys()

    @cached_property
    def free_where_held(self) -> Stock:
        return Stock(self._free.books_of(self.held))

    @cached_property
    def _unheld(self) -> Stock:
        return Stock(self._room.books_of(self.nodes))

    def unheld_but_by(self, own: Reservation | None) -> Stock:
        if own is None or not own.nodes:
            return self._unheld
        with_own = [(_with_own(node, own), 1) for node in own.nodes if node in self.nodes]
        return Stock([*self._room.books_of(self.nodes - own.nodes.keys()), *with_own])


def _with_own(node: Node, own: Reservation) -> Resources:
    room = dict(node.room)
    shift(room, node.holds.get(own, {}).items(), 1)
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
        self.capacities, self.frees, self.rooms = (
            _Numbering(attrgetter(b)) for b in ("capacity", "free", "room")
        )
        self._siftings: dict[tuple[NodeFilter, str], Sifting] = {}
        self._pools: dict[frozenset[Node], Pool] = {}
        self._equipped: dict[tuple[Pool, tuple[str, ...]], Pool] = {}

    def sift(self, shape: Shape) -> Sifting:
        key = (shape.filter, shape.required_node)
        if key not in self._siftings:
            self._siftings[key] = self._sift(*key)
        return self._siftings[key]

    def equipped(self, shape: Shape) -> Pool:
        """The passing nodes that have every type of resource that the shape needs."""
        key = passing, names = self.sift(shape).passing, tuple(name for name, _ in shape.amounts)
        if key not in self._equipped:
            self._equipped[key] = self._pool(
                passing.nodes.intersection(*(self._having.get(n, ()) for n in names))
            )
        return self._equipped[key]

    def together(self, pools: list[Pool]) -> Pool:
        first, *others = pools
        return self._pool(first.nodes.union(*(pool.nodes for pool in others))) if others else first

    def unmet(self, shape: Shape) -> list[Match]:
        """The shape's matches that some node fails."""
        partition, wanted = self.partition, shape.filter.nodes
        if required := partition.nodes.get(shape.required_node):
            return [match for match in wanted if not matches(match, required.attributes)] or list(wanted)
        passing = [partition.attributes.matching(NodeFilter((match,))) for match in wanted]
        return [
            match for match, nodes in zip(wanted, passing, strict=True) if not self.everywhere.nodes <= nodes
        ]

    @cached_property
    def everywhere(self) -> Pool:
        """But for nodes that are drained and have no capacity, which are another scheduler's."""
        nodes = self.partition.nodes.values()
        return self._pool(
            frozenset(node for node in nodes if node.schedulable or node.capacity or node.unlimited)
        )

    @cached_property
    def _having(self) -> dict[str, set[Node]]:
        by_type: dict[str, set[Node]] = {}
        for node in self.everywhere.nodes:
            for name in node.capacity:
                by_type.setdefault(name, set()).add(node)
        return by_type

    @cached_property
    def _tainted(self) -> set[Node]:
        return {node for node in self.everywhere.nodes if node.taints and not node.unlimited}

    @cached_property
    def _drained(self) -> set[Node]:
        return {node for node in self.everywhere.nodes if not node.schedulable}

    def _sift(self, wanted: NodeFilter, required_node: str) -> Sifting:
        partition, nodes = self.partition, self.everywhere.nodes
        if required_node:
            nodes = frozenset(filter(None, [partition.nodes.get(required_node)]))
        matching = nodes
        if wanted.nodes and not partition.unlimited_node:
            matching = frozenset(partition.attributes.matching(wanted)) & nodes
        by_taints: dict[Taints | None, list[Node]] = {}
        for node in matching & self._tainted:
            by_taints.setdefault(node.taints, []).append(node)
        barring = [taints for taints in by_taints if taints and not taints.tolerated_by(wanted)]
        tolerable = matching.difference(*(by_taints[taints] for taints in barring)) if barring else matching
        passing = tolerable - self._drained if self._drained and not required_node else tolerable
        partition.meter.steps += 10 + len(matching) // 8
        return Sifting(
            unmatched=len(nodes) - len(matching),
            tainted=len(matching) - len(tolerable),
            drained=len(tolerable) - len(passing),
            taints={taint for taints in barring for taint in wanted.untolerated(taints.each)},
            passing=self._pool(passing),
        )

    def _pool(self, nodes: frozenset[Node]) -> Pool:
        return self._pools.get(nodes) or self._pools.setdefault(nodes, Pool(self, nodes))
