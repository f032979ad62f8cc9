"""Columns, bars and JSON. Lines are never wrapped or cut, so that `grep` and `less -S` work on them."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer
from google.protobuf.message import Message
from rich.cells import cell_len

from fairhorn_cli.terminal import printable
from fairhorn_contract.units import format_duration
from fairhorn_proto import admin_pb2 as admin

_BAR_CELLS = 10
_ASCII = str.maketrans("█░├└│─", "#.|`|-")


def show(lines: Iterable[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


def show_json(answer: Message | Sequence[Message]) -> None:
    plain = _plain(answer) if isinstance(answer, Message) else [_plain(item) for item in answer]
    typer.echo(json.dumps(plain, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], optional: Sequence[str] = ()) -> list[str]:
    """Columns named in `optional` are left out when they are empty throughout."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    shown = [i for i, name in enumerate(header) if name not in optional or any(row[i] for row in cells[1:])]
    widths = {i: max(cell_len(row[i]) for row in cells) + 2 for i in shown}
    return ["".join(row[i] + " " * (widths[i] - cell_len(row[i])) for i in shown).rstrip() for row in cells]


def drawing(art: str) -> str:
    """Box and block characters, or their ASCII stand-ins where the terminal has none."""
    try:
        art.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        return art.translate(_ASCII)
    return art


def bar(used: int, limit: int) -> str:
    """Empty only when nothing is used, and full only when all is."""
    if used >= limit:
        filled = _BAR_CELLS if used else 0
    else:
        filled = min(max(round(used * _BAR_CELLS / limit), used > 0), _BAR_CELLS - 1)
    percent = f"{used * 100 // limit:>3}%" if limit else ""
    return drawing("█" * filled + "░" * (_BAR_CELLS - filled)) + f" {percent}".rstrip()


def span(seconds: float) -> str:
    """A length of time, to the second below an hour and to the minute above."""
    seconds = max(round(seconds), 0)
    if seconds >= 3600:
        seconds = round(seconds / 60) * 60
    text = format_duration(seconds)
    return text.replace("m0s", "m").replace("h0m", "h")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def reason_name(reason: admin.Reason.ValueType) -> str:
    known = admin.Reason.DESCRIPTOR.values_by_number.get(reason)
    return known.name.removeprefix("REASON_").lower().replace("_", " ") if known and reason else ""


def override_text(override: admin.Override) -> str:
    parts = (
        override.held and "on hold",
        override.HasField("priority") and f"priority {override.priority}",
        override.queue and f"moved to {override.queue}",
    )
    return ", ".join(part for part in parts if part)


def _plain(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON: every field is there, maps are sorted, and 64-bit amounts are numbers."""
    result: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, Mapping):
            result[field.name] = dict(sorted(value.items()))
        elif field.is_repeated:
            result[field.name] = [_plain_value(field, item) for item in value]
        elif field.has_presence and not message.HasField(field.name):
            result[field.name] = None
        else:
            result[field.name] = _plain_value(field, value)
    return result


def _plain_value(field: Any, value: Any) -> Any:
    if isinstance(value, Message):
        return _plain(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value
