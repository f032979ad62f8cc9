"""The core's front: commands and the time go in, decisions come out."""

from collections.abc import Iterable, Mapping

from fairhorn_contract.overrides import Override

from .books.partition import Partition
from .config import Config, ConfigError, PartitionConfig, Problem
from .engine import applications, nodes, overrides
from .engine.asks import AskIntake, OnRejected, Submission
from .engine.commit import Committer
from .engine.recall import Recall
from .engine.reload import reconfigure
from .engine.scheduling import Pass
from .identity import Identity
from .messages import ApplicationSpec, AskSpec, Decision, Rejected, Termination
from .model.clock import Clock
from .record import Record
from .views.reader import Reader


class _Engine:
    """What drives one partition."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.commit = Committer(partition)
        self.asks = AskIntake(self.commit)
        self.scheduling = Pass(self.commit)


class Scheduler:
    """Schedules for one resource manager. It does no I/O and reads no clock.

    Call `advance` with the time, give commands, call `schedule` until it returns False, and send on what
    `take_decisions` returns. With nothing else to do, come back at `next_deadline`. A command that raises
    `Rejected` has changed nothing. Commands that si.v1 cannot answer ignore what they do not know.
    """

    def __init__(self, config: Config, now: float = 0.0, *, epoch: float = 0.0) -> None:
        """Times are seconds after the Unix time `epoch`. Only the periods of budgets depend on that."""
        self.config = config
        self.partitions: dict[str, Partition] = {}
        self.reader = Reader(self.partitions)
        self.record = Record()
        self.recall = Recall(self.partitions)
        self._clock = Clock(now)
        self._clock.epoch = epoch
        self._engines: dict[str, _Engine] = {}
        self._timers_are_due = False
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
        self._timers_are_due = self._clock.advance(now)

    def next_deadline(self) -> float | None:
        return self._clock.next_deadline()

    def schedule(self, budget: int = 1000) -> bool:
        """Try about `budget` placements in each partition. Returns whether there is more to do."""
        if self._timers_are_due:
            self.advance(self.now)
            return True
        return any([engine.scheduling.run(budget) for engine in self._engines.values()])  # noqa: C419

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
            del self._engines[name]
        for name, partition_config in wanted.items():
            if name in self.partitions:
                reconfigure(self._engines[name].commit, partition_config)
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
            self._engine(partition, "node", node_id).partition,
            node_id,
            capacity,
            attributes or {},
            schedulable,
        )

    def update_node(
        self,
        partition: str,
        node_id: str,
        capacity: Mapping[str, int] | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> None:
        """None leaves the capacity, or the attributes, as they are."""
        if engine := self._engines.get(partition):
            nodes.update(engine.commit, node_id, capacity, attributes)

    def set_schedulable(self, partition: str, node_id: str, schedulable: bool) -> None:
        if found := self.partitions.get(partition):
            nodes.set_schedulable(found, node_id, schedulable)

    def remove_node(self, partition: str, node_id: str) -> None:
        if engine := self._engines.get(partition):
            nodes.remove(engine.commit, node_id)

    def add_application(self, partition: str, spec: ApplicationSpec) -> None:
        applications.add(self._engine(partition, "application", spec.id).commit, spec)

    def remove_application(self, partition: str, application_id: str) -> None:
        if (engine := self._engines.get(partition)) and (app := engine.partition.apps.get(application_id)):
            engine.commit.retire(app)

    def override(self, partition: str, application_id: str, wanted: Override) -> Override:
        """Replaces the application's override. Returns what to replay as its tag `fairhorn/override`."""
        engine = self._engine(partition, "application", application_id)
        return overrides.override(engine.commit, application_id, wanted)

    def submit(
        self,
        partition: str,
        application_id: str,
        key: str,
        spec: AskSpec,
        node_id: str = "",
        identity: Identity | None = None,
    ) -> None:
        """A new ask, an allocation that is already on `node_id`, or a change to a known key.

        With an `identity`, `spec` needs only its `term_tags`, and so can be one object for many pods.
        """
        self.submit_all(partition, [(application_id, key, spec, node_id, identity)], _raise)

    def submit_all(self, partition: str, asks: Iterable[Submission], on_rejected: OnRejected) -> None:
        """`submit` for each in turn, but quicker. Neither argument may give the scheduler a command."""
        if engine := self._engines.get(partition):
            engine.asks.submit(asks, on_rejected)
            return
        for application_id, key, *_ in asks:
            on_rejected(application_id, key, self._no_partition(partition, "allocation", key))

    def release(
        self,
        partition: str,
        application_id: str,
        key: str,
        termination: Termination = Termination.STOPPED_BY_RM,
    ) -> None:
        """An empty key means all of the application's; an empty application means a foreign allocation."""
        if engine := self._engines.get(partition):
            engine.asks.release(application_id, key, termination)

    def _add_partition(self, config: PartitionConfig) -> None:
        partition = self.partitions[config.name] = Partition(config, self._clock, self.record)
        self._engines[config.name] = _Engine(partition)

    def _engine(self, name: str, kind: str, item: str) -> _Engine:
        if name not in self.partitions:
            raise self._no_partition(name, kind, item)
        return self._engines[name]

    def _no_partition(self, name: str, kind: str, item: str) -> Rejected:
        known = ", ".join(sorted(self.partitions)) or "none"
        return Rejected(f"{kind} {item!r} names partition {name!r}, which does not exist (there is: {known})")


def _raise(_application_id: str, _key: str, error: Rejected) -> None:
    raise error
