"""`fairhorn kube`."""

from pathlib import Path
from typing import Annotated

import typer

from fairhorn_cli.commands.serve import LogLevel
from fairhorn_cli.in_cluster import Kubeconfig, Level, run_until_stopped
from fairhorn_cli.options import (
    DEFAULT_RETENTION,
    History,
    HistoryRetention,
    TlsCa,
    TlsCert,
    TlsKey,
    TokenFile,
)
from fairhorn_cli.terminal import fail
from fairhorn_contract.topology import MAX_LEVELS


def kube(
    kubeconfig: Kubeconfig = None,
    name: Annotated[
        list[str] | None,
        typer.Option(
            "--name", metavar="NAME", help="A schedulerName to answer to; may repeat. Default: fairhorn."
        ),
    ] = None,
    node_selector: Annotated[
        str, typer.Option(metavar="LABELS", help="Use only the nodes that match this label selector.")
    ] = "",
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="queues.yaml, in place of the ConfigMaps. Reloaded on change."),
    ] = None,
    config_namespace: Annotated[
        str,
        typer.Option(
            metavar="NS", help="Where the yunikorn-configs ConfigMap is. Default: its own namespace."
        ),
    ] = "",
    trust_user_annotation: Annotated[
        bool,
        typer.Option("--trust-user-annotation", help="Take a pod's user from user.info. Needs the webhook."),
    ] = False,
    placeholder_pods: Annotated[
        bool, typer.Option("--placeholder-pods", help="Create gangs' placeholders as pods, for autoscalers.")
    ] = False,
    application_per_workload: Annotated[
        bool,
        typer.Option(
            "--application-per-workload", help="Make each Job or other controller an application of its own."
        ),
    ] = False,
    topology_levels: Annotated[
        str,
        typer.Option(metavar="LABELS", help="The node labels of the network, widest first, with commas."),
    ] = "",
    observe: Annotated[
        bool, typer.Option("--observe", help="Write nothing, and log what would happen to each pod.")
    ] = False,
    leader_elect: Annotated[
        bool, typer.Option("--leader-elect", help="Work only while holding a Lease, so replicas are safe.")
    ] = False,
    lease_namespace: Annotated[str, typer.Option(metavar="NS", help="Default: its own namespace.")] = "",
    lease_name: Annotated[str, typer.Option(metavar="NAME", help="Default: the first --name.")] = "",
    lease_seconds: Annotated[
        float, typer.Option(metavar="N", min=1, max=3600, help="How long a silent leader keeps the Lease.")
    ] = 15,
    http: Annotated[
        str,
        typer.Option(
            "--http",
            metavar="ADDR|off",
            help="Where to serve health, the page, REST and metrics. Default: 127.0.0.1:9080. "
            "With --scheduler only health and metrics, by default on 127.0.0.1:9081.",
        ),
    ] = "",
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Require bearer tokens on --http, as `serve` does.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Listen beyond loopback without authentication.")
    ] = False,
    admin: Annotated[
        str,
        typer.Option("--admin", metavar="ADDR|off", help="Where to answer `explain`, `hold` and the like."),
    ] = "off",
    visibility: Annotated[
        str,
        typer.Option(metavar="ADDR|off", help="Where to serve `kubectl fairhorn explain`'s API."),
    ] = "off",
    visibility_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The PEM certificate chain to serve there.")
    ] = None,
    visibility_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key of --visibility-cert.")
    ] = None,
    history: History = "",
    history_retention: HistoryRetention = DEFAULT_RETENTION,
    scheduler: Annotated[
        str,
        typer.Option(
            "--scheduler", metavar="ADDR", help="Use this `fairhorn serve` in place of one of its own."
        ),
    ] = "",
    rm: Annotated[
        str,
        typer.Option(
            "--rm", metavar="ID", help="Its ID in the scheduler. Default: service.clusterId, else --name."
        ),
    ] = "",
    token_file: TokenFile = None,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    log_level: Level = LogLevel.INFO,
) -> None:
    """Schedule a Kubernetes cluster's pods that have `schedulerName: fairhorn`.

    Examples:
      fairhorn kube --kubeconfig ~/.kube/config
      fairhorn kube --config queues.yaml --admin 127.0.0.1:9070
      fairhorn kube --name yunikorn --config-namespace yunikorn --observe
    """
    if not scheduler and (token_file or tls_ca or tls_cert or tls_key):
        fail("--token-file and the --tls options are for reaching a scheduler: give --scheduler too", 2)
    if scheduler and tokens:
        fail("--tokens guards the shim's own scheduler; with --scheduler, give it to `fairhorn serve`", 2)
    if scheduler and history:
        fail("--history is the scheduler's; with --scheduler, give it to `fairhorn serve`", 2)
    served = None
    if _unless_off(visibility):
        if not (visibility_cert and visibility_key):
            fail("--visibility needs --visibility-cert and --visibility-key", 2)
        served = visibility, visibility_cert, visibility_key
    levels = tuple(label.strip() for label in topology_levels.split(",") if label.strip())
    if len(set(levels)) < len(levels) or len(levels) > MAX_LEVELS or any(" " in label for label in levels):
        fail(f"--topology-levels takes up to {MAX_LEVELS} different node labels, with commas between", 2)
    if name and not all(name):
        fail("--name must not be empty", 2)

    from fairhorn_cli.kube.process import Surroundings, run
    from fairhorn_cli.remote import endpoint
    from fairhorn_cli.times import retention
    from fairhorn_server import StartupError
    from fairhorn_shims.client import SchedulerError
    from fairhorn_shims.kube import Options, OptionsError

    options = Options(
        kubeconfig=kubeconfig,
        names=tuple(name or ("fairhorn",)),
        rm_id=rm,
        config_namespace=config_namespace,
        node_selector=node_selector,
        leader_elect=leader_elect,
        lease_namespace=lease_namespace,
        lease_name=lease_name,
        lease_seconds=lease_seconds,
        observe=observe,
        trust_user_annotation=trust_user_annotation,
        placeholder_pods=placeholder_pods,
        application_per_workload=application_per_workload,
        topology_levels=levels,
    )
    around = Surroundings(
        scheduler=endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key) if scheduler else None,
        config=config,
        http=_unless_off(http or ("127.0.0.1:9081" if scheduler else "127.0.0.1:9080")),
        admin=_unless_off(admin),
        visibility=served,
        tokens=tokens,
        insecure=insecure,
        history=history,
        history_retention=retention(history_retention),
    )
    try:
        run_until_stopped(run(options, around), log_level)
    except (StartupError, OptionsError, SchedulerError) as error:
        fail(str(error))


def _unless_off(address: str) -> str | None:
    return None if address.lower() == "off" else address
