"""Finds the nodes or asks that satisfy a match by set arithmetic, without testing each."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cached_property
from operator import itemgetter
from typing import Generic, TypeVar

from fairhorn_contract.constraints import Alternative, Match, Test, int64

_Item = TypeVar("_Item")
_FEW = 32  # testing so few one by one is quicker than joining sets


class _Joined(Generic[_Item]):
    """What takes a pass over all values, worked out once for all the tests of one question."""

    def __init__(
        self, everything: Callable[[], Iterable[_Item]], by_key: Mapping[str, Mapping[str, set[_Item]]]
    ) -> None:
        self._everything, self._by_key = everything, by_key
        self._with_key: dict[str, set[_Item]] = {}
        self._by_number: dict[str, tuple[list[int], list[_Item]]] = {}

    @cached_property
    def everything(self) -> set[_Item]:
        return set(self._everything())

    def with_key(self, key: str) -> set[_Item]:
        if key not in self._with_key:
            self._with_key[key] = set[_Item]().union(*self._by_key[key].values())
        return self._with_key[key]

    def by_number(self, key: str) -> tuple[list[int], list[_Item]]:
        """The values that are numbers, rising, and the item that has each."""
        if key not in self._by_number:
            numbered = ((int64(text), items) for text, items in self._by_key.get(key, {}).items())
            pairs = [(number, item) for number, items in numbered if number is not None for item in items]
            pairs.sort(key=itemgetter(0))
            self._by_number[key] = [number for number, _ in pairs], [item for _, item in pairs]
        return self._by_number[key]


class FactIndex(Generic[_Item]):
    """Items by the value of each attribute or label. Sets have no fixed order, so sort before deciding."""

    def __init__(
        self, everything: Callable[[], Iterable[_Item]], facts_of: Callable[[_Item], Mapping[str, str]]
    ) -> None:
        self._everything, self._facts_of = everything, facts_of
        self._by_key: dict[str, dict[str, set[_Item]]] = {}

    def add(self, item: _Item) -> None:
        for key, value in self._facts_of(item).items():
            self._by_key.setdefault(key, {}).setdefault(value, set()).add(item)

    def remove(self, item: _Item) -> None:
        for key, value in self._facts_of(item).items():
            by_value = self._by_key[key]
            by_value[value].remove(item)
            if not by_value[value]:
                del by_value[value]
                if not by_value:
                    del self._by_key[key]

    def having(self, key: str, value: str) -> Set[_Item]:
        return self._by_key.get(key, {}).get(value, frozenset())

    def by_value(self, key: str) -> Mapping[str, Set[_Item]]:
        return self._by_key.get(key, {})

    def matching(self, matches: Iterable[Match]) -> set[_Item]:
        """Those that satisfy every match."""
        found: set[_Item] | None = None
        joined = _Joined(self._everything, self._by_key)
        for match in matches:
            found = set[_Item]().union(*(self._passing(tests, found, joined) for tests in match))
        return set(self._everything()) if found is None else found

    def _passing(self, tests: Alternative, among: Set[_Item] | None, joined: _Joined[_Item]) -> Set[_Item]:
        for test in sorted(tests, key=self._breadth):
            if among is not None and len(among) <= _FEW:
                among = {item for item in among if test.holds(self._facts_of(item))}
                continue
            sets = self._named_by(test, joined)
            if test.op in ("notIn", "absent"):
                if sets or among is None:
                    among = set(joined.everything if among is None else among).difference(*sets)
            else:
                named = sets[0] if len(sets) == 1 else set[_Item]().union(*sets)
                among = named if among is None else named & among
        return joined.everything if among is None else among

    def _breadth(self, test: Test) -> tuple[bool, bool, int]:
        """The narrowest test goes first."""
        size = sum(len(self.having(test.key, value)) for value in test.values) if test.op == "in" else 0
        return test.op in ("notIn", "absent"), test.op != "in", size

    def _named_by(self, test: Test, joined: _Joined[_Item]) -> list[set[_Item]]:
        by_value = self._by_key.get(test.key, {})
        if test.op in ("in", "notIn"):
            return [by_value[value] for value in test.values if value in by_value]
        if test.op in ("exists", "absent"):
            return [joined.with_key(test.key)] if by_value else []
        bound = int64(next(iter(test.values))) if len(test.values) == 1 else None
        if bound is None:
            return []
        numbers, items = joined.by_number(test.key)
        if test.op == "gt":
            return [set(items[bisect_right(numbers, bound) :])]
        return [set(items[: bisect_left(numbers, bound)])]
