"""Who makes up a PodGroup's minimum: it has `minMember` places, some of them kept for a role."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroupSpec


@dataclass(frozen=True, slots=True)
class Lineup:
    succeeded: int = 0
    """How many places are filled by members that need no room any more."""
    first: frozenset[str] | None = None
    """The uids of the pods that may ask for room before the gang has started. None if all may.

    The scheduler starts a gang with any asks, so it gets only a set that has each role's minimum.
    """


def line_up(wants: PodGroupSpec, live: Mapping[str, str], succeeded: Counter[str], *, afresh: bool) -> Lineup:
    """`live` has the role of each uid, the pods with the best claim first.

    With `afresh`, members that succeeded fill only the places that no live pod takes. So in a gang of 3 that
    has had 3 successes, one new pod starts alone and three start together.
    """
    if not afresh and succeeded.total() >= wants.min_member:
        return Lineup(wants.min_member)
    places = _Places(wants)
    filled = 0 if afresh else places.take_all(succeeded)
    first = frozenset(uid for uid, role in live.items() if places.take(role, 1))
    filled += places.take_all(succeeded) if afresh else 0
    return Lineup(filled, first if places.has_roles and (first or not filled) else None)


class _Places:
    def __init__(self, wants: PodGroupSpec) -> None:
        self._kept = +Counter(wants.min_task_member)
        if self._kept.total() > wants.min_member:  # Volcano too ignores minima that exceed the group's
            self._kept.clear()
        self._open = max(wants.min_member - self._kept.total(), 0)
        self.has_roles = bool(self._kept)

    def take(self, role: str, count: int) -> int:
        """How many of them find a place."""
        kept = min(count, self._kept[role])
        others = min(count - kept, self._open)
        self._kept[role] -= kept
        self._open -= others
        return kept + others

    def take_all(self, by_role: Counter[str]) -> int:
        return sum(self.take(role, count) for role, count in by_role.items())
