"""Whether the scheduler could run a pod. One that it could not is left to kube-scheduler."""

import asyncio
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fairhorn_contract.constraints import Alternative, Match, NodeFilter, Taint, Test, int64, parse_taints
from fairhorn_contract.tags import NODE_ID, TAINTS
from fairhorn_shims.kube.objects import Claim, Node, PersistentVolume, Pod
from fairhorn_shims.kube.translate.constraints import pending_constraints, required_node
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import HOST_LABEL, volume_matches
from fairhorn_shims.kube.translate.nodes import node_view
from fairhorn_shims.kube.translate.resources import Resources, effective_request, require_sane
from fairhorn_shims.kubeapi import ApiClient, Informer, resources

from .lookup import look_up
from .review import Json

# Kubernetes' own taints tell of a node's state, such as a cordon, and not of whom it is for.
_PASSING_TAINTS = "node.kubernetes.io/"
_OUT_OF_REACH = "it can run only on nodes that Fairhorn does not own"


class _Node(NamedTuple):
    attributes: dict[str, str]
    taints: tuple[Taint, ...]
    capacity: Resources

    @classmethod
    def of(cls, node: Node) -> "_Node":
        view = node_view(node)
        taints = parse_taints(view.attributes.get(TAINTS, ""))
        lasting = tuple(each for each in taints if not each.key.startswith(_PASSING_TAINTS))
        return cls(view.attributes | {NODE_ID: node.metadata.name}, lasting, view.capacity)

    def admits(self, wanted: NodeFilter, request: Resources) -> bool:
        """When it is empty."""
        return (
            wanted.accepts_attributes(self.attributes)
            and not wanted.untolerated(self.taints)
            and all(amount <= self.capacity.get(name, 0) for name, amount in request.items())
        )


class Reach:
    def __init__(self, api: ApiClient, selector: Alternative) -> None:
        """`selector` gives the nodes that the scheduler owns. If it owns all, none are watched."""
        self.informers = [Informer(api, resources.NODES, Node, self._node_changed)] if selector else []
        self._api = api
        self._selector = selector
        self._owned: dict[str, _Node] = {}
        self._others: dict[str, _Node] = {}

    async def obstacle(self, document: Json, namespace: str) -> str:
        """Why the scheduler would never bind the pod. Empty if it might."""
        try:
            pod = msgspec.convert(document, Pod)
            if pod.spec.node_name:
                return ""
            limits, request = pending_constraints(pod, {}), require_sane(effective_request(pod))
        except msgspec.ValidationError as error:
            return f"it cannot be read: {error}"
        except Held as held:
            return held.message
        if not self._selector:
            return ""
        if name := required_node(pod):  # a DaemonSet may hear of a new node before this cache does
            node = self.informers[0].get(None, name) or await look_up(self._api, resources.NODES, Node, name)
            return "" if node and self._owns(_Node.of(node)) else _OUT_OF_REACH
        volumes = await asyncio.gather(*(self._volume_matches(name, namespace) for name in _claims(pod)))
        wanted = NodeFilter((*limits.nodes, *itertools.chain(*volumes)), limits.tolerate)
        if pod.spec.resource_claims and any(node.admits(wanted, request) for node in self._others.values()):
            return "its devices may be on nodes that Fairhorn does not own"
        return "" if self._within_reach(wanted, request) else _OUT_OF_REACH

    def _within_reach(self, wanted: NodeFilter, request: Resources) -> bool:
        if any(node.admits(wanted, request) for node in self._owned.values()):
            return True
        if not all(any(_can_hold((*self._selector, *each)) for each in match) for match in wanted.nodes):
            return False
        # The node that it needs may be one that an autoscaler has yet to add, as when the pool is empty.
        if any(map(_names_nodes, wanted.nodes)):
            return any(wanted.accepts_attributes(node.attributes) for node in self._owned.values())
        return not (self._owned and any(node.admits(wanted, request) for node in self._others.values()))

    async def _volume_matches(self, claim_name: str, namespace: str) -> list[Match]:
        claim = await look_up(self._api, resources.PERSISTENT_VOLUME_CLAIMS, Claim, claim_name, namespace)
        if claim is None or not claim.spec.volume_name:
            return []
        volume = await look_up(
            self._api, resources.PERSISTENT_VOLUMES, PersistentVolume, claim.spec.volume_name
        )
        return list(volume_matches(volume)) if volume else []

    def _owns(self, node: _Node) -> bool:
        return all(test.holds(node.attributes) for test in self._selector)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._owned.pop(old.metadata.name, None)
            self._others.pop(old.metadata.name, None)
        if new:
            node = _Node.of(new)
            (self._owned if self._owns(node) else self._others)[new.metadata.name] = node


def _claims(pod: Pod) -> set[str]:
    return {source.claim_name for volume in pod.spec.volumes if (source := volume.persistent_volume_claim)}


def _names_nodes(match: Match) -> bool:
    return all(any(test.op == "in" and test.key in (NODE_ID, HOST_LABEL) for test in each) for each in match)


def _can_hold(tests: Alternative) -> bool:
    """Whether any node at all could pass them. None has both `pool=batch` and `pool=web`."""
    for key in {test.key for test in tests}:
        own = [test for test in tests if test.key == key]
        if not any(all(test.holds(facts) for test in own) for facts in _cases(key, own)):
            return False
    return True


def _cases(key: str, tests: list[Test]) -> Iterator[dict[str, str]]:
    """No value, one that no test names, and each that one names or borders on."""
    yield from ({}, {key: "@"})
    for test in tests:
        for value in test.values:
            yield {key: value}
            if test.op in ("gt", "lt") and (bound := int64(value)) is not None:
                yield {key: str(bound + 1 if test.op == "gt" else bound - 1)}
