"""A live application's use, put together from all the registrations that it has lived through."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ..records import Application, Outcome, Report, Tasks

_MOST_KINDS = 100  # of tasks, in an ended application's row


class Progress(Struct, gc=False):
    """Stored as JSON, so a new field needs a default."""

    report: Report  # the latest
    counted_until: float  # by earlier registrations. What a replayed allocation did since is still to count
    earlier: Application | None = None  # under those
    backdated: list[Tasks] = []  # what its replayed allocations did between those and this one
    evictions: int = 0

    def total(self, until: float) -> Application:
        """As if what ran at the time of the report had run until then."""
        report, earlier = self.report, self.earlier
        application, more = report.application, until - report.at
        tasks = application.tasks
        if not report.has_ended:
            tasks = [replace(each, seconds=each.seconds + each.running * more, running=0) for each in tasks]
        if earlier or self.backdated:
            tasks = merged([*(earlier.tasks if earlier else ()), *tasks, *self.backdated])
        application = replace(application, tasks=tasks, evictions=self.evictions)
        if application.outcome is Outcome.UNKNOWN:
            application.ended_at = until
        if earlier:
            application.submitted_at = min(application.submitted_at, earlier.submitted_at)
            application.evictions += earlier.evictions
            if earlier.started_at is not None:
                application.started_at, application.pod = earlier.started_at, earlier.pod
        return application

    def final(self, until: float) -> Application:
        application = self.total(until)
        used: dict[str, float] = {}
        for tasks in application.tasks:
            for name, amount in tasks.resources.items():
                if amount:
                    used[name] = used.get(name, 0.0) + amount * max(tasks.seconds, 0.0)
        application.resource_seconds = used
        if application.started_at is None and application.outcome is Outcome.COMPLETED:
            application.outcome = Outcome.REMOVED  # its asks were withdrawn
        if len(application.tasks) > _MOST_KINDS:
            application.tasks = sorted(application.tasks, key=lambda each: -each.seconds)[:_MOST_KINDS]
        return application


def merged(all_tasks: Iterable[Tasks]) -> list[Tasks]:
    kinds: dict[tuple[object, ...], Tasks] = {}
    for tasks in all_tasks:
        kind = (tasks.placeholder, *sorted(tasks.resources.items()))
        if first := kinds.get(kind):
            tasks = replace(first, count=first.count + tasks.count, seconds=first.seconds + tasks.seconds)
        kinds[kind] = tasks
    return list(kinds.values())
