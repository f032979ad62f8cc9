"""`kubectl fairhorn`. It asks through kubectl, so every way that kubectl has of signing in works."""

import json
import os
import subprocess
import time
from typing import Annotated

import typer

from fairhorn_cli import options
from fairhorn_cli.group import FairhornGroup
from fairhorn_cli.terminal import fail
from fairhorn_contract.visibility import GROUP, KIND_SEPARATOR, RESOURCE, VERSION

app = typer.Typer(
    cls=FairhornGroup,
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@app.callback()
def fairhorn() -> None:
    """Ask Fairhorn about your own pods."""


@app.command()
def explain(
    name: Annotated[
        str, typer.Argument(metavar="POD|KIND/NAME", help="A pod; or job/NAME, pytorchjob/NAME, app/ID...")
    ],
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NS", help="Default: that of your context.")
    ] = "",
    output: options.Output = options.Format.TABLE,
    context: Annotated[str, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")] = "",
    kubeconfig: Annotated[str, typer.Option(metavar="FILE", help="As for kubectl.")] = "",
    user: Annotated[str, typer.Option("--as", metavar="USER", help="See what this user would.")] = "",
    groups: Annotated[
        list[str] | None, typer.Option("--as-group", metavar="GROUP", help="With --as; may repeat.")
    ] = None,
) -> None:
    """Say why a pod waits, what would let it start, its place in line and when it should start.

    Examples:
      kubectl fairhorn explain train-worker-0
      kubectl fairhorn explain job/train -n ml
    """
    from google.protobuf.json_format import ParseDict

    from fairhorn_cli.views import answers, layout
    from fairhorn_proto import admin_pb2 as admin

    if name.count("/") > 1 or not all(name.split("/")):
        fail(f"{name!r} is neither POD nor KIND/NAME; give the namespace with -n", 2)
    given = [("namespace", namespace), ("context", context), ("kubeconfig", kubeconfig), ("as", user)]
    flags = [
        f"--{flag}={value}" for flag, value in [*given, *(("as-group", g) for g in groups or ())] if value
    ]
    document = json.loads(_get(name.replace("/", KIND_SEPARATOR), flags))
    found = ParseDict(document, admin.ExplainResponse(), ignore_unknown_fields=True).explanations
    if output is options.Format.JSON:
        layout.show_json(found)
    else:
        layout.show(answers.explanations(found, time.time()))


def _get(name: str, flags: list[str]) -> bytes:
    kubectl = os.environ.get("KUBECTL_PATH") or "kubectl"
    command = [kubectl, "get", "--output=json", *flags, "--", f"{RESOURCE}.{VERSION}.{GROUP}", name]
    # Its standard error is passed on as it comes, because signing in may prompt there.
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode == 0:
        return done.stdout
    # kubectl's own words for a missing API are only that there is no such resource type.
    discovery = [kubectl, "get", f"--raw=/apis/{GROUP}/{VERSION}", *flags]
    trouble = subprocess.run(discovery, stdin=subprocess.DEVNULL, capture_output=True, check=False).stderr
    if b"(NotFound)" in trouble:
        fail(
            f"this cluster has no {GROUP}; its operator can turn on `visibility.enabled` in Fairhorn's chart"
        )
    if b"(ServiceUnavailable)" in trouble:
        fail("the API server cannot reach Fairhorn; `kubectl describe pod` has the last cause that it wrote")
    raise typer.Exit(done.returncode)


def main() -> None:
    app(prog_name="kubectl fairhorn")
