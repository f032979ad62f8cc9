"""The volumes on each node, and how many each of its CSI drivers can attach."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fairhorn_contract.constraints import Match
from fairhorn_shims.kube.objects import CsiNode, Node
from fairhorn_shims.kube.translate.matches import all_nodes_but
from fairhorn_shims.kube.translate.resources import Resources

RESOURCE_PREFIX = "attachable-volumes/"
# What a node offers of a driver that has a limit only on other nodes.
_NO_LIMIT = 100_000


class VolumeId(NamedTuple):
    driver: str
    handle: str

    @property
    def resource(self) -> str:
        return RESOURCE_PREFIX + self.driver


class Attached(NamedTuple):
    node: str
    volume: VolumeId


class Demand(NamedTuple):
    """What an ask takes, and where it may go, on account of its volumes."""

    counts: Resources
    nodes: tuple[Match, ...] = ()


@dataclass(slots=True)
class Users:
    """What keeps a volume on a node."""

    # By uid: whether the pod is bound, or only about to be.
    pods: dict[str, bool] = field(default_factory=dict)
    attachments: set[str] = field(default_factory=set)


class Attachments:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.limited = Counter[str]()
        """The drivers that have a limit, and on how many nodes."""
        self._nodes = nodes
        self._limits: dict[str, dict[str, int]] = {}
        self._users: dict[VolumeId, dict[str, Users]] = {}
        self._used = Counter[tuple[str, str]]()  # by node and driver
        self._of_pod: dict[str, frozenset[Attached]] = {}
        self._of_attachment: dict[str, Attached] = {}
        self._demands: dict[object, Demand] = {}

    # Changes. Each returns the volumes whose users it changed.

    def set_limits(self, node: str, drivers: CsiNode | None) -> None:
        self.limited -= Counter(self._limits.pop(node, {}).keys())
        if drivers and (limits := drivers.limits):
            self._limits[node] = limits
            self.limited.update(limits.keys())
        self._demands.clear()

    def put_pod(self, uid: str, node: str, volumes: Iterable[VolumeId], bound: bool) -> frozenset[Attached]:
        """With no node, the pod is taken off the books."""
        before = self._of_pod.pop(uid, frozenset())
        now = frozenset(Attached(node, volume) for volume in volumes if node)
        for each in now:
            self._open(each).pods[uid] = bound
        for each in before - now:
            del self._open(each).pods[uid]
            self._close_if_unused(each)
        if now:
            self._of_pod[uid] = now
        return before ^ now

    def put_attachment(self, name: str, now: Attached | None) -> frozenset[Attached]:
        before = self._of_attachment.pop(name, None)
        if now:
            self._of_attachment[name] = now
            self._open(now).attachments.add(name)
        if before == now:
            return frozenset()
        if before:
            self._open(before).attachments.remove(name)
            self._close_if_unused(before)
        return frozenset(filter(None, (before, now)))

    # Questions.

    def __iter__(self) -> Iterator[Attached]:
        return (Attached(node, volume) for volume, nodes in self._users.items() for node in nodes)

    def users(self, attached: Attached) -> Users:
        return self._users.get(attached.volume, {}).get(attached.node) or Users()

    def is_attached(self, volume: VolumeId) -> bool:
        """Whether it counts against a limit somewhere."""
        return volume in self._users and volume.driver in self.limited

    def capacity(self, node: str) -> Resources:
        limits = self._limits.get(node, {})
        return {RESOURCE_PREFIX + driver: limits.get(driver, _NO_LIMIT) for driver in self.limited}

    def charge(self, uid: str) -> Resources:
        """The volumes that a pod alone uses on its node, which are what evicting it would free."""
        alone = (each for each in self._of_pod.get(uid, ()) if len(self.users(each).pods) == 1)
        return self._counts(each.volume for each in alone)

    def overdrawn(self, uid: str) -> str:
        """The driver, if any, whose limit would be broken by binding a pod that is on the books."""
        for each in sorted(self._of_pod.get(uid, ())):
            users = self.users(each)
            is_there = users.attachments or any(users.pods.values())
            if not is_there and self._free(each.node, each.volume.driver) < 0:
                return each.volume.driver
        return ""

    def demand(self, volumes: Collection[VolumeId]) -> Demand:
        """A waiting pod asks for all of its volumes, unless that would keep it off a node where it fits.

        Node a is at 3 of 3, and one of those is the pod's only volume. The pod then asks for none, and
        the other nodes that are full are ruled out by name.
        """
        shared = frozenset(filter(self.is_attached, volumes))
        if not shared:
            return Demand(self._counts(volumes))
        wanted = Counter(volume.driver for volume in volumes if volume.driver in self.limited)
        key = (shared, frozenset(wanted.items()))
        if key not in self._demands:
            homes = {node for volume in shared for node in self._users[volume]}
            if any(self._fits(node, wanted, shared) and not self._fits(node, wanted, ()) for node in homes):
                full = {node for node in self._limits if not self._fits(node, wanted, shared)}
                demand = Demand(self._counts(set(volumes) - shared), all_nodes_but(full, self._nodes))
            else:
                demand = Demand(self._counts(volumes))
            self._demands[key] = demand
        return self._demands[key]

    def _fits(self, node: str, wanted: Counter[str], shared: Iterable[VolumeId]) -> bool:
        new = wanted - Counter(volume.driver for volume in shared if node in self._users[volume])
        return all(count <= self._free(node, driver) for driver, count in new.items())

    def _free(self, node: str, driver: str) -> int:
        return self._limits.get(node, {}).get(driver, _NO_LIMIT) - self._used[node, driver]

    def _counts(self, volumes: Iterable[VolumeId]) -> Resources:
        return dict(Counter(volume.resource for volume in volumes if volume.driver in self.limited))

    def _open(self, attached: Attached) -> Users:
        nodes = self._users.setdefault(attached.volume, {})
        if attached.node not in nodes:
            nodes[attached.node] = Users()
            self._count(attached, 1)
        return nodes[attached.node]

    def _close_if_unused(self, attached: Attached) -> None:
        nodes = self._users[attached.volume]
        if nodes[attached.node] == Users():
            del nodes[attached.node]
            if not nodes:
                del self._users[attached.volume]
            self._count(attached, -1)

    def _count(self, attached: Attached, step: int) -> None:
        key = attached.node, attached.volume.driver
        self._used[key] += step
        if not self._used[key]:
            del self._used[key]
        self._demands.clear()
