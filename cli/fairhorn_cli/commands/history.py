"""`fairhorn history` and `fairhorn usage`."""

from __future__ import annotations

import time
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fairhorn_cli import options
from fairhorn_cli.terminal import fail

if TYPE_CHECKING:
    from fairhorn_proto.history_pb2 import HistoryFilter


class Grouping(StrEnum):
    QUEUE = "queue"
    USER = "user"
    MODEL = "model"
    DAY = "day"
    HOUR = "hour"


Since = Annotated[
    str, typer.Option(metavar="WHEN", help="A date in UTC, such as 2025-03-01, or a time ago, such as 7d.")
]
Until = Annotated[str, typer.Option(metavar="WHEN", help="Up to, and not with, this time. Default: now.")]
Queue = Annotated[str, typer.Option(metavar="PATH", help="Only this queue and those below it.")]
User = Annotated[str, typer.Option(metavar="NAME", help="Only this user's.")]


def history(
    name: Annotated[str, typer.Argument(metavar="[ID]", help="Only this application or namespace/pod.")] = "",
    since: Since = "",
    until: Until = "",
    queue: Queue = "",
    user: User = "",
    evictions: Annotated[bool, typer.Option("--evictions", help="List evictions instead.")] = False,
    partition: options.Partition = "",
    output: options.ReportOutput = options.ReportFormat.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """List the applications that have ended, or who was evicted for whom.

    Without --since, it covers the 24 hours before --until; for an ID, all that is kept. `fairhorn simulate`
    reads the CSV.

    Examples:
      fairhorn history --user ada --since 7d
      fairhorn history --evictions --queue root.ml
      fairhorn history --since 2025-03-01 --until 2025-04-01 -o csv > march.csv
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import past
    from fairhorn_proto.history_pb2 import ListHistoryRequest

    wanted = _filter(since, until, time.time() if name else 86400, queue, user, partition)
    request = ListHistoryRequest(filter=wanted, name=name)
    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        if evictions:
            past.show_evictions(list(inspector.evictions(request)), output)
        else:
            past.show_applications(list(inspector.ended_applications(request)), output)


def usage(
    by: Annotated[
        list[Grouping] | None,
        typer.Option(case_sensitive=False, help="What a row is for; may repeat. Default: queue."),
    ] = None,
    since: Since = "",
    until: Until = "",
    queue: Queue = "",
    user: User = "",
    partition: options.Partition = "",
    output: options.ReportOutput = options.ReportFormat.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Say who used what, in resource-hours. Work that still runs counts too.

    Without --since, it covers the 30 days before --until. Times are widened to whole hours.

    Examples:
      fairhorn usage
      fairhorn usage --by user --queue root.ml --since 7d
      fairhorn usage --by queue --by model --since 2025-03-01 --until 2025-04-01 -o csv
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import past
    from fairhorn_proto.history_pb2 import ListUsageRequest

    groups = list(dict.fromkeys(by or [Grouping.QUEUE]))
    wanted = _filter(since, until, 30 * 86400, queue, user, partition)
    request = ListUsageRequest(
        filter=wanted, by=[ListUsageRequest.Grouping.Value(each.name) for each in groups]
    )
    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        past.show_usage(list(inspector.usage(request)), groups, output)


def _filter(since: str, until: str, usual: float, queue: str, user: str, partition: str) -> HistoryFilter:
    from fairhorn_cli.times import past_moment
    from fairhorn_proto.history_pb2 import HistoryFilter

    now = time.time()
    end = past_moment("--until", until, now) if until else now
    start = past_moment("--since", since, now) if since else max(0.0, end - usual)
    if start >= end:
        fail(f"--since must be before {'--until' if until else 'now'}", 2)
    if queue and queue.lower().partition(".")[0] != "root":
        queue = f"root.{queue}"
    # The scheduler's clock says what now is.
    return HistoryFilter(since=start, until=end if until else 0, queue=queue, user=user, partition=partition)
