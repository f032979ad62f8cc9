"""`fairhorn validate`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from fairhorn_cli.terminal import printable

if TYPE_CHECKING:
    from fairhorn_scheduler.config import Problem, QueueConfig


def validate(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A queues.yaml, or a ConfigMap or Helm values file that holds one. - reads standard input.",
        ),
    ],
) -> None:
    """Check a queue configuration. Needs no running scheduler.

    Prints every problem as FILE:LINE: cause, and exits with 1 if there are any. Warnings alone exit with 0.

    Examples:
      fairhorn validate queues.yaml
      kubectl get configmap yunikorn-configs -o yaml | fairhorn validate -
    """
    from fairhorn_cli.kube.queue_file import read_queues
    from fairhorn_cli.kube.review import default_partition
    from fairhorn_scheduler.config import ConfigError

    name = "<stdin>" if file == "-" else file
    try:
        with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
            text, config = read_queues(stream)
    except ConfigError as error:
        for problem in error.problems:
            _show(name, problem)
        raise typer.Exit(1) from None
    for warning in config.warnings:
        _show(name, warning, "warning: ")
    try:
        default_partition(config)
    except ConfigError as error:  # other resource managers may use such a file
        _show(name, error.problems[0], "warning: `fairhorn kube` refuses it: ")
    for partition in config.partitions:
        if advice := partition.advice(partition.root.governed()):
            typer.echo(printable(f"{name}: hint: {advice}"), err=True)
    queues = sum(len(_subtree(partition.root)) for partition in config.partitions)
    summary = f"{_plural(len(config.partitions), 'partition')}, {_plural(queues, 'queue')}"
    if not text.strip():
        summary = "empty, so the built-in queue per namespace applies"
    typer.echo(printable(f"{name}: valid ({summary})"))


def _show(name: str, problem: "Problem", label: str = "") -> None:
    place = f"{name}:{problem.line}" if problem.line else name
    typer.echo(printable(f"{place}: {label}{problem.message}"), err=True)


def _subtree(queue: "QueueConfig") -> list["QueueConfig"]:
    return [queue, *(below for child in queue.children for below in _subtree(child))]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
