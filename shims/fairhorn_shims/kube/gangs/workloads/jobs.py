"""Jobs, which remember their finished pods after those are deleted."""

from collections.abc import Callable

from fairhorn_shims.kube.objects import Part
from fairhorn_shims.kubeapi import ApiClient, Informer, KubeObject, Resource

_JOBS = Resource("batch", "v1", "jobs", "Job", custom=False)


class _Status(Part, frozen=True):
    succeeded: int = 0
    failed_indexes: str = ""


class Job(KubeObject):
    status: _Status = _Status()

    @property
    def places_filled(self) -> int:
        """How many pods it will never make again. Failed indexes are written as `1,3-5`."""
        spans = (span.split("-") for span in self.status.failed_indexes.split(",") if span)
        return self.status.succeeded + sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


class Jobs:
    def __init__(self, api: ApiClient) -> None:
        self.informer = Informer(api, _JOBS, Job, self._changed, optional=True)
        self.listeners: list[Callable[[Job | None, Job | None], None]] = []
        self._by_controller: dict[str, dict[str, Job]] = {}

    def controlled_by(self, uid: str) -> list[Job]:
        return list(self._by_controller.get(uid, {}).values())

    def _changed(self, old: Job | None, new: Job | None) -> None:
        if old and (owner := old.metadata.controller):
            del self._by_controller[owner.uid][old.metadata.uid]
            if not self._by_controller[owner.uid]:
                del self._by_controller[owner.uid]
        if new and (owner := new.metadata.controller):
            self._by_controller.setdefault(owner.uid, {})[new.metadata.uid] = new
        if not (old and new) or (old.status, old.metadata.annotations) != (
            new.status,
            new.metadata.annotations,
        ):
            for listener in self.listeners:
                listener(old, new)
