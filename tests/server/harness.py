"""A bare resource manager on a real channel, which sees exactly what the server sends."""

import asyncio
import json
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fairhorn_proto import admin_pb2, admin_pb2_grpc, si_pb2_grpc
from fairhorn_proto import si_pb2 as si

PATIENCE = 60
SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING
# A client that stops reading then holds little, so the server's buffers fill soon.
SMALL_WINDOW = (("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024))


def config(*leaves, partitions=("default",), **partition_settings):
    queues = [leaf if isinstance(leaf, dict) else {"name": leaf} for leaf in leaves or ["a"]]
    root = {"name": "root", "submitacl": "*", "queues": queues}
    return json.dumps(
        {"partitions": [{"name": name, "queues": [root], **partition_settings} for name in partitions]}
    )


def resource(**amounts):
    return si.Resource(resources={name: si.Quantity(value=value) for name, value in amounts.items()})


def node(name, slots=1, partition="", action=si.NodeInfo.CREATE):
    attributes = {"si/node-partition": partition}
    return si.NodeInfo(
        nodeID=name, action=action, schedulableResource=resource(slots=slots), attributes=attributes
    )


def app(name="app", queue="root.a", user="ann", groups=(), **fields):
    ugi = si.UserGroupInformation(user=user, groups=groups)
    return si.AddApplicationRequest(applicationID=name, queueName=queue, ugi=ugi, **fields)


def ask(key, application="app", slots=1, **fields):
    return si.Allocation(
        allocationKey=key, applicationID=application, resourcePerAlloc=resource(slots=slots), **fields
    )


def release(key, application="app", **fields):
    return si.AllocationRelease(allocationKey=key, applicationID=application, **fields)


def placed(responses):
    return [allocation.allocationKey for response in responses for allocation in response.new]


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not (result := await value if asyncio.iscoroutine(value := condition()) else value):
            await asyncio.sleep(0.02)
    return result


async def refused(awaitable, code):
    """The text of the status with which a call fails."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await awaitable
    assert caught.value.code() is code, caught.value.details()
    return caught.value.details()


class Stream:
    def __init__(self, call, request_type, rm_id):
        self.call, self._request_type, self._rm_id = call, request_type, rm_id

    async def send(self, *, release=(), **fields):
        if release:
            fields["releases"] = si.AllocationReleasesRequest(allocationsToRelease=release)
        await self.call.write(self._request_type(**{"rmID": self._rm_id, **fields}))

    async def read(self):
        async with asyncio.timeout(PATIENCE):
            return await self.call.read()

    async def sync(self):
        """Send a barrier, and return all that comes before its answer."""
        await self.send()
        responses = []
        while (response := await self.read()).ByteSize():
            responses.append(response)
        return responses

    async def exchange(self, **fields):
        await self.send(**fields)
        return await self.sync()

    async def placements(self, count):
        keys = []
        while len(keys) < count:
            keys += placed([await self.read()])
        return keys

    async def rest(self, responses=None):
        responses = [] if responses is None else responses
        while (response := await self.read()) is not grpc.aio.EOF:
            responses.append(response)
        return responses

    async def close(self):
        await self.call.done_writing()
        return await self.rest()


class Rm:
    def __init__(self, channel, rm_id="rm", token=None):
        self.id, self.channel = rm_id, channel
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self.scheduler = si_pb2_grpc.SchedulerStub(channel)
        self.admin = admin_pb2_grpc.AdminStub(channel)

    async def register(self, text=None, **fields):
        request = si.RegisterResourceManagerRequest(
            rmID=self.id, config=config() if text is None else text, **fields
        )
        await self.scheduler.RegisterResourceManager(request, metadata=self.metadata, timeout=PATIENCE)
        return self

    async def start(self, slots=1, text=None):
        """Registered, with one node and one application."""
        await self.register(text)
        await self.add(nodes=[node("n1", slots)], apps=[app()])
        return self

    async def add(self, nodes=(), apps=()):
        """Returns the reasons for any rejections."""
        responses = []
        for stream, fields in ((self.nodes, {"nodes": nodes}), (self.apps, {"new": apps})):
            if any(fields.values()):
                call = stream()
                await call.send(**fields)
                responses += await call.close()
        return [item.reason for response in responses for item in response.rejected]

    def nodes(self):
        return Stream(self.scheduler.UpdateNode(metadata=self.metadata), si.NodeRequest, self.id)

    def apps(self):
        return Stream(
            self.scheduler.UpdateApplication(metadata=self.metadata), si.ApplicationRequest, self.id
        )

    def allocations(self):
        return Stream(self.scheduler.UpdateAllocation(metadata=self.metadata), si.AllocationRequest, self.id)

    async def send_once(self, method, request):
        """For a call refused at once: grpc.aio hides the status from a write that races with it."""
        call = self.channel.unary_stream(f"/si.v1.Scheduler/{method}")
        return [
            each async for each in call(request.SerializeToString(), metadata=self.metadata, timeout=PATIENCE)
        ]

    async def call(self, method, **fields):
        request = getattr(admin_pb2, f"{method}Request", admin_pb2.ListRequest)
        return await getattr(self.admin, method)(
            request(**{"rm_id": self.id, **fields}), metadata=self.metadata, timeout=PATIENCE
        )

    async def queues(self):
        return {queue.path: queue for queue in (await self.call("ListQueues")).queues}

    def watch(self, **fields):
        return self.admin.Watch(admin_pb2.WatchRequest(rm_id=self.id, **fields), metadata=self.metadata)

    async def health(self, service=""):
        request = health_pb2.HealthCheckRequest(service=service)
        return (await health_pb2_grpc.HealthStub(self.channel).Check(request, timeout=PATIENCE)).status


class Process:
    """`fairhorn serve`, with its log."""

    def __init__(self, process):
        self.process, self.lines = process, []
        self._reading = asyncio.create_task(self._read())

    @staticmethod
    async def start(*options):
        command = [
            "-m",
            "fairhorn_cli",
            "serve",
            "--grpc",
            "127.0.0.1:0",
            "--http",
            "off",
            *map(str, options),
        ]
        return Process(
            await asyncio.create_subprocess_exec(sys.executable, *command, stderr=asyncio.subprocess.PIPE)
        )

    def entries(self, event):
        entries = (json.loads(line) for line in self.lines if line.startswith("{"))
        return [entry for entry in entries if entry["event"].startswith(event)]

    async def logged(self, event, count=1):
        await eventually(lambda: len(self.entries(event)) >= count or self._reading.done())
        assert len(self.entries(event)) >= count, self.lines
        return self.entries(event)[count - 1]

    async def exit_code(self):
        async with asyncio.timeout(PATIENCE):
            await self._reading
            return await self.process.wait()

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.exit_code()

    async def _read(self):
        async for line in self.process.stderr:
            self.lines.append(line.decode())
