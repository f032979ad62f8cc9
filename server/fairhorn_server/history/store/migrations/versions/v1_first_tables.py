"""The first tables. Like every released migration, this file never changes."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "1"
down_revision = None

_Json = JSON().with_variant(JSONB(), "postgresql")
_Serial = BigInteger().with_variant(Integer(), "sqlite")


def _required(kind: object, names: str) -> list[Column[object]]:
    return [Column(name, kind, nullable=False) for name in names.split()]  # type: ignore[arg-type]


def _key(name: str = "id") -> Column[int]:
    return Column(name, BigInteger, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "fairhorn_applications",
        Column("id", _Serial, primary_key=True),
        *_required(Text, "rm partition_name name queue user_name outcome reason"),
        *_required(Double, "submitted_at ended_at"),
        *_required(BigInteger, "gang evictions"),
        *_required(_Json, "user_groups resource_seconds tasks"),
        Column("started_at", Double),
        Column("pod", Text),
    )
    op.create_table(
        "fairhorn_evictions",
        Column("id", _Serial, primary_key=True),
        *_required(Text, "rm partition_name application queue user_name allocation_key node rule"),
        *_required(Text, "for_queue for_application for_user for_allocation_key for_pod"),
        *_required(Double, "placed_at evicted_at"),
        *_required(_Json, "resources"),
        Column("pod", Text),
    )
    for table, time, columns in (
        ("fairhorn_applications", "ended_at", {"name": "name", "pod": "pod"}),
        (
            "fairhorn_evictions",
            "evicted_at",
            {"application": "application", "key": "allocation_key", "pod": "pod"},
        ),
    ):
        op.create_index(f"{table}_by_time", table, [time, "id"])
        for name, column in columns.items():
            op.create_index(f"{table}_by_{name}", table, [column], postgresql_using="hash")
    op.create_table(
        "fairhorn_series",
        _key(),
        *_required(Text, "rm partition_name queue user_name resource"),
        *_required(BigInteger, "last_day"),
    )
    for table in ("fairhorn_hourly_usage", "fairhorn_daily_usage"):
        op.create_table(
            table, _key("start"), _key("series_id"), *_required(Double, "seconds"), sqlite_with_rowid=False
        )
    op.create_table(
        "fairhorn_registrations",
        Column("id", Text, primary_key=True),
        *_required(Text, "rm"),
        *_required(Double, "registered_at counted_from counted_until"),
        *_required(BigInteger, "sequence"),
    )
    op.create_table(
        "fairhorn_live_applications", _key(), *_required(Text, "registration"), *_required(_Json, "progress")
    )
