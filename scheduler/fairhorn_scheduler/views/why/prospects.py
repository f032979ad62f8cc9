"""Whether waiting work may preempt, and when; or which rule is in the way."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from ...books.partition import Partition
from ...model.ask import Ask
from ...model.demand import Job
from ...model.queue import Queue
from ...model.resources import Amounts, excess
from ...model.steps import Steps
from ...plan.budgets import blocking_budget
from ...plan.entitlement import Barrier, Entitlement, Rule
from ...plan.eviction import EvictionSearch
from ...plan.limits import full_slot
from ...plan.own_queue import Passes
from ...plan.packer import Plan
from ...plan.trial import Trial
from ...plan.victims import Gangs, Victims
from . import phrases
from .answers import Cause, Reason

_LEAVES_LOOKED_AT = 8
_ALLOCATIONS_LOOKED_AT = 200  # in each


class Prospect(NamedTuple):
    note: str
    plan: Plan | None = None


def prospect(partition: Partition, search: EvictionSearch, job: Job) -> Steps[Prospect]:
    """For work that does not fit now."""
    if full_slot(job.app.slots_needed()):
        return Prospect("preemption cannot free an application slot")
    if blocking_budget(job.bill, job.asker(), partition.clock.now):
        return Prospect("preemption cannot lift a budget")
    charges = search.charges_of(job)
    entitlement = next(filter(None, (search.entitlement_of(job, total=total) for total in charges)), None)
    if refusal := _lack_of_grounds(partition, job, entitlement, charges):
        return Prospect(f"it cannot preempt: {refusal}")
    if (plan := (yield from search.find(job))) is None:
        if kept := (yield from _kept_by_its_own_queue(search, job)):
            return Prospect(kept)
        rules = _rules_in_the_way(partition, job, entitlement) if entitlement else []
        note = "it may preempt, but evicting what it is entitled to would not let it start"
        return Prospect(f"{note}: {phrases.joined(rules)}" if rules else note)
    action = "claim room that is reserved or being freed"
    if victims := plan.displaced:
        owners = phrases.some_of(victim.app.id for victim in victims)
        action = f"preempt {phrases.counted(len(victims), 'allocation')} of {owners}"
    wait = (
        0.0
        if job.demand.is_pinned
        else job.since + job.app.queue.settings.preemption_delay - partition.clock.now
    )
    return Prospect(f"it may {action} {f'in {phrases.span(wait)}' if wait > 0 else 'now'}", plan)


def with_prospect(causes: list[Cause], outlook: Prospect) -> list[Cause]:
    """Preemption is one more way out, so it goes with a remedy. Few expect it to lift a limit."""
    about_nodes = (
        at for at, cause in enumerate(causes) if cause.reason in (Reason.NODES, Reason.RESERVATION)
    )
    chosen = next(about_nodes, None if outlook.note.startswith(("it cannot", "preemption cannot")) else 0)
    return [
        replace(cause, remedy=f"{cause.remedy}; {outlook.note}") if at == chosen else cause
        for at, cause in enumerate(causes)
    ]


def _kept_by_its_own_queue(search: EvictionSearch, job: Job) -> Steps[str]:
    for each, total, entitlement in search.grounds_of(job):
        for queue in entitlement.owed[:1]:
            own = Passes(search.own_queue.reserved_in(queue)) - {job.reservation}
            if own and (yield from search.find_on(each, total, entitlement, own)):
                return (
                    f"it fits the guarantee of queue {queue.path}, but that queue's own reservation goes "
                    "first if it has a higher priority, or once it waits for no earlier work of other queues"
                )
    return ""


def _lack_of_grounds(
    partition: Partition, job: Job, entitlement: Entitlement | None, charges: list[Amounts]
) -> str:
    leaf, total = job.app.queue, job.demand.total
    if not (partition.config.preemption_enabled or job.demand.is_pinned):
        return f"preemption is off in partition {partition.name}"
    if not job.demand.standing.may_preempt:
        return "its own preemption policy forbids it"
    if entitlement:
        over = (limit for limit in job.app.limits if limit.kind != "queue" and excess(limit.unused(), total))
        return next((f"it is over the limit of {limit}" for limit in over), "")
    for queue in leaf.path_up[:-1]:
        if queue.settings.preemption_policy == "fence":
            return f"queue {queue.path} is fenced"
        if names := sorted({name for each in charges for name, _ in each if name in queue.guaranteed}):
            usage = phrases.usage(queue.used, queue.guaranteed, names)
            return f"it does not fit in the guarantee of queue {queue.path}, which is at {usage}"
    return f"queue {leaf.path} is guaranteed none of what it needs"


def _rules_in_the_way(partition: Partition, job: Job, entitlement: Entitlement) -> list[str]:
    """What protects the work that has most of what the job wants."""
    capacity, total = partition.ledger.capacity, job.demand.total
    if not total:
        return []
    # The scarcest resource is the one that is fought over.
    name = max(
        total,
        key=lambda item: (partition.queues.root.used.get(item[0], 0) + item[1]) / capacity.get(item[0], 1),
    )[0]
    if node := partition.nodes.get(job.asks[0].shape.required_node):
        samples = [[ask for ask in node.allocations if not ask.foreign]]
    else:
        leaves = [queue for queue in partition.queues.by_path.values() if queue.apps and queue.used.get(name)]
        leaves.sort(key=lambda leaf: leaf.guaranteed.get(name, 0) - leaf.used[name])
        samples = [_sample(leaf) for leaf in leaves[:_LEAVES_LOOKED_AT]]
    victims = Victims(Trial(partition, None), entitlement, Gangs(entitlement), [name])
    rules: dict[str, None] = {}
    for asks in samples:
        users = [ask for ask in asks if not ask.leaving and name in ask.shape.by_name]
        partition.meter.steps += 3 * len(asks)
        for barrier in dict.fromkeys(filter(None, map(entitlement.barrier, users))):
            rules[_sentence(barrier, name)] = None
        if (covered := [ask for ask in users if entitlement.covers(ask)]) and (
            queue := victims.limiting_guarantee(covered)
        ):
            rules[_sentence(Barrier(Rule.GUARANTEE, queue), name)] = None
    return list(filter(None, rules))[:3]


def _sample(leaf: Queue) -> list[Ask]:
    asks = (ask for app in leaf.apps.values() if app.placed for ask in islice(app.allocations(), 20))
    return list(islice(asks, _ALLOCATIONS_LOOKED_AT))


def _sentence(barrier: Barrier, resource: str) -> str:
    queue = barrier.queue
    kept = phrases.amounts(queue.guaranteed, [resource] if resource in queue.guaranteed else None)
    return {
        Rule.OWN_QUEUE: "",
        Rule.DISABLED: f"queue {queue.path} has preemption.policy: disabled",
        Rule.FENCE: f"queue {queue.path} is fenced, and the work that it would evict is outside",
        Rule.NOT_OWED: f"it does not fit in an unused guarantee of queue {queue.path}",
        Rule.GUARANTEE: f"queue {queue.path} keeps its own guarantee of {kept}",
        Rule.PRIORITY: f"work in queue {queue.path} has too high a priority",
        Rule.PRIORITY_FENCE: f"queue {queue.path} has a priority fence above its priority",
        Rule.NEVER: f"work in queue {queue.path} is tied to its node or may never be evicted",
    }[barrier.rule]
