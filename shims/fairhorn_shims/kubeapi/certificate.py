"""The serving certificate, which is renewed under a running process."""

import asyncio
import ssl
from pathlib import Path

import structlog

log = structlog.get_logger()

_LOOK_SECONDS = 2.0


class Certificate:
    """Raises OSError, naming the files, if they are not a certificate and its key."""

    def __init__(self, chain: Path, key: Path, *, asks_clients: bool = False) -> None:
        self._files = chain, key
        self._asks_clients = asks_clients
        self._authorities = ""
        self._seen = self._read()
        self._current = self._load()
        self.context = self._load()
        """For the listener. Each handshake switches to the newest certificate."""
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._current)

    def trust_clients(self, authorities: str) -> None:
        """From now on a client that shows a certificate needs one from these authorities, given as PEM."""
        self._authorities, self._seen = authorities, []
        self._reload()

    async def follow(self) -> None:
        """Until cancelled. Files caught half-written leave the old certificate in use."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            self._reload()

    def _reload(self) -> None:
        try:
            if (contents := self._read()) != self._seen:
                self._seen = contents
                self._current = self._load()
                log.info("loaded a new certificate")
        except OSError as error:
            log.warning("keeping the old certificate", error=str(error))

    def _read(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._files, password="")  # rather than prompt for one
        except ssl.SSLError as error:
            chain, key = self._files
            raise OSError(f"{chain} and {key} are not a PEM certificate and its unencrypted key") from error
        if self._asks_clients:
            context.verify_mode = ssl.CERT_OPTIONAL
        if self._authorities:
            context.load_verify_locations(cadata=self._authorities)
        return context
