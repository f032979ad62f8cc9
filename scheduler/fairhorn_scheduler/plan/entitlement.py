"""Whose allocations may be evicted, and on whose behalf."""

from collections.abc import Hashable, Mapping
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from fairhorn_contract.devices import split_model

from ..model.application import Application
from ..model.ask import Ask
from ..model.limit import Limit
from ..model.queue import Queue
from ..model.resources import Amounts, total_of


class Reach(NamedTuple):
    """The terms on which one leaf's allocations may be taken."""

    highest_priority: float
    protected: tuple[Queue, ...] = ()  # each of which keeps its guarantee


class Rule(Enum):
    OWN_QUEUE = auto()
    DISABLED = auto()
    FENCE = auto()
    NOT_OWED = auto()
    GUARANTEE = auto()
    PRIORITY = auto()
    PRIORITY_FENCE = auto()
    NEVER = auto()  # the allocation itself


class Barrier(NamedTuple):
    """The rule that protects an allocation, and the queue that it comes from."""

    rule: Rule
    queue: Queue


class Entitlement:
    takes_whole_gangs = True
    may_straddle = False  # take a whole gang although that leaves its queue below its guarantee
    spared_app: Application | None = None
    under: tuple[Limit, ...] = ()  # victims must be under all of these
    owed: tuple[Queue, ...] = ()  # see `owed_queues`

    def __init__(self, key: Hashable) -> None:
        self.key = key  # equal for entitlements that choose the same victims
        self._reaches: dict[Queue, Reach | Barrier] = {}

    def reach(self, leaf: Queue) -> Reach | Barrier:
        if leaf not in self._reaches:
            self._reaches[leaf] = self._reach(leaf)
        return self._reaches[leaf]

    def barrier(self, ask: Ask) -> Barrier | None:
        """For an allocation that is not foreign."""
        leaf = ask.app.queue
        reach = self._reaches.get(leaf) or self.reach(leaf)
        if isinstance(reach, Barrier):
            return reach
        if ask.shape.required_node or ask.terms.evict == "never":
            return Barrier(Rule.NEVER, leaf)
        if ask.app is self.spared_app:
            return Barrier(Rule.OWN_QUEUE, leaf)
        return Barrier(Rule.PRIORITY, leaf) if ask.priority > reach.highest_priority else None

    def covers(self, ask: Ask) -> bool:
        if ask.leaving or ask.terms.foreign or self.barrier(ask):
            return False
        return not self.under or all(limit in ask.app.limits for limit in self.under)

    def reluctance(self, ask: Ask) -> int:
        """Being protected, or an originator, moves a victim back but does not spare it."""
        return 2 * ask.terms.spec.originator + _is_protected(ask)

    def is_strict_about(self, contested: list[str]) -> bool:
        """Whether a victim's queue must be over its guarantee even if that names none of these resources."""
        return False

    def _reach(self, leaf: Queue) -> Reach | Barrier:
        raise NotImplementedError


def _is_protected(ask: Ask) -> bool:
    return not ask.terms.spec.preemptible or ask.terms.evict == "last"


class ForRequiredNode(Entitlement):
    """An ask tied to a node evicts whatever is there and does not outrank it, except its own gang."""

    takes_whole_gangs = False

    def __init__(self, priority: int, app: Application) -> None:
        self._priority = priority
        self.spared_app = app if app.gang else None
        super().__init__((priority, self.spared_app))

    def _reach(self, leaf: Queue) -> Reach | Barrier:
        return Reach(self._priority)


