"""`fairhorn explain`."""

import time
from typing import Annotated

import typer

from fairhorn_cli import options

_EVICTIONS = 5


def explain(
    name: Annotated[
        str, typer.Argument(metavar="ID", help="An application, an ask's key, or namespace/pod.")
    ],
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Say why something waits, and what would let it start; or where it runs, or how it ended.

    Examples:
      fairhorn explain nightly-etl
      fairhorn explain ml/train-worker-0 -o json
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import answers, layout, past

    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        found = inspector.explain(name)
        if output is options.Format.JSON:
            layout.show_json(found)
            return
        lines = list(answers.explanations(found, time.time()))
        if any(each.application_id == name for each in found):
            lines += answers.where_it_runs(inspector.allocations_of(name))
        lines += past.evicted(inspector.last_evictions(name, _EVICTIONS), found)
    layout.show(lines)
