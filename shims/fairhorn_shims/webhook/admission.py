"""The two webhooks, and the caches that they consult."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import structlog

from fairhorn_contract.constraints import Alternative
from fairhorn_shims.kubeapi import (
    ApiClient,
    Informer,
    KubeObject,
    ObjectMeta,
    configmaps,
    resources,
)

from . import identity, pods
from .lookup import look_up
from .policy import Policy
from .reach import Reach
from .review import Denied, Edit, Request, allowed, at

log = structlog.get_logger()

CheckQueues = Callable[[str], Sequence[str]]
"""Gives the warnings about a queues.yaml, or raises ValueError with a problem on each line."""

_PROBLEMS_SHOWN = 20


class Admission:
    def __init__(
        self,
        api: ApiClient,
        config_namespace: str,
        names: Sequence[str],
        trusted_users: Sequence[str],
        owned_nodes: Alternative,
        check_queues: CheckQueues,
    ) -> None:
        self._api = api
        self._config_namespace = config_namespace
        self._names = names
        self._trusted_users = trusted_users
        self._check_queues = check_queues
        self._policy = Policy({}, trusted_users)
        self._namespaces = Informer(api, resources.NAMESPACES, KubeObject)
        self._priority_classes = Informer(api, resources.PRIORITY_CLASSES, KubeObject)
        self._config_maps = configmaps.informers(api, config_namespace, self._reload)
        self._reach = Reach(api, owned_nodes)
        self._informers: list[Informer[Any]] = [self._namespaces, self._priority_classes, *self._config_maps]
        self._informers += self._reach.informers

    @property
    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._informers)

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers))

    async def mutate(self, request: Request) -> bytes:
        """Pods, and the workloads that hold pod templates."""
        policy, edit = self._policy, Edit(request.object or {})
        identity.guard(request, policy)
        is_pod = request.kind.kind == "Pod"
        if is_pod and (request.operation != "CREATE" or pods.is_exempt(edit.document)):
            return allowed(request)
        namespace = await self._look_up(self._namespaces, request.namespace)
        if not policy.processes(namespace):
            return allowed(request)
        identity.stamp(request, policy, edit)
        if is_pod and pods.names_no_scheduler(edit.document):
            if obstacle := await self._reach.obstacle(edit.document, request.namespace):
                log.info("left a pod to the default scheduler", namespace=request.namespace, cause=obstacle)
                return allowed(
                    request, edit.operations, [f"the pod is left to default-scheduler: {obstacle}"]
                )
            edit.set(pods.SCHEDULER_NAME, self._names[0])
        if is_pod and at(edit.document, pods.SCHEDULER_NAME) in self._names and policy.labels(namespace):
            name = at(edit.document, ("spec", "priorityClassName"))
            priority_class = await self._look_up(self._priority_classes, name) if name else ObjectMeta()
            pods.label(edit, namespace, policy, priority_class.annotations)
        return allowed(request, edit.operations)

    async def validate(self, request: Request) -> bytes:
        """Either ConfigMap, merged with the other as the shim will read them."""
        name = at(request.object, ("metadata", "name"))
        if request.namespace != self._config_namespace or name not in configmaps.NAMES:
            return allowed(request)
        if request.old_object and all(
            at(request.object, [k]) == request.old_object.get(k) for k in ("data", "binaryData")
        ):
            return allowed(request)  # an invalid map that is there already may still lose a finalizer
        maps = {**self._stored_maps(), name: msgspec.convert(request.object, configmaps.ConfigMap)}
        try:
            values = configmaps.merge(maps[each] for each in configmaps.NAMES if each in maps)
        except ValueError as error:
            raise Denied(str(error)) from None
        if problems := Policy(values).problems:
            raise Denied("; ".join(problems))
        key = configmaps.queues_key(values)
        try:
            warnings = await asyncio.to_thread(self._check_queues, values.get(key, ""))
        except ValueError as error:
            raise Denied(f"{key} is invalid: {'; '.join(_first(str(error).splitlines()))}") from None
        return allowed(request, warnings=[f"{key}: {warning}" for warning in _first(warnings)])

    def _stored_maps(self) -> dict[str, configmaps.ConfigMap]:
        return {
            each.metadata.name: each for informer in self._config_maps for each in informer.objects.values()
        }

    def _reload(self) -> None:
        try:
            self._policy = Policy(configmaps.merge(self._stored_maps().values()), self._trusted_users)
        except ValueError as error:
            log.error("keeping the old settings", error=str(error))
        else:
            report = log.warning if self._policy.problems else log.info
            report("read the settings", ignored=self._policy.problems)

    async def _look_up(self, informer: Informer[KubeObject], name: str) -> ObjectMeta:
        """One `kubectl apply` makes a namespace and its pods faster than a watch reports it."""
        found = informer.get(None, name) or await look_up(self._api, informer.resource, KubeObject, name)
        return found.metadata if found else ObjectMeta(name=name)


def _first(lines: Sequence[str]) -> list[str]:
    rest = len(lines) - _PROBLEMS_SHOWN
    return [*lines[:_PROBLEMS_SHOWN], *([f"and {rest} more"] if rest > 0 else [])]
