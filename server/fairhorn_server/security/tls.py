"""One certificate for both listeners, which can be replaced while they run."""

import ssl
from pathlib import Path

import grpc

from ..errors import BadFile, StartupError
from ..settings import Settings


class Tls:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self.cert = cert
        self.key = key
        self.http_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authorities = self._trust(client_ca) if client_ca else None
        self._pair = (b"", b"")

    @staticmethod
    def of(settings: Settings) -> "Tls | None":
        if settings.tls_cert and settings.tls_key:
            return Tls(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
        if settings.tls_cert or settings.tls_key or settings.tls_client_ca:
            raise StartupError("TLS needs both --tls-cert and --tls-key")
        return None

    @property
    def is_mutual(self) -> bool:
        return self._authorities is not None

    def read_pair(self) -> tuple[bytes, bytes]:
        """Checked here, since gRPC would take a bad pair and fail later without a reason."""
        pair = self.key.read_bytes(), self.cert.read_bytes()
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.cert, self.key, password="")
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise BadFile("the key does not belong to the certificate") from None
            raise BadFile("they must be a PEM certificate and an unencrypted PEM key") from None
        return _without_mark(pair[0]), _without_mark(pair[1])

    def use_pair(self, pair: tuple[bytes, bytes]) -> None:
        """For new connections."""
        self.http_context.load_cert_chain(self.cert, self.key, password="")
        self._pair = pair

    def grpc_credentials(self) -> grpc.ServerCredentials:
        given = self._pair

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            if given == self._pair:
                return None
            given = self._pair
            return grpc.ssl_server_certificate_configuration([given], self._authorities)

        first = grpc.ssl_server_certificate_configuration([given], self._authorities)
        return grpc.dynamic_ssl_server_credentials(first, renewed, self.is_mutual)  # type: ignore[arg-type]

    def _trust(self, client_ca: Path) -> bytes:
        try:
            self.http_context.load_verify_locations(client_ca)
        except ssl.SSLError:
            raise StartupError(f"--tls-client-ca {client_ca}: it holds no PEM certificate") from None
        except OSError as error:
            raise StartupError(f"--tls-client-ca {client_ca}: {error.strerror}") from None
        # Probes and scrapers bring no certificate. The routes that need one check for it.
        self.http_context.verify_mode = ssl.CERT_OPTIONAL
        return _without_mark(client_ca.read_bytes())


def _without_mark(pem: bytes) -> bytes:
    """OpenSSL skips a byte order mark, and gRPC's own library does not."""
    return pem.decode("utf-8-sig", errors="replace").encode()
