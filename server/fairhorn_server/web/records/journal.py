"""Turns what one registration does into events and counts. It is on the hot path, so it does little."""

from collections.abc import Sequence
from functools import partial

from fairhorn_contract.tags import INSTANCE_TYPE, NODE_PARTITION
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler.messages import AppState, Decision, Placed, Released, StateChanged, Termination
from fairhorn_scheduler.state.application import Application
from fairhorn_scheduler.state.node import Node
from fairhorn_scheduler.state.partition import Partition

from ...driver.manager import ResourceManager
from ...translate.commands import Outcome
from ...translate.requests import BATCH_ITEMS, AllocationBatch, ApplicationBatch, Batch, NodeBatch
from ...translate.values import bare_partition
from . import events
from .event_log import EventLog
from .events import Change, Detail, Event, Subject
from .known_queues import KnownQueues
from .tallies import QueueTally, Tallies

Name = tuple[str, str]  # a partition, and an ID or a path in it
_CONFIRMATIONS = frozenset(Termination) - {Termination.STOPPED_BY_RM}


class AppRecord:
    __slots__ = ("app", "placeholder_times", "spent", "state", "tally")

    def __init__(self, app: Application, tally: QueueTally) -> None:
        self.app = app
        self.tally = tally
        self.state = AppState.NEW  # the one that it is counted under
        # Amounts times seconds of what was released: by kind of use, instance type and resource.
        self.spent: dict[tuple[str, str], dict[str, float]] = {}
        self.placeholder_times: dict[str, float] = {}  # by the key of the ask that replaced one


