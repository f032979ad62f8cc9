"""Use by the hour and by the day: adding to it, and adding it up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil

from msgspec.structs import replace
from sqlalchemy import Connection, Table, func, literal_column, select, union_all

from ..records import DAY, HOUR, Account, Filter, Span, Usage
from . import bulk, schema
from .listing import narrowed

_ROWS_AT_ONCE = 50_000  # Decoding and sorting them holds Python's lock, for which the scheduler waits.


def add(connection: Connection, rm: str, spans: Iterable[tuple[Span, float]]) -> None:
    """Each span comes with a time before which it does not count."""
    hours: defaultdict[tuple[int, int], float] = defaultdict(float)
    ids: dict[tuple[Account, str], int] = {}
    for span, earliest in spans:
        start = max(span.start, earliest)
        for hour in range(int(start // HOUR) * HOUR, ceil(span.end), HOUR) if start < span.end else ():
            share = (min(span.end, hour + HOUR) - max(start, hour)) / (span.end - span.start)
            for resource, seconds in span.resource_seconds.items():
                key = span.account, resource
                series_id = ids.get(key) or ids.setdefault(key, schema.digest(rm, *span.account, resource))
                hours[hour, series_id] += seconds * share
    if not hours:
        return
    days: defaultdict[tuple[int, int], float] = defaultdict(float)
    for (hour, series_id), seconds in hours.items():
        days[hour // DAY * DAY, series_id] += seconds
    _add_series(connection, rm, ids, {series_id: day for day, series_id in sorted(days)})
    _add_seconds(connection, schema.hourly_usage, hours)
    _add_seconds(connection, schema.daily_usage, days)


def _add_series(
    connection: Connection, rm: str, ids: dict[tuple[Account, str], int], last_days: dict[int, int]
) -> None:
    rows = [
        {
            "id": series_id,
            "partition_name": account.partition,
            "queue": account.queue,
            "user_name": account.user,
            "resource": resource,
            "last_day": last_days[series_id],
        }
        for (account, resource), series_id in ids.items()
    ]
    bulk.insert(
        connection,
        schema.series,
        rows,
        shared={"rm": rm},
        on_conflict=lambda new: new.on_conflict_do_update(
            index_elements=["id"],
            set_={"last_day": new.excluded.last_day},
            where=schema.series.c.last_day < new.excluded.last_day,
        ),
    )


def _add_seconds(connection: Connection, table: Table, seconds: dict[tuple[int, int], float]) -> None:
    bulk.insert(
        connection,
        table,
        [{"start": start, "series_id": series_id, "seconds": n} for (start, series_id), n in seconds.items()],
        on_conflict=lambda new: new.on_conflict_do_update(
            index_elements=["start", "series_id"], set_={"seconds": table.c.seconds + new.excluded.seconds}
        ),
    )


def end_of_part(connection: Connection, wanted: Filter, step: int) -> float:
    if not step:
        return wanted.until
    start = (schema.hourly_usage if step == HOUR else schema.daily_usage).c.start
    rows = select(start).where(start >= int(wanted.since // step) * step, start < ceil(wanted.until))
    last = connection.scalar(rows.order_by(start).offset(_ROWS_AT_ONCE).limit(1))
    return wanted.until if last is None else min(wanted.until, last + step)


def total(connection: Connection, wanted: Filter, by: Sequence[str], step: int, resource: str) -> list[Usage]:
    found: list[Usage] = []
    while (end := end_of_part(connection, wanted, step)) < wanted.until:
        found += _part(connection, replace(wanted, until=end), by, step, resource)
        wanted = replace(wanted, since=end)
    return found + _part(connection, wanted, by, step, resource)


def _part(connection: Connection, wanted: Filter, by: Sequence[str], step: int, resource: str) -> list[Usage]:
    since, until = int(wanted.since // HOUR) * HOUR, ceil(wanted.until / HOUR) * HOUR
    first_day, last_day = ceil(since / DAY) * DAY, until // DAY * DAY
    if step == HOUR or first_day >= last_day:
        first_day = last_day = until
    series = narrowed(select(schema.series), schema.series, wanted)
    if resource:
        series = series.where(schema.series.c.resource == bulk.storable(resource))
    chosen = series.subquery()
    parts = []
    for table, start, end in (
        (schema.hourly_usage, since, first_day),
        (schema.daily_usage, first_day, last_day),
        (schema.hourly_usage, last_day, until),
    ):
        times = [table.c.start - table.c.start % literal_column(str(int(step)))] if step else []
        parts.append(
            select(table.c.series_id, func.sum(table.c.seconds).label("seconds"))
            .add_columns(*[each.label("start") for each in times])
            .where(table.c.start >= start, table.c.start < end)
            .group_by(table.c.series_id, *times)
        )
    sums = union_all(*parts).subquery()
    columns = {"queue": chosen.c.queue, "user": chosen.c.user_name}
    groups = [chosen.c.resource, *[columns[name] for name in by], *([sums.c.start] if step else [])]
    query = (
        select(*groups, func.sum(sums.c.seconds).label("seconds"))
        .join_from(sums, chosen, sums.c.series_id == chosen.c.id)
        .group_by(*groups)
    )
    found = bulk.fetch(connection, query, Usage)
    return sorted(found, key=lambda each: (each.start, each.queue.split("."), each.user, each.resource))
