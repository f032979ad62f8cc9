"""One `fairhorn simulate`: read the files, and replay them under each scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairhorn_cli.terminal import fail, report
from fairhorn_scheduler import Config, ConfigError, Rejected, load_config
from fairhorn_scheduler.config import MAX_BYTES, Problem

from .formats import InputError, Source, read_jobs, read_nodes
from .measures import Run, measure
from .model import Job, Node
from .progress import showing_progress
from .replay import History, partition_of, replay

_BUILT_IN = "the built-in queues"
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Study:
    nodes: list[Node]
    runs: list[Run]
    histories: list[list[History]]


def conduct(
    workload: Path, nodes_file: Path, configs: Sequence[Path | None], backfills: Sequence[bool]
) -> Study:
    """Bad input ends the command before anything is replayed."""
    jobs, nodes = _read(workload, nodes_file)
    loaded = [_load(path) for path in configs]
    study = Study(nodes, [], [])
    for label, config in zip(_labels(configs), loaded, strict=True):
        for backfill in backfills:
            name = label
            if list(backfills) != [True]:
                mode = f"backfill {'on' if backfill else 'off'}"
                name = f"{label}, {mode}" if len(configs) > 1 else mode
            try:
                with showing_progress(name, len(jobs)) as progress:
                    histories = replay(jobs, nodes, config, backfill=backfill, progress=progress)
            except Rejected as rejection:
                fail(f"{nodes_file}: {rejection}")
            study.histories.append(histories)
            study.runs.append(measure(name, histories, nodes))
    return study


def _labels(configs: Sequence[Path | None]) -> list[str]:
    """The shortest names that tell the files apart."""
    short = [path.name if path else _BUILT_IN for path in configs]
    full = [str(path or _BUILT_IN) for path in configs]
    numbered = [f"{label} ({number})" for number, label in enumerate(short, 1)]
    return next(labels for labels in (short, full, numbered) if len(set(labels)) == len(configs))


def _read(workload: Path, nodes_file: Path) -> tuple[list[Job], list[Node]]:
    sources = []
    try:
        sources.append(Source.read(nodes_file))
        nodes = read_nodes(sources[-1])
        sources.append(Source.read(workload))
        return read_jobs(sources[-1], nodes), nodes
    except InputError as error:
        problem = str(error)
    finally:
        for source in sources:
            for warning in source.warnings[:_MOST_WARNINGS]:
                report(warning)
            if len(source.warnings) > _MOST_WARNINGS:
                report(f"{source.name}: {len(source.warnings) - _MOST_WARNINGS} more warnings")
    fail(problem)


def _load(path: Path | None) -> Config:
    if path is None:
        return load_config("")

    def placed(problem: Problem, label: str = "") -> str:
        return f"{path}{f':{problem.line}' if problem.line else ''}: {label}{problem.message}"

    try:
        with path.open("rb") as stream:
            config = load_config(stream.read(MAX_BYTES + 1))
        partition_of(config)
    except ConfigError as error:
        for problem in error.problems[:-1]:
            report(placed(problem))
        fail(placed(error.problems[-1]))
    except Rejected as rejection:
        fail(f"{path}: {rejection}")
    for warning in config.warnings:
        report(placed(warning, "warning: "))
    return config
