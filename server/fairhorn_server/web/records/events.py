"""Events in YuniKorn's terms, and how the core's record expands into them."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain
from typing import NamedTuple

from fairhorn_scheduler import (
    AllocationReleased,
    ApplicationAdded,
    ApplicationMoved,
    ApplicationRemoved,
    AppState,
    AskAdded,
    AskCancelled,
    AskChanged,
    Entry,
    ForeignAdded,
    ForeignRemoved,
    NodeAdded,
    NodeChanged,
    NodeRemoved,
    Placed,
    QueueAdded,
    QueueChanged,
    QueueRemoved,
    Released,
    StateChanged,
    Termination,
)

from ...translate.commands import Rejection


class Subject(IntEnum):
    REQUEST = 1
    APP = 2
    NODE = 3
    QUEUE = 4


class Change(IntEnum):
    NONE = 0
    SET = 1
    ADD = 2
    REMOVE = 3


class Detail(IntEnum):
    NONE = 0
    REQUEST_CANCEL = 100
    REQUEST_TIMEOUT = 102
    APP_ALLOC = 200
    APP_REQUEST = 201
    APP_REJECT = 202
    APP_NEW = 203
    APP_ACCEPTED = 204
    APP_RUNNING = 206
    APP_COMPLETING = 207
    APP_COMPLETED = 208
    APP_FAILING = 209
    APP_FAILED = 210
    APP_RESUMING = 211
    NODE_DECOMISSION = 300
    NODE_SCHEDULABLE = 302
    NODE_ALLOC = 303
    NODE_CAPACITY = 304
    QUEUE_DYNAMIC = 401
    QUEUE_TYPE = 402
    QUEUE_MAX = 403
    QUEUE_GUARANTEED = 404
    QUEUE_APP = 405
    ALLOC_CANCEL = 500
    ALLOC_PREEMPT = 501
    ALLOC_TIMEOUT = 502
    ALLOC_REPLACED = 503
    ALLOC_NODEREMOVED = 504


class Event(NamedTuple):
    subject: Subject
    object_id: str
    change: Change
    detail: Detail = Detail.NONE
    reference_id: str = ""
    resources: Mapping[str, int] | None = None
    message: str = ""


_STATES: dict[AppState, Detail] = {
    state: Detail[f"APP_{state.name}"] for state in AppState if state is not AppState.REJECTED
}
_ENDINGS = {
    Termination.STOPPED_BY_RM: Detail.ALLOC_CANCEL,
    Termination.TIMEOUT: Detail.ALLOC_TIMEOUT,
    Termination.PREEMPTED_BY_SCHEDULER: Detail.ALLOC_PREEMPT,
    Termination.PLACEHOLDER_REPLACED: Detail.ALLOC_REPLACED,
}


def of_entries(entries: Sequence[Entry]) -> Iterator[Event]:
    return chain.from_iterable(map(of_entry, entries))


def of_entry(entry: Entry) -> Sequence[Event]:
    """What happens to an allocation is an event for its application, and another for its node."""
    match entry:
        case AskAdded(_, app, key, resources) | AskChanged(_, app, key, resources):
            return [Event(Subject.APP, app, Change.ADD, Detail.APP_REQUEST, key, resources)]
        case AskCancelled(_, app, key, resources):
            return [Event(Subject.APP, app, Change.REMOVE, Detail.REQUEST_CANCEL, key, resources)]
        case Placed(application_id=app, key=key, node_id=node, spec=spec):
            return [
                Event(Subject.APP, app, Change.ADD, Detail.APP_ALLOC, key, spec.resources),
                Event(Subject.NODE, node, Change.ADD, Detail.NODE_ALLOC, key, spec.resources),
            ]
        case Released(node_id=""):
            return [_of_release(entry, Detail.REQUEST_TIMEOUT)]
        case AllocationReleased(_, release):
            detail = Detail.ALLOC_NODEREMOVED if entry.node_removed else _ENDINGS[release.termination]
            return [
                _of_release(release, detail),
                Event(
                    Subject.NODE,
                    release.node_id,
                    Change.REMOVE,
                    Detail.NODE_ALLOC,
                    release.key,
                    release.resources,
                ),
            ]
        case StateChanged(application_id=app, state=state, message=message):
            return [Event(Subject.APP, app, Change.SET, _STATES[state], message=message)]
        case ApplicationAdded(_, app, queue):
            return [
                Event(Subject.APP, app, Change.ADD, Detail.APP_NEW),
                Event(Subject.QUEUE, queue, Change.ADD, Detail.QUEUE_APP, app),
            ]
        case ApplicationMoved(_, app, queue, old_queue):
            return [
                Event(Subject.QUEUE, old_queue, Change.REMOVE, Detail.QUEUE_APP, app),
                Event(Subject.QUEUE, queue, Change.ADD, Detail.QUEUE_APP, app),
            ]
        case ApplicationRemoved(_, app, queue):
            return [
                Event(Subject.QUEUE, queue, Change.REMOVE, Detail.QUEUE_APP, app),
                Event(Subject.APP, app, Change.REMOVE),
            ]
        case ForeignAdded(_, key, node, resources):
            return [Event(Subject.NODE, node, Change.ADD, Detail.NODE_ALLOC, key, resources)]
        case ForeignRemoved(_, key, node, resources):
            return [Event(Subject.NODE, node, Change.REMOVE, Detail.NODE_ALLOC, key, resources)]
        case NodeAdded(_, node, capacity):
            return [Event(Subject.NODE, node, Change.ADD, resources=capacity)]
        case NodeChanged():
            return list(_of_node_change(entry))
        case NodeRemoved(_, node):
            return [Event(Subject.NODE, node, Change.REMOVE, Detail.NODE_DECOMISSION)]
        case QueueAdded(_, path, managed):
            return [Event(Subject.QUEUE, path, Change.ADD, Detail.NONE if managed else Detail.QUEUE_DYNAMIC)]
        case QueueChanged():
            return list(_of_queue_change(entry))
        case QueueRemoved(_, path, managed):
            return [
                Event(Subject.QUEUE, path, Change.REMOVE, Detail.NONE if managed else Detail.QUEUE_DYNAMIC)
            ]
    return []


def of_rejected_application(rejection: Rejection) -> Event:
    return Event(Subject.APP, rejection.id, Change.SET, Detail.APP_REJECT, message=rejection.reason)


def of_rejected_ask(rejection: Rejection) -> Event:
    return Event(
        Subject.REQUEST,
        rejection.id,
        Change.NONE,
        reference_id=rejection.application_id,
        message=rejection.reason,
    )


def _of_release(release: Released, detail: Detail) -> Event:
    return Event(
        Subject.APP,
        release.application_id,
        Change.REMOVE,
        detail,
        release.key,
        release.resources,
        release.message,
    )


def _of_node_change(change: NodeChanged) -> Iterator[Event]:
    event = partial(Event, Subject.NODE, change.node_id, Change.SET)
    if change.capacity is not None:
        yield event(Detail.NODE_CAPACITY, resources=change.capacity)
    if change.schedulable is not None:
        yield event(Detail.NODE_SCHEDULABLE, message=f"schedulable: {str(change.schedulable).lower()}")


def _of_queue_change(change: QueueChanged) -> Iterator[Event]:
    event = partial(Event, Subject.QUEUE, change.path, Change.SET)
    if change.leaf is not None:
        yield event(Detail.QUEUE_TYPE, message=f"leaf queue: {str(change.leaf).lower()}")
    if change.max is not None:
        yield event(Detail.QUEUE_MAX, resources=change.max)
    if change.guaranteed is not None:
        yield event(Detail.QUEUE_GUARANTEED, resources=change.guaranteed)
