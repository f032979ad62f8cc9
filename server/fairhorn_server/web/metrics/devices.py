"""The nodes' devices, by resource and model."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from fairhorn_contract.devices import WHOLE
from fairhorn_scheduler import DevicesView

from .exposition import family

_MOST_MODELS = 64  # a node can name any, and each is a series
_OTHER_MODELS = "(other)"


class DeviceTotals:
    def __init__(self) -> None:
        self._thousandths: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def count(self, devices: DevicesView) -> None:
        key = devices.resource, devices.model
        if key not in self._thousandths and len(self._thousandths) >= _MOST_MODELS:
            key = devices.resource, _OTHER_MODELS
        self._thousandths[key].update(
            total=WHOLE * devices.count,
            free=devices.free,
            unused=WHOLE * devices.unused,
            stranded=devices.stranded,
        )

    def families(self) -> Iterator[bytes]:
        yield from family(
            "fairhorn_devices",
            "gauge",
            "Devices in all; free, with parts; wholly unused; and GPUs free on nodes that use others.",
            [
                ({"resource": resource, "model": model, "state": state}, amount / WHOLE)
                for (resource, model), states in sorted(self._thousandths.items())
                for state, amount in states.items()
            ],
        )
