"""An application's gang, and its placeholders. Each record is written by the one policy of its name."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from .ask import Ask, line_order
from .resources import Amounts, covers, total_of

if TYPE_CHECKING:
    from .clock import Timer


class Gang:
    """Asks that start together: placeholders that add up to `total`, or any `size` asks."""

    def __init__(self, size: int = 0, total: Amounts = ()) -> None:
        self.uses_placeholders = not size
        self.size = size  # with placeholders, known once it starts
        self.total = total
        self.started = False
        self.members: dict[Ask, None] = {}  # placed, and not stopping
        self.founders: set[Ask] = set()  # the members that it started with
        self.first_sizes: set[Amounts] = set()  # their charges
        self.is_short = False  # `lacks_members`, as the line last took it in
        self.starters: dict[Ask, None] = {}  # waiting to start it, whether or not they are in line yet

    @property
    def is_binding(self) -> bool:
        """False for placeholders with no total, which are placed and evicted one by one."""
        return bool(self.total) or not self.uses_placeholders

    @property
    def has_yet_to_start(self) -> bool:
        return not self.started and self.is_binding

    @property
    def lacks_members(self) -> bool:
        """Whether it runs in part. With every founder gone it is a stream of new work, and lacks nothing."""
        if not self.started:
            return self.is_binding and bool(self.members)
        return len(self.members) < self.size and not self.members.keys().isdisjoint(self.founders)

    def could_lack(self, ask: Ask) -> bool:
        """A gang that began with cores alone does not lack a member with GPUs."""
        charge = ask.terms.shape.charge
        is_alike = not self.started or any(covers(dict(size), charge) for size in self.first_sizes)
        return is_alike and self.includes(ask)

    def includes(self, ask: Ask) -> bool:
        return not self.uses_placeholders or bool(ask.terms.spec.task_group)

    def starts_with(self, ask: Ask) -> bool:
        return not self.uses_placeholders or ask.terms.spec.placeholder

    def first_starters(self) -> list[Ask]:
        """Those that it would rather start with."""
        waiting = sorted(self.starters, key=line_order)
        return waiting if self.uses_placeholders else waiting[: max(0, self.size - len(self.members))]

    def is_whole_with(self, joining: Collection[Ask]) -> bool:
        if self.uses_placeholders:
            return covers(total_of(ask.shape.stated for ask in (*self.members, *joining)), self.total)
        return len(self.members) + len(joining) >= self.size


class TaskGroup:
    def __init__(self, each: Amounts) -> None:
        self.each = each  # the size of its first placeholder
        self.count = self.replaced = self.timed_out = 0
        self.waiting: dict[Ask, None] = {}  # placeholders
        self.spare: dict[Ask, None] = {}  # placeholders that are placed, and that no real ask has taken


class Placeholders:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.timer: Timer | None = None
        self.never_started = False  # the timeout passed before the gang was whole
        self.task_groups: dict[str, TaskGroup] = {}
        self.awaiting: dict[Ask, None] = {}  # real asks that wait for a placeholder
        self.swaps: dict[
            Ask, Ask
        ] = {}  # each placeholder that is leaving, with the real ask that replaces it
        self.replacing: dict[Ask, Ask] = {}  # the same, by real ask

    @property
    def are_waiting(self) -> bool:
        return any(group.waiting for group in self.task_groups.values())
