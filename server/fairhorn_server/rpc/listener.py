"""The gRPC listener, with the standard health and reflection services."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from .. import limits
from ..driver.registry import Registry
from ..history.service import History
from ..security.access import Authenticator
from ..security.tls import Tls
from ..settings import Address
from . import admin, history, scheduler
from .calls import Calls

_GRACE_SECONDS = 3
_OPTIONS = (
    # With it, a second server on the port would silently get half of the connections.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
    # A client that vanished must not stay its RM's oldest stream.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)


@asynccontextmanager
async def listen(
    address: Address, tls: Tls | None, registry: Registry, authenticator: Authenticator, kept: History | None
) -> AsyncIterator[Address]:
    server = grpc.aio.server(options=_OPTIONS)
    calls = Calls(authenticator)
    past = history.HistoryService(registry, kept)
    services = {
        scheduler.SERVICE: scheduler.scheduler_service(registry, calls),
        admin.SERVICE: admin.AdminService(registry, calls, past).handler(),
        history.SERVICE: past.handler(calls),
    }
    server.add_generic_rpc_handlers(tuple(services.values()))
    reflection.enable_server_reflection((*services, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
    servicer = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    publishing: set[asyncio.Task[None]] = set()

    async def publish_health() -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *services):
            await servicer.set(name, statuses.NOT_SERVING if registry.trouble() else statuses.SERVING)

    def on_health_change() -> None:
        task = asyncio.create_task(publish_health())
        publishing.add(task)
        task.add_done_callback(publishing.discard)

    registry.on_health_change = on_health_change
    await publish_health()
    try:
        if tls:
            port = server.add_secure_port(str(address), tls.grpc_credentials())
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise address.cannot_listen("gRPC could not bind it") from None
    await server.start()
    try:
        yield address if address.path else replace(address, port=port)
    finally:
        calls.end_streams(registry.stop())
        await asyncio.gather(*publishing)
        await server.stop(_GRACE_SECONDS)
