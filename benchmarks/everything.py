"""A server with everything on at once, driven through the client library, on 500 and 5,000 nodes.

`python -m benchmarks.everything 100 200` tries other sizes.
"""

import asyncio
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from multiprocessing.sharedctypes import Synchronized

import grpc

from fairhorn_contract import tags
from fairhorn_shims.client import (
    Allocation,
    AllocationRejected,
    Application,
    ApplicationRejected,
    Client,
    Node,
    NodeRejected,
    Placed,
    ReleaseRequested,
)

from .processes import Child, child, free_address
from .report import print_table
from .workloads import GIB, NODE, configuration, pod_tags

GPU = "nvidia.com/gpu"
_TEAMS = 20
_JOBS_PER_NODE = 0.7  # which asks for about a tenth more GPUs than there are
_ROUNDS, _ROUND_SECONDS, _ENDING_EACH_ROUND = 40, 0.5, 0.01
_QUIET_SECONDS = 3


def _config(nodes: int) -> str:
    properties = {
        "application.sort.policy": "fair",
        "fairhorn.budget": f"{GPU}={nodes * 100}h",
    }
    teams: list[dict[str, object]] = [{"name": f"t{n}", "properties": properties} for n in range(_TEAMS)]
    owed = {"resources": {"guaranteed": {GPU: nodes * 2}}, "properties": {"preemption.delay": "1s"}}
    return configuration([*teams, {"name": "serving", **owed}], "gpupacking")


def _node(number: int) -> Node:
    """Every second rack has GPUs."""
    place = {"block": f"b{number // 200}", "rack": f"r{number // 20}"}
    if number // 20 % 2:
        return Node(f"n{number}", NODE, attributes=place)
    return Node(f"n{number}", {**NODE, GPU: 8}, attributes={**place, GPU + tags.MODEL_SUFFIX: "H100"})


class Tenants:
    """Submits jobs, ends them, and stops at once what is preempted."""

    def __init__(self, client: Client) -> None:
        self._client, self._rng, self._numbers = client, random.Random(1), count()
        self._running: dict[str, None] = {}
        self.counts: Counter[str] = Counter()

    def submit(self, kind: str) -> None:
        rng, name = self._rng, f"{kind}-{next(self._numbers)}"
        app = Application(name, queue=f"root.t{rng.randrange(_TEAMS)}", user=f"user{rng.randrange(50)}")
        size, cores, gpus, own = 1, 2, 1, {}
        if kind == "spark":
            size, gpus = 20, 0
        elif kind == "notebook":
            cores, own = 1, {tags.FRACTION: f"{GPU}={rng.choice([0.1, 0.25, 0.5])}"}
        elif kind == "gang":
            size, cores, gpus, own = rng.choice([2, 4, 8, 16]), 8, 8, {tags.MAX_RUNTIME: "4h"}
            racks = json.dumps({"levels": ["block", "rack"], "required": "rack"})
            app = replace(app, tags={tags.GANG_MIN: str(size), tags.TOPOLOGY: racks})
        else:
            size, gpus, app = 4, 8, replace(app, queue="root.serving")
        self._client.put_application(app)
        resources = {
            "vcore": cores * 1000,
            "memory": cores * 4 * GIB,
            "pods": 1,
            **({GPU: gpus} if gpus else {}),
        }
        for number in range(size):
            rank = {tags.RANK: str(number)} if kind == "gang" else {}
            its = pod_tags(name, number) | own | rank
            self._client.put_allocation(
                Allocation(name, f"{name}-{number}", resources, tags=its, preemptible=True, may_preempt=True)
            )

    def submit_some(self, jobs: int, *, serving: int) -> None:
        for kind in self._rng.choices(["spark", "notebook", "gang", "serving"], [5, 3, 1, serving], k=jobs):
            self.submit(kind)

    def end_some(self, jobs: int) -> None:
        for name in self._rng.sample(list(self._running), min(jobs, len(self._running))):
            del self._running[name]
            self._client.remove_application(name)

    async def follow(self) -> None:
        async for event in self._client.events():
            if isinstance(event, Placed):
                self._running[event.application_id] = None
                self.counts["placed"] += 1
            elif isinstance(event, ReleaseRequested):
                self._client.release(event.application_id, event.key)
                self.counts["preempted"] += 1
            elif isinstance(event, AllocationRejected | ApplicationRejected | NodeRejected):
                raise RuntimeError(event.reason)

    async def watch(self) -> None:
        async for _ in self._client.watch(queues=True):
            pass

    async def until_quiet(self) -> None:
        await self._client.flush()
        before = None
        while before != self.counts:
            before = self.counts.copy()
            await asyncio.sleep(_QUIET_SECONDS)


