"""The history as tables, JSON and CSV."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction

import typer

from fairhorn_cli.options import ReportFormat
from fairhorn_cli.spreadsheet import to_cell
from fairhorn_cli.views import layout
from fairhorn_contract.devices import split_model
from fairhorn_contract.units import VCORE, format_resources, is_in_bytes
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as history

Cell = str | float


def show_applications(apps: Sequence[history.EndedApplication], output: ReportFormat) -> None:
    if output is ReportFormat.JSON:
        layout.show_json(apps)
        return
    names = _resources(apps)
    if output is ReportFormat.CSV:
        header = "application partition queue user groups outcome submitted started ended wait_seconds"
        header += " evictions gang reason"
        rows = ([*_application_cells(app), *_hours(app, names), _tasks(app)] for app in apps)
        _show_csv([*header.split(), *map(_csv_title, names), "tasks"], rows)
        return
    names = [name for name in names if name != "pods" and "@" not in name]
    titles = ["APPLICATION", "QUEUE", "USER", "OUTCOME", "ENDED (UTC)", "WAITED", "RAN", "EVICTED"]
    lines = (
        [
            *(app.id, app.queue, app.user, app.outcome, _date(app.ended_at), layout.span(app.wait_seconds)),
            layout.span(app.ended_at - app.started_at) if app.HasField("started_at") else "",
            str(app.evictions or ""),
            *map(_rounded, _hours(app, names)),
        ]
        for app in apps
    )
    layout.show(layout.table([*titles, *map(_title, names)], lines, optional=["EVICTED"]))


def show_evictions(evictions: Sequence[history.Eviction], output: ReportFormat) -> None:
    if output is ReportFormat.JSON:
        layout.show_json(evictions)
    elif output is ReportFormat.CSV:
        fields = [field.name for field in history.Eviction.DESCRIPTOR.fields]
        _show_csv(fields, ([_eviction_cell(getattr(each, name)) for name in fields] for each in evictions))
    else:
        titles = ["EVICTED (UTC)", "VICTIM", "APPLICATION", "QUEUE", "USER", "NODE", "RAN", "RULE", "WHY"]
        lines = (
            [
                *(_date(each.evicted_at), each.pod or each.allocation_key, each.application_id, each.queue),
                *(
                    each.user,
                    each.node_id,
                    layout.span(each.evicted_at - each.placed_at),
                    each.rule,
                    each.summary,
                ),
            ]
            for each in evictions
        )
        layout.show(layout.table(titles, lines))


def show_usage(rows: Sequence[history.Usage], by: Sequence[str], output: ReportFormat) -> None:
    if output is ReportFormat.JSON:
        layout.show_json(rows)
        return
    names = _resources(rows)
    if output is ReportFormat.CSV:
        _show_csv([*by, *map(_csv_title, names)], ([*_group(row, by), *_hours(row, names)] for row in rows))
        return
    lines = [
        [*(text or "(none)" for text in _group(row, by)), *map(_rounded, _hours(row, names))] for row in rows
    ]
    if len(rows) > 1:
        total: Counter[str] = Counter()
        for row in rows:
            total.update(dict(row.resource_seconds))
        padding = [""] * (len(by) - 1)
        lines.append(
            ["(total)", *padding, *map(_rounded, _hours(history.Usage(resource_seconds=total), names))]
        )
    layout.show(layout.table([*map(str.upper, by), *map(_title, names)], lines))


def evicted(answer: history.ListEvictionsResponse, told: Sequence[admin.Explanation]) -> Iterator[str]:
    """The lines that `explain` adds, for evictions that its summary has not told of."""
    for each in answer.evictions:
        when = _date(each.evicted_at)
        if not any(
            when in explanation.summary and each.summary in explanation.summary for explanation in told
        ):
            yield f"  Evicted:  {each.pod or each.allocation_key} at {when} UTC {each.summary}"
    if answer.next_page_token:
        yield "  Evicted:  earlier too; `fairhorn history --evictions ID` lists all"


def _application_cells(app: history.EndedApplication) -> list[Cell]:
    started = _date(app.started_at) if app.HasField("started_at") else ""
    return [
        *(app.id, app.partition, app.queue, app.user, json.dumps(list(app.groups), ensure_ascii=False)),
        *(app.outcome, _date(app.submitted_at), started, _date(app.ended_at)),
        *(round(app.wait_seconds, 3), app.evictions, app.gang, app.reason),
    ]


def _tasks(app: history.EndedApplication) -> str:
    """What simulator/formats/history.py reads. Models are left out: in a replay, work may get others."""
    kinds: dict[tuple[tuple[str, float], ...], list[history.LikeTasks]] = {}
    for each in app.tasks:
        if each.count and (size := _size(each.resources)):
            kinds.setdefault(tuple(size.items()), []).append(each)
    return json.dumps(
        [
            {
                "count": (count := sum(each.count for each in alike)),
                "resources": dict(size),
                "runtime": round(sum(each.seconds for each in alike) / count, 3),
                "delay": round(max(0.0, min(each.asked_at for each in alike) - app.submitted_at), 3),
                "priority": alike[0].priority,
                "declared_runtime": alike[0].declared_runtime,
            }
            for size, alike in kinds.items()
        ],
        ensure_ascii=False,
    )


def _size(resources: Mapping[str, float]) -> dict[str, float]:
    return {
        name: int(amount) if amount.is_integer() else amount
        for name, amount in sorted(resources.items())
        if not split_model(name)[1]
    }


def _eviction_cell(value: str | float | Mapping[str, float]) -> str:
    if isinstance(value, Mapping):
        return format_resources({name: Fraction(amount) for name, amount in value.items()})  # type: ignore[misc]
    return value if isinstance(value, str) else _date(value)


def _group(row: history.Usage, by: Sequence[str]) -> list[str]:
    start = _date(row.start)
    texts = {"queue": row.queue, "user": row.user, "model": row.model, "day": start[:10], "hour": start[:16]}
    return [texts[name] for name in by]


def _resources(rows: Iterable[history.EndedApplication | history.Usage]) -> list[str]:
    return sorted({name for row in rows for name in row.resource_seconds})


def _hours(row: history.EndedApplication | history.Usage, names: Sequence[str]) -> list[float]:
    """In cores, GiB, or whatever else is counted."""
    scales = (1000 if name == VCORE else 2**30 if is_in_bytes(name) else 1 for name in names)
    seconds = row.resource_seconds
    return [
        round(seconds.get(name, 0.0) / scale / 3600, 6) for name, scale in zip(names, scales, strict=True)
    ]


def _title(resource: str) -> str:
    return f"{resource} {'GiB-h' if is_in_bytes(resource) else 'h'}"


def _csv_title(resource: str) -> str:
    return f"{'gib_hours' if is_in_bytes(resource) else 'hours'}:{resource}"


def _rounded(hours: float) -> str:
    return "" if not hours else f"{hours:,.2f}" if hours >= 0.005 else "<0.01"


def _date(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S}"


def _show_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Text is always quoted, so that a semicolon in a name cannot start a new cell."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([to_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    if sys.stdout.isatty():
        layout.show(text.getvalue().removesuffix("\n").split("\n"))
    else:
        typer.echo(text.getvalue().encode(), nl=False)
