"""The tags `fairhorn/topology`, `fairhorn/parts` and `fairhorn/rank`: who stays close on the network."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

import msgspec

from fairhorn_contract.bounds import MAX_ASKS, MAX_NAME_CHARACTERS
from fairhorn_contract.constraints import Strict
from fairhorn_contract.text import quote

MAX_CHARACTERS = 32 * 1024
MAX_LEVELS = 16
MAX_PARTS = 8  # around one ask
_RANK = re.compile(r"[0-9]{1,18}")

_Level = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARACTERS)]


class Topology(Strict, frozen=True):
    """`levels` are node attributes, widest first. The other two each name one of them, or are empty."""

    levels: Annotated[tuple[_Level, ...], msgspec.Meta(min_length=1, max_length=MAX_LEVELS)]
    required: str = ""
    preferred: str = ""

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is listed twice")
        for word, level in (("required", self.required), ("preferred", self.preferred)):
            if level and level not in self.levels:
                raise ValueError(f"the {word} level {quote(level)} is not among the levels")

    def down_to(self, level: str) -> tuple[str, ...]:
        """The attributes whose values make a domain of that level."""
        return self.levels[: self.levels.index(level) + 1] if level else ()

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class Part(Topology, frozen=True):
    """The asks of one application that give the same name and required level, inside the same wider parts."""

    name: Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)] = ""
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_ASKS)] = 0  # zero is unknown


def encode_parts(parts: Iterable[Part]) -> str:
    return msgspec.json.encode(list(parts)).decode()


@lru_cache(maxsize=256)
def parse_topology(text: str) -> Topology:
    """Raises ValueError, naming the field at fault."""
    return msgspec.json.decode(_bounded(text), type=Topology)


@lru_cache(maxsize=256)
def parse_parts(text: str) -> tuple[Part, ...]:
    """Widest first. Raises ValueError, naming the field at fault."""
    parts = msgspec.json.decode(_bounded(text), type=tuple[Part, ...])
    if len(parts) > MAX_PARTS:
        raise ValueError(f"it has {len(parts)} parts, and the limit is {MAX_PARTS}")
    return parts


def parse_rank(text: str) -> int:
    if not _RANK.fullmatch(text):
        raise ValueError(f"{quote(text)} is not a whole number from 0")
    return int(text)


def _bounded(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has {len(text)} characters, and the limit is {MAX_CHARACTERS}")
    return text
