"""What Fairhorn's, Kueue's, KAI's, Volcano's and Kubernetes' own fields ask of the network.

Each reader raises Held for a requirement that it cannot pass on. A preference never holds a pod.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import msgspec

from fairhorn_contract.bounds import MAX_ASKS
from fairhorn_contract.tags import GANG_MIN
from fairhorn_contract.text import quote
from fairhorn_shims.kube.objects import LabelSelector, Part, Pod
from fairhorn_shims.kube.topology.positions import Position, index_in, number
from fairhorn_shims.kube.translate.hold import Held, unsupported
from fairhorn_shims.kube.translate.matches import HOST_LABEL, label_checks
from fairhorn_shims.kubeapi import KubeObject

_REQUIRED, _PREFERRED = "fairhorn/required-topology", "fairhorn/preferred-topology"
_SLICE_REQUIRED, _SLICE_SIZE = "fairhorn/slice-required-topology", "fairhorn/slice-size"

_KUEUE = "kueue.x-k8s.io/podset-"
_KUEUE_SLICE = _KUEUE + "slice-required-topology"
_KUEUE_LAYERS = _KUEUE_SLICE + "-constraints"
# Kueue has admitted the pod, and gates it until it has added the node selectors of a domain.
_KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"

_KAI = "kai.scheduler/"
_KAI_REQUIRED = _KAI + "topology-required-placement"
_KAI_SEGMENT = _KAI + "segment-topology-required-placement"
_KAI_SUBGROUP = _KAI + "subgroup-name"

_VOLCANO = "volcano.sh/network-topology-"
_VOLCANO_MODE = _VOLCANO + "mode"
_VOLCANO_TIERS = (_VOLCANO + "highest-tier", _VOLCANO + "highest-tier-allowed")  # the second is KubeRay's

_KNOWN = {_KUEUE + "required-topology", _KUEUE_SLICE, _KUEUE_LAYERS, _KAI_REQUIRED, _KAI_SEGMENT}


class NetworkTopology(Part, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""

    @property
    def is_hard(self) -> bool:
        """As in Volcano, so is any mode that it does not know."""
        return self.mode.lower() != "soft"


@dataclass(frozen=True, slots=True)
class Wish:
    """That some pods of an application share a domain. The levels are node labels, or else `tiers`."""

    field: str
    """Where it is written, as the user is told."""
    required: str = ""
    preferred: str = ""
    name: str = ""
    """Empty for all the pods that make this wish."""
    size: int = 0
    tree: str = ""
    """The name of KAI's Topology."""
    tiers: NetworkTopology | None = None
    spans_templates: bool = False
    is_slice: bool = False

    @property
    def is_hard(self) -> bool:
        return self.tiers.is_hard if self.tiers else bool(self.required)


class SubGroupPolicy(Part, frozen=True):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: int = 0
    min_sub_groups: int = 0
    network_topology: NetworkTopology | None = None

    def selects(self, labels: Mapping[str, str]) -> bool:
        tests = label_checks(self.label_selector) if self.label_selector else ()
        return all(test.holds(labels) for test in tests) and all(
            key in labels for key in self.match_label_keys
        )


class TopologyConstraint(Part, frozen=True):
    topology: str = ""
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class _Key(Part, frozen=True):
    key: str = ""


class SchedulingConstraints(Part, frozen=True):
    topology: tuple[_Key, ...] | None = None


class _Layer(msgspec.Struct, forbid_unknown_fields=True):
    topology: str
    size: int


def may_be_on(pod: Pod) -> bool:
    """A quick test, which nearly all pods fail."""
    meta = pod.metadata
    return _KAI_SUBGROUP in meta.labels or any(
        "topology" in key or key.startswith((_KUEUE, _KAI)) for key in meta.annotations
    )


