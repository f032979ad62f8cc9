"""`fairhorn apps`."""

import time
from typing import Annotated

import typer

from fairhorn_cli import options
from fairhorn_cli.terminal import fail


def apps(
    queue: Annotated[str, typer.Option(metavar="PATH", help="Only this queue and those below it.")] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="Only this user's.")] = "",
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those with an ask that waits.")] = False,
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """List the applications, and why each one waits.

    PLACED counts allocations.

    Examples:
      fairhorn apps
      fairhorn apps --queue root.ml --waiting
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import layout, lists

    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        found = inspector.applications(partition)
        if queue:
            path = queue.lower() if queue.lower().partition(".")[0] == "root" else f"root.{queue.lower()}"
            found = [app for app in found if f"{app.queue.lower()}.".startswith(f"{path}.")]
            if not found and all(each.path.lower() != path for each in inspector.queues(partition)):
                fail(f"there is no queue {path!r}; `fairhorn queues` lists them")
    found = [app for app in found if user in ("", app.user) and (app.waiting_asks or not waiting)]
    if output is options.Format.JSON:
        layout.show_json(found)
    else:
        layout.show(lists.application_table(found, time.time()))
