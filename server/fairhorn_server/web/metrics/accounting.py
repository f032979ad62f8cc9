"""What each queue has used and lost, and how the history's database does."""

from collections.abc import Iterator

from ...history.service import History
from ..records.tallies import Tallies
from .exposition import family


def families(tallies: Tallies, history: History | None) -> Iterator[bytes]:
    if history:
        history.count_up_to_now()
    queues = sorted(tallies.by_queue.items())
    yield from family(
        "fairhorn_preemptions_total",
        "counter",
        "A queue's own allocations that were preempted, by rule.",
        (
            ({"queue": label, "rule": rule}, number)
            for label, tally in queues
            for rule, number in sorted(tally.preempted.items())
        ),
    )
    if history is None:
        return
    yield from family(
        "fairhorn_resource_seconds_total",
        "counter",
        "What a queue's own allocations have held: amounts times seconds.",
        (
            ({"queue": label, "resource": name}, seconds)
            for label, tally in queues
            for name, seconds in sorted(tally.resource_seconds.items())
        ),
    )
    for name, kind, meaning, value in (
        ("failing", "gauge", "1 while the history cannot be written.", int(history.is_failing)),
        ("waiting_records", "gauge", "Records that wait to be written.", history.waiting_records),
        ("dropped_records_total", "counter", "Records that were never written.", history.dropped_records),
    ):
        yield from family(f"fairhorn_history_{name}", kind, meaning, [({}, value)])
