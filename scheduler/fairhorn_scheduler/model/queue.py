"""A queue in a partition's tree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..config import QueueConfig, QueueSettings
from .contender import Contender, Scale
from .limit import Limit, LimitKind

if TYPE_CHECKING:
    from .application import Application
    from .budget import Budget
    from .tally import Decay, Tally

_INT32 = 2**31


class Queue(Contender):
    __slots__ = (
        "ages",
        "app_scale",
        "apps",
        "budget",
        "budgets",
        "children",
        "config",
        "draining",
        "guaranteed",
        "limit",
        "managed",
        "named_limits",
        "past",
        "path",
        "path_up",
        "priorities",
        "settings",
        "share_at",
        "tallies",
    )

    config: QueueConfig
    settings: QueueSettings
    guaranteed: Mapping[str, int]
    app_scale: Scale

    def __init__(self, parent: Queue | None, config: QueueConfig, *, managed: bool) -> None:
        self.path: str = f"{parent.path}.{config.name}" if parent else config.name
        # The space keeps it apart from the applications of a leaf that has become a parent.
        super().__init__(parent, tie=f" {config.name}")
        self.path_up: tuple[Queue, ...] = (self, *parent.path_up) if parent else (self,)
        self.managed = managed
        self.draining = False
        self.children: dict[str, Queue] = {}
        self.apps: dict[str, Application] = {}
        self.limit = Limit("queue", self)
        self.named_limits: dict[tuple[LimitKind, str], Limit] = {}
        self.budget: Budget | None = None
        self.past: Decay | None = None  # if its parent has a half-life
        # Its own and those above it.
        self.budgets: tuple[Budget, ...] = ()
        self.tallies: tuple[Tally, ...] = ()
        # Of the contenders in `order`, sorted.
        self.priorities: list[int] = []
        self.ages: list[float] = []
        self.configure(config)

    def configure(self, config: QueueConfig) -> None:
        self.config = config
        self.settings = config.settings
        by_share = config.is_parent or config.settings.sort_policy == "fair"
        # Where the share is in the ranks of its contenders. None if it orders them by age.
        self.share_at = int(config.settings.priority_first) if by_share else None
        self.guaranteed = config.guaranteed
        self.limit.max = config.max_resources
        self.limit.max_apps = config.max_applications

    @property
    def is_leaf(self) -> bool:
        return not self.config.is_parent

    def admits(self, user: str, groups: Sequence[str]) -> bool:
        acls = (acl for queue in self.path_up for acl in (queue.config.submit_acl, queue.config.admin_acl))
        return any(acl.admits(user, groups) for acl in acls)

    def paused_by(self) -> Queue | None:
        """The highest that is paused, of it and those above. One that drains could never be resumed."""
        paused = (each for each in reversed(self.path_up) if each.settings.paused and not each.draining)
        return next(paused, None)

    def lift(self, priority: int) -> int:
        """A priority from inside this queue, as its siblings see it."""
        settings = self.settings
        lifted = settings.priority_offset + (0 if settings.priority_fence else priority)
        return lifted if -_INT32 <= lifted < _INT32 else max(-_INT32, min(_INT32 - 1, lifted))

    def staying(self, name: str) -> int:
        """How much of a resource it uses, less what has been told to stop."""
        limit = self.limit
        return self.used.get(name, 0) - limit.leaving.get(name, 0) - limit.overdue.get(name, 0)

    def subtree(self) -> Iterator[Queue]:
        """This queue and all below it, parents first and in name order."""
        yield self
        for name in sorted(self.children):
            yield from self.children[name].subtree()

    def apart_from(self, other: Queue) -> tuple[Queue, ...]:
        """This queue and its ancestors, short of those that it shares with `other`."""
        return tuple(queue for queue in self.path_up if queue not in other.path_up)
