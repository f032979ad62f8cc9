"""The HTML report. Every word that is not the page's own goes through `text`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from math import inf
from string import Template

from ..measures import Run, by_queue, capacity_of
from ..model import Node
from ..replay import History
from . import tables
from .plots import COLOURS, averages, bars, over_time, text

_MOST_BARS = 12


def as_html(
    workload: str, nodes: Sequence[Node], runs: Sequence[Run], histories: Sequence[Sequence[History]]
) -> str:
    """`histories` has an entry for each run."""
    return Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8")).substitute(
        workload=text(workload),
        headline=text(tables.headline(runs, len(nodes))),
        unfinished="".join(_unfinished(run) for run in runs if run.total.never_finished),
        plots="\n".join(_plots(capacity_of(nodes), runs, histories)),
        table=_table(tables.results(runs)),
    )


def _unfinished(run: Run) -> str:
    items = "".join(f"<li>{text(line)}</li>" for line in tables.unfinished(run))
    return f"<aside><strong>{text(tables.unfinished_title(run))}</strong><ul>{items}</ul></aside>"


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        inner = "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells)
        return f'<tr class="ruled">{inner}</tr>' if cells[0] else f"<tr>{inner}</tr>"

    return "\n".join([row("th", table.header), *(row("td", cells) for cells in table.rows)])


def _plots(
    capacity: Mapping[str, int], runs: Sequence[Run], histories: Sequence[Sequence[History]]
) -> Iterator[str]:
    duration = max(run.duration for run in runs)
    if not duration:
        return
    named = {run.name: own for run, own in zip(runs, histories, strict=True)}
    if asked := [at for own in histories for history in own for at in history.left_waiting]:
        duration = 1.05 * max(duration, *asked)  # so that what is left waiting at the very end shows

    def use(resource: str, some: Iterable[History]) -> list[float]:
        spells = (
            (stint.start, stint.end, history.job.charge(resource) / capacity[resource])
            for history in some
            for stint in history.stints
        )
        return averages(spells, duration)

    total = runs[0].total.utilisation
    busiest, *others = sorted(total, key=lambda resource: -total[resource])
    for resource in (busiest, *others):
        series = {name: use(resource, own) for name, own in named.items()}
        yield over_time(f"{resource} in use", series, duration, percent=True)

    waiting = {name: averages(_waits(own), duration) for name, own in named.items()}
    yield over_time("Tasks waiting", waiting, duration, percent=False)

    largest = _largest_queues(runs, busiest)
    for name, own in named.items():
        queues = by_queue(own)
        shares = {queue: use(busiest, queues.pop(queue, ())) for queue in sorted(largest[: len(COLOURS) - 1])}
        if rest := [history for each in queues.values() for history in each if history.stints]:
            shares["other queues"] = use(busiest, rest)
        yield over_time(f"{busiest} by queue, with {name}", shares, duration, percent=True, stacked=True)

    # A queue that starves has no use to be ranked by, and matters most.
    starved = {queue for run in runs for queue in largest if _wait_in(run, queue, "worst") == inf}
    barred = sorted(sorted(largest, key=lambda queue: queue not in starved)[:_MOST_BARS])
    for title, measure in (("Median wait", "median"), ("95th-percentile wait", "p95")):
        rows = {queue: [_wait_in(run, queue, measure) for run in runs] for queue in barred}
        yield bars(
            title + (f" in {_MOST_BARS} of the queues" if len(largest) > _MOST_BARS else ""),
            list(named),
            rows,
        )


def _waits(histories: Iterable[History]) -> Iterator[tuple[float, float, float]]:
    for history in histories:
        yield from ((stint.asked, stint.start, 1) for stint in history.stints)
        yield from ((asked, inf, 1) for asked in history.left_waiting)


def _wait_in(run: Run, queue: str, measure: str) -> float | None:
    """None if the queue has no job that ran or waits."""
    wait = run.queues[queue].wait_of_all if queue in run.queues else None
    if wait is None:
        return None
    seconds: float | None = getattr(wait, measure)
    return inf if seconds is None else seconds


def _largest_queues(runs: Sequence[Run], resource: str) -> list[str]:
    """One order for all runs, so that a queue keeps its colour."""
    sizes: dict[str, float] = {}
    for run in runs:
        for queue, figures in run.queues.items():
            if figures.wait_of_all:
                sizes[queue] = max(sizes.get(queue, 0.0), figures.utilisation[resource])
    return sorted(sizes, key=lambda queue: -sizes[queue])
