"""Prometheus's text format.

The client library would write it all in one step, and would add `_total` to YuniKorn's per-queue counters.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import accumulate

from ..records.tallies import Histogram

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels = Mapping[str, str]

_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_:]")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def name_part(text: str) -> str:
    return _NOT_IN_NAMES.sub("_", text)


def family(name: str, kind: str, meaning: str, samples: Iterable[tuple[Labels, float]]) -> Iterator[bytes]:
    yield f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n".encode()
    for labels, value in samples:
        yield _sample(name, labels, value)


def histograms(name: str, meaning: str, series: Iterable[tuple[Labels, Histogram]]) -> Iterator[bytes]:
    yield from family(name, "histogram", meaning, ())
    for labels, histogram in series:
        bounds = [*(f"{bound:g}" for bound in histogram.bounds), "+Inf"]
        totals = list(accumulate(histogram.counts))
        lines = [
            _sample(f"{name}_bucket", {**labels, "le": le}, n) for le, n in zip(bounds, totals, strict=True)
        ]
        lines += [_sample(f"{name}_sum", labels, histogram.sum), _sample(f"{name}_count", labels, totals[-1])]
        yield b"".join(lines)


def _sample(name: str, labels: Labels, value: float | Fraction) -> bytes:
    pairs = ",".join([f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels.items()])
    number = float(value) if isinstance(value, Fraction) else value  # which would print as 1/4
    return (f"{name}{{{pairs}}} {number}\n" if pairs else f"{name} {number}\n").encode()
