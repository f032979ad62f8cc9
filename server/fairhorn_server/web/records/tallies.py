"""The counts behind the metrics, for all resource managers together."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence

from fairhorn_scheduler import AppState

MOST_QUEUES = 1000
_MOST_COUNTED_RESOURCES = 32  # in one queue
OTHER_QUEUES = "other"  # no queue has this path, since all start with root

_LATENCY_BOUNDS = (0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
_WAIT_BOUNDS = (0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14400.0, 86400.0)


class Histogram:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += times
        self.sum += seconds * times


class QueueTally:
    __slots__ = (
        "allocated",
        "ended",
        "live",
        "preempted",
        "queues",
        "released",
        "resource_seconds",
        "used_types",
        "waits",
    )

    def __init__(self) -> None:
        self.queues = 0  # that exist and are counted here
        self.live: Counter[AppState] = Counter()
        self.ended: Counter[AppState] = Counter()
        self.allocated = 0
        self.released = 0
        self.preempted: Counter[str] = Counter()  # by rule
        self.resource_seconds: dict[str, float] = {}
        self.used_types: set[str] = set()  # the resources that scrapes have seen it use or wait for
        self.waits = Histogram(_WAIT_BOUNDS)


class Tallies:
    def __init__(self) -> None:
        self.allocations: Counter[str] = Counter()
        self.entered: Counter[AppState] = Counter()
        self.nodes: Counter[str] = Counter()
        self.cycles = Histogram(_LATENCY_BOUNDS)
        self.attempts = Histogram(_LATENCY_BOUNDS)
        self.by_queue: dict[str, QueueTally] = {}
        self._gone: dict[str, None] = {}  # oldest first

    def queue_added(self, path: str) -> str:
        """Returns the queue's label. One that is gone keeps its label until another needs the place."""
        if path not in self.by_queue and len(self.by_queue) >= MOST_QUEUES:
            if self._gone:
                oldest = next(iter(self._gone))
                del self._gone[oldest], self.by_queue[oldest]
            else:
                path = OTHER_QUEUES
        if path not in self.by_queue:
            self.by_queue[path] = QueueTally()
        self.by_queue[path].queues += 1
        self._gone.pop(path, None)
        return path

    def add_use(self, path: str, resource_seconds: Mapping[str, float]) -> None:
        tally = self.by_queue.get(path) or self.by_queue.setdefault(OTHER_QUEUES, QueueTally())
        totals = tally.resource_seconds
        for name, seconds in resource_seconds.items():
            if name in totals or len(totals) < _MOST_COUNTED_RESOURCES:
                totals[name] = totals.get(name, 0.0) + seconds

    def queue_removed(self, label: str) -> None:
        tally = self.by_queue[label]
        tally.queues -= 1
        if not tally.queues and label != OTHER_QUEUES:
            self._gone[label] = None
