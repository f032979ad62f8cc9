"""Options that give a time."""

from math import inf

from fairhorn_cli.simulator.formats.values import is_date, moment, seconds
from fairhorn_cli.terminal import fail

_DAY = 86400


def past_moment(flag: str, text: str, now: float) -> float:
    """A date, in UTC unless it says otherwise, or a length of time before now."""
    text = text.strip()
    try:
        return moment(text) if is_date(text) else max(0.0, now - _with_unit(text))
    except ValueError:
        fail(f"{flag} {text!r} is neither a date such as 2025-03-31 nor a time ago such as 12h or 30d", 2)


def retention(text: str) -> float:
    try:
        length = inf if text.strip().lower() == "forever" else _with_unit(text.strip())
    except ValueError:
        length = 0.0
    if length < _DAY:
        fail(f"--history-retention {text!r} must be at least a day, as in 90d, or `forever`", 2)
    return length


def _with_unit(text: str) -> float:
    """A bare 30 could mean days as well as seconds."""
    if not text[-1:].isalpha():
        raise ValueError
    return seconds(text)
