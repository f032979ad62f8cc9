"""CSV as people and spreadsheets write it."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

from fairhorn_contract.text import quote

from .source import InputError, Source

_Value = TypeVar("_Value")
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+[ A-Za-z]*")
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}[ A-Za-z]*")


@dataclass(frozen=True, eq=False)
class Layout:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    is_extra: Callable[[str], bool] = lambda _title: False

    def column(self, title: str) -> str:
        title = title.strip()
        if self.is_extra(title):
            return title
        name = re.sub(r"[\s_-]+", "_", title.lower())
        return self.aliases.get(name, name)

    def knows(self, column: str) -> bool:
        return column in self.required or column in self.optional or self.is_extra(column)


@dataclass(frozen=True)
class Row:
    table: "Table"
    line: int
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        if not text and column in self.table.layout.required:
            raise self.error(f"{column} is empty")
        return text

    def value(self, column: str, parse: Callable[[str], _Value], default: _Value) -> _Value:
        """`default` is for an optional column that is missing or empty."""
        text = self.text(column)
        try:
            return parse(self._with_decimal_point(text)) if text else default
        except ValueError as error:
            raise self.error(f"{column}: {error}") from None

    def error(self, cause: str) -> InputError:
        return self.table.source.error(self.line, cause)

    def _with_decimal_point(self, text: str) -> str:
        # Spreadsheets leave the comma as the delimiter unless it is their decimal mark.
        if (self.table.delimiter == ";" or "," in text) and _THOUSANDS_OR_FRACTION.fullmatch(text):
            raise ValueError(
                f"{quote(text)} may be thousands or a fraction; drop the mark, or add a 0 to the fraction"
            )
        return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


@dataclass(frozen=True)
class Table:
    source: Source
    layout: Layout
    delimiter: str
    header_line: int
    columns: tuple[str, ...]

    def rows(self) -> Iterator[Row]:
        for line, cells in self._records():
            if not any(cells) or self._repeats_header(cells):
                continue
            if len(cells) < len(self.columns) or any(cells[len(self.columns) :]):
                raise self.source.error(
                    line, f"it has {len(cells)} fields, and the header has {len(self.columns)}"
                )
            if _TOTAL.fullmatch(cells[0]):
                raise self.source.error(line, "it looks like a row of totals; delete it, or change its name")
            yield Row(self, line, dict(zip(self.columns, cells, strict=False)))

    def _repeats_header(self, cells: list[str]) -> bool:
        """As where two files were joined."""
        return (
            self.layout.column(cells[0]) == self.columns[0] and _columns(self.layout, cells) == self.columns
        )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        first_line = 0  # of the record being read, which a quoted line break makes longer than a line

        def lines() -> Iterator[str]:
            nonlocal first_line
            for number, text in islice(enumerate(self.source.lines, 1), self.header_line, None):
                if first_line or not _is_comment(text):
                    first_line = first_line or number
                    yield text
                elif re.match(r"#\w", text) and text.count(self.delimiter) >= len(self.columns) - 1 > 0:
                    self.source.warn(number, "skipped as a comment; if the # is part of a name, quote it")

        try:
            for cells in csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True):
                yield first_line, [cell.strip() for cell in cells]
                first_line = 0
        except csv.Error as error:
            raise self.source.error(first_line, f"it is not valid CSV; check its quotes ({error})") from None


def read_table(source: Source, *layouts: Layout) -> Table:
    """Finds the header, and with it the delimiter and the layout. The first layout is the usual one."""
    filled = ((n, text) for n, text in enumerate(source.lines, 1) if text.strip() and not _is_comment(text))
    candidates = [
        Table(source, layout, delimiter, number, _columns(layout, _split(text, delimiter)))
        for number, text in islice(filled, _MOST_TITLE_LINES)
        for layout in layouts
        for delimiter in _DELIMITERS
    ]
    if not candidates:
        raise source.error(0, "it is empty")
    table = max(candidates, key=_likeness)
    if missing := [name for name in table.layout.required if name not in table.columns]:
        raise source.error(table.header_line, f"the header row lacks these columns: {', '.join(missing)}")
    for place, column in enumerate(table.columns):
        if not table.layout.knows(column):
            close = get_close_matches(column[:100], [*table.layout.optional, *table.layout.aliases], n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            source.warn(table.header_line, f"column {place + 1}, {quote(column)}, is ignored{hint}")
        elif table.columns.index(column) < place:
            raise source.error(table.header_line, f"two columns mean {quote(column)}")
    return table


def _likeness(table: Table) -> tuple[bool, int]:
    return set(table.layout.required) <= set(table.columns), sum(map(table.layout.knows, table.columns))


def _is_comment(text: str) -> bool:
    return text.lstrip(" ").startswith("#")


def _split(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _columns(layout: Layout, titles: list[str]) -> tuple[str, ...]:
    columns = [layout.column(title) for title in titles]
    while columns and not columns[-1]:
        columns.pop()
    return tuple(columns)
