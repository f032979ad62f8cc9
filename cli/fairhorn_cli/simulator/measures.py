"""The figures of one run. These records are also the JSON output."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf
from statistics import fmean, median
from typing import Literal

from .model import Node, levels_of
from .replay import History


@dataclass(frozen=True)
class Wait:
    """None is a wait that never ends."""

    median: float | None
    p95: float | None
    worst: float | None


@dataclass(frozen=True)
class Spanned:
    """How many domains of one level the gangs that ran were spread over."""

    mean: float
    worst: int
    in_one: float  # the part of them


@dataclass(frozen=True)
class Figures:
    jobs: int
    never_finished: int
    timed_out: int
    preemptions: int
    wait: Wait | None  # of the jobs that finished
    wait_of_all: Wait | None  # with those that are left waiting
    utilisation: dict[str, float]  # parts of the whole cluster
    domains: dict[str, Spanned]  # by level


@dataclass(frozen=True)
class JobResult:
    job: str
    queue: str
    outcome: Literal["finished", "timed_out", "never_finished"]
    reason: str
    submit: float
    start: float | None
    end: float | None
    wait: float | None
    preemptions: int
    nodes: list[str]
    domains: dict[str, int]  # by level


@dataclass(frozen=True)
class Run:
    name: str
    duration: float
    total: Figures
    queues: dict[str, Figures]
    jobs: list[JobResult]


def capacity_of(nodes: Iterable[Node]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for node in nodes:
        total.update(node.capacity)
    return dict(sorted(total.items()))


def by_queue(histories: Iterable[History]) -> dict[str, list[History]]:
    grouped = defaultdict(list)
    for history in histories:
        grouped[history.queue].append(history)
    return dict(sorted(grouped.items()))


def measure(name: str, histories: Sequence[History], nodes: Sequence[Node]) -> Run:
    asked_for = {resource for history in histories for resource in history.job.resources}
    capacity = {resource: amount for resource, amount in capacity_of(nodes).items() if resource in asked_for}
    duration = max((stint.end for history in histories for stint in history.stints), default=0.0)
    by_name = {node.name: node for node in nodes}
    spans = {history: _domains(history, by_name, levels_of(nodes)) for history in histories}
    queues = {queue: figures(own, capacity, duration, spans) for queue, own in by_queue(histories).items()}
    total = figures(histories, capacity, duration, spans)
    return Run(
        name, round(duration, 3), total, queues, [_result(history, spans[history]) for history in histories]
    )


def figures(
    histories: Sequence[History],
    capacity: Mapping[str, int],
    until: float,
    spans: Mapping[History, Mapping[str, int]] | None = None,
) -> Figures:
    """Utilisation is taken from the first submission to `until`."""
    finished = [history for history in histories if not history.problem]
    waits = sorted(map(_wait, finished))
    endless = [inf for history in histories if history.left_waiting]
    used = dict.fromkeys(capacity, 0.0)
    for history in histories:
        seconds = sum(min(stint.end, until) - stint.start for stint in history.stints if stint.start < until)
        for resource in capacity:
            used[resource] += seconds * history.job.charge(resource)
    return Figures(
        jobs=len(histories),
        never_finished=len(histories) - len(finished),
        timed_out=sum(history.job.overruns for history in finished),
        preemptions=sum(map(_preemptions, histories)),
        wait=_summary(waits),
        wait_of_all=_summary(waits + endless),
        utilisation={name: round(used[name] / (capacity[name] * until or 1), 6) for name in capacity},
        domains=_spanned([spans[each] for each in histories if each.job.gang > 1] if spans else []),
    )


def _last_nodes(history: History) -> list[str]:
    return [node for _, node in sorted({stint.task: stint.node for stint in history.stints}.items())]


def _domains(history: History, nodes: Mapping[str, Node], levels: Sequence[str]) -> dict[str, int]:
    """Where its tasks last ran. A node that lacks a level's attribute is a domain by itself."""
    used = [nodes[name] for name in _last_nodes(history)] if levels else []

    def domain(node: Node, path: Sequence[str]) -> object:
        return tuple(map(node.attributes.get, path)) if path[-1] in node.attributes else node.name

    paths = (levels[: depth + 1] for depth in range(len(levels) if used else 0))
    return {path[-1]: len({domain(node, path) for node in used}) for path in paths}


def _spanned(gangs: Sequence[Mapping[str, int]]) -> dict[str, Spanned]:
    by_level = defaultdict(list)
    for spans in gangs:
        for level, count in spans.items():
            by_level[level].append(count)
    return {
        level: Spanned(round(fmean(counts), 3), max(counts), round(counts.count(1) / len(counts), 6))
        for level, counts in by_level.items()
    }


def _summary(waits: Sequence[float]) -> Wait | None:
    """They must be sorted."""
    if not waits:
        return None
    ranked = round(median(waits), 3), waits[ceil(len(waits) * 95 / 100) - 1], waits[-1]
    return Wait(*(None if wait == inf else wait for wait in ranked))


def _wait(history: History) -> float:
    """That of the task which waited longest, counting its waits after preemption."""
    waits: defaultdict[int, float] = defaultdict(float)
    for stint in history.stints:
        waits[stint.task] += stint.start - stint.asked
    return round(max(waits.values()), 3)


def _preemptions(history: History) -> int:
    return sum(stint.preempted for stint in history.stints)


def _result(history: History, domains: dict[str, int]) -> JobResult:
    stints, problem = history.stints, history.problem
    return JobResult(
        job=history.job.name,
        queue=history.queue,
        outcome="never_finished" if problem else "timed_out" if history.job.overruns else "finished",
        reason=problem,
        submit=history.submitted,
        start=round(stints[0].start, 3) if stints else None,
        end=None if problem else round(max(stint.end for stint in stints), 3),
        wait=None if problem else _wait(history),
        preemptions=_preemptions(history),
        nodes=_last_nodes(history),
        domains=domains,
    )
