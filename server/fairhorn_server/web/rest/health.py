"""YuniKorn's nine health checks. Anyone may read the result, so it gives counts and no names."""

import time
from collections import Counter
from collections.abc import Iterator
from math import inf

from fairhorn_scheduler import Fault

from ...driver.registry import Registry
from ..encoding import After, Fields
from ..records.options import Options
from ..records.recorder import Recorder
from ..replies import Failure

# By fault: the check's name, what it makes sure of, and what it counts.
_CHECKS: dict[Fault | str, tuple[str, str, str]] = {
    "errors": ("Scheduling errors", "No allocation was refused and no core failed", "errors"),
    "stray": ("Failed nodes", "No node named an unknown partition", "refused nodes"),
    Fault.NEGATIVE_TOTAL: ("Negative resources", "No partition has a negative amount", "such partitions"),
    Fault.OVERCOMMITTED_NODE: ("Negative resources", "No node has a negative amount", "such nodes"),
    Fault.WRONG_TOTAL: (
        "Consistency of data",
        "A partition has what its nodes have",
        "partitions that differ",
    ),
    Fault.WRONG_NODE: (
        "Consistency of data",
        "A node's capacity is what is allocated, occupied and available",
        "nodes that differ",
    ),
    "reserved": ("Reservation check", "Counts the nodes that hold room for waiting work", "such nodes"),
    Fault.ALLOCATION_WITHOUT_APPLICATION: (
        "Orphan allocation on node check",
        "Each allocation on a node belongs to a live application",
        "orphans",
    ),
    Fault.ALLOCATION_WITHOUT_NODE: (
        "Orphan allocation on app check",
        "Each allocation of an application is on its node",
        "orphans",
    ),
}


class Health:
    """The checks run when a result is wanted and the last is older than `health.checkInterval`."""

    def __init__(self, registry: Registry, recorder: Recorder) -> None:
        self._registry = registry
        self._recorder = recorder
        self._faults: Counter[Fault | str] = Counter()
        self._checked_at = -inf

    def report(self) -> After:
        intervals = [journal.log.options.health_interval for journal in self._recorder.journals.values()]
        running = [each for each in intervals or [Options().health_interval] if each > 0]
        if not running:
            raise Failure(404, "Health check is not available")
        due = time.monotonic() - self._checked_at >= min(running)
        return After(self._check() if due else (), self._result)

    def _check(self) -> Iterator[None]:
        faults = Counter[Fault | str]({"errors": len(self._registry.failed)})
        for journal in list(self._recorder.journals.values()):
            faults.update({"errors": journal.refused_allocations, "stray": journal.stray_nodes})
            for partition in journal.rm.scheduler.reader.partitions():
                faults["reserved"] += partition.summary().reserved_nodes
                for fault in partition.audit():
                    if fault:
                        faults[fault] += 1
                    yield None
        self._faults, self._checked_at = faults, time.monotonic()

    def _result(self) -> Fields:
        checks = [
            {
                "Name": name,
                "Succeeded": fault == "reserved" or not self._faults[fault],
                "Description": description,
                "DiagnosisMessage": f"{counted}: {self._faults[fault]}",
            }
            for fault, (name, description, counted) in _CHECKS.items()
        ]
        return {"Healthy": all(check["Succeeded"] for check in checks), "HealthChecks": checks}
