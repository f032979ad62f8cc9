"""Utilisation and waiting with backfill on and off, for a seeded mix of large gangs and small jobs.

64 nodes of 8 GPUs are packed by one first-come queue. Jobs arrive at random (Poisson). One in fifty is a
gang of 8, 16 or 32 whole nodes, and the rest take 1 to 8 GPUs. Runtimes are log-normal, with medians of two
hours and half an hour. Users declare one to three times the true runtime, rounded up to a quarter of an hour.
"""

import argparse
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import ceil, log
from typing import NamedTuple

from fairhorn_cli.simulator.measures import capacity_of, figures, measure
from fairhorn_cli.simulator.model import GPU, Job, Node
from fairhorn_cli.simulator.replay import History, replay
from fairhorn_cli.simulator.report.tables import length
from fairhorn_cli.views.layout import show, table
from fairhorn_scheduler import load_config

HOUR = 3600
NODES = [Node(f"node-{number:02}", {GPU: 8}) for number in range(64)]
CAPACITY = capacity_of(NODES)
CONFIG = """
partitions:
  - name: default
    nodesortpolicy: {type: binpacking, resourceweights: {nvidia.com/gpu: 1}}
    queues: [{name: root, submitacl: "*", queues: [{name: default}]}]
"""
HEADER = ["LOAD", "SEED", "JOBS", "GANGS", "BACKFILL", "USE WHILE ARRIVING", "USE TO THE END"]
HEADER += [f"{kind} {wait}" for kind in ("GANG", "SMALL") for wait in ("MEDIAN", "P95", "WORST")]


class Mix(NamedTuple):
    gpus: int  # in the cluster
    gangs: float  # the part of all jobs
    gang_sizes: Sequence[int]


MIX = Mix(CAPACITY[GPU], 0.02, (8, 16, 32))


def draw_job(chance: random.Random, name: str, mix: Mix) -> Job:
    if chance.random() < mix.gangs:
        count, gpus = chance.choice(mix.gang_sizes), 8
        runtime = min(chance.lognormvariate(log(2 * HOUR), 0.8), 24 * HOUR)
    else:
        count, gpus = 1, chance.choice([1, 1, 1, 2, 2, 4, 8])
        runtime = min(chance.lognormvariate(log(HOUR / 2), 1.2), 12 * HOUR)
    runtime = max(round(runtime), 60)
    declared = ceil(runtime * chance.uniform(1, 3) / 900) * 900
    return Job(
        name=name,
        submit=0,
        runtime=runtime,
        declared_runtime=declared,
        resources={GPU: gpus},
        count=count,
        gang=count,
    )


def workload(seed: int, load: float, days: float, mix: Mix = MIX) -> list[Job]:
    """Jobs that ask for `load` times the GPU time that the cluster has in `days`, and arrive within them."""
    chance = random.Random(seed)
    jobs: list[Job] = []
    work = 0.0
    while work < load * mix.gpus * days * 24 * HOUR:
        jobs.append(job := draw_job(chance, f"job-{len(jobs)}", mix))
        work += job.runtime * job.count * job.resources[GPU]
    times = list(accumulate(chance.expovariate(1) for _ in jobs))
    return [
        replace(job, submit=round(at / times[-1] * days * 24 * HOUR))
        for job, at in zip(jobs, times, strict=True)
    ]


def cells(histories: Sequence[History]) -> Iterator[str]:
    whole = measure("", histories, NODES).total
    if whole.never_finished:
        raise RuntimeError(f"{whole.never_finished} jobs never finished, so the waits would mislead")
    yield f"{figures(histories, CAPACITY, histories[-1].submitted).utilisation[GPU]:.1%}"
    yield f"{whole.utilisation[GPU]:.1%}"
    for gangs in (True, False):
        wait = figures([each for each in histories if (each.job.count > 1) == gangs], {}, 0).wait
        yield from map(length, (wait.median, wait.p95, wait.worst)) if wait else "---"


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7, help="for how long jobs arrive")
    parser.add_argument(
        "--loads", type=float, nargs="+", default=[0.9, 1.1], help="work offered, over capacity"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args(arguments)

    rows = []
    for load in options.loads:
        for seed in options.seeds:
            print(f"backfill: load {load:.0%}, seed {seed}", file=sys.stderr)
            jobs = workload(seed, load, options.days)
            about = [f"{load:.0%}", str(seed), str(len(jobs)), str(sum(job.count > 1 for job in jobs))]
            for backfill in (False, True):
                histories = replay(jobs, NODES, load_config(CONFIG), backfill=backfill)
                rows.append([*about, "on" if backfill else "off", *cells(histories)])
    show(table(HEADER, rows))


if __name__ == "__main__":
    main(sys.argv[1:])
