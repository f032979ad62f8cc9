"""Keeps each override for as long as its job lasts, whatever becomes of the application or of this process.

They are stored beside the queue configuration and not on the pods, where a user could write one.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec
import structlog

from fairhorn_contract.overrides import NO_OVERRIDE, Override, parse_override
from fairhorn_contract.tags import OVERRIDE
from fairhorn_shims.client import Application, ApplicationOverridden, Event
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.gangs import Gangs
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.stored import Stored
from fairhorn_shims.kube.translate.applications import ApplicationSpec, Identity
from fairhorn_shims.kube.translate.workloads import job_id, workload_id
from fairhorn_shims.kubeapi import ApiError, Backoff, WorkQueue

log = structlog.get_logger()

MOST_JOBS = 2000  # which a ConfigMap can hold
_KEY = "overrides.json"
# A Job waits up to 6 minutes before a retry.
_MEMORY_SECONDS = 600.0
_MOST_OWNERS = 8


class _Entry(msgspec.Struct):
    application: Identity
    override: Override
    owners: list[str]
    group_uids: list[str] = msgspec.field(default_factory=list)


@dataclass(eq=False)
class _Job:
    identity: Identity
    override: Override = NO_OVERRIDE
    owners: list[str] = field(default_factory=list)  # the uids of its pods' controllers, or of bare pods
    group_uids: list[str] = field(default_factory=list)  # if it has a PodGroup
    pods: dict[str, PodRecord] = field(default_factory=dict)


class Overrides(Extension):
    def __init__(self, context: Context, mirror: Mirror, gangs: Gangs) -> None:
        options = context.options
        namespace = options.config_namespace or context.api.namespace
        self.stored = Stored(context.api, namespace, f"{options.names[0]}-overrides")
        self._context = context
        self._gangs = gangs
        self._pods, self._applications = mirror.pods, mirror.applications
        self._jobs: dict[Identity, _Job] = {}
        self._by_pod: dict[str, _Job] = {}
        self._expected: dict[str, asyncio.Event] = {}
        self._expiry = WorkQueue[_Job](self._expire, workers=1)
        self._is_replaying = True

    def has_room_for(self, spec: ApplicationSpec) -> bool:
        return len(self._jobs) < MOST_JOBS or _identity(spec) in self._jobs

    def with_other_stages(self, apps: Iterable[App]) -> list[App]:
        """These, and the other live applications of their jobs."""
        found = dict.fromkeys(apps)
        jobs = {_identity(app.spec) for app in found}
        others = (
            app for app in self._applications.by_id.values() if app.live and _identity(app.spec) in jobs
        )
        return list(found | dict.fromkeys(others))

    def expect(self, app: App) -> asyncio.Event:
        """Is set once the scheduler next announces an override of this application."""
        heard = asyncio.Event()
        self._expected = {app.id: heard}
        return heard

    def set_apart(self, spec: ApplicationSpec, records: list[PodRecord]) -> None:
        """Give a workload an application of its own, so that the rest of its catch-all is left alone."""
        job = self._job(replace(spec, id=workload_id(records[0].pod)))
        for record in records:
            self._assign(record, job)
        self._regroup(records)

    def drop_unused(self) -> None:
        """A workload that was set apart, and has no override after all, goes back."""
        for job in [job for job in self._jobs.values() if job.override == NO_OVERRIDE]:
            self._forget(job)
            self._regroup(each for each in job.pods.values() if each.app and each.app.spec.catch_all)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.stored.run())
            tasks.create_task(self._expiry.run())

    async def synced(self) -> None:
        for entry in await self._load():
            job = _Job(entry.application, entry.override, entry.owners, entry.group_uids)
            self._jobs[job.identity] = job
        self._pods.listeners.append(self._reconciled)

    def started(self) -> None:
        self._is_replaying = False
        for job in self._jobs.values():
            self._expiry.add(job, after=_MEMORY_SECONDS)

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        if not self._jobs:
            return spec
        for each in (replace(spec, id=workload_id(record.pod)), spec) if spec.catch_all else (spec,):
            job = self._jobs.get(_identity(each))
            if job and self._is_another_job(job, record.pod):
                self._end(job, each)
            elif job:
                self._assign(record, job)
                return each
        self._assign(record, None)
        return spec

    def request_for(self, app: App, request: Application) -> Application:
        job = self._jobs.get(_identity(app.spec)) if self._jobs else None
        if job and not job.pods and self._has_another_group(job):
            self._forget(job)
            return request
        return replace(request, tags={**request.tags, OVERRIDE: job.override.encode()}) if job else request

    def intercept(self, event: Event) -> bool:
        if not isinstance(event, ApplicationOverridden):
            return False
        if app := self._applications.by_id.get(event.application_id):
            job = self._job(app.spec)
            job.override = parse_override(event.override)
            for record in app.members.values():
                self._assign(record, job)
            self._save()
            log.info("an operator overrode an application", application=app.id, override=event.override)
            if heard := self._expected.pop(app.id, None):
                heard.set()
        return True

    async def _load(self) -> list[_Entry]:
        """Held jobs would start without these, so it waits out any fault that may pass."""
        backoff = Backoff(0.5, 10.0)
        while True:
            try:
                return msgspec.json.decode((await self.stored.load()).get(_KEY, "[]"), type=list[_Entry])
            except (ApiError, ValueError) as error:
                log.warning("cannot read the operator's overrides", name=self.stored.name, cause=str(error))
                if isinstance(error, ValueError) or error.status == 403:
                    return []
            await asyncio.sleep(backoff.next())

    def _save(self) -> None:
        if not self._context.options.observe:
            jobs = [job for _, job in sorted(self._jobs.items()) if job.override != NO_OVERRIDE]
            entries = [_Entry(job.identity, job.override, job.owners, job.group_uids) for job in jobs]
            self.stored.save({_KEY: msgspec.json.encode(entries).decode()})

    def _job(self, spec: ApplicationSpec) -> _Job:
        identity = _identity(spec)
        if identity not in self._jobs:
            self._jobs[identity] = _Job(identity, group_uids=self._group_uids(identity))
            self._expiry.add(self._jobs[identity], after=_MEMORY_SECONDS)
        return self._jobs[identity]

    def _is_another_job(self, job: _Job, pod: Pod) -> bool:
        """Whoever uses an ID again must not inherit a priority. A controller's retry does."""
        if job.pods or _owner(pod) in job.owners:
            return False
        return not self._is_replaying if job.owners else self._has_another_group(job)

    def _has_another_group(self, job: _Job) -> bool:
        present = self._group_uids(job.identity)
        return bool(job.group_uids and present) and set(present).isdisjoint(job.group_uids)

    def _group_uids(self, identity: Identity) -> list[str]:
        namespace, name, *_ = identity
        return self._gangs.group_uids((namespace, name))

    def _assign(self, record: PodRecord, job: _Job | None) -> None:
        before = self._by_pod.pop(record.uid, None)
        if before and before is not job:
            del before.pods[record.uid]
            if not before.pods:
                self._expiry.forget(before)
                self._expiry.add(before, after=_MEMORY_SECONDS)
        if job:
            job.pods[record.uid], self._by_pod[record.uid] = record, job
            if (owner := _owner(record.pod)) not in job.owners and len(job.owners) < _MOST_OWNERS:
                job.owners.append(owner)
                self._save()

    def _reconciled(self, record: PodRecord) -> None:
        if record.uid in self._by_pod and not self._pods.is_current(record):
            self._assign(record, None)

    def _regroup(self, records: Iterable[PodRecord]) -> None:
        """Running pods too, or under `maxapplications` they could keep their own peers out."""
        for record in [each for each in records if not each.stopping]:
            if record.app and record.app.spec.identity != self._pods.asks.application(record).identity:
                self._pods.withdraw(record)
                self._pods.reconcile(record)

    async def _expire(self, job: _Job) -> None:
        if job.pods or self._jobs.get(job.identity) is not job:
            return
        app = self._applications.find(job.identity)
        awaits_pods = not job.owners and not set(self._group_uids(job.identity)).isdisjoint(job.group_uids)
        if awaits_pods or (app and app.live):
            self._expiry.add(job, after=_MEMORY_SECONDS)
        else:
            self._forget(job)

    def _end(self, job: _Job, spec: ApplicationSpec) -> None:
        self._forget(job)
        app = self._applications.find(spec.identity)
        if app and app.live and not app.members:  # the scheduler keeps an idle one a while, with its override
            self._context.client.remove_application(app.id)
            self._applications.ended(app)

    def _forget(self, job: _Job) -> None:
        del self._jobs[job.identity]
        for uid in job.pods:
            del self._by_pod[uid]
        self._expiry.forget(job)
        self._save()


def _identity(spec: ApplicationSpec) -> Identity:
    namespace, name, *rest = spec.identity
    return (namespace, job_id(name), *rest)


def _owner(pod: Pod) -> str:
    """A JobSet that restarts makes new Jobs."""
    meta = pod.metadata
    return meta.labels.get("jobset.sigs.k8s.io/jobset-uid") or (meta.controller or meta).uid
