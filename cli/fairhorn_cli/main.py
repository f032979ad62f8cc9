"""The entry point, and the list of commands."""

import io
import os
import sys
from typing import Annotated

import typer

from fairhorn_cli.commands.apps import apps
from fairhorn_cli.commands.demo import demo
from fairhorn_cli.commands.dry_run import dry_run
from fairhorn_cli.commands.explain import explain
from fairhorn_cli.commands.history import history, usage
from fairhorn_cli.commands.kube import kube
from fairhorn_cli.commands.levers import hold, move, priority, release
from fairhorn_cli.commands.nodes import nodes
from fairhorn_cli.commands.queues import queues
from fairhorn_cli.commands.serve import serve
from fairhorn_cli.commands.simulate import simulate
from fairhorn_cli.commands.training import training
from fairhorn_cli.commands.validate import validate
from fairhorn_cli.commands.webhook import webhook
from fairhorn_cli.group import FairhornGroup

app = typer.Typer(
    name="fairhorn",
    cls=FairhornGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@app.callback(invoke_without_command=True)
def fairhorn(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """A batch scheduler for shared clusters.

    Each option of a command also reads the environment: --token-file reads FAIRHORN_TOKEN_FILE.

    Examples:
      fairhorn demo                  run a sample cluster through the real service
      fairhorn serve                 start the scheduler
      fairhorn queues                see who uses what
      fairhorn explain ml/train-0    find out why something waits
    """
    if version:
        from importlib.metadata import version as version_of

        typer.echo(f"fairhorn {version_of('fairhorn')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


app.command()(demo)
app.command()(queues)
app.command()(nodes)
app.command()(apps)
app.command()(explain)
app.command()(dry_run)
app.command()(history)
app.command()(usage)
app.command()(hold)
app.command()(release)
app.command(context_settings={"ignore_unknown_options": True})(priority)  # so that -5 is a number
app.command()(move)


app.command()(serve)
app.command()(kube)
app.command()(training)
app.command()(webhook)
app.command()(validate)
app.command()(simulate)


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or gRPC adds its own lines to each failed handshake
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold what the terminal cannot show
    app(prog_name="fairhorn")
