"""Where a scheduler is, and how to prove who is calling."""

import ipaddress
import json
import re
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import grpc

from fairhorn_shims.client.errors import SchedulerError

_HOST_AND_PORT = re.compile(
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+(?:%\w+)?)\]|(?P<name>[\w.-]+)):(?P<port>[0-9]{1,5})"
)
_TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Endpoint:
    """`host:port` or `unix:PATH`, with credentials. Any TLS file turns TLS on.

    The token file is read for each call and the TLS files for each connection, so both can be rotated.
    """

    address: str
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    token_file: str | Path | None = None
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None

    def __post_init__(self) -> None:
        parts = _HOST_AND_PORT.fullmatch(self.address)
        if not (parts and 0 < int(parts["port"]) < 65536) and not re.fullmatch(r"unix:.+", self.address):
            raise SchedulerError(f"{self.address!r} is not an address: write host:port or unix:PATH")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise SchedulerError("mutual TLS needs both a certificate and its key")

    def channel(self) -> grpc.Channel:
        if credentials := self._credentials():
            return grpc.secure_channel(self.address, credentials, self._options())
        return grpc.insecure_channel(self.address, self._options())

    def async_channel(self) -> grpc.aio.Channel:
        if credentials := self._credentials():
            return grpc.aio.secure_channel(self.address, credentials, self._options())
        return grpc.aio.insecure_channel(self.address, self._options())

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """What to pass with each call. gRPC's own call credentials would refuse a channel without TLS."""
        if self.token_file:
            lines = map(str.strip, _read(self.token_file, "token").splitlines())
            token = "\n".join(line for line in lines if line and not line.startswith("#"))
            source = f"the token file {self.token_file}"
        elif self.token:
            token, source = self.token.strip(), "the token"
        else:
            return ()
        if not token:
            raise SchedulerError(f"{source} is empty")
        if not _TOKEN.fullmatch(token):
            raise SchedulerError(f"{source} must be one word of printable ASCII")
        return (("authorization", f"Bearer {token}"),)

    def _credentials(self) -> grpc.ChannelCredentials | None:
        if not (self.tls_ca or self.tls_cert):
            return None
        return grpc.ssl_channel_credentials(
            _read_pem(self.tls_ca, "CERTIFICATE"),
            _read_pem(self.tls_key, "PRIVATE KEY"),
            _read_pem(self.tls_cert, "CERTIFICATE"),
        )

    def _options(self) -> list[tuple[str, int]]:
        return [
            ("grpc.enable_http_proxy", not self._is_local()),
            # Without pings, a scheduler whose machine has vanished looks like one with nothing to say.
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.http2.max_pings_without_data", 0),
            # A new channel connects at once; a shared one would inherit the last one's back-off.
            ("grpc.use_local_subchannel_pool", 1),
        ]

    def _is_local(self) -> bool:
        parts = _HOST_AND_PORT.fullmatch(self.address)
        if parts is None:
            return True
        host = parts["ipv6"] or parts["name"]
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host.lower() == "localhost"
        return address.is_loopback or address.is_unspecified


def _read(path: str | Path, what: str) -> str:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise SchedulerError(f"cannot read the {what} file {path}: {error.strerror}") from error
    return data.decode(json.detect_encoding(data), errors="replace")


def _read_pem(path: str | Path | None, label: str) -> bytes | None:
    if not path:
        return None
    text = _read(path, label.lower())
    if f"{label}-----" not in text:
        raise SchedulerError(f"{path} holds no {label.lower()} in PEM form")
    return "\n".join([*text.splitlines(), ""]).encode()
