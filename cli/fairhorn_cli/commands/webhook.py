"""`fairhorn webhook`."""

from pathlib import Path
from typing import Annotated

import typer

from fairhorn_cli.commands.serve import LogLevel
from fairhorn_cli.in_cluster import Kubeconfig, Level, Probes, run_until_stopped
from fairhorn_cli.terminal import fail


def webhook(
    tls_cert: Annotated[
        Path, typer.Option(metavar="FILE", help="The PEM certificate chain to serve. Reloaded on change.")
    ],
    tls_key: Annotated[Path, typer.Option(metavar="FILE", help="The key of --tls-cert.")],
    listen: Annotated[
        str, typer.Option(metavar="ADDR", help="Where the API server finds /mutate and /validate-conf.")
    ] = "127.0.0.1:9089",
    kubeconfig: Kubeconfig = None,
    http: Probes = "127.0.0.1:9083",
    name: Annotated[
        list[str] | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="A schedulerName of ours; may repeat. Pods are given the first. Default: fairhorn.",
        ),
    ] = None,
    node_selector: Annotated[
        str, typer.Option(metavar="LABELS", help="The scheduler's own. Pods for other nodes are left alone.")
    ] = "",
    config_namespace: Annotated[
        str,
        typer.Option(
            metavar="NS", help="Where the yunikorn-configs ConfigMap is. Default: its own namespace."
        ),
    ] = "",
    trusted_user: Annotated[
        list[str] | None,
        typer.Option(metavar="USER", help="A user who may set user.info, such as an operator; may repeat."),
    ] = None,
    log_level: Level = LogLevel.INFO,
) -> None:
    """Serve the admission webhook: set schedulerName, vouch for user.info, refuse invalid queues.

    Examples:
      fairhorn webhook --tls-cert tls.crt --tls-key tls.key --listen 0.0.0.0:9089
    """
    if name and not all(name):
        fail("--name must not be empty", 2)

    from fairhorn_cli.kube.review import review
    from fairhorn_shims.webhook import WebhookSettings, parse_node_selector, run_webhook

    def check_queues(text: str) -> list[str]:
        return review(text, trust_user_annotation=True)  # whether it is trusted is for the shim to say

    try:
        owned_nodes = parse_node_selector(node_selector)
    except ValueError as error:
        fail(f"--node-selector: {error}", 2)
    settings = WebhookSettings(
        listen=listen,
        tls_cert=tls_cert,
        tls_key=tls_key,
        kubeconfig=kubeconfig,
        http=http,
        config_namespace=config_namespace or None,
        names=name or ("fairhorn",),
        trusted_users=trusted_user or (),
        owned_nodes=owned_nodes,
    )
    run_until_stopped(run_webhook(settings, check_queues), log_level)
