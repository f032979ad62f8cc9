"""The longest single call into the core, during which the server can do nothing else.

Each case sets a cluster up, and yields where the measuring is to begin.
"""

import gc
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fairhorn_scheduler import (
    ApplicationSpec,
    AskSpec,
    Config,
    Placed,
    Released,
    Scheduler,
    Termination,
    load_config,
)

from .report import print_table
from .workloads import configuration

_BUDGET = 128  # as the server's
_END = object()


def _config(node_order: str = "fair") -> Config:
    owed: dict[str, object] = {"name": "owed", "resources": {"guaranteed": {"vcore": 10**7}}}
    return load_config(
        configuration([{"name": "a", "resources": {"max": {"vcore": 10**7}}}, owed], node_order)
    )


def _rules(app: str = "", **rules: Any) -> dict[str, str]:
    return {"fairhorn/constraints": json.dumps({"version": 1, "labels": {"app": app}, **rules})}


def _among_itself(app: str, **over: Any) -> dict[str, str]:
    select = [[{"key": "app", "op": "in", "values": [app]}]]
    return _rules(app, **{rule: [{"select": select, "over": key}] for rule, key in over.items()})


class Cluster:
    """Nodes of 32 cores, in racks of 20 and three zones. It reads `clock` around each call."""

    def __init__(self, size: int, clock: Callable[[], float] = time.process_time) -> None:
        self.size, self._clock = size, clock
        self.core = Scheduler(_config(), 1e9)
        self.core.record.keep()
        self.longest, self.total = (0.0, ""), 0.0
        self.running: Counter[str] = Counter()
        self._keys = 0
        for number in range(size):
            place = {"host": f"n{number}", "rack": f"r{number // 20}", "zone": f"z{number % 3}"}
            self.core.add_node("default", f"n{number}", {"vcore": 32_000}, place)

    def play(self, case: "Case") -> "Cluster":
        for _ in case(self):
            self.run()
            self.longest, self.total = (0.0, ""), 0.0
        return self

    def call(self, command: str, *arguments: Any) -> Any:
        return self._measure(command, getattr(self.core, command), *arguments)

    def app(self, app: str, queue: str = "a", gang: int = 0, total_cores: int = 0) -> str:
        tags = {"fairhorn/gang-min": str(gang)} if gang else {}
        tags |= {"fairhorn/min-resources": json.dumps({"vcore": 1000 * total_cores})} if total_cores else {}
        self.call("add_application", "default", ApplicationSpec(app, f"root.{queue}", "user", tags=tags))
        return app

    def ask(self, app: str, cores: float, count: int, tags: Mapping[str, str] = {}, on: str = "") -> None:
        spec = AskSpec({"vcore": round(cores * 1000)}, tags=tags, preemptible=True, may_preempt=True)
        for _ in range(count):
            self._keys += 1
            self.call("submit", "default", app, f"k{self._keys}", spec, on)

    def fill(self, tags: Mapping[str, str] = {}) -> None:
        """With eight allocations on each node."""
        self.app("old")
        for number in range(self.size):
            self.ask("old", 4, 8, tags, on=f"n{number}")

    def question(self, app: str) -> None:
        (partition,) = self.core.reader.partitions()
        self._read("the watch", partition.reasons())
        self._read("explain", partition.explain(app))

    def dry_run(self, cores: int, count: int, tags: Mapping[str, str]) -> None:
        asks = [(AskSpec({"vcore": cores * 1000}, tags=tags, may_preempt=True), count)]
        self._read(
            "a dry run", self.core.reader.dry_run("default", ApplicationSpec("dry", "root.owed", "u"), asks)
        )

    def run(self, seconds: float = 0) -> None:
        """Victims stop at once."""
        core, end = self.core, self.core.now + seconds
        while True:
            more, decisions = self.call("schedule", _BUDGET), core.take_decisions()
            core.record.take_entries()
            for each in decisions:
                if isinstance(each, Placed):
                    self.running[each.application_id] += 1
                elif isinstance(each, Released):
                    self.running[each.application_id] -= 1
                    if each.termination is not Termination.STOPPED_BY_RM:
                        self.call("release", "default", each.application_id, each.key, each.termination)
            if not (more or decisions):
                if core.now >= end:
                    return
                self.call("advance", min(end, core.next_deadline() or end))

    def expect(self, app: str, running: int) -> None:
        if self.running[app] != running:
            raise RuntimeError(f"{app} runs {self.running[app]} allocations, and should run {running}")

    def _read(self, name: str, answers: Iterator[object]) -> None:
        while self._measure(name, next, answers, _END) is not _END:
            pass

    def _measure(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        start = self._clock()
        result = function(*arguments)
        spent = self._clock() - start
        self.longest, self.total = max(self.longest, (spent, name)), self.total + spent
        return result


Case = Callable[[Cluster], Iterator[None]]


def a_fifth_of_the_nodes_is_lost_under_gangs(cluster: Cluster) -> Iterator[None]:
    gangs = [cluster.app(f"g{number}", gang=32) for number in range(cluster.size // 4)]
    for gang in gangs:
        cluster.ask(gang, 4, 32)
    yield
    for number in random.Random(1).sample(range(cluster.size), cluster.size // 5):
        cluster.call("remove_node", "default", f"n{number}")
    cluster.run(1)
    for gang in gangs:
        cluster.ask(gang, 4, 32 - cluster.running[gang])
    cluster.run(5)


def a_gang_for_every_node_spreads_over_zones(cluster: Cluster) -> Iterator[None]:
    yield
    cluster.ask(
        cluster.app("gang", gang=cluster.size), 32, cluster.size, _among_itself("gang", spread="zone")
    )
    cluster.run()
    cluster.expect("gang", cluster.size)


def a_gang_for_every_node_preempts_all_that_runs(cluster: Cluster) -> Iterator[None]:
    cluster.fill()
    yield
    cluster.dry_run(32, cluster.size, _among_itself("dry", antiAffinity="host"))
    cluster.app("gang", "owed", gang=cluster.size)
    cluster.ask("gang", 32, cluster.size, _among_itself("gang", antiAffinity="host"))
    cluster.run(60)
    cluster.expect("gang", cluster.size)


def a_gang_fits_no_rack(cluster: Cluster) -> Iterator[None]:
    yield
    cluster.dry_run(4, 32, _among_itself("dry", affinity=["rack"], antiAffinity="host"))
    cluster.app("gang", "owed", gang=32)
    cluster.ask("gang", 4, 32, _among_itself("gang", affinity=["rack"], antiAffinity="host"))
    cluster.run(40)
    cluster.question("gang")
    cluster.expect("gang", 0)


def a_search_finds_no_victim(cluster: Cluster) -> Iterator[None]:
    cluster.fill({"fairhorn/evict": "never"})
    yield
    for number in range(50):
        cluster.ask(cluster.app(f"w{number}", "owed", gang=8 * (number % 2)), 1 + number // 10, 8)
    cluster.run(40)
    cluster.question("w1")
    cluster.expect("old", 8 * cluster.size)


def asks_have_as_many_tests_as_are_allowed(cluster: Cluster) -> Iterator[None]:
    cluster.fill(_rules("old"))
    yield
    hosts = [{"key": "host", "op": "notIn", "values": [f"n{number}"]} for number in range(128)]
    nodes = [[[{"key": "host", "op": "exists"}, test] for test in hosts]]
    not_old = {"key": "app", "op": "notIn", "values": ["old"]}
    select = [[{"key": f"k{number}", "op": "absent"}, not_old] for number in range(128)]
    cluster.ask(cluster.app("picky"), 1, 1, _rules(nodes=nodes))
    cluster.ask("picky", 1, 1, _rules(antiAffinity=[{"select": select, "over": "host"}]))
    cluster.run(5)
    cluster.question("picky")


def a_fifth_as_many_new_spread_rules_as_nodes(cluster: Cluster) -> Iterator[None]:
    yield
    for app in (f"w{number}" for number in range(cluster.size // 5)):
        cluster.ask(cluster.app(app), 1, 3, _among_itself(app, spread="host"))
    cluster.run()
    cluster.expect("w0", 3)


def releases_among_half_as_many_sizes_as_nodes(cluster: Cluster) -> Iterator[None]:
    cluster.fill()
    for number in range(cluster.size // 2):
        cluster.ask(cluster.app(f"w{number}"), 1 + number / 1000, 8)
    yield
    for number in range(20):
        cluster.call("release", "default", "old", f"k{1 + 8 * number}")
        cluster.run()
    cluster.question("w0")


def executors_pass_a_gang_that_has_reserved_every_node(cluster: Cluster) -> Iterator[None]:
    drivers = [cluster.app(f"d{number}") for number in range(cluster.size // 5)]
    for app in drivers:
        cluster.ask(app, 1, 1)
    cluster.run()
    cluster.ask(cluster.app("gang", gang=cluster.size), 32, cluster.size)
    cluster.run(5)
    yield
    for app in drivers:
        cluster.ask(app, 4, 2)
    cluster.run(30)
    cluster.expect(drivers[-1], 3)


def releases_while_admitted_applications_have_asks_that_are_stuck(cluster: Cluster) -> Iterator[None]:
    cluster.ask(cluster.app("old"), 1, 10)
    for number in range(cluster.size // 10):
        cluster.ask(cluster.app(f"w{number}", total_cores=200), 33, 1)
    yield
    for number in range(10):
        cluster.call("release", "default", "old", f"k{1 + number}")
        cluster.run()


def a_reload_under_a_backlog(cluster: Cluster) -> Iterator[None]:
    cluster.fill()
    for number in range(2 * cluster.size):
        cluster.ask(cluster.app(f"w{number}"), 1 + number % 16, 4)
    yield
    cluster.call("reconfigure", _config("binpacking"))
    cluster.run()


def the_application_that_fills_the_cluster_is_removed(cluster: Cluster) -> Iterator[None]:
    cluster.fill()
    yield
    cluster.call("remove_application", "default", "old")
    cluster.run()
    cluster.expect("old", 0)


CASES: list[Case] = [
    a_fifth_of_the_nodes_is_lost_under_gangs,
    a_gang_for_every_node_spreads_over_zones,
    a_gang_for_every_node_preempts_all_that_runs,
    a_gang_fits_no_rack,
    a_search_finds_no_victim,
    asks_have_as_many_tests_as_are_allowed,
    a_fifth_as_many_new_spread_rules_as_nodes,
    releases_among_half_as_many_sizes_as_nodes,
    executors_pass_a_gang_that_has_reserved_every_node,
    releases_while_admitted_applications_have_asks_that_are_stuck,
    a_reload_under_a_backlog,
    the_application_that_fills_the_cluster_is_removed,
]


def main(size: int = 5000) -> None:
    gc.disable()  # the service rarely runs full collections either
    rows = []
    for case in CASES:
        cluster = Cluster(size).play(case)
        seconds, name = cluster.longest
        rows.append([case.__name__.replace("_", " "), f"{seconds * 1000:.0f}", name, f"{cluster.total:.1f}"])
        del cluster
        gc.collect()
    gc.enable()
    print_table([f"Core, {size} nodes", "Longest call, CPU ms", "Which", "All calls, CPU s"], rows)
