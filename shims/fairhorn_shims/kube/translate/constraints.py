"""A pod's hard constraints as the `fairhorn/constraints` tag."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec

from fairhorn_contract.constraints import (
    NO_CONSTRAINTS,
    AntiAffinity,
    Constraints,
    Exclusive,
    Match,
    NodeFilter,
    Spread,
    Test,
    Toleration,
    merged,
    parse_constraints,
)
from fairhorn_contract.constraints import Affinity as PeerAffinity
from fairhorn_shims.kube import objects
from fairhorn_shims.kube.objects import Affinity, Pod, PodAffinityTerm, PodSpec, SpreadConstraint
from fairhorn_shims.kube.translate.features import feature_matches
from fairhorn_shims.kube.translate.hold import Held, unsupported
from fairhorn_shims.kube.translate.matches import (
    HOST_LABEL,
    all_of,
    attribute,
    label_checks,
    node_match,
    on_nodes,
)
from fairhorn_shims.kube.translate.nodes import SOFT_EFFECT, WHOLE_CLUSTER
from fairhorn_shims.kube.translate.volumes import NO_VOLUMES, VolumeNeeds

# What selectors can ask about a pod besides its labels. No label's key can hold an "@".
_NAMESPACE = "@namespace"
_NAMESPACE_LABEL = "@namespace/"
_TERMINATING = "@terminating"
_CLAIM = "@claim/"

_MOST_ALTERNATIVES = 256
_NO_AFFINITY = Affinity()


def placed_constraints(
    pod: Pod, namespace_labels: Mapping[str, str], volumes: VolumeNeeds = NO_VOLUMES
) -> Constraints:
    """What a pod on a node imposes on others."""
    namespace = pod.metadata.namespace
    labels = {**pod.metadata.labels, _NAMESPACE: namespace}
    for key, value in namespace_labels.items():
        labels[_NAMESPACE_LABEL + key] = value
    if pod.terminating:
        labels[_TERMINATING] = ""
    apart = [
        AntiAffinity(peer_select(term, namespace), attribute(term.topology_key))
        for term in (pod.spec.affinity or _NO_AFFINITY).pod_anti_affinity.required
    ]
    if claims := [f"{_CLAIM}{namespace}/{claim}" for claim in volumes.single_pod_claims]:
        labels |= dict.fromkeys(claims, "")
        apart.append(AntiAffinity(tuple((Test(key, "exists"),) for key in claims), WHOLE_CLUSTER))
    exclusive = (*_host_ports(pod.spec), *_disks(pod))
    return Constraints(version=1, labels=labels, exclusive=exclusive, anti_affinity=tuple(apart))


def within_limits(placed: Constraints) -> str:
    """As much of a bound pod's constraints as the scheduler takes: if rejected, it would take no room."""
    for kept in (placed, msgspec.structs.replace(placed, anti_affinity=())):
        with suppress(ValueError):
            parse_constraints(text := kept.encode())
            return text
    return NO_CONSTRAINTS.encode()


def pending_constraints(
    pod: Pod, namespace_labels: Mapping[str, str], volumes: VolumeNeeds = NO_VOLUMES
) -> Constraints:
    """Everything that limits where a pod may go. Raises Held for a constraint that cannot be expressed."""
    spec = pod.spec
    nodes = _node_matches(spec)
    constraints = msgspec.structs.replace(
        placed_constraints(pod, namespace_labels, volumes),
        nodes=(*nodes, *feature_matches(spec), *map(merged, volumes.nodes)),
        tolerate=_tolerations(spec),
        affinity=_affinity(pod),
        spread=_spread(pod, nodes),
    )
    try:
        parse_constraints(constraints.encode())
    except ValueError as error:
        raise Held(
            f"what limits where the pod may run is too large: {error}",
            "Use fewer affinity terms, spread constraints or selector expressions.",
        ) from None
    return constraints


def reaches_across_nodes(pod: Pod) -> bool:
    """Whether the pod's constraints tie what may run on one node to what runs on another."""
    affinity = pod.spec.affinity or _NO_AFFINITY
    return bool(affinity.pod_affinity.required or _hard_spread(pod.spec)) or any(
        term.topology_key != HOST_LABEL for term in affinity.pod_anti_affinity.required
    )


def required_node(pod: Pod) -> str:
    """The node to which the DaemonSet controller has pinned this pod, if it is one of its pods."""
    return pinned_node(pod) if pod.is_owned_by("DaemonSet") else ""


def node_filter(pod: Pod) -> NodeFilter:
    """The nodes that another scheduler might give the pod. Any, if its rules cannot be expressed."""
    try:
        return NodeFilter(_node_matches(pod.spec), _tolerations(pod.spec))
    except Held:
        return NodeFilter(tolerate=(Toleration(),))


def pinned_node(pod: Pod) -> str:
    """The one node that the pod's affinity names, as a DaemonSet's pods do."""
    required = (pod.spec.affinity or _NO_AFFINITY).node_affinity.required
    if required is None:
        return ""
    pins = {
        next((field.values for field in term.match_fields if field.operator == "In"), ())
        for term in required.node_selector_terms
    }
    names = pins.pop() if len(pins) == 1 else ()
    return names[0] if len(names) == 1 else ""


