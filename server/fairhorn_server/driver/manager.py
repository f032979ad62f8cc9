"""One registration of a resource manager, and the loop that drives its core."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from grpc import StatusCode

from fairhorn_scheduler import ApplicationView, Override, Rejected, Scheduler
from fairhorn_scheduler.config import Config, ConfigError

from .. import limits
from ..errors import Refusal
from ..logs import log
from ..translate.commands import Commands
from ..translate.requests import BATCH_ITEMS, Kind, Request
from ..translate.responses import Part, encode_decisions, encode_outcome, encode_override
from . import clock
from .groups import GroupResolver
from .observer import Observer
from .outlet import Outlet
from .pacing import Pacer, give_way

# The event loop gets its turns after each slice, whose time is checked after each budget of placements.
_SLICE_SECONDS = 0.02
_BUDGET = 128
# For each so many items, in requests of any size, the next request waits a slice for scheduling to finish.
_ITEMS_PER_SLICE = 500


@dataclass(frozen=True)
class Registration:
    id: str
    version: str = ""
    policy_group: str = ""
    build_info: Mapping[str, str] = field(default_factory=dict)
    instance: str = ""  # the client's own name for itself, if it gives one


class ResourceManager:
    """Everything runs on the event loop, so `scheduler` may be read wherever there is no `await`."""

    def __init__(
        self,
        registration: Registration,
        config: Config,
        observers: list[Observer],
        pacer: Pacer,
        on_failure: Callable[["ResourceManager", Refusal], None],
    ) -> None:
        self.id = registration.id
        self.registration = registration
        self.registered_at = clock.now()
        self.scheduler = Scheduler(config, self.registered_at)
        if any(observer.wants_entries for observer in observers):
            self.scheduler.record.keep(asks=any(observer.wants_asks for observer in observers))
        self.pacer = pacer
        self.extra_config: Mapping[str, str] = {}
        self.has_own_config = False  # else the server's file governs it
        self.replaced_instances: list[str] = []  # oldest first
        self.outlets = {kind: Outlet(self._on_outlet_change) for kind in Kind}
        self.ended: Refusal | None = None
        self._observers = observers
        self._on_failure = on_failure
        self._commands = Commands(self.id, self.scheduler)
        self._groups = GroupResolver()
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._has_work = False
        self._half_applied = 0  # requests
        self._slices = 0
        self._unpaced_items = 0
        self._next_slice: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline: float | None = None

    @property
    def paused(self) -> bool:
        """Whether scheduling waits for the RM to read its responses."""
        return self._backlog() > limits.PAUSE_BYTES

    async def apply(self, kind: Kind, request: Request) -> None:
        """Apply a whole request, and only then schedule on it."""
        log.debug("request", rm=self.id, method=kind.value, items=request.size)
        if request.size <= BATCH_ITEMS:
            await self._apply(kind, request)
        else:
            # It takes several turns of the loop, and a caller who hangs up must not leave it half done.
            await asyncio.shield(self._apply(kind, request))
        # Decisions keep pace with a burst, and are made while its asks are still in the processor's cache.
        slices, self._unpaced_items = divmod(self._unpaced_items + request.size, _ITEMS_PER_SLICE)
        enough = self._slices + slices
        await self.until(lambda: not self._has_work or self._slices >= enough or self.paused)

    def reconfigure(self, config: Config) -> None:
        """Raises ConfigError, having changed nothing."""
        with self.changing():
            self.scheduler.reconfigure(config)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change to the core that does not come from the RM's streams."""
        with self._core():
            yield
        self._has_work = True
        self._schedule_soon()

    def override(self, app: ApplicationView, wanted: Override) -> Override:
        """Tells the RM, which alone can keep it over a restart. Raises Rejected, having changed nothing."""
        with self._core():
            override = self.scheduler.override(app.partition, app.id, wanted)
            self._send(encode_override(app, override, self.scheduler.now))
        self._has_work = True
        self._schedule_soon()
        return override

    def catch_up(self) -> None:
        """Bring an idle core's time up to date, before it is asked a question."""
        if not self.ended:
            with self._core():
                pass

    async def groups_of(self, partition: str, user: str) -> tuple[str, ...]:
        """Those that an application would get if it gave none."""
        if not self._commands.resolves_groups(partition):
            return ()
        return (await self._groups.resolve([user]))[user] or ()

    async def settle(self) -> None:
        """Wait until all is scheduled that can be before another stream is opened."""
        outlets = self.outlets.values()
        await self.until(
            lambda: (
                not self._has_work or any(not o.streams and o.backlog > limits.PAUSE_BYTES for o in outlets)
            )
        )

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition on the core or the buffers. Raises the refusal that ends the registration."""
        while not self.ended and not condition():
            self._changed.clear()
            await self._changed.wait()
        if self.ended:
            raise self.ended

    def end(self, refusal: Refusal) -> None:
        self.ended = refusal
        for handle in (self._next_slice, self._timer):
            if handle:
                handle.cancel()
        for outlet in self.outlets.values():
            for stream in outlet.streams.copy():
                # After a new registration the old decisions are void. Otherwise they still stand.
                if refusal.code is StatusCode.ABORTED:
                    stream.cut(refusal)
                else:
                    stream.finish(refusal)
        self._changed.set()

    def tell(self, call: Callable[[Observer], None]) -> None:
        """Something has happened."""
        self.pacer.note_activity()
        for observer in self._observers:
            try:
                call(observer)
            except Exception:
                log.exception("metrics or events are incomplete", rm=self.id)

    async def _apply(self, kind: Kind, request: Request) -> None:
        started = False
        try:
            for batch in request.batches:
                if started:
                    await give_way()
                groups = await self._groups.resolve(self._commands.users_to_resolve(batch))
                await self.until(lambda: self._backlog() <= limits.BUFFER_BYTES)
                self._half_applied += not started
                started = True
                with self._core():
                    outcome = self._commands.apply(batch, groups)
                    if outcome.accepted or outcome.rejected:
                        self._send(encode_outcome(kind, outcome))
                self.tell(lambda observer: observer.answered(self, kind, outcome))  # noqa: B023
                if outcome.rejected:
                    log.info(
                        "rejected", rm=self.id, count=len(outcome.rejected), first=outcome.rejected[0].reason
                    )
        finally:
            self._half_applied -= started
        self._has_work = True
        if self._next_slice is None:
            self._run_slice()

    @contextmanager
    def _core(self) -> Iterator[None]:
        """Around every change to the core: the time goes in before, and the decisions come out after."""
        try:
            self.scheduler.advance(clock.now())
            self._send_decisions()
            yield
            self._send_decisions()
        except (ConfigError, Rejected):
            raise
        except Exception as error:
            # Its books can no longer be trusted. The RM has the truth, and can replay it.
            log.exception("the core failed, and the resource manager must register again", rm=self.id)
            refusal = Refusal(
                StatusCode.INTERNAL,
                f"the scheduler failed ({type(error).__name__}); register again and replay",
            )
            self._on_failure(self, refusal)
            raise refusal from error

    def _run_slice(self) -> None:
        self._next_slice = None
        self._slices += 1
        if self.ended:
            return
        with suppress(Refusal), self._core():
            if not self._half_applied and not self.paused:
                start = time.perf_counter()
                while (
                    more := self.scheduler.schedule(_BUDGET)
                ) and time.perf_counter() - start < _SLICE_SECONDS:
                    pass
                self._has_work = more
                seconds = time.perf_counter() - start
                self._send_decisions()
                self.tell(lambda observer: observer.scheduled(self, seconds))
            self._set_timer(self.scheduler.next_deadline())
        self._on_outlet_change()

    def _schedule_soon(self) -> None:
        if self._has_work and not (self._next_slice or self._half_applied or self.ended or self.paused):
            self._next_slice = self._loop.create_task(self._run_slice_soon())

    async def _run_slice_soon(self) -> None:
        await give_way()
        self._run_slice()

    def _set_timer(self, deadline: float | None) -> None:
        if deadline != self._deadline:
            if self._timer:
                self._timer.cancel()
            self._deadline = deadline
            self._timer = (
                None if deadline is None else self._loop.call_later(deadline - clock.now(), self._on_timer)
            )

    def _on_timer(self) -> None:
        self._timer = self._deadline = None
        self._has_work = True
        if self._next_slice is None:
            self._run_slice()

    def _on_outlet_change(self) -> None:
        self._changed.set()
        self._schedule_soon()

    def _backlog(self) -> int:
        return max([outlet.backlog for outlet in self.outlets.values()])

    def _send_decisions(self) -> None:
        if decisions := self.scheduler.take_decisions():
            self._send(encode_decisions(self.id, decisions))
        if entries := self.scheduler.record.take_entries():
            self.tell(lambda observer: observer.recorded(self, entries))

    def _send(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self.outlets[part.kind].send(part)
