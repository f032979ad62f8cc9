"""Asks the scheduler whether a queue has room for a PodGroup that has no pods yet."""

import asyncio
import time
from dataclasses import dataclass

import structlog

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import SchedulerError
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroup, PodGroups
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.resources import capped, scheduler_units
from fairhorn_shims.kubeapi import ObjectMeta

log = structlog.get_logger()

_LEAST_REST_SECONDS = 0.25
_REST_PER_WORK = 9
_MOST_ASKS = 256
_QUOTA = (admin.REASON_QUEUE_LIMIT, admin.REASON_BUDGET)


@dataclass(slots=True)
class _Candidate:
    group: PodGroup
    admitted: bool | None = None


class Admission:
    def __init__(self, dialect: PodGroups) -> None:
        self._dialect = dialect
        self._context = dialect.around.context
        self._candidates: dict[str, _Candidate] = {}
        self._due = asyncio.Event()

    def verdict(self, group: PodGroup) -> bool | None:
        """None until the scheduler has been asked. The group's gang is touched when the answer changes."""
        if not group.wants.min_resources:
            return True
        candidate = self._candidates.get(group.metadata.uid)
        if candidate is None or candidate.group.spec != group.spec:
            candidate = self._candidates[group.metadata.uid] = _Candidate(group)
            self._due.set()
        return candidate.admitted

    def look_again(self) -> None:
        if self._candidates:
            self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            await self._context.client.flush()
            began = time.monotonic()
            await self._review()
            await asyncio.sleep(max(_LEAST_REST_SECONDS, min(time.monotonic() - began, 1.0) * _REST_PER_WORK))

    async def _review(self) -> None:
        obstacles: dict[bytes, str] = {}
        for uid, candidate in list(self._candidates.items()):
            group = self._dialect.informer.objects.get(uid)
            if group is None or (group.status or {}).get("phase") not in (None, "", "Pending"):
                self._candidates.pop(uid, None)
            elif not candidate.admitted:
                request = self._request(candidate.group)
                if (question := request.SerializeToString(deterministic=True)) not in obstacles:
                    obstacles[question] = await self._obstacle(request)
                self._decide(candidate, obstacles[question])

    def _decide(self, candidate: _Candidate, obstacle: str) -> None:
        group, dialect = candidate.group, self._dialect
        if candidate.admitted is None and obstacle:
            note = dialect.around.mirror.names.rewrite(obstacle, group.metadata.namespace.__eq__)
            self._context.events.record(dialect.resource, group.metadata, "Unschedulable", note, warning=True)
        if candidate.admitted is not (not obstacle):
            candidate.admitted = not obstacle
            dialect.gang_of(group).touch()

    async def _obstacle(self, request: admin.DryRunRequest) -> str:
        """Only a queue's maximum or budget is one: it takes pods to make an autoscaler add nodes."""
        try:
            answer = await self._context.client.dry_run(request)
        except SchedulerError as error:
            log.warning("cannot tell whether a PodGroup has quota; admitting it", error=str(error))
            return ""
        causes = answer.causes if answer.outcome == admin.DryRunResponse.WAITS else ()
        return "; ".join(cause.message for cause in causes if cause.reason in _QUOTA)

    def _request(self, group: PodGroup) -> admin.DryRunRequest:
        """The pods are taken to be alike, and to run as the namespace's default service account."""
        context, wants = self._context, group.wants
        nobody = Pod(ObjectMeta(namespace=group.metadata.namespace))
        spec = self._dialect.around.mirror.pods.asks.named_application(nobody)
        total = capped(scheduler_units(wants.min_resources))
        count = min(max(wants.min_member, 1), _MOST_ASKS)
        shares = [
            {name: amount // count + (index < amount % count) for name, amount in total.items()}
            for index in range(count)
        ]
        kind = context.cluster.priority_classes.by_name.get(wants.priority_class_name)
        return admin.DryRunRequest(
            queue=self._dialect.queue(group),
            user=spec.user,
            groups=spec.groups,
            application_tags=spec.tags,
            asks=[admin.DryRunAsk(resources=share) for share in shares if any(share.values())],
            priority=kind.value if kind else 0,
            may_preempt=True,
        )
