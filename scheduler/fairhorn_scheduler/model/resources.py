"""Exact integer arithmetic on resources."""

from collections.abc import Hashable, Iterable, Mapping
from sys import intern, maxsize
from typing import TypeVar

Resources = dict[str, int]
# Pairs in name order with no zeros: hashable, and quicker to walk than a dict.
Amounts = tuple[tuple[str, int], ...]
_Key = TypeVar("_Key", bound=Hashable)


def amounts_of(resources: Mapping[str, int]) -> Amounts:
    """Names are interned here, so that every book finds them by identity."""
    return tuple(sorted([(intern(name), amount) for name, amount in resources.items() if amount]))


def add(book: Resources, amounts: Iterable[tuple[str, int]], times: int = 1) -> None:
    for name, amount in amounts:
        book[name] = book.get(name, 0) + amount * times


def total_of(parts: Iterable[Amounts]) -> Resources:
    total: Resources = {}
    for amounts in parts:
        add(total, amounts)
    return total


def covers(room: Mapping[str, int], amounts: Amounts) -> bool:
    """Whether `amounts` fit in room, where a missing type is zero."""
    for name, amount in amounts:  # noqa: SIM110 - all() is three times slower here
        if room.get(name, 0) < amount:
            return False
    return True


def shortfall(room: Mapping[str, int], amounts: Iterable[tuple[str, int]]) -> Resources:
    return {name: lack for name, amount in amounts if (lack := amount - room.get(name, 0)) > 0}


def excess(headroom: Mapping[str, int], amounts: Iterable[tuple[str, int]]) -> Resources:
    """By how much `amounts` pass a headroom, where a missing type is unlimited."""
    return {name: amount - headroom[name] for name, amount in amounts if headroom.get(name, amount) < amount}


def without_zeros(book: Mapping[str, int]) -> Resources:
    return dict(amounts_of(book))


def count(counts: dict[_Key, int], key: _Key, step: int) -> int:
    """Change a count that is dropped at zero, and return it."""
    value = counts[key] = counts.get(key, 0) + step
    if not value:
        del counts[key]
    return value


class Room(Resources):
    """What a node has left for some work. An amount below zero is overcommitted or held."""

    __slots__ = ()

    def fits(self, amounts: Amounts) -> bool:
        return covers(self, amounts)

    def count(self, amounts: Amounts) -> int:
        """How many asks of this size fit."""
        return max(0, min([self.get(name, 0) // amount for name, amount in amounts]))

    def lack(self, amounts: Amounts) -> Resources:
        return shortfall(self, amounts)

    def take(self, amounts: Iterable[tuple[str, int]]) -> None:
        add(self, amounts, -1)

    def give(self, amounts: Iterable[tuple[str, int]]) -> None:
        add(self, amounts)


class UnlimitedRoom(Room):
    __slots__ = ()

    def fits(self, amounts: Amounts) -> bool:
        return True

    def count(self, amounts: Amounts) -> int:
        return maxsize

    def lack(self, amounts: Amounts) -> Resources:
        return {}
