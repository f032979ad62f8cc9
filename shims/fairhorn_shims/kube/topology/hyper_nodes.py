"""Volcano's HyperNodes, as one node attribute for each tier."""

from collections.abc import Callable, Iterable, Mapping

import re2

from fairhorn_contract.constraints import Alternative
from fairhorn_shims.kube.objects import LabelSelector, Part
from fairhorn_shims.kube.topology.wishes import NetworkTopology
from fairhorn_shims.kube.translate.hold import Held
from fairhorn_shims.kube.translate.matches import label_checks
from fairhorn_shims.kubeapi import KubeObject, Resource

HYPER_NODES = Resource("topology.volcano.sh", "v1alpha1", "hypernodes", "HyperNode")
# Always all of them, so that a new tier does not part a gang's later members from those that run.
_TIERS = range(7, -1, -1)
_QUIET = re2.Options()
_QUIET.log_errors = False


class _Exact(Part, frozen=True):
    name: str = ""


class _Regex(Part, frozen=True):
    pattern: str = ""


class _Selector(Part, frozen=True):
    exact_match: _Exact | None = None
    regex_match: _Regex | None = None
    label_match: LabelSelector | None = None


class _Member(Part, frozen=True):
    type: str = ""
    selector: _Selector = _Selector()


class _Spec(Part, frozen=True):
    tier: int = 0
    tier_name: str = ""
    members: tuple[_Member, ...] = ()


class HyperNode(KubeObject):
    spec: _Spec = _Spec()


def level(tier: int) -> str:
    """No node label can have a space in it."""
    return f"tier-{tier} HyperNode"


LEVELS = tuple(map(level, _TIERS))


class _Parents:
    """Finds the HyperNode that lists a member of one type. One that cannot be read selects nothing."""

    def __init__(self, hyper_nodes: Iterable[HyperNode], kind: str) -> None:
        self._by_name: dict[str, HyperNode] = {}
        self._by_pattern: list[tuple[Callable[[str], object], HyperNode]] = []
        self._by_labels: list[tuple[Alternative, HyperNode]] = []
        for parent in hyper_nodes:
            for selector in (member.selector for member in parent.spec.members if member.type == kind):
                try:
                    if selector.exact_match:
                        self._by_name.setdefault(selector.exact_match.name, parent)
                    elif selector.regex_match:
                        self._by_pattern.append(
                            (re2.compile(selector.regex_match.pattern, _QUIET).search, parent)
                        )
                    elif selector.label_match:
                        self._by_labels.append((label_checks(selector.label_match), parent))
                except (re2.error, Held):
                    continue

    def of(self, name: str, labels: Mapping[str, str]) -> HyperNode | None:
        return (
            self._by_name.get(name)
            or next((parent for search, parent in self._by_pattern if search(name)), None)
            or next((each for tests, each in self._by_labels if all(t.holds(labels) for t in tests)), None)
        )


class Tiers:
    """Of the HyperNodes at one moment."""

    def __init__(self, hyper_nodes: Iterable[HyperNode]) -> None:
        known = [each for each in hyper_nodes if each.spec.tier in _TIERS]
        known.sort(key=lambda each: (each.spec.tier, each.metadata.name))
        self.tiers = sorted({each.spec.tier for each in known})
        self._named = {each.spec.tier_name: each.spec.tier for each in known if each.spec.tier_name}
        self._of_nodes, above = _Parents(known, "Node"), _Parents(known, "HyperNode")
        self._parent = {
            each.metadata.name: above.of(each.metadata.name, each.metadata.labels) for each in known
        }

    def attributes(self, name: str, labels: Mapping[str, str]) -> dict[str, str]:
        """Where the tree skips a tier, the HyperNode below stands in."""
        attributes: dict[str, str] = {}
        above, tier = self._of_nodes.of(name, labels), -1
        while above and above.spec.tier > tier:
            tier = above.spec.tier
            attributes |= {level(each): above.metadata.name for each in self.tiers if each >= tier}
            above = self._parent[above.metadata.name]
        return attributes

    def highest(self, wanted: NetworkTopology) -> int | None:
        """None if no HyperNode is low enough."""
        if wanted.highest_tier_name:
            return self._named.get(wanted.highest_tier_name)
        most = 1 if wanted.highest_tier_allowed is None else wanted.highest_tier_allowed
        return max((tier for tier in self.tiers if tier <= most), default=None)
