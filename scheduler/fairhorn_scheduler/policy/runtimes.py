"""A declared runtime is a promise that backfill relies on, so it is enforced."""

from __future__ import annotations

from math import inf

from fairhorn_contract.units import format_duration

from ..books.partition import Partition
from ..line.line import Line
from ..messages import Termination
from ..model.ask import Ask
from ..model.clock import Timer
from ..model.node import Node
from ..record import EvictionRule
from .base import Commit, Grounds, Policy


class Runtimes(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._timers: dict[Ask, Timer] = {}

    def placed(self, ask: Ask) -> None:
        if (runtime := ask.terms.runtime) < inf:
            self._timers[ask] = self.partition.clock.call_at(ask.placed_at + runtime, lambda: self._stop(ask))

    def removed(self, ask: Ask, node: Node | None) -> None:
        if self._timers:
            self.partition.clock.cancel(self._timers.pop(ask, None))

    def _stop(self, ask: Ask) -> None:
        if not ask.leaving:
            message = f"it has run for its declared {format_duration(ask.terms.runtime)}"
            self.commit.evict(ask, Termination.TIMEOUT, message, Grounds(EvictionRule.MAX_RUNTIME))
