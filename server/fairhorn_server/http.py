"""The HTTP listener: health, and the routes that `web` adds."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Middleware

from .driver.registry import Registry
from .history.service import History
from .security.access import Authenticator
from .security.tls import Tls
from .settings import Address
from .web import install
from .web.access import AUTHENTICATOR, REGISTRY, door, public

_GRACE_SECONDS = 1


@asynccontextmanager
async def listen(
    address: Address,
    tls: Tls | None,
    registry: Registry,
    authenticator: Authenticator,
    history: History | None,
    *,
    any_host: bool,
    ready: Callable[[], bool],
    middlewares: Sequence[Middleware],
) -> AsyncIterator[Address]:
    @public
    async def healthz(_request: web.Request) -> web.Response:
        return _verdict(registry.trouble())

    @public
    async def readyz(_request: web.Request) -> web.Response:
        return _verdict(registry.trouble() or ("" if ready() else "not ready"))

    guard = door(needs_certificate=bool(tls and tls.is_mutual), any_host=any_host)
    app = web.Application(middlewares=[guard, *middlewares])
    app[REGISTRY], app[AUTHENTICATOR] = registry, authenticator
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz)])
    install(app, registry, history)

    # No access log: a query string may hold a secret.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_GRACE_SECONDS, handler_cancellation=True)
    await runner.setup()
    try:
        context = tls.http_context if tls else None
        try:
            if address.path:
                await web.UnixSite(runner, address.path, ssl_context=context).start()
            else:
                await web.TCPSite(runner, address.host, address.port, ssl_context=context).start()
        except OSError as error:
            raise address.cannot_listen(error.strerror or str(error)) from None
        yield address if address.path else replace(address, port=runner.addresses[0][1])
    finally:
        await runner.cleanup()
        if address.path:
            Path(address.path).unlink(missing_ok=True)


def _verdict(trouble: str) -> web.Response:
    return web.Response(status=503 if trouble else 200, text=f"{trouble or 'ok'}\n")
