"""The schedulable nodes in policy order, searchable by what fits.

The order is cut into blocks. A block remembers the most room that any of its nodes has and the shapes
that it has turned away, so a search steps over full nodes a block at a time, and a shape that found no
node looks again only at the nodes that have changed.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from sys import intern

from ..config import PartitionConfig
from ..model.node import Node
from ..model.resources import Resources, covers, excess
from ..model.shape import Shape
from ..model.steps import Meter
from .attributes import Attributes
from .bookings import Bookings
from .frontiers import END, START, Frontiers, Position
from .gpu_packing import GpuNode, is_spared, least_load
from .peer_check import AS_IT_IS, reserved_against

_Rank = tuple[float, str, Node]
_Test = Callable[[Node], bool]
_BLOCK_SIZE = 96
_REMEMBERED_MISSES = 512
_REMEMBERED_REFUSALS = 64
_FEW_NODES = 64
# More than any real load, so that the order itself avoids such nodes, at no cost to an ask.
LOAD_OF_A_SOFT_TAINT = 2.0**16


class Block:
    __slots__ = ("arrivals", "missed", "most_room", "ranks")

    def __init__(self, ranks: list[_Rank]) -> None:
        self.ranks = ranks
        self.most_room: Resources = {}  # an upper bound, for the types that have been looked for
        self.arrivals: list[Node] = []  # since the first miss
        self.missed: dict[Hashable, int] = {}  # how many of the arrivals each miss covers
        for rank in ranks:
            rank[2].block = self

    def note_arrival(self, node: Node) -> None:
        if len(self.arrivals) < _BLOCK_SIZE:
            self.arrivals.append(node)
            room = node.room
            for name, most in self.most_room.items():
                if room.get(name, 0) > most:
                    self.most_room[name] = room.get(name, 0)
        else:
            self.arrivals, self.missed, self.most_room = [], {}, {}

    def note_miss(self, key: Hashable) -> None:
        if len(self.missed) >= _REMEMBERED_MISSES and key not in self.missed:
            self.missed.clear()
        self.missed[key] = len(self.arrivals)

    def arrived_since(self, miss: int) -> list[_Rank]:
        """In order. The other nodes are as they were at that miss."""
        return sorted([node.rank for node in dict.fromkeys(self.arrivals[miss:]) if node.block is self])


def load_of(node: Node, free: Mapping[str, int]) -> float:
    """What sorts a node that has this much free: the weighted mean of its used fractions, or minus that."""
    load = LOAD_OF_A_SOFT_TAINT * len(node.soft_taints) if node.soft_taints else 0.0
    if node.gpus:
        gpus: GpuNode = node.gpus
        return load + gpus.load(free)
    for name, weight, capacity in node.load_terms:
        load += weight * ((capacity - free[name]) / capacity)
    # Rounding keeps equal loads equal when they are sums of different fractions.
    return (load + 4096.0) - 4096.0


def _key(shape: Shape, sparing: bool) -> Hashable:
    return shape.sparing if sparing else shape


def _admits(node: Node, shape: Shape, matching: Set[Node] | None, test: _Test | None) -> bool:
    if (matching is not None and node not in matching) or (
        node.taints and not node.taints.tolerated_by(shape.filter)
    ):
        return False
    if test and not test(node):
        return False
    return shape.peers is None or (AS_IT_IS.allows(node, shape) and not any(reserved_against(node, shape)))


class NodeIndex:
    def __init__(
        self, config: PartitionConfig, attributes: Attributes, bookings: Bookings, meter: Meter
    ) -> None:
        self._gpupacking, self._bookings = config.node_sort == "gpupacking", bookings
        self.packs_gpus = False  # the order is `gpupacking`, and a node with GPUs has come
        self.binpacking = config.node_sort == "binpacking"
        self._weights = sorted(
            (intern(name), each) for name, each in config.resource_weights.items() if each > 0
        )
        self._attributes, self._meter = attributes, meter
        self._last_terms: tuple[tuple[str, float, int], ...] = ()
        self._blocks: list[Block] = []
        self.frontiers = Frontiers(meter)
        self.moved: set[Node] | None = None  # kept only for the counts by domain, which empty it
        # _fences[i] is above every rank of block i, and at or below every rank of block i + 1.
        self._fences: list[tuple[float, str]] = []

    def __iter__(self) -> Iterator[Node]:
        return (rank[2] for block in self._blocks for rank in block.ranks)

    def in_order(self) -> Iterator[Node]:
        """For a search, during which they may change."""
        for block in self._blocks.copy():
            self._meter.steps += len(block.ranks) // 2
            yield from [rank[2] for rank in block.ranks]

    def add(self, node: Node) -> None:
        """Enter a node or, if its capacity changed, enter it again. A drained one only gets a rank."""
        self.remove(node)
        weights = [(name, weight) for name, weight in self._weights if name in node.capacity]
        scale = sum(weight for _, weight in weights) * (-1 if self.binpacking else 1)
        terms = tuple((name, weight / scale, node.capacity[name]) for name, weight in weights)
        # Like nodes tend to come together, and one shared copy stays in the processor's cache.
        node.load_terms = self._last_terms = self._last_terms if terms == self._last_terms else terms
        node.gpus = GpuNode.of(node, self._bookings) if self._gpupacking else None
        self.packs_gpus |= node.gpus is not None
        self.update(node)

    def update(self, node: Node, *, shrank: bool = False) -> None:
        """Put a node whose room changed in its new place. `shrank` says that nothing else has happened."""
        if self.moved is not None:
            self.moved.add(node)
        block: Block | None = node.block
        if block is not None and len(ranks := block.ranks) > 1:
            del ranks[0 if ranks[0] is node.rank else bisect_left(ranks, node.rank)]
        else:
            self.remove(node)
        node.refused = ()
        load = load_of(node, node.free)
        if self.frontiers.known and not (shrank and load >= node.rank[0]):
            self.frontiers.note_change(node)
        rank = node.rank = (load, node.id, node)
        if not node.schedulable:
            node.block = None
            return
        if not self._blocks:
            self._blocks.append(Block([rank]))
            return
        position = bisect_left(self._fences, rank)
        block = node.block = self._blocks[position]
        ranks = block.ranks
        insort(ranks, rank)
        if block.missed:
            block.note_arrival(node)
        if len(ranks) > _BLOCK_SIZE:
            upper = Block(ranks[_BLOCK_SIZE // 2 :])
            upper.arrivals, upper.missed = list(block.arrivals), dict(block.missed)
            upper.most_room = dict(block.most_room)
            del ranks[_BLOCK_SIZE // 2 :]
            self._blocks.insert(position + 1, upper)
            self._fences.insert(position, upper.ranks[0][:2])

    def remove(self, node: Node) -> None:
        block: Block | None = node.block
        if block is None:
            return
        node.block = None
        ranks, rank = block.ranks, node.rank
        del ranks[0 if ranks[0] is rank else bisect_left(ranks, rank)]
        if not ranks:
            position = bisect_left(self._fences, rank)
            del self._blocks[position]
            if self._fences:
                del self._fences[min(position, len(self._fences) - 1)]

    def first_fit(self, shape: Shape, sparing: bool | None = None) -> Node | None:
        """The first node in order that takes the shape without touching anything that is reserved.

        `sparing` says whether to pass over nodes on which it would strand GPUs; by default they come last.
        """
        if self.packs_gpus:
            start = least_load(shape, self._bookings), ""
            if sparing is None:
                return self._search(shape, start, True) or self._search(shape, start, False)
            return self._search(shape, start, sparing)
        if shape.need or shape.peers or shape.filter.nodes or not self._blocks:
            return self._search(shape, START, bool(sparing))
        first = self._blocks[0].ranks[0][2]
        room = first.room
        for name, amount in shape.amounts:
            if room.get(name, 0) < amount:
                break
        else:
            if not first.taints:
                return first
        frontier = self.frontiers.of(shape)
        node = frontier.first_candidate()
        if node is None and frontier.position is not END:
            node = self._search(shape, frontier.position, False)
            frontier.position = node.rank[:2] if node else END
        return node

    def _search(self, shape: Shape, start: Position, sparing: bool) -> Node | None:
        """No node before `start` takes the shape."""
        test, blocks = None, self._blocks
        if self.packs_gpus or shape.need:
            test, tested = self._device_test(shape.plain, sparing), _key(shape.plain, sparing)
        if start is not START:
            blocks = blocks[bisect_left(self._fences, start) :]
        amounts, peers = shape.amounts, shape.peers
        matching = self._attributes.matching(shape.filter) if shape.filter.nodes else None
        if matching is not None and len(matching) <= _FEW_NODES:
            roomy = self.with_room(shape, sparing=sparing)
            return next((node for node in roomy if _admits(node, shape, matching, None)), None)
        # A miss holds for as long as every node that refused the shape, and has not changed, still would.
        key: Hashable = shape.sparing if sparing else shape
        if peers is not None:
            key = shape, sparing, sum([each.generation for each in peers.watched()])
        plain = peers is None and matching is None and test is None
        for block in blocks:
            ranks, lacks_room = block.ranks, True  # as far as is known, every node of the block does
            if block.missed:
                if (miss := block.missed.get(key)) == len(block.arrivals):
                    continue
                if excess(block.most_room, amounts):
                    block.note_miss(key)
                    continue
                if miss is not None:
                    ranks, lacks_room = block.arrived_since(miss), False
            for _, _, node in ranks if start is START else ranks[bisect_left(ranks, start) :]:
                if test and tested in node.refused:
                    lacks_room = False
                    continue
                room = node.room
                for name, amount in amounts:
                    if room.get(name, 0) < amount:
                        break
                else:
                    if (plain and not node.taints) or _admits(node, shape, matching, test):
                        return node
                    self._meter.steps += 1
            self._meter.steps += len(ranks) // 2
            for name, _ in amounts if lacks_room else ():
                block.most_room[name] = max([rank[2].room.get(name, 0) for rank in block.ranks])
            block.note_miss(key)
        self._meter.steps += len(self._blocks) // 2
        return None

    def with_room(
        self, shape: Shape, among: Set[Node] | None = None, *, sparing: bool = False
    ) -> Iterator[Node]:
        """In order, the nodes with unheld room that pass the filter. They may change meanwhile."""
        plain, amounts = shape.plain, shape.amounts
        key, test = _key(plain, sparing), self._device_test(plain, sparing)
        matching = self._attributes.matching(shape.filter) if shape.filter.nodes else None
        few = next((each for each in (among, matching) if each is not None and len(each) <= _FEW_NODES), None)
        if few is not None:
            stretches = iter([sorted([node.rank for node in few if node.block])])
        elif self.first_fit(plain, sparing) is None:
            return
        else:
            stretches = (
                block.ranks.copy()
                for block in self._blocks.copy()
                if block.missed.get(key) != len(block.arrivals) and not excess(block.most_room, amounts)
            )
        for ranks in stretches:
            self._meter.steps += len(ranks) // (2 if among is None else 8)
            for _, _, node in ranks if among is None else [rank for rank in ranks if rank[2] in among]:
                if covers(node.room, amounts) and _admits(node, plain, matching, test):
                    yield node

    def _device_test(self, shape: Shape, sparing: bool) -> _Test | None:
        pick, tested = self._bookings.pick, _key(shape, sparing)

        def test(node: Node) -> bool:
            booked, _, in_doubt = pick(shape, node, node.room) if shape.need else (shape, 0, False)
            if in_doubt or (booked and not (sparing and is_spared(node, node.free, booked))):
                return True
            if not (node.refused and len(node.refused) < _REMEMBERED_REFUSALS):
                node.refused = set()
            node.refused.add(tested)
            return False

        return test if sparing or shape.need else None
