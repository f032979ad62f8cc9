"""Room that another scheduler is about to take, which is sent as foreign work so that it is not given away.

A promise is for a pod that is nominated for a node, is tied to one, waits for a volume on one, or that a
DaemonSet owes to one. Since the pod may never come, a promise lapses after a while without a sign of it. The
room of another scheduler's victim is promised too, until its preemptor can have been nominated.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from fairhorn_contract.constraints import NodeFilter, Toleration, parse_taints
from fairhorn_contract.tags import CONSTRAINTS, NODE_ID, TAINTS
from fairhorn_shims.client import Allocation
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.inbound.selected_nodes import SelectedNodes
from fairhorn_shims.kube.objects import Claim, Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.constraints import node_filter, pinned_node, within_limits
from fairhorn_shims.kube.translate.resources import Resources
from fairhorn_shims.kube.translate.tags import foreign_tags
from fairhorn_shims.kubeapi import parse_time

# kube-scheduler pauses at most 10 s before it tries a pod again.
PATIENCE_SECONDS = 30.0
# A DaemonSet takes minutes to reach 5,000 nodes. Its pods on other nodes are a sign of life for this long.
_ROLLOUT_SECONDS = 600.0
_PAST_GRACE_SECONDS = 60.0
# kube-scheduler may delete all the victims before it nominates, and one with no grace period is gone at once.
NOMINATION_SECONDS = 3.0
_ANY_NODE = NodeFilter(tolerate=(Toleration(),))


@dataclass(slots=True, eq=False)
class Promise:
    key: str
    node: str
    pod: Pod
    rules: NodeFilter
    # The uid of its controller.
    owner: str
    # False if the pod only stands for the one that is to come: a DaemonSet's template, or a victim.
    exists: bool = True
    # A DaemonSet's next pod takes at least what its siblings do.
    at_least: Resources = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class _Kept:
    promise: Promise
    # Since when the node could take the pod, if it can.
    possible_since: float | None = None
    resources: Mapping[str, int] = field(default_factory=dict)
    # Runs while the room is held.
    timer: asyncio.TimerHandle | None = None


class Promises(Extension):
    def __init__(self, context: Context, mirror: Mirror) -> None:
        self.rollouts: dict[str, float] = {}
        """By its uid, when a DaemonSet last had a pod created or bound."""
        self._context = context
        self._mirror = mirror
        self._by_node: dict[str, dict[str, _Kept]] = {}
        self._awaited: dict[str, str] = {}  # by uid, the node of a pending pod
        self._selected = SelectedNodes(context.cluster)
        mirror.node_listeners.append(self._node_changed)

    async def synced(self) -> None:
        self._context.cluster.pods.follow(self._pod_changed)
        self._context.cluster.claims.listeners.append(self._claim_changed)

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            for on_node in self._by_node.values():
                for kept in on_node.values():
                    self._let_go(kept)

    def put(self, promise: Promise, *, renew: bool = False) -> None:
        """Putting a key again changes what is held. Only `renew` or a new nomination holds it for longer."""
        kept = self._by_node.setdefault(promise.node, {}).setdefault(promise.key, _Kept(promise))
        nominated = promise.pod.status.nominated_node_name and not kept.promise.pod.status.nominated_node_name
        kept.promise = promise
        self._review(kept, renew=renew or bool(nominated))

    def drop(self, node: str, key: str) -> None:
        if kept := self._by_node.get(node, {}).pop(key, None):
            self._let_go(kept)
            if not self._by_node[node]:
                del self._by_node[node]

    def admits(self, rules: NodeFilter, node: str) -> bool:
        view = self._mirror.nodes.get(node)
        return bool(
            view
            and view.owned
            and rules.accepts_attributes({**view.attributes, NODE_ID: node})
            and not rules.untolerated(parse_taints(view.attributes.get(TAINTS, "")))
        )

    def leave_room_for(self, record: PodRecord) -> bool:
        """Whether a placed pod still fits. Others may since have taken room, or been promised it."""
        node = record.node
        wanted = record.allocation.resources if record.allocation else {}
        taken = [kept.resources for kept in self._by_node.get(node, {}).values() if kept.timer]
        for other in self._mirror.pods_on(node):
            is_there = other.bound or (other.placement and other.placement.attempted)
            if is_there and other.allocation and other is not record:
                taken.append(other.allocation.resources)
        capacity = self._mirror.nodes[node].capacity
        return all(
            amount + sum(each.get(name, 0) for each in taken) <= capacity.get(name, 0)
            for name, amount in wanted.items()
            if amount
        )

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Before the scheduler hears of the change, so room that a pod leaves is never seen free."""
        was_awaited = old is not None and self._is_anothers_to_place(old)
        if old and was_awaited:
            self._selected.remove(old)
        if new and self._is_anothers_to_place(new):
            self._selected.add(new)
            self._await_on(self._chosen_for(new), new)
        elif old and was_awaited:
            self._await_on("", old)
        if old and old.spec.node_name and not old.finished and (new is None or new.finished):
            # This is when kube-scheduler tries again.
            for kept in self._by_node.get(old.spec.node_name, {}).values():
                if kept.promise.exists:
                    self._review(kept, renew=True)
            if self._is_anothers_victim(old):
                self._keep_for_preemptor(old)

    def _is_anothers_victim(self, pod: Pod) -> bool:
        """The mark's message begins with the name of the scheduler that made it."""
        mark = pod.condition("DisruptionTarget")
        if mark is None or (mark.status, mark.reason) != ("True", "PreemptionByScheduler"):
            return False
        return mark.message.partition(":")[0] not in self._context.options.names

    def _keep_for_preemptor(self, victim: Pod) -> None:
        node = victim.spec.node_name
        key = f"after-{_key(victim, node)}"
        self.put(Promise(key, node, victim, _ANY_NODE, owner="", exists=False))
        asyncio.get_running_loop().call_later(NOMINATION_SECONDS, self.drop, node, key)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for pod in self._selected.users_of(claim) if (claim := new or old) else ():
            self._await_on(self._chosen_for(pod), pod, renew=True)

    def _is_anothers_to_place(self, pod: Pod) -> bool:
        if pod.spec.node_name or pod.spec.scheduler_name in self._context.options.names:
            return False
        return not (pod.finished or pod.terminating or pod.spec.scheduling_gates)

    def _chosen_for(self, pod: Pod) -> str:
        selected = self._selected.node_of(pod, self._awaited.get(pod.metadata.uid, ""))
        return pod.status.nominated_node_name or selected or pinned_node(pod)

    def _await_on(self, node: str, pod: Pod, *, renew: bool = False) -> None:
        """An empty name ends the pod's promise."""
        if (before := self._awaited.pop(pod.metadata.uid, node)) != node:
            self.drop(before, _key(pod, before))
        if node:
            self._awaited[pod.metadata.uid], owner = node, pod.metadata.controller
            promise = Promise(_key(pod, node), node, pod, node_filter(pod), owner.uid if owner else "")
            self.put(promise, renew=renew)

    def _node_changed(self, name: str) -> None:
        for kept in self._by_node.get(name, {}).values():
            self._review(kept)

    def _review(self, kept: _Kept, *, renew: bool = False) -> None:
        allocation = self._allocation(kept.promise)
        if allocation is None:
            kept.possible_since = None
            self._let_go(kept)
            return
        if kept.possible_since is None:
            kept.possible_since, renew = time.monotonic(), True
        if renew:
            self._start_timer(kept)
        if kept.timer:
            kept.resources = allocation.resources
            self._context.client.put_allocation(allocation)

    def _allocation(self, promise: Promise) -> Allocation | None:
        """None if the node would not take the pod even when empty."""
        if not self.admits(promise.rules, promise.node):
            return None
        pod, view = promise.pod, self._mirror.nodes[promise.node]
        request, imposed = self._mirror.pods.asks.placed_needs(pod, view)
        if any(amount > view.capacity.get(name, 0) for name, amount in request.items()):
            return None
        request = dict(Counter(request) | Counter(promise.at_least))
        # With no labels, so that no pod's affinity is met by one that may never come.
        tags = foreign_tags(pod) | {CONSTRAINTS: within_limits(msgspec.structs.replace(imposed, labels={}))}
        return Allocation(
            "", promise.key, request, node_id=promise.node, tags=tags, priority=pod.spec.priority
        )

    def _start_timer(self, kept: _Kept) -> None:
        if kept.timer:
            kept.timer.cancel()
        kept.timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._time_is_up, kept)

    def _time_is_up(self, kept: _Kept) -> None:
        promise = kept.promise
        awaits_volume = promise.exists and self._selected.node_of(promise.pod) == promise.node
        if awaits_volume or self._victim_is_stopping(promise) or self._rollout_goes_on(kept):
            self._start_timer(kept)
        else:
            self._let_go(kept)

    def _victim_is_stopping(self, promise: Promise) -> bool:
        deadlines = (each.pod.metadata.deletion_timestamp for each in self._mirror.pods_on(promise.node))
        return bool(promise.pod.status.nominated_node_name) and any(
            time.time() < parse_time(deadline) + _PAST_GRACE_SECONDS for deadline in deadlines if deadline
        )

    def _rollout_goes_on(self, kept: _Kept) -> bool:
        now, moved_at = time.monotonic(), self.rollouts.get(kept.promise.owner)
        if moved_at is None or kept.possible_since is None:
            return False
        return now - moved_at < PATIENCE_SECONDS and now - kept.possible_since < _ROLLOUT_SECONDS

    def _let_go(self, kept: _Kept) -> None:
        if kept.timer:
            kept.timer.cancel()
            kept.timer = None
            self._context.client.release("", kept.promise.key)


def _key(pod: Pod, node: str) -> str:
    return f"{pod.metadata.uid}@{node}"
