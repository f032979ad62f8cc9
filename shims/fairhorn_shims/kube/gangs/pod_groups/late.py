"""Plain pods for which Volcano's controller has yet to make a PodGroup.

It makes one for each owner of pods that name none, and only then annotates the pods.
"""

import time
from dataclasses import replace

from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroups
from fairhorn_shims.kube.gangs.successes import owner_of
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kubeapi import WorkQueue, parse_time

# The kind may be installed with no such controller running.
_PATIENCE_SECONDS = 10.0
_QUEUE = "scheduling.volcano.sh/queue-name"


class LateGroups:
    def __init__(self, dialect: PodGroups) -> None:
        self._informer = dialect.informer
        self._pods = dialect.around.mirror.pods
        self._queue = WorkQueue[str](self._look_again, workers=1)

    async def run(self) -> None:
        await self._queue.run()

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        """Raises Held while a group may still come."""
        pod = record.pod
        queue = pod.metadata.annotations.get(_QUEUE, "")
        is_volcanos = queue or pod.spec.scheduler_name == "volcano"
        if is_volcanos and not record.node and (seconds := self._wait_of(pod)) > 0:
            self._queue.add(record.uid, after=seconds)
            raise Held("it waits for Volcano's controller to give it a PodGroup")
        return spec if spec.queue or queue in ("", "default") else replace(spec, queue=queue)

    def _wait_of(self, pod: Pod) -> float:
        meta = pod.metadata
        if not self._informer.installed or meta.creation_timestamp is None:
            return 0.0
        if self._informer.get(meta.namespace, f"podgroup-{owner_of(pod) or meta.uid}"):
            return _PATIENCE_SECONDS  # the controller is at work, and a large job takes it a while
        return parse_time(meta.creation_timestamp) + _PATIENCE_SECONDS - time.time()

    async def _look_again(self, uid: str) -> None:
        if record := self._pods.records.get(uid):
            self._pods.reconcile(record)
