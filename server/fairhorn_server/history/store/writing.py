"""Storing a batch so that nothing counts twice, whatever was replayed, sent again or taken over."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf, nextafter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from ..records import (
    REPLAY_SECONDS,
    Account,
    Application,
    Batch,
    Eviction,
    Outcome,
    Replay,
    Span,
    Superseded,
)
from . import bulk, schema, usage
from .progress import Progress, merged

_live, _registrations = schema.live_applications, schema.registrations
_CLOCKS_DIFFER_BY = 60.0  # at most, unless one was set wrong


def undo_a_fast_clock(connection: Connection, batch: Batch, now: float) -> None:
    """A predecessor that counted into the future would shut this registration out until that had come."""
    if batch.sequence == 1:
        is_ahead = _registrations.c.counted_until > now + _CLOCKS_DIFFER_BY
        connection.execute(
            update(_registrations).where(_registrations.c.rm == bulk.storable(batch.rm), is_ahead),
            {"registered_at": nextafter(batch.registered_at, -inf), "counted_until": batch.registered_at},
        )


class _LiveRow(Struct, gc=False):
    id: int
    registration: str
    progress: Progress


class BatchWriter:
    """The caller holds the resource manager's lock, in one transaction."""

    def __init__(self, connection: Connection, batch: Batch, expired_before: float) -> None:
        self._connection, self._batch, self._expired_before = connection, batch, expired_before
        self._rm = bulk.storable(batch.rm)
        known = connection.execute(select(_registrations).where(_registrations.c.rm == self._rm))
        self._earlier = {row.id: row for row in known}
        self._own = self._earlier.pop(batch.registration, None)
        # A resource manager's history begins when it first registers.
        last = max([row.counted_until for row in self._earlier.values()], default=batch.registered_at)
        self._counted_from: float = self._own.counted_from if self._own else last
        self._ended: list[Application] = []
        self._backdated: defaultdict[tuple[Account, float, float], dict[str, float]] = defaultdict(dict)

    def write(self) -> None:
        batch = self._batch
        if self._own and self._own.sequence >= batch.sequence:
            return
        registered_at = self._own.registered_at if self._own else batch.registered_at
        if any(row.registered_at > registered_at for row in self._earlier.values()):
            raise Superseded
        self._write_reports(self._write_evictions())
        if self._earlier and batch.until >= batch.registered_at + REPLAY_SECONDS:
            self._close_earlier_registrations()
        bulk.insert(self._connection, schema.applications, self._ended, shared={"rm": batch.rm})
        # A predecessor may have gone on counting for a while after this registration began.
        spans = [(span, self._counted_from) for span in batch.spans]
        for (account, start, end), amounts in self._backdated.items():
            seconds = {name: amount * (end - start) for name, amount in amounts.items() if amount}
            spans.append((Span(account, start, end, seconds), self._expired_before))
        usage.add(self._connection, batch.rm, spans)
        self._write_registration()

    def _write_registration(self) -> None:
        batch = self._batch
        values = {"sequence": batch.sequence, "counted_until": max(batch.until, self._counted_from)}
        if self._own:
            self._connection.execute(
                update(_registrations).where(_registrations.c.id == batch.registration), values
            )
        else:
            first = {"registered_at": batch.registered_at, "counted_from": self._counted_from}
            self._connection.execute(
                insert(_registrations).values(id=batch.registration, rm=self._rm, **first, **values)
            )

    def _write_evictions(self) -> Counter[int]:
        """Returns how many are new, by the number of their victim's report."""
        batch, table = self._batch, schema.evictions
        # If a registration ended before an eviction was carried out, the next may decide on it again.
        repeatable = {
            (each.partition, each.application, each.allocation_key): each
            for _, each in batch.evictions
            if each.placed_at < batch.registered_at
        }
        repeated: dict[int, int] = {}
        if repeatable:
            keys = self._among(table.c.allocation_key, [key for _, _, key in repeatable])
            query = select(table).where(table.c.rm == self._rm, keys)
            for old in bulk.fetch(self._connection, query, Eviction):
                new = repeatable.get((old.partition, old.application, old.allocation_key))
                if new and old.evicted_at > new.placed_at:
                    repeated[id(new)] = old.id
        if repeated:
            self._connection.execute(delete(table).where(self._among(table.c.id, list(repeated.values()))))
        bulk.insert(self._connection, table, [each for _, each in batch.evictions], shared={"rm": batch.rm})
        return Counter([number for number, each in batch.evictions if id(each) not in repeated])

    def _write_reports(self, evictions: Counter[int]) -> None:
        batch = self._batch
        self._write_rejections(
            [each.application for each in batch.reports if each.application.outcome is Outcome.REJECTED]
        )
        reports = [
            (schema.digest(batch.rm, each.application.partition, each.application.name), each)
            for each in batch.reports
            if each.application.outcome is not Outcome.REJECTED
        ]
        if not reports:
            return
        stored = bulk.fetch(
            self._connection,
            select(_live).where(self._among(_live.c.id, [key for key, _ in reports])),
            _LiveRow,
        )
        live = {row.id: row for row in stored}
        for key, report in reports:
            row, progress = live.pop(key, None), Progress(report, self._counted_from)
            if row and row.registration == batch.registration and row.progress.report.number == report.number:
                progress = replace(row.progress, report=report)
            elif (
                row
                and row.registration in self._earlier
                and row.progress.report.application.user == report.application.user
            ):
                progress.counted_until = self._earlier[row.registration].counted_until
                progress.earlier = row.progress.total(self._last_seen(row))
            elif row:
                self._ended.append(row.progress.final(self._last_seen(row)))
            progress.evictions += evictions.get(report.number, 0)
            if replays := batch.replays.get(report.number):
                self._backdate(progress, replays)
            if report.has_ended:
                self._ended.append(progress.final(report.at))
            else:
                live[key] = _LiveRow(key, batch.registration, progress)
        if stored:
            self._connection.execute(delete(_live).where(self._among(_live.c.id, [row.id for row in stored])))
        bulk.insert(self._connection, _live, list(live.values()))

    def _write_rejections(self, rejected: Sequence[Application]) -> None:
        """A replay brings the same rejection again, and only the first is kept."""
        if not rejected or self._batch.until >= self._batch.registered_at + REPLAY_SECONDS:
            self._ended += rejected
            return
        table = schema.applications
        names = self._among(table.c.name, [each.name for each in rejected])
        query = select(table).where(table.c.rm == self._rm, table.c.outcome == Outcome.REJECTED.value, names)
        known = {
            (each.partition, each.name, each.reason)
            for each in bulk.fetch(self._connection, query, Application)
        }
        for each in rejected:
            if (key := (each.partition, each.name, each.reason)) not in known:
                known.add(key)
                self._ended.append(each)

    def _backdate(self, progress: Progress, replays: Sequence[Replay]) -> None:
        """Count what replayed allocations did after the last stored count, and before they were reported."""
        application, counted_until = progress.report.application, progress.counted_until
        account = Account(application.partition, application.queue, application.user)
        more = []
        for replay in replays:
            last_seen = min(counted_until, self._batch.registered_at)
            start = max(replay.started_at, last_seen)
            is_new = not progress.earlier or replay.started_at > counted_until
            seconds = replay.count * max(0.0, replay.reported_at - start)
            more.append(replace(replay.tasks, count=replay.count * is_new, seconds=seconds, running=0))
            if (start := max(start, counted_until)) < replay.reported_at:
                amounts = self._backdated[account, start, replay.reported_at]
                for name, amount in replay.tasks.resources.items():
                    amounts[name] = amounts.get(name, 0) + amount * replay.count
        progress.backdated = merged([*progress.backdated, *more])

    def _close_earlier_registrations(self) -> None:
        """What has not been replayed by now ended while nobody was counting."""
        theirs = self._among(_live.c.registration, list(self._earlier))
        rows = bulk.fetch(self._connection, select(_live).where(theirs), _LiveRow)
        rows.sort(key=lambda row: row.progress.report.application.name)
        self._ended += [row.progress.final(self._last_seen(row)) for row in rows]
        self._connection.execute(delete(_live).where(theirs))
        self._connection.execute(
            delete(_registrations).where(self._among(_registrations.c.id, list(self._earlier)))
        )

    def _last_seen(self, row: _LiveRow) -> float:
        registration = self._earlier.get(row.registration)
        if registration and registration.counted_until >= row.progress.report.at:  # else its clock was fast
            return float(min(registration.counted_until, self._batch.registered_at))
        return row.progress.report.at

    def _among(self, column: Any, values: Sequence[object]) -> ColumnElement[bool]:
        rows = bulk.rows_of(self._connection, [column], [{column.name: value} for value in values])
        return column.in_(rows)  # type: ignore[no-any-return]
