"""What the history costs scheduling, and how long its reports take.

`python -m benchmarks.history 0.05` tries it at a twentieth of the size.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count

from fairhorn_proto import history_pb2, history_pb2_grpc
from fairhorn_server.history.records import (
    DAY,
    Account,
    Application,
    Batch,
    Filter,
    Outcome,
    Report,
    Span,
    Tasks,
)
from fairhorn_server.history.store import Store
from tests.history import postgres

from .driver import ask_requests, driving, in_batches
from .report import print_table
from .workloads import Workload, flat, tenants

GPU = "nvidia.com/gpu"
_ROUNDS = 5
_APPLICATIONS = 1_000_000
_QUEUES, _USERS_PER_QUEUE = 200, 5
_START, _DAYS = 1_740_787_200 + 5 * 3600, 30  # not at midnight, so that both ends need hourly rows

_NewDatabase = Callable[[], str]


async def start_and_end(workload: Workload, history: str) -> tuple[float, float, float]:
    """Gives allocations a second, and the CPU µs to place each, and to place, release and store it."""
    requests, total = ask_requests(workload.jobs), sum(job.count for job in workload.jobs)
    async with driving(workload, flags=["--history", history]) as driver:

        async def write() -> None:
            if history != "off":
                await history_pb2_grpc.HistoryStub(driver.channel).ListEvictions(
                    history_pb2.ListHistoryRequest()
                )

        await write()  # a server pays once for opening its database
        start, cpu = time.perf_counter(), driver.server.cpu_seconds()
        await driver.send(requests)
        await driver.until_placed(total)
        rate, placing = total / (time.perf_counter() - start), driver.server.cpu_seconds() - cpu
        for part in in_batches(driver.placements()):
            await driver.release(part)
        await driver.send(ask_requests([replace(workload.jobs[0], count=1)]))
        await driver.until_placed(total + 1)
        await write()
        return rate, placing / total * 1e6, (driver.server.cpu_seconds() - cpu) / total * 1e6


async def scheduling(databases: dict[str, _NewDatabase], scale: float) -> None:
    places: dict[str, _NewDatabase] = {"off": lambda: "off", "memory": lambda: "", **databases}
    rows = []
    for name, workload in (("flat", flat(1)), ("tenants", tenants(1))):
        workload = replace(
            workload, jobs=[replace(job, count=max(1, int(job.count * scale))) for job in workload.jobs]
        )
        # A shared machine's speed drifts, so the cases take turns, and a different one goes first each time.
        rounds, order = [], deque(places)
        for _ in range(_ROUNDS):
            rounds.append({place: await start_and_end(workload, places[place]()) for place in order})
            order.rotate()
        for place in places:
            rows.append([name, place])
            for n, style in enumerate((",.0f", ".1f", ".1f")):
                figure = statistics.median(each[place][n] for each in rounds)
                ratio = statistics.median(each[place][n] / each["off"][n] for each in rounds)
                rows[-1].append(f"{figure:{style}} ({ratio:.0%})")
    titles = ["Workload", "History", "Allocations a second", "CPU µs to place", "To place, release and store"]
    print_table(titles, rows)


def month(applications: int) -> Iterator[Batch]:
    """A batch an hour, of applications that each run for up to an hour."""
    rng, numbers, hours = random.Random(0), count(1), _DAYS * 24
    for hour in range(hours):
        start, reports, spans = _START + hour * 3600.0, [], []
        for _ in range(applications * (hour + 1) // hours - applications * hour // hours):
            queue, number, seconds = rng.randrange(_QUEUES), next(numbers), rng.uniform(1, 3600)
            account = Account(
                "default", f"root.t{queue // 10}.q{queue}", f"u{queue}-{rng.randrange(_USERS_PER_QUEUE)}"
            )
            gpus, model = rng.randint(1, 8), rng.choice(["H100", "T4"])
            size = {"vcore": 4000, "memory": 2**34, GPU: gpus, f"{GPU}@{model}": gpus}
            tasks, end = Tasks(size, start, count=1, seconds=seconds), start + seconds
            names = (account.partition, f"job{number}", account.queue, account.user)
            application = Application(*names, (), Outcome.COMPLETED, start, start, end, tasks=[tasks])
            reports.append(Report(number, end, application, has_ended=True))
            spans.append(Span(account, start, end, {name: n * seconds for name, n in size.items()}))
        yield Batch(
            rm="rm",
            registration="first",
            registered_at=_START,
            sequence=hour + 1,
            until=start + 3600,
            spans=spans,
            reports=reports,
            replays={},
            evictions=[],
        )


def reports(location: str, applications: int) -> dict[str, float]:
    whole = Filter(rm="rm", since=_START, until=_START + _DAYS * DAY)
    with closing(Store(location)) as store:
        expected = 0.0
        for batch in month(applications):
            store.write(batch)
            expected += sum(span.resource_seconds[GPU] for span in batch.spans)
        found = sum(each.seconds for each in store.usage(whole, ["queue"], resource=GPU))
        if abs(found - expected) > expected * 1e-9:
            raise RuntimeError(f"the report has {found} GPU-seconds, and {expected} were stored")
        questions: dict[str, Callable[[], object]] = {
            "the month's use by queue": lambda: store.usage(whole, ["queue"]),
            "by user": lambda: store.usage(whole, ["user"]),
            "a page of applications": lambda: store.applications(whole, 1000),
            "one user's applications": lambda: store.applications(Filter(rm="rm", user="u7-0"), 1000),
            "one application by name": lambda: store.applications(
                Filter(rm="rm", name="job7"), 1, newest_first=True
            ),
        }
        return {name: statistics.median(_timed(ask) for _ in range(3)) for name, ask in questions.items()}


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(scale: float = 1.0) -> None:
    programs = postgres.find_programs() or sys.exit("This benchmark needs PostgreSQL's initdb on PATH.")
    with tempfile.TemporaryDirectory() as folder, postgres.running(programs) as server:
        files = (f"{folder}/{number}.db" for number in count())
        databases: dict[str, _NewDatabase] = {
            "SQLite": lambda: next(files),
            "PostgreSQL": server.new_database,
        }
        asyncio.run(scheduling(databases, scale))
        applications = int(_APPLICATIONS * scale)
        seconds = [reports(new(), applications) for new in databases.values()]
        rows = [[name, *(f"{each[name]:.3f}" for each in seconds)] for name in seconds[0]]
        print_table([f"Seconds, over {applications:,} applications", *databases], rows)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
