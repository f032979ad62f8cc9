"""The cases in which waiting for a release is no remedy: the work in the way lasts, or waits itself."""

from __future__ import annotations

from ...books.partition import Partition
from ...model.demand import Job
from ...model.resources import Room, excess
from ...model.steps import Steps
from ...plan.chooser import Rankings
from ...plan.patience import EndlessPatience, Patience
from ...plan.soonest import Soonest
from . import phrases
from .answers import Cause, Reason


def lasting_work(partition: Partition, job: Job) -> Steps[str]:
    """Names the work that a job has given up waiting out, if that leaves it with nothing to reserve."""
    if job.app.pauses_reserving and not job.reservation:
        return (
            "its application reserves nothing for now, since guarantees or higher priorities "
            "kept taking what it had reserved"
        )
    if job.reservation or not partition.ledger.doubtful:
        return ""
    rankings, queue = Rankings(partition.meter), job.app.queue
    if (yield from Soonest(partition, job, rankings).plan()):
        return ""
    plan = yield from Soonest(partition, job, rankings, EndlessPatience(partition, queue, job.since)).plan()
    if plan is None:
        return ""
    patience, wanted = Patience(partition, queue, job.since), dict(plan.total)
    in_the_way = [
        ask
        for limit in job.app.limits
        if excess(patience.eventual_headroom(limit), plan.total)
        for ask in patience.lasting_under(limit)
    ]
    if not in_the_way:
        nodes = dict.fromkeys(node for _, node, _ in plan.assignments)
        in_the_way = [*plan.displaced, *(ask for node in nodes for ask in node.allocations)]
    displaced, lasting = set(plan.displaced), []
    for ask in in_the_way:
        partition.meter.steps += 4
        yield
        if not (ask.foreign or ask.shape.required_node or patience.waits_for(ask)) and (
            ask in displaced or any(name in wanted for name, _ in ask.shape.charge)
        ):
            lasting.append(phrases.with_application(ask))
    names = phrases.some_of(lasting) if lasting else ""
    return names and f"it holds no room while it waits for work that is not expected to end: {names}"


def only_drivers_run(partition: Partition, job: Job) -> str:
    """A remedy, if a limit or the cluster is filled by drivers that each wait for more asks."""
    app, total = job.app, job.demand.least()
    if not app.drivers():
        return ""
    waiting = [each for each in partition.apps.values() if each.placed and (each.order or each.on_hold)]
    partition.meter.steps += len(partition.apps) // 4 + len(waiting) * (1 + len(app.limits))
    for limit in (*app.limits, *(() if partition.unlimited_node else (None,))):
        room = Room(limit.max if limit else partition.ledger.capacity)
        stuck = [each for each in waiting if limit is None or limit in each.limits]
        for driver in (driver for each in stuck for driver in each.drivers()):
            room.take(item for item in driver.shape.charge if item[0] in room)
        if len(stuck) > 1 and excess(room, total):
            return (
                f"{limit or 'the cluster'} is filled by the first allocations of "
                f"{phrases.some_of(each.id for each in stuck)}, which all wait for more, so none may ever "
                "end: stop one of them, and then run such jobs as gangs or set maxapplications"
            )
    return ""


def behind_its_own_driver(job: Job) -> str:
    """Names a driver beside which the job could never run under some limit."""
    for limit in job.app.limits if job.app.originators else ():
        room = Room(limit.max)
        for driver in job.app.drivers():
            room.take(item for item in driver.shape.charge if item[0] in room)
        if excess(room, job.demand.least()):
            return (
                f"it cannot run beside {phrases.some_of(driver.name for driver in job.app.drivers())} there, "
                "so if that is its driver, waiting will not help"
            )
    return ""


def held_in_the_way(partition: Partition, cause: Cause, job: Job) -> str:
    """Names held work that is partly placed under the limit that a cause is about: it may never end."""
    limits = [each for each in job.app.accounts if each.queue.path == cause.subject]
    partition.meter.steps += len(partition.apps) // 4
    held = [
        app.id
        for app in partition.apps.values()
        if app.on_hold
        and (app.has_slot if cause.reason is Reason.APPLICATION_LIMIT else app.placed)
        and any(limit in app.accounts for limit in limits)
    ]
    return f"{phrases.some_of(held)} may not end until an operator lets the rest of it start" if held else ""
