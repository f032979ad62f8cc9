"""The existing volumes that a `WaitForFirstConsumer` claim could be bound to, and which one it gets."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from fairhorn_contract.constraints import Alternative, Match, Test, matches, merged
from fairhorn_contract.tags import NODE_ID
from fairhorn_shims.kube.objects import Claim, Node, PersistentVolume
from fairhorn_shims.kube.translate.matches import (
    HOST_LABEL,
    MOST_NAMED_NODES,
    all_nodes_but,
    all_of,
    attribute,
    label_checks,
    volume_matches,
)
from fairhorn_shims.kube.translate.resources import Resources, amount

RESOURCE_PREFIX = "local-volumes/"

K = TypeVar("K")
V = TypeVar("V")


class Wish(NamedTuple):
    """What a claim asks of a volume."""

    size: int
    class_name: str
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Alternative

    @classmethod
    def of(cls, claim: Claim) -> "Wish":
        spec = claim.spec
        return cls(
            amount(claim.size),
            claim.class_name,
            frozenset(spec.access_modes),
            spec.volume_mode,
            spec.volume_attributes_class_name,
            label_checks(spec.selector) if spec.selector else (),
        )


@dataclass(frozen=True, slots=True)
class _Volume:
    stored: PersistentVolume
    size: int
    # The one host that it is local to. Failing that, the nodes that can reach it.
    host: str
    reach: Match

    @classmethod
    def of(cls, volume: PersistentVolume) -> "_Volume":
        size, limits = amount(volume.spec.capacity.get("storage", 0)), tuple(volume_matches(volume))
        match limits:
            case (((Test(key=key, op="in", values=hosts),),), *_) if key == HOST_LABEL and len(hosts) == 1:
                return cls(volume, size, min(hosts), ())
        return cls(volume, size, "", merged(all_of(limits)))

    @property
    def name(self) -> str:
        return self.stored.metadata.name

    def suits(self, wish: Wish) -> bool:
        """All that is asked even of a volume that names the claim."""
        spec = self.stored.spec
        return (
            self.size >= wish.size
            and spec.volume_mode == wish.volume_mode
            and spec.volume_attributes_class_name == wish.attributes_class
            and self.stored.metadata.deletion_timestamp is None
        )

    def serves(self, wish: Wish) -> bool:
        return (
            self.suits(wish)
            and wish.access_modes.issubset(self.stored.spec.access_modes)
            and all(test.holds(self.stored.metadata.labels) for test in wish.selector)
        )


class Offer(NamedTuple):
    """What the free volumes hold for one claim."""

    # The nodes that can reach a volume that serves it.
    nodes: Match
    # If all that serve it are local: the match to use beside a count of them.
    counted: tuple[Match, ...] | None
    any_will_do: bool


class _Choice(NamedTuple):
    volume: _Volume
    pod_uid: str


_Shelf = dict[str, _Volume]


class Pool:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.listeners: list[Callable[[str], None]] = []
        """Told when the free volumes change, with the host if the volume is local."""
        self._nodes = nodes
        # The free volumes, by class.
        self._local: defaultdict[str, dict[str, _Shelf]] = defaultdict(dict)
        self._remote: defaultdict[str, dict[Match, _Shelf]] = defaultdict(dict)
        self._free: _Shelf = {}
        # Those with a claimRef, by its namespace and name.
        self._named: dict[tuple[str, str], dict[str, PersistentVolume]] = {}
        # By claim uid: volumes that are chosen, and whose claimRef the cache does not show yet.
        self._chosen: dict[str, _Choice] = {}
        self._offers: dict[Wish, Offer | None] = {}
        self._sites: dict[tuple[Wish, ...], tuple[Match, ...]] = {}

    def update(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        kept = None
        if old:
            name = old.metadata.name
            if name in self._free:
                self._unshelve(self._free[name])
            elif claim := old.spec.claim_ref:
                discard(self._named, (claim.namespace, claim.name), name)
            elif uid := next((uid for uid, each in self._chosen.items() if each.volume.name == name), None):
                kept = uid, self._chosen.pop(uid)
        if new and (claim := new.spec.claim_ref):
            self._named.setdefault((claim.namespace, claim.name), {})[new.metadata.name] = new
        elif new and new.status.phase == "Available" and new.metadata.deletion_timestamp is None:
            if kept:
                self._chosen[kept[0]] = kept[1]._replace(volume=_Volume.of(new))
            else:
                self._shelve(_Volume.of(new))

    def nodes_changed(self) -> None:
        if self._sites:
            self._changed("")

    def reserved_for(self, claim: Claim) -> PersistentVolume | None:
        """The volume that names the claim, or that is about to. The claim can get no other."""
        meta = claim.metadata
        for _, volume in sorted(self._named.get((meta.namespace, meta.name), {}).items()):
            names_it = volume.spec.claim_ref and volume.spec.claim_ref.uid in ("", meta.uid)
            if names_it and _Volume.of(volume).suits(Wish.of(claim)):
                return volume
        choice = self._chosen.get(meta.uid)
        return choice.volume.stored if choice else None

    def take(self, claims: Sequence[Claim], attributes: Mapping[str, str], pod_uid: str) -> None:
        """Reserve a volume on that node for each claim that can have one."""
        wishes = [Wish.of(claim) for claim in claims]
        for claim, volume in zip(claims, self._assign(wishes, attributes), strict=True):
            if volume:
                self._chosen[claim.metadata.uid] = _Choice(volume, pod_uid)
                self._unshelve(volume)

    def give_back(self, pod_uid: str) -> None:
        """A write that is still under way does no harm: the next one names the version that it read."""
        for uid in [uid for uid, choice in self._chosen.items() if choice.pod_uid == pod_uid]:
            self._shelve(self._chosen.pop(uid).volume)

    def capacity(self, host: str) -> Resources:
        return {
            RESOURCE_PREFIX + name: len(hosts[host]) for name, hosts in self._local.items() if host in hosts
        }

    def example(self, class_name: str) -> PersistentVolume | None:
        """Any free volume of the class."""
        shelves = itertools.chain(
            self._remote.get(class_name, {}).values(), self._local.get(class_name, {}).values()
        )
        return next((each.stored for shelf in shelves for each in shelf.values()), None)

    def offer(self, claim: Claim) -> Offer | None:
        """None if no free volume serves the claim."""
        if self.example(claim.class_name) is None:
            return None
        wish = Wish.of(claim)
        if wish not in self._offers:
            self._offers[wish] = self._survey(wish)
        return self._offers[wish]

    def sites(self, claims: Sequence[Claim]) -> tuple[Match, ...]:
        """The nodes on which each of the claims can have a volume of its own."""
        wishes = tuple(map(Wish.of, claims))
        if wishes not in self._sites:
            short = {
                name for name, node in self._nodes.items() if not all(self._assign(wishes, _attributes(node)))
            }
            self._sites[wishes] = all_nodes_but(short, self._nodes)
        return self._sites[wishes]

    def _survey(self, wish: Wish) -> Offer | None:
        local, remote = self._local[wish.class_name], self._remote[wish.class_name]
        volumes = [each for shelf in (*local.values(), *remote.values()) for each in shelf.values()]
        serving = [each for each in volumes if each.serves(wish)]
        if not serving:
            return None
        hosts = {each.host for each in serving if each.host}
        named = frozenset(sorted(hosts)[:MOST_NAMED_NODES])
        nodes: Match = ((Test(HOST_LABEL, "in", named),),) if hosts else ()
        nodes += tuple(dict.fromkeys(itertools.chain.from_iterable(each.reach for each in serving)))
        counted: tuple[Match, ...] | None = None
        if all(each.host for each in serving):
            others = frozenset(local.keys() - hosts)
            avoid = ((Test(HOST_LABEL, "notIn", others),),)
            counted = () if not others else (avoid if len(others) < len(named) else nodes,)
        return Offer(nodes, counted, any_will_do=len(serving) == len(volumes))

    def _assign(self, wishes: Sequence[Wish], attributes: Mapping[str, str]) -> list[_Volume | None]:
        """As kube-scheduler does it: the smallest claim first, and for each the smallest volume."""
        found: list[_Volume | None] = [None] * len(wishes)
        taken = set[str]()
        for index, wish in sorted(enumerate(wishes), key=lambda each: each[1].size):
            reachable = self._reachable(wish.class_name, attributes)
            serving = [each for each in reachable if each.name not in taken and each.serves(wish)]
            if serving:
                found[index] = smallest = min(serving, key=lambda each: (each.size, each.name))
                taken.add(smallest.name)
        return found

    def _reachable(self, class_name: str, attributes: Mapping[str, str]) -> Iterator[_Volume]:
        yield from self._local.get(class_name, {}).get(attributes.get(HOST_LABEL, ""), {}).values()
        for reach, shelf in self._remote.get(class_name, {}).items():
            if matches(reach, attributes):
                yield from shelf.values()

    def _shelve(self, volume: _Volume) -> None:
        self._free[volume.name] = volume
        if volume.host:
            self._local[volume.stored.class_name].setdefault(volume.host, {})[volume.name] = volume
        else:
            self._remote[volume.stored.class_name].setdefault(volume.reach, {})[volume.name] = volume
        self._changed(volume.host)

    def _unshelve(self, volume: _Volume) -> None:
        del self._free[volume.name]
        class_name = volume.stored.class_name
        if volume.host:
            discard(self._local[class_name], volume.host, volume.name)
        else:
            discard(self._remote[class_name], volume.reach, volume.name)
        self._changed(volume.host)

    def _changed(self, host: str) -> None:
        self._offers.clear()
        self._sites.clear()
        for listener in self.listeners:
            listener(host)


def discard(index: dict[K, dict[str, V]], key: K, name: str) -> None:
    """Take an entry out of an index, which keeps no empty group."""
    del index[key][name]
    if not index[key]:
        del index[key]


def _attributes(node: Node) -> dict[str, str]:
    return {attribute(key): value for key, value in node.metadata.labels.items()} | {
        NODE_ID: node.metadata.name
    }
