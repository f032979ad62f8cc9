"""The core's view of time, which moves only when it is told to."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count

_TIMERS_AT_ONCE = 4000


class Timer:
    __slots__ = ("action", "at")

    def __init__(self, at: float, action: Callable[[], None]) -> None:
        self.at = at
        self.action: Callable[[], None] | None = action


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        self.epoch = 0.0  # the Unix time at which `now` is zero, which only a simulation moves
        self._heap: list[tuple[float, int, Timer]] = []
        self._numbers = count()
        self._cancelled = 0

    def call_at(self, at: float, action: Callable[[], None]) -> Timer:
        timer = Timer(at, action)
        heappush(self._heap, (at, next(self._numbers), timer))
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is None or timer.action is None:
            return
        timer.action = None
        self._cancelled += 1
        if self._cancelled > len(self._heap) // 2:
            self._heap = [entry for entry in self._heap if entry[2].action]
            heapify(self._heap)
            self._cancelled = 0

    def next_deadline(self) -> float | None:
        while self._heap and self._heap[0][2].action is None:
            heappop(self._heap)
            self._cancelled -= 1
        return self._heap[0][0] if self._heap else None

    def advance(self, now: float) -> bool:
        """Run the timers that are due, each at its own time. Time never goes back.

        Returns whether some are left for the next call, as when a whole cluster's runtimes end together.
        """
        for _ in range(_TIMERS_AT_ONCE):
            deadline = self.next_deadline()
            if deadline is None or deadline > max(now, self.now):
                self.now = max(self.now, now)
                return False
            self.now = max(self.now, deadline)
            timer = heappop(self._heap)[2]
            action, timer.action = timer.action, None
            if action:
                action()
        self.now = max(self.now, now)
        return True


class Alarm:
    """Makes sure that the caller comes back by the earliest time that is asked of it."""

    def __init__(self, clock: Clock, action: Callable[[], None] = lambda: None) -> None:
        self._clock, self._action = clock, action
        self._timer: Timer | None = None

    def ring_by(self, at: float) -> None:
        timer = self._timer
        if not (timer and timer.action and timer.at <= at):
            self._clock.cancel(timer)
            self._timer = self._clock.call_at(at, self._action)
