"""The process around the shim: signals, HTTP, the `--config` file, and a scheduler of its own if need be."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from prometheus_client import Gauge

from fairhorn_cli.kube.queue_file import ConfigOption
from fairhorn_cli.kube.review import review
from fairhorn_server import Settings, StartupError, running, tune_garbage_collector
from fairhorn_server.reload import WatchedFile
from fairhorn_server.settings import Address
from fairhorn_shims.client import Endpoint
from fairhorn_shims.kube import CONFIGURATION_INVALID, Options, QueueFile, Shim, serve_admin
from fairhorn_shims.kubeapi import serve_health

if TYPE_CHECKING:
    from aiohttp.typedefs import Middleware

_LONGEST_TMPDIR = 80  # the path of a unix socket has at most 103 bytes on some systems
_FOR_ANY_REPLICA = ("/healthz", "/readyz", "/metrics", "/ws/v1/metrics")
_LEADER = Gauge("fairhorn_leader", "1 while this replica is scheduling.")


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    scheduler: Endpoint | None
    config: Path | None
    http: str | None
    admin: str | None
    visibility: tuple[str, Path, Path] | None = None  # the address, the certificate and its key
    tokens: Path | None
    insecure: bool
    history: str = field(default="", repr=False)
    history_retention: float = Settings.history_retention


async def run(options: Options, around: Surroundings) -> None:
    """Until cancelled. Raises StartupError, CredentialsError, OptionsError, SchedulerError or OSError."""
    async with contextlib.AsyncExitStack() as stack:
        file = None
        if around.config:
            watched = WatchedFile(
                "--config", around.config, functools.partial(_read_and_gauge, ConfigOption())
            )
            file = QueueFile(watched.load())
            stack.callback(asyncio.create_task(watched.follow(file.replace)).cancel)
        endpoint = around.scheduler
        if endpoint is None:
            home = "/tmp" if len(tempfile.gettempdir().encode()) > _LONGEST_TMPDIR else None
            private = stack.enter_context(tempfile.TemporaryDirectory(prefix="fairhorn-", dir=home))
            endpoint = Endpoint(f"unix:{private}/grpc")
        checked = functools.partial(review, trust_user_annotation=options.trust_user_annotation)
        shim = Shim(options, endpoint, checked, file)
        _LEADER.set_function(lambda: not shim.unavailable)
        server = None
        if around.scheduler is None:
            settings = Settings(
                grpc=endpoint.address,
                http=around.http,
                tokens=around.tokens,
                insecure=around.insecure,
                history=around.history,
                history_retention=around.history_retention,
            )
            middlewares = [_only_while_leading(shim)] if around.http else []
            server = await stack.enter_async_context(
                running(settings, ready=shim.ready, middlewares=middlewares, private_grpc=True)
            )
        else:
            await stack.enter_async_context(serve_health(around.http or "off", shim.ready))
        if around.admin:
            await stack.enter_async_context(serve_admin(_local_address(around.admin), shim))
        if around.visibility:
            from fairhorn_shims.kube.visibility import serve_visibility  # it brings in aiohttp's server

            await stack.enter_async_context(serve_visibility(shim, *around.visibility))
        tune_garbage_collector(server.registry if server else None)
        stack.callback(gc.freeze)  # collecting a large state on the way out would only delay the exit
        await shim.run()


def _read_and_gauge(option: ConfigOption, path: Path) -> str:
    try:
        text = option.read(path)
    except Exception:
        CONFIGURATION_INVALID.set(1)
        raise
    CONFIGURATION_INVALID.set(0)
    return text


def _local_address(text: str) -> str:
    address = Address.parse("--admin", text)
    if not address.is_local():
        raise StartupError(f"--admin {address} has no authentication, so it must be loopback or unix:PATH")
    address.check_free()
    return str(address)


def _only_while_leading(shim: Shim) -> Middleware:
    """A standby's own scheduler is empty, and must not pass for the cluster's."""
    from aiohttp import web
    from aiohttp.typedefs import Handler

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (why := shim.unavailable) and request.path not in _FOR_ANY_REPLICA:
            return web.json_response({"status_code": 503, "message": why, "description": why}, status=503)
        return await handler(request)

    return guard
