"""`/healthz` and `/readyz`, for the kubelet's probes, and `/metrics`."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

if TYPE_CHECKING:
    from aiohttp import web

_LARGEST_REQUEST = 16 * 2**20  # an admission review holds two copies of an object


@contextlib.asynccontextmanager
async def serve_health(address: str, ready: Callable[[], bool]) -> AsyncIterator[None]:
    """Serve the two probes and the metrics on `HOST:PORT` or `unix:PATH`; `off` serves nothing."""
    if address.lower() == "off":
        yield
        return
    from aiohttp import web  # not at the top: a process without HTTP starts sooner

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(text="not ready\n", status=503)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    handlers = {"/healthz": healthz, "/readyz": readyz, "/metrics": metrics}
    async with serve_http(address, [web.get(path, handler) for path, handler in handlers.items()]):
        yield


@contextlib.asynccontextmanager
async def serve_http(
    address: str, routes: Iterable[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Raises OSError, naming the address, if it is malformed or cannot be had."""
    from aiohttp import web

    application = web.Application(client_max_size=_LARGEST_REQUEST)
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        host, colon, port = address.rpartition(":")
        try:
            if address.startswith("unix:"):
                await web.UnixSite(runner, address.removeprefix("unix:"), ssl_context=tls).start()
            elif colon and port.isdecimal() and len(port) <= 5 and int(port) <= 65535:
                await web.TCPSite(runner, host.strip("[]") or None, int(port), ssl_context=tls).start()
            else:
                raise OSError("expected HOST:PORT or unix:PATH")
        except (OSError, UnicodeError) as error:
            raise OSError(f"cannot listen on {address!r}: {error}") from error
        yield
    finally:
        await runner.cleanup()
