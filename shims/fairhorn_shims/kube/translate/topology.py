"""Demands that pods share a network domain, such as a rack.

The scheduler cannot place by topology, so each of them holds its pods. A preference is no demand.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairhorn_shims.kube.objects import Part, Pod
from fairhorn_shims.kube.translate.hold import unsupported
from fairhorn_shims.kube.translate.matches import HOST_LABEL
from fairhorn_shims.kubeapi import ObjectMeta

_OWN = ("fairhorn/required-topology",)
_KAI = ("kai.scheduler/topology-required-placement", "kai.scheduler/segment-topology-required-placement")
_KUEUE = (
    "kueue.x-k8s.io/podset-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
)
# Kueue has admitted the pod, and gates it until it has added the node selectors of a domain.
_KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"
_VOLCANO_MODE = "volcano.sh/network-topology-mode"
_VOLCANO_TIER = "volcano.sh/network-topology-highest-tier"


@dataclass(frozen=True, slots=True)
class Demand:
    field: str
    """Where it is written, as the user is told."""


class NetworkTopology(Part, frozen=True):
    mode: str = "hard"

    @property
    def is_hard(self) -> bool:
        """As in Volcano, so is any mode that it does not know."""
        return self.mode.lower() != "soft"


class SubGroupPolicy(Part, frozen=True):
    network_topology: NetworkTopology | None = None


class SchedulingConstraints(Part, frozen=True):
    topology: tuple[Part, ...] | None = None


def hold_for(demands: Iterable[Demand]) -> None:
    """Raises Held if there is any."""
    for demand in demands:
        raise unsupported(demand.field, "a required network topology")


def of_pod(pod: Pod) -> Iterator[Demand]:
    annotations, selector = pod.metadata.annotations, pod.spec.node_selector
    if not annotations:
        return
    yield from _annotated(annotations, (*_OWN, *_KAI))
    if _KUEUE_WORKLOAD not in annotations and HOST_LABEL not in selector:
        yield from _annotated(annotations, (key for key in _KUEUE if annotations.get(key) not in selector))
    if NetworkTopology(annotations.get(_VOLCANO_MODE, "")).is_hard:
        yield from _annotated(annotations, (_VOLCANO_MODE, _VOLCANO_TIER))


def of_owner(kind: str, owner: ObjectMeta) -> Iterator[Demand]:
    """KAI reads its annotations on the workload too."""
    return _annotated(owner.annotations, _KAI, f" of its {kind} {owner.name}")


def of_volcano_group(
    name: str, whole: NetworkTopology | None, parts: Sequence[SubGroupPolicy]
) -> Iterator[Demand]:
    if whole and whole.is_hard:
        yield Demand(f"spec.networkTopology of its PodGroup {name}")
    for index, part in enumerate(parts):
        if part.network_topology and part.network_topology.is_hard:
            yield Demand(f"spec.subGroupPolicy[{index}].networkTopology of its PodGroup {name}")


def of_kubernetes_group(name: str, constraints: SchedulingConstraints | None) -> Iterator[Demand]:
    if constraints and constraints.topology:
        yield Demand(f"spec.schedulingConstraints.topology of its PodGroup {name}")


def _annotated(annotations: Mapping[str, str], keys: Iterable[str], where: str = "") -> Iterator[Demand]:
    return (Demand(f"annotation {key}{where}") for key in keys if annotations.get(key))
