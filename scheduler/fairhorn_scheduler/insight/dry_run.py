"""What would happen to some work if it were submitted now."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ..intake.applications import apply_quota_tags, vet
from ..intake.terms import TermsReader
from ..messages import ApplicationSpec, AskSpec, Rejected
from ..policy.fit import find_nodes
from ..policy.preemption.search import Search
from ..state.application import Application, Gang
from ..state.ask import Ask, Terms, line_order
from ..state.node import Node
from ..state.partition import Partition
from ..state.queue_tree import accounts_for
from ..state.reservation import Claimant
from . import phrases
from .answers import DryRun, Outcome, Victim
from .causes import causes_of, is_hopeless, missing_members
from .prospects import prospect, with_prospect
from .rehearsal import rehearsing
from .survey import Survey

if TYPE_CHECKING:
    from ..scheduler import Scheduler

MOST_ASKS = 10_000
MOST_KINDS = 64


def dry_run(
    scheduler: "Scheduler", partition: str, app: ApplicationSpec, asks: Sequence[tuple[AskSpec, int]]
) -> DryRun:
    """Each spec comes with its number of asks. More than one in all start together, as a gang."""
    try:
        found = scheduler.partitions.get(partition)
        if found is None:
            known = ", ".join(sorted(scheduler.partitions)) or "none"
            raise Rejected(f"partition {phrases.clipped(partition)!r} does not exist (there is: {known})")
        kinds = _read(found, asks)
        with _imagined(found, app) as imagined, rehearsing(found, kinds) as shapes:
            members: list[Ask] = []
            for terms, shape, (_, count) in zip(kinds, shapes, asks, strict=True):
                for _ in range(count):
                    created_at = found.clock.now if terms.created_at is None else terms.created_at
                    ask = Ask(f"ask {len(members) + 1}", terms, created_at, len(members))
                    ask.app, ask.shape = imagined, shape
                    members.append(ask)
            return replace(_judge(found, tuple(sorted(members, key=line_order))), queue=imagined.queue.path)
    except Rejected as rejection:
        return DryRun(Outcome.REJECTED, f"It would be rejected: {rejection}.")


def _read(partition: Partition, asks: Sequence[tuple[AskSpec, int]]) -> list[Terms]:
    counts = [count for _, count in asks]
    if not counts or min(counts) < 1 or sum(counts) > MOST_ASKS or len(counts) > MOST_KINDS:
        raise Rejected(
            f"a dry run takes 1 to {MOST_ASKS} asks of up to {MOST_KINDS} kinds, and at least 1 of each"
        )
    reader = TermsReader(partition.shapes)
    kinds = [reader.read(f"ask {number}", spec) for number, (spec, _) in enumerate(asks, 1)]
    if any(terms.foreign for terms in kinds):
        raise Rejected("an ask with the tag 'foreign' is another scheduler's to place")
    return kinds


@contextmanager
def _imagined(partition: Partition, spec: ApplicationSpec) -> Iterator[Application]:
    """An application that no queue lists. Its quota tags apply to its queue meanwhile."""
    spec, tags, queue = vet(partition, spec)
    config = queue.config
    try:
        apply_quota_tags(queue, tags)
        app = Application(spec, queue, partition.clock.now)
        app.gang = Gang(size=tags.gang_min) if tags.gang_min else None
        _, app.accounts = accounts_for(spec, queue, attach=False)
        app.limits = tuple(limit for limit in app.accounts if limit.max)
        yield app
    finally:
        queue.configure(config)


def _judge(partition: Partition, asks: tuple[Ask, ...]) -> DryRun:
    app, survey = asks[0].app, Survey(partition)
    causes = causes_of(survey, asks)
    if app.gang and app.gang.size > len(asks):
        causes.insert(0, missing_members(app, app.gang, list(asks)))
    elif not causes:
        nodes = find_nodes(partition, asks, Claimant.of(asks)) or ()
        where = phrases.some_of(node.id for node in nodes)
        return DryRun(Outcome.STARTS, f"It would start now on {where}.", node_ids=_as_asked(asks, nodes))
    elif not is_hopeless(survey, asks):
        outlook = prospect(Search(partition), asks)
        if eviction := outlook.eviction:
            return DryRun(
                Outcome.STARTS_AFTER_PREEMPTION,
                f"It does not fit as things are, but {outlook.note}.",
                node_ids=_as_asked(asks, eviction.nodes),
                victims=tuple(map(_victim, sorted(eviction.victims, key=lambda ask: (ask.app.id, ask.key)))),
                causes=tuple(causes),
            )
        causes = with_prospect(causes, outlook)
    return DryRun(Outcome.WAITS, f"It would wait: {causes[0].message}.", causes=tuple(causes))


def _as_asked(asks: Sequence[Ask], nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(node_id for _, node_id in sorted((a.number, n.id) for a, n in zip(asks, nodes, strict=True)))


def _victim(ask: Ask) -> Victim:
    node_id = ask.node.id if ask.node else ""
    return Victim(ask.app.id, ask.key, ask.app.queue.path, node_id, dict(ask.shape.amounts))
