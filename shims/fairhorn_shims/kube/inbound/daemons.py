"""Promises room to each DaemonSet on the nodes that should have a pod of it and have none.

Waiting for the pod would be too late: a backlog fills a node in the time that its controller takes to react.
"""

import time
from collections import Counter
from dataclasses import dataclass, field

from fairhorn_contract.constraints import NodeFilter
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.inbound.promises import Promise, Promises
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.translate.constraints import node_filter, pinned_node
from fairhorn_shims.kube.translate.daemons import DaemonSet, daemon_pod
from fairhorn_shims.kube.translate.resources import Resources, capped, effective_request
from fairhorn_shims.kubeapi import Informer, resources


@dataclass(slots=True)
class _Daemon:
    pod: Pod
    rules: NodeFilter
    # What its newest pod asks for, which admission may have raised with a sidecar or a LimitRange.
    admitted: Resources = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Slot:
    daemon_set: str
    node: str


class Daemons(Extension):
    def __init__(self, context: Context, mirror: Mirror, promises: Promises) -> None:
        self._cluster = context.cluster
        self._mirror = mirror
        self._promises = promises
        self._daemons: dict[str, _Daemon] = {}
        self._pods: Counter[_Slot] = Counter()
        # Optional, so that a shim whose role does not grant DaemonSets warns and goes on.
        self._informer = Informer(
            context.api, resources.DAEMON_SETS, DaemonSet, self._daemon_set_changed, optional=True
        )
        mirror.node_listeners.append(self._node_changed)

    async def run(self) -> None:
        await self._informer.run()

    async def synced(self) -> None:
        await self._informer.synced.wait()
        self._cluster.pods.follow(self._pod_changed)

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        daemon_set = new or old
        assert daemon_set is not None
        uid = daemon_set.metadata.uid
        if new is None or new.metadata.deletion_timestamp:
            self._daemons.pop(uid, None)
            self._promises.rollouts.pop(uid, None)
        elif old is None or old.spec != new.spec:
            pod = daemon_pod(new)
            self._daemons[uid] = _Daemon(pod, node_filter(pod))
        else:
            return
        for node in self._mirror.nodes:
            self._review(_Slot(uid, node))

    def _node_changed(self, node: str) -> None:
        for uid in self._daemons:
            self._review(_Slot(uid, node))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, now = _slot_of(old), _slot_of(new)
        if new and now and (daemon := self._daemons.get(now.daemon_set)):
            if old is None:
                daemon.admitted = capped(effective_request(new))
            if old is None or old.spec.node_name != new.spec.node_name:
                self._promises.rollouts[now.daemon_set] = time.monotonic()
        if before == now:
            return
        if now:
            self._pods[now] += 1
            self._review(now)
        if before:
            self._pods[before] -= 1
            if not self._pods[before]:
                del self._pods[before]
                self._review(before)

    def _review(self, slot: _Slot) -> None:
        uid, node = slot.daemon_set, slot.node
        daemon, key = self._daemons.get(uid), f"{uid}@{node}"
        if (
            daemon
            and slot not in self._pods
            and daemon.pod.spec.node_name in ("", node)
            and self._promises.admits(daemon.rules, node)
        ):
            self._promises.put(
                Promise(key, node, daemon.pod, daemon.rules, uid, exists=False, at_least=daemon.admitted)
            )
        else:
            self._promises.drop(node, key)


def _slot_of(pod: Pod | None) -> _Slot | None:
    owner = pod.metadata.controller if pod else None
    if pod is None or owner is None or owner.kind != "DaemonSet" or pod.finished:
        return None
    return _Slot(owner.uid, pod.spec.node_name or pinned_node(pod))
