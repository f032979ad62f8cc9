"""Logs what would suit a cluster better than its configuration does."""

import asyncio

from ..logs import log
from ..translate.commands import Outcome
from ..translate.requests import Kind
from .manager import ResourceManager
from .observer import Observer

# Nodes come in batches, and a model is not missing because its nodes are in a later one.
_SETTLE_SECONDS = 30.0


class Adviser(Observer):
    """Says each thing once for a registration."""

    wants_entries = wants_asks = False

    def __init__(self) -> None:
        self._said: dict[ResourceManager, set[str]] = {}
        self._timers: dict[ResourceManager, asyncio.TimerHandle] = {}

    def dropped(self, rm: ResourceManager) -> None:
        self._said.pop(rm, None)
        if timer := self._timers.pop(rm, None):
            timer.cancel()

    def reconfigured(self, rm: ResourceManager) -> None:
        self._advise(rm)

    def answered(self, rm: ResourceManager, kind: Kind, outcome: Outcome) -> None:
        if kind is Kind.NODE:
            self._advise(rm)

    def _advise(self, rm: ResourceManager) -> None:
        said = self._said.setdefault(rm, set())
        for partition in rm.scheduler.reader.partitions():
            if (advice := partition.advice()) and advice not in said:
                said.add(advice)
                log.info("the configuration could suit the cluster better", rm=rm.id, advice=advice)
        if rm not in self._timers:
            self._timers[rm] = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self._check_models, rm)

    def _check_models(self, rm: ResourceManager) -> None:
        del self._timers[rm]
        said = self._said[rm]
        for partition in rm.scheduler.reader.partitions():
            for model, known in partition.unknown_models().items():
                if (key := f"{partition.name} {model}") not in said:
                    said.add(key)
                    log.warning(
                        "a queue names a model that no node has, so it limits and guarantees nothing",
                        rm=rm.id,
                        partition=partition.name,
                        model=model,
                        nodes_have=known,
                    )
