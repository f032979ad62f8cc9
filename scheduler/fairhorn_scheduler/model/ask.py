"""An ask, which is called an allocation once it has a node."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, NamedTuple, cast

from msgspec import Struct

from fairhorn_contract.bounds import MAX_NAME_CHARACTERS
from fairhorn_contract.tags import POD_NAME, POD_NAMESPACE

from ..identity import Identity
from ..messages import Termination
from .terms import Terms

if TYPE_CHECKING:
    from .application import Application
    from .demand import Group
    from .node import Node
    from .reservation import Reservation
    from .shape import Shape


class Ask(Struct, eq=False):
    """It is in line (`group`), placed (`node`), or neither: withheld by its gang, or held."""

    key: str
    identity: Identity
    terms: Terms
    shape: Shape
    created_at: float
    number: int  # of arrival
    app: Application = cast("Application", None)  # a foreign allocation has none
    group: Group | None = None
    reservation: Reservation | None = None
    node: Node | None = None
    placed_at: float = 0.0
    leaving: Termination | None = None  # the release that the RM has yet to confirm
    overdue: bool = False  # that release is so late that nobody counts on it
    outlasted_since: float = inf  # when the first reservation that gave up on it began to wait

    def __repr__(self) -> str:
        return f"Ask({self.key!r})"

    @property
    def pod(self) -> str:
        """`namespace/pod`, or nothing if its tags name no pod."""
        tags = self.identity.tags
        return f"{tags[POD_NAMESPACE]}/{tags[POD_NAME]}" if POD_NAMESPACE in tags and POD_NAME in tags else ""

    @property
    def name(self) -> str:
        """As its owner knows it: `namespace/pod`, or else its key. A tag may be far too long for a name."""
        return pod if 0 < len(pod := self.pod) <= MAX_NAME_CHARACTERS else self.key

    @property
    def foreign(self) -> bool:
        return self.terms.foreign

    @property
    def priority(self) -> int:
        """Its own, unless an operator has set its application's. Not for a foreign allocation."""
        given = self.app.override.priority
        return self.terms.spec.priority if given is None else given

    @property
    def stopping(self) -> bool:
        """A placeholder that is being replaced is not: its room passes to the real ask."""
        return self.leaving is not None and self.leaving is not Termination.PLACEHOLDER_REPLACED

    @property
    def being_freed(self) -> bool:
        return self.stopping and not self.overdue

    @property
    def is_waiting(self) -> bool:
        return self.node is None and self.app.asks.get(self.key) is self

    @property
    def ends_at(self) -> float:
        return self.placed_at + self.terms.span


class Ending(NamedTuple):
    """Of an allocation that declares a runtime. The number keeps asks from being compared."""

    at: float
    number: int
    ask: Ask


def age_order(ask: Ask) -> tuple[float, int]:
    return ask.created_at, ask.number


def line_order(ask: Ask) -> tuple[int, float, int]:
    return -ask.priority, ask.created_at, ask.number
