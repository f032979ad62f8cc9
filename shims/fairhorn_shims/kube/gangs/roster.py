"""Knows which gang each pod and application belongs to, and passes the shim's hooks on to it."""

import asyncio
from dataclasses import replace

import structlog

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import Allocation, Disconnected, Event, NodeRejected, Reregistered
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.gangs.base import Dialect, Gang, GangKey, Surroundings
from fairhorn_shims.kube.gangs.job_counts import JobCounts
from fairhorn_shims.kube.gangs.owners import Owners
from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroups
from fairhorn_shims.kube.gangs.pod_groups.gang import PodGroupGang
from fairhorn_shims.kube.gangs.pod_groups.kai import Kai
from fairhorn_shims.kube.gangs.pod_groups.kubernetes import Kubernetes
from fairhorn_shims.kube.gangs.pod_groups.plugins import SchedulerPlugins
from fairhorn_shims.kube.gangs.pod_groups.volcano import Volcano
from fairhorn_shims.kube.gangs.task_groups.dialect import TaskGroups
from fairhorn_shims.kube.gangs.topology import require_no_wider_owner, topology_tags
from fairhorn_shims.kube.gangs.workloads.annotated import Annotated
from fairhorn_shims.kube.gangs.workloads.gang import WorkloadGang
from fairhorn_shims.kube.gangs.workloads.job_set import JobSets
from fairhorn_shims.kube.gangs.workloads.jobs import Jobs
from fairhorn_shims.kube.gangs.workloads.leader_worker_set import LeaderWorkerSets
from fairhorn_shims.kube.gangs.workloads.workload_ref import WorkloadRefs
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.topology.network import Network
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import WorkQueue

log = structlog.get_logger()

# A step may wait for the scheduler or the API server, and should not hold up the other gangs.
_WORKERS = 8


