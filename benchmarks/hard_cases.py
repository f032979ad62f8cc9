"""The core alone on the cases that tend to go quadratic, each at two sizes.

A ratio near 1 between the costs per item means that cost grows no faster than the work.
"""

import gc
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, Released, Scheduler, Termination, load_config

from .report import print_table
from .workloads import configuration

_GROWTH = 5


class Bench:
    def __init__(self, queues: list[dict[str, object]] | None = None, node_order: str = "fair") -> None:
        self.core = Scheduler(load_config(configuration(queues or [{"name": "a"}], node_order)), 1e9)
        self.placed: list[Placed] = []
        self.seconds = self.longest = 0.0
        self._keys = 0

    def nodes(self, count: int, **capacity: int) -> None:
        for number in range(count):
            self.core.add_node(
                "default", f"n{number}", capacity, {"host": f"n{number}", "zone": f"z{number % 3}"}
            )

    def ask(
        self, app: str, spec: AskSpec, count: int, *, queue: str = "a", node: str = "", gang: bool = False
    ) -> None:
        if app not in self.core.partitions["default"].apps:
            tags = {"fairhorn/gang-min": str(count)} if gang else {}
            self.core.add_application("default", ApplicationSpec(app, f"root.{queue}", "user", tags=tags))
        for _ in range(count):
            self._keys += 1
            self.core.submit("default", app, f"k{self._keys}", spec, node)

    def run(self, seconds: float = 0) -> None:
        """Schedule, and confirm releases, for this much virtual time."""
        end = self.core.now + seconds
        while True:
            start = time.process_time()
            more = self.core.schedule()
            self.longest = max(self.longest, time.process_time() - start)
            for decision in self.core.take_decisions():
                if isinstance(decision, Placed):
                    self.placed.append(decision)
                elif isinstance(decision, Released) and decision.termination is not Termination.STOPPED_BY_RM:
                    self.core.release("default", decision.application_id, decision.key, decision.termination)
                    more = True
            if not more:
                deadline = self.core.next_deadline()
                if deadline is None or deadline > end:
                    return
                self.core.advance(deadline)

    @contextmanager
    def timed(self, placements: int) -> Iterator[None]:
        self.run()
        before, start = len(self.placed), time.process_time()
        yield
        self.seconds = (time.process_time() - start) / placements
        if (made := len(self.placed) - before) < placements:
            raise RuntimeError(f"only {made} of {placements} placements were made")

    def release_one_at_a_time(self, count: int) -> None:
        for gone in random.Random(1).sample(self.placed, count):
            self.core.release("default", gone.application_id, gone.key)
            self.run(0.01)
            self.core.advance(self.core.now + 0.01)


def binpacking_when_nearly_full(size: int) -> Bench:
    bench, rng = Bench(node_order="binpacking"), random.Random(1)
    bench.nodes(size, vcore=100, memory=100)
    for number in range(size * 9 // 10):
        # Some nodes are out of cores and others out of memory, so neither alone rules a stretch of them out.
        full = [100 - rng.randrange(3), rng.randrange(60, 95)]
        rng.shuffle(full)
        bench.ask("old", AskSpec({"vcore": full[0], "memory": full[1]}), 1, node=f"n{number}")
    specs = [AskSpec({"vcore": vcore, "memory": memory}) for vcore in range(3, 10) for memory in range(3, 10)]
    with bench.timed(size):
        for _ in range(size):
            bench.ask("new", rng.choice(specs), 1)
        bench.run()
    return bench


def _constrained(size: int, node_order: str, rule: str, over: str) -> Bench:
    bench = Bench(node_order=node_order)
    bench.nodes(size, vcore=100)
    rules = {rule: [{"select": [[{"key": "job", "op": "in", "values": ["j"]}]], "over": over}]}
    with bench.timed(size):
        for index in range(size):
            text = json.dumps({"version": 1, "labels": {"job": "j", "index": str(index)}, **rules})
            bench.ask("j", AskSpec({"vcore": 1}, tags={"fairhorn/constraints": text}), 1)
        bench.run()
    return bench


def anti_affinity_by_host(size: int) -> Bench:
    return _constrained(size, "binpacking", "antiAffinity", "host")


def spread_by_zone(size: int) -> Bench:
    return _constrained(size, "binpacking", "spread", "zone")


def preemption_among_ten_allocations_a_node(size: int) -> Bench:
    bench = Bench([{"name": "a"}, {"name": "b", "resources": {"guaranteed": {"gpu": size}}}])
    bench.nodes(size, gpu=10)
    for app in range(size // 5):
        bench.ask(f"app{app}", AskSpec({"gpu": 1}, preemptible=True), 50)
    with bench.timed(size // 2):
        bench.ask("owed", AskSpec({"gpu": 2}, may_preempt=True), size // 2, queue="b")
        bench.run(600)
    return bench


def one_gang(size: int) -> Bench:
    bench = Bench()
    bench.nodes(size, gpu=8)
    with bench.timed(size):
        bench.ask("gang", AskSpec({"gpu": 8}), size, gang=True)
        bench.run()
    return bench


def one_gang_behind_a_reservation(size: int) -> Bench:
    bench = Bench()
    bench.nodes(size, gpu=8)
    bench.ask("old", AskSpec({"gpu": 8}), size)
    with bench.timed(size):
        bench.ask("gang", AskSpec({"gpu": 8}), size, gang=True)
        bench.run(3)
        bench.release_one_at_a_time(size)
    return bench


def single_releases_with_a_backlog(size: int) -> Bench:
    bench, rng = Bench([{"name": "a", "properties": {"application.sort.policy": "fair"}}]), random.Random(1)
    bench.nodes(size // 10, vcore=32, memory=64)
    specs = [AskSpec({"vcore": vcore, "memory": memory}) for vcore in (1, 2, 4) for memory in (1, 4, 8)]
    for app in range(size // 2):
        bench.ask(f"app{app}", rng.choice(specs), 20)
    bench.run(3)
    with bench.timed(size // 20):
        bench.release_one_at_a_time(size // 5)
    return bench


CASES: list[Callable[[int], Bench]] = [
    binpacking_when_nearly_full,
    anti_affinity_by_host,
    spread_by_zone,
    preemption_among_ten_allocations_a_node,
    one_gang,
    one_gang_behind_a_reservation,
    single_releases_with_a_backlog,
]


def main(size: int = 5000) -> None:
    gc.disable()  # the service rarely runs full collections either
    rows = []
    for case in CASES:
        small, large = (case(each).seconds * 1e6 for each in (size // _GROWTH, size))
        rows.append([case.__name__.replace("_", " "), f"{small:.0f}", f"{large:.0f}", f"{large / small:.1f}"])
        gc.collect()
    gc.enable()
    print_table(["Core, CPU µs per placement", f"size {size // _GROWTH}", f"size {size}", "ratio"], rows)
