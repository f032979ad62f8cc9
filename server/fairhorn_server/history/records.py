"""What is stored, and what may be asked. Times are Unix seconds, and amounts are in si.v1's units.

The fields of these structs name columns and JSON keys in the database. To add one, give it a default; to
rename one, write a migration.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

HOUR = 3600
DAY = 24 * HOUR
# An application that its resource manager has not replayed so long after registering has ended unseen.
REPLAY_SECONDS = 300.0

# A part of a device is that part, and a model stands beside the total, as in `nvidia.com/gpu@H100`.
Charged = Mapping[str, int | float]

# SQL reserves these words.
_COLUMNS = {"partition": "partition_name", "user": "user_name", "groups": "user_groups"}


class Outcome(StrEnum):
    COMPLETED = "Completed"
    FAILED = "Failed"
    REMOVED = "Removed"
    REJECTED = "Rejected"
    UNKNOWN = "Unknown"


class Account(NamedTuple):
    partition: str
    queue: str
    user: str


class Tasks(Struct, gc=False):
    """An application's allocations that are charged alike."""

    resources: Charged  # of each
    asked_at: float  # of the first, as are the priority and the declared runtime
    placeholder: bool = False
    priority: int = 0
    declared_runtime: float = 0.0
    count: int = 0  # that were started
    seconds: float = 0.0  # of all together
    running: int = 0


class Application(Struct, gc=False, rename=_COLUMNS):
    """While it lives, `outcome` and `ended_at` are what they would be if no more were heard of it."""

    partition: str
    name: str
    queue: str
    user: str
    groups: tuple[str, ...]
    outcome: Outcome
    submitted_at: float
    started_at: float | None
    ended_at: float
    reason: str = ""  # of a rejection
    pod: str | None = None  # the first that ran
    gang: int = 0
    evictions: int = 0
    tasks: list[Tasks] = []
    resource_seconds: dict[str, float] = {}
    id: int = 0  # given by the database


class Eviction(Struct, gc=False, kw_only=True, rename=_COLUMNS):
    evicted_at: float
    rule: str
    partition: str
    application: str
    queue: str
    user: str
    allocation_key: str
    pod: str | None
    node: str
    resources: Charged
    placed_at: float
    for_queue: str
    for_application: str
    for_user: str
    for_allocation_key: str
    for_pod: str
    id: int = 0  # given by the database


class Span(Struct, gc=False):
    """An account's use in a stretch of time, which either lies within one hour or has an even rate."""

    account: Account
    start: float
    end: float
    resource_seconds: dict[str, float]


class Replay(Struct, gc=False):
    """Allocations that already ran when they were reported. The database knows what is counted."""

    tasks: Tasks
    count: int
    started_at: float  # equal to the next if it is not known
    reported_at: float


class Report(Struct, gc=False):
    """All that an application has done under one registration. A later one replaces an earlier."""

    number: int  # tells apart applications of one name
    at: float
    application: Application
    has_ended: bool


class Batch(Struct, kw_only=True):
    """What one registration has to tell since its last batch. It is stored whole or not at all."""

    rm: str
    registration: str
    registered_at: float
    sequence: int
    until: float
    spans: list[Span]
    reports: list[Report]
    replays: dict[int, list[Replay]]  # by the number of a report
    evictions: list[tuple[int, Eviction]]  # each with the number of its victim's report

    @property
    def size(self) -> int:
        return len(self.spans) + len(self.reports) + len(self.evictions)


class Filter(Struct, frozen=True, kw_only=True):
    """Empty text matches all."""

    rm: str
    since: float = 0.0
    until: float = 2.0**33
    partition: str = ""
    queue: str = ""  # with all below it
    user: str = ""
    name: str = ""  # an application, a pod or an evicted allocation's key. Usage has none


class Usage(Struct, gc=False, rename=_COLUMNS):
    """What it was not grouped by is left empty."""

    resource: str
    seconds: float
    queue: str = ""
    user: str = ""
    start: int = 0


class HistoryError(Exception):
    """The database cannot be used for now. The text names the cause, and no password."""


class Unusable(HistoryError):
    """Waiting will not help."""


class Superseded(Exception):
    """The resource manager has since registered elsewhere, and that server's count is the one that stands."""
