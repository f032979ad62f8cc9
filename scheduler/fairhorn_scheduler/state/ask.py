"""An ask, which is called an allocation once it has a node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairhorn_contract.constraints import Constraints

from ..messages import AskSpec, Termination
from .shape import Shape

if TYPE_CHECKING:
    from .application import Application
    from .line import Group
    from .node import Node
    from .reservation import Reservation


@dataclass(slots=True, eq=False)
class Terms:
    """An AskSpec, checked and with its tags read. Shared, and never changed."""

    spec: AskSpec
    shape: Shape  # without regard to other allocations
    constraints: Constraints
    foreign: bool
    created_at: float | None
    started_at: float | None
    runtime: float  # infinite unless declared
    span: float  # the runtime and the time it takes to stop
    manner: str  # equal for asks that, given one shape, are scheduled alike


class Ask:
    __slots__ = (
        "app",
        "created_at",
        "group",
        "key",
        "leaving",
        "node",
        "number",
        "placed_at",
        "reservation",
        "shape",
        "terms",
    )

    # Not set on a foreign allocation.
    app: Application

    def __init__(self, key: str, terms: Terms, created_at: float, number: int) -> None:
        self.key = key
        self.terms = terms
        self.shape = terms.shape
        self.created_at = created_at
        self.number = number  # of arrival
        self.group: Group | None = None  # set while it is in line
        self.reservation: Reservation | None = None
        self.node: Node | None = None
        self.placed_at = 0.0
        self.leaving: Termination | None = None  # the release that the RM has yet to confirm

    @property
    def foreign(self) -> bool:
        return self.terms.foreign

    @property
    def being_freed(self) -> bool:
        """A replaced placeholder's room is not: it passes to the real ask."""
        return self.leaving is not None and self.leaving is not Termination.PLACEHOLDER_REPLACED

    @property
    def ends_at(self) -> float:
        return self.placed_at + self.terms.span


def age_order(ask: Ask) -> tuple[float, int]:
    return ask.created_at, ask.number


def line_order(ask: Ask) -> tuple[int, float, int]:
    return -ask.terms.spec.priority, ask.created_at, ask.number
