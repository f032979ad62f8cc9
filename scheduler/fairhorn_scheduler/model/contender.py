"""What queues and applications have in common: usage, a share, and a place among their siblings."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from math import inf
from sys import intern
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from .demand import Lane
    from .queue import Queue

# An unlimited partition is measured as if it had a billion cores, with 4 GiB and one of all else to a core.
_NOMINAL_UNITS = {"vcore": 1000, "memory": 4 << 30}
_NOMINAL_CORES = 10**9
_PAST_WEIGHT = 2
_Owner = TypeVar("_Owner")


class Rank(list[Any], Generic[_Owner]):
    """The keys that sort its owner among its siblings. It changes in place, but only while out of order."""

    __slots__ = ("owner",)
    owner: _Owner


class Scale:
    """For each resource, the usage that makes a share of 1.

    share = max over resources of used / (size * weight). With 6 of 8 GPUs and 10 of 100 cores, it is 0.75.
    """

    __slots__ = ("_unlimited", "_weight", "sizes")

    def __init__(self, sizes: Mapping[str, int], weight: Fraction, unlimited: bool) -> None:
        self.sizes = {intern(name): float(size * weight) for name, size in sizes.items()}
        self._weight, self._unlimited = weight, unlimited

    def dominant_share(self, used: Mapping[str, float]) -> float:
        share = 0.0
        for name, amount in used.items():
            size = self.sizes.get(name)
            if size is None and self._unlimited:
                size = float(_NOMINAL_UNITS.get(name, 1) * _NOMINAL_CORES * self._weight)
            elif size is None:
                size = self.sizes[name] = inf  # it does not count; noting that spares the line a KeyError
            if amount:
                # Any use of a type whose size is zero is a whole share.
                share = max(share, amount / size if size else float(1 / self._weight))
        return share


class PastScale(Scale):
    """Counts a queue's decayed past use too, unless it is below its guarantee.

    share = max over resources of (used + 2 * past) / (size * weight). Two like queues on 32 GPUs, with means
    of 8 and 0, are level at 8 and 24.
    """

    __slots__ = ("_guaranteed", "_past", "_present")

    def __init__(self, present: Scale, past: Mapping[str, float], guaranteed: Mapping[str, int]) -> None:
        self.sizes = {}  # no one resource gives the share, so the line takes its slow way
        self._present, self._guaranteed = present, {name: n for name, n in guaranteed.items() if n}
        self._past = {name: _PAST_WEIGHT * n for name, n in past.items() if present.sizes.get(name) != 0}

    def dominant_share(self, used: Mapping[str, float]) -> float:
        guaranteed = self._guaranteed
        if guaranteed and all(used.get(name, 0) < amount for name, amount in guaranteed.items()):
            return self._present.dominant_share(used)
        both = self._past.copy()
        for name, amount in used.items():
            both[name] = both.get(name, 0.0) + amount
        return self._present.dominant_share(both)


class Contender:
    """A queue or an application."""

    __slots__ = ("lanes", "order", "parent", "priority", "rank", "scale", "since", "tie", "used")

    scale: Scale

    def __init__(self, parent: Queue | None, tie: str) -> None:
        self.parent = parent
        self.tie = tie
        self.used: dict[str, int] = {}
        # The rest is kept by the line, and only while something below waits in it.
        self.order: list[Rank[Any]] = []  # of the contenders or groups below, sorted
        self.lanes: dict[Lane, int] = {}  # the groups below, counted by lane
        self.rank: Rank[Contender] | None = None
        self.priority = 0
        self.since = 0.0  # when the oldest waiting application below was submitted
