"""The members of a gang that have done their work, and so need no room in what is left of their run."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import msgspec

from fairhorn_shims.kube.objects import Pod

# A PodGroup may serve each Job of a CronJob in turn, and only the latest ones can still matter.
_MOST_OWNERS = 64


@dataclass(slots=True)
class Tally:
    """Of the pods that one controller made."""

    by_role: Counter[str] = field(default_factory=Counter)
    latest: float = 0.0


class Successes:
    """Remembers them after their pods are deleted. Times are of the monotonic clock."""

    def __init__(self, role: Callable[[Pod], str]) -> None:
        self.by_owner: dict[str, Tally] = {}
        self.latest = 0.0
        self._role = role
        self._judged: set[str] = set()

    def observe(self, pod: Pod) -> None:
        """A pod that was told to stop has not done its work, even if it exits with 0."""
        if not pod.finished or pod.metadata.uid in self._judged:
            return
        self._judged.add(pod.metadata.uid)
        mark = pod.condition("DisruptionTarget")
        stopped = pod.terminating or (mark is not None and mark.status == "True")
        if pod.status.phase == "Succeeded" and pod.spec.node_name and not stopped:
            tally = self._tally(owner_of(pod))
            tally.by_role[self._role(pod)] += 1
            self.latest = tally.latest = time.monotonic()

    def at_least(self, owner: str, count: int, like: Pod | None = None) -> None:
        """Take a controller's own count, which includes pods never seen. `like` gives their role."""
        if count:
            self._tally(owner).by_role |= Counter({self._role(like) if like else "": count})

    def pod_gone(self, uid: str) -> None:
        self._judged.discard(uid)

    def encode(self, most: int) -> str:
        """Counts stop at `most`, so the text of a long job stops changing."""
        counts = {
            owner: {role: min(count, most) for role, count in tally.by_role.items()}
            for owner, tally in self.by_owner.items()
        }
        return msgspec.json.encode(counts, order="sorted").decode()

    def recall(self, text: str) -> None:
        """Add what an earlier leader encoded. The pods that still exist are in both counts."""
        try:
            counts = msgspec.json.decode(text, type=dict[str, dict[str, int]])
        except msgspec.DecodeError:
            return
        for owner, by_role in counts.items():
            self._tally(owner).by_role |= Counter(by_role)

    def _tally(self, owner: str) -> Tally:
        tally = self.by_owner[owner] = self.by_owner.pop(owner, Tally())
        if len(self.by_owner) > _MOST_OWNERS:
            del self.by_owner[next(iter(self.by_owner))]
        return tally


def owner_of(pod: Pod) -> str:
    """The uid of its controller. Empty if it has none."""
    owner = pod.metadata.controller
    return owner.uid if owner else ""


def total(tallies: Iterable[Tally]) -> Counter[str]:
    return sum((tally.by_role for tally in tallies), Counter())
