"""Counts, parts and times, from a cell's text. Each raises ValueError with the cause."""

import re
from datetime import UTC, datetime

from fairhorn_contract.devices import Portion, parse_fraction
from fairhorn_contract.text import quote
from fairhorn_contract.units import parse_duration

_LATEST = 2**32  # seconds, which is 136 years; Unix times fit
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,7}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DATE = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})(?:[ T]([0-9]{1,2})(?=:))?")


def whole(text: str, least: int = 0, most: int = 2**31 - 1) -> int:
    if not (_NUMBER.fullmatch(text) and (number := float(text)).is_integer() and least <= number <= most):
        raise ValueError(f"{quote(text)} is not a whole number from {least} to {most}")
    return int(number)


def portion(resource: str, text: str) -> Portion | None:
    """The part of one device that a number under 1 asks for. None if the text asks for whole ones."""
    if not _NUMBER.fullmatch(text) or (number := float(text)) < 0 or number.is_integer():
        return None
    if number > 1:
        raise ValueError(f"{quote(text)} is neither a whole number of GPUs nor a part of one, such as 0.25")
    return parse_fraction(f"{resource}={number:.12f}")


def models(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, re.split("[|,;]", text))))


def seconds(text: str, also: str = "") -> float:
    """To the millisecond."""
    if _NUMBER.fullmatch(text):
        length = float(text)
    elif clock := _CLOCK.fullmatch(text):
        days, hours, minutes, rest = map(float, clock.groups("0"))
        length = ((days * 24 + hours) * 60 + minutes) * 60 + rest
    else:
        try:
            length = parse_duration(text.replace(" ", ""))
        except ValueError:
            raise ValueError(f"{quote(text)} is not a time such as 5400, 1h30m or 1:30:00{also}") from None
    if length < 0:
        raise ValueError(f"{quote(text)} is negative")
    if length > _LATEST:
        raise ValueError(f"{quote(text)} is over 136 years; a bare number means seconds")
    return round(length, 3)


def is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def moment(text: str) -> float:
    """A length of time from any origin, or a date, which is in UTC unless it says otherwise."""
    if not is_date(text):
        return seconds(text, also=", or a date such as 2025-03-31 14:00:00")
    try:
        date = datetime.fromisoformat(_DATE.sub(_padded, text.removesuffix(" UTC"), count=1))
    except ValueError:
        raise ValueError(f"{quote(text)} is not a date such as 2025-03-31 14:00:00") from None
    unix = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    if not 0 <= unix <= _LATEST:
        raise ValueError(f"{quote(text)} is not between 1970 and 2105")
    return round(unix, 3)


def _padded(date: re.Match[str]) -> str:
    """Spreadsheets drop leading zeros, and some write slashes."""
    year, month, day, hour = date.groups()
    return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}" if hour else "")
