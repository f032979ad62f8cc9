"""The one way in for those who look at the core. Nothing here changes it.

Commands may run between any two items of an iterator, so a long list can be read in slices. What has gone
meanwhile is left out. Where an iterator may give None, that is work with no item yet: a place to pause.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from fairhorn_contract.devices import split_model

from ..books.partition import Partition
from ..messages import ApplicationSpec, AskSpec
from ..model.resources import without_zeros
from . import applications, audit, nodes, queues, usage
from .frozen import (
    ApplicationView,
    AskView,
    Fault,
    NodeView,
    PartitionSize,
    PartitionView,
    QueueView,
    UsageKind,
    UsageView,
)
from .why.answers import DryRun, Explanation, WaitingAsks
from .why.dry_run import dry_run
from .why.explain import explain, explain_application
from .why.waiting import waiting_in


class Reader:
    def __init__(self, partitions: Mapping[str, Partition]) -> None:
        self._partitions = partitions

    def partitions(self) -> list[PartitionReader]:
        """In order of name."""
        return [PartitionReader(each) for _, each in sorted(self._partitions.items())]

    def partition(self, name: str) -> PartitionReader | None:
        found = self._partitions.get(name)
        return PartitionReader(found) if found else None

    def explain(self, name: str) -> Iterator[Explanation | None]:
        """`name` is an application, an ask's key, or `namespace/pod`. Empty if nothing has that name."""
        return explain(self._partitions, name)

    def dry_run(
        self, partition: str, app: ApplicationSpec, asks: Sequence[tuple[AskSpec, int]]
    ) -> Iterator[DryRun | None]:
        """Each spec comes with its number of asks. More than one in all start together, as a gang.

        The last item is the answer.
        """
        return dry_run(self._partitions, partition, app, asks)


class PartitionReader:
    def __init__(self, partition: Partition) -> None:
        self.name = partition.name
        self._partition = partition

    def size(self) -> PartitionSize:
        """Takes no time, unlike `summary`."""
        partition = self._partition
        return PartitionSize(
            nodes=len(partition.nodes),
            applications=len(partition.apps),
            asks=partition.ask_count,
            identities=partition.identity_count,
        )

    def advice(self) -> str:
        """What would suit its nodes better than its configuration does, or nothing."""
        return self._partition.config.advice(self._partition.ledger.capacity)

    def unknown_models(self) -> dict[str, list[str]]:
        """Each model that a queue names and no node has, with the models that nodes have of its resource."""
        partition = self._partition
        named = partition.config.root.governed()
        for queue in partition.queues.by_path.values():
            named.update(queue.guaranteed, queue.limit.max)
        wanted = sorted(name for name in named if split_model(name)[1])
        known = {name for node in partition.nodes.values() for name in node.models.values()} if wanted else ()
        return {
            name: sorted(each for each in known if split_model(each)[0] == split_model(name)[0])
            for name in wanted
            if name not in known and partition.nodes
        }

    def summary(self) -> PartitionView:
        partition = self._partition
        states = Counter([app.state for app in partition.apps.values()])
        states.update([app.state for app in (*partition.ended, *partition.rejected)])
        return PartitionView(
            name=self.name,
            config=partition.config,
            capacity=dict(partition.ledger.capacity),
            allocated=without_zeros(partition.queues.root.used),
            nodes=len(partition.nodes),
            reserved_nodes=len(partition.ledger.held_nodes),
            allocations=sum([app.placed for app in partition.apps.values()]),
            applications=states,
        )

    def queue_paths(self) -> list[str]:
        """Parents first, and siblings in order of name."""
        return [queue.path for queue in self._partition.queues.root.subtree()]

    def has_queue(self, path: str) -> bool:
        return path in self._partition.queues.by_path

    def queues(self, paths: Iterable[str] | None = None) -> Iterator[QueueView | None]:
        """By default all, in the order of `queue_paths`. Even for one, all applications are counted."""
        return queues.views(self._partition, self.queue_paths() if paths is None else paths)

    def node_ids(self) -> list[str]:
        return sorted(self._partition.nodes)

    def node(self, node_id: str) -> NodeView | None:
        node = self._partition.nodes.get(node_id)
        return nodes.view(self._partition, node) if node else None

    def nodes(self) -> Iterator[NodeView]:
        """In order of ID."""
        return filter(None, map(self.node, self.node_ids()))

    def application_ids(self, queue: str = "") -> list[str]:
        """The live ones in order of arrival, or only those directly in one queue."""
        within = self._partition.queues.by_path.get(queue) if queue else self._partition
        return list(within.apps) if within else []

    def application(self, application_id: str) -> ApplicationView | None:
        app = self._partition.apps.get(application_id)
        return applications.view(self._partition, app) if app else None

    def ended_applications(self) -> Iterator[ApplicationView]:
        """The completed, failed and rejected ones that are still kept, in the order that they ended."""
        return applications.ended_views(self._partition)

    def applications_at(self, name: str) -> Iterator[str | None]:
        """The IDs of those that run on the node, or have the key, pod or `namespace/pod`, of this name."""
        return applications.ids_at(self._partition, name)

    # The next four list, in order of key, what there is when they are called, even if it ends meanwhile.

    def waiting_asks(self, application_id: str) -> Iterator[AskView]:
        app = self._partition.apps.get(application_id)
        return applications.ask_views(app.waiting_asks() if app else ())

    def allocations(self, application_id: str) -> Iterator[AskView]:
        app = self._partition.apps.get(application_id)
        return applications.ask_views(app.allocations() if app else ())

    def allocations_on(self, node_id: str) -> Iterator[AskView]:
        node = self._partition.nodes.get(node_id)
        return applications.ask_views(ask for ask in (node.allocations if node else ()) if not ask.foreign)

    def foreign_allocations_on(self, node_id: str) -> Iterator[AskView]:
        node = self._partition.nodes.get(node_id)
        return applications.ask_views(ask for ask in (node.allocations if node else ()) if ask.foreign)

    def usage(self, kind: UsageKind, name: str = "") -> Iterator[UsageView]:
        """Of each user or group that has a live application, in order of name, or only of one."""
        return usage.views(self._partition, kind, name)

    def reasons(self, application_ids: Collection[str] | None = None) -> Iterator[WaitingAsks | None]:
        """Why asks wait: all, or those of some applications. Every reader of reasons comes through here.

        An application's come together, first in line first. Ask for many at once, which is far cheaper.
        """
        return waiting_in(self._partition, application_ids)

    def explain(self, application_id: str) -> Iterator[Explanation | None]:
        """The full answers for a live application, first in line first."""
        app = self._partition.apps.get(application_id)
        return explain_application(self._partition, app) if app else iter(())

    def audit(self) -> Iterator[Fault | None]:
        """One item for each fault that is found."""
        return audit.faults(self._partition)
