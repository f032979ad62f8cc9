"""A new ask that is tied to a node, and fits there, goes before the line.

The line would give its room to work that it must then evict.
"""

from __future__ import annotations

from ..books.changes import Changes
from ..books.partition import Partition
from ..line.line import Line
from ..model.ask import Ask, line_order
from ..model.demand import Job
from ..model.steps import Steps
from .base import Commit, Policy


class Pinned(Policy):
    def __init__(self, partition: Partition, line: Line, commit: Commit) -> None:
        super().__init__(partition, line, commit)
        self._new: list[Ask] = []

    def arrived(self, ask: Ask) -> None:
        if ask.shape.required_node:
            self._new.append(ask)
            self.partition.changes.any = True

    def serve_before_line(self, changes: Changes) -> Steps[None]:
        new, self._new = self._new, []
        for ask in sorted(new, key=line_order):
            if (group := ask.group) and not group.together:
                yield from self.try_to_start(Job((ask,), group.lane.demand))
