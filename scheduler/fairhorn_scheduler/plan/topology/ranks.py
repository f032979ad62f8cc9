"""Collectives mostly talk between neighbouring ranks, so those get neighbouring nodes."""

from ...books.domains import name_order
from ...model.steps import Meter, Steps
from ...model.topology import keys_of, path_of
from ..packer import Plan


def in_rank_order(plan: Plan, meter: Meter) -> Steps[Plan]:
    """Members that are alike and in one part swap nodes, which changes nothing else about a plan."""
    assignments = list(plan.assignments)
    alike: dict[object, list[tuple[object, int]]] = {}
    for at, (ask, node, _) in enumerate(plan.assignments):
        if parts := ask.terms.topology:
            meter.steps += 8
            place = [name_order(name) for name in (*path_of(node, parts[-1].levels), node.id)]
            alike.setdefault((ask.shape, keys_of(parts)[-1]), []).append((place, at))
            yield
    for places in alike.values():
        asks = sorted((plan.assignments[at].ask for _, at in places), key=lambda ask: ask.identity.rank)
        for ask, (_, at) in zip(asks, sorted(places), strict=True):
            assignments[at] = assignments[at]._replace(ask=ask)
    return plan._replace(assignments=tuple(assignments))
