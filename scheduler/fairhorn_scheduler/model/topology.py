"""The parts of an application that each stay in one network domain, and the domain that each has come to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from fairhorn_contract.topology import Part

from .reservation import Reservation, Tier

if TYPE_CHECKING:
    from .application import Application
    from .ask import Ask
    from .node import Node

# For a part and each one around it: the name, and the attributes down to the required level.
PartKey = tuple[tuple[str, tuple[str, ...]], ...]
Path = tuple[str, ...]
# Members are in one domain unless the resource manager reports otherwise, so this many speak for all.
_WITNESSES = 64


class Members:
    """The asks of one part, waiting and placed."""

    __slots__ = ("app", "asks", "key", "last_home")

    def __init__(self, app: Application, key: PartKey) -> None:
        self.app, self.key = app, key
        self.asks: dict[Ask, None] = {}
        self.last_home: Path | None = None  # when waiting work was last woken


@lru_cache(maxsize=4096)
def keys_of(parts: tuple[Part, ...]) -> tuple[PartKey, ...]:
    steps = tuple((part.name, part.down_to(part.required)) for part in parts)
    return tuple(steps[: at + 1] for at in range(len(steps)))


def required_levels(key: PartKey) -> tuple[str, ...]:
    return key[-1][1]


def requires_a_level(asks: Iterable[Ask]) -> bool:
    return any(part.required for ask in asks for part in ask.terms.topology)


def path_of(node: Node, levels: Sequence[str]) -> Path:
    """A missing attribute is empty. The path names a domain only if its last value is not."""
    return tuple([node.attributes.get(level, "") for level in levels])


def settled_nodes(app: Application, key: PartKey, own: Reservation | None) -> list[Node]:
    """Where a part's members run or, failing that, where room is being freed or kept for them."""
    asks = members.asks if (members := app.parts.get(key)) and app.placed else ()
    running = list(islice((ask.node for ask in asks if ask.node and not ask.stopping), _WITNESSES))
    firm = (held for held in app.reservations if held.tier >= Tier.VACANCY and held is not own)
    promised = (
        node for held in firm for ask, node, _ in held.assignments if key in keys_of(ask.terms.topology)
    )
    return running or list(islice(promised, _WITNESSES))


def home_of(key: PartKey, settled: Iterable[Node]) -> Path | None:
    """The domain that binds a part: the one with most of its members. None while it may go to any.

    If they all run on nodes that lack the level, it is unnamed, and no node is known to be in it.
    """
    levels = required_levels(key)
    paths = Counter([path_of(node, levels) for node in settled if not node.unlimited] if levels else ())
    return min(paths, key=lambda path: (not path[-1], -paths[path], path), default=None)


def join_parts(ask: Ask) -> None:
    parts = ask.app.parts
    for key in keys_of(ask.terms.topology):
        (parts.get(key) or parts.setdefault(key, Members(ask.app, key))).asks[ask] = None


def leave_parts(ask: Ask) -> None:
    parts = ask.app.parts
    for key in keys_of(ask.terms.topology):
        del parts[key].asks[ask]
        if not parts[key].asks:
            del parts[key]


def keeps_to_domains(assignments: Sequence[tuple[Ask, Node]]) -> bool:
    """Whether each required level holds, for these asks of one job beside the members that have settled."""
    homes: dict[PartKey, Path] = {}
    for ask, node in assignments:
        for key in keys_of(ask.terms.topology) if ask.terms.topology and not node.unlimited else ():
            if levels := required_levels(key):
                path = path_of(node, levels)
                if key not in homes:
                    homes[key] = home_of(key, settled_nodes(ask.app, key, ask.reservation)) or path
                if path != homes[key] or not path[-1]:
                    return False
    return True
