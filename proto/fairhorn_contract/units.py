"""Quantities and durations, from text and back to it."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction

from fairhorn_contract.text import quote

INT64_MAX = 2**63 - 1
VCORE = "vcore"

_DECIMAL = {suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)}
_BINARY = {f"{suffix}i": 1024**power for power, suffix in enumerate("KMGTPE", 1)}
_SUFFIXES = {"": 1, **_DECIMAL, **_BINARY}
_BYTE_TYPES = ("memory", "ephemeral-storage", "storage", "hugepages-")
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 86400 * 10**9,
}

_LONGEST = 100  # bounds the arithmetic
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_QUANTITY = re.compile(rf"\+?({_NUMBER}(?:[eE][+-]?[0-9]{{1,2}})?)\s*([A-Za-z]*)")
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern})+)")


class DurationTooLong(ValueError):
    """Well formed, but more nanoseconds than 64 bits hold."""


def parse_quantity(resource: str, text: str) -> int:
    """The stored amount: thousandths for vcore, whole units for everything else."""
    text = text.strip()
    match = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        cause = "is negative" if text.startswith("-") else "is not a quantity such as 4, 0.5 or 16Gi"
        raise ValueError(f"{quote(text)} {cause}")
    number, suffix = match.groups()
    amount = int(number) if number.isdigit() else Fraction(number)
    if suffix in _SUFFIXES:
        amount *= _SUFFIXES[suffix] * (1000 if resource == VCORE else 1)
    elif suffix != "m":
        raise ValueError(f"{quote(text)} has an unknown suffix; use one of {', '.join(_DECIMAL | _BINARY)}")
    elif resource != VCORE:
        raise ValueError(f"{quote(text)} has the suffix m (thousandths), which only vcore takes")
    # 1.1Gi is no whole number of bytes, but its meaning is plain. Kubernetes rounds up too.
    if amount.denominator != 1 and suffix not in _BINARY:
        unit = "thousandths of a vcore" if resource == VCORE else "units"
        raise ValueError(f"{quote(text)} is not a whole number of {unit}")
    if amount > INT64_MAX:
        raise ValueError(f"{quote(text)} is too large for a 64-bit amount")
    return math.ceil(amount)


def parse_duration(text: str) -> float:
    """Seconds, from Go's syntax, with `d` for 24 hours too. The result may be zero or negative."""
    text = text.strip()
    if len(text) > _LONGEST or not _DURATION.fullmatch(text):
        raise ValueError(
            f"{quote(text)} is not a duration such as 30s, 1h30m or 7d (units: ns us ms s m h d)"
        )
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _DURATION_PART.findall(text))
    if total > INT64_MAX:
        raise DurationTooLong(f"{quote(text)} is too long: a duration is at most 292 years")
    return (-total if text.startswith("-") else total) / 10**9


def parse_hours(resource: str, text: str) -> int:
    """A stored amount times seconds. `5000h` is 5,000 of a resource for an hour, and `2Tih` 2Ti for one."""
    match = _QUANTITY.fullmatch(text.strip()[:-1].rstrip()) if len(text) <= _LONGEST else None
    if match is None or not text.strip().endswith("h"):
        raise ValueError(f"{quote(text)} is not a number of hours such as 5000h, or for bytes 64Tih")
    number, suffix = match.groups()
    return round(Fraction(number) * parse_quantity(resource, f"1{suffix}") * 3600)


def format_hours(resource: str, amount_seconds: float) -> str:
    """As `parse_hours` reads it, to two decimals."""
    hours = Fraction(amount_seconds) / 3600
    if is_in_bytes(resource):
        return format_quantity(resource, round(hours)) + "h"
    return _decimal(round(hours * 100 / parse_quantity(resource, "1")), 2) + "h"


def is_in_bytes(resource: str) -> bool:
    return resource.startswith(_BYTE_TYPES)


def format_quantity(resource: str, amount: int) -> str:
    """A stored amount as people write it. Only bytes are ever rounded, to two decimals.

    Parts of devices make an amount a Fraction, in thousandths.
    """
    if amount < 0:
        return "-" + format_quantity(resource, -amount)
    if amount.denominator != 1 and resource != VCORE:
        return _decimal(round(amount * 1000), 3)
    amount = int(amount)
    if resource == VCORE:
        return _decimal(amount, 3)
    if not is_in_bytes(resource) or amount < 1000:
        return str(amount)
    scales = [_largest_unit(amount, units) for units in (_BINARY, _DECIMAL)]
    exact = [(suffix, size) for suffix, size in scales if suffix and amount * 100 % size == 0]
    suffix, size = (exact or scales)[0]
    return _decimal(round(Fraction(amount * 100, size)), 2) + suffix


def format_resources(resources: Mapping[str, int]) -> str:
    """Such as "4Gi memory, 2 nvidia.com/gpu, 1.5 vcore", in order of name."""
    parts = (f"{format_quantity(name, amount)} {name}" for name, amount in sorted(resources.items()))
    return ", ".join(parts) or "nothing"


def format_duration(seconds: float) -> str:
    """As Go prints it: 500ms, 30s, 1h30m0s."""
    if seconds < 0:
        return "-" + format_duration(-seconds)
    # By way of its shortest text, so that the float's last bits do not show up as nanoseconds.
    nanoseconds = round(Fraction(str(seconds)) * 10**9)
    for unit, places in (("ns", 0), ("\N{MICRO SIGN}s", 3), ("ms", 6)):
        if 0 < nanoseconds < 10 ** (places + 3):
            return _decimal(nanoseconds, places) + unit
    hours, rest = divmod(nanoseconds, _NANOSECONDS["h"])
    minutes, rest = divmod(rest, _NANOSECONDS["m"])
    return (
        (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{_decimal(rest, 9)}s"
    )


def _largest_unit(amount: int, units: Mapping[str, int]) -> tuple[str, int]:
    return next(((suffix, size) for suffix, size in reversed(list(units.items())) if size <= amount), ("", 1))


def _decimal(scaled: int, places: int) -> str:
    whole, fraction = divmod(scaled, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0") if fraction else str(whole)
