"""What the page shows. These forms are private to it."""

from collections.abc import Iterator, Mapping
from itertools import chain

from fairhorn_scheduler import (
    ApplicationView,
    Explanation,
    PartitionReader,
    QueueView,
    WaitingAsks,
)

from ...driver import clock
from ...translate.values import shorten
from ..encoding import After, Fields, Lazy, amounts, gathered
from ..records.options import unsigned

_APPLICATIONS_PER_PAGE = 20
# An explanation takes time in proportion to these, so past them only the row that is open gets one.
_SMALL_NODES, _SMALL_ASKS = 200, 1000
_OPEN_ID_CHARACTERS = 200  # the page sends no more, since a URL has a limit
_NODE_RESOURCES = 16
_NAMED_RESERVATIONS = 3


def queues(partition: PartitionReader, _query: Mapping[str, str]) -> After:
    def row(queue: QueueView) -> Fields:
        return {
            "path": queue.path,
            "leaf": queue.leaf,
            "children": len(queue.children),
            "draining": queue.draining,
            "dynamic": not queue.managed,
            "guaranteed": amounts(queue.guaranteed),
            "max": amounts(queue.max, zeros=True),
            "used": amounts(queue.allocated),
            "pending": amounts(queue.pending),
            "applications": queue.running_applications,
            "allocations": queue.allocations,
            "waiting": queue.waiting_asks,
            "waitingSince": queue.waiting_since,
        }

    return gathered(partition.queues(), lambda found: Lazy(now=clock.now(), queues=map(row, found)))


def nodes(partition: PartitionReader, _query: Mapping[str, str]) -> Fields:
    """Amounts come as lists in the order of `resources`, since there may be many thousands of nodes."""
    names = sorted(partition.summary().capacity, key=lambda name: (name not in ("vcore", "memory"), name))
    names = names[:_NODE_RESOURCES]
    rows = (
        {
            "id": node.id,
            "size": [node.capacity.get(name, 0) for name in names],
            "free": [node.free.get(name, 0) for name in names],
            "allocations": node.allocations,
            "drained": not node.schedulable,
            "unlimited": node.unlimited,
            "heldFor": node.reserved_for[:_NAMED_RESERVATIONS],
        }
        for node in partition.nodes()
    )
    return Lazy(resources=names, nodes=rows)


def applications(partition: PartitionReader, query: Mapping[str, str]) -> After:
    """Those that wait, oldest first; then the other live ones and those that have ended, newest first."""
    text, below = query.get("search", "").strip(), query.get("queue", "")
    words = text.lower().split()
    found: dict[str, list[ApplicationView]] = {"waiting": [], "running": [], "ended": []}

    def search() -> Iterator[None]:
        named = set()
        for app_id in partition.applications_at(text) if text else ():
            named.add(app_id)
            yield
        live = filter(None, map(partition.application, partition.application_ids()))
        for app in chain(live, partition.ended_applications()):
            kind = "ended" if app.ended_at is not None else "waiting" if app.waiting_asks else "running"
            if not below or f"{app.queue}.".startswith(f"{below}."):
                haystack = f"{app.id} {app.spec.user} {app.queue}".lower() if words else ""
                if (kind != "ended" and app.id in named) or all(word in haystack for word in words):
                    found[kind].append(app)
            yield
        found["running"].reverse()
        found["ended"].reverse()

    def page() -> Fields:
        shown = found.get(query.get("show", ""))
        shown = [*chain(*found.values())] if shown is None else shown
        last_page = max(0, len(shown) - 1) // _APPLICATIONS_PER_PAGE
        number = min(unsigned(query.get("page", "")) or 0, last_page)
        start = number * _APPLICATIONS_PER_PAGE
        return Lazy(
            now=clock.now(),
            counts={kind: len(apps) for kind, apps in found.items()},
            total=len(shown),
            page=number,
            pageSize=_APPLICATIONS_PER_PAGE,
            applications=_rows(partition, shown[start : start + _APPLICATIONS_PER_PAGE], query),
        )

    return After(search(), page)


def _rows(
    partition: PartitionReader, apps: list[ApplicationView], query: Mapping[str, str]
) -> Iterator[Fields | None]:
    size = partition.size()
    is_small = size.nodes <= _SMALL_NODES and size.asks <= _SMALL_ASKS
    reasons: dict[str, WaitingAsks] = {}
    for alike in partition.reasons([app.id for app in apps if app.waiting_asks]):
        if alike:
            reasons.setdefault(alike.application_id, alike)
        yield None
    for app in apps:
        row: Fields = {"id": app.id, "user": app.spec.user, "state": app.state, "queue": app.queue}
        if app.ended_at is not None:
            yield row | {"endedAt": app.ended_at, "rejection": shorten(app.rejection)}
            continue
        row |= {"used": amounts(app.allocated), "allocations": app.allocations, "waiting": app.waiting_asks}
        if app.waiting_asks:
            is_open = app.id[:_OPEN_ID_CHARACTERS] == query.get("open")
            answers = partition.explain(app.id) if is_small or is_open else []
            row |= {
                "since": app.waiting_since,
                "why": _why(reasons.get(app.id), answers),
                "explanations": [_explanation(answer) for answer in answers],
            }
        yield row


def _why(asks: WaitingAsks | None, answers: list[Explanation]) -> Fields | None:
    """A full answer may find a start where the list of reasons, which must be cheap, does not."""
    if asks is None:
        return None
    start = answers[0].estimated_start if answers else asks.estimated_start
    return {"reason": asks.reason.name, "message": shorten(asks.message), "start": start}


def _explanation(answer: Explanation) -> Fields:
    return {
        "summary": shorten(answer.summary),
        "count": answer.count,
        "resources": amounts(answer.resources),
        "causes": [
            {"reason": cause.reason.name, "message": shorten(cause.message), "remedy": shorten(cause.remedy)}
            for cause in answer.causes
        ],
        "place": answer.place_in_line,
        "line": answer.line_length,
        "start": answer.estimated_start,
        "basis": shorten(answer.estimate_basis),
    }