def inherited(owner: KubeObject | None) -> dict[str, str]:
    """Those annotations of a workload or PodGroup that count for its pods. Kueue's are for templates only."""
    prefixes = (_KAI, _VOLCANO, _REQUIRED, _PREFERRED, _SLICE_REQUIRED, _SLICE_SIZE, GANG_MIN)
    annotations = owner.metadata.annotations if owner else {}
    return {key: text for key, text in annotations.items() if key.startswith(prefixes)}


def binding_keys(annotations: Mapping[str, str]) -> set[str]:
    """Those of an owner's annotations that require one domain for all its pods."""
    keys = {_REQUIRED, _KAI_REQUIRED}
    if NetworkTopology(annotations.get(_VOLCANO_MODE, "").strip()).is_hard:
        keys |= {_VOLCANO_MODE, *_VOLCANO_TIERS}
    return {key for key in keys if annotations.get(key, "").strip()}


def of_pod(pod: Pod, position: Position, from_owners: Mapping[str, str]) -> Iterator[Wish]:
    if _KAI_SUBGROUP in pod.metadata.labels:
        raise unsupported(f"label {_KAI_SUBGROUP}", "a subgroup of KAI's PodGroup")
    given = {
        key: text
        for key, value in {**from_owners, **pod.metadata.annotations}.items()
        if (text := value.strip())
    }
    for key in given.keys() - _KNOWN:
        if key.startswith((_KUEUE, _KAI)) and "required" in key:
            raise unsupported(f"annotation {key}", "a required network topology")
    is_owners = bool(binding_keys(from_owners))
    for wish in chain(_own(given, position), _kai(given, pod, position), _volcano(given)):
        yield replace(wish, spans_templates=is_owners and not wish.is_slice)
    selector = pod.spec.node_selector
    if _KUEUE_WORKLOAD not in given and HOST_LABEL not in selector:
        yield from (wish for wish in _kueue(given, position) if wish.required not in selector)


def of_volcano_group(
    pod: Pod, name: str, minimum: int, whole: NetworkTopology | None, policies: Sequence[SubGroupPolicy]
) -> Iterator[Wish]:
    where, labels = f"of its PodGroup {name}", pod.metadata.labels
    if sum(each.min_sub_groups * each.sub_group_size for each in policies) > max(minimum, 1):
        raise Held(
            f"spec.subGroupPolicy {where} needs more pods at once than minMember, which Fairhorn goes by",
            "Raise minMember to the sum of minSubGroups times subGroupSize.",
        )
    if whole:
        yield Wish(f"spec.networkTopology {where}", tiers=whole)
    for at, policy in enumerate(policies):
        if policy.selects(labels):
            part = "-".join([policy.name or str(at), *(labels[key] for key in policy.match_label_keys)])
            field, size = f"spec.subGroupPolicy[{at}].networkTopology {where}", policy.sub_group_size
            if policy.network_topology:
                yield Wish(field, name=part, size=size, tiers=policy.network_topology)
            return


def of_kai_group(name: str, wanted: TopologyConstraint | None) -> Iterator[Wish]:
    if wanted and (wanted.required_topology_level or wanted.preferred_topology_level):
        field = f"spec.topologyConstraint of its PodGroup {name}"
        yield Wish(
            field, wanted.required_topology_level, wanted.preferred_topology_level, tree=wanted.topology
        )


def of_kubernetes_group(name: str, constraints: SchedulingConstraints | None) -> Iterator[Wish]:
    field = f"spec.schedulingConstraints.topology of its PodGroup {name}"
    for each in (constraints.topology if constraints else None) or ():
        if not each.key:
            raise unsupported(field, "without a key")
        yield Wish(field, each.key)


def _own(given: Mapping[str, str], position: Position) -> Iterator[Wish]:
    yield from _whole(given, _REQUIRED, _PREFERRED)
    if level := given.get(_SLICE_REQUIRED):
        yield _slice(
            Wish(f"annotation {_SLICE_REQUIRED}", level), _size(given, _SLICE_SIZE, position), position
        )


