"""The nodes by network domain, and how many asks of a size each domain has room for.

Nothing is built until some work has a topology. From then on a count follows only the nodes that changed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..model.node import Node
from ..model.steps import Steps
from ..model.topology import Path, path_of

if TYPE_CHECKING:
    from .partition import Partition

_REMEMBERED_TREES = 8
_REMEMBERED_TALLIES = 32
_DIGITS = re.compile(r"[0-9]+")


def name_order(name: str) -> tuple[str, str]:
    """`n9` comes before `n10`."""
    return _DIGITS.sub(lambda run: run[0].zfill(20), name), name


class Domain:
    __slots__ = ("children", "levels", "nodes", "order", "parent", "path")

    def __init__(self, levels: tuple[str, ...], path: Path = (), parent: Domain | None = None) -> None:
        self.levels, self.path, self.parent = levels, path, parent
        self.order: tuple[tuple[str, str], ...] = (*parent.order, name_order(path[-1])) if parent else ()
        self.children: dict[str, Domain] = {}
        self.nodes: dict[Node, None] = {}  # all below it

    @property
    def depth(self) -> int:
        return len(self.path)

    @property
    def is_named(self) -> bool:
        """False for the nodes that lack this level's attribute, which are not known to be close."""
        return not self.path or bool(self.path[-1])

    def below(self, depth: int) -> list[Domain]:
        """The named domains at a depth, which may be its own."""
        domains = [self]
        for _ in range(depth - self.depth):
            domains = [child for domain in domains for child in domain.children.values()]
        return [domain for domain in domains if domain.is_named]

    def above(self, depth: int) -> Domain:
        return self.parent.above(depth) if self.parent and self.depth > depth else self


class Tree:
    def __init__(self, levels: tuple[str, ...]) -> None:
        self.root = Domain(levels)
        self.by_path: dict[Path, Domain] = {(): self.root}
        self._narrowest: dict[Node, Domain] = {}

    def add(self, node: Node) -> None:
        domain = self.root
        domain.nodes[node] = None
        for value in path_of(node, domain.levels):
            if value not in domain.children:
                child = Domain(domain.levels, (*domain.path, value), domain)
                domain.children[value] = self.by_path[child.path] = child
            domain = domain.children[value]
            domain.nodes[node] = None
        self._narrowest[node] = domain

    def around(self, node: Node) -> Iterator[Domain]:
        domain = self._narrowest.get(node)
        while domain:
            yield domain
            domain = domain.parent


class Tally:
    """For how many asks of one shape there is room on each node, and in each domain of a tree."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.on_node: dict[Node, int] = {}
        self.in_domain: dict[Domain, int] = {}

    def set(self, node: Node, count: int) -> None:
        if change := count - self.on_node.get(node, 0):
            self.on_node[node] = count
            for domain in self.tree.around(node):
                self.in_domain[domain] = self.in_domain.get(domain, 0) + change

    def copy(self) -> Tally:
        other = Tally(self.tree)
        other.on_node, other.in_domain = self.on_node.copy(), self.in_domain.copy()
        return other


class _Kept(NamedTuple):
    tally: Tally
    recount: Callable[[Node], int]
    stale: set[Node]  # changed since they were counted


class Domains:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.nodes_version = -1
        self.trees: dict[tuple[str, ...], Tree] = {}
        self.tallies: dict[tuple[Tree, Hashable], _Kept] = {}

    def tree(self, levels: tuple[str, ...]) -> Steps[Tree]:
        partition = self._partition
        if self.nodes_version != partition.nodes_version:
            self.nodes_version, self.trees, self.tallies = partition.nodes_version, {}, {}
            partition.index.moved = None
        trees = self.trees
        if (tree := trees.get(levels)) is None:
            tree = Tree(levels)
            for node in list(partition.nodes.values()):
                partition.meter.steps += 2 + len(levels)
                tree.add(node)
                yield
            if len(trees) >= _REMEMBERED_TREES:
                del trees[next(iter(trees))]
            trees[levels] = tree
        return tree

    def tally(self, tree: Tree, kind: Hashable, count: Callable[[Node], int]) -> Steps[Tally]:
        """A copy for the caller to change. `count` must depend only on `kind` and on the node."""
        index, meter, tallies = self._partition.index, self._partition.meter, self.tallies
        if self.trees.get(tree.root.levels) is not tree:
            tallies = {}  # the nodes changed during the search, which may end but leaves nothing behind
        if index.moved is None:
            index.moved = set()
        for kept in self.tallies.values():
            kept.stale.update(index.moved)
        meter.steps += len(tallies) * len(index.moved) // 32 + len(tree.root.nodes) // 64
        index.moved.clear()
        entry = tallies.pop((tree, kind), None) or _Kept(Tally(tree), count, set(tree.root.nodes))
        if len(tallies) >= _REMEMBERED_TALLIES:
            del tallies[next(iter(tallies))]
        tally, _, stale = tallies[tree, kind] = entry
        while stale:
            meter.steps += 5
            node = stale.pop()
            tally.set(node, count(node))
            yield
        return tally.copy()
