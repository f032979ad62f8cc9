"""How a server is to run, and where it listens."""

import errno
import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path

from .errors import StartupError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `fairhorn serve`. An address is `host:port` or `unix:PATH`; port 0 takes a free one."""

    grpc: str = "127.0.0.1:9070"
    http: str | None = None
    config: Path | None = None
    tokens: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    insecure: bool = False
    history: str = field(default="", repr=False)  # a SQLite file, a PostgreSQL URL or `off`. Empty is memory
    history_retention: float = 400 * 86400.0  # seconds; `math.inf` keeps all


@dataclass(frozen=True)
class Address:
    flag: str
    host: str = ""
    port: int = 0
    path: str = ""

    @staticmethod
    def parse(flag: str, text: str) -> "Address":
        if text.startswith("unix:") and (path := text.removeprefix("unix:").removeprefix("//")):
            return Address(flag, path=path)
        host, colon, port = text.rpartition(":")
        if not colon or "/" in host or not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
            raise StartupError(f"{flag} {text!r} is not an address: write host:port or unix:PATH")
        return Address(flag, host.strip("[]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_local(self) -> bool:
        """Whether only this machine can connect."""
        return bool(self.path) or all(ipaddress.ip_address(ip).is_loopback for _, ip in self._resolve())

    def check_free(self) -> None:
        """gRPC does not say why it cannot listen, and would take a unix socket from a live server."""
        try:
            if self.path:
                self._probe_path()
            else:
                self._probe_port()
        except OSError as error:
            raise self.cannot_listen(error.strerror or str(error)) from None

    def cannot_listen(self, cause: str) -> StartupError:
        return StartupError(f"cannot listen on {self} ({self.flag}): {cause}")

    def _resolve(self) -> list[tuple[socket.AddressFamily, str]]:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise self.cannot_listen("the host is not known") from None
        return [(family, str(address[0])) for family, _, _, _, address in found]

    def _probe_port(self) -> None:
        errors = []
        addresses = self._resolve()
        for family, ip in addresses:
            try:
                socket.create_server((ip, self.port), family=family).close()
            except OSError as error:
                errors.append(OSError(error.errno, os.strerror(error.errno or 0)))
        # `localhost` may also name ::1 on a machine without IPv6, which is no reason to stop.
        for failure in errors:
            if failure.errno == errno.EADDRINUSE or len(errors) == len(addresses):
                raise failure

    def _probe_path(self) -> None:
        path = Path(self.path)
        with socket.socket(socket.AF_UNIX) as probe:
            if path.is_socket():
                probe.settimeout(1)
                if probe.connect_ex(self.path) != errno.ECONNREFUSED:
                    raise self.cannot_listen(os.strerror(errno.EADDRINUSE))
            elif path.exists():
                raise self.cannot_listen("a file that is not a socket is in the way")
            else:
                probe.bind(self.path)
        path.unlink()
