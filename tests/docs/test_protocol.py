"""The conversation in protocol.md is one that the server holds."""

import json
import re
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict

from fairhorn_proto import si_pb2 as si
from fairhorn_server import Settings, running
from tests.server.harness import Rm

PAGE = Path(__file__).parents[2] / "docs" / "protocol.md"
REQUESTS = {
    "UpdateNode": si.NodeRequest,
    "UpdateApplication": si.ApplicationRequest,
    "UpdateAllocation": si.AllocationRequest,
}


def conversations():
    for block in re.findall(r"(?ms)^```conversation\n(.*?)^```", PAGE.read_text()):
        lines = re.sub(r"\n +", " ", block).splitlines()
        yield [(line[0], line.split()[1], json.loads(line.split(maxsplit=2)[2])) for line in lines]


async def receive(stream, waiting):
    """The next reply that is more than a change of an application's state."""
    while True:
        reply = MessageToDict(waiting.pop(0) if waiting else await stream.read())
        reply.pop("updated", None)
        if reply:
            return reply


async def test_the_conversation_and_its_replay():
    (registration, *first), replay = conversations()
    async with (
        running(Settings(grpc="127.0.0.1:0")) as server,
        grpc.aio.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        rm = Rm(channel, "me", None)
        for steps in (first, replay):
            await rm.scheduler.RegisterResourceManager(
                ParseDict(registration[2], si.RegisterResourceManagerRequest())
            )
            streams = dict(zip(REQUESTS, (rm.nodes(), rm.apps(), rm.allocations()), strict=True))
            waiting = {name: await stream.sync() for name, stream in streams.items()}
            for direction, name, message in steps:
                if direction == ">":
                    await streams[name].call.write(ParseDict(message, REQUESTS[name]()))
                    waiting[name] += await streams[name].sync()
                    continue
                reply = await receive(streams[name], waiting[name])
                assert reply.keys() == message.keys()
                for section, items in message.items():
                    for shown, real in zip(items, reply[section], strict=True):
                        assert shown.items() <= real.items()
            for name in ("UpdateNode", "UpdateAllocation"):
                assert waiting[name] + await streams[name].sync() == []
