"""The core's front: commands and the time go in, decisions come out."""

from collections.abc import Mapping

from .config import Config, ConfigError, PartitionConfig, Problem
from .intake import applications, asks, nodes
from .intake.reload import reconfigure
from .intake.terms import TermsReader
from .messages import ApplicationSpec, AskSpec, Decision, Rejected, Termination
from .policy.allocator import Allocator
from .record import Record
from .state.partition import Partition
from .state.timers import Clock
from .views.reader import Reader


class Scheduler:
    """Schedules for one resource manager. It does no I/O and reads no clock.

    Call `advance` with the time, give commands, call `schedule` until it returns False, and send on what
    `take_decisions` returns. With nothing else to do, come back at `next_deadline`. A command that raises
    `Rejected` has changed nothing. Commands that si.v1 cannot answer ignore what they do not know.
    """

    def __init__(self, config: Config, now: float = 0.0) -> None:
        self.config = config
        self.partitions: dict[str, Partition] = {}
        self.reader = Reader(self)
        self.record = Record()
        self._clock = Clock(now)
        self._allocators: dict[str, Allocator] = {}
        self._readers: dict[str, TermsReader] = {}
        self._reloads = 0
        for partition in config.partitions:
            self._add_partition(partition)

    @property
    def now(self) -> float:
        return self._clock.now

    @property
    def version(self) -> tuple[int, int]:
        """Differs whenever the state does."""
        return self._reloads, sum(partition.version for partition in self.partitions.values())

    def advance(self, now: float) -> None:
        self._clock.advance(now)

    def next_deadline(self) -> float | None:
        return self._clock.next_deadline()

    def schedule(self, budget: int = 1000) -> bool:
        """Try about `budget` placements in each partition. Returns whether there is more to do."""
        return any([allocator.run(budget) for allocator in self._allocators.values()])  # noqa: C419

    def take_decisions(self) -> list[Decision]:
        """The decisions since the last call, in the order that they were made."""
        return self.record.take_decisions()

    def check_config(self, config: Config) -> None:
        """Raises ConfigError if `reconfigure` would refuse it, which is when it drops a partition in use."""
        wanted = {partition.name for partition in config.partitions}
        problems = [
            Problem(
                0,
                f"partition {name!r} cannot be removed while it has {len(each.nodes)} nodes and "
                f"{len(each.apps)} applications; remove those first",
            )
            for name, each in self.partitions.items()
            if name not in wanted and (each.nodes or each.apps)
        ]
        if problems:
            raise ConfigError(problems)

    def reconfigure(self, config: Config) -> None:
        """All or nothing."""
        self.check_config(config)
        wanted = {partition.name: partition for partition in config.partitions}
        for name in [name for name in self.partitions if name not in wanted]:
            self.partitions.pop(name).queues.close()
            del self._allocators[name], self._readers[name]
        for name, partition_config in wanted.items():
            if name in self.partitions:
                reconfigure(self.partitions[name], partition_config)
            else:
                self._add_partition(partition_config)
        self.config = config
        self._reloads += 1

    def add_node(
        self,
        partition: str,
        node_id: str,
        capacity: Mapping[str, int],
        attributes: Mapping[str, str] | None = None,
        *,
        schedulable: bool = True,
    ) -> None:
        nodes.add(
            self._partition(partition, "node", node_id), node_id, capacity, attributes or {}, schedulable
        )

    def update_node(
        self,
        partition: str,
        node_id: str,
        capacity: Mapping[str, int] | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> None:
        """None leaves the capacity, or the attributes, as they are."""
        if found := self.partitions.get(partition):
            nodes.update(found, node_id, capacity, attributes)

    def set_schedulable(self, partition: str, node_id: str, schedulable: bool) -> None:
        if found := self.partitions.get(partition):
            nodes.set_schedulable(found, node_id, schedulable)

    def remove_node(self, partition: str, node_id: str) -> None:
        if found := self.partitions.get(partition):
            nodes.remove(found, node_id)

    def add_application(self, partition: str, spec: ApplicationSpec) -> None:
        applications.add(self._partition(partition, "application", spec.id), spec)

    def remove_application(self, partition: str, application_id: str) -> None:
        if found := self.partitions.get(partition):
            applications.remove(found, application_id)

    def submit(self, partition: str, application_id: str, key: str, spec: AskSpec, node_id: str = "") -> None:
        """A new ask, an allocation that is already on `node_id`, or a change to a known key."""
        found = self.partitions.get(partition) or self._partition(partition, "allocation", key)
        if node_id or not asks.repeat_last(found, application_id, key, spec):
            asks.submit(found, application_id, key, self._readers[partition].read(key, spec), node_id)

    def release(
        self,
        partition: str,
        application_id: str,
        key: str,
        termination: Termination = Termination.STOPPED_BY_RM,
    ) -> None:
        """An empty key means all of the application's; an empty application means a foreign allocation."""
        if found := self.partitions.get(partition):
            asks.release(found, application_id, key, termination)

    def _add_partition(self, config: PartitionConfig) -> None:
        partition = self.partitions[config.name] = Partition(config, self._clock, self.record)
        self._allocators[config.name] = Allocator(partition)
        self._readers[config.name] = TermsReader(partition.shapes)

    def _partition(self, name: str, kind: str, item: str) -> Partition:
        if name not in self.partitions:
            known = ", ".join(sorted(self.partitions)) or "none"
            raise Rejected(
                f"{kind} {item!r} names partition {name!r}, which does not exist (there is: {known})"
            )
        return self.partitions[name]
