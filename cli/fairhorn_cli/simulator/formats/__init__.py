"""Workload and node files. The format is told from the content."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from fairhorn_contract.bounds import MAX_ASKS, MAX_NODES
from fairhorn_contract.text import quote

from ..model import Job, Node, levels_of
from . import alibaba, history, plain, swf
from .source import InputError, Source
from .table import read_table

__all__ = ["InputError", "Source", "read_jobs", "read_nodes"]

_Item = TypeVar("_Item", Job, Node)
_JOB_READERS = {plain.JOBS: plain.jobs, alibaba.PODS: alibaba.jobs, history.APPLICATIONS: history.jobs}


def read_nodes(source: Source) -> list[Node]:
    table = read_table(source, plain.NODES, alibaba.NODES)
    found = alibaba.nodes(table) if table.layout is alibaba.NODES else plain.nodes(table)
    return list(_checked(source, found, "node", MAX_NODES))


def read_jobs(source: Source, nodes: Sequence[Node]) -> list[Job]:
    """`nodes` says how to cut a job of the Standard Workload Format into tasks."""
    if swf.recognises(source):
        found = swf.jobs(source, nodes)
    else:
        table = read_table(source, *_JOB_READERS)
        found = _JOB_READERS[table.layout](table)
    return list(_checked(source, _of_known_levels(source, found, levels_of(nodes)), "job", MAX_ASKS))


def _of_known_levels(
    source: Source, found: Iterable[tuple[int, Job]], levels: Sequence[str]
) -> Iterator[tuple[int, Job]]:
    for line, job in found:
        for column in plain.LEVEL_COLUMNS:
            if (level := getattr(job, column)) and level not in levels:
                raise source.error(line, f"{column}: the nodes have no column {quote(f'attribute:{level}')}")
        yield line, job


def _checked(source: Source, found: Iterable[tuple[int, _Item]], noun: str, most: int) -> Iterator[_Item]:
    lines: dict[str, int] = {}
    total = 0
    for line, item in found:
        if item.name in lines:
            raise source.error(line, f"{noun} {quote(item.name)} is also on line {lines[item.name]}")
        lines[item.name] = line
        total += item.count if isinstance(item, Job) else 1
        if total > most:
            raise source.error(line, f"there are over {most:,} {'tasks' if noun == 'job' else 'nodes'}")
        yield item
    if not lines:
        raise source.error(0, f"it holds no {noun} that can be simulated")
