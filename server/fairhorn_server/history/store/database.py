"""Connections and transactions, and all that differs in them between SQLite and PostgreSQL."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import BigInteger, Connection, Engine, StaticPool, create_engine, func, literal, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from ..records import HistoryError, Unusable
from .schema import digest

_BUSY_SECONDS = 5
# The URL may override these. Without them a server that vanished would hold the writer for hours.
_POSTGRESQL_DEFAULTS = {
    "application_name": "fairhorn",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# Set in each transaction, since a pooler may share the session. A paused leader must not keep its lock.
_POSTGRESQL_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '40s'"


class Database:
    def __init__(self, location: str) -> None:
        """No location means memory. Raises Unusable."""
        self.is_postgresql = location.startswith(("postgresql://", "postgres://"))
        self.name, self._engine = _postgresql(location) if self.is_postgresql else _sqlite(location)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Raises HistoryError for whatever may pass, which is all but a fault in the data."""
        try:
            with self._engine.begin() as connection:
                if self.is_postgresql:
                    connection.exec_driver_sql(_POSTGRESQL_TIMEOUTS)
                yield connection
        except (DataError, IntegrityError):
            raise
        except DBAPIError as error:
            if self.is_postgresql:
                self._engine.dispose()  # after its own failover, this connection may lead to a standby
            cause = f"{self.name}: {str(error.orig).strip().splitlines()[0]}"
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            is_wrong_file = code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY)
            raise (Unusable if is_wrong_file else HistoryError)(cause) from None

    @contextmanager
    def writing(self, *subject: str) -> Iterator[Connection]:
        """One transaction, during which no other process writes about this subject."""
        with self.reading() as connection:
            if self.is_postgresql:
                key = literal(digest("fairhorn", *subject), BigInteger)
                connection.execute(select(func.pg_advisory_xact_lock(key)))
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection


def _sqlite(location: str) -> tuple[str, Engine]:
    if re.search(r"://|\b(host|dbname)=", location):  # not quoted, as it may hold a password
        raise Unusable("give the path of a SQLite file, or a URL that starts with postgresql://")
    path = str(Path(location).expanduser().absolute()) if location else ":memory:"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA journal_mode = WAL")  # so that a backup does not hold up writes
        connection.execute("PRAGMA temp_store = MEMORY")  # a pod has little room in /tmp
        return connection

    return path, create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)


def _postgresql(url: str) -> tuple[str, Engine]:
    """libpq reads the URL itself, so that it means what it does to psql."""
    try:
        import psycopg
    except ImportError:
        raise Unusable("PostgreSQL needs its driver: install Fairhorn with the extra [postgresql]") from None
    try:
        settings = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:  # its text may quote the password
        raise Unusable(
            "that is not a valid PostgreSQL URL; percent-encode any of @ / % in a password"
        ) from None
    if "@" in f"{settings.get('host')}{settings.get('port')}{settings.get('dbname')}":
        raise Unusable("that PostgreSQL URL has a stray @; percent-encode any of @ / % in a password")
    conninfo = psycopg.conninfo.make_conninfo("", **(_POSTGRESQL_DEFAULTS | settings))

    def connect() -> psycopg.Connection:
        connection = psycopg.connect(conninfo, prepare_threshold=None)
        # In another, one name that it cannot spell would cost a whole batch.
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise Unusable(f"the database has the encoding {encoding}; create it with ENCODING 'UTF8'")
        return connection

    engine = create_engine(
        "postgresql+psycopg://",
        creator=connect,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    return f"postgresql://{settings.get('host', '')}/{settings.get('dbname', '')}", engine
