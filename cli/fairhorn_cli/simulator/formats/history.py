"""The CSV of `fairhorn history`. Each size of task in an application becomes a job."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, count
from math import ceil
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, json

from fairhorn_cli.spreadsheet import from_cell
from fairhorn_contract.devices import WHOLE, Portion
from fairhorn_contract.text import quote

from ..model import Job
from .table import Layout, Table
from .values import is_date, moment, whole

T = TypeVar("T")
_Amount = Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0, le=2**62)]
_Seconds = Annotated[float, Meta(ge=0, le=2**32)]

APPLICATIONS = Layout(
    required=("application", "submitted", "tasks"),
    optional=(
        *("partition", "queue", "user", "groups", "gang"),
        *("outcome", "started", "ended", "wait_seconds", "evictions", "reason"),
    ),
    is_extra=lambda title: title.lower().startswith(("hours:", "gib_hours:")),
)


class _Tasks(Struct):
    count: Annotated[int, Meta(ge=1)]
    resources: Annotated[dict[str, _Amount], Meta(min_length=1)]
    runtime: _Seconds
    delay: _Seconds = 0.0
    priority: int = 0
    declared_runtime: _Seconds = 0.0


def jobs(table: Table) -> Iterator[tuple[int, Job]]:
    names: dict[str, Iterator[str]] = {}
    used: set[str] = set()
    never_ran = 0
    for row in table.rows():
        kinds: list[_Tasks] = row.value("tasks", partial(_decoded, list[_Tasks]), [])
        never_ran += not kinds
        name, queue = from_cell(row.text("application")), from_cell(row.text("queue"))
        submitted, gang = row.value("submitted", _date, 0.0), row.value("gang", whole, 0)
        groups: tuple[str, ...] = row.value("groups", partial(_decoded, tuple[str, ...]), ())
        # A name comes again with each run of a nightly job.
        choices = names.setdefault(name, chain([name], map(partial("{}~{}".format, name), count(2))))
        for tasks in kinds:
            used.add(free := next(each for each in choices if each not in used))
            declared = tasks.declared_runtime
            job = Job(
                name=free,
                submit=submitted + tasks.delay,
                # The time that it took to stop is no overrun.
                runtime=min(tasks.runtime, declared) if declared else tasks.runtime,
                declared_runtime=declared,
                resources={name: ceil(amount) for name, amount in tasks.resources.items()},
                portion=_portion(tasks.resources),
                count=tasks.count,
                gang=min(gang, tasks.count),
                priority=tasks.priority,
                queue=queue,
                namespace=queue.rpartition(".")[2],  # for rules that made the queue from a namespace
                user=from_cell(row.text("user")),
                groups=groups,
            )
            yield row.line, job
    if never_ran:
        table.source.warn(0, f"applications that never ran are left out: {never_ran}")


def _date(text: str) -> float:
    """A number here is a spreadsheet's count of days, which would pass for seconds."""
    if not is_date(text):
        raise ValueError(f"{quote(text)} is not a date such as 2025-03-31 14:00:00")
    return moment(text)


def _portion(resources: Mapping[str, float]) -> Portion | None:
    """An ask has a part of one device at most. Other parts, which only claims give, are rounded up."""
    parts = (Portion(name, max(1, round(n * WHOLE))) for name, n in resources.items() if 0 < n < 1)
    return next(parts, None)


def _decoded(kind: type[T], text: str) -> T:
    try:
        return json.decode(text, type=kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
