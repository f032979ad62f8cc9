"""The `fairhorn/constraints` and `fairhorn/taints` formats, and the checks that need only a node."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

MAX_JSON_CHARACTERS = 256 * 1024
MAX_RULES = 32  # affinity, anti-affinity and spread together
MAX_TESTS = 256  # in all matches together; a test's values are a set, so their number costs nothing
_ENCODER = msgspec.json.Encoder(order="deterministic")
_FIELDS, _LABELS = msgspec.json.Decoder(dict[str, msgspec.Raw]), msgspec.json.Decoder(dict[str, str])
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class Strict(
    msgspec.Struct,
    frozen=True,
    cache_hash=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
    rename="camel",
):
    pass


Operator = Literal["in", "notIn", "exists", "absent", "gt", "lt"]


class Test(Strict, frozen=True):
    key: str
    op: Operator
    values: frozenset[str] = frozenset()

    def holds(self, facts: Mapping[str, str]) -> bool:
        value = facts.get(self.key)
        if self.op in ("in", "notIn"):
            return (value in self.values) == (self.op == "in")
        if self.op in ("exists", "absent"):
            return (value is not None) == (self.op == "exists")
        if value is None or len(self.values) != 1:
            return False
        left, right = int64(value), int64(next(iter(self.values)))
        if left is None or right is None:
            return False
        return left > right if self.op == "gt" else left < right


def int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


Alternative = tuple[Test, ...]
Match = tuple[Alternative, ...]


def matches(match: Match, facts: Mapping[str, str]) -> bool:
    return any(all(test.holds(facts) for test in alternative) for alternative in match)


class Taint(Strict, frozen=True):
    key: str
    value: str = ""
    effect: str = ""


CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Toleration(Strict, frozen=True):
    key: str | None = None
    value: str | None = None
    effect: str | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in (None, taint.key)
            and self.value in (None, taint.value)
            and self.effect in (None, taint.effect)
        )


class NodeFilter(Strict, frozen=True):
    """The constraints whose verdict depends on nothing but a node's attributes and taints."""

    nodes: tuple[Match, ...] = ()
    tolerate: tuple[Toleration, ...] = ()

    def accepts_attributes(self, attributes: Mapping[str, str]) -> bool:
        return all(matches(match, attributes) for match in self.nodes)

    def untolerated(self, taints: tuple[Taint, ...]) -> list[Taint]:
        return [taint for taint in taints if not any(each.tolerates(taint) for each in self.tolerate)]

    def keys(self) -> set[str]:
        return {test.key for match in self.nodes for alternative in match for test in alternative}


class Exclusive(Strict, frozen=True):
    key: str
    scope: str = ""


class Affinity(Strict, frozen=True):
    select: Match
    over: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class AntiAffinity(Strict, frozen=True):
    select: Match
    over: str


class Spread(Strict, frozen=True):
    select: Match
    over: str
    max_skew: Annotated[int, msgspec.Meta(ge=1)] = 1
    min_domains: Annotated[int, msgspec.Meta(ge=1)] = 1
    nodes: tuple[Match, ...] = ()
    honor_taints: bool = False


class Constraints(Strict, frozen=True):
    version: Literal[1]
    nodes: tuple[Match, ...] = ()
    tolerate: tuple[Toleration, ...] = ()
    exclusive: tuple[Exclusive, ...] = ()
    labels: Mapping[str, str] = {}
    affinity: tuple[Affinity, ...] = ()
    anti_affinity: tuple[AntiAffinity, ...] = ()
    spread: tuple[Spread, ...] = ()

    def encode(self) -> str:
        return _ENCODER.encode(self).decode()

    def affects_others_like(self, other: "Constraints") -> bool:
        """Whether the two are the same once placed, when only what binds other work still matters."""
        return (
            self.labels == other.labels
            and self.exclusive == other.exclusive
            and self.anti_affinity == other.anti_affinity
        )


NO_CONSTRAINTS = Constraints(version=1)
NO_FILTER = NodeFilter()


@lru_cache(maxsize=256)
def parse_constraints(text: str) -> Constraints:
    """Raises ValueError, naming the field at fault."""
    constraints = msgspec.json.decode(_bounded(text), type=Constraints)
    rules: tuple[Affinity | AntiAffinity | Spread, ...]
    rules = (*constraints.affinity, *constraints.anti_affinity, *constraints.spread)
    if len(rules) > MAX_RULES:
        raise ValueError(
            f"it has {len(rules)} affinity, anti-affinity and spread rules, and the limit is {MAX_RULES}"
        )
    if not rules and not constraints.nodes:
        return constraints
    nodes = tuple(map(merged, constraints.nodes))
    spread = tuple(replace(rule, nodes=tuple(map(merged, rule.nodes))) for rule in constraints.spread)
    every = (*nodes, *(rule.select for rule in rules), *(match for rule in spread for match in rule.nodes))
    if (tests := count_tests(every)) > MAX_TESTS:
        raise ValueError(f"its matches have {tests} tests, and the limit is {MAX_TESTS}")
    return replace(constraints, nodes=nodes, spread=spread)


def without_labels(text: str) -> str:
    """Constraints that say all else that these say. Faulty ones stay faulty, for `parse_constraints`."""
    try:
        fields = _FIELDS.decode(_bounded(text))
        _LABELS.decode(fields.pop("labels"))
    except (KeyError, ValueError, RecursionError):
        return text
    return msgspec.json.encode(fields).decode()


@lru_cache(maxsize=256)
def labels_of(text: str) -> Mapping[str, str]:
    """Read as `without_labels` reads them, so that what was accepted cannot be refused later."""
    return _LABELS.decode(_FIELDS.decode(text).get("labels", b"{}"))


def count_tests(every: Iterable[Match]) -> int:
    """An alternative with no test counts as one, since it still has to be looked at."""
    return sum(len(alternative) or 1 for match in every for alternative in match)


def merged(match: Match) -> Match:
    """An equal match in which alternatives that differ only in the values of one `in` test are one.

    Local storage gives an alternative for each node: "host in [a]" or "host in [b]" is "host in [a, b]".
    """
    if len(match) < 2:
        return match
    values: defaultdict[str, set[str]] = defaultdict(set)
    for alternative in match:
        for test in alternative:
            if test.op == "in":
                values[test.key] |= test.values
    key = max(values, key=lambda key: len(values[key]), default=None)
    kept: list[Alternative] = []
    values_by_rest: defaultdict[Alternative, set[str]] = defaultdict(set)
    for alternative in match:
        own = [test for test in alternative if test.key == key and test.op == "in"]
        if len(own) == 1:
            values_by_rest[tuple(test for test in alternative if test is not own[0])] |= own[0].values
        else:
            kept.append(alternative)
    if key is None or len(kept) + len(values_by_rest) == len(match):
        return match
    return (*kept, *((*rest, Test(key, "in", frozenset(union))) for rest, union in values_by_rest.items()))


def encode_taints(taints: tuple[Taint, ...]) -> str:
    return _ENCODER.encode(taints).decode()


def parse_taints(text: str) -> tuple[Taint, ...]:
    return msgspec.json.decode(_bounded(text), type=tuple[Taint, ...]) if text else ()


def _bounded(text: str) -> str:
    if len(text) > MAX_JSON_CHARACTERS:
        raise ValueError(f"it has {len(text)} characters, and the limit is {MAX_JSON_CHARACTERS}")
    return text
