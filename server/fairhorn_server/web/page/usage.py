"""The data of the plot of use over time."""

from collections import defaultdict
from collections.abc import Mapping

from ...driver import clock
from ...history.records import DAY, HOUR, Filter, HistoryError, Usage
from ...history.service import History
from ..replies import Failure

_STEPS = {"1": HOUR, "7": HOUR, "30": DAY}  # by the number of days
_MOST_QUEUES = 7


async def plot(history: History | None, rm_id: str, partition: str, query: Mapping[str, str]) -> object:
    days, resource = query.get("days", "1"), query.get("resource") or "vcore"
    if days not in _STEPS:
        raise Failure(400, f"days must be one of {', '.join(_STEPS)}")
    if history is None:
        raise Failure(404, "This scheduler runs with --history off")
    step, now = _STEPS[days], clock.now()
    end = int(now // step + 1) * step
    starts = range(end - int(days) * DAY, end, step)
    wanted = Filter(rm=rm_id, partition=partition, since=starts[0], until=end)
    try:
        queues = await history.ask(
            lambda store: _series(store.usage(wanted, ["queue"], step, resource), starts)
        )
    except HistoryError as error:
        raise Failure(503, f"The history cannot be read: {error}") from None
    return {"since": starts[0], "step": step, "now": now, "queues": queues}


def _series(rows: list[Usage], starts: range) -> list[dict[str, object]]:
    """The queues that used most, and then the rest together under an empty path."""
    by_queue: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(starts))
    for row in rows:
        by_queue[row.queue][starts.index(row.start)] = row.seconds
    ranked = sorted(by_queue.items(), key=lambda item: (-sum(item[1]), item[0]))
    if rest := [seconds for _, seconds in ranked[_MOST_QUEUES:]]:
        ranked[_MOST_QUEUES:] = [("", [sum(column) for column in zip(*rest, strict=True)])]
    return [{"path": path, "seconds": seconds} for path, seconds in ranked]
