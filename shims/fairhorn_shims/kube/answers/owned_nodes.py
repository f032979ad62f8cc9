"""Keeps advice to the nodes that this scheduler owns. The scheduler cannot tell why it lacks the others."""

from dataclasses import replace

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord, Waiting
from fairhorn_shims.kube.translate.constraints import pinned_node


class OwnedNodes(Extension):
    def __init__(self, context: Context) -> None:
        self._cluster = context.cluster
        self._selector = context.options.node_selector

    def waiting_for(self, record: PodRecord, asks: admin.WaitingAsks, waiting: Waiting) -> Waiting:
        if asks.reason == admin.REASON_NODES and (message := self._tied_elsewhere(record.pod)):
            return replace(waiting, message=message)
        return waiting

    def revise(self, answer: admin.Explanation, pod: Pod) -> None:
        about_nodes = [cause for cause in answer.causes if cause.reason == admin.REASON_NODES]
        if not (self._selector and about_nodes):
            return
        if message := self._tied_elsewhere(pod):
            remedy = "give the pod the schedulerName of the scheduler that has its node"
            answer.summary = f"Waiting: {message}."
            del answer.causes[:]
            answer.causes.add(reason=admin.REASON_NODES, message=message, remedy=remedy)
        else:
            about_nodes[0].remedy += f"; this scheduler uses only the nodes that match {self._selector}"

    def _tied_elsewhere(self, pod: Pod) -> str:
        node = pinned_node(pod) or pod.spec.node_selector.get("kubernetes.io/hostname")
        if node in self._cluster.every_node.by_name and node not in self._cluster.nodes.by_name:
            return (
                f"it must run on a node outside this scheduler's, which are those that match {self._selector}"
            )
        return ""