class ForQuota(Entitlement):
    """A queue over its maximum gives up work from the queues in it that are over their guarantees."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue)
        self._queue = queue

    def _reach(self, leaf: Queue) -> Reach | Barrier:
        return Reach(inf, tuple(queue for queue in leaf.apart_from(self._queue) if queue.guaranteed))


def owed_queues(
    leaf: Queue, total: Amounts, nominated: Mapping[Queue, Mapping[str, int]]
) -> tuple[Queue, ...]:
    """The leaf and the queues above it on whose behalf a job may take from that queue's siblings.

    For each resource the nearest guarantee counts, and the job must fit what is unused of it. A guarantee of
    a model stands alone: a queue that has used its 4 GPUs on T4s is still owed its 2 H100s.
    """
    unused: dict[str, int] = {}
    owed = []
    for queue in leaf.path_up[:-1]:
        for name, _ in total:
            if name in queue.guaranteed and name not in unused:
                unused[name] = (
                    queue.guaranteed[name] - queue.staying(name) - nominated.get(queue, {}).get(name, 0)
                )
        if models := tuple((split_model(name)[0], n) for name, n in total if name in unused and "@" in name):
            by_model = total_of([models])
            unused |= {name: n for name, n in total if by_model.get(name, 0) >= n}
        if queue.settings.preemption_policy == "fence" or any(unused.get(name, n) < n for name, n in total):
            break
        if unused:
            owed.append(queue)
    return tuple(owed)


class ForQueue(Entitlement):
    """Between queues, up to a guarantee; and by priority within a leaf that opts in."""

    may_straddle = True

    def __init__(
        self,
        app: Application,
        priority: int,
        total: Amounts,
        owed: tuple[Queue, ...],
        under: tuple[Limit, ...] = (),
    ) -> None:
        self._leaf, self._priority, self.owed = app.queue, priority, owed
        self._wanted = tuple(name for name, _ in total)
        self._was_preempted = app.was_preempted
        self.under = under
        self.spared_app = app if app.placed and app.lowest_priority < priority else None
        super().__init__(
            (self._leaf, priority, self._wanted, owed, under, self.spared_app, app.was_preempted)
        )

    def reluctance(self, ask: Ask) -> int:
        return 2 * _is_protected(ask) + ask.terms.spec.originator

    def is_strict_about(self, contested: list[str]) -> bool:
        """Two queues that are guaranteed only memory would otherwise take a GPU from each other for ever.

        So would three that each have a guarantee in what the next needs, unless a victim loses the benefit.
        """
        is_owed = any(name in queue.guaranteed for queue in self.owed for name in contested)
        return self._was_preempted or not is_owed

    def is_owed_by(self, leaf: Queue) -> bool:
        own_side = self._leaf.apart_from(leaf)
        return bool(own_side) and own_side[-1] in self.owed

    def _reach(self, leaf: Queue) -> Reach | Barrier:
        if leaf.path == self._leaf.path and not leaf.settings.preempt_within:
            return Barrier(Rule.OWN_QUEUE, leaf)
        if leaf.settings.preemption_policy == "disabled":
            return Barrier(Rule.DISABLED, leaf)
        if leaf.path == self._leaf.path:
            return Reach(self._priority - 1)
        own_side, their_side = self._leaf.apart_from(leaf), leaf.apart_from(self._leaf)
        if not self.is_owed_by(leaf):
            fences = [queue for queue in own_side if queue.settings.preemption_policy == "fence"]
            return (
                Barrier(Rule.FENCE, fences[0])
                if fences
                else Barrier(Rule.NOT_OWED, (own_side or (leaf,))[-1])
            )
        protected = tuple(queue for queue in their_side if queue.guaranteed)
        for queue in protected:
            if all(queue.staying(name) <= queue.guaranteed.get(name, -1) for name in self._wanted):
                return Barrier(Rule.GUARANTEE, queue)
        priority = self._priority
        for queue in own_side:
            priority = queue.lift(priority)
        for queue in reversed(their_side):
            if queue.settings.priority_fence:
                is_above = queue.settings.priority_offset > priority
                return Barrier(Rule.PRIORITY_FENCE, queue) if is_above else Reach(inf, protected)
            priority -= queue.settings.priority_offset
        return Reach(priority, protected)
