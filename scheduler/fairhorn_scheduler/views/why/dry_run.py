"""What would happen to some work if it were submitted now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...books.partition import Partition
from ...messages import ApplicationSpec, AskSpec, Rejected
from ...model.ask import Ask
from ...model.demand import Job
from ...model.resources import without_models
from ...model.steps import Steps, in_slices
from ...plan.eviction import EvictionSearch
from ...plan.packer import Plan
from ...plan.start import find_nodes
from . import phrases
from .answers import DryRun, Outcome, Victim
from .causes import causes_of, is_hopeless, missing_members
from .holds import hold_causes
from .imagined import imagined_job
from .prospects import prospect, with_prospect
from .survey import Survey

MOST_ASKS = 10_000
MOST_KINDS = 64


def dry_run(
    partitions: Mapping[str, Partition], name: str, app: ApplicationSpec, asks: Sequence[tuple[AskSpec, int]]
) -> Iterator[DryRun | None]:
    """Each spec comes with its number of asks. More than one in all start together, as a gang."""
    counts = [count for _, count in asks]
    try:
        if (partition := partitions.get(name)) is None:
            known = ", ".join(sorted(partitions)) or "none"
            raise Rejected(f"partition {phrases.clipped(name)!r} does not exist (there is: {known})")
        if not counts or min(counts) < 1 or sum(counts) > MOST_ASKS or len(counts) > MOST_KINDS:
            raise Rejected(
                f"a dry run takes 1 to {MOST_ASKS} asks of up to {MOST_KINDS} kinds, and at least 1 of each"
            )
        job = yield from in_slices(partition.meter, imagined_job(partition, app, asks))
    except Rejected as rejection:
        yield DryRun(Outcome.REJECTED, f"It would be rejected: {rejection}.")
        return
    answer = yield from in_slices(partition.meter, _judge(partition, job))
    yield replace(answer, queue=job.app.queue.path)


def _judge(partition: Partition, job: Job) -> Steps[DryRun]:
    app, survey = job.app, Survey(partition)
    if holds := hold_causes(app):
        return DryRun(Outcome.WAITS, f"It would wait: {holds[0].message}.", causes=tuple(holds))
    outcome = yield from find_nodes(partition, job, job.asker())
    causes = yield from causes_of(survey, job, outcome)
    if app.gang and app.gang.size > len(job.asks):
        causes.insert(0, missing_members(app, app.gang, list(job.asks)))
    elif isinstance(outcome, Plan) and not causes:
        node_ids = _as_asked(outcome)
        return DryRun(
            Outcome.STARTS, f"It would start now on {phrases.some_of(node_ids)}.", node_ids=node_ids
        )
    elif not is_hopeless(survey, job):
        outlook = yield from prospect(partition, EvictionSearch(partition), job)
        if plan := outlook.plan:
            return DryRun(
                Outcome.STARTS_AFTER_PREEMPTION,
                f"It does not fit as things are, but {outlook.note}.",
                node_ids=_as_asked(plan),
                victims=tuple(map(_victim, sorted(plan.displaced, key=lambda ask: (ask.app.id, ask.key)))),
                causes=tuple(causes),
            )
        causes = with_prospect(causes, outlook)
    why = causes[0].message if causes else "the nodes changed while this was worked out"
    return DryRun(Outcome.WAITS, f"It would wait: {why}.", causes=tuple(causes))


def _as_asked(plan: Plan) -> tuple[str, ...]:
    return tuple(node.id for _, node, _ in sorted(plan.assignments, key=lambda each: each.ask.number))


def _victim(ask: Ask) -> Victim:
    node_id = ask.node.id if ask.node else ""
    return Victim(ask.app.id, ask.key, ask.app.queue.path, node_id, without_models(ask.shape.charge), ask.pod)
