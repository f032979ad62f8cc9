"""How much of a cluster's GPUs each node order allocates, by the method of Weng et al. (USENIX ATC 2023).

It reads the simulator's files: python -m benchmarks.packing JOBS NODES
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fairhorn_cli.simulator.formats import Source, read_jobs, read_nodes
from fairhorn_cli.simulator.model import GPU, Job, Node
from fairhorn_contract.tags import FRACTION
from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, Scheduler, load_config

from .report import print_table
from .workloads import configuration

_DEMAND = 1.3  # times the cluster's GPUs


def arrivals(jobs: Sequence[Job], gpus: int, seed: int) -> list[Job]:
    """Shuffled, and cut short or topped up with repeats."""
    rng, drawn, demand = random.Random(seed), [], 0.0
    unused = rng.sample(jobs, len(jobs))
    while demand < _DEMAND * gpus:
        drawn.append(unused.pop() if unused else rng.choice(jobs))
        demand += drawn[-1].charge(GPU)
    return drawn


def allocated(order: str, nodes: Sequence[Node], jobs: Sequence[Job]) -> float:
    """GPUs, when one task of each job comes in turn, none ends, and one that does not fit is withdrawn."""
    core, total = Scheduler(load_config(configuration([{"name": "all"}], order)), 0), 0.0
    for node in nodes:
        core.add_node("default", node.name, node.capacity, {})
    core.add_application("default", ApplicationSpec("trace", "root.all", "user"))
    for key, job in enumerate(jobs):
        tags = {FRACTION: f"{GPU}={job.charge(GPU)}"} if job.portion else {}
        core.submit("default", "trace", str(key), AskSpec(job.resources, tags=tags))
        while core.schedule():
            pass
        if any(isinstance(decision, Placed) for decision in core.take_decisions()):
            total += job.charge(GPU)
        else:
            core.release("default", "trace", str(key))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=Path)
    parser.add_argument("nodes", type=Path)
    options = parser.parse_args()
    nodes = read_nodes(Source.read(options.nodes))
    jobs = read_jobs(Source.read(options.jobs), nodes)
    gpus = sum(node.capacity.get(GPU, 0) for node in nodes)
    if not (gpus and any(job.charge(GPU) for job in jobs)):
        parser.error("the nodes must have GPUs, and some jobs must ask for them")
    rows = []
    for order in ("fair", "binpacking", "gpupacking"):
        shares = [allocated(order, nodes, arrivals(jobs, gpus, seed)) / gpus for seed in range(5)]
        rows.append([f"`{order}`", *(f"{pick(shares):.1%}" for pick in (fmean, min, max))])
    print_table(["Order", "GPUs allocated", "Least", "Most"], rows)


if __name__ == "__main__":
    main()
