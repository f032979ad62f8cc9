"""A pod's soft preferences as the `fairhorn/preferences` tag."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from fairhorn_contract.constraints import MAX_RULES, Toleration
from fairhorn_contract.preferences import (
    MAX_SOFT_TAINTS,
    MAX_WEIGHT,
    NO_PREFERENCES,
    NodePreference,
    PeerPreference,
    Preferences,
    SpreadPreference,
    parse_preferences,
)
from fairhorn_contract.tags import PREFERENCES
from fairhorn_shims.kube.objects import NodeSelector, Pod
from fairhorn_shims.kube.translate.constraints import peer_select, spread_select, toleration
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import attribute, node_match
from fairhorn_shims.kube.translate.nodes import SOFT_EFFECT

_Rule = NodePreference | PeerPreference | SpreadPreference


def preference_tags(pod: Pod, *, placed: bool = False) -> dict[str, str]:
    """Empty for a pod that has none. One that has too many keeps the heaviest, and never waits for it.

    Once it is placed, only those about its peers still matter: they draw or repel the pods they select.
    """
    spec = pod.spec
    tolerate = tuple(
        Toleration(tolerated.key, tolerated.value)
        for tolerated in (toleration(each) for each in spec.tolerations if each.effect in ("", SOFT_EFFECT))
    )[: 0 if placed else MAX_SOFT_TAINTS]
    if not (tolerate or spec.affinity or spec.topology_spread_constraints):
        return {}
    wanted = (rule for rule in _rules(pod) if not placed or isinstance(rule, PeerPreference))
    rules = sorted(wanted, key=_heaviness, reverse=True)[:MAX_RULES]
    for count in range(len(rules), -1, -1):
        if (preferences := _gathered(tolerate, rules[:count])) == NO_PREFERENCES:
            break
        with suppress(ValueError):
            parse_preferences(text := preferences.encode())
            return {PREFERENCES: text}
    return {}


def _rules(pod: Pod) -> Iterator[_Rule]:
    """A term that selects nothing, or that cannot be read, makes no difference between nodes."""
    if affinity := pod.spec.affinity:
        for liked in affinity.node_affinity.preferred:
            with suppress(Held):
                if match := node_match(NodeSelector((liked.preference,))):
                    yield NodePreference(liked.weight, match)
        for sign, terms in ((1, affinity.pod_affinity.preferred), (-1, affinity.pod_anti_affinity.preferred)):
            for weighted in terms:
                term = weighted.pod_affinity_term
                with suppress(Held):
                    if select := peer_select(term, pod.metadata.namespace):
                        yield PeerPreference(sign * weighted.weight, select, attribute(term.topology_key))
    for constraint in pod.spec.topology_spread_constraints:
        with suppress(Held):
            if constraint.is_soft and (select := spread_select(pod, constraint)):
                yield SpreadPreference(select, attribute(constraint.topology_key))


def _heaviness(rule: _Rule) -> int:
    return MAX_WEIGHT if isinstance(rule, SpreadPreference) else abs(rule.weight)


def _gathered(tolerate: tuple[Toleration, ...], rules: Sequence[_Rule]) -> Preferences:
    return Preferences(
        version=1,
        tolerate=tolerate,
        nodes=tuple(rule for rule in rules if isinstance(rule, NodePreference)),
        peers=tuple(rule for rule in rules if isinstance(rule, PeerPreference)),
        spread=tuple(rule for rule in rules if isinstance(rule, SpreadPreference)),
    )
