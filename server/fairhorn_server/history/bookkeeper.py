"""Turns one registration's record into batches. It is on the hot path, so its cost follows what changed."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import count
from typing import Protocol

from msgspec.structs import replace

from fairhorn_contract.tags import CREATION_TIME, STARTED_AT
from fairhorn_scheduler import (
    ApplicationAdded,
    ApplicationMoved,
    ApplicationRejected,
    ApplicationRemoved,
    AppState,
    AskAdded,
    Entry,
    Evicted,
    Placed,
    Recharged,
    ReleaseConfirmed,
    Released,
    StateChanged,
    Termination,
)

from ..translate.values import pod_name, shorten
from .records import (
    HOUR,
    REPLAY_SECONDS,
    Account,
    Application,
    Batch,
    Eviction,
    Outcome,
    Replay,
    Report,
    Span,
)
from .runs import Meter, Run

_MOST_UNFOLDED = 5000  # applications, which bounds the time that a cut takes

OnUse = Callable[[str, Mapping[str, float]], None]  # is given a queue and resource-seconds


class Room(Protocol):
    def __call__(self, *, for_usage: bool = False) -> bool:
        """Whether one more record may wait. If not, it has been counted as dropped."""


class Bookkeeper:
    """A *fold* moves the count of a run's meters into its account, and a *cut* an account's into spans."""

    def __init__(self, rm_id: str, now: float, has_room: Room, on_use: OnUse) -> None:
        self.rm_id = rm_id
        self.registration = uuid.uuid4().hex
        self.waiting = 0  # records that would be lost without a database; live applications are not
        self._registered_at = self._cut_at = self._taken_at = now
        self._has_room, self._on_use = has_room, on_use
        self._numbers, self._sequence = count(1), count(1)
        self._partitions: defaultdict[str, dict[str, Run]] = defaultdict(dict)
        self.backdated: set[tuple[str, str, str]] = set()
        self._unfolded: dict[Run, None] = {}
        # As in a meter, an account has used `rate * T - offset` since the last cut.
        self._rates: dict[Account, dict[str, int | Fraction]] = {}
        self._offsets: dict[Account, dict[str, float]] = {}
        self._spans: dict[tuple[Account, float], Span] = {}
        self._reports: dict[int, Report] = {}
        self._replays: dict[int, list[Replay]] = {}
        self._reported: dict[Run, None] = {}  # the live ones in `_reports`
        self._evictions: list[tuple[int, Eviction]] = []

    @property
    def has_news(self) -> bool:
        """Also while work runs, and until a batch has told the database that the replay is over."""
        is_replaying = self._taken_at < self._registered_at + REPLAY_SECONDS
        return bool(self._unfolded or self._rates or self._reports or self.waiting or is_replaying)

    def recorded(self, entries: Sequence[Entry], now: float) -> None:
        if now // HOUR > self._cut_at // HOUR or len(self._unfolded) > _MOST_UNFOLDED:
            self.cut(now)
        partitions, elapsed = self._partitions, now - self._cut_at
        name, stopped = None, Termination.STOPPED_BY_RM
        for entry in entries:
            if type(entry) is Placed:
                if entry.partition is not name:
                    name = entry.partition
                    runs = partitions[name]
                run = runs[entry.application_id]
                if (
                    entry.spec is run.spec
                    and entry.charge is run.charge
                    and 0.0 <= entry.waited <= now - run.submitted_at
                ):
                    meter = run.meter
                else:
                    meter = self._meter_for(run, entry, now)
                meter.change += 1
                meter.offset += elapsed
                if meter is not run.first_meter:
                    run.other_meters[entry.key] = meter
            elif type(entry) is AskAdded:
                continue
            elif type(entry) is ReleaseConfirmed or (
                type(entry) is Released and entry.termination is stopped and entry.node_id
            ):
                run = partitions[entry.partition][entry.application_id]
                meter = run.other_meters.pop(entry.key, run.first_meter)
                meter.change -= 1
                meter.offset -= elapsed
                meter.ends += 1
                self._unfolded[run] = None
            elif handle := _HANDLERS.get(type(entry)):
                handle(self, entry, now)

    def cut(self, now: float) -> None:
        """Nothing was recorded after the hour of the last cut, so later hours have an even rate."""
        now = max(now, self._cut_at)
        for run in self._unfolded:
            self._fold(run, now, has_ended=False)
        self._unfolded.clear()
        for end in (min(now, (self._cut_at // HOUR + 1) * HOUR), now // HOUR * HOUR, now):
            if end > self._cut_at:
                self._close_spans(end)
        self._rates = {
            account: held
            for account, rates in self._rates.items()
            if (held := {name: rate for name, rate in rates.items() if rate})
        }

    def take(self, now: float) -> Batch:
        self.cut(now)
        for run in self._reported:
            self._collect_replays(run)
            run.is_stored = True
        batch = Batch(
            rm=self.rm_id,
            registration=self.registration,
            registered_at=self._registered_at,
            sequence=next(self._sequence),
            until=self._cut_at,
            spans=list(self._spans.values()),
            reports=list(self._reports.values()),
            replays=self._replays,
            evictions=self._evictions,
        )
        self._spans, self._reports, self._replays, self._reported, self._evictions = {}, {}, {}, {}, []
        self.waiting, self._taken_at = 0, self._cut_at
        return batch

    def _meter_for(self, run: Run, placed: Placed, now: float) -> Meter:
        self._unfolded[run] = None
        if placed.waited >= 0:
            run.spec, run.charge = placed.spec, placed.charge
            meter = run.meter = run.meter_for(placed, now - placed.waited, now)
            return meter
        tags = placed.identity.tags
        started_at = _moment(tags, STARTED_AT, now)
        meter = run.meter_for(placed, _moment(tags, CREATION_TIME, started_at), started_at)
        meter.ends -= 1  # whether this is a start is for the database to say
        # Only the time before this registration can be uncounted, and only the first time that it is told.
        name, times = (placed.partition, placed.application_id, placed.key), (0.0, 0.0)
        if started_at < self._registered_at and name not in self.backdated:
            self.backdated.add(name)
            times = started_at, now
        run.replays.setdefault((meter, *times), Replay(meter.tasks, 0, *times)).count += 1
        return meter

    def _fold(self, run: Run, now: float, *, has_ended: bool) -> None:
        elapsed = now - self._cut_at
        for meter in run.meters.values():
            old, change, offset = meter.tasks, meter.change, meter.offset
            seconds = old.seconds + old.running * (now - run.folded_at) + change * elapsed - offset
            # A new one, since the writer's thread may be reading the old.
            meter.tasks = replace(
                old, count=old.count + change + meter.ends, seconds=seconds, running=old.running + change
            )
            if change or offset:
                rates = self._rates.setdefault(run.account, {})
                offsets = self._offsets.setdefault(run.account, {})
                for name, amount in meter.charge:
                    rates[name] = rates.get(name, 0) + amount * change
                    offsets[name] = offsets.get(name, 0.0) + amount * offset
            meter.change, meter.offset, meter.ends = 0, 0.0, 0
        run.folded_at, run.spec = now, None  # so that its next placement marks it as unfolded
        self._reports[run.number] = Report(
            run.number, now, run.application(now, has_ended=has_ended), has_ended
        )
        self._reported[run] = None

    def _close_spans(self, end: float) -> None:
        start, hour = self._cut_at, self._cut_at // HOUR
        for account, rates in self._rates.items():
            offsets = self._offsets.get(account, {})
            used = {
                name: seconds
                for name, rate in rates.items()
                if (seconds := rate * (end - start) - offsets.get(name, 0.0)) > 0
            }
            if not used:
                continue
            self._on_use(account.queue, used)
            if span := self._spans.get((account, hour)):
                span.end = end
                for name, seconds in used.items():
                    span.resource_seconds[name] = span.resource_seconds.get(name, 0.0) + seconds
            elif self._admit(for_usage=True):
                self._spans[account, hour] = Span(account, start, end, used)
        self._cut_at, self._offsets = end, {}

    def _collect_replays(self, run: Run) -> None:
        if run.replays:
            self._replays[run.number], run.replays = list(run.replays.values()), {}

    def _admit(self, *, for_usage: bool = False) -> bool:
        admitted = self._has_room(for_usage=for_usage)
        self.waiting += admitted
        return admitted

    def _added(self, entry: ApplicationAdded, now: float) -> None:
        self._partitions[entry.partition][entry.application_id] = Run(entry, next(self._numbers), now)

    def _moved(self, entry: ApplicationMoved, now: float) -> None:
        run = self._partitions[entry.partition][entry.application_id]
        self._fold(run, now, has_ended=False)  # what it has used stays charged to the old queue
        run.account = run.account._replace(queue=entry.queue)
        self._unfolded[run] = None

    def _state_changed(self, entry: StateChanged, _now: float) -> None:
        run = self._partitions[entry.partition][entry.application_id]
        run.state = entry.state
        if entry.state is AppState.COMPLETING:
            run.idle_since = entry.at
        self._unfolded[run] = None

    def _removed(self, entry: ApplicationRemoved, now: float) -> None:
        run = self._partitions[entry.partition].pop(entry.application_id)
        if run.state is AppState.NEW:
            return  # it asked for nothing, as when an application that has ended is replayed
        self._unfolded.pop(run, None)
        self._fold(run, now, has_ended=True)
        del self._reported[run]
        # The database would go on charging one that it knows and whose end it never hears of.
        if run.is_stored or self._admit():
            self._collect_replays(run)
        else:
            del self._reports[run.number]

    def _rejected(self, entry: ApplicationRejected, now: float) -> None:
        if entry.application_id not in self._partitions[entry.partition] and self._admit():
            names = (entry.partition, entry.application_id, entry.queue, entry.user)
            application = Application(*names, (), Outcome.REJECTED, now, None, now, shorten(entry.reason))
            number = next(self._numbers)
            self._reports[number] = Report(number, now, application, has_ended=True)

    def _recharged(self, entry: Recharged, now: float) -> None:
        run = self._partitions[entry.partition][entry.application_id]
        old = run.meter_of(entry.key)
        new = run.other_meters[entry.key] = run.recharged(old.tasks, entry.charge, now)
        for meter, step in ((old, -1), (new, 1)):
            meter.change += step
            meter.offset += step * (now - self._cut_at)
        old.ends += 1
        self._unfolded[run] = None

    def _evicted(self, entry: Evicted, now: float) -> None:
        runs = self._partitions[entry.partition]
        victim, asker = runs[entry.application_id], runs.get(entry.for_application_id)
        if not self._admit():
            return
        eviction = Eviction(
            evicted_at=now,
            rule=entry.rule,
            partition=entry.partition,
            application=entry.application_id,
            queue=victim.account.queue,
            user=victim.account.user,
            allocation_key=entry.key,
            pod=pod_name(entry.identity.tags) or None,
            node=entry.node_id,
            resources=victim.meter_of(entry.key).tasks.resources,
            placed_at=entry.placed_at,
            for_queue=entry.for_queue,
            for_application=entry.for_application_id,
            for_user=asker.account.user if asker else "",
            for_allocation_key=entry.for_key,
            for_pod=pod_name(entry.for_identity.tags) if entry.for_identity else "",
        )
        self._evictions.append((victim.number, eviction))
        self._unfolded[victim] = None


_HANDLERS: dict[type, Callable[..., None]] = {
    ApplicationAdded: Bookkeeper._added,
    ApplicationMoved: Bookkeeper._moved,
    ApplicationRejected: Bookkeeper._rejected,
    ApplicationRemoved: Bookkeeper._removed,
    Evicted: Bookkeeper._evicted,
    Recharged: Bookkeeper._recharged,
    StateChanged: Bookkeeper._state_changed,
}


def _moment(tags: Mapping[str, str], name: str, latest: float) -> float:
    try:
        return seconds if 0 < (seconds := float(tags.get(name, ""))) < latest else latest
    except ValueError:
        return latest