def _kueue(given: Mapping[str, str], position: Position) -> Iterator[Wish]:
    group = given.get(_KUEUE + "group-name", "")
    for wish in _whole(given, _KUEUE + "required-topology", _KUEUE + "preferred-topology"):
        yield replace(wish, name=group or position.role, spans_templates=bool(group))
    if position.role == "workers" and position.ordinal:
        position = position._replace(ordinal=position.ordinal - 1)  # a LeaderWorkerSet's are numbered from 1
    if level := given.get(_KUEUE_SLICE):
        size = _size(given, _KUEUE + "slice-size", position)
        yield _slice(Wish(f"annotation {_KUEUE_SLICE}", level), size, position)
    try:
        layers = msgspec.json.decode(given.get(_KUEUE_LAYERS, "[]"), type=list[_Layer])
        if not all(layer.topology and layer.size > 0 for layer in layers):
            raise ValueError("each layer needs a topology and a size from 1")
    except (ValueError, RecursionError) as error:
        raise Held(f"annotation {_KUEUE_LAYERS} cannot be read: {error}", "Correct the annotation.") from None
    for layer in layers:
        yield _slice(Wish(f"annotation {_KUEUE_LAYERS}", layer.topology), layer.size, position)


def _kai(given: Mapping[str, str], pod: Pod, position: Position) -> Iterator[Wish]:
    tree = given.get(_KAI + "topology", "")
    for wish in _whole(given, _KAI_REQUIRED, _KAI + "topology-preferred-placement"):
        yield replace(wish, tree=tree)
    if label := given.get(_KAI + "pod-index-label"):
        position = Position(ordinal=index_in(pod, label))
    elif position.role in ("leader", "workers"):
        position = position._replace(role="")
    for wish in _whole(given, _KAI_SEGMENT, _KAI + "segment-topology-preferred-placement"):
        try:
            yield _slice(replace(wish, tree=tree), _size(given, _KAI + "segment-size", position), position)
        except Held:
            if wish.is_hard:
                raise


def _volcano(given: Mapping[str, str]) -> Iterator[Wish]:
    if not (keys := sorted(key for key in given if key.startswith(_VOLCANO))):
        return
    tier_key = next((key for key in _VOLCANO_TIERS if key in given), "")
    tiers = NetworkTopology(given.get(_VOLCANO_MODE, ""), number(text := given.get(tier_key, "")))
    if tiers.is_hard:
        if unknown := [key for key in keys if key not in (_VOLCANO_MODE, *_VOLCANO_TIERS)]:
            raise unsupported(f"annotation {unknown[0]}", "a required network topology")
        if text and tiers.highest_tier_allowed is None:
            raise Held(f"annotation {tier_key} is {quote(text)}, which is no tier", "Correct the annotation.")
    yield Wish(f"annotation {keys[0]}", tiers=tiers)


def _whole(given: Mapping[str, str], required: str, preferred: str) -> Iterator[Wish]:
    if required in given or preferred in given:
        field = f"annotation {required if required in given else preferred}"
        yield Wish(field, given.get(required, ""), given.get(preferred, ""))


def _size(given: Mapping[str, str], key: str, position: Position) -> int:
    """In a JobSet, each Job is a slice unless a size is given."""
    if size := number(given[key]) if key in given else position.per_job:
        return size
    fault = f"is {quote(given[key])}" if key in given else "is missing"
    raise Held(f"annotation {key} {fault}, and its slices need a size from 1", "Correct the annotation.")


def _slice(wish: Wish, size: int, position: Position) -> Wish:
    if position.ordinal is None:
        raise Held(
            f"{wish.field} divides pods into slices by their index, and this pod has none",
            "Use an Indexed Job, or give each pod the annotation fairhorn/rank.",
        )
    name = f"{position.role} {position.ordinal // size}".strip()
    return replace(wish, name=name, size=min(size, MAX_ASKS), is_slice=True)
