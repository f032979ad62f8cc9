"""`fairhorn dry-run`."""

import getpass
from collections.abc import Iterable
from typing import Annotated

import typer

from fairhorn_cli import options
from fairhorn_cli.terminal import fail, report
from fairhorn_contract.tags import MAX_RUNTIME, NAMESPACE

_INT32_MAX = 2**31 - 1


def dry_run(
    resources: Annotated[
        list[str], typer.Argument(metavar="TYPE=AMOUNT...", help="What each ask needs, as in queues.yaml.")
    ],
    count: Annotated[
        int, typer.Option(min=1, max=_INT32_MAX, metavar="N", help="How many asks. Several make a gang.")
    ] = 1,
    plus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[N:]TYPE=AMOUNT,...", help="Members of another size in the same gang. Repeatable."
        ),
    ] = None,
    queue: Annotated[str, typer.Option(metavar="PATH", help="The queue to ask for.")] = "",
    namespace: Annotated[
        str, typer.Option(metavar="NAME", help="The application's `namespace` tag, for placement rules.")
    ] = "",
    user: Annotated[
        str, typer.Option(metavar="NAME", help="Who submits it; by default your login name.")
    ] = "",
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A group of the user's. Repeatable.")
    ] = None,
    priority: Annotated[
        int, typer.Option(min=-_INT32_MAX - 1, max=_INT32_MAX, metavar="N", help="Higher goes first.")
    ] = 0,
    preempt: Annotated[bool, typer.Option(help="Whether it may preempt other work.")] = True,
    max_runtime: Annotated[
        str, typer.Option(metavar="DURATION", help="A promised run time, such as 90m. It allows backfill.")
    ] = "",
    tag: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A tag on each ask. Repeatable.")
    ] = None,
    app_tag: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A tag on the application. Repeatable.")
    ] = None,
    partition: Annotated[str, typer.Option(metavar="NAME", help="The partition to run in.")] = "default",
    output: options.Output = options.Format.TABLE,
    scheduler: options.Scheduler = options.DEFAULT_SCHEDULER,
    rm: options.Rm = "",
    token_file: options.TokenFile = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
) -> None:
    """Ask whether some work would start now, where, and at whose cost. Changes nothing.

    Examples:
      fairhorn dry-run vcore=2 memory=8Gi --queue root.analytics
      fairhorn dry-run vcore=8 nvidia.com/gpu=4 --count 8 --plus vcore=1,memory=2Gi --namespace ml
    """
    from fairhorn_cli.remote import endpoint, inspecting
    from fairhorn_cli.views import answers, layout
    from fairhorn_proto import admin_pb2 as admin

    tags = _pairs(tag or [], "KEY=VALUE")
    if max_runtime:
        tags[MAX_RUNTIME] = max_runtime
    kinds = [(count, _amounts(resources)), *map(_members, plus or [])]
    request = admin.DryRunRequest(
        partition=partition,
        queue=queue,
        user=user or _login_name(),
        groups=group,
        application_tags=_pairs(app_tag or [], "KEY=VALUE") | ({NAMESPACE: namespace} if namespace else {}),
        asks=[admin.DryRunAsk(resources=amounts, count=number, tags=tags) for number, amounts in kinds],
        priority=priority,
        may_preempt=preempt,
    )
    with inspecting(endpoint(scheduler, token_file, tls_ca, tls_cert, tls_key), rm) as inspector:
        answer = inspector.dry_run(request)
    if output is options.Format.JSON:
        layout.show_json(answer)
    else:
        layout.show(answers.dry_run(answer))


def _pairs(texts: Iterable[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and (name := name.strip())):
            fail(f"{text!r} is not of the form {form}", 2)
        if name in pairs:
            fail(f"{name!r} is given twice", 2)
        pairs[name] = value
    return pairs


def _amounts(texts: Iterable[str]) -> dict[str, int]:
    from fairhorn_contract.units import parse_quantity

    amounts = {}
    parts = [part for text in texts for part in text.split(",") if part.strip()]
    for name, value in _pairs(parts, "TYPE=AMOUNT, such as vcore=2 or memory=8Gi").items():
        try:
            amounts[name] = parse_quantity(name, value)
        except ValueError as error:
            fail(f"{name}: {error}", 2)
    if not any(amounts.values()):
        fail("an ask must need something, such as vcore=2 or memory=8Gi", 2)
    if "cpu" in amounts:
        report("warning: processors are counted as `vcore`; `cpu` is taken as a resource of its own")
    return amounts


def _members(text: str) -> tuple[int, dict[str, int]]:
    number, colon, rest = text.partition(":")
    if not colon or "=" in number:
        return 1, _amounts([text])
    if not (number.isdecimal() and len(number) < 10 and int(number) > 0):
        fail(f"--plus {text!r} must start with a number of members, as in 2:vcore=1", 2)
    return int(number), _amounts([rest])


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "nobody"
