"""Gives back the quota of pods that stay Terminating because their node does not answer.

Only a kubelet finishes a deletion. Such a pod may still be running, so it keeps its room on the node.
"""

import time

from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.pods import Pods
from fairhorn_shims.kube.objects import Node
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kubeapi import WorkQueue, parse_time

# How long after its grace period a pod is first looked at, and how often from then on.
_LOOK_SECONDS = 5.0
_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


class StrandedPods(Extension):
    def __init__(self, context: Context, pods: Pods) -> None:
        self._nodes = context.cluster.nodes.by_name
        self._pods = pods
        self._queue = WorkQueue[str](self._look, workers=1)
        pods.listeners.append(self._reconciled)

    async def run(self) -> None:
        await self._queue.run()

    def _reconciled(self, record: PodRecord) -> None:
        deadline = record.pod.metadata.deletion_timestamp
        if deadline and record.app and record.pod.spec.node_name:
            self._queue.add(record.uid, after=parse_time(deadline) + _LOOK_SECONDS - time.time())
        elif deadline:
            self._queue.forget(record.uid)

    async def _look(self, uid: str) -> None:
        record = self._pods.records.get(uid)
        if record is None or record.app is None:
            return
        if (node := self._nodes.get(record.node)) and _is_down(node):
            self._pods.strand(record)
        else:
            self._queue.add(uid, after=_LOOK_SECONDS)


def _is_down(node: Node) -> bool:
    unready = any(each.type == "Ready" and each.status != "True" for each in node.status.conditions)
    return unready or any(taint.key in _TAINTS for taint in node.spec.taints)
