"""The policies of one partition, and the lists through which events reach them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..books.partition import Partition
from ..line.line import Line
from ..policy.admissions import Admissions
from ..policy.backfill import Backfill
from ..policy.base import Commit, Policy
from ..policy.budgets import Budgets
from ..policy.contested import Contested
from ..policy.drivers import Drivers
from ..policy.gangs import Gangs
from ..policy.lifecycle import Lifecycle
from ..policy.outlasting import Outlasting
from ..policy.past_shares import PastShares
from ..policy.pinned import Pinned
from ..policy.placeholders import PlaceholderSwaps
from ..policy.preemption import Preemption
from ..policy.quota import QuotaPreemption
from ..policy.reservations.policy import Reservations
from ..policy.runtimes import Runtimes
from ..policy.vacancies import Vacancies

# Called in this order: an application is admitted before its gang lines up, a gang counts its members before
# vacancies are filled or placeholders swapped, and an application's state follows from all of those. In a
# review, a job gets its chance to pass, then to preempt, and only then to reserve.
POLICIES: tuple[type[Policy], ...] = (
    Admissions,
    Gangs,
    Vacancies,
    PlaceholderSwaps,
    Runtimes,
    Lifecycle,
    PastShares,
    Budgets,
    Backfill,
    Pinned,
    QuotaPreemption,
    Drivers,
    Preemption,
    Outlasting,
    Contested,
    Reservations,
)

_Hooks = list[Callable[..., Any]]


class Hooks:
    """Each list has the policies that override the hook of its name, so the others cost nothing."""

    def __init__(self, policies: list[Policy]) -> None:
        def of(hook: Callable[..., Any]) -> _Hooks:
            name = hook.__name__
            return [getattr(each, name) for each in policies if getattr(type(each), name) is not hook]

        self.arrived = of(Policy.arrived)
        self.withholds = of(Policy.withholds)
        self.withdrawn = of(Policy.withdrawn)
        self.placed = of(Policy.placed)
        self.reported = of(Policy.reported)
        self.leaving = of(Policy.leaving)
        self.removed = of(Policy.removed)
        self.gang_declared = of(Policy.gang_declared)
        self.admitted = of(Policy.admitted)
        self.gang_changed = of(Policy.gang_changed)
        self.state_changed = of(Policy.state_changed)
        self.retired = of(Policy.retired)
        self.reserved = of(Policy.reserved)
        self.unreserved = of(Policy.unreserved)
        self.reconfigured = of(Policy.reconfigured)
        self.prepare = of(Policy.prepare)
        self.serve_before_line = of(Policy.serve_before_line)
        self.wants_review = of(Policy.wants_review)
        self.review = of(Policy.review)


def hooks_for(partition: Partition, line: Line, commit: Commit) -> tuple[Hooks, Hooks]:
    """Those of all policies, and those that hear of an application without a gang."""
    policies = [policy(partition, line, commit) for policy in POLICIES]
    return Hooks(policies), Hooks([each for each in policies if not each.gangs_only])
