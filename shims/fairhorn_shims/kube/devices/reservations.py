"""Between a pod's placement and its bind: its claims are allocated and reserved, or given back."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import structlog

from fairhorn_contract.constraints import matches
from fairhorn_contract.devices import parse_grants
from fairhorn_contract.tags import GANG_MIN, GRANTS, NODE_ID
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices import parts
from fairhorn_shims.kube.devices.catalog import Catalog
from fairhorn_shims.kube.devices.claims import ClaimRecord, Claims
from fairhorn_shims.kube.devices.kinds import NotSurveyed
from fairhorn_shims.kube.devices.objects import ClaimAllocation, ResourceClaim
from fairhorn_shims.kube.devices.requests import Demands
from fairhorn_shims.kube.devices.results import Outdated, Picks
from fairhorn_shims.kube.devices.writes import FINALIZER, Writer
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.records import App, Placement, PodRecord
from fairhorn_shims.kube.translate.hold import ERROR, Held
from fairhorn_shims.kube.translate.matches import node_match
from fairhorn_shims.kubeapi import ApiError, Backoff, Refused, WorkQueue

log = structlog.get_logger()

# How long a bind waits for the watch to show its claims, and with them all that others wrote before.
_WATCH_SECONDS = 1.0
# The pod is not told of failures that pass within this time.
_QUIET_SECONDS = 3.0
_FENCE_SECONDS = 70.0  # longer than the API server works on any request
_MOST_WRITES = 6  # to one claim in one try; only conflicts make it more than two
_LASTING_REFUSALS = (400, 403, 404, 413, 422)


@dataclass(slots=True, eq=False)
class _Booking:
    """A placed pod's claims, each with the allocation that the placement counts on."""

    placement: Placement
    app: App | None
    claims: dict[ClaimRecord, ClaimAllocation] = field(default_factory=dict)
    written: bool = False
    since: float = field(default_factory=time.monotonic)


