"""Pieces of the sentences that answers are made of. However much a user wrote, they stay short."""

from collections.abc import Iterable, Mapping
from math import ceil

from fairhorn_contract.constraints import Match, Taint, Test
from fairhorn_contract.units import format_duration, format_quantity, format_resources

from ...books.peer_check import Rule
from ...model.ask import Ask
from ...model.limit import Limit
from ...model.shape import PeerRules
from .answers import Reason

_LONGEST_NAME = 120
_LONGEST_MATCH = 240
_COMPARISONS = {"in": "=", "notIn": "!=", "gt": ">", "lt": "<"}


def clipped(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def with_application(ask: Ask) -> str:
    """Without its application if that would be cut short, since a shim could not then know to hide it."""
    both = f"{ask.name} of {ask.app.id}"
    return both if len(both) <= _LONGEST_NAME else ask.name


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def joined(parts: Iterable[str], word: str = "and") -> str:
    *others, last = parts
    return f"{', '.join(others)} {word} {last}" if others else last


def some_of(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    rest = [f"{len(distinct) - most} more"] if len(distinct) > most else []
    return joined([*map(clipped, distinct[:most]), *rest])


def amounts(resources: Mapping[str, int], names: Iterable[str] | None = None) -> str:
    """In human units; with `names`, only those types."""
    chosen = resources if names is None else {name: resources.get(name, 0) for name in names}
    return clipped(format_resources(chosen), _LONGEST_MATCH)


def limit_reason(limit: Limit) -> Reason:
    return Reason.QUEUE_LIMIT if limit.kind == "queue" else Reason.USER_LIMIT


def match_text(wanted: Iterable[Match]) -> str:
    alternatives = (
        " or ".join(" and ".join(map(_test_text, tests)) for tests in match) or "an empty list of choices"
        for match in wanted
    )
    return clipped("; ".join(alternatives), _LONGEST_MATCH)


def _test_text(test: Test) -> str:
    if test.op in _COMPARISONS:
        return f"{test.key}{_COMPARISONS[test.op]}{'|'.join(sorted(test.values))}"
    return f"{test.key} {'present' if test.op == 'exists' else 'absent'}"


def taints_text(taints: Iterable[Taint]) -> str:
    return some_of(sorted(f"{taint.key}={taint.value}" if taint.value else taint.key for taint in taints))


def peer_rules(peers: PeerRules) -> dict[Rule, str]:
    """Names each kind of rule that could keep a shape off a node."""
    rules: dict[Rule, str] = {}
    if peers.exclusive:
        rules["exclusive"] = f"its exclusive use of {some_of(each.key for each in peers.exclusive)}"
    if apart := [census.over for census in peers.watched() if census.role == "anti-affinity"]:
        rules["anti-affinity"] = f"anti-affinity over {some_of(sorted(apart))}"
    if peers.affinity:
        rules["affinity"] = f"its affinity over {some_of(c.over for rule in peers.affinity for c in rule)}"
    if peers.spread:
        rules["spread"] = f"its spread over {some_of(rule.census.over for rule in peers.spread)}"
    return rules


def usage(used: Mapping[str, int], most: Mapping[str, int], names: Iterable[str]) -> str:
    """Such as "30 of 32 nvidia.com/gpu"."""
    return some_of(f"{format_quantity(name, used.get(name, 0))} of {amounts(most, [name])}" for name in names)


def span(seconds: float) -> str:
    return format_duration(max(0, ceil(seconds)))
