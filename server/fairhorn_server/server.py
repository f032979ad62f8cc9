"""Putting the server together, inside another program or as a process of its own."""

from __future__ import annotations

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairhorn_scheduler.config import MAX_BYTES, Config, load_config

from .driver.registry import Registry
from .errors import StartupError
from .garbage import tune_garbage_collector
from .history.recall import Recaller
from .history.service import History
from .logs import log
from .reload import WatchedFile
from .rpc import listener
from .security.access import Authenticator
from .security.tls import Tls
from .security.tokens import read_tokens
from .settings import Address, Settings

if TYPE_CHECKING:
    from aiohttp.typedefs import Middleware


@dataclass
class Server:
    """A running server. Its addresses name the ports that it really has."""

    registry: Registry
    _files: Sequence[WatchedFile[Any]]
    grpc_address: str = ""
    http_address: str | None = None
    history: History | None = None

    def reload(self) -> None:
        """Have the configuration, tokens and certificate read again, even if they seem unchanged."""
        for file in self._files:
            file.forced = True


@asynccontextmanager
async def running(
    settings: Settings,
    *,
    ready: Callable[[], bool] = lambda: True,
    middlewares: Sequence[Middleware] = (),
    private_grpc: bool = False,
) -> AsyncIterator[Server]:
    """Serve on the current event loop, leaving signals and logging alone. Raises StartupError.

    `ready` is a further condition for /readyz, and `middlewares` see each HTTP request that is let in.
    With `private_grpc`, gRPC is on a unix socket that the caller guards, and needs neither token nor TLS.
    """
    tls = Tls.of(settings)
    grpc_address = _checked_address("--grpc", settings.grpc, settings)
    if private_grpc and not grpc_address.path:
        raise StartupError(f"a private listener needs a unix: address, not {grpc_address}")
    http_address = _checked_address("--http", settings.http, settings) if settings.http else None
    registry, authenticator = Registry(), Authenticator()
    files: list[tuple[WatchedFile[Any], Callable[[Any], None]]] = []
    if settings.config:
        files.append((WatchedFile("--config", settings.config, _read_config), registry.set_default))
    if settings.tokens:
        files.append((WatchedFile("--tokens", settings.tokens, read_tokens), authenticator.replace))
    if tls:
        pair = WatchedFile("--tls-cert and --tls-key", tls.cert, lambda _: tls.read_pair(), tls.key)
        files.append((pair, tls.use_pair))
    server = Server(registry, [file for file, _ in files])
    async with AsyncExitStack() as stack:
        for file, use in files:
            use(file.load())
            stack.callback(asyncio.create_task(file.follow(use)).cancel)
        # Before the listeners, so that it stops after them and stores all that they did.
        if settings.history.lower() != "off":
            server.history = History(settings.history, settings.history_retention)
            registry.observers.append(server.history)
            await stack.enter_async_context(server.history.running())
        registry.observers.append(Recaller(server.history))
        # HTTP is first, so that its observers miss no registration.
        if http_address:
            from . import http  # aiohttp takes time and memory to import

            listening = http.listen(
                http_address,
                tls,
                registry,
                authenticator,
                server.history,
                any_host=bool(settings.insecure or settings.tokens or tls or http_address.path),
                ready=lambda: bool(server.grpc_address) and ready(),
                middlewares=middlewares,
            )
            server.http_address = str(await stack.enter_async_context(listening))
            grpc_address.check_free()  # the two may have been given the same one
        grpc_tls, grpc_authenticator = (None, Authenticator()) if private_grpc else (tls, authenticator)
        listening = listener.listen(grpc_address, grpc_tls, registry, grpc_authenticator, server.history)
        server.grpc_address = str(await stack.enter_async_context(listening))
        log.info("serving", grpc=server.grpc_address, http=server.http_address or "off", tls=tls is not None)
        yield server
    log.info("stopped")


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads."""

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        async with running(settings) as server:
            loop.add_signal_handler(signal.SIGHUP, server.reload)
            tune_garbage_collector(server.registry)
            await stop.wait()
        gc.freeze()  # collecting a large state on the way out would only delay the exit

    asyncio.run(main())


def _read_config(path: Path) -> Config:
    with path.open("rb") as file:
        return load_config(file.read(MAX_BYTES + 1))


def _checked_address(flag: str, text: str, settings: Settings) -> Address:
    address = Address.parse(flag, text)
    if not address.is_local():
        if not (settings.tokens or settings.tls_client_ca):
            if not settings.insecure:
                raise StartupError(
                    f"{flag} {address} can be reached from other machines: "
                    "give --tokens or --tls-client-ca, or --insecure to let anyone in"
                )
            log.warning("anyone who can reach this address is let in", address=str(address))
        elif not settings.tls_cert:
            log.warning("tokens cross the network unencrypted; give --tls-cert", address=str(address))
    address.check_free()
    return address
