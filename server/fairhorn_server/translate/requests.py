"""Decoding si.v1 requests into batches that are quick to apply."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from grpc import StatusCode

from fairhorn_proto import si_pb2 as si

from .. import limits
from ..errors import Refusal
from .views import Columns, read_allocations, shallow

BATCH_ITEMS = 1000


class Kind(StrEnum):
    """The three streams, by the names of their methods."""

    NODE = "UpdateNode"
    APPLICATION = "UpdateApplication"
    ALLOCATION = "UpdateAllocation"


@dataclass(slots=True)
class NodeBatch:
    nodes: Sequence[si.NodeInfo]


@dataclass(slots=True)
class ApplicationBatch:
    new: Sequence[si.AddApplicationRequest]
    remove: Sequence[si.RemoveApplicationRequest]


@dataclass(slots=True)
class AllocationBatch:
    asks: Columns
    releases: Sequence[si.AllocationRelease]


Batch = NodeBatch | ApplicationBatch | AllocationBatch


class Request(NamedTuple):
    rm_id: str
    size: int  # a barrier has no items
    batches: Iterator[Batch]


def decode(kind: Kind, payload: bytes) -> Request:
    """Raises protobuf's DecodeError, or Refusal."""
    if len(payload) > 2 * limits.REQUEST_ITEMS and _count_items(kind, payload) > limits.REQUEST_ITEMS:
        raise Refusal(StatusCode.RESOURCE_EXHAUSTED, f"a request may have {limits.REQUEST_ITEMS} items")
    if kind is Kind.ALLOCATION:
        rm_id, asks, releases = read_allocations(payload)
        return Request(
            rm_id,
            len(asks.keys) + len(releases),
            (AllocationBatch(asks.cut(a), releases[r]) for a, r in _cuts(asks.keys, releases)),
        )
    if kind is Kind.APPLICATION:
        apps = si.ApplicationRequest.FromString(payload)
        return Request(
            apps.rmID,
            len(apps.new) + len(apps.remove),
            (ApplicationBatch(apps.new[n], apps.remove[r]) for n, r in _cuts(apps.new, apps.remove)),
        )
    nodes = si.NodeRequest.FromString(payload)
    return Request(
        nodes.rmID, len(nodes.nodes), (NodeBatch(nodes.nodes[n]) for n, _ in _cuts(nodes.nodes, ()))
    )


def _cuts(first: Collection[object], second: Collection[object]) -> Iterator[tuple[slice, slice]]:
    """Slices that take all of `first` and then all of `second`, a batch at a time."""
    for start in range(0, len(first) + len(second), BATCH_ITEMS):
        stop = start + BATCH_ITEMS
        yield slice(start, stop), slice(max(0, start - len(first)), max(0, stop - len(first)))


def _count_items(kind: Kind, payload: bytes) -> int:
    if kind is Kind.NODE:
        return len(shallow("NodeRequest").FromString(payload).nodes)
    if kind is Kind.APPLICATION:
        request = shallow("ApplicationRequest").FromString(payload)
        return len(request.new) + len(request.remove)
    request = shallow("AllocationRequest").FromString(payload)
    releases = shallow("AllocationReleasesRequest").FromString(b"".join(request.releases))
    return len(request.allocations) + len(releases.allocationsToRelease)