def _node_matches(spec: PodSpec) -> tuple[Match, ...]:
    matches: tuple[Match, ...] = ()
    if spec.node_selector:
        checks = on_nodes(
            Test(key, "in", frozenset([value])) for key, value in sorted(spec.node_selector.items())
        )
        matches += ((checks,),)
    if (required := (spec.affinity or _NO_AFFINITY).node_affinity.required) is not None:
        matches += (merged(node_match(required)),)
    return matches


def _tolerations(spec: PodSpec) -> tuple[Toleration, ...]:
    for each in spec.tolerations:
        if each.operator not in ("", "Equal", "Exists"):
            raise unsupported("spec.tolerations", f"operator {each.operator!r}")
    return tuple(toleration(each) for each in spec.tolerations if each.effect != SOFT_EFFECT)


def toleration(written: objects.Toleration) -> Toleration:
    value = None if written.operator == "Exists" else written.value
    return Toleration(written.key or None, value, written.effect or None)


def _host_ports(spec: PodSpec) -> Iterator[Exclusive]:
    for container in (*spec.containers, *(each for each in spec.init_containers if each.is_sidecar)):
        for port in container.ports:
            if port.host_port > 0:
                scope = "" if port.host_ip == "0.0.0.0" else port.host_ip
                yield Exclusive(f"port/{port.protocol}/{port.host_port}", scope)


def _disks(pod: Pod) -> Iterator[Exclusive]:
    # A scope of its own for each reader lets readers share a disk; a writer's empty scope excludes all.
    reader = pod.metadata.uid
    for volume in pod.spec.volumes:
        if disk := volume.aws_elastic_block_store:
            yield Exclusive(f"disk/ebs/{disk.volume_id}")
        elif disk := volume.gce_persistent_disk:
            yield Exclusive(f"disk/gce/{disk.pd_name}", reader if disk.read_only else "")
        elif disk := volume.iscsi:
            yield Exclusive(f"disk/iscsi/{disk.iqn}", reader if disk.read_only else "")
        elif disk := volume.rbd:
            for monitor in disk.monitors:
                yield Exclusive(
                    f"disk/rbd/{monitor}/{disk.pool}/{disk.image}", reader if disk.read_only else ""
                )


def peer_select(term: PodAffinityTerm, own_namespace: str) -> Match:
    if term.label_selector is None:
        return ()
    places: Match = ()
    if term.namespaces or term.namespace_selector is None:
        places += ((Test(_NAMESPACE, "in", frozenset(term.namespaces or [own_namespace])),),)
    if term.namespace_selector is not None:
        checks = label_checks(term.namespace_selector)
        places += (tuple(Test(_NAMESPACE_LABEL + each.key, each.op, each.values) for each in checks),)
    return all_of([places, (label_checks(term.label_selector),)])


def _affinity(pod: Pod) -> tuple[PeerAffinity, ...]:
    """Kubernetes counts only pods that match every term, so the terms make one entry."""
    terms = (pod.spec.affinity or _NO_AFFINITY).pod_affinity.required
    if not terms:
        return ()
    selects = [peer_select(term, pod.metadata.namespace) for term in terms]
    if math.prod(map(len, selects)) > _MOST_ALTERNATIVES:
        raise unsupported(
            "spec.affinity.podAffinity", "over 8 terms with both namespaces and a namespaceSelector"
        )
    return (PeerAffinity(all_of(selects), tuple(sorted({attribute(term.topology_key) for term in terms}))),)


def _hard_spread(spec: PodSpec) -> list[SpreadConstraint]:
    return [each for each in spec.topology_spread_constraints if not each.is_soft]


def _spread(pod: Pod, own_nodes: tuple[Match, ...]) -> tuple[Spread, ...]:
    hard = _hard_spread(pod.spec)
    if not hard:
        return ()
    has_every_key = (on_nodes(Test(key, "exists") for key in sorted({each.topology_key for each in hard})),)
    return tuple(
        Spread(
            select=spread_select(pod, each),
            over=attribute(each.topology_key),
            max_skew=each.max_skew,
            min_domains=each.min_domains,
            nodes=(has_every_key, *(own_nodes if each.node_affinity_policy == "Honor" else ())),
            honor_taints=each.node_taints_policy == "Honor",
        )
        for each in hard
    )


def spread_select(pod: Pod, constraint: SpreadConstraint) -> Match:
    if constraint.label_selector is None:
        return ()
    labels = pod.metadata.labels
    # API servers before 1.34 leave it to the scheduler to fold these keys into the selector.
    folded = (
        Test(key, "in", frozenset([labels[key]])) for key in constraint.match_label_keys if key in labels
    )
    checks = tuple(dict.fromkeys((*label_checks(constraint.label_selector), *folded)))
    if not checks:
        return ()
    return (
        (Test(_NAMESPACE, "in", frozenset([pod.metadata.namespace])), Test(_TERMINATING, "absent"), *checks),
    )
