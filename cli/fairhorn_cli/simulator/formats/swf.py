"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, with -1 for unknown."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from fairhorn_contract.text import quote

from ..model import Job, Node
from .source import Source

_NUMBER = re.compile(r"-?[0-9]{1,10}(?:\.[0-9]*)?")
_PARTIAL_EXECUTIONS = (2, 3, 4)  # statuses of lines whose job has a line of its own too
_LARGEST = 2**32


class _Record(NamedTuple):
    job: float
    submit: float
    wait: float
    runtime: float
    allocated_processors: float
    cpu_time: float
    used_memory: float
    requested_processors: float
    requested_time: float
    requested_memory: float  # KiB for each processor
    status: float
    user: float
    group: float
    executable: float
    queue: float
    partition: float
    preceding_job: float
    think_time: float


def recognises(source: Source) -> bool:
    _, words = next(_lines(source), (0, []))
    return source.name.lower().endswith((".swf", ".swf.gz")) or (
        len(words) > 4 and all(map(_NUMBER.fullmatch, words[:5]))
    )


def jobs(source: Source, nodes: Sequence[Node]) -> Iterator[tuple[int, Job]]:
    node_size = min(filter(None, (node.capacity.get("vcore") for node in nodes)), default=0)
    if not node_size:
        raise source.error(0, "its jobs ask for processors, and no node has any vcore")
    has_memory = any("memory" in node.capacity for node in nodes)
    left_out = defaultdict(list)
    for line, words in _lines(source):
        record = _parse(source, line, words)
        known = [count for count in (record.requested_processors, record.allocated_processors) if count >= 1]
        if record.status in _PARTIAL_EXECUTIONS:
            continue
        if record.submit < 0 or record.runtime < 0:
            left_out["submit time or runtime"].append(line)
        elif not known:
            left_out["number of processors"].append(line)
        else:
            yield line, _job(record, int(known[0]) * 1000, node_size, has_memory)
    for what, lines in left_out.items():
        source.warn(
            lines[0], f"left out this and every other job whose {what} is unknown: {len(lines)} in all"
        )


def _lines(source: Source) -> Iterator[tuple[int, list[str]]]:
    for number, text in enumerate(source.lines, 1):
        if (words := text.partition(";")[0].split()) and not words[0].startswith("#"):
            yield number, words


def _parse(source: Source, line: int, words: list[str]) -> _Record:
    if len(words) != len(_Record._fields):
        raise source.error(line, f"it has {len(words)} fields, and the Standard Workload Format has 18")
    for place, word in enumerate(words, 1):
        if not _NUMBER.fullmatch(word) or float(word) > _LARGEST:
            raise source.error(line, f"field {place}, {quote(word)}, is not a number up to {_LARGEST}")
    return _Record(*map(float, words))


def _job(record: _Record, vcore: int, node_size: int, has_memory: bool) -> Job:
    """A gang of the fewest equal tasks that fit every node."""
    count = ceil(vcore / node_size)
    resources = {"vcore": vcore // count}
    if has_memory and record.requested_memory > 0:
        resources["memory"] = ceil(record.requested_memory * 1024 * vcore / 1000 / count)
    return Job(
        name=f"{record.job:.0f}",
        submit=round(record.submit, 3),
        runtime=round(record.runtime, 3),
        declared_runtime=round(max(record.requested_time, 0.0), 3),
        resources=resources,
        count=count,
        gang=count,
        queue=_named("queue", record.queue),
        user=_named("user", record.user),
        groups=(_named("group", record.group),) if record.group >= 0 else (),
    )


def _named(prefix: str, number: float) -> str:
    return f"{prefix}{number:.0f}" if number >= 0 else ""
