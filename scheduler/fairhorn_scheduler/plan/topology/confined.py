"""The packer, with each member confined to some nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from ...model.ask import Ask
from ...model.node import Node
from ...model.resources import Room
from ...model.shape import Shape
from ...model.steps import Steps
from ..chooser import Chooser, Offer, Ranked
from ..packer import Kinds, Packer
from ..trial import Trial


class _OfOriginals:
    """Keeps the copies of shapes from a chooser."""

    def __init__(self, chooser: Chooser, originals: Mapping[Shape, Shape]) -> None:
        self._chooser, self._originals = chooser, originals

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        return self._chooser.ranking(trial, self._originals.get(shape, shape))

    def most_room(self, trial: Trial, node: Node) -> Room:
        return self._chooser.most_room(trial, node)

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        return self._chooser.offer(trial, self._originals.get(shape, shape), node)

    def total(self, costs: Sequence[Any]) -> Any:
        return self._chooser.total(costs)


class Confined(Packer):
    """A member that `nodes` does not list may go anywhere. Members with the same nodes share one list."""

    def __init__(
        self, trial: Trial, chooser: Chooser, ceiling: Mapping[str, int], nodes: Mapping[Ask, list[Node]]
    ) -> None:
        self._originals: dict[Shape, Shape] = {}
        self.chooser = _OfOriginals(chooser, self._originals)
        super().__init__(trial, self.chooser, ceiling)
        self._of_ask = nodes
        self._of_shape: dict[Shape, list[Node]] = {}

    def hardest_first(self, asks: Sequence[Ask]) -> Kinds:
        """The packer tells members apart by their shapes, so each list of nodes gets its own copy."""
        confined: Kinds = {}
        others: Kinds = {}
        for shape, alike in super().hardest_first(asks).items():
            copies: dict[int, Shape] = {}
            for ask in alike:
                if (nodes := self._of_ask.get(ask)) is None:
                    others.setdefault(shape, []).append(ask)
                    continue
                if id(nodes) not in copies:
                    copies[id(nodes)] = copy(shape)
                    self._originals[copies[id(nodes)]] = shape
                    self._of_shape[copies[id(nodes)]] = nodes
                confined.setdefault(copies[id(nodes)], []).append(ask)
        return confined | others

    def _named_nodes(self, shape: Shape) -> list[Node] | None:
        return self._of_shape[shape] if shape in self._of_shape else super()._named_nodes(shape)
