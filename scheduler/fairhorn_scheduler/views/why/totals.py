"""Why the nodes have no room for the total that an application declares."""

from ...model.demand import Job
from ...model.resources import shortfall
from ...model.shape import Shape
from . import phrases
from .answers import Cause, Reason
from .survey import Survey

WHOLE_APPLICATION = "its whole application (minResources)"


def why_never_total(survey: Survey, total: Shape) -> str:
    capacity = survey.sift(total).passing.capacity.total
    if survey.partition.unlimited_node or not (lack := shortfall(capacity, total.amounts)):
        return ""
    needed, there = phrases.amounts(dict(total.amounts), lack), phrases.amounts(capacity, lack)
    return f"{WHOLE_APPLICATION} needs {needed}, and the nodes have {there} in all"


def crowded_out_total(survey: Survey, total: Shape) -> tuple[Reason, str]:
    if lack := shortfall(survey.sift(total).passing.free.total, total.amounts):
        needed = phrases.amounts(dict(total.amounts), lack)
        return Reason.NODES, f"{WHOLE_APPLICATION} needs {needed}, and the nodes have less than that free"
    return Reason.RESERVATION, f"the room that {WHOLE_APPLICATION} needs is reserved for other work"


def total_cause(survey: Survey, job: Job) -> Cause:
    total = job.asks[0].shape
    pool = survey.sift(total).passing
    if never := why_never_total(survey, total):
        lack = shortfall(pool.capacity.total, total.amounts)
        return Cause(
            Reason.NODES, never, f"ask for less, or add nodes with {phrases.amounts(lack)}", shortfall=lack
        )
    if lack := shortfall(pool.free.total, total.amounts):
        needed, free = phrases.amounts(dict(total.amounts), lack), phrases.amounts(pool.free.total, lack)
        message = f"{WHOLE_APPLICATION} needs {needed}, and the nodes have {free} free"
        return Cause(Reason.NODES, message, f"free or add room for {phrases.amounts(lack)}", shortfall=lack)
    holders = [held for node in pool.held for held in node.holds if held is not job.reservation]
    names = phrases.some_of(sorted({held.app.id for held in holders})) or "other work"
    message = f"some of the room that {WHOLE_APPLICATION} needs is reserved for {names}"
    lack = shortfall(pool.unheld_but_by(job.reservation).total, total.amounts)
    return Cause(Reason.RESERVATION, message, f"wait for {names} to end, or add nodes", shortfall=lack)
