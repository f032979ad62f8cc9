"""The tables that the terminal and the page both show."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from fairhorn_cli.views.layout import count, span, table

from ..measures import Figures, Run

TOTAL = "(all)"
_MOST_REASONS = 10
_MOST_NAMES = 3


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def length(seconds: float | None) -> str:
    """None, as in a `Wait`, is infinite."""
    if seconds is None or seconds == inf:
        return "for ever"
    if seconds < 2 * 86400:
        return span(seconds)
    days, hours = divmod(round(seconds / 3600), 24)
    return f"{days}d{hours}h" if hours else f"{days}d"


def results(runs: Sequence[Run]) -> Table:
    """One run gets a row for each queue. Several get a column each."""
    levels = list(dict.fromkeys(level for run in runs for level in run.total.domains))
    measures = list(_cells(runs[0].total, levels))
    for rare in ("timed out", "never finished"):
        if all(_cells(run.total, ())[rare] == "0" for run in runs):
            measures.remove(rare)
    queues = [*sorted({queue for run in runs for queue in run.queues}), TOTAL]
    cells = [
        {queue: _cells(figures, levels) for queue, figures in (run.queues | {TOTAL: run.total}).items()}
        for run in runs
    ]
    if len(runs) == 1:
        rows = [[queue, *(cells[0][queue][measure] for measure in measures)] for queue in queues]
        return Table(["QUEUE", *map(str.upper, measures)], rows)
    rows = [
        ["" if place else queue, measure, *(each[queue][measure] if queue in each else "-" for each in cells)]
        for queue in queues
        for place, measure in enumerate(measures)
    ]
    rows.append(["", "last job ends", *(length(run.duration) for run in runs)])
    return Table(["QUEUE", "MEASURE", *(run.name for run in runs)], rows)


def unfinished(run: Run) -> list[str]:
    """The commonest reasons, each with some of its jobs."""
    names = defaultdict(list)
    for job in run.jobs:
        if job.reason:
            names[job.reason.replace(f"application {job.job!r}", "it")].append(job.job)
    reasons = sorted(names, key=lambda reason: -len(names[reason]))
    lines = [f"{_some(names[reason])}: {reason}" for reason in reasons[:_MOST_REASONS]]
    if rest := sum(len(names[reason]) for reason in reasons[_MOST_REASONS:]):
        lines.append(f"and {rest} for other reasons; -o json lists them all")
    return lines


def unfinished_title(run: Run) -> str:
    return f"{count(run.total.never_finished, 'job')} can never finish with {run.name}"


def headline(runs: Sequence[Run], nodes: int) -> str:
    subject = f"{count(runs[0].total.jobs, 'job')} on {count(nodes, 'node')}"
    return f"{subject}." if len(runs) > 1 else f"{subject}; the last ends after {length(runs[0].duration)}."


def as_text(runs: Sequence[Run], nodes: int) -> list[str]:
    lines = [headline(runs, nodes), "", *table(*results(runs))]
    for run in runs:
        if run.total.never_finished:
            lines += ["", f"{unfinished_title(run)}:", *(f"  {line}" for line in unfinished(run))]
    return lines


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _cells(figures: Figures, levels: Sequence[str]) -> dict[str, str]:
    wait, spans = figures.wait_of_all, figures.domains
    return {
        "jobs": str(figures.jobs),
        **{f"{resource} use": f"{part:.1%}" for resource, part in figures.utilisation.items()},
        "median wait": length(wait.median) if wait else "-",
        "p95 wait": length(wait.p95) if wait else "-",
        "worst wait": length(wait.worst) if wait else "-",
        **{f"{each} per gang": f"{spans[each].mean:.2f}" if each in spans else "-" for each in levels},
        "preemptions": str(figures.preemptions),
        "timed out": str(figures.timed_out),
        "never finished": str(figures.never_finished),
    }
