"""Whether work passes its limits, given what is held there for others."""

from collections.abc import Iterable, Mapping

from ..model.limit import Limit
from ..model.reservation import Asker
from ..model.resources import Amounts, Resources, add, excess


def headroom(limit: Limit, asker: Asker, now: float) -> Resources:
    """What is unused under a limit, less what is held there against this asker."""
    room = limit.unused()
    for reservation in limit.holds:
        if not reservation.yields_to(asker, now):
            add(room, [(name, amount) for name, amount in reservation.total if name in room], -1)
    return room


def passes(limit: Limit, total: Amounts, asker: Asker, now: float) -> bool:
    if limit.has_room(total):
        return True
    if not limit.holds or excess(unused := limit.unused(), total):
        return False
    own = asker.reservation
    if own in limit.holds and own and own.total == total and not excess(unused, limit.held.items()):
        return True  # there is enough for every holder
    return not excess(headroom(limit, asker, now), total)


def blocking_limit(limits: Iterable[Limit], total: Amounts, asker: Asker, now: float) -> Limit | None:
    return next((limit for limit in limits if not passes(limit, total, asker, now)), None)


def full_slot(limits: Iterable[Limit]) -> Limit | None:
    return next((limit for limit in limits if not limit.has_slot()), None)


def tightest(headrooms: Iterable[Mapping[str, int]]) -> Resources:
    least: Resources = {}
    for room in headrooms:
        for name, amount in room.items():
            least[name] = min(amount, least.get(name, amount))
    return least
