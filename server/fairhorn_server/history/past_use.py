"""Answers a core's question about what its queues have used, from the stored hours and days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairhorn_scheduler import PastQuestion, PastUse

from .records import DAY, HOUR, Filter

if TYPE_CHECKING:
    from .store import Store

_HALF_LIVES = 10  # what is older counts for less than a thousandth
_DAYS_BY_THE_HOUR = 2


def past_use(store: Store, rm_id: str, question: PastQuestion) -> PastUse:
    own: defaultdict[tuple[str, str], float] = defaultdict(float)
    if isinstance(question.measure, str):
        wanted = Filter(rm=rm_id, partition=question.partition, since=question.since, until=question.at + 1)
        own.update({(row.queue, row.resource): row.seconds for row in store.usage(wanted, ["queue"])})
    else:
        for queue, resource, mean in _decayed(
            store, rm_id, question.partition, question.at, question.measure
        ):
            own[queue, resource] += mean
    use: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (path, resource), amount in own.items():
        while path:
            use[path][resource] += amount
            path = path.rpartition(".")[0]
    return use


def _decayed(
    store: Store, rm_id: str, partition: str, now: float, half_life: float
) -> Iterator[tuple[str, str, float]]:
    """Use is taken to have been even within each hour, and before the last few days within each day."""
    first = max(0.0, now - _HALF_LIVES * half_life)
    recent = (now // DAY - _DAYS_BY_THE_HOUR) * DAY
    for step, since, until in ((DAY, first // DAY * DAY, recent), (HOUR, max(first, recent), now)):
        wanted = Filter(rm=rm_id, partition=partition, since=since, until=until)
        for row in store.usage(wanted, ["queue"], step) if since < until else ():
            if (end := min(row.start + step, now)) > row.start:
                weight = 2 ** ((end - now) / half_life) - 2 ** ((row.start - now) / half_life)
                yield row.queue, row.resource, row.seconds / (end - row.start) * weight
