"""Exact arithmetic on resources."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Mapping
from sys import intern, maxsize
from typing import TypeVar

from fairhorn_contract.devices import Grant, split_model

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


def without_models(amounts: Iterable[tuple[str, int]]) -> Resources:
    """Where the node tells the model, naming it would read as twice the GPUs."""
    return {name: amount for name, amount in amounts if not split_model(name)[1]}


def count(counts: dict[_Key, int], key: _Key, step: int) -> int:
    """Change a count that is dropped at zero, and return it."""
    value = counts[key] = counts.get(key, 0) + step
    if not value:
        del counts[key]
    return value


class Piece(str):
    """A kind of room that is one device of a node, or one capacity of it. No limit or share counts it.

    A room holds minus what is used of a piece, and leaves out those that nobody uses.
    """

    __slots__ = ("grants", "label", "opens", "resources", "size")

    size: int
    resources: tuple[str, ...]  # under which its users are charged
    opens: Amounts  # what its first user also takes, and its last gives back
    label: str  # the counted device or the shared claim
    grants: tuple[Grant, ...]  # of a shared claim

    @staticmethod
    def of(
        key: tuple[str, ...], size: int, resources: tuple[str, ...] = (), opens: Amounts = (), label: str = ""
    ) -> Piece:
        piece = Piece(repr((*key, size)))
        piece.size, piece.resources, piece.opens, piece.label, piece.grants = (
            size,
            resources,
            opens,
            label,
            (),
        )
        return piece


def without_pieces(book: Mapping[str, int]) -> Resources:
    return {name: amount for name, amount in book.items() if type(name) is not Piece}


def shift(room: Resources, amounts: Iterable[tuple[str, int]], step: int) -> None:
    """Take amounts from a node's room (-1) or give them back (1). Unlike `add`, it knows of pieces."""
    for name, amount in amounts:
        before = room.get(name, 0)
        after = room[name] = before + amount * step
        if type(name) is Piece:
            if not after:
                del room[name]
            if name.opens and (before < 0) != (after < 0):
                shift(room, name.opens, -1 if after < 0 else 1)


def relieves(amounts: Amounts, lack: Container[str]) -> bool:
    """Whether freeing these amounts would help with a lack."""
    return any(name in lack or (type(name) is Piece and relieves(name.opens, lack)) for name, _ in amounts)


class Room(Resources):
    """What a node has left for some work. An amount below zero is overcommitted or held."""

    __slots__ = ()

    def fits(self, amounts: Amounts) -> bool:
        return covers(self, amounts) or (_has_pieces(amounts) and not self.lack(amounts))

    def count(self, amounts: Amounts) -> int:
        """How many asks of this size fit, their devices aside."""
        return max(0, min([self.get(name, 0) // amount for name, amount in amounts], default=maxsize))

    def left(self, name: str) -> int:
        return self.get(name, 0) + (name.size if type(name) is Piece else 0)

    def lack(self, amounts: Amounts) -> Resources:
        if not _has_pieces(amounts):
            return shortfall(self, amounts)
        after = Room(self)
        after.take(amounts)
        opened = [item for name, _ in amounts if type(name) is Piece for item in name.opens]
        return {name: -left for name, _ in (*amounts, *opened) if (left := after.left(name)) < 0}

    def take(self, amounts: Iterable[tuple[str, int]]) -> None:
        shift(self, amounts, -1)

    def give(self, amounts: Iterable[tuple[str, int]]) -> None:
        shift(self, amounts, 1)

    def take_what_is_there(self, amounts: Iterable[tuple[str, int]]) -> None:
        for name, amount in amounts:
            is_shut = type(name) is Piece and name not in self and not self.fits(name.opens)
            self.take([(name, 0 if is_shut else min(amount, max(0, self.left(name))))])


def _has_pieces(amounts: Amounts) -> bool:
    for name, _ in amounts:  # noqa: SIM110 - any() is slower
        if type(name) is Piece:
            return True
    return False


class UnlimitedRoom(Room):
    __slots__ = ()

    def fits(self, amounts: Amounts) -> bool:
        return True

    def count(self, amounts: Amounts) -> int:
        return maxsize

    def lack(self, amounts: Amounts) -> Resources:
        return {}