class Reservations:
    def __init__(
        self,
        context: Context,
        mirror: Mirror,
        catalog: Catalog,
        claims: Claims,
        demands: Demands,
        changed: Callable[[ClaimRecord], None],
    ) -> None:
        self._mirror = mirror
        self._catalog = catalog
        self._claims = claims
        self._demands = demands
        self._changed = changed
        self._writer = Writer(context.api, self._seen)
        self._bookings: dict[PodRecord, _Booking] = {}
        self._unwritten: dict[App, set[_Booking]] = {}  # of gangs
        self._giving_back = WorkQueue[ClaimRecord](self._give_back, workers=8, longest_pause=5.0)

    async def run(self) -> None:
        await self._giving_back.run()

    async def fence(self, claims: Iterable[ClaimRecord]) -> None:
        """Shut out what an earlier leader has sent, which might land after its devices are given again.

        The finalizer goes on first, so only a claim that has it and no allocation can have such a write.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FENCE_SECONDS):
                await asyncio.gather(*map(self._fence, filter(_is_half_written, claims)))

    async def _fence(self, claim: ClaimRecord) -> None:
        backoff = Backoff(0.2, 5.0)
        while _is_half_written(claim):
            try:
                await self._writer.unprotect(claim)
            except ApiError as error:
                if error.status == 404:
                    return
                log.warning("cannot fence a resourceclaim", claim=claim.key, error=str(error))
                await asyncio.sleep(backoff.next(error.retry_after))

    def take(self, record: PodRecord, asked: list[str], tags: Mapping[str, str]) -> None:
        """Count the devices of a placement as taken. Writes nothing. Raises Held if it must be placed anew.

        `asked` has the uids of the claims in the pod's ask.
        """
        assert record.placement is not None
        node = record.placement.node
        attributes = self._mirror.nodes[node].attributes
        booking = self._bookings[record] = _Booking(record.placement, record.app)
        if record.app and GANG_MIN in record.app.spec.tags:
            self._unwritten.setdefault(record.app, set()).add(booking)
        grants = parse_grants(tags.get(GRANTS, "[]"))
        picks = Picks(self._catalog, self._claims, node, attributes)
        for claim in self._claims.of_pod(record.pod):
            if claim.leaving:
                raise _outdated(claim)
            if claim.allocation is None:
                own = [
                    each
                    for each in grants
                    if claim.uid in ([each.shared] if each.shared else asked[each.claim : each.claim + 1])
                ]
                try:
                    demand = self._demands.of(claim.stored.spec.devices)
                    self._claims.assume(claim, picks.allocation(claim, demand, own))
                except (Outdated, NotSurveyed, Held):
                    raise _outdated(claim) from None
            assert claim.allocation is not None
            booking.claims[claim] = claim.allocation
            where = claim.allocation.node_selector
            if where and not matches(node_match(where), {**attributes, NODE_ID: node}):
                raise _outdated(claim)

    async def advance(self, record: PodRecord) -> bool:
        """True once the pod's claims, and all of its gang's, are reserved. Raises Held or ApiError."""
        if booking := self._bookings.get(record):
            try:
                for claim in booking.claims:
                    await self._reserve(record, booking, claim)
            except ApiError as error:
                if time.monotonic() - booking.since > _QUIET_SECONDS and not booking.placement.trouble:
                    booking.placement.trouble = (
                        f"its resourceclaims cannot be written: {error}. It is tried again"
                    )
                    self._mirror.pods.reconcile(record)
                raise
            if not booking.written:
                await _seen_on_watch(booking.claims)
            for claim in booking.claims:
                self._check(record, booking, claim)
                if record.uid not in claim.consumers:
                    return False
            booking.written = True
            self._wait_no_longer_for(booking)
        return record.app not in self._unwritten

    def pod_reconciled(self, record: PodRecord) -> None:
        booking = self._bookings.get(record)
        if booking is None:
            return
        is_current, placement = self._mirror.pods.is_current(record), booking.placement
        is_there = is_current and record.node == placement.node
        if is_there and not record.pod.spec.node_name:
            return
        del self._bookings[record]
        self._wait_no_longer_for(booking)
        # A pod that may have run leaves its reservations to Kubernetes' controller.
        may_have_run = is_there or (placement.attempted and not is_current)
        for claim in booking.claims:
            if claim.assumed or (record.uid in claim.consumers and not may_have_run):
                self.give_back(claim, [record.uid])

    def give_back(self, claim: ClaimRecord, pods: Iterable[str]) -> None:
        """Take back these pods' reservations, and the allocation if it is then of use to nobody."""
        claim.leaving.update(pods)
        self._giving_back.add(claim)

    def _wait_no_longer_for(self, booking: _Booking) -> None:
        if booking.app and (others := self._unwritten.get(booking.app)):
            others.discard(booking)
            if not others:
                del self._unwritten[booking.app]

    def _seen(self, claim: ClaimRecord, stored: ResourceClaim) -> None:
        self._claims.update(claim, stored)
        self._changed(claim)

    async def _reserve(self, record: PodRecord, booking: _Booking, claim: ClaimRecord) -> None:
        def still_wanted() -> bool:
            return self._bookings.get(record) is booking and not (claim.assumed and self._rival(claim))

        async with claim.writing:
            for _ in range(_MOST_WRITES):
                self._check(record, booking, claim)
                try:
                    if FINALIZER not in claim.stored.metadata.finalizers:
                        await self._writer.protect(claim)
                    elif record.uid not in claim.consumers:
                        await self._writer.reserve(claim, record.pod, still_wanted)
                    else:
                        return
                except Refused as error:
                    if error.status in _LASTING_REFUSALS:
                        why = f"{claim} cannot be reserved: {error}"
                        raise Held(why, "It is tried again.", reason=ERROR) from error
                    raise

    def _check(self, record: PodRecord, booking: _Booking, claim: ClaimRecord) -> None:
        """Raises Held unless the placement still stands."""
        claim.check_usable_by(record.pod)
        if self._bookings.get(record) is not booking:
            raise _outdated(claim)
        if claim.allocation is None or claim.allocation.identity != booking.claims[claim].identity:
            raise _outdated(claim)
        if claim.consumers <= {record.uid} and (rival := self._rival(claim)):
            log.warning("another claim has the same device", claim=claim.key, other=rival.key)
            self.give_back(claim, [record.uid])
            raise _outdated(claim)

    def _rival(self, claim: ClaimRecord) -> ClaimRecord | None:
        """A claim that has taken what this one needs, as one from another scheduler can."""
        for id, _ in claim.taken:
            holders = list(self._claims.holders(id))
            device = self._catalog.devices.get(id) if len(holders) > 1 else None
            if device and parts.left_of(device.kind.model.shared_capacity, (p for _, p in holders)) is None:
                return next((other for other, _ in holders if other is not claim), None)
        return None

    async def _give_back(self, claim: ClaimRecord) -> None:
        """No pod is placed on the claim meanwhile, so a write that lands late takes nothing from one."""
        async with claim.writing:
            try:
                while claim.leaving and not claim.gone and await self._step_back(claim):
                    pass
            except Refused as error:
                if error.status not in _LASTING_REFUSALS or (claim.in_doubt and error.status != 404):
                    raise
                if error.status != 404:
                    log.warning("cannot give a resourceclaim back", claim=claim.key, error=str(error))
            if not self._is_in_use(claim):
                self._claims.assume(claim, None)
            claim.leaving.clear()
        self._changed(claim)

    async def _step_back(self, claim: ClaimRecord) -> bool:
        """False when there is nothing more to write."""
        status, in_use = claim.stored.status, self._is_in_use(claim)
        staying = [each for each in status.reserved_for if each.uid not in claim.leaving]
        if status.allocation is not None and not staying and not in_use:
            await self._writer.deallocate(claim)
        elif len(staying) < len(status.reserved_for):
            await self._writer.keep_for(claim, staying)
        elif _is_half_written(claim) and not in_use:
            await self._writer.unprotect(claim)
        else:
            return False
        return True

    def _is_in_use(self, claim: ClaimRecord) -> bool:
        """By a pod that is about to be bound, or that runs on the stored allocation."""
        return any(
            user in self._bookings or (user.node and claim.stored.status.allocation is not None)
            for user in self._claims.users(claim.key)
        )


def _is_half_written(claim: ClaimRecord) -> bool:
    stored = claim.stored
    return not claim.gone and stored.status.allocation is None and FINALIZER in stored.metadata.finalizers


async def _seen_on_watch(claims: Iterable[ClaimRecord]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_WATCH_SECONDS):
            for claim in claims:
                written = claim.stored.version
                while claim.watched_version < written and not claim.gone:
                    claim.on_watch.clear()
                    await claim.on_watch.wait()


def _outdated(claim: ClaimRecord) -> Held:
    return Held(f"the devices chosen for {claim} can no longer be had; the pod is placed again")
