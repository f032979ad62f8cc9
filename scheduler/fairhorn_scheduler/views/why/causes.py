"""Everything that keeps one ask, or one gang, from starting: by how much, and what would lift it."""

from dataclasses import replace

from ...books.partition import Partition
from ...model.application import Application
from ...model.ask import Ask
from ...model.demand import Job, Refusal
from ...model.gang import Gang
from ...model.limit import Limit
from ...model.reservation import Asker
from ...model.resources import Amounts, excess, shortfall, total_of
from ...model.steps import Steps, finish
from ...plan.budgets import too_small_budget
from ...plan.limits import headroom
from ...plan.obstacles import awaited_releases
from ...plan.packer import Plan
from ...plan.start import find_nodes
from . import phrases
from .answers import Cause, Reason
from .budgets import budget_causes
from .devices import WHERE_THERE_IS_ROOM, barred_by_a_limit, has_another_way
from .node_causes import held_part, node_causes, release_cause, reservation_cause
from .scarcity import why_never_any
from .standstill import behind_its_own_driver, held_in_the_way, lasting_work, only_drivers_run
from .survey import Survey
from .topology import find_squeeze, requires_a_domain
from .totals import WHOLE_APPLICATION
from .work import GangWaits

_NOT_ENOUGH = "that alone would not start it"
_LIMITS = (Reason.QUEUE_LIMIT, Reason.USER_LIMIT, Reason.APPLICATION_LIMIT)


def causes_of(survey: Survey, job: Job, outcome: Plan | Refusal | None = None) -> Steps[list[Cause]]:
    """Empty if nothing is in the job's way. `outcome` is that of `find_nodes`, if the caller has it."""
    partition, app = survey.partition, job.app
    if awaited := awaited_releases(partition, job.reservation):
        return [release_cause(awaited)]
    who = WHOLE_APPLICATION if job.demand.is_divisible else "this" if len(job.asks) == 1 else "this gang"
    causes = budget_causes(job.bill, job.asker(), who, partition.clock.now)
    causes += [_slot_cause(limit) for limit in app.slots_needed() if not limit.has_slot()]
    for limit in app.limits:
        causes += _limit_causes(partition, limit, job.demand.least(), job.asker(), who)
    outcome = outcome or (yield from find_nodes(partition, job, job.asker()))
    if isinstance(outcome, Refusal):
        if not causes and (barred := (yield from barred_by_a_limit(partition, job))):
            causes += budget_causes(barred.bill, job.asker(), who, partition.clock.now)
            who = WHERE_THERE_IS_ROOM.format(who=who)
            causes += _limit_causes(partition, barred.limit, barred.total, job.asker(), who)
            if causes and not barred.bill and has_another_way(partition, job):
                remedy = f"wait for devices of another model or kind to come free, or {causes[0].remedy}"
                causes[0] = replace(causes[0], remedy=remedy)
        else:
            causes += yield from node_causes(survey, job, outcome)
    if causes and causes[0].reason is not Reason.BUDGET and not is_hopeless(survey, job):
        if lasting := (yield from lasting_work(partition, job)):
            causes[0] = replace(causes[0], message=f"{causes[0].message}; {lasting}")
        if remedy := only_drivers_run(partition, job):
            causes[0] = replace(causes[0], remedy=remedy)
        elif causes[0].reason in _LIMITS and (
            catch := behind_its_own_driver(job) or held_in_the_way(partition, causes[0], job)
        ):
            causes[0] = replace(causes[0], remedy=f"{causes[0].remedy}; {catch}")
    if len(causes) > 1 and len(job.asks) > 1 and (never := why_never_any(survey, job.demand)):
        # A limit stays the first cause, since that is what keeps autoscalers from adding nodes in vain.
        if not causes[0].message.startswith(never):
            causes[0] = replace(causes[0], message=f"{causes[0].message}; besides, {never}")
        causes = [
            each if each.reason is Reason.NODES else replace(each, remedy=f"{each.remedy}; {_NOT_ENOUGH}")
            for each in causes
        ]
    # One release may be awaited at several limits and on a node.
    return list({cause.message: cause for cause in causes}.values())


def is_hopeless(survey: Survey, job: Job) -> bool:
    """Whether it is plain that no release would let the job start."""
    is_too_large = any(excess(limit.max, job.demand.least()) for limit in job.app.limits)
    if is_too_large or too_small_budget(job.bill) or why_never_any(survey, job.demand):
        return True
    if job.spares or not requires_a_domain(survey.partition, job):
        return False
    squeeze = finish(find_squeeze(survey.partition, job))
    return squeeze is not None and squeeze.is_hopeless


