"""Publishes each queue's limits and usage as a Queue object."""

import asyncio
import hashlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from fairhorn_contract.devices import exactly
from fairhorn_contract.units import format_hours
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kubeapi import Expectations, Informer, KubeObject, Refused, Resource, WorkQueue, quantity
from fairhorn_shims.kubeapi.statusdiff import Status

QUEUES = Resource("fairhorn.io", "v1alpha1", "queues", "Queue")

_OWNER = "fairhorn.io/scheduler"
_DEFAULT_SCHEDULER = "fairhorn"
_PARTITION = "default"
# Single hyphens only, which leaves `--` to mark a name that ends in a hash.
_PLAIN = re.compile(r"[a-z0-9]+(?:[-.][a-z0-9]+)*")
_LEAST_DELAY_SECONDS = 1.0
_WRITES_PER_SECOND = 20
_PROBE_SECONDS = 1.0
_RESEND_SECONDS = 15.0


class _Queue(KubeObject):
    status: dict[str, Any] | None = None


class QueueStatus(Extension):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scheduler = context.options.names[0]
        self._labels = {_OWNER: _legal(self._scheduler, 63)}
        self._queues: dict[str, admin.Queue] = {}  # by the name of its object
        self._caught_up = False
        self._work = WorkQueue[str](self._publish, workers=2)
        self._expectations = Expectations(context.api, expiry_seconds=_RESEND_SECONDS)
        self._informer = Informer(
            context.api,
            QUEUES,
            _Queue,
            self._object_changed,
            label_selector=f"{_OWNER}={self._labels[_OWNER]}",
            optional=True,
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            tasks.create_task(self._work.run())
            installed = False
            while True:  # a kind that is installed late has no objects to announce it
                await asyncio.sleep(_PROBE_SECONDS)
                if self._informer.installed and not installed:
                    self._publish_all()
                installed = self._informer.installed

    def watched(self, fresh: bool, response: admin.WatchResponse) -> None:
        if fresh:
            self._queues, self._caught_up = {}, False
        for queue in response.removed_queues:
            if queue.partition == _PARTITION:
                self._queues.pop(name := object_name(self._scheduler, queue.path), None)
                self._soon(name)
        for queue in response.queues:
            if queue.partition == _PARTITION:
                self._queues[name := object_name(self._scheduler, queue.path)] = queue
                self._soon(name)
        if response.caught_up and not self._caught_up:
            self._caught_up = True
            self._publish_all()

    def _object_changed(self, old: _Queue | None, new: _Queue | None) -> None:
        self._expectations.observe(QUEUES, old, new)
        if old and new is None:
            self._context.status.forget(old.metadata.uid)
        if new and not new.status:
            self._work.add(new.metadata.name)
        elif changed := new or old:
            self._soon(changed.metadata.name)

    def _publish_all(self) -> None:
        for name in (*self._queues, *(each.metadata.name for each in self._informer.objects.values())):
            self._soon(name)

    def _soon(self, name: str) -> None:
        if self._informer.installed:
            self._work.add(name, after=max(_LEAST_DELAY_SECONDS, len(self._queues) / _WRITES_PER_SECOND))

    async def _publish(self, name: str) -> None:
        if not (self._caught_up and self._informer.installed and self._informer.synced.is_set()):
            return
        queue, stored = self._queues.get(name), self._informer.get(None, name)
        if queue and stored:
            await self._context.status.write(QUEUES, stored.metadata, stored.status, status_of(queue))
        elif seconds := self._expectations.blocked_for(name):
            self._work.add(name, after=seconds)
        elif stored:
            await self._expectations.delete(name, QUEUES, stored.metadata)
        elif queue:
            await self._create(name, queue)

    async def _create(self, name: str, queue: admin.Queue) -> None:
        body = {
            "apiVersion": QUEUES.api_version,
            "kind": QUEUES.kind,
            "metadata": {"name": name, "labels": self._labels},
            "spec": {"scheduler": self._scheduler, "path": queue.path},
        }
        try:
            await self._expectations.create(name, QUEUES, "", body)
        except Refused as error:
            if error.status != 409:
                raise
            # No other scheduler has a use for this name, so the object is ours and has lost its label.
            await self._context.api.patch(QUEUES.path(name=name), body)


def object_name(scheduler: str, path: str) -> str:
    """A legal name that no other pair has. Every path begins with `root`."""
    if scheduler == _DEFAULT_SCHEDULER:
        return _legal(path, 253)
    if scheduler == "root" or "." in scheduler:  # it could pass for part of a path
        return _legal(f"{scheduler} {path}", 253)
    return _legal(f"{scheduler}.{path}", 253)


def _legal(text: str, length: int) -> str:
    if len(text) <= length and _PLAIN.fullmatch(text):
        return text
    parts = ("-".join(re.findall("[a-z0-9]+", part)) for part in text.lower().split("."))
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return f"{'.'.join(filter(None, parts))[: length - 18].rstrip('-.') or 'x'}--{digest}"


def status_of(queue: admin.Queue) -> Status:
    used = exactly(queue.allocated, queue.exact_allocated)
    above = {name: amount - queue.guaranteed.get(name, 0) for name, amount in used.items()}
    if queue.path == "root":  # it has nobody to borrow from
        above = {}
    columns = {
        "guaranteed": _quantities(queue.guaranteed),
        "max": _quantities(queue.max),
        "used": _quantities({name: amount for name, amount in used.items() if amount}),
        "borrowed": _quantities({name: amount for name, amount in above.items() if amount > 0}),
    }
    resources = [
        {"name": name, "used": "0", "borrowed": "0"}
        | {column: amounts[name] for column, amounts in columns.items() if name in amounts}
        for name in sorted({name for amounts in columns.values() for name in amounts})
    ]
    return {
        "resources": resources,
        # A column of `kubectl get` can show only one field.
        "summary": {
            column: ",".join(f"{name}={amount}" for name, amount in amounts.items()) or "-"
            for column, amounts in columns.items()
        },
        # Not applications: one that only holds a reservation counts as running, and a restart drops that.
        "running": queue.allocations,
        "waiting": queue.waiting_asks,
        "budget": _budget(queue.budget) if queue.HasField("budget") else None,
    }


def _budget(budget: admin.Budget) -> Status:
    columns = {"total": budget.total, "spent": budget.spent, "promised": budget.promised, "left": budget.left}
    resources = [
        {"name": shown} | {column: format_hours(name, amounts[name]) for column, amounts in columns.items()}
        for shown, name in sorted(("cpu" if name == "vcore" else name, name) for name in budget.total)
    ]
    return {
        "period": budget.period,
        "renewsAt": f"{datetime.fromtimestamp(budget.renews_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "resources": resources,
        "summary": ",".join(f"{each['name']}={each['left']}" for each in resources),
    }


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    """In Kubernetes' names and units, and in name order."""
    nanos = {name: int(amount * 10**9) for name, amount in amounts.items() if name != "vcore"}
    if "vcore" in amounts:
        nanos["cpu"] = amounts["vcore"] * 10**6
    return {name: quantity.canonical_for(name, nanos[name]) for name in sorted(nanos)}
