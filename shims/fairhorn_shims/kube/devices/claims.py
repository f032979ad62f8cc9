"""Each claim as last seen, which pods use it, and who has which device.

The API server takes one device in two claims without complaint. So a device counts as taken from the
moment that it is picked, until a version of the claim proves that the write will never land.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fairhorn_shims.kube.cluster import key_of
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.objects import ClaimAllocation, DeviceId, ResourceClaim
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.translate.hold import ERROR, UNSCHEDULABLE, Held

MOST_CONSUMERS = 256


class Assumed(NamedTuple):
    """An allocation that the stored claim does not show yet."""

    allocation: ClaimAllocation
    document: dict[str, Any]


@dataclass(slots=True, eq=False)
class ClaimRecord:
    # The newest version that the watch or an answer has shown.
    stored: ResourceClaim
    assumed: Assumed | None = None
    # A write of `assumed` has been sent on condition of the stored version, and may yet land.
    in_doubt: bool = False
    # Pods whose reservations are to be taken back. If no other is left, the allocation goes with them.
    leaving: set[str] = field(default_factory=set)
    gone: bool = False
    watched_version: int = 0
    on_watch: asyncio.Event = field(default_factory=asyncio.Event)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    taken: list[tuple[DeviceId, parts.Amounts | None]] = field(default_factory=list)

    def __str__(self) -> str:
        return f"resourceclaim {self.stored.metadata.name!r}"

    @property
    def uid(self) -> str:
        return self.stored.metadata.uid

    @property
    def key(self) -> str:
        return key_of(self.stored.metadata)

    @property
    def allocation(self) -> ClaimAllocation | None:
        return self.assumed.allocation if self.assumed else self.stored.status.allocation

    @property
    def consumers(self) -> set[str]:
        return {each.uid for each in self.stored.status.reserved_for}

    def check_usable_by(self, pod: Pod) -> None:
        """Raises Held."""
        if self.gone or self.stored.metadata.deletion_timestamp:
            raise Held(f"{self} is being deleted", "Create the claim again once it has gone.")
        if len(self.stored.status.reserved_for) >= MOST_CONSUMERS and pod.metadata.uid not in self.consumers:
            raise Held(
                f"{self} is reserved for {MOST_CONSUMERS} pods, which is the most", "Use another claim."
            )


class Claims:
    def __init__(self) -> None:
        self.by_key: dict[str, ClaimRecord] = {}
        self._users: dict[str, dict[PodRecord, None]] = {}
        self._keys: dict[PodRecord, set[str]] = {}
        self._holders: dict[DeviceId, dict[ClaimRecord, None]] = {}

    def of_pod(self, pod: Pod) -> list[ClaimRecord]:
        """Each once. Raises Held unless all are there for the pod to use."""
        found: dict[ClaimRecord, None] = {}
        for entry, name, generated in _references(pod):
            if name is None:
                raise Held(
                    f"the resourceclaim for {entry!r} has not been made from its template yet",
                    "See the pod's events, and that the ResourceClaimTemplate exists.",
                )
            claim = self.by_key.get(f"{pod.metadata.namespace}/{name}")
            if claim is None:
                raise Held(f"resourceclaim {name!r} is not found", "Create the claim.", reason=UNSCHEDULABLE)
            owner = claim.stored.metadata.controller
            if generated and not (owner and owner.uid == pod.metadata.uid):
                raise Held(f"{claim} was not made for this pod", "Delete the claim.", reason=ERROR)
            claim.check_usable_by(pod)
            found[claim] = None
        return list(found)

    def used_by(self, record: PodRecord) -> list[ClaimRecord]:
        """Those that exist."""
        return [self.by_key[key] for key in sorted(self._keys.get(record, ())) if key in self.by_key]

    def users(self, key: str) -> list[PodRecord]:
        return list(self._users.get(key, ()))

    def index(self, record: PodRecord, *, current: bool) -> None:
        pod = record.pod
        names = (name for _, name, _ in _references(pod) if name) if current else ()
        before, now = self._keys.pop(record, set()), {f"{pod.metadata.namespace}/{name}" for name in names}
        for key in before - now:
            del self._users[key][record]
            if not self._users[key]:
                del self._users[key]
        for key in now - before:
            self._users.setdefault(key, {})[record] = None
        if now:
            self._keys[record] = now

    def home(self, claim: ClaimRecord) -> str:
        """The one node on which the scheduler is told that its devices are held. Empty for none."""
        if claim.gone or claim.allocation is None:
            return ""
        placed = (user.node for user in self._users.get(claim.key, ()) if user.node and user.owned)
        return claim.allocation.node or next(placed, "")

    def holders(self, device: DeviceId) -> Iterator[tuple[ClaimRecord, parts.Amounts | None]]:
        for claim in self._holders.get(device, ()):
            yield from ((claim, part) for each, part in claim.taken if each == device)

    def watched(self, stored: ResourceClaim) -> ClaimRecord:
        key = key_of(stored.metadata)
        claim = self.by_key.get(key)
        if claim is None:
            claim = self.by_key[key] = ClaimRecord(stored)
            self._recount(claim)
        else:
            self.update(claim, stored)
        claim.watched_version = stored.version
        claim.on_watch.set()
        return claim

    def update(self, claim: ClaimRecord, stored: ResourceClaim) -> None:
        if stored.metadata.uid == claim.uid and stored.version > claim.stored.version and not claim.gone:
            claim.stored, claim.in_doubt = stored, False
            if stored.status.allocation is not None:
                claim.assumed = None
            self._recount(claim)

    def assume(self, claim: ClaimRecord, assumed: Assumed | None) -> None:
        claim.assumed = assumed
        self._recount(claim)

    def remove(self, key: str) -> ClaimRecord:
        claim = self.by_key.pop(key)
        claim.gone = True
        claim.on_watch.set()
        self._recount(claim)
        return claim

    def _recount(self, claim: ClaimRecord) -> None:
        for device in {device for device, _ in claim.taken}:
            del self._holders[device][claim]
            if not self._holders[device]:
                del self._holders[device]
        results = claim.allocation.devices.results if claim.allocation and not claim.gone else ()
        claim.taken = [(each.id, parts.consumed_by(each)) for each in results if not each.admin_access]
        for device, _ in claim.taken:
            self._holders.setdefault(device, {})[claim] = None


def _references(pod: Pod) -> Iterator[tuple[str, str | None, bool]]:
    """Each entry's name, its claim's name if that is known, and whether the claim is made for the pod."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        if entry.resource_claim_name:
            yield entry.name, entry.resource_claim_name, False
        elif made.get(entry.name) != "":  # which says that none is needed
            yield entry.name, made.get(entry.name), True
