"""Kubernetes selectors as the scheduler's matches: alternatives, each a list of tests that must all hold."""

import itertools
from collections.abc import Iterable, Iterator, Set

import msgspec

from fairhorn_contract.constraints import Alternative, Match, Operator, Test, int64
from fairhorn_contract.tags import NODE_ID, NODE_TYPE
from fairhorn_shims.kube.objects import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PersistentVolume,
    Requirement,
)
from fairhorn_shims.kube.translate.hold import unsupported

HOST_LABEL = "kubernetes.io/hostname"
# A longer list of names would make an ask too large for the scheduler.
MOST_NAMED_NODES = 1000

_RESERVED_ATTRIBUTES = ("si/", "fairhorn/", NODE_TYPE)
_OPERATORS: dict[str, Operator] = {
    "In": "in",
    "NotIn": "notIn",
    "Exists": "exists",
    "DoesNotExist": "absent",
    "Gt": "gt",
    "Lt": "lt",
}
_CURRENT_LABEL = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_ZONE_LABELS = (*_CURRENT_LABEL, *_CURRENT_LABEL.values())


def attribute(label: str) -> str:
    """The node attribute that carries a node label. No label may pose as one the scheduler acts on."""
    return f"label:{label}" if label.startswith(_RESERVED_ATTRIBUTES) else label


def label_checks(selector: LabelSelector) -> Alternative:
    return (
        *(Test(key, "in", frozenset([value])) for key, value in sorted(selector.match_labels.items())),
        *map(_check, selector.match_expressions),
    )


def on_nodes(checks: Iterable[Test]) -> Alternative:
    """Tests of labels, applied to a node's."""
    return tuple(Test(attribute(check.key), check.op, check.values) for check in checks)


def node_match(selector: NodeSelector) -> Match:
    return tuple(filter(None, map(_node_term, selector.node_selector_terms)))


def only_node(name: str) -> Match:
    return ((Test(NODE_ID, "in", frozenset([name])),),)


def all_nodes_but(unfit: Set[str], nodes: Iterable[str]) -> tuple[Match, ...]:
    """Where there are too many to name, it names nodes that fit, and only the first of those."""
    if len(unfit) <= MOST_NAMED_NODES:
        return (((Test(NODE_ID, "notIn", frozenset(unfit)),),),) if unfit else ()
    fit = sorted(name for name in nodes if name not in unfit)
    return (((Test(NODE_ID, "in", frozenset(fit[:MOST_NAMED_NODES])),),),)


def volume_matches(volume: PersistentVolume) -> Iterator[Match]:
    """The nodes that can use a volume: by its node affinity first, then by its zone labels."""
    if (required := volume.spec.node_affinity.required) is not None:
        yield node_match(required)
    for label in _ZONE_LABELS:
        zones = frozenset(zone.strip() for zone in volume.metadata.labels.get(label, "").split("__"))
        if not all(zones):
            continue
        match: Match = ((Test(label, "in", zones),), tuple(Test(each, "absent") for each in _ZONE_LABELS))
        if label in _CURRENT_LABEL:
            match += ((Test(label, "absent"), Test(_CURRENT_LABEL[label], "in", zones)),)
        yield match


def all_of(matches: Iterable[Match]) -> Match:
    return tuple(tuple(itertools.chain(*choice)) for choice in itertools.product(*matches))


def _check(requirement: Requirement) -> Test:
    if requirement.operator not in _OPERATORS:
        raise unsupported(f"operator {requirement.operator!r}", f"in a selector of {requirement.key!r}")
    return Test(requirement.key, _OPERATORS[requirement.operator], frozenset(requirement.values))


def _node_term(term: NodeSelectorTerm) -> Alternative:
    """Empty for a term that matches no node: one with no requirement, or with one that cannot be parsed."""
    checks = on_nodes(map(_check, term.match_expressions))
    if any(check.op in ("gt", "lt") and not _is_bound(check.values) for check in checks):
        return ()
    for field in term.match_fields:
        if field.key != "metadata.name":
            raise unsupported(f"matchFields key {field.key!r}", "in a node selector")
        checks += (msgspec.structs.replace(_check(field), key=NODE_ID),)
    return checks


def _is_bound(values: frozenset[str]) -> bool:
    return len(values) == 1 and int64(min(values)) is not None
