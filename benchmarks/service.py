"""`fairhorn serve` beside a gRPC server that does nothing, on the same workloads in the same run."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

import aiohttp
import grpc

from .driver import Driver, ask_requests, driving, in_batches
from .report import print_table
from .workloads import Workload, as_pods, crowded, flat, tenants, with_waiting_gangs

_ROUNDS = 5
_POLLED = ["/ws/v1/partition/default/applications/active", "/ws/v1/partition/default/nodes"]
_PAGE = [f"/page/{view}" for view in ("queues", "applications", "nodes")]


class Speed(NamedTuple):
    per_second: float
    cpu_each: float
    peak_mib: int
    note: str = ""


_Meanwhile = Callable[[Driver], Awaitable[None]]


async def burst(workload: Workload, *, floor: bool = False, meanwhile: _Meanwhile | None = None) -> Speed:
    """Every ask at once, with room for all."""
    requests, total = ask_requests(workload.jobs), sum(job.count for job in workload.jobs)
    async with driving(workload, floor=floor, http=meanwhile is poll) as driver:
        side = asyncio.ensure_future(meanwhile(driver) if meanwhile else asyncio.Future())
        start, cpu = time.perf_counter(), driver.server.cpu_seconds()
        await driver.send(requests)
        await driver.until_placed(total)
        seconds, cpu = time.perf_counter() - start, driver.server.cpu_seconds() - cpu
        side.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await side
        return Speed(total / seconds, cpu / total, driver.server.peak_mib())


async def backlog(workload: Workload) -> Speed:
    """A full cluster frees 100 allocations at a time, each time that half of the last have been refilled."""
    async with driving(workload) as driver:
        await driver.send(ask_requests(workload.jobs))
        with contextlib.suppress(TimeoutError):
            await driver.until_placed(10**9, patience=3)
        running = driver.placements()
        start, cpu = time.perf_counter(), driver.server.cpu_seconds()
        for number, part in enumerate(in_batches(running[: len(running) // 100 * 100], 100), 1):
            await driver.release(part)
            await driver.until_placed(len(running) + 50 * number)
        refills = driver.placed - len(running)
        speed = refills / (time.perf_counter() - start), (driver.server.cpu_seconds() - cpu) / refills
        await asyncio.sleep(3)
        cpu = driver.server.cpu_seconds()
        await asyncio.sleep(2)
        idle = (driver.server.cpu_seconds() - cpu) / 2
        return Speed(*speed, driver.server.peak_mib(), f"then {idle:.0%} CPU at rest")


async def latency(*, floor: bool) -> float:
    workload = flat(1)
    async with driving(workload, floor=floor) as driver:
        waits = []
        for number, request in enumerate(ask_requests([replace(workload.jobs[0], count=2000)], 1), 1):
            start = time.perf_counter()
            await driver.send([request])
            await driver.until_placed(number)
            waits.append(time.perf_counter() - start)
        return statistics.median(waits)


async def poll(driver: Driver) -> None:
    """Fetches the largest REST lists and the page's data, each again as soon as it has come."""

    async def fetch_for_ever(path: str) -> None:
        while True:
            async with http.get(path, raise_for_status=True) as response:
                await response.read()

    async with aiohttp.ClientSession(f"http://{driver.http}") as http, asyncio.TaskGroup() as tasks:
        for path in (*_POLLED, *_PAGE):
            tasks.create_task(fetch_for_ever(path))


async def with_health_checks(workload: Workload) -> Speed:
    waits = []

    async def probe(driver: Driver) -> None:
        check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        check = driver.channel.unary_unary("/grpc.health.v1.Health/Check")
        while True:
            start = time.perf_counter()
            await check(b"")
            waits.append(time.perf_counter() - start)
            await asyncio.sleep(0.1)

    speed = await burst(workload, meanwhile=probe)
    return speed._replace(note=f"slowest health check {max(waits) * 1000:.0f} ms")


async def run() -> None:
    plain, limited = tenants(1), tenants(1, limited=True)
    cases: dict[str, Callable[[], Awaitable[Speed]]] = {
        "floor": lambda: burst(plain, floor=True),
        "pods": lambda: burst(as_pods(plain)),
        "flat": lambda: burst(flat(1)),
        "tenants": lambda: burst(plain),
        "diverse": lambda: burst(tenants(1, shapes=2000)),
        "tenants, limits on every queue": lambda: burst(limited),
        "tenants, 500 waiting gangs": lambda: burst(with_waiting_gangs(plain)),
        "tenants, REST and page polled": lambda: burst(plain, meanwhile=poll),
        "backlog": lambda: backlog(crowded(plain)),
        "backlog, limits on every queue": lambda: backlog(crowded(limited)),
        "backlog, 500 waiting gangs": lambda: backlog(with_waiting_gangs(crowded(plain))),
    }
    # A shared machine's speed drifts, so the cases take turns, and each is reported by its median round.
    rounds = [{name: await measure() for name, measure in cases.items()} for _ in range(_ROUNDS)]
    speeds = {name: sorted(each[name] for each in rounds)[_ROUNDS // 2] for name in cases}
    speeds["tenants, ten times the size"] = await with_health_checks(tenants(10))
    floor = speeds["floor"].per_second
    print_table(
        ["Workload", "Allocations a second", "Of the floor", "CPU µs each", "Peak MiB", ""],
        [
            [name, f"{rate:,.0f}", f"{rate / floor:.0%}", f"{cpu * 1e6:.0f}", str(peak), note]
            for name, (rate, cpu, peak, note) in speeds.items()
        ],
    )
    least, ours = await latency(floor=True), await latency(floor=False)
    print(f"One ask at a time: median {ours * 1000:.2f} ms, {ours / least:.1f} times the floor's\n")


def main() -> None:
    asyncio.run(run())
