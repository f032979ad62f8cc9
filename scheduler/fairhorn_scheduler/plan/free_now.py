"""The chooser for placing: room that is free now, in the partition's node order."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain
from math import inf
from typing import NamedTuple

from ..books.gpu_packing import STRANDING, is_spared
from ..books.node_index import load_of
from ..books.partition import Partition
from ..model.node import Node
from ..model.reservation import Asker, Tier
from ..model.resources import Room, covers
from ..model.shape import Shape
from ..model.steps import Steps
from .chooser import Offer, Ranked
from .trial import Trial


class Whose(IntEnum):
    OWN = 0  # held for the asker
    NOBODYS = 1
    BORROWED = 2


class Load(NamedTuple):
    whose: Whose
    load: float


def may_borrow(partition: Partition, asker: Asker | None) -> bool:
    """False when no hold on a node can yield to the asker by right, which saves looking at each."""
    standings = partition.ledger.holding_standings
    if not standings:
        return False
    if asker is None or asker.tier > Tier.ORDINARY or asker.standing.span < inf:
        return True
    if asker.reservation and not asker.reservation.nodes:
        return True
    return any(asker.standing.outranks(other) for other in standings)


class FreeNow:
    def __init__(self, trial: Trial, *, alone: bool = False) -> None:
        """`alone` says that only one ask will be added, so the index can judge its peer rules."""
        asker = trial.asker
        own = [asker.reservation] if asker and asker.reservation else []
        if asker and asker.app and asker.app.gang:
            own += [held for held in asker.app.reservations if held.awaits_asks]
        self._own = {node: None for held in own for node in held.nodes}
        passed = [held.nodes for held in asker.passes if held.nodes] if asker else []
        self._passed = passed[0] if len(passed) == 1 else dict.fromkeys(chain.from_iterable(passed))
        self._may_borrow = may_borrow(trial.partition, asker)
        self._index_judges = alone and not (self._own or self._passed or self._may_borrow)

    def ranking(self, trial: Trial, shape: Shape) -> Steps[Iterable[Ranked]]:
        yield
        return self._ranked(trial, shape)

    def most_room(self, trial: Trial, node: Node) -> Room:
        return trial.room(node)

    def offer(self, trial: Trial, shape: Shape, node: Node) -> Offer | None:
        if not ((booked := trial.book(shape, node, trial.room(node))) and trial.admits(node, shape)):
            return None
        whose = Whose.OWN if node in self._own else Whose.NOBODYS
        if node.holds and whose is Whose.NOBODYS:
            unheld = Room(node.room)
            unheld.take(trial.added.get(node, {}).items())
            spare = trial.book(shape, node, unheld)
            booked, whose = (spare, whose) if spare else (booked, Whose.BORROWED)
        free = trial.free(node) if node in trial.added else node.free
        load = node.rank[0] if free is node.free else load_of(node, free)
        if trial.partition.index.packs_gpus and is_spared(node, free, booked):
            load += STRANDING
        return Offer(Load(whose, load), node, booked=booked)

    def own_nodes(self, trial: Trial, shape: Shape) -> list[Ranked]:
        return _in_order(trial, shape, self._own, Whose.OWN)

    def borrowed_nodes(self, trial: Trial, shape: Shape) -> Iterable[Ranked]:
        """When a gang holds much of the cluster, its nodes are not sorted again for each ask that passes."""
        partition = trial.partition
        held = partition.ledger.held_nodes if self._may_borrow else self._passed
        if 8 * len(held) < len(partition.nodes) or not held:
            return _in_order(trial, shape, held, Whose.BORROWED)
        nodes = (node for node in partition.index.in_order() if node in held and _has_free(node, shape))
        return (Ranked(Load(Whose.BORROWED, node.rank[0]), node.id, node) for node in nodes)

    def total(self, costs: Sequence[Load]) -> Load:
        return max(costs)

    def beyond_unheld(self, trial: Trial) -> list[list[Node]]:
        """The nodes that may offer more than their unheld room: without borrowing and, if it may, with."""
        own = [*self._own, *trial.touched()]
        held = trial.partition.ledger.held_nodes if self._may_borrow else self._passed
        return [own, [*own, *held]] if held else [own]

    def _ranked(self, trial: Trial, shape: Shape) -> Iterator[Ranked]:
        partition = trial.partition
        yield from self.own_nodes(trial, shape)
        index, sought = partition.index, trial.leeway.narrow(partition, shape) if trial.leeway else shape
        for sparing in (True, False) if index.packs_gpus else (False,):
            if self._index_judges and not (shape.need or trial.leeway):
                unheld: Iterable[Node] = filter(None, [index.first_fit(shape, sparing)])
            else:
                unheld = index.with_room(sought, sparing=sparing)
            later = STRANDING if index.packs_gpus and not sparing else 0.0
            for node in unheld:
                yield Ranked(Load(Whose.NOBODYS, node.rank[0] + later), node.id, node)
        yield from self.borrowed_nodes(trial, shape)


def _has_free(node: Node, shape: Shape) -> bool:
    return covers(node.free, shape.amounts) and node.suits(shape)


def _in_order(trial: Trial, shape: Shape, nodes: Iterable[Node], whose: Whose) -> list[Ranked]:
    nodes = list(nodes)
    trial.meter.steps += len(nodes) // 2
    fitting = [node for node in nodes if _has_free(node, shape)]
    return sorted([Ranked(Load(whose, node.rank[0]), node.id, node) for node in fitting])
