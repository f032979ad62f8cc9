"""Turns one core's record into events and counts. It is on the hot path, so it does little."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from functools import partial

from fairhorn_scheduler import (
    AllocationReleased,
    ApplicationAdded,
    ApplicationMoved,
    ApplicationRejected,
    ApplicationRemoved,
    AppState,
    AskAdded,
    AskCancelled,
    Entry,
    Evicted,
    EvictionRule,
    NodeRemoved,
    Placed,
    PlaceholderReplaced,
    QueueAdded,
    QueueRemoved,
    Released,
    StateChanged,
    Termination,
)

from ...driver.manager import ResourceManager
from ...translate.commands import Outcome
from ...translate.requests import BATCH_ITEMS, Kind
from . import events
from .event_log import EventLog
from .tallies import QueueTally, Tallies

Name = tuple[str, str]  # a partition, and an ID or a path in it
Spent = dict[tuple[str, str], dict[str, float]]

_ENDED_KEPT = 1000  # in each partition, as the core does


class AppRecord:
    __slots__ = ("placeholder_times", "spent", "state", "tally")

    def __init__(self, tally: QueueTally) -> None:
        self.tally = tally
        self.state = AppState.NEW  # the one that it is counted under
        # Amounts times seconds of what was released: by kind of use, instance type and resource.
        self.spent: Spent = {}
        self.placeholder_times: dict[str, float] = {}  # by the key of the ask that replaced one


class Journal:
    def __init__(self, rm: ResourceManager, log: EventLog, tallies: Tallies) -> None:
        self.rm = rm
        self.log = log
        self.apps: dict[Name, AppRecord] = {}
        # By partition, and then by ID and the time that it ended.
        self.spent_by_ended: defaultdict[str, OrderedDict[tuple[str, float], Spent]] = defaultdict(
            OrderedDict
        )
        self.refused_allocations = 0
        self.stray_nodes = 0  # refused for naming an unknown partition
        self._tallies = tallies
        self._labels: dict[Name, str] = {}  # under which each queue is counted
        self._placed = 0  # since the last batch or slice
        # The first queues are older than the record.
        self.recorded(
            [
                QueueAdded(partition.name, path, managed=True)
                for partition in rm.scheduler.reader.partitions()
                for path in partition.queue_paths()
            ]
        )

    def close(self) -> None:
        for app in self.apps.values():
            app.tally.live[app.state] -= 1
        for label in self._labels.values():
            self._tallies.queue_removed(label)
        self.log.wake_readers()

    def recorded(self, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), BATCH_ITEMS):
            some = entries[start : start + BATCH_ITEMS]
            self.log.add_lazily(self._count(some), partial(events.of_entries, some))

    def answered(self, kind: Kind, outcome: Outcome) -> None:
        self._placed = 0
        rejected, tallies = outcome.rejected, self._tallies
        if not rejected:
            return
        if kind is Kind.NODE:
            tallies.nodes["failed"] += len(rejected)
            self.stray_nodes += sum(
                not self.rm.scheduler.reader.partition(each.partition) for each in rejected
            )
        elif kind is Kind.APPLICATION:
            tallies.entered.update({AppState.NEW: len(rejected), AppState.REJECTED: len(rejected)})
            self.log.add([events.of_rejected_application(each) for each in rejected])
        else:
            self.refused_allocations += len(rejected)
            tallies.allocations["rejected"] += len(rejected)
            self.log.add([events.of_rejected_ask(each) for each in rejected])

    def scheduled(self, seconds: float) -> None:
        self._tallies.cycles.observe(seconds)
        if self._placed:
            self._tallies.attempts.observe(seconds / self._placed, self._placed)
            self._placed = 0

    def _count(self, entries: Sequence[Entry]) -> int:
        """Returns how many events they make. The common kinds are counted without making theirs."""
        apps, made, placed, released = self.apps, 0, 0, 0
        for entry in entries:
            if type(entry) is AskAdded:
                made += 1
            elif type(entry) is Placed:
                placed += 1
                tally = apps[entry.partition, entry.application_id].tally
                tally.allocated += 1
                if entry.waited >= 0:
                    tally.waits.observe(entry.waited)
            elif type(entry) is Released:
                released += 1
                made += not entry.node_id
            elif type(entry) is AllocationReleased:
                self._released(entry)
                made += 2
            else:
                self._count_rare(entry)
                made += len(events.of_entry(entry))
        self._tallies.allocations["allocated"] += placed
        self._tallies.allocations["released"] += released
        self._placed += placed
        return made + 2 * placed

    def _released(self, entry: AllocationReleased) -> None:
        release = entry.release
        app = self.apps[release.partition, release.application_id]
        app.tally.released += 1
        app.placeholder_times.pop(release.key, None)
        use = "placeholderResource" if release.placeholder else "resourceUsage"
        if release.termination is Termination.PREEMPTED_BY_SCHEDULER:
            use = "preemptedResource"
        spent = app.spent.setdefault((use, entry.instance_type or "UNKNOWN"), {})
        seconds = max(0.0, entry.at - release.placed_at)
        for name, amount in entry.charge:
            spent[name] = spent.get(name, 0.0) + amount * seconds

    def _count_rare(self, entry: Entry) -> None:
        tallies = self._tallies
        match entry:
            case StateChanged(partition=partition, application_id=app_id, state=state):
                app = self.apps[partition, app_id]
                app.tally.live[app.state] -= 1
                app.tally.live[state] += 1
                app.state = state
                tallies.entered[state] += 1
                if state in (AppState.COMPLETED, AppState.FAILED):
                    app.tally.ended[state] += 1
                    kept = self.spent_by_ended[partition]
                    kept[app_id, entry.at] = app.spent
                    if len(kept) > _ENDED_KEPT:
                        kept.popitem(last=False)
            case Evicted(partition, app_id) if entry.rule is not EvictionRule.MAX_RUNTIME:
                self.apps[partition, app_id].tally.preempted[entry.rule] += 1
            case ApplicationAdded(partition, app_id, queue):
                app = self.apps[partition, app_id] = AppRecord(self._tally(partition, queue))
                app.tally.live[AppState.NEW] += 1
                tallies.entered[AppState.NEW] += 1
            case ApplicationMoved(partition, app_id, queue):
                app = self.apps[partition, app_id]
                app.tally.live[app.state] -= 1
                app.tally = self._tally(partition, queue)
                app.tally.live[app.state] += 1
            case ApplicationRemoved(partition, app_id):
                app = self.apps.pop((partition, app_id))
                app.tally.live[app.state] -= 1
            case ApplicationRejected(partition, _, queue) if queue:
                self._tally(partition, queue).ended[AppState.REJECTED] += 1
            case PlaceholderReplaced(partition, app_id, key):
                self.apps[partition, app_id].placeholder_times[key] = entry.placeholder_created_at
            case AskCancelled(partition, app_id, key):
                self.apps[partition, app_id].placeholder_times.pop(key, None)
            case QueueAdded(partition, path):
                self._labels[partition, path] = tallies.queue_added(path)
            case QueueRemoved(partition, path):
                tallies.queue_removed(self._labels.pop((partition, path)))
            case NodeRemoved():
                tallies.nodes["decommissioned"] += 1

    def _tally(self, partition: str, path: str) -> QueueTally:
        return self._tallies.by_queue[self._labels[partition, path]]
