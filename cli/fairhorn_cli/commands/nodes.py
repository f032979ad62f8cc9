"""`fairhorn nodes`."""

import time
from typing import Annotated

import typer

from fairhorn_cli import options


def nodes(
    node: Annotated[
        str, typer.Argument(metavar="NODE", help="List what runs on this node instead.", show_default=False)
    ] = "",
    partition: options.Partition = "",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """List the nodes and how full they are, or what runs on one.

    GPUs follow in a table of their own, by model. STRANDED are those free on nodes that use others.

    Examples:
      fairhorn nodes
      fairhorn nodes gpu-1
      fairhorn nodes -o json | jq -r '.[] | select(.schedulable | not) | .id'
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import devices, layout, lists

    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        found = inspector.allocations_on(node, partition) if node else inspector.nodes(partition)
    if output is options.Format.JSON:
        layout.show_json(found)
    elif isinstance(found, list):
        layout.show([*lists.node_table(found), *devices.device_table(found)])
    else:
        layout.show(lists.allocation_table(found, time.time()))
