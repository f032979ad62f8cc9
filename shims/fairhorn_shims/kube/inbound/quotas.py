"""Applies a namespace's changed quota to the queues in which its applications already run.

In si.v1 only a new application can set a queue's quota. So one is submitted, and removed again.
"""

import secrets
from dataclasses import replace

from fairhorn_contract.tags import MIN_RESOURCES, NAMESPACE_PARENT_QUEUE
from fairhorn_shims.client import Disconnected, Event
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.applications import request
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.translate.applications import QUOTA_TAGS, ApplicationSpec
from fairhorn_shims.kubeapi import KubeObject, WorkQueue


class QuotaUpdates(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        self._client = context.client
        self._mirror = mirror
        self._changed: set[str] = set()
        self._queue = WorkQueue[str](self._update)
        context.cluster.namespaces.listeners.append(self._namespace_changed)

    async def run(self) -> None:
        await self._queue.run()

    def intercept(self, event: Event) -> bool:
        if isinstance(event, Disconnected):  # the applications will be replayed with their old tags
            for name in sorted(self._changed):
                self._queue.add(name)
        return False

    def _namespace_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if old and new and old.metadata.annotations != new.metadata.annotations:
            self._changed.add(new.metadata.name)
            self._queue.add(new.metadata.name)
        elif old and not new:
            self._changed.discard(old.metadata.name)

    async def _update(self, name: str) -> None:
        namespace = self._mirror.namespaces.get(name)
        quota = (
            {tag: value for tag, value in namespace.tags.items() if tag in QUOTA_TAGS} if namespace else {}
        )
        if not quota:
            return
        apps = self._mirror.applications.by_id.values()
        specs = {_placed_by(app.spec): app.spec for app in apps if app.live and app.spec.namespace == name}
        carriers = [f"quota-of-{name}-{secrets.token_hex(4)}" for _ in specs]
        for carrier, spec in zip(carriers, specs.values(), strict=True):
            tags = {
                tag: value for tag, value in spec.tags.items() if tag not in (*QUOTA_TAGS, MIN_RESOURCES)
            } | quota
            self._client.put_application(request(carrier, replace(spec, tags=tags, placeholder_total={})))
        await self._client.flush()
        for carrier in carriers:
            self._client.remove_application(carrier)


def _placed_by(spec: ApplicationSpec) -> tuple[str, ...]:
    """What placement rules can tell a namespace's applications apart by."""
    return spec.queue, spec.tags.get(NAMESPACE_PARENT_QUEUE, ""), spec.user, *spec.groups