class Gangs(Extension):
    def __init__(self, context: Context, mirror: Mirror, network: Network) -> None:
        self._network = network
        self._client = context.client
        self._pods = mirror.pods
        self._steps = WorkQueue[GangKey](self._step, workers=_WORKERS, longest_pause=15.0)
        around = Surroundings(
            context, mirror, self._steps, self._gang, self._regroup, self._outranked, self._tags_if_any
        )
        jobs = Jobs(context.api)
        self._job_counts = JobCounts(jobs)
        workloads = Annotated(around, jobs), JobSets(around, jobs), LeaderWorkerSets(around)
        watched = [context.cluster.pods.informer, *(each.owners for each in workloads)]
        self._owners = Owners(context, mirror.pods, self._regroup, watched)
        for each in workloads:
            each.listeners.append(self._owners.changed)
        # For a pod that speaks several, the first counts.
        self._dialects = (
            *(SchedulerPlugins(around), Volcano(around), Kubernetes(around), WorkloadRefs(around)),
            *(Kai(around), TaskGroups(around), *workloads),
        )
        self._gangs: dict[GangKey, Gang] = {}
        self._by_pod: dict[str, Gang] = {}
        self._by_application: dict[str, Gang] = {}
        mirror.pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for dialect in self._dialects:
                tasks.create_task(dialect.run())
            tasks.create_task(self._owners.run())
            # Until the scheduler has been told of every pod, any gang may look smaller than it is.
            await self._client.flush()
            await self._steps.run()

    async def synced(self) -> None:
        await asyncio.gather(*(dialect.synced() for dialect in self._dialects))
        await self._owners.synced()

    def started(self) -> None:
        for gang in list(self._gangs.values()):
            try:
                gang.started()
            except Exception:  # its first step tries again
                log.exception("cannot start a gang; carrying on with the others", gang="/".join(gang.key))

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        uid = pod.metadata.uid
        before = self._by_pod.get(uid)
        if new is None:
            now = None
        elif old is not None and old.spec.node_name:
            now = before  # a running pod stays in its application, whatever its labels become
        else:
            now = self._gang_named_by(new)
        if before and before is not now:
            del self._by_pod[uid]
            before.remove_pod(uid)
        if now:
            self._by_pod[uid] = now
            now.put_pod(pod)

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        for dialect in () if record.node else self._dialects:
            dialect.require_supported(record.pod)
        gang = self._by_pod.get(record.uid) or self._gangs.get((spec.namespace, spec.id))
        if not record.node:
            self._require_keepable(record.pod, spec, gang)  # before a gang is begun for it
        if gang is None or isinstance(gang, WorkloadGang):
            for dialect in self._dialects:
                spec = dialect.application_for(record, spec)
        return gang.application_for(record, spec) if gang else spec

    def application_started(self, app: App) -> None:
        namespace, name = app.spec.namespace, app.spec.id
        gang = self._by_pod.get(app.originator) or self._gangs.get((namespace, name))
        gang = gang or self._gangs.get((namespace, name.rpartition("~")[0]))  # resubmitted with no pod
        if gang and app.spec.id == gang.application_id:
            gang.app, self._by_application[app.id] = app, gang
            gang.application_started()
            gang.touch()

    def application_ended(self, app: App) -> None:
        gang = self._by_application.pop(app.id, None)
        if gang and gang.app is app:
            gang.app = None
            gang.application_ended()
            gang.touch()

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        gang = self._by_application.get(allocation.application_id)
        if tags := self._tags_if_any(record.pod, gang, record.app):
            allocation = replace(allocation, tags={**allocation.tags, **tags})
        return gang.allocation_for(record, allocation) if gang else allocation

    def intercept(self, event: Event) -> bool:
        if isinstance(event, Reregistered | Disconnected | NodeRejected):
            return False
        gang = self._by_application.get(event.application_id)
        return gang is not None and gang.intercept(event)

    def watched(self, fresh: bool, response: admin.WatchResponse) -> None:
        for asks in response.waiting:
            if gang := self._by_application.get(asks.application_id):
                gang.asks_wait(asks)

    def group_uids(self, key: GangKey) -> list[str]:
        """Empty unless the gang has a PodGroup."""
        gang = self._gangs.get(key)
        return gang.group_uids if isinstance(gang, PodGroupGang) else []

    def of_pod_group(self, namespace: str, name: str) -> PodGroupGang | None:
        dialects = (each for each in self._dialects if isinstance(each, PodGroups))
        gangs = (self._gangs.get((namespace, f"{each.prefix}:{name}")) for each in dialects)
        return next((gang for gang in gangs if isinstance(gang, PodGroupGang) and gang.group_uids), None)

    def _require_keepable(self, pod: Pod, spec: ApplicationSpec, gang: Gang | None) -> None:
        self._owners.require_known(pod)
        owners = self._owners.above(pod)
        if gang.is_of_one_controller(pod) if gang else spec.catch_all:
            require_no_wider_owner(pod, owners)
        topology_tags(self._network, self._dialects, pod, owners, gang)

    def _tags_if_any(self, pod: Pod, gang: Gang | None, app: App | None = None) -> dict[str, str]:
        """A waiting pod whose topology cannot be kept is held before it gets here."""
        try:
            app = app or (gang.app if gang else None)
            return topology_tags(self._network, self._dialects, pod, self._owners.above(pod), gang, app)
        except Held:
            return {}

    def _gang_named_by(self, pod: Pod) -> Gang | None:
        for dialect in self._dialects:
            if name := dialect.gang_id(pod):
                return self._gang(dialect, (pod.metadata.namespace, name))
        return None

    def _gang(self, dialect: Dialect, key: GangKey) -> Gang:
        if key not in self._gangs:
            self._gangs[key] = dialect.new_gang(key)
        return self._gangs[key]

    def _regroup(self, pod: Pod) -> None:
        before = self._by_pod.get(pod.metadata.uid)
        self.pod_changed(None, pod)
        if record := self._pods.records.get(pod.metadata.uid):
            if self._by_pod.get(record.uid) is not before:
                self._pods.withdraw(record)
            self._pods.reconcile(record)

    def _outranked(self, dialect: Dialect, pod: Pod) -> bool:
        return any(each.gang_id(pod) for each in self._dialects[: self._dialects.index(dialect)])

    def _reconciled(self, record: PodRecord) -> None:
        if gang := self._by_pod.get(record.uid) or (record.app and self._by_application.get(record.app.id)):
            gang.touch()

    async def _step(self, key: GangKey) -> None:
        if gang := self._gangs.get(key):
            self._job_counts.credit(gang)
            await gang.step()
            if gang.is_over:
                del self._gangs[key]
                for dialect in self._dialects:
                    dialect.gang_over(key)
