"""An ask's place among those in line in its leaf, worked out by groups and not ask by ask."""

from bisect import bisect_left
from typing import Any

from ...line.line import rank_of
from ...model.application import Application
from ...model.ask import Ask, age_order
from ...model.demand import Group
from ...model.resources import Resources, add


def place_in_line(ask: Ask) -> int:
    """From 1, as if there were room for everything; 0 if it is not in line. A gang's members share one."""
    app, own = ask.app, ask.group
    if own is None:
        return 0
    priority = own.lane.demand.standing.priority
    age = age_order(own.asks[0] if own.together else ask)
    ahead, used = 0, dict(app.used)
    for rank in app.order:
        group: Group = rank.owner
        if rank >= [-priority, *age]:
            break
        jobs = 1 if group.together else len(group.asks)
        if rank[0] == -priority and not group.together:
            jobs = bisect_left(group.asks, age, key=age_order)
        ahead += len(group.asks) if group.together else jobs
        add(used, group.lane.demand.total, jobs)
    turn = _rank(app, priority, used)
    for rank in app.queue.order:
        if rank > turn:
            break
        if isinstance(other := rank.owner, Application) and other is not app:
            ahead += _asks_before(other, turn)
    return ahead + 1


def _rank(app: Application, priority: int, used: Resources) -> list[Any]:
    return rank_of(app, app.queue, priority, app.scale.dominant_share(used))


def _asks_before(app: Application, turn: list[Any]) -> int:
    """Takes the application's groups one after another, though those of one priority may alternate."""
    if app.queue.settings.sort_policy == "fifo":
        ranks = ((rank_of(app, app.queue, -rank[0], 0.0), rank.owner) for rank in app.order)
        return sum(len(group.asks) for rank, group in ranks if rank < turn)
    ahead, used = 0, dict(app.used)
    for group in [rank.owner for rank in app.order]:
        jobs = 1 if group.together else len(group.asks)
        taken = _jobs_before(group, jobs, used, turn)
        ahead += taken * (len(group.asks) if group.together else 1)
        if taken < jobs:
            break
        add(used, group.lane.demand.total, jobs)
    return ahead


def _jobs_before(group: Group, jobs: int, used: Resources, turn: list[Any]) -> int:
    demand = group.lane.demand

    def rank_after(count: int) -> list[Any]:
        then = dict(used)
        add(then, demand.total, count)
        return _rank(group.app, demand.standing.priority, then)

    return bisect_left(range(jobs), turn, key=rank_after)
