"""Applications, as the page shows them. These forms are private to it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from fairhorn_scheduler import ApplicationView, Explanation, PartitionReader, WaitingAsks

from ...driver import clock
from ...translate.values import shorten
from ..encoding import After, Fields, Lazy, exact_amounts, gathered
from ..records.options import unsigned
from .cluster import KEY_CHARACTERS, name_of

_PER_PAGE = 20
# An explanation takes time in proportion to these, so past them only the row that is open gets one.
_SMALL_NODES, _SMALL_ASKS = 200, 1000
_LISTED_NODES = 60
_NAMES_PER_NODE = 4


def applications(partition: PartitionReader, query: Mapping[str, str]) -> After:
    listing = _Listing(partition, query)
    return After(listing.search(), listing.page)


class _Listing:
    """Exact matches; those that wait, oldest first; then other live ones and ended ones, newest first."""

    def __init__(self, partition: PartitionReader, query: Mapping[str, str]) -> None:
        self._partition = partition
        self._query = query
        self._text = query.get("search", "").strip()
        self._named: set[str | None] = set()  # live ones with a pod, key or node that is called so
        self._found: dict[str, list[ApplicationView]] = {"waiting": [], "running": [], "ended": []}
        self._open: ApplicationView | None = None

    def search(self) -> Iterator[None]:
        partition, below, words = self._partition, self._query.get("queue", ""), self._text.lower().split()
        for app_id in partition.applications_at(self._text) if self._text else ():
            self._named.add(app_id)
            yield
        live = filter(None, map(partition.application, partition.application_ids()))
        for app in chain(partition.ended_applications(), live):
            if self._is_open(app):
                self._open = app  # of several with one ID the last, which is the live or the latest one
            if not below or f"{app.queue}.".startswith(f"{below}."):
                haystack = f"{app.id} {app.spec.user} {app.queue}".lower() if words else ""
                if all(word in haystack for word in words) or self._is_exact(app):
                    self._found[
                        "ended" if app.ended_at else "waiting" if app.waiting_asks else "running"
                    ].append(app)
            yield
        self._found["running"].reverse()
        self._found["ended"].reverse()

    def page(self) -> Fields:
        shown = self._found.get(self._query.get("show", ""))
        shown = [*chain(*self._found.values())] if shown is None else shown
        if self._text:
            shown.sort(key=lambda app: not self._is_exact(app))
        # The open row is followed from page to page, and shown even once the filters would leave it out.
        place = next((place for place, app in enumerate(shown) if app is self._open), None)
        number = (unsigned(self._query.get("page", "")) or 0) if place is None else place // _PER_PAGE
        number = min(number, max(0, len(shown) - 1) // _PER_PAGE)
        apps = shown[number * _PER_PAGE : (number + 1) * _PER_PAGE]
        if self._open and place is None:
            apps.insert(0, self._open)
        return Lazy(
            now=clock.now(),
            counts={kind: len(found) for kind, found in self._found.items()},
            total=len(shown),
            page=number,
            pageSize=_PER_PAGE,
            gone="" if self._open else self._query.get("open", ""),
            applications=self._rows(apps),
        )

    def _is_exact(self, app: ApplicationView) -> bool:
        return app.id == self._text or (not app.ended_at and app.id in self._named)

    def _is_open(self, app: ApplicationView) -> bool:
        return app.id[:KEY_CHARACTERS] == self._query.get("open") and self._query.get("ended", "") in (
            "",
            _ending(app),
        )

    def _rows(self, apps: list[ApplicationView]) -> Iterator[Fields | None]:
        partition, size = self._partition, self._partition.size()
        is_small = size.nodes <= _SMALL_NODES and size.asks <= _SMALL_ASKS
        reasons: dict[str, WaitingAsks] = {}
        for alike in partition.reasons([app.id for app in apps if app.waiting_asks]):
            if alike:
                reasons.setdefault(alike.application_id, alike)
            yield None
        for app in apps:
            is_open = app is self._open
            row = Lazy(
                id=app.id,
                user=app.spec.user,
                state=app.state,
                queue=app.queue,
                ended=_ending(app),
                open=is_open,
            )
            if app.ended_at:
                row.update(
                    endedAt=app.ended_at, rejection=shorten(app.rejection), peak=exact_amounts(app.peak)
                )
                yield row
                continue
            row.update(
                used=exact_amounts(app.allocated), allocations=app.allocations, waiting=app.waiting_asks
            )
            row["pod"] = shorten(app.first_pod)
            row.update(held=app.override.held, priority=app.override.priority, moved=bool(app.override.queue))
            if app.waiting_asks:
                answers = []
                for answer in partition.explain(app.id) if is_small or is_open else ():
                    answers += [answer] if answer else []
                    yield None
                row.update(
                    since=app.waiting_since,
                    why=_why(reasons.get(app.id), answers),
                    explanations=[_explanation(answer) for answer in answers],
                )
            if is_open:
                row["where"] = _where(partition, app.id)
            yield row


def _ending(app: ApplicationView) -> str:
    """Tells apart the ended applications that had one ID."""
    return f"{app.ended_at:.6f}" if app.ended_at else ""


def _where(partition: PartitionReader, application_id: str) -> After:
    def by_node(placed: list[tuple[str, str]]) -> Fields:
        names = defaultdict(list)
        for node_id, name in placed:
            names[node_id].append(name)
        listed = [
            {
                "id": node_id,
                "allocations": len(names[node_id]),
                "names": sorted(names[node_id])[:_NAMES_PER_NODE],
            }
            for node_id in sorted(names)[:_LISTED_NODES]
        ]
        return {"total": len(names), "nodes": listed}

    return gathered(((ask.node_id, name_of(ask)) for ask in partition.allocations(application_id)), by_node)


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
        "pod": shorten(answer.pod),
        "resources": exact_amounts(answer.resources),
        "causes": [
            {"reason": cause.reason.name, "message": shorten(cause.message), "remedy": shorten(cause.remedy)}
            for cause in answer.causes
        ],
        "place": answer.place_in_line,
        "line": answer.line_length,
        "start": answer.estimated_start,
        "basis": shorten(answer.estimate_basis),
    }
