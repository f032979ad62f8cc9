"""What claims for parts of devices take at the least, whichever node they go to."""

from weakref import WeakKeyDictionary

from fairhorn_contract.devices import WHOLE, Choice, charge_for, is_gpu

from ..model.devices import Equipment, Need

_MOST_KINDS = 4096


class Sizes:
    """The largest capacities that each kind of device has had. A part is no smaller a share of any other."""

    def __init__(self) -> None:
        self._largest: dict[str, dict[str, int]] | None = {}  # None once there are too many to keep
        self._least: WeakKeyDictionary[Need, int] = WeakKeyDictionary()

    def note(self, equipment: Equipment) -> None:
        for group, _ in equipment.groups:
            if self._largest is None or len(self._largest) >= _MOST_KINDS:
                self._largest = None
            elif group.capacity is not None:
                largest = self._largest.setdefault(group.kind, {})
                largest |= {
                    name: max(size, largest.get(name, 0)) for name, size in group.capacity.items() if size
                }
        self._least.clear()

    def least_free_gpu(self, need: Need) -> int:
        """In thousandths, rounded down."""
        if (least := self._least.get(need)) is None:
            requests = [request for claim in need.claims if not claim.shared for request in claim.requests]
            least = self._least[need] = max([min(map(self._least_for, each)) for each in requests], default=0)
        return least

    def least_charge(self, choice: Choice) -> int:
        """In thousandths, for one of its devices. A kind that no node has had counts as whole."""
        largest = self._largest or {}
        return min(
            [charge_for(part, largest.get(kind)) for kind, part in choice.parts.items()], default=WHOLE
        )

    def _least_for(self, choice: Choice) -> int:
        if choice.admin or not is_gpu(choice.resource) or self._largest is None:
            return 0
        # A device is as free as its fullest capacity, which may be any. With one user it is never all free.
        shares = [
            part.get(name, 0) * WHOLE // size
            for kind, part in choice.parts.items()
            for name, size in self._largest.get(kind, {}).items()
        ]
        return min([*shares, WHOLE - 1])
