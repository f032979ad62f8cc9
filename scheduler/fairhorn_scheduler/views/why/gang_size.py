"""Whether a gang is too large for its nodes even when they are empty. It counts, and does not try to pack."""

from collections import Counter

from ...model.demand import Demand
from ...model.resources import Resources, add, covers
from ...model.shape import Shape
from . import devices
from .survey import Pool, Survey

TOO_LARGE = "the suitable nodes could not hold its whole gang even if they were empty"
_MOST_COMPARED = 32  # of its shapes, and of their pools


def is_too_large(survey: Survey, demand: Demand) -> bool:
    """If so, whichever members it starts with."""
    if survey.partition.unlimited_node:
        return False
    members = Counter[Shape]()
    for shape, count in demand.parts + demand.spares:
        members[shape] += count
    spares = sum(count for _, count in demand.spares)
    pools = {shape: survey.sift(shape).passing for shape in members}
    distinct = list(dict.fromkeys(pools.values()))
    within = {
        pool: {each for each in distinct if each is pool or each.nodes <= pool.nodes}
        for pool in (*distinct[:_MOST_COMPARED], survey.together(distinct))
    }
    for pool, inner in () if spares else within.items():
        needed: Resources = {}
        for shape, count in members.items():
            add(needed, shape.amounts if pools[shape] in inner else (), count)
        if not covers(pool.capacity.total, tuple(needed.items())):
            return True
    for place, (shape, count) in enumerate(members.most_common()):
        if place < _MOST_COMPARED:
            rivals: set[Pool] = within.get(pools[shape], {pools[shape]})
            count = sum(
                n for each, n in members.items() if pools[each] in rivals and _takes_a_place(each, shape)
            )
        if count > spares and not _could_hold(survey, shape, count - spares):
            return True
    return False


def _takes_a_place(member: Shape, of: Shape) -> bool:
    return of.need in (None, member.need) and covers(dict(member.amounts), of.amounts)


def _could_hold(survey: Survey, shape: Shape, count: int) -> bool:
    pool, need = survey.equipped(shape), shape.need
    if need and all(claim.requests for claim in need.claims):
        return devices.places_for(survey.partition.bookings, shape, pool.empty_kinds, count) >= count
    return pool.capacity.holds(shape.amounts, count)
