"""The tables as this release has them. A change needs a new VERSION, and a migration that leads to it.

A name may have 1,024 characters, which is more than PostgreSQL lets into a B-tree. So keys are digests, and
names have hash indexes.
"""

from hashlib import blake2b

from msgspec import json
from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, MetaData, Table, Text
from sqlalchemy.dialects.postgresql import JSONB

VERSION = "1"
VERSION_TABLE = "fairhorn_version"

metadata = MetaData()
_Json = JSON().with_variant(JSONB(), "postgresql")
_Serial = BigInteger().with_variant(Integer(), "sqlite")  # SQLite numbers only an INTEGER key


def digest(*names: str) -> int:
    return int.from_bytes(blake2b(json.encode(names), digest_size=8).digest(), signed=True)


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _usage(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        Column("series_id", BigInteger, primary_key=True, autoincrement=False),
        Column("seconds", Double, nullable=False),
        sqlite_with_rowid=False,
    )


applications = Table(
    "fairhorn_applications",
    metadata,
    Column("id", _Serial, primary_key=True),
    *_texts("rm", "partition_name", "name", "queue", "user_name", "outcome", "reason"),
    Column("user_groups", _Json, nullable=False),
    Column("pod", Text),
    Column("submitted_at", Double, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double, nullable=False),
    Column("gang", BigInteger, nullable=False),
    Column("evictions", BigInteger, nullable=False),
    Column("resource_seconds", _Json, nullable=False),
    Column("tasks", _Json, nullable=False),
    Index("fairhorn_applications_by_time", "ended_at", "id"),
    Index("fairhorn_applications_by_name", "name", postgresql_using="hash"),
    Index("fairhorn_applications_by_pod", "pod", postgresql_using="hash"),
)

evictions = Table(
    "fairhorn_evictions",
    metadata,
    Column("id", _Serial, primary_key=True),
    *_texts("rm", "partition_name", "application", "queue", "user_name", "allocation_key", "node", "rule"),
    Column("pod", Text),
    Column("resources", _Json, nullable=False),
    Column("placed_at", Double, nullable=False),
    Column("evicted_at", Double, nullable=False),
    *_texts("for_queue", "for_application", "for_user", "for_allocation_key", "for_pod"),
    Index("fairhorn_evictions_by_time", "evicted_at", "id"),
    Index("fairhorn_evictions_by_application", "application", postgresql_using="hash"),
    Index("fairhorn_evictions_by_key", "allocation_key", postgresql_using="hash"),
    Index("fairhorn_evictions_by_pod", "pod", postgresql_using="hash"),
)

# One resource of one user in one queue.
series = Table(
    "fairhorn_series",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    *_texts("rm", "partition_name", "queue", "user_name", "resource"),
    Column("last_day", BigInteger, nullable=False),
)
hourly_usage = _usage("fairhorn_hourly_usage")
# The same use again, so that a month is 31 rows of a series and not 744.
daily_usage = _usage("fairhorn_daily_usage")

# All use from `counted_from` to `counted_until` is stored, by the batches up to `sequence`.
registrations = Table(
    "fairhorn_registrations",
    metadata,
    Column("id", Text, primary_key=True),
    *_texts("rm"),
    Column("registered_at", Double, nullable=False),
    Column("counted_from", Double, nullable=False),
    Column("counted_until", Double, nullable=False),
    Column("sequence", BigInteger, nullable=False),
)

live_applications = Table(
    "fairhorn_live_applications",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    *_texts("registration"),
    Column("progress", _Json, nullable=False),
)
