"""Applications, their asks and their allocations."""

from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter

from fairhorn_contract.tags import POD_NAMESPACE

from ..books.partition import Partition
from ..model.application import Application
from ..model.ask import Ask
from ..model.gang import Placeholders
from ..model.reservation import Tier
from ..model.resources import total_of, without_models, without_zeros
from .frozen import ApplicationView, AskView, TaskGroupView


def view(partition: Partition, app: Application) -> ApplicationView:
    placed = app.allocations() if app.placed_placeholders else ()
    first = next((ask for ask in app.asks.values() if not ask.terms.spec.placeholder), None)
    return ApplicationView(
        partition=partition.name,
        spec=app.spec,
        queue=app.queue.path,
        state=app.state,
        state_log=app.state_log,
        submitted_at=app.submitted_at,
        started_at=app.started_at,
        peak=app.peak_usage(),
        allocated=without_zeros(app.used),
        in_placeholders=total_of(ask.shape.charge for ask in placed if ask.terms.spec.placeholder),
        pending=without_zeros(app.pending()),
        allocations=app.placed,
        waiting_asks=app.waiting,
        waiting_since=waiting_since(app) if app.waiting else None,
        priority=max([ask.priority for ask in _first_of_each_kind(app)], default=None),
        reserved_keys=tuple(sorted(ask.key for held in app.reservations for ask in held.asks)),
        task_groups=_task_groups(app.placeholders) if app.placeholders else (),
        override=app.override,
        first_pod=first.pod if first else "",
    )


def ended_views(partition: Partition) -> Iterator[ApplicationView]:
    for app in sorted([*partition.ended, *partition.rejected], key=attrgetter("ended_at")):
        yield ApplicationView(
            partition=partition.name,
            spec=app.spec,
            queue=app.queue_path,
            state=app.state,
            state_log=app.state_log,
            submitted_at=app.submitted_at,
            started_at=app.started_at,
            peak=dict(app.peak),
            ended_at=app.ended_at,
            rejection=app.rejection,
        )


def ask_views(asks: Iterable[Ask]) -> Iterator[AskView]:
    node_ids = {ask: ask.node.id if ask.node else "" for ask in asks}
    return (_ask_view(ask, node_ids[ask]) for ask in sorted(node_ids, key=attrgetter("key")))


def ids_at(partition: Partition, name: str) -> Iterator[str | None]:
    node = partition.nodes.get(name)
    on_node = {ask.app.id for ask in node.allocations if not ask.foreign} if node else set()
    namespace, _, pod = name.rpartition("/")
    for app in list(partition.apps.values()):
        found = (
            app.id in on_node
            or name in app.asks
            or any(
                ask.identity.pod_name == pod and namespace in ("", ask.identity.tags.get(POD_NAMESPACE))
                for ask in app.asks.values()
            )
        )
        yield app.id if found else None


def waiting_since(app: Application) -> float:
    """When the oldest of its waiting asks was made."""
    return min([ask.created_at for ask in _first_of_each_kind(app)], default=inf)


def _first_of_each_kind(app: Application) -> Iterable[Ask]:
    """In line and outside a gang, waiting asks are in groups of one priority, oldest first."""
    if app.waiting and (app.gang or app.is_held):
        return app.waiting_asks()
    return (group.asks[0] for group in app.groups.values())


def _task_groups(placeholders: Placeholders) -> tuple[TaskGroupView, ...]:
    return tuple(
        TaskGroupView(
            name=name, each=dict(its.each), count=its.count, replaced=its.replaced, timed_out=its.timed_out
        )
        for name, its in sorted(placeholders.task_groups.items())
    )


def _ask_view(ask: Ask, node_id: str) -> AskView:
    return AskView(
        key=ask.key,
        application_id="" if ask.foreign else ask.app.id,
        node_id=node_id,
        spec=ask.terms.spec,
        identity=ask.identity,
        resources=without_models(ask.shape.charge),
        devices=ask.shape.booking.given.names() if ask.shape.booking else (),
        required_node=ask.shape.required_node,
        created_at=ask.created_at,
        placed_at=ask.placed_at,
        has_claim=ask.reservation is not None and ask.reservation.tier >= Tier.VACANCY,
        leaving=ask.leaving,
    )
