"""`fairhorn hold`, `release`, `priority` and `move`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from fairhorn_cli import options
from fairhorn_cli.terminal import fail

_OWN = "own"

Job = Annotated[
    str,
    typer.Argument(metavar="ID", help="An application. On Kubernetes also NS/POD or NS/job/NAME."),
]


def hold(
    context: typer.Context,
    name: Job,
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Start no more of a job until it is released. What runs goes on.

    Examples:
      fairhorn hold nightly-etl
      fairhorn hold ml/job/train
    """
    _override(context, held=True)


def release(
    context: typer.Context,
    name: Job,
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Let a job that is on hold take its place in line again.

    Example:
      fairhorn release nightly-etl
    """
    _override(context, held=False)


def priority(
    context: typer.Context,
    name: Job,
    value: Annotated[str, typer.Argument(metavar="N|own", help="Higher goes first. `own` undoes this.")],
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Give all of a job's asks one priority, in place of their own.

    Examples:
      fairhorn priority ml/job/train 1000
      fairhorn priority nightly-etl -5
      fairhorn priority nightly-etl own
    """
    if value == _OWN:
        _override(context, own_priority=True)
    elif re.fullmatch(r"[+-]?[0-9]{1,10}", value) and -(2**31) <= int(value) < 2**31:
        _override(context, priority=int(value))
    else:
        fail(f"{value[:64]!r} is neither a 32-bit integer nor `{_OWN}`", 2)


def move(
    context: typer.Context,
    name: Job,
    queue: Annotated[str, typer.Argument(metavar="QUEUE", help="A leaf whose ACLs admit the job's user.")],
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Move a job of which nothing runs to another queue. It keeps its age.

    Example:
      fairhorn move ml/job/train root.research.urgent
    """
    if not queue:
        fail("the queue's name is empty", 2)
    _override(context, queue=queue)


def _override(context: typer.Context, **change: Any) -> None:
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import answers, layout
    from fairhorn_proto import admin_pb2 as admin

    given = context.params
    files = (given[each] and Path(given[each]) for each in ("token_file", "tls_ca", "tls_cert", "tls_key"))
    request = admin.OverrideRequest(id=given["name"], partition=given["partition"], **change)
    with inspecting(endpoint(given["scheduler"], *files), given["rm"]) as inspector:
        applications = inspector.override(request)
    if given["output"] == options.Format.JSON:
        layout.show_json(applications)
    else:
        layout.show(map(answers.overridden, applications))
