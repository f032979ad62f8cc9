"""Kubernetes selectors as the scheduler's matches: alternatives, each a list of tests that must all hold."""

import itertools
from collections.abc import Iterable

import msgspec

from fairhorn_contract.constraints import Alternative, Match, Operator, Test, int64
from fairhorn_contract.tags import NODE_ID, NODE_TYPE
from fairhorn_shims.kube.objects import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from fairhorn_shims.kube.translate.hold import unsupported

_RESERVED_ATTRIBUTES = ("si/", "fairhorn/", NODE_TYPE)
_OPERATORS: dict[str, Operator] = {
    "In": "in",
    "NotIn": "notIn",
    "Exists": "exists",
    "DoesNotExist": "absent",
    "Gt": "gt",
    "Lt": "lt",
}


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
