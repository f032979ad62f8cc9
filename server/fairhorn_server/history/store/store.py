"""All that can be done with the database. Every method raises HistoryError while it cannot be used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Literal

from sqlalchemy import Connection, select

from ...driver import clock
from ..records import DAY, Application, Batch, Eviction, Filter, Usage
from . import listing, retention, schema, usage, versions
from .database import Database
from .writing import BatchWriter, undo_a_fast_clock


class Store:
    def __init__(self, location: str, retention_seconds: float = inf) -> None:
        """No location means memory."""
        self._database = Database(location)
        self.name = self._database.name
        self._is_in_memory = not location
        self._retention = retention_seconds
        self._expired_before: dict[str, int] = {}  # by resource manager
        self._has_failed = False
        try:
            if self._is_in_memory:
                with self._database.writing() as connection:
                    schema.metadata.create_all(connection)
            else:
                versions.migrate(self._database)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def write(self, batch: Batch) -> None:
        """Harmless to repeat. Raises Superseded."""
        expired_before = max(0.0, batch.until - self._retention)
        if self._has_failed and not self._is_in_memory:
            versions.migrate(self._database)  # it may have been made anew, or restored
        self._has_failed = True
        try:
            with self._database.writing(batch.rm) as connection:
                self._check_version(connection)
                undo_a_fast_clock(connection, batch, clock.now())
                BatchWriter(connection, batch, expired_before).write()
                if self._is_in_memory:
                    retention.keep_newest(connection)
            self._has_failed = False
        finally:
            # Also after a failure, so that a shorter retention can make room in a full database.
            self._expire(batch.rm, int(expired_before // DAY) * DAY)

    def resource_managers(self) -> list[str]:
        with self._reading() as connection:
            return list(connection.scalars(select(schema.registrations.c.rm).distinct()))

    def applications(
        self, wanted: Filter, most: int, after: int = 0, *, newest_first: bool = False
    ) -> list[Application]:
        """By the time that they ended. `after` is the `id` of the last on the page before."""
        with self._reading() as connection:
            return listing.page(connection, listing.APPLICATIONS, wanted, most, after, newest_first)

    def evictions(
        self, wanted: Filter, most: int, after: int = 0, *, newest_first: bool = False
    ) -> list[Eviction]:
        with self._reading() as connection:
            return listing.page(connection, listing.EVICTIONS, wanted, most, after, newest_first)

    def usage(
        self, wanted: Filter, by: Sequence[Literal["queue", "user"]] = (), step: int = 0, resource: str = ""
    ) -> list[Usage]:
        """In all hours that the filter's times touch. A `step` of HOUR or DAY gives each on its own.

        A queue's rows hold what ran in it, and not what ran below it.
        """
        with self._reading() as connection:
            return usage.total(connection, wanted, by, step, resource)

    def end_of_part(self, wanted: Filter, step: int) -> float:
        """Up to when use by this `step` can be given at once."""
        with self._reading() as connection:
            return usage.end_of_part(connection, wanted, step)

    def _expire(self, rm: str, day: int) -> None:
        if day > self._expired_before.get(rm, 0):
            with self._database.writing(rm) as connection:
                self._check_version(connection)
                is_done = retention.expire(connection, rm, day)
            self._expired_before[rm] = day if is_done else 0

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with self._database.reading() as connection:
            self._check_version(connection)
            yield connection

    def _check_version(self, connection: Connection) -> None:
        """A replica of a later release may have migrated the database since this one opened it."""
        if not self._is_in_memory:
            versions.is_current(self._database, connection)
