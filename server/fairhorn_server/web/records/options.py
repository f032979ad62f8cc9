"""The extraConfig keys that govern events and health checks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from fairhorn_contract.units import parse_duration

_MOST_EVENTS = 10_000_000
_MOST_STREAMS = 10_000


@dataclass(frozen=True)
class Options:
    health_interval: float = 30.0
    tracking: bool = True
    ring_capacity: int = 100_000
    batch_size: int = 10_000
    max_streams: int = 100
    max_streams_per_host: int = 15

    @staticmethod
    def of(extra: Mapping[str, str]) -> "Options":
        """A value that cannot be read means the default."""

        def number(key: str, default: int, most: int) -> int:
            value = unsigned(extra.get(key, "").strip())
            return default if value is None else min(value, most)

        usual = Options()
        interval = usual.health_interval
        with suppress(ValueError):
            interval = parse_duration(extra.get("health.checkInterval", ""))
        return Options(
            health_interval=interval,
            tracking=extra.get("event.trackingEnabled", "").strip().lower() not in ("false", "f", "0"),
            ring_capacity=number("event.ringBufferCapacity", 0, _MOST_EVENTS) or usual.ring_capacity,
            batch_size=number("event.RESTResponseSize", 0, _MOST_EVENTS) or usual.batch_size,
            max_streams=number("event.maxStreams", usual.max_streams, _MOST_STREAMS),
            max_streams_per_host=number("event.maxStreamsPerHost", usual.max_streams_per_host, _MOST_STREAMS),
        )


def unsigned(text: str) -> int | None:
    """A whole number of up to 64 bits, or None."""
    if text.isascii() and text.isdigit() and len(text) <= 20 and int(text) < 2**64:
        return int(text)
    return None
