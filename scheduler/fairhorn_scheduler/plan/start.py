"""Whether a job can start now, and where."""

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.demand import Job, Refusal
from ..model.reservation import Asker, Reservation, Tier
from ..model.steps import Steps, finish, within
from .budgets import blocking_budget
from .devices import leeway_of
from .free_now import FreeNow
from .limits import blocking_limit, full_slot, headroom, tightest
from .packer import Plan, replay
from .preferring import Preferring, has_preferences
from .search import pack
from .trial import Trial

_STEPS_FOR_PREFERENCES = 2_000_000


def find_start(partition: Partition, job: Job, asker: Asker | None = None) -> Steps[Plan | Refusal]:
    """A plan holds at the moment that it is returned, whatever commands ran meanwhile."""
    asker, app = asker or job.asker(), job.app
    while True:
        partition.meter.steps += 20
        version, now = partition.version, partition.clock.now
        if app.is_held:
            return Refusal()
        if budget := blocking_budget(job.bill, asker, now):
            return Refusal(budget)
        if limit := full_slot(app.slots_needed()) or blocking_limit(
            app.limits, job.demand.least(), asker, now
        ):
            return Refusal(limit)
        outcome = yield from find_nodes(partition, job, asker)
        if isinstance(outcome, Plan) and (budget := blocking_budget(job.bill, asker, partition.clock.now)):
            return Refusal(budget)  # time has passed
        if isinstance(outcome, Refusal) or partition.version == version or _holds(partition, outcome, asker):
            return outcome
        if not all(ask.is_waiting for ask, _, _ in outcome.assignments):
            return Refusal()


def find_nodes(
    partition: Partition, job: Job, asker: Asker | None, *, any_charge: bool = False
) -> Steps[Plan | Refusal]:
    """With no asker, as if nothing were reserved. With `any_charge`, no limit rules out a model or device."""
    trial, own = Trial(partition, asker), job.reservation
    if asker and not any_charge:
        trial.leeway = leeway_of(job, lambda limit: headroom(limit, asker, trial.now))
    chooser = FreeNow(trial, alone=not job.demand.is_gang)
    limits = job.app.limits if job.spares and asker else ()
    if (
        asker
        and own
        and own.assignments
        and own.is_intact
        and (job.demand.is_gang or own.tier is Tier.NOMINATION)
    ):
        if awaited_victims(own):
            return Refusal()
        plan = yield from replay(trial, own.assignments, chooser)
        if plan and not blocking_limit(limits, own.total, asker, trial.now):
            return plan
        if own.tier is Tier.NOMINATION and own.displaced:
            return Refusal()  # others were evicted for this room, so it starts nowhere else
    ceiling = tightest(headroom(limit, asker, trial.now) for limit in limits) if asker else None
    outcome = yield from pack(trial, job, chooser, ceiling)
    asks = (*job.asks, *job.spares)
    if isinstance(outcome, Refusal) or not any(has_preferences(partition, ask) for ask in asks):
        return outcome
    # A second search, so that a preference can never make a job wait.
    search = pack(trial, job, Preferring(trial, asks), ceiling)
    preferred = yield from within(partition.meter, _STEPS_FOR_PREFERENCES, search)
    return preferred if isinstance(preferred, Plan) else outcome


def awaited_victims(reservation: Reservation) -> list[Ask]:
    """Those of a nomination's victims that are still on its nodes."""
    victims = reservation.displaced if reservation.tier is Tier.NOMINATION else ()
    return [ask for ask in victims if ask.node in reservation.nodes and not ask.overdue]


def _holds(partition: Partition, plan: Plan, asker: Asker) -> bool:
    app, trial = plan.assignments[0].ask.app, Trial(partition, asker)
    return (
        all(ask.is_waiting for ask, _, _ in plan.assignments)
        and not app.is_held
        and not (full_slot(app.slots_needed()) or blocking_limit(app.limits, plan.total, asker, trial.now))
        and finish(replay(trial, plan.assignments, FreeNow(trial))) is not None
    )
