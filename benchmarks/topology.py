"""What keeping gangs in one rack costs: a seeded simulation, and the core's steps on 5,000 nodes.

The simulated cluster has 2 blocks of 4 racks of 16 nodes of 8 GPUs, packed by one first-come queue. Jobs
arrive at random (Poisson). One in ten is a gang of 2, 4, 8 or 16 whole nodes, and the rest take 1 to 8 GPUs.
Runtimes are as in the backfill benchmark. A gang that is spread out runs no slower for it.
"""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from fairhorn_cli.simulator.measures import capacity_of, figures, measure
from fairhorn_cli.simulator.model import GPU, Job, Node
from fairhorn_cli.simulator.replay import replay
from fairhorn_cli.simulator.report.tables import length
from fairhorn_scheduler import ApplicationSpec, AskSpec, load_config

from .backfill import CONFIG, Mix, workload
from .hard_cases import Bench
from .report import print_table
from .workloads import GPU_NODE

LEVELS = ("block", "rack")
NODES = [
    Node(f"node-{n:03}", {GPU: 8}, {"block": f"b{n // 64}", "rack": f"r{n // 16}"}, LEVELS)
    for n in range(128)
]
MIX = Mix(gpus=len(NODES) * 8, gangs=0.1, gang_sizes=(2, 4, 8, 16))
MODES: dict[str, Callable[[Job], Job]] = {
    "off": lambda job: job,
    "preferred": lambda job: replace(job, preferred_topology="rack"),
    "required": lambda job: replace(job, required_topology="rack"),
}
_MEMBER = {"vcore": 30_000, "memory": 100 << 30, "gpu": 8}


def simulated(jobs: Sequence[Job]) -> Iterator[str]:
    histories = replay(jobs, NODES, load_config(CONFIG))
    whole = measure("", histories, NODES).total
    if whole.never_finished:
        raise RuntimeError(f"{whole.never_finished} jobs never finished, so the waits would mislead")
    yield f"{figures(histories, capacity_of(NODES), histories[-1].submitted).utilisation[GPU]:.1%}"
    for gangs in (True, False):
        wait = figures([each for each in histories if (each.job.count > 1) == gangs], {}, 0).wait
        yield f"{length(wait.median)}, {length(wait.p95)}" if wait else "-"
    racks = whole.domains["rack"]
    yield from (f"{racks.mean:.2f}, {racks.worst}", f"{racks.in_one:.0%}")


class Cluster(Bench):
    """5,000 nodes in 25 blocks of 10 racks of 20."""

    def __init__(self) -> None:
        super().__init__([{"name": "a"}, {"name": "owed", "resources": {"guaranteed": {"gpu": 40_000}}}])
        for n in range(5000):
            self.core.add_node("default", f"n{n}", GPU_NODE, {"block": f"b{n // 200}", "rack": f"r{n // 20}"})

    def gang(self, name: str, size: int, queue: str = "a", slices: int = 0, **levels: str) -> None:
        tags = {"fairhorn/gang-min": str(size), "fairhorn/topology": json.dumps({"levels": LEVELS, **levels})}
        self.core.add_application("default", ApplicationSpec(name, f"root.{queue}", "user", tags=tags))
        for rank in range(size):
            tags = {"fairhorn/rank": str(rank), "fairhorn/max-runtime": "4h"}
            if slices:
                part = {"levels": LEVELS, "required": "rack", "name": str(rank // slices), "size": slices}
                tags["fairhorn/parts"] = json.dumps([part])
            self.core.submit("default", name, f"{name}-{rank}", AskSpec(_MEMBER, tags=tags, may_preempt=True))

    def rack_gangs(self, queue: str = "a") -> int:
        sizes = random.Random(1).choices([2, 4, 8, 16], k=500)
        for number, size in enumerate(sizes):
            self.gang(f"g{number}", size, queue, required="rack")
        return sum(sizes)

    def fill(self) -> None:
        self.core.add_application("default", ApplicationSpec("small", "root.a", "user"))
        spec = AskSpec({"gpu": 4}, tags={"fairhorn/max-runtime": "2h"}, preemptible=True)
        for n in range(10_000):
            self.core.submit("default", "small", f"s{n}", spec, f"n{n // 2}")
        self.run()
        self.placed.clear()

    def read(self, answers: Iterable[object]) -> None:
        start = time.process_time()
        for _ in answers:
            self.longest, start = max(self.longest, time.process_time() - start), time.process_time()


def _on_an_empty_cluster(cluster: Cluster) -> int:
    members = cluster.rack_gangs()
    cluster.run()
    return members


def _waiting_and_explained(cluster: Cluster) -> int:
    cluster.fill()
    members = cluster.rack_gangs()
    cluster.run(60)
    for partition in cluster.core.reader.partitions():
        cluster.read(partition.reasons())
    cluster.read(cluster.core.reader.explain("g499"))
    ending = random.Random(1).sample(range(10_000), 10_000)
    for first in range(0, len(ending), 500):
        for n in ending[first : first + 500]:
            cluster.core.release("default", "small", f"s{n}")
        cluster.run(30)
    # The small gangs that started first may leave too few racks with room for 16.
    for name in dict.fromkeys(each.application_id for each in cluster.placed):
        cluster.core.remove_application("default", name)
    cluster.run()
    return members


def _preempting(cluster: Cluster) -> int:
    cluster.fill()
    members = cluster.rack_gangs("owed")
    cluster.run(3600)
    return members


def _in_slices(cluster: Cluster) -> int:
    cluster.gang("large", 4000, slices=16, preferred="block")
    cluster.run()
    return 4000


CASES: dict[str, Callable[[Cluster], int]] = {
    "500 rack gangs on empty nodes": _on_an_empty_cluster,
    "The same wait, reserve and are explained while 10,000 tasks end": _waiting_and_explained,
    "The same preempt": _preempting,
    "One gang of 4,000 in slices of 16": _in_slices,
}


def at_scale(case: Callable[[Cluster], int]) -> list[str]:
    cluster = Cluster()
    start = time.process_time()
    if (members := case(cluster)) != len(cluster.placed):
        raise RuntimeError(f"{len(cluster.placed)} of {members} members were placed")
    return [str(members), f"{time.process_time() - start:.1f}", f"{cluster.longest:.3f}"]


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["simulation", "scale"])
    parser.add_argument("--days", type=float, default=3, help="for how long jobs arrive")
    parser.add_argument("--load", type=float, default=0.85, help="work offered, over capacity")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args(arguments)

    if options.only != "scale":
        rows = []
        for seed in options.seeds:
            jobs = workload(seed, options.load, options.days, MIX)
            for mode, with_level in MODES.items():
                print(f"topology: seed {seed}, {mode}", file=sys.stderr)
                rows.append(
                    [str(seed), mode, *simulated([with_level(job) if job.gang > 1 else job for job in jobs])]
                )
        header = [
            "Seed",
            "Topology",
            "GPU use",
            "Gangs' wait",
            "Small jobs' wait",
            "Racks per gang",
            "In one rack",
        ]
        print_table(header, rows)
    if options.only != "simulation":
        rows = []
        for name, case in CASES.items():
            print(f"topology: {name}", file=sys.stderr)
            rows.append([name, *at_scale(case)])
        print_table(["Case", "Members", "CPU s in all", "Longest step, CPU s"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
