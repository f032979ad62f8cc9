"""What a queue has used over time. Its use is constant between two changes, so nothing is sampled."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta

from ..config import Period
from .clock import Clock
from .resources import Resources

# Use over time is counted in amounts times ticks, so that work which just fits a budget does.
TICKS = 1000  # in a second
_DAY = 86400
_DAY_ZERO = date(1970, 1, 1)
_HALF_LIVES_KEPT = 10  # after which a thousandth is left

Measure = Period | float  # a budget's period, or a half-life in seconds


def day_of(unix_time: float) -> date:
    return _DAY_ZERO + timedelta(unix_time // _DAY)


def period_at(period: Period, unix_time: float) -> tuple[int, int]:
    """When it began and when it ends, in UTC. A week begins on Monday."""
    day = day_of(unix_time)
    if period == "month":
        first = day.replace(day=1)
        following = (first + timedelta(31)).replace(day=1)
    else:
        first = day - timedelta(day.weekday() if period == "week" else 0)
        following = first + timedelta(7 if period == "week" else 1)
    return (first - _DAY_ZERO).days * _DAY, (following - _DAY_ZERO).days * _DAY


class Spending:
    """The use in the present period. It starts again from zero without being told."""

    __slots__ = ("_clock", "_ends", "_settled", "_spent", "period", "used")

    def __init__(self, period: Period, clock: Clock) -> None:
        self.period, self._clock = period, clock
        self.used: Mapping[str, int] = {}  # the queue's own book. `settle` must precede each change of it
        self._spent: Resources = {}
        self._settled = self._ends = 0  # in ticks of Unix time

    @property
    def now(self) -> float:
        return self._clock.now

    @property
    def unix_time(self) -> int:
        return self.tick // TICKS

    @property
    def tick(self) -> int:
        return self.tick_of(self._clock.now)

    def tick_of(self, moment: float) -> int:
        return round((moment + self._clock.epoch) * TICKS)

    @property
    def bounds(self) -> tuple[int, int]:
        """Of the present period, in Unix time."""
        return period_at(self.period, self.unix_time)

    def spent(self, name: str, tick: int) -> int:
        if tick < self._ends:
            return self._spent.get(name, 0) + self.used.get(name, 0) * (tick - self._settled)
        rate = self.used.get(name, 0)
        return rate and rate * (tick - self.bounds[0] * TICKS)

    def value(self) -> dict[str, float]:
        """In amounts times seconds."""
        return {name: float(amount) / TICKS for name, amount in self._all_spent(self.tick).items()}

    def settle(self) -> None:
        if (tick := self.tick) != self._settled or not self._ends:
            self._spent, self._settled = self._all_spent(tick), tick
            if tick >= self._ends:
                self._ends = self.bounds[1] * TICKS

    def add(self, more: Mapping[str, float], as_of: float) -> None:
        self.settle()
        if self.tick_of(as_of) >= self.bounds[0] * TICKS:
            for name, seconds in more.items():
                self._spent[name] = self._spent.get(name, 0) + round(seconds * TICKS)

    @property
    def is_blank(self) -> bool:
        return not self._all_spent(self.tick)

    def _all_spent(self, tick: int) -> Resources:
        return {name: spent for name in (*self._spent, *self.used) if (spent := self.spent(name, tick))}


class Decay:
    """The mean of past use, in which a moment counts half as much for each half-life of its age.

    While the use is a, the mean moves from u to a + (u - a) * 2 ** (-t / half-life). A queue that has held
    32 GPUs for one half-life, and none before, has a mean of 16.
    """

    __slots__ = ("_clock", "_mean", "_settled", "half_life", "used")

    def __init__(self, half_life: float, clock: Clock) -> None:
        self.half_life, self._clock = half_life, clock
        self.used: Mapping[str, int] = {}  # as in Spending
        self._mean: dict[str, float] = {}
        self._settled = clock.now

    @property
    def stale_after(self) -> float:
        """In a thousandth of a half-life, the mean goes less than a thousandth of its way."""
        return max(1.0, self.half_life / 1000)

    def value(self) -> dict[str, float]:
        kept, mean, used = self._kept_since(self._settled), self._mean, self.used
        return {
            name: value
            for name in (*mean, *used)
            if (value := mean.get(name, 0.0) * kept + used.get(name, 0) * (1 - kept))
        }

    def settle(self) -> None:
        if self._clock.now != self._settled:
            self._mean, self._settled = self.value(), self._clock.now

    def add(self, more: Mapping[str, float], as_of: float) -> None:
        self.settle()
        for name, mean in more.items():
            self._mean[name] = self._mean.get(name, 0.0) + mean * self._kept_since(as_of)

    @property
    def is_blank(self) -> bool:
        is_faded = self._clock.now - self._settled > _HALF_LIVES_KEPT * self.half_life
        return not any(self.used.values()) and (is_faded or not self._mean)

    def _kept_since(self, moment: float) -> float:
        return float(2 ** ((moment - self._clock.now) / self.half_life))


Tally = Spending | Decay
