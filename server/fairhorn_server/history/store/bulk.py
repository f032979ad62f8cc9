"""Many rows in one statement, as one JSON value in each direction.

Row by row, the driver would give up Python's lock for each, and wait 5 ms to get it back from a busy
scheduler. This way the thread needs the lock a few times for a batch, and the database does the unpacking.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import json
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Select,
    Table,
    Text,
    cast,
    column,
    func,
    literal,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")

Insert = postgresql.Insert | sqlite.Insert
_ROWS_PER_STATEMENT = 10_000


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold the character zero."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def rows_of(connection: Connection, columns: Iterable[Column[Any]], rows: Sequence[object]) -> Select[Any]:
    """A query that gives `rows`, which are dicts or structs with the names of these columns."""
    encoded = json.encode(rows).decode()
    if "\\u0000" in encoded:  # as in `storable`, with escaped backslashes out of the way meanwhile
        encoded = encoded.replace("\\\\", "\0").replace("\\u0000", storable("\0")).replace("\0", "\\\\")
    text = literal(encoded, Text)
    if _is_sqlite(connection):
        each = func.json_each(text).table_valued("value")
        values = [func.json_extract(each.c.value, f"$.{one.name}").label(one.name) for one in columns]
        return select(*values).where(true())  # without a WHERE, SQLite takes ON CONFLICT for a join's
    typed = [column(one.name, one.type) for one in columns]
    records = func.json_to_recordset(cast(text, postgresql.JSON)).table_valued(*typed)
    return select(records.render_derived(with_types=True))


def insert(
    connection: Connection,
    table: Table,
    rows: Sequence[object],
    *,
    shared: Mapping[str, str] | None = None,
    on_conflict: Callable[[Insert], Insert] = lambda statement: statement,
) -> None:
    """`shared` has the columns that are the same in all rows."""
    shared = shared or {}
    own = [each for each in table.c if each.name not in shared and each is not table.autoincrement_column]
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        query = rows_of(connection, own, rows[start : start + _ROWS_PER_STATEMENT])
        query = query.add_columns(*[literal(storable(text), Text) for text in shared.values()])
        statement = sqlite.insert(table) if _is_sqlite(connection) else postgresql.insert(table)
        connection.execute(on_conflict(statement.from_select([*(each.name for each in own), *shared], query)))


def fetch(connection: Connection, query: Select[Any], kind: type[T]) -> list[T]:
    """The rows as structs, in no order."""
    found = query.subquery()
    pairs: list[ColumnElement[Any]] = []
    for each in found.c:
        is_text_of_json = _is_sqlite(connection) and isinstance(each.type, JSON)
        pairs += [literal_column(f"'{each.name}'"), func.json(each) if is_text_of_json else each]
    if _is_sqlite(connection):
        gathered = func.json_group_array(func.json_object(*pairs))
    else:
        gathered = func.json_agg(func.json_build_object(*pairs))
    text = connection.scalar(select(cast(gathered, Text)))
    return json.decode(text or "[]", type=list[kind], strict=False)  # type: ignore[valid-type]


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"
