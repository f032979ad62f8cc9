"""An hour of virtual time in which no name is used twice, through the client's logic and the core."""

import gc
import json
import sys
from collections import Counter
from itertools import count
from random import Random
from statistics import mean
from types import FunctionType, ModuleType

from fairhorn_scheduler.books import attributes, frontiers, node_index, partition
from fairhorn_scheduler.checker import check
from fairhorn_scheduler.model import node, terms
from fairhorn_scheduler.policy import outlasting
from fairhorn_server.translate import specs
from fairhorn_shims.client import Allocation, Application, Node, Placed, Released, ReleaseRequested
from tests.faults.link import Link

STEP_SECONDS = 4
LIFETIME = 20  # steps, of a node and at most of an application
CONFIG = """
partitions:
  - name: default
    placementrules: [{name: provided, create: true}]
    queues:
      - name: root
        submitacl: "*"
        limits: [{users: ["*"], maxresources: {slots: %d}}]
        queues:
          - {name: owed, resources: {guaranteed: {slots: 30}}, properties: {preemption.delay: 1s}}
"""
# Every bounded record is made small enough to be full within minutes.
BOUNDS = [
    (frontiers, "_MOST_CHANGES", 16),
    (frontiers, "_MOST_SHAPES", 4),
    (partition, "_ENDED_APPLICATIONS_KEPT", 10),
    (terms, "_REMEMBERED_SPECS", 8),
    (node, "_REMEMBERED_VERDICTS", 4),
    (node_index, "_REMEMBERED_MISSES", 8),
    (attributes, "_REMEMBERED_FILTERS", 2),
    (outlasting, "_RUNTIMES_KEPT", 20),
    (specs, "_CACHE_BYTES", 8000),
]


def footprint(root):
    """The bytes that can be reached from an object, code aside."""
    seen, ahead, total = set(), [root], 0
    while ahead:
        each = ahead.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            total += sys.getsizeof(each)
            ahead += gc.get_referents(each)
    return total


class Churn:
    def __init__(self):
        self.link, self.random, self.seen = Link(CONFIG % 20), Random(0), Counter()
        self.ledger = self.link.ledger
        self._steps = count()

    def step(self):
        number, ledger = next(self._steps), self.ledger
        ledger.put_node(Node(f"n{number}", {"slots": 3, "memory": 10**6}, attributes={"rack": f"r{number}"}))
        ledger.put_allocation(Allocation("", f"daemon{number}", {"memory": 1}, node_id=f"n{number}"))
        ledger.remove_node(f"n{number - LIFETIME}")
        ledger.remove_application(f"app{number - LIFETIME}")
        self._submit(number)
        ending = f"app{number - self.random.randint(1, LIFETIME)}"
        for work_id in [work_id for work_id in ledger.work if work_id[0] == ending]:
            ledger.release(*work_id)
        if number % 50 == 0:
            self.link.reload(CONFIG % (20 + number))
        self.link.advance(STEP_SECONDS)
        self.link.settle()
        for event in self.link.events():
            self.seen[
                event.reason.name if isinstance(event, Released | ReleaseRequested) else type(event)
            ] += 1
            if isinstance(event, ReleaseRequested):
                ledger.release(event.application_id, event.key)

    def _submit(self, number):
        name, kind = f"app{number}", number % 6
        size = {"slots": self.random.randint(1, 3), "memory": number + 1}
        queue = {0: "root.owed", 1: "root.no such queue"}.get(kind, f"root.team{number}.jobs")
        gang = {
            2: {"tags": {"fairhorn/gang-min": "3"}},
            3: {"placeholder_total": {key: 2 * size[key] for key in size}, "placeholder_timeout": 10},
        }.get(kind, {})
        self.ledger.put_application(
            Application(name, queue=queue, user=f"u{number}", groups=[f"g{number}"], **gang)
        )
        own = [[{"key": "app", "op": "in", "values": [name]}]]
        rules = {
            "version": 1,
            "labels": {"app": name},
            "nodes": [[[{"key": "rack", "op": "notIn", "values": [f"r{number}"]}]]],
            self.random.choice(["antiAffinity", "spread"]): [{"select": own, "over": "rack"}],
        }
        tags = {4: {"fairhorn/constraints": json.dumps(rules)}, 5: {"fairhorn/max-runtime": "20s"}}
        for index in range(5):
            self.ledger.put_allocation(
                Allocation(
                    name,
                    f"{name}-{index}",
                    size,
                    tags=tags.get(kind, {}),
                    task_group="g" if kind == 3 else "",
                    placeholder=kind == 3 and index < 2,
                    preemptible=True,
                    may_preempt=True,
                )
            )

    def run(self, minutes):
        for _ in range(minutes * 60 // STEP_SECONDS):
            self.step()
        check(self.link.core)

    def mean_footprint(self, minutes):
        """Of a look each minute, since the load and the caches rise and fall."""
        looks = []
        for _ in range(minutes):
            self.run(minutes=1)
            gc.collect()  # weak tables still list what only a cycle keeps
            looks.append(footprint(self.link))
        return mean(looks)


def test_an_hour_of_churn_leaves_memory_flat(monkeypatch):
    for bound in BOUNDS:
        monkeypatch.setattr(*bound)
    churn = Churn()
    churn.run(minutes=5)
    early = churn.mean_footprint(minutes=8)
    churn.run(minutes=39)
    late = churn.mean_footprint(minutes=8)

    happened = [Placed, "STOPPED_BY_RM", "TIMEOUT", "PREEMPTED_BY_SCHEDULER", "PLACEHOLDER_REPLACED"]
    assert [each for each in happened if not churn.seen[each]] == []
    assert late < 1.15 * early
