"""Acts on each of the scheduler's events."""

from collections.abc import Mapping
from typing import Protocol

import structlog

from fairhorn_shims.client import (
    AllocationRejected,
    ApplicationChanged,
    ApplicationRejected,
    Disconnected,
    Event,
    NodeRejected,
    Placed,
    Released,
    ReleaseRequested,
    Reregistered,
)
from fairhorn_shims.kube.answers.names import Names
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.translate.hold import ERROR, SILENT, Held

log = structlog.get_logger()

_GANG_TIMEOUT = "ResourceReservationTimeout"


class Binds(Protocol):
    def bind(self, record: PodRecord, node: str, tags: Mapping[str, str]) -> None: ...


class Stops(Protocol):
    def stop(self, record: PodRecord, request: ReleaseRequested) -> None: ...


class Decisions:
    def __init__(self, context: Context, mirror: Mirror, names: Names, binder: Binds, stopper: Stops) -> None:
        self._names = names
        self._context = context
        self._applications = mirror.applications
        self._pods = mirror.pods
        self._binder = binder
        self._stopper = stopper

    async def run(self) -> None:
        async for event in self._context.client.events():
            try:
                if not any(extension.intercept(event) for extension in self._context.extensions):
                    self._handle(event)
            except Exception:
                log.exception("cannot act on a decision; carrying on with the others", decision=repr(event))

    def _handle(self, event: Event) -> None:
        match event:
            case Placed() if record := self._pods.records.get(event.key):
                self._binder.bind(record, event.node_id, event.tags)
            case ReleaseRequested() if record := self._pods.records.get(event.key):
                self._stopper.stop(record, event)
            case Released() if record := self._pods.records.get(event.key):
                # The pause lets the news arrive that its application has failed, if that is the cause.
                self._pods.ask_again(record, Held(event.message, reason=SILENT))
            case AllocationRejected() if record := self._pods.records.get(event.key):
                self._allocation_rejected(record, event)
            case ApplicationRejected() if app := self._applications.by_id.get(event.application_id):
                log.warning("an application was rejected", application=app.id, cause=event.reason)
                members = list(app.members.values())
                reason = self._names.for_pod(event.reason, members[0].pod) if members else ""
                self._applications.ended(app)
                for member in members:
                    self._pods.reject(member, reason)
            case ApplicationChanged() if app := self._applications.by_id.get(event.application_id):
                self._application_changed(app, event)
            case NodeRejected():
                log.error("the scheduler rejected a node", node=event.node_id, cause=event.reason)
            case Disconnected():
                log.warning("lost the scheduler; reconnecting", cause=event.reason)
            case Reregistered():
                log.info("reconnected to the scheduler")

    def _allocation_rejected(self, record: PodRecord, event: AllocationRejected) -> None:
        log.warning("the scheduler rejected a pod", pod=record.pod.full_name, cause=event.reason)
        if not record.node:
            self._pods.ask_again(
                record, Held(f"the scheduler rejected the pod: {event.reason}", reason=ERROR)
            )
        elif event.application_id and not event.kept:
            self._pods.reject(record, event.reason)

    def _application_changed(self, app: App, event: ApplicationChanged) -> None:
        if event.state in ("Failing", "Failed"):
            timed_out = app.spec.hard_gang or _GANG_TIMEOUT in event.message
            reason = _GANG_TIMEOUT if timed_out else "ApplicationFailed"
            what = "could not get room for its gang in time" if timed_out else f"failed: {event.message}"
            for member in list(app.members.values()):
                self._pods.fail(
                    member, reason, self._names.for_pod(f"application {app.id} {what}", member.pod)
                )
        if event.state in ("Completed", "Failed"):
            self._applications.ended(app)
            for member in list(app.members.values()):
                self._pods.ask_again(member)
