"""Everything that the controller watches, and which job each change concerns."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from fairhorn_shims.kubeapi import ApiClient, Expectations, Informer, KubeObject, Resource, resources

from .frameworks import FRAMEWORKS, Framework
from .manifests import JOB_NAME_LABEL
from .objects import Job, Pod, PodGroup, PriorityClass

T = TypeVar("T", bound=KubeObject)


class Owned(Generic[T]):
    """One kind of object that jobs own, indexed by the job's uid."""

    def __init__(self, resource: Resource, expectations: Expectations, wake: Callable[[str], None]) -> None:
        self.resource = resource
        self._expectations = expectations
        self._wake = wake
        self._by_job: dict[str, dict[str, T]] = {}

    def of(self, job: Job) -> dict[str, T]:
        """A snapshot, by name."""
        return dict(self._by_job.get(job.metadata.uid, {}))

    def changed(self, old: T | None, new: T | None) -> None:
        if old and (owner := old.metadata.controller):
            siblings = self._by_job[owner.uid]
            del siblings[old.metadata.name]
            if not siblings:
                del self._by_job[owner.uid]
            self._wake(owner.uid)
        if new and (owner := new.metadata.controller):
            self._by_job.setdefault(owner.uid, {})[new.metadata.name] = new
            self._wake(owner.uid)
        if waiting := self._expectations.observe(self.resource, old, new):
            self._wake(waiting)


class Caches:
    """Calls `wake(uid)` when a job, or anything that it owns, changes."""

    def __init__(
        self,
        api: ApiClient,
        namespace: str | None,
        group_resource: Resource | None,
        expectations: Expectations,
        wake: Callable[[str], None],
    ) -> None:
        self._wake = wake
        self.jobs: dict[str, tuple[type[Framework], Job]] = {}
        self.pods = Owned[Pod](resources.PODS, expectations, wake)
        self.unjudged: dict[str, dict[str, Pod]] = {}
        """By job and name, pods as they were when they were stopped: one may be gone before the next pass."""
        self.turns: dict[str, int] = {}
        """By uid, a number that orders the pods' latest changes of phase as the watch showed them."""
        self._turn = itertools.count(1)
        self.services = Owned[KubeObject](resources.SERVICES, expectations, wake)
        self.groups = Owned[PodGroup](group_resource or resources.PLUGINS_POD_GROUPS, expectations, wake)

        inform: Callable[..., Informer[Any]] = partial(Informer, api, namespace=namespace)
        self._pods = inform(resources.PODS, Pod, self._pod_changed, label_selector=JOB_NAME_LABEL)
        self.informers = [
            self._pods,
            inform(resources.SERVICES, KubeObject, self.services.changed, label_selector=JOB_NAME_LABEL),
            *(inform(f.kind.resource, Job, partial(self._job_changed, f), optional=True) for f in FRAMEWORKS),
        ]
        self._priorities = Informer(api, resources.PRIORITY_CLASSES, PriorityClass, self._priority_changed)
        if group_resource:
            self.informers += [
                self._priorities,
                inform(group_resource, PodGroup, self.groups.changed, optional=True),
            ]

    def priority_of(self, name: str) -> int:
        found = self._priorities.get(None, name)
        return found.value if found else 0

    def judged(self, uid: str, pods: Mapping[str, Pod]) -> None:
        """A pass has taken these failures into account. Others may have come meanwhile."""
        if rest := {n: pod for n, pod in self.unjudged.pop(uid, {}).items() if pods.get(n) is not pod}:
            self.unjudged[uid] = rest

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new:
            self.turns.pop(old.metadata.uid, None)
        elif new and self._pods.synced.is_set() and not (old and old.status.phase == new.status.phase):
            self.turns[new.metadata.uid] = next(self._turn)
        if new and (new.failed or new.disrupted) and (owner := new.metadata.controller):
            self.unjudged.setdefault(owner.uid, {})[new.metadata.name] = new
        self.pods.changed(old, new)

    def _job_changed(self, framework: type[Framework], old: Job | None, new: Job | None) -> None:
        if new:
            self.jobs[new.metadata.uid] = framework, new
            self._wake(new.metadata.uid)
        elif old:
            del self.jobs[old.metadata.uid]
            self._wake(old.metadata.uid)

    def _priority_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        for uid in self.jobs:
            self._wake(uid)
