"""Where each shape's last search of the node order ended, so that the next one goes on from there.

The nodes before a shape's frontier have refused it. Only one that has since gained room, or moved forward,
can answer otherwise; those are the shape's candidates.
"""

from bisect import insort
from math import inf

from ..model.node import Node
from ..model.shape import Shape
from ..model.steps import Meter

Position = tuple[float, str]
START: Position = (-inf, "")
END: Position = (inf, "")
_MOST_SHAPES = 512
_MOST_CHANGES = 2048
_MOST_CANDIDATES = 256  # past this, searching afresh is quicker


class Frontier:
    __slots__ = ("_scarce", "_shape", "candidates", "position", "seen")

    def __init__(self, shape: Shape, seen: int) -> None:
        self._shape = shape
        self._scarce = "", 0  # what the last node lacked, as most others will
        self.candidates: list[tuple[float, str, Node]] = []  # sorted, by the ranks that they had
        self.position = START
        self.seen = seen  # how many of the changes

    def first_candidate(self) -> Node | None:
        """The first node before the frontier that takes the shape."""
        candidates, shape, (scarce, needed) = self.candidates, self._shape, self._scarce
        for place, rank in enumerate(candidates):
            node = rank[2]
            room = node.room
            if room.get(scarce, 0) < needed:
                continue
            for name, amount in shape.amounts:
                if room.get(name, 0) < amount:
                    scarce, needed = self._scarce = name, amount
                    break
            else:
                if (
                    node.block
                    and node.rank < self.position
                    and (not node.taints or node.passes(shape.filter))
                ):
                    if rank is node.rank:
                        del candidates[:place]
                        return node
                    insort(candidates, node.rank, place + 1)  # it has moved since
        candidates.clear()
        return None


class Frontiers:
    """For shapes that care only about a node's room and taints."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.known: dict[Shape, Frontier] = {}
        self._changes: list[Node] = []

    def note_change(self, node: Node) -> None:
        """It may take what it refused, or has passed a frontier on its way forward."""
        if len(self._changes) < _MOST_CHANGES:
            self._changes.append(node)
        else:
            self.known, self._changes = {}, []

    def in_view_of(self, frontier: Frontier) -> set[Node]:
        """The nodes before it that it has not ruled out."""
        return {*self._changes[frontier.seen :], *(rank[2] for rank in frontier.candidates)}

    def of(self, shape: Shape) -> Frontier:
        """With its candidates up to date."""
        frontier, changes = self.known.get(shape), self._changes
        if frontier is not None and frontier.seen == len(changes):
            return frontier
        if frontier is None or len(frontier.candidates) + len(changes) - frontier.seen > _MOST_CANDIDATES:
            if len(self.known) >= _MOST_SHAPES:
                self.known = {}
            frontier = self.known[shape] = Frontier(shape, len(changes))
            return frontier
        self._meter.steps += (len(changes) - frontier.seen) // 2
        frontier.candidates += [node.rank for node in changes[frontier.seen :]]
        frontier.candidates.sort()
        frontier.seen = len(changes)
        return frontier
