"""The least that a resource manager can do, so that the server is what gets measured."""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import grpc

from fairhorn_contract.tags import CREATION_TIME
from fairhorn_proto import si_pb2 as si
from fairhorn_proto.si_pb2_grpc import SchedulerStub

from .processes import Child, child, free_address
from .workloads import GPU_NODE, NODE, Job, Workload, pod_tags

_RM = "benchmark"
_Item = TypeVar("_Item")


def in_batches(items: Sequence[_Item], size: int = 1000) -> Iterator[Sequence[_Item]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


def _resource(amounts: dict[str, int]) -> si.Resource:
    return si.Resource(resources={name: si.Quantity(value=amount) for name, amount in amounts.items()})


def ask_requests(jobs: list[Job], size: int = 1000) -> list[bytes]:
    sizes = {job.id: _resource(job.each) for job in jobs}
    asks = [
        si.Allocation(
            allocationKey=f"{job.id}-{n}",
            applicationID=job.id,
            resourcePerAlloc=sizes[job.id],
            allocationTags=pod_tags(job.id, n) | {CREATION_TIME: f"{time.time():.6f}"}
            if job.as_pods
            else None,
        )
        for job in jobs
        for n in range(job.count)
    ]
    return [
        si.AllocationRequest(rmID=_RM, allocations=part).SerializeToString()
        for part in in_batches(asks, size)
    ]


class Driver:
    def __init__(self, channel: grpc.aio.Channel, server: Child, http: str) -> None:
        self.channel, self.server, self.http = channel, server, http
        self.placed = 0
        self._responses: list[si.AllocationResponse] = []
        self._released: set[str] = set()
        self._progress = asyncio.Event()
        self._allocations = self._stream("UpdateAllocation")
        self.reader = asyncio.create_task(self._read())

    async def set_up(self, workload: Workload) -> None:
        registration = si.RegisterResourceManagerRequest(rmID=_RM, config=workload.config)
        await SchedulerStub(self.channel).RegisterResourceManager(registration)
        nodes = [(f"n{number}", NODE) for number in range(workload.nodes)] + [("gpu", GPU_NODE)]
        infos = [
            si.NodeInfo(nodeID=n, action=si.NodeInfo.CREATE, schedulableResource=_resource(has))
            for n, has in nodes
        ]
        await self._call("UpdateNode", [si.NodeRequest(rmID=_RM, nodes=part) for part in in_batches(infos)])
        apps = [
            si.AddApplicationRequest(
                applicationID=job.id,
                queueName=job.queue,
                tags=job.tags,
                ugi=si.UserGroupInformation(user=job.user),
            )
            for job in (*workload.bystanders, *workload.jobs)
        ]
        await self._call(
            "UpdateApplication", [si.ApplicationRequest(rmID=_RM, new=part) for part in in_batches(apps)]
        )
        if workload.bystanders:
            await self.send(ask_requests(workload.bystanders))
            await asyncio.sleep(3)  # so that they are old enough to reserve

    async def send(self, requests: Sequence[bytes]) -> None:
        for request in requests:
            await self._allocations.write(request)

    async def release(self, allocations: Sequence[si.Allocation]) -> None:
        request = si.AllocationRequest(rmID=_RM)
        for each in allocations:
            self._released.add(each.allocationKey)
            request.releases.allocationsToRelease.add(
                applicationID=each.applicationID, allocationKey=each.allocationKey
            )
        await self.send([request.SerializeToString()])

    async def until_placed(self, count: int, patience: float = 60) -> None:
        """Raises TimeoutError if nothing comes for `patience` seconds."""
        while self.placed < count:
            self._progress.clear()
            async with asyncio.timeout(patience):
                await self._progress.wait()

    def placements(self) -> list[si.Allocation]:
        return [each for response in self._responses for each in response.new]

    def check_nodes(self) -> None:
        used: dict[str, Counter[str]] = defaultdict(Counter)
        for each in self.placements():
            if each.allocationKey not in self._released:
                used[each.nodeID].update(
                    {name: q.value for name, q in each.resourcePerAlloc.resources.items()}
                )
        for node, total in used.items():
            if total - Counter(GPU_NODE if node == "gpu" else NODE):
                raise RuntimeError(f"node {node} is overfilled: {dict(total)}")

    def _stream(self, method: str) -> "grpc.aio.StreamStreamCall[bytes, bytes]":
        return self.channel.stream_stream(f"/si.v1.Scheduler/{method}")()

    async def _call(self, method: str, requests: Sequence[si.NodeRequest | si.ApplicationRequest]) -> None:
        stream = self._stream(method)
        for request in requests:
            await stream.write(request.SerializeToString())
        await stream.done_writing()
        async for _ in stream:
            pass

    async def _read(self) -> None:
        async for data in self._allocations:
            self._responses.append(si.AllocationResponse.FromString(data))
            self.placed += len(self._responses[-1].new)
            self._progress.set()


@asynccontextmanager
async def driving(
    workload: Workload, *, floor: bool = False, http: bool = False, flags: Sequence[str] = ()
) -> AsyncIterator[Driver]:
    """A new server, with the workload's nodes and applications."""
    address, web = free_address(), free_address() if http else "off"
    command = (
        ["benchmarks.floor", address]
        if floor
        else ["fairhorn_cli", "serve", "--grpc", address, "--http", web, *flags]
    )
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 100)]
    with child(sys.executable, "-m", *command) as server:
        async with grpc.aio.insecure_channel(address, options) as channel:
            await asyncio.wait_for(channel.channel_ready(), 30)
            driver = Driver(channel, server, web)
            await driver.set_up(workload)
            yield driver
            driver.reader.cancel()
            if not floor:
                driver.check_nodes()
