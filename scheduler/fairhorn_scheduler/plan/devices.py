"""What planning adds for work whose devices, and so whose charge, depend on where it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fairhorn_contract.constraints import NodeFilter, Test
from fairhorn_contract.devices import split_model

from ..books.bookings import Burdens
from ..books.partition import Partition
from ..model.ask import Ask
from ..model.demand import Job, choosy_limits
from ..model.limit import Limit
from ..model.node import Node
from ..model.resources import Amounts, Piece, Resources, Room, add, excess
from ..model.shape import Shape
from .budgets import affordable_amounts
from .limits import tightest

WAYS_TRIED = 16  # to give one ask its devices on one node


class Leeway(NamedTuple):
    """How much more than its least charge a job may be charged, for the models and choices that it gets."""

    amounts: Resources
    models: tuple[str, ...] = ()  # if it takes the resource of one of these, it must be of one of them

    def allows(self, booked: Shape) -> bool:
        if self.models:
            met = {split_model(name)[0] for name in self.models if name in booked.by_name}
            if any(split_model(name)[0] in booked.by_name.keys() - met for name in self.models):
                return False
        return booked.booking is None or not excess(self.amounts, booked.booking.extra)

    def after(self, booked: Shape) -> Leeway:
        if booked.booking is None:
            return self
        amounts = self.amounts.copy()
        add(amounts, [item for item in booked.booking.extra if item[0] in amounts], -1)
        return self._replace(amounts=amounts)

    def for_claims(self, shape: Shape, node: Node) -> Resources:
        """The most that a shape's claims may be charged on a node."""
        allowed: Resources = {}
        for name in shape.need.named if shape.need else ():
            least = shape.by_name.get(name, 0)
            caps = [self.amounts[name] + least] if name in self.amounts else []
            if (model := node.models.get(name)) in self.amounts:
                caps.append(self.amounts[model])
            allowed |= {name: min(caps)} if caps else {}
        return allowed

    def narrow(self, partition: Partition, shape: Shape) -> Shape:
        """A plain shape with a filter that leaves out the full models, so that the index steps over them."""
        tests = []
        for name, left in self.amounts.items():
            resource, model = split_model(name)
            if model and left < shape.by_name.get(resource, 0):
                tests.append(Test(partition.config.model_attribute(resource), "notIn", frozenset([model])))
        if not tests:
            return shape
        narrower = NodeFilter((*shape.filter.nodes, (tuple(tests),)), shape.filter.tolerate)
        return partition.shapes.plain(shape.stated, narrower, shape.required_node, shape.need)


def leeway_of(job: Job, headroom: Callable[[Limit], Mapping[str, int]]) -> Leeway | None:
    """Whether the least charge itself fits is a question for the limits, and not for the nodes."""
    demand = job.demand
    if not (job.app.limits or job.app.queue.budgets):
        return None
    limits = choosy_limits(job.app.limits, demand.parts + demand.spares)
    if not (rooms := [*map(headroom, limits), *filter(None, affordable_amounts(job))]):
        return None
    least, room = dict(demand.least()), tightest(rooms)
    return Leeway({name: max(0, amount - least.get(name, 0)) for name, amount in room.items()})


def burdens_of(asks: Iterable[Ask], weigh: Callable[[list[Ask]], Any]) -> Burdens:
    """For each piece that these allocations use, `weigh` of those that do."""
    users: dict[str, list[Ask]] = {}
    for ask in asks:
        for piece, _ in ask.shape.pieces:
            assert isinstance(piece, Piece)
            for name in (piece, *(name for name, _ in piece.opens if type(name) is Piece)):
                users.setdefault(name, []).append(ask)
    return {piece: weigh(some) for piece, some in users.items()}


def lacks(room: Room, amounts: Amounts, burdens: Burdens) -> Iterator[Resources]:
    """The ways to make room for `amounts`, each as amounts to be freed.

    A node lacks one whole GPU: an allocation of one may go, or all the parts of any one device.
    """
    lack = room.lack(amounts)
    yield lack
    own = dict(amounts)
    holding = [piece for piece in burdens if piece not in own and _holds_back(piece, room, lack)]
    holding.sort(key=burdens.__getitem__)
    for first in range(len(holding)):
        after, emptied, left = Room(room), {}, lack
        for piece in holding[first:]:
            if _holds_back(piece, after, left):
                emptied[piece] = -after[piece]
                after.give([(piece, emptied[piece])])
                left = after.lack(amounts)
                yield left | emptied


def _holds_back(piece: str, room: Room, lack: Resources) -> bool:
    return type(piece) is Piece and room.get(piece, 0) < 0 and any(name in lack for name, _ in piece.opens)


def charged_names(node: Node, lack: Iterable[str]) -> list[str]:
    """What is lacking on a node, by the names that guarantees give it."""
    names = [each for name in lack for each in (name.resources if type(name) is Piece else (name,))]
    return names + [node.models[name] for name in names if name in node.models]