def _probe(address: str, server: Child, longest: "Synchronized[float]") -> None:
    """Keeps the most CPU time that the server's loop has spent while one health check waited."""
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/grpc.health.v1.Health/Check"
        )
        while True:
            before = server.loop_seconds()
            check(b"", wait_for_ready=True)
            spent = server.loop_seconds() - before
            with longest.get_lock():
                longest.value = max(longest.value, spent)
            time.sleep(0.05)


@contextmanager
def _probing(address: str, server: Child) -> Iterator["Synchronized[float]"]:
    """In a process of its own, or the client's pauses would count as the server's."""
    context = multiprocessing.get_context("spawn")
    longest = context.Value("d", 0.0)
    process = context.Process(target=_probe, args=(address, server, longest))
    process.start()
    try:
        yield longest
    finally:
        process.kill()
        process.join()


async def measure(nodes: int, address: str, server: Child, longest: "Synchronized[float]") -> list[list[str]]:
    rows, jobs = [], round(nodes * _JOBS_PER_NODE)
    async with Client(address, "benchmark", config=_config(nodes)) as client, asyncio.TaskGroup() as tasks:
        for number in range(nodes):
            client.put_node(_node(number))
        await client.flush()
        await asyncio.sleep(_QUIET_SECONDS)  # for the probe to start
        tenants = Tenants(client)
        side = [tasks.create_task(tenants.follow()), tasks.create_task(tenants.watch())]

        async def fill() -> None:
            tenants.submit_some(jobs, serving=0)

        async def churn() -> None:
            for _ in range(_ROUNDS):
                tenants.end_some(some := max(1, round(jobs * _ENDING_EACH_ROUND)))
                tenants.submit_some(some, serving=1)
                await asyncio.gather(client.flush(), asyncio.sleep(_ROUND_SECONDS))

        for phase in (fill, churn):
            tenants.counts.clear()
            longest.value = 0.0
            start = server.cpu_seconds()
            await phase()
            await tenants.until_quiet()
            placed, preempted = tenants.counts["placed"], tenants.counts["preempted"]
            each = (server.cpu_seconds() - start) / placed * 1e6
            figures = [
                f"{n:,.0f}" for n in (placed, preempted, each, longest.value * 1000, server.peak_mib())
            ]
            rows.append([phase.__name__, f"{nodes:,}", *figures])
        for task in side:
            task.cancel()
    return rows


async def _run(nodes: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        address = free_address()
        flags = ["--grpc", address, "--http", free_address(), "--history", f"{folder}/history.db"]
        with (
            child(sys.executable, "-m", "fairhorn_cli", "serve", *flags) as server,
            _probing(address, server) as longest,
        ):
            return await measure(nodes, address, server, longest)


def main(sizes: Sequence[int] = (500, 5000)) -> None:
    with asyncio.Runner() as runner:  # gRPC goes on calling a loop that has closed
        rows = [row for nodes in sizes for row in runner.run(_run(nodes))]
    header = ["Phase", "Nodes", "Placed", "Preempted", "CPU µs per placement", "Longest step, ms", "Peak MiB"]
    print_table(header, sorted(rows, key=lambda row: row[0] != "fill"))


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or (500, 5000))
