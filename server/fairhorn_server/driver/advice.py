"""Logs what would suit a cluster better than its configuration does."""

from ..logs import log
from ..translate.commands import Outcome
from ..translate.requests import Kind
from .manager import ResourceManager
from .observer import Observer


class Adviser(Observer):
    """Says each thing once for a registration."""

    wants_entries = wants_asks = False

    def __init__(self) -> None:
        self._said: dict[ResourceManager, set[str]] = {}

    def dropped(self, rm: ResourceManager) -> None:
        self._said.pop(rm, None)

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
