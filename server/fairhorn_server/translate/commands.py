"""Applying a batch of si.v1 items to the core, one by one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from fairhorn_contract.tags import NODE_PARTITION
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import ApplicationSpec, Rejected, Scheduler, Submission, Termination, is_forced

from ..limits import APPLICATION_NAMES_BYTES, ECHOED_BYTES
from .requests import AllocationBatch, ApplicationBatch, Batch, NodeBatch
from .specs import SpecCache
from .values import bare_partition, read_map, read_resource, shorten
from .views import Columns

_TERMINATIONS = {termination.value: termination for termination in Termination}

# By user. None is a user whom the resolver could not find.
Groups = Mapping[str, tuple[str, ...] | None]


class Rejection(NamedTuple):
    partition: str
    id: str  # of the node, the application or the allocation
    reason: str
    application_id: str = ""  # of an allocation


@dataclass(slots=True)
class Outcome:
    accepted: list[str] = field(default_factory=list)  # nodes and applications; asks get no such answer
    rejected: list[Rejection] = field(default_factory=list)

    def reject(self, partition: str, item: str, error: Rejected, application_id: str = "") -> None:
        item, application_id = shorten(item, ECHOED_BYTES), shorten(application_id, ECHOED_BYTES)
        self.rejected.append(Rejection(partition, item, shorten(str(error)), application_id))


class Commands:
    def __init__(self, rm_id: str, scheduler: Scheduler) -> None:
        self._rm_id = rm_id
        self._scheduler = scheduler
        self._specs = SpecCache()

    def resolves_groups(self, partition_name: str) -> bool:
        name = bare_partition(self._rm_id, partition_name)
        return any(
            each.name == name and each.group_resolver == "os" for each in self._scheduler.config.partitions
        )

    def users_to_resolve(self, batch: Batch) -> Iterator[str]:
        """Those whose groups `apply` needs from the operating system."""
        if isinstance(batch, ApplicationBatch):
            yield from (app.ugi.user for app in batch.new if self._needs_groups(app))

    def apply(self, batch: Batch, groups: Groups | None = None) -> Outcome:
        outcome = Outcome()
        if isinstance(batch, AllocationBatch):
            self._asks(batch.asks, outcome)
            self._releases(batch)
        elif isinstance(batch, ApplicationBatch):
            self._applications(batch, groups or {}, outcome)
        else:
            self._nodes(batch, outcome)
        return outcome

    def _nodes(self, batch: NodeBatch, outcome: Outcome) -> None:
        for node in batch.nodes:
            attributes = read_map(node.attributes)
            partition = bare_partition(self._rm_id, attributes.pop(NODE_PARTITION, ""))
            try:
                self._node(node, partition, attributes, outcome)
            except Rejected as error:
                outcome.reject(partition, node.nodeID, error)

    def _node(self, node: si.NodeInfo, partition: str, attributes: dict[str, str], outcome: Outcome) -> None:
        scheduler, node_id, action = self._scheduler, node.nodeID, node.action
        capacity = read_resource(node.schedulableResource) if node.HasField("schedulableResource") else None
        if action in (node.CREATE, node.CREATE_DRAIN):
            scheduler.add_node(
                partition, node_id, capacity or {}, attributes, schedulable=action == node.CREATE
            )
            outcome.accepted.append(node_id)
        elif action == node.UPDATE:
            scheduler.update_node(partition, node_id, capacity, attributes or None)
        elif action in (node.DRAIN_NODE, node.DRAIN_TO_SCHEDULABLE):
            scheduler.set_schedulable(partition, node_id, action == node.DRAIN_TO_SCHEDULABLE)
        elif action == node.DECOMISSION:
            scheduler.remove_node(partition, node_id)
        else:
            raise Rejected(f"node {node_id!r} has no known action ({action}); a new node needs CREATE")

    def _applications(self, batch: ApplicationBatch, groups: Groups, outcome: Outcome) -> None:
        for app in batch.new:
            partition = bare_partition(self._rm_id, app.partitionName)
            try:
                self._scheduler.add_application(partition, self._application_spec(app, groups))
                outcome.accepted.append(app.applicationID)
            except Rejected as error:
                outcome.reject(partition, app.applicationID, error)
        for gone in batch.remove:
            self._scheduler.remove_application(
                bare_partition(self._rm_id, gone.partitionName), gone.applicationID
            )

    def _application_spec(self, app: si.AddApplicationRequest, resolved: Groups) -> ApplicationSpec:
        if app.ugi.ByteSize() + len(app.queueName) > APPLICATION_NAMES_BYTES:
            raise Rejected(
                f"application {app.applicationID!r} has a user, groups and a queue name "
                f"of more than {APPLICATION_NAMES_BYTES} bytes"
            )
        tags = read_map(app.tags)
        groups = resolved.get(app.ugi.user, ()) if self._needs_groups(app) else tuple(app.ugi.groups)
        if groups is None and not is_forced(tags):
            raise Rejected(
                f"application {app.applicationID!r} gives no groups, "
                f"and those of user {app.ugi.user!r} could not be looked up"
            )
        return ApplicationSpec(
            id=app.applicationID,
            queue=app.queueName,
            user=app.ugi.user,
            groups=groups or (),
            tags=tags,
            placeholder_total=read_resource(app.placeholderAsk),
            placeholder_timeout=app.executionTimeoutMilliSeconds / 1000,
            hard_gang=app.gangSchedulingStyle == "Hard",
        )

    def _needs_groups(self, app: si.AddApplicationRequest) -> bool:
        return bool(app.ugi.user) and not app.ugi.groups and self.resolves_groups(app.partitionName)

    def _asks(self, asks: Columns, outcome: Outcome) -> None:
        rows = zip(asks.applications, asks.keys, asks.nodes, asks.tags, asks.terms, strict=True)
        for name, run in groupby(asks.partitions):
            self._submit(bare_partition(self._rm_id, name), islice(rows, len(list(run))), outcome)

    def _submit(
        self, partition: str, rows: Iterable[tuple[str, str, str, bytes, bytes]], outcome: Outcome
    ) -> None:
        def reject(app_id: str, key: str, error: Rejected) -> None:
            outcome.reject(partition, key, error, app_id)

        def asks() -> Iterator[Submission]:
            read, known = self._specs.read, self._specs.known.get
            for app_id, key, node_id, tags, terms in rows:
                identity = None
                if tags or (spec := known(terms)) is None:
                    try:
                        spec, identity = read(key, tags, terms)
                    except Rejected as error:
                        reject(app_id, key, error)
                        continue
                yield app_id, key, spec, node_id, identity

        self._scheduler.submit_all(partition, asks(), reject)

    def _releases(self, batch: AllocationBatch) -> None:
        written, partition = "", bare_partition(self._rm_id, "")
        stopped = Termination.STOPPED_BY_RM
        for release in batch.releases:
            if (name := release.partitionName) != written:
                written, partition = name, bare_partition(self._rm_id, name)
            termination = _TERMINATIONS.get(release.terminationType, stopped)
            self._scheduler.release(partition, release.applicationID, release.allocationKey, termination)
