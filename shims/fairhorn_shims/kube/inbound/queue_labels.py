"""Warns a pod whose queue label is mistyped, or is not what decides its queue."""

import difflib
import time
from functools import lru_cache

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.applications import YUNIKORN, ApplicationSpec, named_queue
from fairhorn_shims.kubeapi import WorkQueue

_REASON = "QueueLabel"
# The pods of a burst share one question to the scheduler.
_COALESCE_SECONDS = 1.0
# A label that was obeyed is not asked about again for this long.
_TRUSTED_SECONDS = 300.0
_SIMILAR = 0.8

_Submission = tuple[object, ...]


class QueueLabels(Extension):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._arrived: dict[str, PodRecord] = {}
        self._configured: set[str] = set()
        self._obeyed: dict[_Submission, str] = {}
        self._obeyed_until = 0.0
        self._work = WorkQueue[None](self._check_arrivals, workers=1)

    async def run(self) -> None:
        await self._work.run()

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        if record.app is None and not record.node and (named_queue(record.pod) or _mistyped_keys(record.pod)):
            self._arrived[record.uid] = record
            self._work.add(None, after=_COALESCE_SECONDS)
        return spec

    def watched(self, fresh: bool, response: admin.WatchResponse) -> None:
        if fresh:
            self._configured.clear()
        self._configured.difference_update(queue.path for queue in response.removed_queues)
        self._configured.update(queue.path for queue in response.queues if queue.managed and queue.leaf)

    async def _check_arrivals(self, _: None) -> None:
        records, self._arrived = self._arrived.values(), {}
        if time.monotonic() > self._obeyed_until:
            self._obeyed, self._obeyed_until = {}, time.monotonic() + _TRUSTED_SECONDS
        placed = dict(self._obeyed)
        notes: dict[tuple[str, _Submission], str] = {}
        for record in records:
            pod, named = record.pod, named_queue(record.pod)
            if not named:
                for key in _mistyped_keys(pod):
                    note = f"the {key} is not read; to choose a queue, use the label {YUNIKORN}queue"
                    self._context.warn(pod, _REASON, note)
            elif app := record.app:  # a pod that no queue accepts hears of that instead
                spec = app.spec
                submission = spec.queue, spec.user, spec.groups, frozenset(spec.tags.items())
                if submission not in placed:
                    placed[submission] = await self._queue_of(spec)
                if (named, submission) not in notes:
                    notes[named, submission] = self._complaint(named, spec, placed[submission])
                if note := notes[named, submission]:
                    self._context.warn(pod, _REASON, note)
                elif placed[submission]:
                    self._obeyed[submission] = placed[submission]

    async def _queue_of(self, spec: ApplicationSpec) -> str:
        """Where the placement rules send it. Empty if nowhere."""
        trial = admin.DryRunRequest(
            queue=spec.queue,
            user=spec.user,
            groups=spec.groups,
            application_tags=spec.tags,
            asks=[admin.DryRunAsk(resources={"vcore": 1})],
        )
        return (await self._context.client.dry_run(trial)).queue

    def _complaint(self, named: str, spec: ApplicationSpec, queue: str) -> str:
        if not queue:
            return ""
        if _names(named, queue):
            similar = "" if queue in self._configured else self._suggestion(named)
            return similar and f"queue {queue} is not in the configuration, so it was created.{similar}"
        ignored = f"the pod names the queue {named!r}, but is in {queue}"
        if named != spec.queue:
            return f"{ignored}: its application's first pod, or its PodGroup, chooses for all its pods"
        if any(_names(named, each) for each in self._configured):
            return f"{ignored}: the placement rules or that queue's ACL do not send {spec.user} there"
        return f"{ignored}: no leaf queue of that name is configured.{self._suggestion(named)}"

    def _suggestion(self, named: str) -> str:
        """Paths are compared without `root.`, which would make all of them look alike."""
        paths = {
            name: path
            for path in sorted(self._configured)
            for name in (path.removeprefix("root."), path.rpartition(".")[2])
        }
        similar = difflib.get_close_matches(named.lower().removeprefix("root."), paths, 1, _SIMILAR)
        return f" Did you mean {paths[similar[0]]}?" if similar else ""


def _names(named: str, path: str) -> bool:
    """A name that is not a full path is one queue's, under whatever parent the rules give."""
    return path == named.lower() or path.endswith("." + named.lower().replace(".", "_dot_"))


def _mistyped_keys(pod: Pod) -> list[str]:
    kinds = ("label", pod.metadata.labels), ("annotation", pod.metadata.annotations)
    return [
        f"{kind} {key}"
        for kind, held in kinds
        for key in held
        if _looks_like_the_queue_key(key) and held[key]
    ]


@lru_cache(maxsize=4096)
def _looks_like_the_queue_key(key: str) -> bool:
    prefix, _, name = key.lower().rpartition("/")
    is_similar = bool(difflib.get_close_matches(name, ["queue"], 1, _SIMILAR))
    if not prefix:
        return is_similar
    is_ours = difflib.get_close_matches(prefix.partition(".")[0], ["yunikorn", "fairhorn"], 1, _SIMILAR)
    return bool(is_ours) and (is_similar or name.startswith("queue"))
