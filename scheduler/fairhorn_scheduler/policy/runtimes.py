"""A declared runtime is a promise that backfill relies on, so it is enforced."""

from math import inf

from fairhorn_contract.units import format_duration

from ..messages import Termination
from ..record import EvictionRule
from ..state.ask import Ask
from ..state.node import Node
from ..state.partition import Partition
from ..state.timers import Timer
from .base import Policy


class Runtimes(Policy):
    def __init__(self, partition: Partition) -> None:
        super().__init__(partition)
        self._timers: dict[Ask, Timer] = {}

    def placed(self, ask: Ask) -> None:
        if (runtime := ask.terms.runtime) < inf:
            self._timers[ask] = self.partition.clock.call_at(ask.placed_at + runtime, lambda: self._stop(ask))

    def removed(self, ask: Ask, node: Node | None) -> None:
        self.partition.clock.cancel(self._timers.pop(ask, None))

    def _stop(self, ask: Ask) -> None:
        if not ask.leaving:
            message = f"it has run for its declared {format_duration(ask.terms.runtime)}"
            self.partition.evict(ask, Termination.TIMEOUT, message)
            self.partition.record_eviction(ask, EvictionRule.MAX_RUNTIME)
