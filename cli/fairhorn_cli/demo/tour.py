"""Playing the sample's resource manager against a real server, and telling what the scheduler decides."""

import asyncio
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import TypeVar

from fairhorn_cli.demo import sample
from fairhorn_cli.remote import Inspector
from fairhorn_cli.views import answers, lists
from fairhorn_cli.views.layout import count, show
from fairhorn_contract.units import format_resources
from fairhorn_proto import admin_pb2 as admin
from fairhorn_server import Settings, running
from fairhorn_shims.client import (
    AllocationRejected,
    Client,
    Endpoint,
    Event,
    Placed,
    ReleaseRequested,
    SchedulerError,
)

_RM_ID = "demo"
_ANY_PORT = "127.0.0.1:0"
_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.05

T = TypeVar("T")


async def run(stay: bool) -> None:
    with TemporaryDirectory(prefix="fairhorn-demo-") as folder:
        await _run(
            Settings(grpc=_ANY_PORT, http=_ANY_PORT if stay else None, history=f"{folder}/history.db"), stay
        )


async def _run(settings: Settings, stay: bool) -> None:
    async with running(settings) as server:
        endpoint = Endpoint(server.grpc_address)
        async with Client(endpoint, _RM_ID, config=sample.QUEUES) as client:
            with endpoint.channel() as channel:
                tour = Tour(client, Inspector(channel, endpoint, _RM_ID))
                show([f"Started the scheduler on {server.grpc_address}. All that follows goes over gRPC."])
                await tour.add_nodes()
                for job in sample.JOBS:
                    await tour.submit(job)
                await tour.sum_up()
            if stay:
                await _stay(client, server.grpc_address, server.http_address)
            else:
                show(["", "`fairhorn demo --stay` leaves this running, with its web page."])


class Tour:
    def __init__(self, client: Client, inspector: Inspector) -> None:
        self._client = client
        self._inspector = inspector

    async def add_nodes(self) -> None:
        total: Counter[str] = Counter()
        for node in sample.NODES:
            self._client.put_node(node)
            total.update(node.capacity)
        await self._client.flush()
        show([f"The cluster has {count(len(sample.NODES), 'node')}: {format_resources(total)}."])
        show(["", "== Jobs arrive =="])

    async def submit(self, job: sample.Job) -> None:
        self._client.put_application(job.application())
        for ask in job.asks():
            self._client.put_allocation(ask)
        await self._client.flush()
        await self._settle(job)

        nodes: Counter[str] = Counter()
        while event := self._client.poll():
            _obey(self._client, event)
            if isinstance(event, Placed) and event.application_id == job.name:
                nodes[event.node_id] += 1
        size = f"a gang of {job.tasks}" if job.gang else count(job.tasks, "task")
        size += f" in one {job.in_one}, each" if job.in_one else ""
        each = format_resources(job.each)
        if job.part_of_a_gpu:
            each = each.replace(f"1 {sample.GPU}", f"{job.part_of_a_gpu} {sample.GPU}")
        runtime = f"for up to {job.runtime}" if job.runtime else "with no declared run time"
        where = f", on {answers.node_list(nodes)}" if nodes else ""
        show(
            [
                f"{job.name} ({job.queue}): {size} of {each}, {runtime}",
                f"  -> {nodes.total()} of {job.tasks} started{where}",
            ]
        )

    async def sum_up(self) -> None:
        queues = await _ask(self._inspector.queues)
        show(
            [
                "",
                "== Who has what (fairhorn queues) ==",
                *lists.queue_tree(queues),
                *lists.budget_table(queues),
            ]
        )
        show(
            ["", "== Where it runs (fairhorn nodes) ==", *lists.node_table(await _ask(self._inspector.nodes))]
        )
        waiting = [
            explanation
            for application in await _ask(self._inspector.applications)
            if application.waiting_asks
            for explanation in await self._client.explain(application.id)
        ]
        show(["", "== Why the rest waits (fairhorn explain) ==", *answers.explanations(waiting, time.time())])

    async def _settle(self, job: sample.Job) -> None:
        """Wait until the scheduler has done what it will for the job: for a gang, that includes reserving."""
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up_at:
            applications = await _ask(self._inspector.applications)
            waits = any(app.id == job.name and app.waiting_asks for app in applications)
            reserved = any(job.name in node.reserved_for for node in await _ask(self._inspector.nodes))
            busy = any(app.reason == admin.REASON_IN_LINE for app in applications)
            if not busy and not (job.gang and waits and not reserved):
                break
            await asyncio.sleep(_POLL_SECONDS)
        # The answers above may have overtaken placements on their way to the client.
        await self._client.flush()


async def _ask(question: Callable[[], T]) -> T:
    """The server shares this event loop, so a blocking call would never be answered."""
    return await asyncio.to_thread(question)


def _obey(client: Client, event: Event) -> None:
    if isinstance(event, ReleaseRequested):
        client.release(event.application_id, event.key)
    elif isinstance(event, AllocationRejected):
        raise SchedulerError(f"the scheduler rejected {event.key}: {event.reason}")


async def _stay(client: Client, grpc_address: str, http_address: str | None) -> None:
    async def keep_running() -> None:
        async for event in client.events():
            _obey(client, event)

    task = asyncio.create_task(keep_running())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    show(
        [
            "",
            f"The web page is at http://{http_address}/ . In another terminal, try:",
            f"  export FAIRHORN_SCHEDULER={grpc_address}",
            "  fairhorn apps",
            "  fairhorn explain pretrain",
            f"  fairhorn dry-run {sample.GPU}=1 --queue root.research.vision --max-runtime 10m",
            "Ctrl-C stops it.",
        ]
    )
    with suppress(asyncio.CancelledError):
        await task
