"""A cap on resources and running applications: a queue's own, or a user's or group's within a queue."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from .resources import Amounts, Resources

if TYPE_CHECKING:
    from .ask import Ending
    from .queue import Queue
    from .reservation import Reservation

LimitKind = Literal["queue", "user", "group", "budget"]


class Limit:
    __slots__ = (
        "applications",
        "endings",
        "held",
        "holds",
        "kind",
        "leaving",
        "max",
        "max_apps",
        "name",
        "overdue",
        "queue",
        "running_apps",
        "used",
    )

    def __init__(self, kind: LimitKind, queue: Queue, name: str = "") -> None:
        self.kind = kind
        self.queue = queue
        self.name = name
        self.max: Mapping[str, int] = {}  # a missing type is unlimited
        self.max_apps = 0  # zero is unlimited
        self.used: Resources = queue.used if kind == "queue" else {}
        self.leaving: Resources = {}  # the part of `used` that is being freed
        self.overdue: Resources = {}  # the part that should have been freed by now
        self.endings: list[Ending] = []  # sorted; kept only while there is a maximum
        self.running_apps = 0
        self.holds: dict[Reservation, None] = {}
        self.held: Resources = {}
        self.applications = 0  # that are charged here

    def has_room(self, amounts: Amounts) -> bool:
        maxima, used, held = self.max, self.used, self.held
        for name, amount in amounts:
            if (
                name in maxima
                and used.get(name, 0) + (held.get(name, 0) if held else 0) + amount > maxima[name]
            ):
                return False
        return True

    def has_slot(self) -> bool:
        return not self.max_apps or self.running_apps < self.max_apps

    def unused(self) -> Resources:
        """The maximum less the usage, held or not."""
        return {name: most - self.used.get(name, 0) for name, most in self.max.items()}

    def __str__(self) -> str:
        owner = "" if self.kind == "queue" else f"{self.kind} {self.name} in "
        return f"{owner}queue {self.queue.path}"
