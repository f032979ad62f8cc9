"""The `fairhorn/preferences` and `fairhorn/soft-taints` formats: where an ask would rather run."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from fairhorn_contract.constraints import (
    MAX_RULES,
    MAX_TESTS,
    Match,
    Strict,
    Taint,
    Toleration,
    count_tests,
    parse_taints,
)

MAX_CHARACTERS = 64 * 1024
MAX_SOFT_TAINTS = 32  # on a node, and tolerated by an ask
MAX_WEIGHT = 100

Weight = Annotated[int, msgspec.Meta(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]


class NodePreference(Strict, frozen=True):
    weight: Weight
    match: Match


class PeerPreference(Strict, frozen=True):
    weight: Weight
    select: Match
    over: str


class SpreadPreference(Strict, frozen=True):
    select: Match
    over: str


class Preferences(Strict, frozen=True):
    version: Literal[1]
    tolerate: tuple[Toleration, ...] = ()
    nodes: tuple[NodePreference, ...] = ()
    peers: tuple[PeerPreference, ...] = ()
    spread: tuple[SpreadPreference, ...] = ()

    def encode(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()


NO_PREFERENCES = Preferences(version=1)


@lru_cache(maxsize=256)
def parse_preferences(text: str) -> Preferences:
    """Raises ValueError, naming the field at fault."""
    _at_most(len(text), MAX_CHARACTERS, "characters")
    found = msgspec.json.decode(text, type=Preferences)
    every = (
        *(rule.match for rule in found.nodes),
        *(rule.select for rule in found.peers),
        *(rule.select for rule in found.spread),
    )
    _at_most(len(every), MAX_RULES, "rules")
    _at_most(count_tests(every), MAX_TESTS, "tests")
    _at_most(len(found.tolerate), MAX_SOFT_TAINTS, "tolerations")
    return found


def parse_soft_taints(text: str) -> tuple[Taint, ...]:
    taints = parse_taints(text)
    _at_most(len(taints), MAX_SOFT_TAINTS, "taints")
    return taints


def _at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count} {things}, and the limit is {limit}")
