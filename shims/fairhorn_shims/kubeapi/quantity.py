"""Kubernetes quantities (`500m`, `1.5Gi`, `129e6`), held exactly as whole nano-units.

Sum nano-units first and round once, as kube-scheduler does.
"""

import re
from functools import lru_cache

Quantity = str | int | float
"""As JSON holds it: a string or a bare number."""

NANO = 10**9
INT64_MAX = 2**63 - 1

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_GRAMMAR = re.compile(
    r"(?P<sign>[+-]?)(?=\.?[0-9])(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?"
    r"(?:[eE](?P<exponent>[+-]?[0-9]+)|(?P<suffix>[KMGTPE]i|[numkMGTPE]))?"
)
_LONGEST = 1000


class QuantityError(ValueError):
    """Not a quantity, or one that is negative or beyond int64."""


@lru_cache(maxsize=4096, typed=True)
def parse(value: Quantity) -> int:
    """The value in nano-units, rounded up."""
    text = str(value)
    if len(text) > _LONGEST:
        raise QuantityError(f"a quantity of {len(text)} characters is too long")
    match = _GRAMMAR.fullmatch(text)
    if match is None:
        raise QuantityError(f"{text!r} is not a quantity such as 2, 500m, 1.5Gi or 129e6")
    fraction, suffix = match["fraction"] or "", match["suffix"] or ""
    digits = int(match["whole"] + fraction)
    if digits == 0:
        return 0
    if match["sign"] == "-":
        raise QuantityError(f"the quantity {text!r} is negative")

    power = 9 - len(fraction) + int(match["exponent"] or _DECIMAL.get(suffix, 0))
    # Past these bounds the answer no longer changes, and `1e999999999` must not be expanded.
    power = max(-len(text) - 20, min(power, 30))
    digits <<= _BINARY.get(suffix, 0)
    nanos: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if nanos <= INT64_MAX * NANO:
        return nanos
    if suffix in _BINARY:
        return INT64_MAX * NANO  # Kubernetes caps these
    raise QuantityError(f"the quantity {text!r} is too large: the most is {INT64_MAX}")


def canonical(nanos: int, *, binary: bool = False) -> str:
    """A whole number with the largest suffix that loses nothing; `binary` tries `Ki`, `Mi`... first."""
    if nanos == 0:
        return "0"
    if binary:
        for suffix, shift in reversed(_BINARY.items()):
            if nanos % (NANO << shift) == 0:
                return f"{nanos // (NANO << shift)}{suffix}"
    suffix = next(suffix for suffix in reversed(_DECIMAL) if nanos % 10 ** (9 + _DECIMAL[suffix]) == 0)
    return f"{nanos // 10 ** (9 + _DECIMAL[suffix])}{suffix}"


def canonical_for(resource: str, nanos: int) -> str:
    """`canonical`, with binary suffixes for the resources that are counted in bytes."""
    in_bytes = resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-")
    return canonical(nanos, binary=in_bytes)
