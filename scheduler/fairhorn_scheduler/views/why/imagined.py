"""A job for a dry run. No queue lists it, and it keeps its own censuses, so the books never learn of it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from fairhorn_contract.constraints import matches

from ...books.partition import Partition
from ...books.peers import rules_of
from ...books.queue_tree import accounts_for
from ...books.vetting import vet, with_quota_tags
from ...messages import ApplicationSpec, AskSpec, Rejected
from ...model.application import Application
from ...model.ask import Ask, line_order
from ...model.census import Census, CensusKey, file_under
from ...model.demand import Job
from ...model.gang import Gang
from ...model.shape import Shape
from ...model.steps import Steps
from ...model.terms import Terms, TermsReader


def imagined_job(
    partition: Partition, spec: ApplicationSpec, asks: Sequence[tuple[AskSpec, int]]
) -> Steps[Job]:
    """Raises Rejected as submitting would."""
    reader, now = TermsReader(partition.shapes), partition.clock.now
    kinds = [reader.read(f"ask {number}", each) for number, (each, _) in enumerate(asks, 1)]
    if any(terms.foreign for terms in kinds):
        raise Rejected("an ask with the tag 'foreign' is another scheduler's to place")
    if not all(terms.shape.stated or terms.shape.need for terms in kinds):
        raise Rejected("an ask that has no resources and no claims asks for nothing")
    app = _application(partition, spec)
    for number, terms in enumerate(kinds, 1):
        terms.check_runtime(f"ask {number}", app.queue.path, app.queue.settings)
    shapes = yield from _shapes(partition, kinds)
    members: list[Ask] = []
    for terms, shape, (_, count) in zip(kinds, shapes, asks, strict=True):
        terms = terms.in_queue(app.queue.settings).in_topology(app.topology)
        for _ in range(count):
            key, created_at = f"ask {len(members) + 1}", min(now, terms.identity.created_at or now)
            members.append(Ask(key, terms.identity, terms, shape, created_at, len(members), app))
        partition.meter.steps += 2 * count
        yield
    return Job.of(sorted(members, key=line_order))


def _application(partition: Partition, spec: ApplicationSpec) -> Application:
    spec, tags, queue = vet(partition, spec)
    if (config := with_quota_tags(queue, tags)) != queue.config:
        queue = copy(queue)
        queue.limit, queue.path_up = copy(queue.limit), (queue, *queue.path_up[1:])
        queue.configure(config)
    app = Application(spec, queue, partition.clock.now)
    app.topology = tags.topology
    app.gang = Gang(size=tags.gang_min) if tags.gang_min else None
    _, app.accounts = accounts_for(spec, queue, attach=False)
    app.limits = tuple(limit for limit in app.accounts if limit.max)
    return app


def _shapes(partition: Partition, kinds: Sequence[Terms]) -> Steps[list[Shape]]:
    peers = partition.peers
    own: dict[CensusKey, Census] = {}

    def census_for(key: CensusKey) -> Census:
        if (known := peers.censuses.get(key)) and known not in peers.unfilled:
            return known
        return own.get(key) or own.setdefault(key, Census(key, -1, peers.domain_sizes(key)))

    rules = [rules_of(terms, census_for) for terms in kinds]
    for census in own.values():
        for ask in (yield from peers.selected_by(census.key.select)):
            partition.meter.steps += 2
            if ask.node:
                census.count_selected(ask, ask.node, 1)
            elif (held := ask.reservation) and census.role == "anti-affinity":
                domains = [census.domain_of(node) for each, node, _ in held.assignments if each is ask]
                for domain in filter(None, domains):
                    file_under(census.reserved_selected, domain, held, 1)
            yield
    shapes = []
    for terms, each in zip(kinds, rules, strict=True):
        selecting = [census for key, census in own.items() if matches(key.select, terms.identity.labels)]
        counted_in = (*peers.selecting(terms.identity.labels), *selecting)
        shapes.append(partition.shapes.with_peers(terms.shape, each._replace(counted_in=counted_in)))
    return shapes
