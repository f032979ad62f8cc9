"""Deleting what is too old, or too much for memory."""

from sqlalchemy import Connection, delete, select, tuple_

from ... import limits
from . import schema
from .bulk import storable

_ROWS_AT_ONCE = 50_000  # of each table, so that a shortened retention does not hold up the next batch
_TIMES = (
    schema.applications.c.ended_at,
    schema.evictions.c.evicted_at,
    schema.hourly_usage.c.start,
    schema.daily_usage.c.start,
)


def expire(connection: Connection, rm: str, day: int) -> bool:
    """By whole days, so that hours and days agree. Returns whether all is done.

    Other clusters may share the database, each with a retention of its own.
    """
    rm, series, is_done = storable(rm), schema.series, True
    own_series = select(series.c.id).where(series.c.rm == rm)
    for time in _TIMES:
        table, key = time.table, time.table.primary_key.columns
        # Adding zero keeps SQLite from looking up each series in each hour.
        is_own = table.c.rm == rm if "rm" in table.c else (table.c.series_id + 0).in_(own_series)
        oldest = select(*key).where(time < day, is_own).order_by(time).limit(_ROWS_AT_ONCE)
        is_done &= connection.execute(delete(table).where(tuple_(*key).in_(oldest))).rowcount < _ROWS_AT_ONCE
    if is_done:
        connection.execute(delete(series).where(series.c.rm == rm, series.c.last_day < day))
    registrations, live = schema.registrations, schema.live_applications
    # The registration's own row stays, since it may only be idle.
    gone = select(registrations.c.id).where(registrations.c.rm == rm, registrations.c.counted_until < day)
    connection.execute(delete(live).where(live.c.registration.in_(gone)))
    return is_done


def keep_newest(connection: Connection) -> None:
    for time in _TIMES:
        most = limits.MEMORY_USAGE_ROWS if time.name == "start" else limits.MEMORY_HISTORY_ROWS
        last = select(time).order_by(time.desc()).offset(most).limit(1).scalar_subquery()
        key = time.table.primary_key.columns
        if time.name == "start":
            connection.execute(delete(time.table).where(time <= last))  # an hour is whole or gone
        else:
            extra = select(*key).order_by(time.desc(), *[each.desc() for each in key]).offset(most)
            connection.execute(delete(time.table).where(tuple_(*key).in_(extra)))
    first_day = select(schema.daily_usage.c.start).order_by(schema.daily_usage.c.start).limit(1)
    connection.execute(delete(schema.series).where(schema.series.c.last_day < first_day.scalar_subquery()))
