"""The metrics. Counters come from the tallies, and gauges from the cores at the time of the scrape."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

from aiohttp import web
from prometheus_client import generate_latest

from fairhorn_scheduler import AppState, QueueView, Reason

from ...driver import clock
from ...history.service import History
from ..access import public
from ..records.recorder import Recorder
from ..records.tallies import OTHER_QUEUES
from ..replies import Replies
from ..rest.routes import add_route
from ..utilization import BUCKETS, bucket_of
from . import accounting
from .devices import DeviceTotals
from .exposition import CONTENT_TYPE, Labels, family, histograms, name_part

MOST_RESOURCE_TYPES = 32

_ENDED = (AppState.COMPLETED, AppState.FAILED, AppState.REJECTED)
_LIVE = tuple(state for state in AppState if state not in _ENDED)
_RANGES = ["[0,10%]", *(f"({10 * n}%,{10 * n + 10}%]" for n in range(1, BUCKETS))]
_SUBMISSIONS = (AppState.NEW, AppState.ACCEPTED, AppState.REJECTED)


class MetricsRoutes:
    def __init__(self, recorder: Recorder, replies: Replies, history: History | None) -> None:
        self._history = history
        self._recorder = recorder
        self._replies = replies

    def add_to(self, app: web.Application) -> None:
        add_route(app, "/ws/v1/metrics", public(partial(self._scrape)))
        add_route(app, "/metrics", public(partial(self._scrape)))

    async def _scrape(self, request: web.Request) -> web.StreamResponse:
        return await self._replies.send(request, None, self._pieces, CONTENT_TYPE, fresh=True)

    def _pieces(self) -> Iterator[bytes]:
        yield from _Scrape(self._recorder).pieces()
        yield from accounting.families(self._recorder.tallies, self._history)
        yield generate_latest()  # the process's own, and those of a shim that runs in it


class _Scrape:
    def __init__(self, recorder: Recorder) -> None:
        self._logs = list(recorder.logs.values())
        self._tallies = recorder.tallies
        self._queues = sorted(recorder.tallies.by_queue.items())
        self._existing = [(label, tally) for label, tally in self._queues if tally.queues]
        managers = [journal.rm for journal in recorder.journals.values()]
        self._partitions = [each for rm in managers for each in rm.scheduler.reader.partitions()]
        self._views: defaultdict[str, list[QueueView]] = defaultdict(list)  # by path, one for each partition
        self._types: set[str] = set()

    def pieces(self) -> Iterator[bytes]:
        for partition in self._partitions:
            for queue in partition.queues():
                if queue:
                    self._views[queue.path].append(queue)
                yield b""
        self._types = set(islice(dict.fromkeys(self._resource_types()), MOST_RESOURCE_TYPES))
        for part in (self._scheduler, self._nodes, self._queue_apps, self._queue_resources, self._waiting):
            yield from part()
        recorded = sum(log.next_id for log in self._logs)
        for stage in ("created", "channeled", "processed", "stored"):
            yield from family(f"yunikorn_event_total_{stage}", "gauge", "Events recorded.", [({}, recorded)])
        for stage in ("not_channeled", "not_stored", "collected"):
            meaning = "Zero: events go straight to the ring, and none is sent to a resource manager."
            yield from family(f"yunikorn_event_total_{stage}", "gauge", meaning, [({}, 0)])

    def _resource_types(self) -> Iterator[str]:
        """Those that matter most come first."""
        yield from ("vcore", "memory")
        roots = self._views["root"]
        yield from sorted({name for root in roots for name in root.max})
        for queue in chain.from_iterable(self._views.values()):
            if queue.managed:
                yield from sorted({*queue.max, *queue.guaranteed})
        yield from sorted({name for root in roots for name in root.allocated})
        yield from sorted({name for root in roots for name in root.pending})

    def _scheduler(self) -> Iterator[bytes]:
        tallies, counts = self._tallies, self._tallies.allocations
        attempts = {state: counts[state] for state in ("allocated", "released", "rejected")}
        yield from family(
            "yunikorn_scheduler_container_allocation_attempt_total",
            "counter",
            "Allocations placed, released and refused. A refusal also counts as an error.",
            [({"state": state}, n) for state, n in (attempts | {"error": counts["rejected"]}).items()],
        )
        yield from family(
            "yunikorn_scheduler_application_submission_total",
            "counter",
            "Applications that entered a state.",
            [({"result": state.lower()}, tallies.entered[state]) for state in _SUBMISSIONS],
        )
        states = {s: sum(tally.live[s] for _, tally in self._queues) for s in _LIVE if s not in _SUBMISSIONS}
        states |= {state: tallies.entered[state] for state in (AppState.COMPLETED, AppState.FAILED)}
        yield from family(
            "yunikorn_scheduler_application_total",
            "gauge",
            "Applications in a state. Completed and failed are cumulative.",
            [({"state": state.lower()}, n) for state, n in states.items()],
        )
        yield from histograms(
            "yunikorn_scheduler_scheduling_cycle_milliseconds",
            "Seconds that one slice of scheduling took.",
            [({}, tallies.cycles)],
        )
        yield from histograms(
            "yunikorn_scheduler_scheduling_latency_milliseconds",
            "Seconds of scheduling for one placement, as the mean over its slice.",
            [({}, tallies.attempts)],
        )

    def _nodes(self) -> Iterator[bytes]:
        states = {"active": 0, "draining": 0} | {
            s: self._tallies.nodes[s] for s in ("failed", "decommissioned")
        }
        names = {resource: name_part(resource) for resource in self._types}
        buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * BUCKETS)
        devices = DeviceTotals()
        idle = dict.fromkeys(sorted(self._types), 0)
        for node in (node for partition in self._partitions for node in partition.nodes()):
            states["active"] += 1
            for each in node.devices:
                if each.resource in names:
                    devices.count(each)
            states["draining"] += not node.schedulable
            for resource, size in node.capacity.items():
                if resource in names:
                    buckets[names[resource]][bucket_of(node.allocated.get(resource, 0), size)] += 1
                    if node.reserved_for:
                        idle[resource] += max(node.free[resource], 0)
            yield b""
        yield from devices.families()
        yield from family(
            "fairhorn_idle_on_reserved_nodes",
            "gauge",
            "What is free on the nodes that hold room for waiting work.",
            [({"resource": resource}, amount) for resource, amount in idle.items()],
        )
        yield from family(
            "yunikorn_scheduler_node",
            "gauge",
            "Nodes in a state. Failed and decommissioned are cumulative.",
            [({"state": state}, n) for state, n in states.items()],
        )
        for name, counts in sorted(buckets.items()):
            yield from family(
                f"yunikorn_scheduler_{name}_node_usage_total",
                "gauge",
                "Nodes by how much of this resource is allocated.",
                [({"range": label}, n) for label, n in zip(_RANGES, counts, strict=True)],
            )

    def _queue_apps(self) -> Iterator[bytes]:
        yield from family(
            "yunikorn_queue_app",
            "gauge",
            "A queue's own applications in a state. Completed, failed and rejected are cumulative.",
            _by_state((label, {**tally.live, **tally.ended}) for label, tally in self._existing),
        )
        yield from family(
            "yunikorn_queue_app_total",
            "counter",
            "Applications that ended.",
            _by_state((label, tally.ended) for label, tally in self._queues),
        )
        containers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for label, tally in self._existing:
            if tally.allocated:
                containers[name_part(label)].update(allocated=tally.allocated, released=tally.released)
            yield b""
        for name, counts in containers.items():
            yield from family(
                f"yunikorn_{name}_queue_container",
                "counter",
                "Allocations placed and released in this queue.",
                [({"state": state}, n) for state, n in counts.items()],
            )

    def _queue_resources(self) -> Iterator[bytes]:
        yield from family("yunikorn_queue_resource", "gauge", "A queue's amounts.", self._amounts())

    def _amounts(self) -> Iterator[tuple[Labels, float]]:
        for path, tally in self._existing:
            if path == OTHER_QUEUES:
                continue
            books: defaultdict[str, Counter[str]] = defaultdict(Counter)
            for queue in self._views[path]:
                books["guaranteed"].update(queue.guaranteed)
                books["max"].update(queue.max)
                books["allocated"].update(queue.allocated)
                books["pending"].update(queue.pending)
                books["preempting"].update(queue.preempting)
            # These show zero rather than vanish when work ends.
            tally.used_types = self._types & {*tally.used_types, *books["allocated"], *books["pending"]}
            for state, book in books.items():
                is_setting = state in ("guaranteed", "max")
                for resource in sorted(self._types.intersection(book) if is_setting else tally.used_types):
                    yield {"queue": path, "resource": resource, "state": state}, book[resource]
            most = sum(queue.max_applications for queue in self._views[path])
            yield {"queue": path, "resource": "apps", "state": "maxRunningApps"}, most

    def _waiting(self) -> Iterator[bytes]:
        reasons: Counter[Reason] = Counter()
        for partition in self._partitions:
            for alike in partition.reasons():
                if alike:
                    reasons[alike.reason] += len(alike.allocation_keys)
                yield b""
        yield from family(
            "fairhorn_waiting_asks",
            "gauge",
            "Asks that wait, by reason.",
            [({"reason": reason.name.lower()}, reasons[reason]) for reason in Reason],
        )
        now = clock.now()
        since = {
            path: min([now, *(queue.waiting_since or now for queue in self._views[path])])
            for path, _ in self._existing
            if path != OTHER_QUEUES
        }
        yield from family(
            "fairhorn_longest_wait_seconds",
            "gauge",
            "How long the oldest ask in or below a queue has waited so far.",
            (({"queue": path}, round(now - at, 3)) for path, at in since.items()),
        )
        yield from histograms(
            "fairhorn_wait_seconds",
            "How long an ask waited until it was placed.",
            (({"queue": label}, tally.waits) for label, tally in self._queues if tally.allocated),
        )


def _by_state(queues: Iterable[tuple[str, Mapping[AppState, int]]]) -> Iterator[tuple[Labels, float]]:
    for label, counts in queues:
        for state, n in sorted(counts.items()):
            yield {"queue": label, "state": state.lower()}, n