class Journal:
    def __init__(self, rm: ResourceManager, log: EventLog, tallies: Tallies) -> None:
        self.rm = rm
        self.log = log
        self.apps: dict[Name, AppRecord] = {}
        self.refused_allocations = 0
        self.stray_nodes = 0  # refused for naming an unknown partition
        self._tallies = tallies
        self._queues = KnownQueues(rm.scheduler, tallies)
        # What the last batch removed. It is closed after the releases that this caused.
        self._removed_apps: dict[Name, None] = {}
        self._removed_nodes: dict[Name, Node] = {}
        self._cancelled: list[Event] = []
        self._slice_seconds = 0.0

    def reconfigured(self) -> None:
        self._finish_removals()
        self.log.add(self._queues.note_all())

    def close(self) -> None:
        self._finish_removals()
        for record in self.apps.values():
            record.tally.live[record.state] -= 1
        self._queues.close()
        self.log.wake_readers()

    def applying(self, batch: Batch) -> None:
        self._finish_removals()
        self._slice_seconds = 0.0
        if isinstance(batch, AllocationBatch):
            self._cancelled = self._cancellations(batch.releases)
        elif isinstance(batch, NodeBatch):
            for info in batch.nodes:
                if info.action == info.DECOMISSION and (found := self._find_node(info)):
                    self._removed_nodes[found[0], info.nodeID] = found[1]

    def applied(self, batch: Batch, outcome: Outcome) -> None:
        if isinstance(batch, AllocationBatch):
            self._asks_applied(batch, outcome)
        elif isinstance(batch, ApplicationBatch):
            self._applications_applied(batch, outcome)
        else:
            self._nodes_applied(batch, outcome)

    def scheduled(self, seconds: float) -> None:
        self._finish_removals()
        self._tallies.cycles.observe(seconds)
        self._slice_seconds = seconds

    def decided(self, decisions: Sequence[Decision]) -> None:
        apps, placed, released = self.apps, 0, 0
        for decision in decisions:
            record = apps.get((decision.partition, decision.application_id))
            if type(decision) is Placed:
                placed += 1
                if record:
                    record.tally.allocated += 1
                    if decision.waited >= 0:
                        record.tally.waits.observe(decision.waited)
            elif type(decision) is Released:
                released += 1
                if record:
                    self._released(record, decision)
            elif record and type(decision) is StateChanged:
                self._state_changed(record, decision)
        self._tallies.allocations["allocated"] += placed
        self._tallies.allocations["released"] += released
        if placed and self._slice_seconds:
            self._tallies.attempts.observe(self._slice_seconds / placed, placed)
        self._slice_seconds = 0.0
        for start in range(0, len(decisions), BATCH_ITEMS):
            some = decisions[start : start + BATCH_ITEMS]
            expand = partial(events.of_decisions, some, nodes_removed=bool(self._removed_nodes))
            self.log.add_lazily(events.count_of_decisions(some), expand)
        self._finish_removals()

    def _released(self, record: AppRecord, release: Released) -> None:
        if not release.node_id:
            return
        record.tally.released += 1
        scheduler = self.rm.scheduler
        node = scheduler.partitions[release.partition].nodes.get(release.node_id)
        node = node or self._removed_nodes.get((release.partition, release.node_id))
        instance_type = node.attributes.get(INSTANCE_TYPE, "UNKNOWN") if node else "UNKNOWN"
        use = "placeholderResource" if release.placeholder else "resourceUsage"
        if release.termination is Termination.PREEMPTED_BY_SCHEDULER:
            use = "preemptedResource"
        spent = record.spent.setdefault((use, instance_type), {})
        seconds = max(0.0, scheduler.now - release.placed_at)
        for name, amount in release.resources.items():
            spent[name] = spent.get(name, 0.0) + amount * seconds
        if gang := record.app.gang:
            record.placeholder_times.pop(release.key, None)
            if (placeholder := record.app.asks.get(release.key)) and (heir := gang.swaps.get(placeholder)):
                record.placeholder_times[heir.key] = placeholder.created_at

    def _state_changed(self, record: AppRecord, change: StateChanged) -> None:
        record.tally.live[record.state] -= 1
        record.tally.live[change.state] += 1
        record.state = change.state
        self._tallies.entered[change.state] += 1
        if change.state in (AppState.COMPLETED, AppState.FAILED):
            record.tally.ended[change.state] += 1
            self._removed_apps[change.partition, change.application_id] = None

    def _cancellations(self, releases: Sequence[si.AllocationRelease]) -> list[Event]:
        """For the releases that lead to no decision: of waiting asks, and of foreign allocations."""
        recorded: list[Event] = []
        written, partition = None, None
        for release in releases if self.log.options.tracking else ():
            if release.partitionName != written:
                written = release.partitionName
                partition = self._partition(written)
            app_id, key = release.applicationID, release.allocationKey
            if partition is None:
                continue
            if app := partition.apps.get(app_id):
                termination = int(release.terminationType)
                if not key and termination != Termination.TIMEOUT:
                    recorded += map(events.of_cancellation, app.waiting_asks())
                elif (ask := app.asks.get(key)) and not ask.node and termination not in _CONFIRMATIONS:
                    recorded.append(events.of_cancellation(ask))
            elif not app_id and (ask := partition.foreign.get(key)):
                recorded.append(events.of_foreign(ask, Change.REMOVE))
        return recorded

    def _asks_applied(self, batch: AllocationBatch, outcome: Outcome) -> None:
        self.refused_allocations += len(outcome.rejected)
        self._tallies.allocations["rejected"] += len(outcome.rejected)
        if not self.log.options.tracking:
            return
        sent = batch.allocations
        if refused := {(each.application_id, each.id) for each in outcome.rejected}:
            sent = [each for each in sent if (each.applicationID, each.allocationKey) not in refused]
        # The ring gets the core's own names and sizes. The request would take ten times their memory.
        apps, keys, sizes, recorded = [], [], [], []
        written, partition = None, None
        for each in sent:
            if each.partitionName != written:
                written = each.partitionName
                partition = self._partition(written)
            if partition is None:
                continue
            app = partition.apps.get(each.applicationID)
            if app and (ask := app.asks.get(each.allocationKey)):
                apps.append(app.spec.id)
                keys.append(ask.key)
                sizes.append(ask.terms.spec.resources)
            elif ask := partition.foreign.get(each.allocationKey):
                recorded.append(events.of_foreign(ask, Change.ADD))
        self.log.add_lazily(len(keys), partial(events.of_asks, apps, keys, sizes))
        recorded += [
            Event(
                Subject.REQUEST, each.id, Change.NONE, reference_id=each.application_id, message=each.reason
            )
            for each in outcome.rejected
        ]
        self.log.add(recorded + self._cancelled)
        self._cancelled = []

    def _applications_applied(self, batch: ApplicationBatch, outcome: Outcome) -> None:
        recorded = []
        self._tallies.entered[AppState.NEW] += len(outcome.accepted) + len(outcome.rejected)
        self._tallies.entered[AppState.REJECTED] += len(outcome.rejected)
        for request in batch.new:
            partition = self._partition(request.partitionName)
            app = partition.apps.get(request.applicationID) if partition else None
            if partition and app and (partition.name, app.id) not in self.apps:
                recorded += self._add_application(partition, app)
        for each in outcome.rejected:
            recorded.append(Event(Subject.APP, each.id, Change.SET, Detail.APP_REJECT, message=each.reason))
        if outcome.rejected:
            self._count_rejections(batch, outcome)
        for gone in batch.remove:
            name = bare_partition(self.rm.id, gone.partitionName), gone.applicationID
            if name in self.apps:
                self._removed_apps[name] = None
        self.log.add(recorded)

    def _count_rejections(self, batch: ApplicationBatch, outcome: Outcome) -> None:
        """A rejected application has no queue, so it counts for the one that it named, if that exists."""
        accepted = set(outcome.accepted)
        for request in batch.new:
            name = bare_partition(self.rm.id, request.partitionName), request.queueName.lower()
            if name in self._queues and request.applicationID not in accepted:
                self._queues.tally(*name).ended[AppState.REJECTED] += 1

    def _add_application(self, partition: Partition, app: Application) -> list[Event]:
        recorded, path = [], app.queue.path
        if not app.queue.managed:
            for queue in reversed(app.queue.path_up):
                recorded += self._queues.note(partition.name, queue)
        tally = self._queues.tally(partition.name, path)
        tally.live[AppState.NEW] += 1
        self.apps[partition.name, app.id] = AppRecord(app, tally)
        recorded.append(Event(Subject.APP, app.id, Change.ADD, Detail.APP_NEW))
        recorded.append(Event(Subject.QUEUE, path, Change.ADD, Detail.QUEUE_APP, app.id))
        return recorded

    def _nodes_applied(self, batch: NodeBatch, outcome: Outcome) -> None:
        recorded, refused = [], {each.id for each in outcome.rejected}.difference(outcome.accepted)
        self._tallies.nodes["failed"] += len(outcome.rejected)
        self.stray_nodes += sum(
            each.partition not in self.rm.scheduler.partitions for each in outcome.rejected
        )
        for info in batch.nodes:
            if info.nodeID in refused or not (found := self._find_node(info)):
                continue
            node = found[1]
            if info.action in (info.CREATE, info.CREATE_DRAIN):
                recorded.append(Event(Subject.NODE, node.id, Change.ADD, resources=node.capacity))
            elif info.action in (info.DRAIN_NODE, info.DRAIN_TO_SCHEDULABLE):
                message = f"schedulable: {str(info.action == info.DRAIN_TO_SCHEDULABLE).lower()}"
                recorded.append(
                    Event(Subject.NODE, node.id, Change.SET, Detail.NODE_SCHEDULABLE, message=message)
                )
            elif info.action == info.UPDATE and info.HasField("schedulableResource"):
                recorded.append(
                    Event(Subject.NODE, node.id, Change.SET, Detail.NODE_CAPACITY, "", node.capacity)
                )
        self.log.add(recorded)

    def _finish_removals(self) -> None:
        if not (self._removed_apps or self._removed_nodes):
            return
        recorded = [
            Event(Subject.NODE, node_id, Change.REMOVE, Detail.NODE_DECOMISSION)
            for _, node_id in self._removed_nodes
        ]
        self._tallies.nodes["decommissioned"] += len(recorded)
        leaves = []
        for name in self._removed_apps:
            record = self.apps.pop(name)
            record.tally.live[record.state] -= 1
            leaf = record.app.queue
            leaves.append((name[0], leaf))
            recorded.append(Event(Subject.QUEUE, leaf.path, Change.REMOVE, Detail.QUEUE_APP, name[1]))
            recorded.append(Event(Subject.APP, name[1], Change.REMOVE))
        for partition_name, leaf in dict.fromkeys(leaves):
            for queue in leaf.path_up:
                recorded += self._queues.note_if_gone(partition_name, queue.path)
        self._removed_apps, self._removed_nodes = {}, {}
        self.log.add(recorded)

    def _partition(self, written: str) -> Partition | None:
        return self.rm.scheduler.partitions.get(bare_partition(self.rm.id, written))

    def _find_node(self, info: si.NodeInfo) -> tuple[str, Node] | None:
        partition = self._partition(info.attributes.get(NODE_PARTITION, ""))
        node = partition.nodes.get(info.nodeID) if partition else None
        return (partition.name, node) if partition and node else None
