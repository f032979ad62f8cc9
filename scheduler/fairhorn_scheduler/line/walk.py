"""The waiting jobs in the order that they would be served if there were room for all of them."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush, merge
from typing import NamedTuple

from ..model.application import Application
from ..model.ask import age_order
from ..model.contender import Contender, Rank
from ..model.demand import Group, Job, Lane
from ..model.queue import Queue
from ..model.resources import Resources, add
from .line import rank_of


class _Turn(NamedTuple):
    priority: int  # as seen from the level that is being walked
    group: Group
    job: Job


class _Begun(NamedTuple):
    """A contender that is ranked as if the turns that it has had were allocations."""

    rank: Rank[Contender]
    turn: _Turn
    turns: Iterator[_Turn]
    used: Resources


def walk(
    root: Queue,
    lanes: set[Lane],
    enter: Callable[[Contender], bool] = lambda _: True,
    want: Callable[[Group], bool] = lambda _: True,
) -> Iterator[tuple[Group, Job]]:
    """Those in `lanes`. It is lazy: the lanes and tests may narrow, and the line change, as it goes."""

    def enters(contender: Contender) -> bool:
        return not contender.lanes.keys().isdisjoint(lanes) and enter(contender)

    def wants(group: Group) -> bool:
        return group.lane in lanes and want(group)

    for _, group, job in _queue_turns(root, enters, wants):
        if not lanes:
            return
        if wants(group) and job.is_in_line:
            yield group, job


def _queue_turns(
    queue: Queue, enter: Callable[[Contender], bool], want: Callable[[Group], bool]
) -> Iterator[_Turn]:
    unvisited = (rank for rank in queue.order.copy() if enter(rank.owner))
    upcoming = next(unvisited, None)
    begun: list[_Begun] = []
    while True:
        if upcoming is not None and (not begun or upcoming < begun[0].rank):
            contender, upcoming = upcoming.owner, next(unvisited, None)
            is_app = isinstance(contender, Application)
            turns = _app_turns(contender, want) if is_app else _queue_turns(contender, enter, want)
            used = dict(contender.used)
        elif begun:
            rank, turn, turns, used = heappop(begun)
            contender = rank.owner
            yield turn._replace(priority=queue.lift(turn.priority))
            add(used, turn.job.demand.total)
        else:
            return
        if following := next(turns, None):
            rank = rank_of(contender, queue, following.priority, contender.scale.dominant_share(used))
            heappush(begun, _Begun(rank, following, turns, used))


def _app_turns(app: Application, want: Callable[[Group], bool]) -> Iterator[_Turn]:
    return merge(
        *[_group_turns(rank.owner, want) for rank in app.order if want(rank.owner)],
        key=lambda turn: (-turn.priority, *age_order(turn.job.asks[0])),
    )


def _group_turns(group: Group, want: Callable[[Group], bool]) -> Iterator[_Turn]:
    if group.together:
        yield _Turn(group.lane.demand.standing.priority, group, group.next_job())
        return
    for ask in list(group.asks):
        if not want(group):
            return
        yield _Turn(group.lane.demand.standing.priority, group, Job((ask,), group.lane.demand))
