"""Options that several commands share. A command names each parameter like its flag and gives the default."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_SCHEDULER = "127.0.0.1:9070"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


Scheduler = Annotated[
    str,
    typer.Option("--scheduler", metavar="ADDR", help="The scheduler's gRPC address: host:port or unix:PATH."),
]
Rm = Annotated[
    str, typer.Option("--rm", metavar="ID", help="The resource manager, if the scheduler has several.")
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        "--token-file",
        metavar="FILE",
        help="A file that holds the bearer token. Without it, FAIRHORN_TOKEN may hold the token itself.",
    ),
]
TlsCa = Annotated[
    Path | None,
    typer.Option("--tls-ca", metavar="FILE", help="Use TLS, and trust the authorities in this PEM file."),
]
TlsCert = Annotated[
    Path | None, typer.Option("--tls-cert", metavar="FILE", help="The client's certificate, for mutual TLS.")
]
TlsKey = Annotated[Path | None, typer.Option("--tls-key", metavar="FILE", help="The key of --tls-cert.")]
Output = Annotated[
    Format,
    typer.Option("--output", "-o", case_sensitive=False, help="Text for people, or JSON for programs."),
]
Partition = Annotated[str, typer.Option("--partition", metavar="NAME", help="Only this partition.")]
ReportOutput = Annotated[
    ReportFormat,
    typer.Option("--output", "-o", case_sensitive=False, help="Text, JSON, or CSV for spreadsheets."),
]
History = Annotated[
    str,
    typer.Option(
        "--history",
        metavar="FILE|URL|off",
        help="Keep the history in this SQLite file, or at this postgresql:// URL. Default: in memory.",
    ),
]
DEFAULT_RETENTION = "400d"
HistoryRetention = Annotated[
    str, typer.Option("--history-retention", metavar="TIME|forever", help="How long the history is kept.")
]
