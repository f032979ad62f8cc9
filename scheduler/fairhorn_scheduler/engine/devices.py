"""Allocations keep their devices through reports, resizes and changes of their node."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..books.partition import Partition
from ..model.ask import Ask
from ..model.devices import Given, payer_piece
from ..model.node import Node
from ..model.shape import Shape
from ..model.terms import Terms

if TYPE_CHECKING:
    from .commit import Committer


def given_to(ask: Ask) -> Given:
    return ask.shape.booking.given if ask.shape.booking else Given()


def as_reported(ask: Ask, sent: Terms, node: Node) -> Given:
    """What a report leaves out stays as it is, on the same node."""
    known = given_to(ask) if ask.node is node else Given()
    device, grants = sent.given
    return Given(known.device if device is None else device, known.grants if grants is None else grants)


def restored(partition: Partition, ask: Ask, node: Node, given: Given) -> Shape:
    """The booked shape of an allocation that is about to be charged, with no check."""
    shape, bookings = ask.terms.shape, partition.bookings
    if not (shape.need and shape.need.portion) or node.unlimited:
        given = given._replace(device=None)
    elif given.device is None:
        given = given._replace(device=bookings.device_for(shape.need.portion, node))
    claims = [grant.shared for grant in given.grants or () if grant.shared and not ask.foreign]
    return bookings.restore(
        shape, node, given, frozenset(c for c in claims if payer_piece(c) not in node.free)
    )


def pass_on_charges(commit: Committer, node: Node, claims: Iterable[str]) -> None:
    """Where the holder that was charged for a shared claim has gone, the next one is."""
    for claim in claims:
        if payer_piece(claim) not in node.free:
            holders = (ask for ask in node.allocations if ask.shape.booking and not ask.foreign)
            if heir := next(
                (a for a in holders if a.shape.booking and claim in a.shape.booking.shared), None
            ):
                commit.rebook(heir, node, heir.terms, heir.app.asks)


def follow_equipment(commit: Committer, node: Node) -> None:
    """Book a node's allocations again, after a change of its inventory or its models."""
    for ask in list(node.allocations):
        if ask.shape.booking or any(name in node.models for name, _ in ask.shape.charge):
            commit.rebook(ask, node, ask.terms, commit.partition.foreign if ask.foreign else ask.app.asks)
