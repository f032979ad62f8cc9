"""Leader election through a Lease."""

import asyncio
import contextlib
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
import structlog

from .client import ApiClient
from .errors import ApiError, Refused
from .objects import timestamp
from .resources import LEASES
from .threads import on_own_loop

log = structlog.get_logger()

_Lease = dict[str, Any]


class _Tenure:
    """How long a leader may go on without another renewal. Shared by two threads."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._over = False
        self.deadline = self._wall_deadline = -math.inf

    def renewed(self, sent_at: float) -> None:
        self.deadline = sent_at + self._seconds
        # The monotonic clock stands still while a machine is suspended, so the wall clock has a say too.
        self._wall_deadline = time.time() + self.deadline - time.monotonic()

    def end(self) -> None:
        self._over = True

    def lasts(self) -> bool:
        if time.monotonic() >= self.deadline or time.time() >= self._wall_deadline:
            self.end()
        return not self._over


class LeaderElector:
    """Fences `api`: it writes only while the Lease is certain to be ours.

    A request that left in time may still arrive late, so keep uid guards. The Lease is renewed from a
    thread, so a busy event loop does not lose it, unless it is silent for `stuck_seconds`.
    """

    def __init__(
        self,
        api: ApiClient,
        namespace: str,
        name: str,
        *,
        identity: str | None = None,
        lease_seconds: float = 15.0,
        stuck_seconds: float = 60.0,
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.leader = ""
        """Who held the Lease when it was last read; empty if nobody, or not known yet."""
        self.leading = False
        self._api = api
        self._namespace, self._name = namespace, name
        self._duration = lease_seconds
        # Kubernetes' customary 15, 10 and 2 seconds, in proportion.
        self._renew_deadline = lease_seconds * 2 / 3
        self._renew_period = lease_seconds * 2 / 15
        self._stuck_seconds = stuck_seconds
        self._loop_asked_at: float | None = None
        self._lease: _Lease | None = None
        self._unchanged_since = 0.0
        self._log = log.bind(lease=f"{namespace}/{name}", identity=self.identity)

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work()` whenever this process leads, until it returns or raises, or this is cancelled.

        Losing the Lease cancels the work, and the process stands again; so `work` must build all its
        state afresh. On the way out the work is stopped first and then the Lease is handed over.
        """
        self._api.may_write = lambda: False
        try:
            while True:
                tenure = await self._acquire()
                self._log.info("leading")
                self.leading, self._api.may_write = True, tenure.lasts
                # In this order, so that the thread is under way before the work can keep the loop busy.
                holding = asyncio.create_task(on_own_loop(self._hold(tenure, asyncio.get_running_loop())))
                working = asyncio.create_task(work())
                try:
                    finished, _ = await asyncio.wait([working, holding], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    self.leading = False
                    working.cancel()
                    try:
                        await asyncio.wait([working])  # it may finish its writes, if the Lease still holds
                    finally:
                        tenure.end()
                        holding.cancel()
                        await asyncio.wait([holding])
                if holding not in finished:
                    return working.result()
                holding.result()
                self._log.warning("lost the Lease; standing by")
                if self.leader == self.identity:
                    self.leader = ""
        finally:
            await self._release()

    async def _acquire(self) -> _Tenure:
        complaint = ""
        while True:
            try:
                await self._read(self._api)
                if self._is_free():
                    tenure = _Tenure(self._renew_deadline)
                    tenure.renewed(time.monotonic())
                    await self._claim(self._api)
                    return tenure
            except ApiError as error:
                if error.status != 409 and str(error) != complaint:
                    complaint = str(error)
                    self._log.warning("cannot take the Lease", error=complaint)
            await asyncio.sleep(self._renew_period / 2)

    async def _hold(self, tenure: _Tenure, working_loop: asyncio.AbstractEventLoop) -> None:
        """Returns when the Lease is, or may soon be, someone else's."""
        try:
            with contextlib.suppress(TimeoutError):
                async with self._api.for_another_loop() as api, asyncio.timeout_at(tenure.deadline) as limit:
                    certain = True
                    while True:
                        await asyncio.sleep(self._renew_period if certain else self._renew_period / 4)
                        if not tenure.lasts() or self._is_stuck(working_loop):
                            return
                        certain = await self._renew(api, tenure, certain)
                        if self._held_by_another:
                            return
                        if not limit.expired():
                            limit.reschedule(tenure.deadline)
        finally:
            tenure.end()

    async def _renew(self, api: ApiClient, tenure: _Tenure, certain: bool) -> bool:
        """Whether it worked. Unless the last attempt is `certain` to have, the Lease is read first."""
        try:
            if not certain:
                await self._read(api)
                if self._held_by_another:
                    return False
            sent_at = time.monotonic()
            await self._claim(api)
        except ApiError as error:
            self._log.warning("cannot renew the Lease", error=str(error))
            return False
        tenure.renewed(sent_at)
        return True

    def _loop_runs(self) -> None:
        self._loop_asked_at = None

    def _is_stuck(self, working_loop: asyncio.AbstractEventLoop) -> bool:
        """A leader that has hung must not keep the Lease from a standby for ever."""
        asked_at = self._loop_asked_at
        if asked_at is None:
            self._loop_asked_at = time.monotonic()
            working_loop.call_soon_threadsafe(self._loop_runs)
        elif time.monotonic() - asked_at > self._stuck_seconds:
            self._log.error("the event loop is stuck; letting the Lease expire")
            return True
        return False

    def _is_free(self) -> bool:
        if self._lease is None:
            return time.monotonic() - self._unchanged_since >= self._duration or not self._held_by_another
        duration = self._lease["spec"].get("leaseDurationSeconds") or self._duration
        # Clocks differ between machines, so the time written in the Lease is never consulted.
        return not self._held_by_another or time.monotonic() - self._unchanged_since >= duration

    @property
    def _held_by_another(self) -> bool:
        return self.leader not in ("", self.identity)

    async def _read(self, api: ApiClient) -> None:
        try:
            await self._exchange(api, "GET", self._name)
        except Refused as error:
            if error.status != 404:
                raise
            self._lease = None  # whoever held a deleted Lease goes on leading, so `leader` stays

    async def _claim(self, api: ApiClient) -> None:
        lease = self._lease or {"metadata": {"name": self._name}, "spec": {}}
        now = timestamp(micro=True)
        spec = {**lease["spec"], "renewTime": now, "leaseDurationSeconds": math.ceil(self._duration)}
        if spec.get("holderIdentity") != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._lease else 0
            spec.update(holderIdentity=self.identity, acquireTime=now, leaseTransitions=transitions)
        method, name = ("PUT", self._name) if self._lease else ("POST", None)
        await self._exchange(api, method, name, {**lease, "spec": spec})

    async def _release(self) -> None:
        if self._held_by_another:
            return
        try:
            await self._read(self._api)  # a renewal may have been cut off after it arrived
            if self._lease and self.leader == self.identity:
                spec = {**self._lease["spec"], "holderIdentity": ""}
                await self._exchange(self._api, "PUT", self._name, {**self._lease, "spec": spec})
        except ApiError as error:
            self._log.warning("cannot hand the Lease over; it will expire", error=str(error))

    async def _exchange(
        self, api: ApiClient, method: str, name: str | None, body: _Lease | None = None
    ) -> None:
        path, timeout = LEASES.path(self._namespace, name), self._renew_deadline / 2
        answer = await api.request(method, path, body, attempts=1, timeout=timeout, urgent=True)
        try:
            lease = {"spec": {}, **msgspec.json.decode(answer, type=_Lease)}
        except msgspec.DecodeError as error:
            raise ApiError(0, f"the answer is not a Lease: {error}") from error
        if self._lease is None or lease["spec"] != self._lease["spec"]:
            self._unchanged_since = time.monotonic()
        self._lease, self.leader = lease, lease["spec"].get("holderIdentity") or ""
