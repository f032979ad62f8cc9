"""Long work is counted in steps of about a microsecond, and can be paused. No clock is read."""

from collections.abc import Generator
from typing import TypeVar

_Result = TypeVar("_Result")
# It yields wherever it may be paused. Commands can run during a pause, so it walks only copies.
Steps = Generator[None, None, _Result]


class Meter:
    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = 0


def finish(work: Steps[_Result]) -> _Result:
    """For work that is known to be short."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: _Result = end.value
        return result


def within(meter: Meter, most: int, work: Steps[_Result]) -> Steps[_Result | None]:
    """The result of the work, or None if that would take more than `most` steps."""
    last = meter.steps + most
    try:
        while meter.steps <= last:
            next(work)
            yield
    except StopIteration as end:
        result: _Result = end.value
        return result
    return None


def in_slices(meter: Meter, work: Steps[_Result]) -> Steps[_Result]:
    """Pauses about once a millisecond. What others spend during a pause does not count against the work."""
    try:
        while True:
            last = meter.steps + 1000
            while meter.steps < last:
                next(work)
            steps = meter.steps
            yield
            meter.steps = steps
    except StopIteration as end:
        result: _Result = end.value
        return result
