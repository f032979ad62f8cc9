"""JSON that is written a piece at a time, and the forms that values take in it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import floor
from typing import Any, NamedTuple, TypeVar

import msgspec

from ..translate.values import clamped, unrounded

T = TypeVar("T")
Fields = dict[str, Any]

encode = msgspec.json.Encoder().encode

_INLINE_ITEMS = 32


class Lazy(dict[str, Any]):
    """An object with iterators or other lazy objects among its values."""


class After(NamedTuple):
    """A value that can be made once some work is done, which yields wherever it may be interrupted."""

    work: Iterable[None]
    value: Callable[[], object]


def gathered(items: Iterable[T | None], value: Callable[[list[T]], object]) -> After:
    """A value that needs all the items of an iterator, which gives None wherever it may be interrupted."""
    found: list[T] = []

    def gather() -> Iterator[None]:
        for item in items:
            if item is not None:
                found.append(item)
            yield None

    return After(gather(), lambda: value(found))


def json_pieces(value: object, newline: bytes = b"") -> Iterator[bytes]:
    """An iterator is written as a list, without its Nones, which are places to pause.

    To indent, pass a line break.
    """
    inner = newline and newline + b"  "
    if isinstance(value, Lazy):
        yield b"{"
        for number, (name, member) in enumerate(value.items()):
            yield b"," * bool(number) + inner + encode(name) + (b": " if newline else b":")
            yield from json_pieces(member, inner)
        yield newline + b"}"
    elif isinstance(value, After):
        yield from (b"" for _ in value.work)
        yield from json_pieces(value.value(), newline)
    elif isinstance(value, Iterator):
        opening = b"["
        for item in value:
            if item is None:
                yield b""
                continue
            if type(item) is dict and not newline:
                yield opening + encode(item)
            else:
                yield opening + inner
                yield from json_pieces(item, inner)
            opening = b","
        yield b"[]" if opening == b"[" else newline + b"]"
    elif newline:
        yield msgspec.json.format(encode(value)).replace(b"\n", newline)
    else:
        yield encode(value)


def present(**fields: object) -> Fields:
    """Without those that are zero, false or empty."""
    return {name: value for name, value in fields.items() if value}


def with_lists(fields: Fields, **lists: tuple[int, Iterable[Fields]]) -> Fields:
    """Add the lists that are not empty, each given with its length. Long ones are left to be made lazily."""
    for name, (length, items) in lists.items():
        if length > _INLINE_ITEMS:
            fields = Lazy(fields, **{name: iter(items)})
        elif length:
            fields[name] = list(items)
    return fields


def amounts(resources: Mapping[str, int], *, zeros: bool = False) -> dict[str, int]:
    """In name order, as integers of 64 bits."""
    return clamped({name: amount for name, amount in sorted(resources.items()) if amount or zeros})


def exact_amounts(resources: Mapping[str, int]) -> dict[str, float]:
    """As `amounts`, but with the parts of devices."""
    return {**amounts(resources), **unrounded(resources)}


def spare_amounts(resources: Mapping[str, int]) -> dict[str, int]:
    """As `amounts` with zeros, for what is left: a part of a device is rounded down."""
    return amounts({name: floor(amount) for name, amount in resources.items()}, zeros=True)


def percentages(used: Mapping[str, int], size: Mapping[str, int]) -> dict[str, int]:
    """For the types that are in use and have a size. Any use of a size of zero counts as full."""
    shares = {
        name: amount * 100 // size[name] if size[name] else 100
        for name, amount in used.items()
        if amount and name in size
    }
    return amounts(shares, zeros=True)


def nanoseconds(seconds: float) -> int:
    return int(seconds * 1e6) * 1000
