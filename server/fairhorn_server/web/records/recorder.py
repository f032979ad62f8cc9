"""The observer that keeps a journal for each resource manager."""

import asyncio
import uuid
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from fairhorn_scheduler import Entry

from ...driver import clock
from ...driver.manager import ResourceManager
from ...driver.observer import Observer
from ...translate.commands import Outcome
from ...translate.requests import Kind
from .event_log import EventLog
from .journal import Journal
from .options import Options
from .tallies import Tallies

_SAMPLE_SECONDS = 60.0
_SAMPLES = 1440


class Sample(NamedTuple):
    running_applications: int
    allocations: int


class Recorder(Observer):
    def __init__(self) -> None:
        self.instance = str(uuid.uuid4())
        self.tallies = Tallies()
        self.journals: dict[str, Journal] = {}
        # These two outlast a registration.
        self.logs: dict[str, EventLog] = {}
        self.history: deque[tuple[float, dict[str, Sample]]] = deque(maxlen=_SAMPLES)
        self.registration = asyncio.Event()  # set by each

    def registered(self, rm: ResourceManager) -> None:
        log = self.logs.setdefault(rm.id, EventLog())
        self.reconfigured(rm)
        self.journals[rm.id] = Journal(rm, log, self.tallies)
        self.registration.set()

    def dropped(self, rm: ResourceManager) -> None:
        self.journals.pop(rm.id).close()

    def reconfigured(self, rm: ResourceManager) -> None:
        self.logs[rm.id].configure(Options.of(rm.extra_config))

    def recorded(self, rm: ResourceManager, entries: Sequence[Entry]) -> None:
        self.journals[rm.id].recorded(entries)

    def answered(self, rm: ResourceManager, kind: Kind, outcome: Outcome) -> None:
        self.journals[rm.id].answered(kind, outcome)

    def scheduled(self, rm: ResourceManager, seconds: float) -> None:
        self.journals[rm.id].scheduled(seconds)

    async def keep_history(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            samples = {rm_id: _sample(journal.rm) for rm_id, journal in self.journals.items()}
            self.history.append((clock.now(), samples))


def _sample(rm: ResourceManager) -> Sample:
    partitions = [each.summary() for each in rm.scheduler.reader.partitions()]
    return Sample(
        sum(each.running_applications for each in partitions), sum(each.allocations for each in partitions)
    )
