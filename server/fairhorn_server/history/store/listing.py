"""Pages of ended applications and of evictions."""

from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Connection, Select, Table, func, or_, select, tuple_

from ..records import Application, Eviction, Filter
from . import bulk, schema

T = TypeVar("T", Application, Eviction)


class Listing(NamedTuple, Generic[T]):
    kind: type[T]
    table: Table
    time: str
    names: tuple[str, ...]


APPLICATIONS = Listing(Application, schema.applications, "ended_at", ("name", "pod"))
EVICTIONS = Listing(Eviction, schema.evictions, "evicted_at", ("application", "pod", "allocation_key"))


def page(
    connection: Connection, listing: Listing[T], wanted: Filter, most: int, after: int, newest_first: bool
) -> list[T]:
    table = listing.table
    time = table.c[listing.time]
    query = narrowed(select(table), table, wanted)
    since, until = wanted.since, wanted.until
    if wanted.name:
        query = query.where(or_(*[table.c[each] == bulk.storable(wanted.name) for each in listing.names]))
    # A row that has expired since the last page was older than all that are left.
    if after and (last := connection.scalar(select(time).where(table.c.id == after))) is not None:
        place, last_place = tuple_(time, table.c.id), tuple_(last, after)
        query = query.where(place < last_place if newest_first else place > last_place)
        since = since if newest_first else max(since, last)
    elif after and newest_first:
        return []
    # Adding zero keeps the database from walking the index of times in search of a rare name.
    time_or_sum = time + 0 if wanted.name else time
    order = (time_or_sum.desc(), table.c.id.desc()) if newest_first else (time_or_sum, table.c.id)
    query = query.where(time_or_sum >= since, time_or_sum < until).order_by(*order).limit(most)
    found = bulk.fetch(connection, query, listing.kind)
    return sorted(found, key=attrgetter(listing.time, "id"), reverse=newest_first)


def narrowed(query: Select[Any], table: Table, wanted: Filter) -> Select[Any]:
    columns = table.c
    for column, text in ((columns.partition_name, wanted.partition), (columns.user_name, wanted.user)):
        if text:
            query = query.where(column == bulk.storable(text))
    if wanted.queue:
        prefix = bulk.storable(wanted.queue) + "."
        query = query.where(func.substr(columns.queue + ".", 1, len(prefix)) == prefix)
    return query.where(columns.rm == bulk.storable(wanted.rm))
