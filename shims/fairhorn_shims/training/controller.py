"""One pass over one job: write how it stands, then make its pods, services and PodGroup match."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from fairhorn_shims.kubeapi import (
    ApiClient,
    ApiError,
    EventRecorder,
    Expectations,
    KubeObject,
    Resource,
    StatusWriter,
    WorkQueue,
    parse_time,
    resources,
)

from . import progress
from .caches import Caches
from .frameworks import Framework
from .groups import DIALECTS, group_patch
from .manifests import pod_for, service_for
from .objects import Job, Json, Pod, PodGroup
from .progress import FINAL, History, Progress
from .settings import TrainingSettings
from .spec import InvalidJob, Role, end_policy

log = structlog.get_logger()

_OUR_MANAGERS = (None, "", "kubeflow.org/training-operator")
_LARGEST_BATCH = 16


@dataclass(frozen=True)
class Snapshot:
    """A job and its objects at one instant.

    `blocked_for` belongs to that instant too. Asked any later, the expectations could be satisfied by
    events that this snapshot does not show, and the pass would create their pods a second time.
    """

    resource: Resource
    job: Job
    pods: dict[str, Pod]
    unjudged: dict[str, Pod]
    services: dict[str, KubeObject]
    group: PodGroup | None
    blocked_for: float


class Controller:
    def __init__(self, api: ApiClient, settings: TrainingSettings, *, expiry_seconds: float = 300.0) -> None:
        self._api = api
        self._settings = settings
        self._dialect = DIALECTS.get(settings.pod_groups)
        self._expectations = Expectations(api, expiry_seconds=expiry_seconds)
        self._statuses = StatusWriter(api)
        self._events = EventRecorder(api, "fairhorn-training")
        self._queue = WorkQueue[str](self._reconcile, workers=8, longest_pause=30)
        self._histories: dict[str, History] = {}
        groups = self._dialect.resource if self._dialect else None
        self._caches = Caches(api, settings.namespace, groups, self._expectations, self._queue.add)

    @property
    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._caches.informers)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._caches.informers:
                tasks.create_task(informer.run())
            for informer in self._caches.informers:
                await informer.synced.wait()  # or what exists already would be created again
            log.info("managing training jobs", jobs=len(self._caches.jobs))
            tasks.create_task(self._events.run())
            tasks.create_task(self._queue.run())

    async def _reconcile(self, uid: str) -> None:
        caches = self._caches
        framework, job = caches.jobs.get(uid, (None, None))
        if not framework or not job or job.metadata.deletion_timestamp or not _is_ours(job):
            self._drop_history(uid)
            for part in (self._expectations, self._statuses, self._queue):
                part.forget(uid)
            return
        seen = Snapshot(
            framework.kind.resource,
            job,
            caches.pods.of(job),
            dict(caches.unjudged.get(uid, {})),
            caches.services.of(job),
            caches.groups.of(job).get(job.metadata.name),
            self._expectations.blocked_for(uid),
        )
        if progress.state_of(job.status) in FINAL:
            late = self._too_late(seen, framework)
            await self._statuses.write(
                seen.resource, job.metadata, job.status, partial(progress.final, seen.pods)
            )
            await self._clean_up(seen, late)
            return
        try:
            await self._advance(seen, framework(job, self._settings))
        except InvalidJob as error:
            await self._publish(seen, partial(progress.invalid, kind=seen.resource.kind, problem=str(error)))

    async def _advance(self, seen: Snapshot, job: Framework) -> None:
        uid = seen.job.metadata.uid
        history = self._histories.setdefault(uid, History())

        def judge(stored: progress.Status) -> Progress:
            pods = seen.pods if progress.is_being_cleared(stored) else seen.pods | seen.unjudged
            return progress.assess(job, pods, stored, history, time.time())

        now = await self._publish(seen, judge)
        self._caches.judged(uid, seen.unjudged)
        if now is None or now.state in FINAL:
            return  # the event of that write brings the pass that cleans up
        if now.deadline is not None:
            self._wake_at(uid, now.deadline)
        if self._dialect and seen.group:
            wanted = self._dialect.group_for(job.spec, self._caches.priority_of)
            if now.state != "Suspended" and (patch := group_patch(seen.group, wanted)):
                await self._api.patch(self._dialect.resource.path(*_name_of(seen.group)), patch)

        try:
            if seen.blocked_for:
                return
            if now.requeues:
                await self._delete(seen, seen.pods.values(), (), group=False)
                return
            if now.state == "Suspended":
                await self._delete(seen, seen.pods.values(), seen.services.values(), group=True)
                return
            names = {name for role in job.spec.roles.values() for name in role.pod_names}
            surplus = [pod for name, pod in seen.pods.items() if name not in names]
            history.dismissed.update(pod.metadata.uid for pod in surplus)
            services = [service for name, service in seen.services.items() if name not in names]
            await self._delete(seen, [*surplus, *now.to_replace], services, group=False)
            await self._create_missing(seen, job)
        finally:
            if wait := self._expectations.blocked_for(uid):
                self._queue.add(uid, after=wait)  # the event may never come
            elif seen.blocked_for:
                self._queue.add(uid)

    async def _publish(self, seen: Snapshot, judge: Callable[[progress.Status], Progress]) -> Progress | None:
        """Write the status, and return the judgement behind it; None if the job is gone.

        The writer calls back with the newest status that it knows, so a stale cache cannot revive a job
        that has ended or overlook a suspension.
        """
        judgements: list[Progress] = []

        def desired(stored: progress.Status) -> Json:
            state = progress.state_of(stored)
            judgements.append(Progress(state, {}) if state and state in FINAL else judge(stored))
            return judgements[-1].status

        metadata = seen.job.metadata
        if not await self._statuses.write(seen.resource, metadata, seen.job.status, desired):
            return None
        latest = judgements[-1]
        if latest.news:
            reason, message = latest.news
            log.info("job changed", job="/".join(_name_of(seen.job)), reason=reason, message=message)
            self._record(seen, reason, message, warning=latest.state in ("Failed", "Restarting"))
        return latest

    async def _create_missing(self, seen: Snapshot, job: Framework) -> None:
        dialect, spec = self._dialect, job.spec
        if dialect:
            if seen.group is None:
                await self._create(seen, dialect.resource, dialect.group_for(spec, self._caches.priority_of))
            # Only the start waits for admission: a group set back to Pending must still get its replacements.
            if not seen.pods and not dialect.admits_pods(seen.group):
                return

        async def create_service(role: Role, index: int) -> None:
            await self._create(seen, resources.SERVICES, service_for(spec, role, index))

        async def create_pod(role: Role, index: int) -> None:
            await self._create(
                seen, resources.PODS, pod_for(job, role, index, dialect), f"{role.field}.template"
            )

        replicas = [
            (role, index, name) for role in spec.roles.values() for index, name in enumerate(role.pod_names)
        ]
        await _in_batches(
            [partial(create_service, r, i) for r, i, name in replicas if name not in seen.services]
        )
        missing = [partial(create_pod, r, i) for r, i, name in replicas if name not in seen.pods]
        if missing:
            self._warn_of_other_schedulers(seen, job)
        await _in_batches(missing)

    def _warn_of_other_schedulers(self, seen: Snapshot, job: Framework) -> None:
        ours = self._settings.scheduler_name
        others = [role for role in job.spec.roles.values() if role.scheduler_name not in ("", ours)]
        if others and self._dialect:
            named = ", ".join(f"{role.type} names {role.scheduler_name}" for role in others)
            note = f"A schedulerName other than {ours} is kept ({named}), so the gang may never fill."
            self._record(seen, "SetPodTemplateSchedulerName", note, warning=True)

    async def _create(self, seen: Snapshot, resource: Resource, body: Json, source: str = "") -> None:
        """`source` is the field of the job to blame if the API server finds the object malformed."""
        metadata = seen.job.metadata
        try:
            await self._expectations.create(metadata.uid, resource, metadata.namespace, body)
        except ApiError as error:
            malformed = error.status == 400 and "cannot be handled as" in error.message
            if source and (malformed or any(cause.startswith("FieldValue") for cause in error.causes)):
                raise InvalidJob(source, error.message) from error
            note = f"Cannot create {resource.kind} {body['metadata']['name']}: {error.message}"
            if error.status == 404 and resource.custom:
                note += f". Install the CRD {resource.plural}.{resource.group}, or change --pod-groups."
            self._record(seen, f"FailedCreate{resource.kind}", note, warning=True)
            raise

    def _too_late(self, seen: Snapshot, framework: type[Framework]) -> list[Pod]:
        """The pods of a job that has ended which go whatever its `cleanPodPolicy`: none may start now."""
        pending = [pod for pod in seen.pods.values() if pod.status.phase == "Pending"]
        if progress.state_of(seen.job.status) == "Failed":
            # One that is stuck on its node, say in an init container, may show why the job failed.
            return [pod for pod in pending if not pod.spec.node_name]
        try:
            job = framework(seen.job, self._settings)
        except InvalidJob:
            return pending
        # The room that the last pod frees may be given to a waiting one before the success is written.
        return pending + progress.started_late(job, seen.pods, self._caches.turns)

    async def _clean_up(self, seen: Snapshot, late: list[Pod]) -> None:
        """Never held back by expectations: one lost event must not leave a finished job's pods running."""
        metadata, policy = seen.job.metadata, end_policy(seen.job)
        self._drop_history(metadata.uid)
        doomed = {pod.metadata.name for pod in late}
        if policy.clean_pod_policy in ("Running", "All"):
            spared = {
                n for n, pod in seen.pods.items() if pod.finished and policy.clean_pod_policy == "Running"
            }
            doomed = (seen.pods.keys() | seen.services.keys()) - spared
        pods = [pod for name, pod in seen.pods.items() if name in doomed]
        services = [service for name, service in seen.services.items() if name in doomed]
        await self._delete(seen, pods, services, group=True)

        ended = seen.job.status.get("completionTime")
        if ended and policy.ttl_seconds_after_finished is not None:
            expiry = parse_time(ended) + policy.ttl_seconds_after_finished
            if time.time() < expiry:
                self._wake_at(metadata.uid, expiry)
            else:
                await self._api.delete(seen.resource.path(*_name_of(seen.job)), uid=metadata.uid)

    async def _delete(
        self, seen: Snapshot, pods: Iterable[Pod], services: Iterable[KubeObject], *, group: bool
    ) -> None:
        doomed: list[tuple[Resource, KubeObject]] = [(resources.PODS, pod) for pod in pods]
        doomed += [(resources.SERVICES, service) for service in services]
        if group and seen.group:
            doomed.append((self._caches.groups.resource, seen.group))
        delete = partial(self._expectations.delete, seen.job.metadata.uid)
        await _in_batches([partial(delete, resource, each.metadata) for resource, each in doomed])

    def _drop_history(self, uid: str) -> None:
        self._histories.pop(uid, None)
        self._caches.unjudged.pop(uid, None)

    def _wake_at(self, uid: str, when: float) -> None:
        self._queue.add(uid, after=max(when - time.time(), 0.01))

    def _record(self, seen: Snapshot, reason: str, note: str, *, warning: bool) -> None:
        self._events.record(
            seen.resource, seen.job.metadata, reason, note, warning=warning, action="Reconcile"
        )


def _is_ours(job: Job) -> bool:
    policy = job.spec.get("runPolicy")
    return not isinstance(policy, Mapping) or policy.get("managedBy") in _OUR_MANAGERS


def _name_of(item: KubeObject) -> tuple[str, str]:
    return item.metadata.namespace, item.metadata.name


async def _in_batches(calls: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """One call, then two, then four: a quota that refuses them all is asked once, not once a replica."""
    done, size = 0, 1
    while batch := calls[done : done + size]:
        for outcome in await asyncio.gather(*(call() for call in batch), return_exceptions=True):
            if outcome is not None:
                raise outcome
        done, size = done + size, min(2 * size, _LARGEST_BATCH)
