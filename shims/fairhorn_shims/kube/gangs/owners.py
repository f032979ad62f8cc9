"""The controllers above a pod, of whatever kind, since a required level may be written on any of them.

A kind is watched from the moment that a pod names it. Its watch may lag behind that of the pods, so only
the API server can say that an owner does not exist.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.topology.wishes import inherited
from fairhorn_shims.kube.translate.hold import SILENT, SKIPPED, Held
from fairhorn_shims.kubeapi import Informer, KubeObject, Refused, Resource, Struct, WorkQueue
from fairhorn_shims.kubeapi.objects import OwnerReference

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")
_ONE_POD_A_NODE = ("DaemonSet", "Node")
_LONGEST_CHAIN = 8
_MOST_REMEMBERED = 50_000
_FIRST_LIST_SECONDS = 20.0
_LAG_SECONDS = 2.0
_POLL_SECONDS = 0.2


class Owner(NamedTuple):
    kind: str
    name: str
    annotations: dict[str, str]
    """Those that count for its pods."""


class _Wanted(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class _Served(Struct):
    name: str
    kind: str
    namespaced: bool


class _Discovery(Struct):
    resources: tuple[_Served, ...] = ()


class _Found(Struct):
    items: tuple[KubeObject, ...] | None = None


class Owners:
    def __init__(
        self,
        context: Context,
        pods: Pods,
        regroup: Callable[[Pod], None],
        watched: Iterable[Informer[Any]],
    ) -> None:
        """Whoever runs the `watched` passes their changes on to `changed`."""
        self._context, self._pods, self._regroup = context, pods, regroup
        self._informers = {(each.resource.api_version, each.resource.kind): each for each in watched}
        self._cluster_wide: set[Resource] = set()
        self._new_informers: asyncio.Queue[Informer[Any]] = asyncio.Queue()
        self._lookups = WorkQueue[_Wanted](self._look_up, longest_pause=15.0)
        self._awaited: dict[str, dict[str, Pod]] = {}  # by the uid of an owner and then of a pod
        self._late: set[str] = set()  # so long awaited that the pods are told
        self._done_without: dict[str, None] = {}  # owners that do not exist or may not be read

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._lookups.run())
                while True:
                    tasks.create_task((await self._new_informers.get()).run())
        finally:
            self._awaited.clear()  # so that no timer acts after the term

    async def synced(self) -> None:
        """Running members must be sent with their owners' levels, or they would not bind later ones."""
        context = self._context
        for pod in context.cluster.pods.by_name.values():
            if pod.spec.scheduler_name in context.options.names and not pod.finished:
                self._first_unknown(pod)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_SECONDS):
                while self._awaited:
                    await asyncio.sleep(0.02)

    def above(self, pod: Pod) -> list[Owner]:
        """Those that are known, nearest first. What a pod says of itself does not count for those it owns."""
        return [
            Owner(reference.kind, reference.name, {} if reference.kind == "Pod" else inherited(owner))
            for reference, owner in self._chain(pod)
        ]

    def require_known(self, pod: Pod) -> None:
        """Raises Held while an owner is being looked for."""
        if owner := self._first_unknown(pod):
            message = f"its {owner.kind} {owner.name}, which may require a network topology, is not read yet"
            remedy = "See the scheduler's log, and whether the API server serves that kind."
            raise Held(message, remedy, reason=SKIPPED if owner.uid in self._late else SILENT)

    def changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if new is None:
            return
        meta = new.metadata
        self._settle(meta.uid)
        if (old or meta.uid in self._done_without) and inherited(old) != inherited(new):
            near = [
                each for each in self._pods.records.values() if each.pod.metadata.namespace == meta.namespace
            ]
            self._look_again([each.pod for each in near if any(at is new for _, at in self._chain(each.pod))])
        self._done_without.pop(meta.uid, None)

    def _chain(self, pod: Pod) -> Iterator[tuple[OwnerReference, KubeObject | None]]:
        """It ends with the first that is not at hand."""
        owner: KubeObject | None = pod
        for _ in range(_LONGEST_CHAIN):
            reference = owner.metadata.controller if owner else None
            if reference is None or reference.kind in _ONE_POD_A_NODE:
                return
            informer = self._informers.get((reference.api_version, reference.kind))
            owner = informer.objects.get(reference.uid) if informer else None
            yield reference, owner

    def _first_unknown(self, pod: Pod) -> OwnerReference | None:
        for each, owner in self._chain(pod):
            # Pods come in the order in which they were made, so one that owns another is here or gone.
            if owner is None and each.kind != "Pod" and each.uid not in self._done_without:
                if each.uid not in self._awaited:
                    namespace = pod.metadata.namespace
                    self._lookups.add(_Wanted(each.api_version, each.kind, namespace, each.name, each.uid))
                    asyncio.get_running_loop().call_later(_LAG_SECONDS, self._tell_of_delay, each.uid)
                self._awaited.setdefault(each.uid, {})[pod.metadata.uid] = pod
                return each
        return None

    async def _look_up(self, wanted: _Wanted) -> None:
        if wanted.uid not in self._awaited:
            return
        try:
            informer = await self._informer_for(wanted.api_version, wanted.kind)
            if informer and not informer.synced.is_set():
                return self._lookups.add(wanted, after=_POLL_SECONDS)
            if informer and await self._exists(informer.resource, wanted):
                return self._lookups.add(wanted, after=_LAG_SECONDS)  # it may yet be deleted unseen
        except Refused as error:
            if error.status == 403:
                self._warn(wanted)
            elif error.status != 404:
                raise
        if wanted.uid in self._awaited:
            self._done_without[wanted.uid] = None
            if len(self._done_without) > _MOST_REMEMBERED:
                del self._done_without[next(iter(self._done_without))]
            self._settle(wanted.uid)

    async def _exists(self, resource: Resource, wanted: _Wanted) -> bool:
        """A list by name, which needs no right beyond those of the watch."""
        path = resource.path(None if resource in self._cluster_wide else wanted.namespace)
        name = re.sub(r"([\\,=])", r"\\\1", wanted.name)
        found = await self._context.api.get(path, _Found, query={"fieldSelector": f"metadata.name={name}"})
        return any(each.metadata.uid == wanted.uid for each in found.items or ())

    async def _informer_for(self, api_version: str, kind: str) -> Informer[Any] | None:
        api, key = self._context.api, (api_version, kind)
        if key not in self._informers and _API_VERSION.fullmatch(api_version):
            group, _, version = api_version.rpartition("/")
            served = await api.get(f"/{'apis' if group else 'api'}/{api_version}", _Discovery)
            for each in served.resources:
                if each.kind == kind and "/" not in each.name and key not in self._informers:
                    resource = Resource(group, version, each.name, kind)
                    self._cluster_wide.update([] if each.namespaced else [resource])
                    self._informers[key] = Informer(api, resource, KubeObject, self.changed, optional=True)
                    self._new_informers.put_nowait(self._informers[key])
        return self._informers.get(key)

    def _warn(self, owner: _Wanted) -> None:
        """On one pod, since an owner may have thousands and most ask nothing of the network."""
        note = (
            f"the scheduler may not list the kind {owner.kind} ({owner.api_version}), so it would not see a "
            f"network topology on {owner.name}; grant it list and watch, or annotate the pods"
        )
        for pod in list(self._awaited.get(owner.uid, {}).values())[:1]:
            self._context.warn(pod, "OwnerUnreadable", note)

    def _tell_of_delay(self, uid: str) -> None:
        if uid in self._awaited:
            self._late.add(uid)
            self._look_again(list(self._awaited[uid].values()))

    def _settle(self, uid: str) -> None:
        self._late.discard(uid)
        self._look_again(self._awaited.pop(uid, {}).values())

    def _look_again(self, pods: Iterable[Pod]) -> None:
        """Those that run too, since their levels bind the ones to come."""
        for pod in pods:
            record = self._pods.records.get(pod.metadata.uid)
            if record and not record.node:
                self._regroup(record.pod)
            elif not self._first_unknown(pod) and record:
                self._pods.reconcile(record)