def gang_causes(survey: Survey, ask: Ask, gang: Gang) -> Steps[list[Cause]]:
    """For an ask that its gang keeps out of the line."""
    app, waits = ask.app, GangWaits(ask.app, gang)
    wait = waits.of(ask)
    if app.placeholders and ask in app.placeholders.replacing:
        return [release_cause([app.placeholders.replacing[ask]])]
    if wait.reason is Reason.IN_LINE:
        return (yield from causes_of(survey, Job.of([ask])))
    if wait.incomplete:
        first = missing_members(app, gang, waits.starters)
    else:
        first = Cause(Reason.GANG, wait.message, "it follows once they are placed", app.id)
    awaited = waits.starters or [each for each in app.waiting_asks() if each.terms.spec.placeholder][:1]
    if not awaited:
        return [first]
    job = app.gang_in_line.next_job() if app.gang_in_line else Job.of(awaited, awaited[0].reservation)
    return [first, *(yield from causes_of(survey, job))]


def missing_members(app: Application, gang: Gang, joining: list[Ask]) -> Cause:
    if not gang.uses_placeholders:
        present = len(gang.members) + len(joining)
        message = f"its gang has {present} of {phrases.counted(gang.size, 'member')}"
        return Cause(Reason.GANG, message, f"submit the other {gang.size - present}", app.id)
    there = total_of(ask.shape.stated for ask in (*gang.members, *joining))
    lack = shortfall(there, gang.total)
    message = (
        f"its gang's placeholders add up to {phrases.amounts(there, lack)} "
        f"of the {phrases.amounts(dict(gang.total), lack)} that it declared"
    )
    return Cause(Reason.GANG, message, f"submit placeholders for {phrases.amounts(lack)} more", app.id, lack)


def _slot_cause(limit: Limit) -> Cause:
    over = limit.running_apps + 1 - limit.max_apps
    return Cause(
        Reason.APPLICATION_LIMIT,
        f"{limit} runs {limit.running_apps} of {phrases.counted(limit.max_apps, 'application')}",
        f"raise its maxapplications to {limit.running_apps + 1}, "
        f"or wait for {phrases.counted(over, 'application')} to end",
        limit.queue.path,
    )


def _limit_causes(partition: Partition, limit: Limit, total: Amounts, asker: Asker, who: str) -> list[Cause]:
    now, needed = partition.clock.now, dict(total)
    causes = []
    over = excess(limit.unused(), total)
    if over:
        enough = phrases.amounts({name: limit.max[name] + amount for name, amount in over.items()})
        remedy = f"raise its {'maximum' if limit.kind == 'queue' else 'limit'} to {enough}, or "
        if too_large := excess(limit.max, total):
            message = (
                f"{who} needs {phrases.amounts(needed, too_large)}, which is more than the "
                f"{phrases.amounts(limit.max, too_large)} that {limit} may use in all"
            )
            remedy += "ask for less"
        else:
            message = (
                f"{limit} is at {phrases.usage(limit.used, limit.max, over)} "
                f"and {who} needs {phrases.amounts(needed, over)}"
            )
            remedy += f"wait for {phrases.amounts(over)} to be released there"
        causes.append(Cause(phrases.limit_reason(limit), message, remedy, limit.queue.path, over))
        if not shortfall(limit.leaving, over.items()):
            causes.append(
                release_cause(
                    [ask for ask in partition.ledger.leaving if not ask.foreign and limit in ask.app.accounts]
                )
            )
    room = headroom(limit, asker, now)
    lack = excess(room, total)
    if lack != over:
        holders = [
            held
            for held in limit.holds
            if not held.yields_to(asker, now) and any(name in lack for name, _ in held.total)
        ]
        more = held_part({name: needed[name] for name in lack}, limit.unused(), room)
        cause = reservation_cause(partition, asker, holders, f"under the limit of {limit}", more)
        # More nodes would not help, so this is the limit's doing.
        remedy = f"{cause.remedy}; or raise the limit by {phrases.amounts(lack)}"
        causes.append(
            Cause(phrases.limit_reason(limit), cause.message, remedy, limit.queue.path, shortfall=lack)
        )
    return causes
