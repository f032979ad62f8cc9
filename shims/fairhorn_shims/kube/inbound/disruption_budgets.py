"""Marks the pods that a PodDisruptionBudget protects, so that preemption takes them last.

A budget that allows 2 disruptions of its 5 running pods leaves the 2 likeliest victims unmarked.
"""

import asyncio
import heapq
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TypeVar

from fairhorn_contract.constraints import Match, matches
from fairhorn_contract.tags import EVICT, LAST
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.objects import LabelSelector, Part
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import label_checks
from fairhorn_shims.kubeapi import Informer, KubeObject, Resource, WorkQueue

_BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget", custom=False)
_COALESCE_SECONDS = 0.2

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Spec(Part, frozen=True):
    selector: LabelSelector | None = None


class _Status(Part, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0


class _PodDisruptionBudget(KubeObject):
    spec: _Spec = _Spec()
    status: _Status = _Status()


@dataclass(slots=True, eq=False)
class _Budget:
    namespace: str
    selector: Match
    allowed: int = 0
    spare: frozenset[PodRecord] = frozenset()
    """The pods that it can do without."""

    def selects(self, record: PodRecord) -> bool:
        return matches(self.selector, record.pod.metadata.labels)


class DisruptionBudgets(Extension):
    def __init__(self, context: Context, pods: Pods) -> None:
        self._pods = pods
        # Optional, so that a role that may not list them does not stop all scheduling.
        self._informer = Informer(context.api, _BUDGETS, _PodDisruptionBudget, self._changed, optional=True)
        self._budgets: defaultdict[str, dict[str, _Budget]] = defaultdict(dict)  # by namespace and uid
        self._running: defaultdict[str, dict[PodRecord, None]] = defaultdict(dict)  # by namespace
        self._queue = WorkQueue[_Budget](self._choose_spare, workers=1)
        pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            await self._queue.run()

    async def synced(self) -> None:
        await self._informer.synced.wait()

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        budgets = self._budgets.get(record.pod.metadata.namespace, {}).values()
        if _runs(record) and any(record not in each.spare and each.selects(record) for each in budgets):
            return replace(allocation, tags={EVICT: LAST, **allocation.tags})
        return allocation

    def _changed(self, old: _PodDisruptionBudget | None, new: _PodDisruptionBudget | None) -> None:
        stored = new or old
        assert stored is not None
        meta, selector = stored.metadata, _selector(stored.spec.selector)
        before = budget = _take(self._budgets, meta.namespace, meta.uid)
        if new is not None:
            if budget is None or budget.selector != selector:
                budget = _Budget(meta.namespace, selector)
            # As for the eviction API, a status that is behind the spec allows nothing.
            is_current = new.status.observed_generation >= meta.generation
            budget.allowed = new.status.disruptions_allowed if is_current else 0
            self._budgets[meta.namespace][meta.uid] = budget
            self._queue.add(budget)
        if new is None or budget is not before:
            self._pods.reconcile_all(
                record
                for record in self._running.get(meta.namespace, ())
                if any(each and each.selects(record) for each in (before, budget))
            )

    def _reconciled(self, record: PodRecord) -> None:
        namespace = record.pod.metadata.namespace
        if _runs(record):
            self._running[namespace][record] = None
        else:
            _take(self._running, namespace, record)
        for budget in self._budgets.get(namespace, {}).values():
            if budget.allowed and (record in budget.spare or budget.selects(record)):
                self._queue.add(budget, after=_COALESCE_SECONDS)

    async def _choose_spare(self, budget: _Budget) -> None:
        selected = filter(budget.selects, self._running.get(budget.namespace, ()))
        before = budget.spare
        budget.spare = frozenset(heapq.nsmallest(budget.allowed, selected, key=_worth))
        self._pods.reconcile_all(sorted(before ^ budget.spare, key=_worth))


def _runs(record: PodRecord) -> bool:
    return bool(record.app and record.pod.spec.node_name) and not record.pod.terminating


def _worth(record: PodRecord) -> tuple[int, int]:
    """Preemption takes the lowest priority first, and then the newest."""
    return record.pod.spec.priority, -record.arrival


def _selector(selector: LabelSelector | None) -> Match:
    """In policy/v1 an empty selector takes every pod of the namespace, and an absent one none."""
    try:
        return (label_checks(selector),) if selector else ()
    except Held:
        return ()


def _take(index: dict[str, dict[_Key, _Value]], namespace: str, key: _Key) -> _Value | None:
    """Remove an entry, and its namespace with the last one."""
    entries = index.get(namespace, {})
    value = entries.pop(key, None)
    if not entries:
        index.pop(namespace, None)
    return value
