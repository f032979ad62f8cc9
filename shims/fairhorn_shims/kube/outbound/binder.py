"""Binds placed pods. A pod's room is given up only when it is certain that the pod is not on the node."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from fairhorn_contract.tags import GANG_MIN
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices.tracker import Devices
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.inbound.promises import Promises
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.outbound.gang_starts import GangStarts
from fairhorn_shims.kube.outbound.provisioning import Provisioning
from fairhorn_shims.kube.outbound.stalls import Stalls
from fairhorn_shims.kube.records import App, Placement, PodRecord
from fairhorn_shims.kube.translate.applications import bind_annotations
from fairhorn_shims.kube.translate.hold import ERROR, SILENT, Held
from fairhorn_shims.kube.translate.nodes import NodeView
from fairhorn_shims.kube.translate.volumes import attachable, claim_keys
from fairhorn_shims.kubeapi import ApiError, Backoff, OutcomeUnknown, Refused, WorkQueue, resources

log = structlog.get_logger()

CONCURRENCY = 32
_REQUEST_SECONDS = 30.0
# A bind that keeps failing with no definite answer is tried for this long. Its room is then kept for
# longer than the API server works on any request, in case one of the attempts lands late.
_PERSIST_SECONDS = 120.0
_SETTLE_SECONDS = 70.0
# The pod is not told of failures that pass within this time.
_QUIET_SECONDS = 3.0
_DRAIN_SECONDS = 5.0
_PROVISIONING_POLL_SECONDS = 0.25
_PASSING_REFUSALS = (0, 401, 429)


@dataclass(slots=True, eq=False)
class _Binding:
    record: PodRecord
    placement: Placement
    node: NodeView
    provisioning: Provisioning | None = None
    backoff: Backoff | None = None
    # The first and the latest attempt whose outcome is unknown.
    doubted_since: float | None = None
    doubted_last: float = 0.0
    # Why no more attempts are made.
    refusal: str = ""

    def __str__(self) -> str:
        return self.record.pod.full_name


class Binder:
    def __init__(self, context: Context, mirror: Mirror, promises: Promises, devices: Devices) -> None:
        self._context = context
        self._mirror = mirror
        self._pods = mirror.pods
        self._promises = promises
        self._devices = devices
        self._stalls = Stalls()
        self._queue = WorkQueue[_Binding](self._step, workers=CONCURRENCY)
        self._short_gangs: dict[App, None] = {}
        self._starts = GangStarts(self._short_gangs.setdefault)
        self._pods.listeners.append(self._starts.reconciled)
        self._closing = False
        self._in_flight = 0
        self._drained = asyncio.Event()

    def bind(self, record: PodRecord, node: str, tags: Mapping[str, str]) -> None:
        binding = _Binding(record, self._pods.place(record, node), self._mirror.nodes[node])
        if claim_keys(record.pod) or attachable(record.pod, self._context.cluster.storage):
            binding.provisioning = Provisioning(self._context, node, binding.node.attributes)
        if binding.provisioning or record.pod.spec.resource_claims:
            # At once, so that a gang's members all have their volumes and devices before any is written.
            try:
                if record.pod.spec.resource_claims:
                    self._devices.take(record, tags)
                if binding.provisioning:
                    binding.provisioning.reserve(record.pod)
                self._pods.reconcile(record)
            except Held as held:
                self._misplaced(record, held)
        if record.placement is binding.placement:
            self._starts.placed(record, lambda: self._queue.add(binding))
        else:
            self._queue.add(binding)  # its step calls the gang off

    async def run(self) -> None:
        """Once cancelled, waits for requests in flight: the next leader must find them in its first list."""
        workers = asyncio.create_task(self._queue.run())
        try:
            await asyncio.gather(asyncio.shield(workers), self._stalls.run())
        finally:
            self._closing = True
            try:
                if self._in_flight:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._drained.wait(), _DRAIN_SECONDS)
            finally:
                workers.cancel()

    def _is_wanted(self, binding: _Binding) -> bool:
        record = binding.record
        return record.placement is binding.placement and not record.stopping and not self._closing

    def _misplaced(self, record: PodRecord, held: Held) -> None:
        if record.app and GANG_MIN in record.app.spec.tags:
            self._short_gangs[record.app] = None
        self._pods.ask_again(record, held)

    def _call_off_short_gangs(self) -> None:
        """A gang that the loss of a member has left too small starts over, as far as it is not bound."""
        while self._short_gangs:
            app, _ = self._short_gangs.popitem()
            members = list(app.members.values())
            if sum(bool(member.node) for member in members) < int(app.spec.tags.get(GANG_MIN, 0)):
                for member in members:
                    if not member.bound and not (member.placement and member.placement.attempted):
                        self._pods.ask_again(member)

    async def _step(self, binding: _Binding) -> None:
        await self._stalls.catch_up()
        self._call_off_short_gangs()
        if not self._is_wanted(binding):
            return
        try:
            if binding.doubted_since is not None or binding.refusal:
                ready = await self._resolve(binding)
            else:
                ready = await self._prepare(binding)
                self._call_off_short_gangs()
            if ready and self._is_wanted(binding) and self._still_has_room(binding):
                await self._attempt(binding)
        except ApiError as error:
            log.debug("will try again to bind", pod=str(binding), error=str(error))
            binding.backoff = binding.backoff or Backoff(0.2, 5.0)
            self._queue.add(binding, after=binding.backoff.next(error.retry_after))

    def _node_has_changed(self, binding: _Binding) -> bool:
        """It may have been cordoned while the pod stood in line here."""
        node = self._mirror.nodes[binding.placement.node]
        return not node.owned or (node is not binding.node and node.attributes != binding.node.attributes)

    def _still_has_room(self, binding: _Binding) -> bool:
        """If not, the pod is set on its way back to the line."""
        if self._promises.leave_room_for(binding.record):
            return True
        why = f"its room on {binding.placement.node} has been taken since it was chosen"
        if binding.placement.attempted:
            binding.refusal = why
            self._queue.add(binding)
        else:
            self._misplaced(binding.record, Held(why, reason=SILENT))
        return False

    def _may_leave(self, binding: _Binding) -> bool:
        """The same checks as the request leaves. If one fails, the next step acts on it."""
        # Only a first attempt waits out a stall, or a loop that always stalls would bind nothing.
        if binding.backoff is None and self._stalls.behind:
            return False
        return (
            self._is_wanted(binding)
            and not self._node_has_changed(binding)
            and self._promises.leave_room_for(binding.record)
        )

    async def _prepare(self, binding: _Binding) -> bool:
        record = binding.record
        if self._node_has_changed(binding):
            self._pods.ask_again(record)
            return False
        try:
            if await self._devices.advance(record) and (
                binding.provisioning is None or await binding.provisioning.advance(record.pod)
            ):
                return True
            self._queue.add(binding, after=_PROVISIONING_POLL_SECONDS)
        except Held as held:
            if self._is_wanted(binding):
                self._misplaced(record, held)
        return False

    async def _attempt(self, binding: _Binding) -> None:
        pod, app = binding.record.pod, binding.record.app
        meta = pod.metadata
        # The API server copies a Binding's annotations to the pod.
        trust_user = self._context.options.trust_user_annotation
        notes = bind_annotations(pod, app.spec, trust_user=trust_user) if app else {}
        body = {
            "metadata": {
                "name": meta.name,
                "namespace": meta.namespace,
                "uid": meta.uid,
                "annotations": notes,
            },
            "target": {"kind": "Node", "name": binding.placement.node},
        }
        binding.placement.attempted = True
        self._starts.binding(binding.record)
        self._in_flight += 1
        try:
            await self._context.api.request(
                "POST",
                f"{pod.path}/binding",
                body,
                attempts=1,
                timeout=_REQUEST_SECONDS,
                provided=lambda: self._may_leave(binding),
            )
        except ApiError as error:
            if isinstance(error, Refused) and error.status in _PASSING_REFUSALS:
                binding.placement.attempted = binding.doubted_since is not None
                raise
            if isinstance(error, OutcomeUnknown) and not _stopped_by_webhook(error):
                binding.doubted_last = time.monotonic()
                binding.doubted_since = binding.doubted_since or binding.doubted_last
                if binding.doubted_last - binding.doubted_since >= _QUIET_SECONDS:
                    self._tell(binding, str(error))
                if binding.doubted_last - binding.doubted_since < _PERSIST_SECONDS:
                    raise
            binding.refusal = str(error)
            self._queue.add(binding)
        else:
            self._confirm(binding, binding.placement.node)
        finally:
            self._in_flight -= 1
            if self._closing and not self._in_flight:
                self._drained.set()

    async def _resolve(self, binding: _Binding) -> bool:
        """Read what became of the pod. True if it is to be bound yet."""
        record = binding.record
        try:
            pod = await self._context.api.get(record.pod.path, Pod)
        except Refused as error:
            if error.status != 404:
                raise
            pod = None
        if not self._is_wanted(binding):
            return False
        if not binding.refusal and self._node_has_changed(binding):
            binding.refusal = f"node {binding.placement.node} has changed since it was chosen"
        if pod is None or pod.metadata.uid != record.uid or pod.finished:
            self._pods.drop(record.uid)
        elif pod.spec.node_name:
            self._confirm(binding, pod.spec.node_name)
        elif not binding.refusal:
            return True
        elif (
            binding.doubted_since and (rest := binding.doubted_last + _SETTLE_SECONDS - time.monotonic()) > 0
        ):
            self._tell(binding, binding.refusal)
            self._queue.add(binding, after=rest)
        else:
            log.warning("cannot bind", pod=str(binding), node=binding.placement.node, error=binding.refusal)
            pause = Held(f"the binding was refused: {binding.refusal}", "It is tried again.", reason=ERROR)
            record.placement = None
            self._pods.ask_again(record, pause)
        return False

    def _tell(self, binding: _Binding, why: str) -> None:
        """Only the first cause is told, because each attempt may fail in other words."""
        placement = binding.placement
        if not placement.trouble:
            kept = f"It keeps its room on {placement.node} while an earlier attempt may yet land"
            placement.trouble = f"the binding failed: {why}. {kept}"
            self._pods.reconcile(binding.record)

    def _confirm(self, binding: _Binding, node: str) -> None:
        record, placement = binding.record, binding.placement
        if node == placement.node:
            placement.confirmed = True
            note = f"Successfully assigned {record.pod.full_name} to {node}"
            self._context.events.record(
                resources.PODS, record.pod.metadata, "Scheduled", note, action="Binding"
            )
        if not record.bound:  # it went elsewhere, or its placement was given up while the request was out
            record.placement = Placement(node, attempted=True, confirmed=True)
            self._pods.reconcile(record)


def _stopped_by_webhook(error: ApiError) -> bool:
    """Admission runs before anything is stored, so this kind of 500 is a definite refusal."""
    return "failed calling webhook" in error.message or "denied the request" in error.message
