"""All that can be done with the database. Every method raises HistoryError while it cannot be used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Literal

from sqlalchemy import Connection, select

from ..records import HOUR, Application, Batch, Eviction, Filter, Usage
from . import listing, retention, schema, usage, versions
from .database import Database
from .writing import BatchWriter


class Store:
    def __init__(self, location: str, retention_seconds: float = inf) -> None:
        """No location means memory."""
        self._database = Database(location)
        self.name = self._database.name
        self._is_in_memory = not location
        self._retention = retention_seconds
        self._expired_at = -inf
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
        with self._database.writing(batch.rm) as connection:
            self._check_version(connection)
            BatchWriter(connection, batch, expired_before).write()
            if self._is_in_memory:
                retention.keep_newest(connection)
        if expired_before and batch.until >= self._expired_at + HOUR:
            with self._database.writing() as connection:
                is_done = retention.expire(connection, expired_before)
            self._expired_at = batch.until if is_done else -inf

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

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with self._database.reading() as connection:
            self._check_version(connection)
            yield connection

    def _check_version(self, connection: Connection) -> None:
        """A replica of a later release may have migrated the database since this one opened it."""
        if not self._is_in_memory:
            versions.is_current(self._database, connection)
