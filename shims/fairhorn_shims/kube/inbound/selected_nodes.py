"""The nodes that another scheduler has chosen for pods whose volumes are still being made.

It names the node on the claim, waits for the volume, and binds the pod without a second look at the node.
"""

from collections import defaultdict

from fairhorn_shims.kube.cluster import Cluster, key_of
from fairhorn_shims.kube.objects import Claim, Pod
from fairhorn_shims.kube.translate.volumes import SELECTED_NODE, claim_keys


class SelectedNodes:
    def __init__(self, cluster: Cluster) -> None:
        self._claims = cluster.claims.by_name
        self._pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # by claim and uid

    def add(self, pod: Pod) -> None:
        for key in claim_keys(pod):
            self._pods[key][pod.metadata.uid] = pod

    def remove(self, pod: Pod) -> None:
        for key in set(claim_keys(pod)):
            del self._pods[key][pod.metadata.uid]
            if not self._pods[key]:
                del self._pods[key]

    def users_of(self, claim: Claim) -> list[Pod]:
        return list(self._pods.get(key_of(claim.metadata), {}).values())

    def node_of(self, pod: Pod, so_far: str = "") -> str:
        """A bound claim keeps the name, but that counts only for a pod that was going there `so_far`."""
        for claim in filter(None, map(self._claims.get, claim_keys(pod))):
            node = claim.metadata.annotations.get(SELECTED_NODE, "")
            if node and (node == so_far or claim.status.phase != "Bound"):
                return node
        return ""
