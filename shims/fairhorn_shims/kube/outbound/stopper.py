"""Ends pods: deletes those that the scheduler releases, and fails those that it will never place."""

import time
from dataclasses import replace

import structlog

from fairhorn_shims.client import ReleaseRequested, Termination
from fairhorn_shims.kube.answers.names import Names
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.outbound.waiting import is_scheduled
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.tags import kubelet_deadline
from fairhorn_shims.kubeapi import Refused, WorkQueue, resources
from fairhorn_shims.kubeapi.statusdiff import Status

log = structlog.get_logger()

_OWNER = "released pods"
# `kubectl apply` may bring a queue and its first pod together, and the pod's watch may be the faster.
_REJECTION_GRACE_SECONDS = 3.0
# A kubelet looks for pods past their deadline only every few seconds.
_KUBELET_LAG_SECONDS = 15.0


class Stopper:
    def __init__(self, context: Context, pods: Pods, names: Names) -> None:
        self._context = context
        self._names = names
        self._pods = pods
        self._queue = WorkQueue[str](self._step, workers=8, longest_pause=15.0)
        pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        await self._queue.run()

    def stop(self, record: PodRecord, request: ReleaseRequested) -> None:
        """The release is confirmed when the watch shows the pod finished or gone."""
        placeholder = record.allocation is not None and record.allocation.placeholder
        if not placeholder and record.placement and not record.placement.attempted:
            self._pods.ask_again(record)  # it has not started, so it need only go back in line
            return
        message = self._names.for_pod(request.message, record.pod)
        record.stopping = replace(request, message=message)
        if message != request.message:
            in_full = self._names.rewrite(request.message, lambda _: True)
            log.info("stopping a pod", pod=record.pod.full_name, cause=in_full)
        self._queue.add(record.uid)

    def _reconciled(self, record: PodRecord) -> None:
        if record.failure:
            self._queue.add(record.uid)
        elif record.rejection and not record.node:
            self._queue.add(record.uid, after=_REJECTION_GRACE_SECONDS)

    async def _step(self, uid: str) -> None:
        record = self._pods.records.get(uid)
        if record is None or record.pod.terminating:
            return
        if record.stopping:
            await self._delete(record, record.stopping)
        elif record.node:
            return
        elif record.failure:
            await self._fail(record, *record.failure)
        elif record.rejection:
            self._pods.fail(record, "ApplicationRejected", record.rejection)

    async def _delete(self, record: PodRecord, request: ReleaseRequested) -> None:
        pod, context = record.pod, self._context
        due = kubelet_deadline(pod) if request.reason is Termination.TIMEOUT else None
        if due and (rest := due + _KUBELET_LAG_SECONDS - time.time()) > 0:
            # The kubelet fails the pod with DeadlineExceeded, which keeps its status and its logs.
            self._queue.add(record.uid, after=rest)
            return
        if request.reason is Termination.PREEMPTED_BY_SCHEDULER:
            condition = {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "PreemptionByScheduler",
                "message": f"{pod.spec.scheduler_name}: {request.message}",
            }
            try:
                await context.status.write(
                    resources.PODS, pod.metadata, pod.status, {"conditions": [condition]}
                )
            except Refused as error:
                if error.status not in (400, 403, 422):
                    raise
                log.warning("cannot mark a victim; deleting it anyway", pod=pod.full_name, error=str(error))
        await context.expectations.delete(_OWNER, resources.PODS, pod.metadata)
        if request.reason is not Termination.PLACEHOLDER_REPLACED:
            reason = "TimedOut" if request.reason is Termination.TIMEOUT else "Preempted"
            log.info("deleted a pod", pod=pod.full_name, reason=reason, cause=request.message)
            context.warn(pod, reason, request.message)

    async def _fail(self, record: PodRecord, reason: str, message: str) -> None:
        def failed(stored: Status) -> Status | None:
            return None if is_scheduled(stored) else {"phase": "Failed", "reason": reason, "message": message}

        pod = record.pod
        await self._context.status.write(resources.PODS, pod.metadata, pod.status, failed)
        log.warning("failed a pod", pod=pod.full_name, reason=reason, cause=message)
        self._context.warn(pod, reason, message)
