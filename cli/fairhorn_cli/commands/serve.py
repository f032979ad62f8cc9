"""`fairhorn serve`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairhorn_cli.options import DEFAULT_RETENTION, DEFAULT_SCHEDULER, History, HistoryRetention
from fairhorn_cli.terminal import fail


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def serve(
    grpc: Annotated[
        str, typer.Option("--grpc", metavar="ADDR", help="Where to serve gRPC: host:port or unix:PATH.")
    ] = DEFAULT_SCHEDULER,
    http: Annotated[
        str,
        typer.Option("--http", metavar="ADDR|off", help="Where to serve the page, REST, metrics and health."),
    ] = "127.0.0.1:9080",
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="queues.yaml for resource managers that bring none. Reloaded on change."
        ),
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Require a bearer token. Each line is: TOKEN read|write RMID...|*"),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve TLS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The key of --tls-cert.")] = None,
    tls_client_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Require client certificates from these authorities.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Listen beyond loopback without authentication.")
    ] = False,
    history: History = "",
    history_retention: HistoryRetention = DEFAULT_RETENTION,
    log_level: Annotated[
        LogLevel, typer.Option(case_sensitive=False, help="The least that is logged.")
    ] = LogLevel.INFO,
) -> None:
    """Run the scheduler.

    SIGTERM stops it. SIGHUP reads --config and --tokens again.

    Examples:
      fairhorn serve
      fairhorn serve --history /var/lib/fairhorn/history.db
      fairhorn serve --config queues.yaml --grpc unix:/run/fairhorn.sock --http off
      fairhorn serve --grpc 0.0.0.0:9070 --tokens tokens --tls-cert tls.crt --tls-key tls.key
    """
    import fairhorn_server
    from fairhorn_cli.times import retention

    fairhorn_server.configure_logging(log_level)
    settings = fairhorn_server.Settings(
        grpc=grpc,
        http=None if http.lower() == "off" else http,
        config=config,
        tokens=tokens,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        insecure=insecure,
        history=history,
        history_retention=retention(history_retention),
    )
    try:
        fairhorn_server.serve(settings)
    except fairhorn_server.StartupError as error:
        fail(str(error))
