"""Brings back what queues used before this scheduler counted. The core stores nothing, so its caller must."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

from ..books.partition import Partition
from ..config import QueueConfig
from ..config.properties import dynamic_settings
from ..model.tally import Measure, period_at

# By queue, with all below it, and by resource. For a period: amounts times seconds since it began. For a
# half-life: the decayed mean of the amounts.
PastUse = Mapping[str, Mapping[str, float]]


class PastQuestion(NamedTuple):
    """What had each queue used by the time `at`, under this registration and all before it?"""

    partition: str
    measure: Measure
    at: float
    since: float  # when the period began; for a half-life, minus infinity
    counted: PastUse  # the part of the answer that the core has


class Recall:
    def __init__(self, partitions: Mapping[str, Partition]) -> None:
        self._partitions = partitions

    def uses(self) -> frozenset[tuple[str, str, Measure]]:
        """Each partition and queue whose configuration sets a budget or a half-life, with its measure."""
        return frozenset(
            (name, path, measure)
            for name, partition in self._partitions.items()
            for path, measure in _measures(partition.config.root, "root")
        )

    def hold_budgets(self, is_held: bool) -> None:
        """While they are held, nothing starts that a budget counts."""
        for partition in self._partitions.values():
            partition.over_time.set_known(not is_held)

    def questions(self) -> list[PastQuestion]:
        questions = []
        for name, measure in sorted({(name, measure) for name, _, measure in self.uses()}, key=str):
            partition = self._partitions[name]
            now, epoch, tallies = partition.clock.now, partition.clock.epoch, partition.over_time.tallies
            since = period_at(measure, now + epoch)[0] - epoch if isinstance(measure, str) else -inf
            counted = {path: own[measure].value() for path, own in tallies.items() if measure in own}
            questions.append(PastQuestion(name, measure, now, since, counted))
        return questions

    def answer(self, question: PastQuestion, use: PastUse) -> None:
        """It only ever adds: where the answer is lower than the core's own count, records were lost."""
        if (partition := self._partitions.get(question.partition)) is None:
            return
        for path, amounts in use.items():
            counted = question.counted.get(path, {})
            more = {name: n for name, amount in amounts.items() if (n := amount - counted.get(name, 0)) > 0}
            if more and (tally := partition.over_time.tally_for(path, question.measure)):
                tally.add(more, question.at)
        partition.over_time.shares_due_at = -inf
        for budget in partition.over_time.budgets():
            partition.over_time.changed(budget)


def _measures(queue: QueueConfig, path: str) -> Iterator[tuple[str, Measure]]:
    for settings in (
        queue.settings,
        *([dynamic_settings(queue.settings, queue.template)] if queue.template else []),
    ):
        if settings.budget:
            yield path, settings.budget_period
    if queue.settings.half_life and queue.is_parent:
        yield path, queue.settings.half_life
    for child in queue.children:
        yield from _measures(child, f"{path}.{child.name}")
