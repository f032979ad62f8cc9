"""The node order `gpupacking`: the least free GPU first, but not where that would strand the rest."""

from collections.abc import Mapping
from math import inf

from fairhorn_contract.devices import WHOLE, is_gpu
from fairhorn_contract.units import VCORE

from ..model.node import Node
from ..model.shape import Shape
from .bookings import Bookings

_BESIDE_A_GPU = (VCORE, "memory")
# Nodes without GPUs come first, by their load. That is 1 on a full node, and more on an overcommitted one.
_AFTER_THE_OTHERS = 4.0
_LOAD_OF_A_THOUSANDTH = 2.0**-22  # exact as a float, and 4,000 GPUs come to under 1
STRANDING = 8.0  # added to the load of a node that an ask should spare


class GpuNode:
    """What the order needs to know of a node that has GPUs. Amounts of GPU are in thousandths."""

    __slots__ = ("_beside", "_bookings", "_counted", "_node", "_total")

    def __init__(self, node: Node, bookings: Bookings) -> None:
        self._node, self._bookings = node, bookings
        self._counted = [name for name in node.capacity if is_gpu(name)]
        self._total = WHOLE * (
            sum([node.capacity[name] for name in self._counted]) + len(node.equipment.gpus)
        )
        self._beside = [(name, node.capacity[name]) for name in _BESIDE_A_GPU if name in node.capacity]

    @staticmethod
    def of(node: Node, bookings: Bookings) -> "GpuNode | None":
        return GpuNode(node, bookings) if node.equipment.gpus or any(map(is_gpu, node.capacity)) else None

    def free_gpu(self, free: Mapping[str, int]) -> int:
        total = self._bookings.state(self._node, free).free_gpu
        for name in self._counted:
            total += WHOLE * max(0, free[name])
        return total

    def load(self, free: Mapping[str, int]) -> float:
        return _load_with(self.free_gpu(free))

    def strands(self, free: Mapping[str, int], booked: Shape) -> bool:
        """Whether the GPUs that stay free would be left with under half of the node's cores or memory each.

        With 8 GPUs and 64 cores, 3 free GPUs need 12 free cores.
        """
        left = self.free_gpu(free) - booked.gpu_thousandths
        for name, capacity in self._beside:
            if 2 * (free[name] - booked.by_name.get(name, 0)) * self._total < left * capacity:
                return True
        return False


def _load_with(free_gpu: int) -> float:
    return _AFTER_THE_OTHERS + min(1.0, free_gpu * _LOAD_OF_A_THOUSANDTH)


def least_load(shape: Shape, bookings: Bookings) -> float:
    """No node with a lower one has the GPUs for a shape. A named part's charge does not tell what it fits."""
    need = shape.need
    least = bookings.sizes.least_free_gpu(need) if need and need.has_named_parts else shape.gpu_thousandths
    return _load_with(least) if least else -inf


def is_spared(node: Node, free: Mapping[str, int], booked: Shape) -> bool:
    """Whether a node comes after all that are not. One with a soft taint comes later still."""
    return bool(node.soft_taints or (node.gpus and node.gpus.strands(free, booked)))
