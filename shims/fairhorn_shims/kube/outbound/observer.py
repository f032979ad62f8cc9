"""`--observe`: reports what would be done with each pod, in place of doing it."""

from collections.abc import Mapping

import structlog

from fairhorn_shims.client import ReleaseRequested
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kubeapi import WorkQueue

log = structlog.get_logger()

_RECOVERY_QUEUE = "root.@recovery@"


class Observer:
    def __init__(self, context: Context, pods: Pods) -> None:
        self._client = context.client
        self._pods = pods
        self._said: dict[str, dict[str, str]] = {}
        self._work = WorkQueue[str](self._report)
        pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        await self._work.run()

    def bind(self, record: PodRecord, node: str, tags: Mapping[str, str]) -> None:
        log.info("would bind", pod=record.pod.full_name, node=node)

    def stop(self, record: PodRecord, request: ReleaseRequested) -> None:
        log.warning("would delete", pod=record.pod.full_name, cause=request.message)

    def _reconciled(self, record: PodRecord) -> None:
        if not self._pods.is_current(record):
            self._said.pop(record.uid, None)
        elif record.owned:
            self._work.add(record.uid)

    async def _report(self, uid: str) -> None:
        record = self._pods.records.get(uid)
        if record is None:
            return
        facts = {}
        if app := record.app:
            if not app.queue and (explanations := await self._client.explain(app.id)):
                app.queue = explanations[0].queue
            if not app.queue or record.app is not app:
                return  # it was rejected, which brings the pod here again
            facts = {"application": app.id, "queue": app.queue, "user": app.spec.user}
        verdict = "would queue"
        if record.rejection:
            verdict, facts["cause"] = "would reject", record.rejection
        elif record.failure:
            verdict, facts["cause"] = "would fail", record.failure[1]
        elif record.held:
            verdict, facts["cause"] = "would hold back", record.held.message
        elif facts.get("queue") == _RECOVERY_QUEUE:
            verdict, facts["cause"] = (
                "would reject",
                "no queue accepts its application; running pods are kept",
            )
        if self._said.get(uid) != facts and self._pods.is_current(record):
            self._said[uid] = facts
            (log.info if verdict == "would queue" else log.warning)(
                verdict, pod=record.pod.full_name, **facts
            )
