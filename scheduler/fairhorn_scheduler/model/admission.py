"""The room that an application needs as a whole before any of it starts. Its one policy writes this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairhorn_contract.constraints import Toleration

from .ask import Ask
from .resources import Amounts, amounts_of, shortfall

if TYPE_CHECKING:
    from .clock import Timer
    from .demand import Demand
    from .reservation import Reservation


class StandIn(Ask):
    """Waits in line for the total, and then holds it. It is never placed, and the RM never hears of it."""

    @property
    def is_waiting(self) -> bool:
        return self.app.stand_in is self


class Admission:
    def __init__(self, stand_in: StandIn) -> None:
        self.stand_in = stand_in
        self.total = stand_in.shape.amounts
        self.is_granted = False
        self.has_preempted = False
        self.found_no_node: set[Demand] = set()  # of its asks, when they were last tried
        self.tolerations: tuple[Toleration, ...] | None = None  # of the first ask
        self.timer: Timer | None = None
        self.turn = 0  # renewed when it takes up a hold, and when its first ask starts

    @property
    def rank(self) -> tuple[bool, int]:
        """Lower goes first, where a limit cannot serve every hold."""
        return not self.stand_in.app.placed, self.turn

    @property
    def hold(self) -> Reservation | None:
        return self.stand_in.reservation if self.is_granted else None

    def unused(self) -> Amounts:
        return amounts_of(shortfall(self.stand_in.app.used, self.total))
