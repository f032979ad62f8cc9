"""Encoding answers and decisions as si.v1 responses."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from fairhorn_contract.bounds import MAX_NAME_CHARACTERS
from fairhorn_contract.overrides import ANNOUNCEMENT
from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler import (
    ApplicationView,
    AppState,
    Decision,
    Devices,
    Override,
    Placed,
    Released,
    StateChanged,
    Termination,
)

from ..limits import RESPONSE_BYTES
from .commands import Outcome
from .requests import Kind
from .specs import EchoedSpec, serialize_echo
from .values import INT64_MAX, shorten


class Section(IntEnum):
    """The lists of a response, in the order in which a client reads them."""

    ANSWERS = 0
    UPDATES = 1
    NEW = 2
    RELEASED = 3
    REJECTED_ALLOCATIONS = 4


class Part(NamedTuple):
    """A serialized response. Parts of one kind may be joined into one, as long as `section` never falls."""

    kind: Kind
    section: Section
    data: bytes


def encode_outcome(kind: Kind, outcome: Outcome) -> Iterator[Part]:
    accepted, rejected = outcome.accepted, outcome.rejected
    responses: list[Any]
    if kind is Kind.ALLOCATION:
        responses = [
            si.AllocationResponse(
                rejectedAllocations=[
                    si.RejectedAllocation(allocationKey=r.id, applicationID=r.application_id, reason=r.reason)
                ]
            )
            for r in rejected
        ]
    elif kind is Kind.APPLICATION:
        responses = [
            *(si.ApplicationResponse(accepted=[si.AcceptedApplication(applicationID=a)]) for a in accepted),
            *(
                si.ApplicationResponse(rejected=[si.RejectedApplication(applicationID=r.id, reason=r.reason)])
                for r in rejected
            ),
        ]
    else:
        responses = [
            *(si.NodeResponse(accepted=[si.AcceptedNode(nodeID=node)]) for node in accepted),
            *(si.NodeResponse(rejected=[si.RejectedNode(nodeID=r.id, reason=r.reason)]) for r in rejected),
        ]
    section = Section.REJECTED_ALLOCATIONS if kind is Kind.ALLOCATION else Section.ANSWERS
    return _parts(kind, section, [response.SerializeToString() for response in responses])


def encode_decisions(rm_id: str, decisions: Sequence[Decision]) -> Iterator[Part]:
    """Each stream gets its decisions in the order in which they were made."""
    changes: list[Any] = []
    allocations: list[tuple[type, list[Any]]] = []
    for which, run in groupby(decisions, type):
        if which is not StateChanged and not (allocations and allocations[-1][0] is which):
            allocations.append((which, []))
        (changes if which is StateChanged else allocations[-1][1]).extend(run)
    for which, some in allocations:
        if which is Placed:
            yield from _parts(Kind.ALLOCATION, Section.NEW, _in_field(1, _placements(some)))
        else:
            releases = [_release(rm_id, each) for each in some]
            yield from _parts(Kind.ALLOCATION, Section.RELEASED, _in_field(2, releases))
    yield from _updates(changes)


def encode_override(app: ApplicationView, override: Override, now: float) -> Iterator[Part]:
    """si.v1 has no message for it, so it rides on an update that repeats the application's state."""
    change = StateChanged(app.partition, app.id, app.state, now, ANNOUNCEMENT + override.encode())
    return _updates([change])


def _parts(kind: Kind, section: Section, items: list[bytes]) -> Iterator[Part]:
    if len(items) > 1 and sum(map(len, items)) > RESPONSE_BYTES:
        half = len(items) // 2
        yield from _parts(kind, section, items[:half])
        yield from _parts(kind, section, items[half:])
    elif items:
        yield Part(kind, section, b"".join(items))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _heads(field: int) -> list[bytes]:
    """By length, what precedes a text or a message in one field. They reach to the longest name."""
    tag = _varint(field << 3 | 2)
    return [tag + length for length in _LENGTHS]


_LENGTHS = [_varint(length) for length in range(4 * MAX_NAME_CHARACTERS + 1)]  # in UTF-8
_HEADS = {field: _heads(field) for field in (1, 2, 3, 6, 8, 9)}


def _in_field(field: int, messages: list[bytes]) -> list[bytes]:
    heads, too_long = _HEADS[field], len(_LENGTHS)
    return [
        (heads[len(each)] if len(each) < too_long else heads[0][:-1] + _varint(len(each))) + each
        for each in messages
    ]


def _placements(run: Iterable[Placed]) -> list[bytes]:
    """Allocations, written as bytes, which is several times quicker than building a message for each."""
    items, first, eighth, ninth = [], _HEADS[1], _HEADS[8], _HEADS[9]
    for placed in run:
        key, node, app = placed.key.encode(), placed.node_id.encode(), placed.application_id.encode()
        spec = placed.spec
        echo = (type(spec) is EchoedSpec and spec.echo) or serialize_echo(spec)
        if placed.devices:
            echo += _device_tags(placed.devices)
        items.append(b"".join((first[len(key)], key, eighth[len(node)], node, ninth[len(app)], app, echo)))
    return items


@lru_cache(maxsize=1024)
def _device_tags(devices: Devices) -> bytes:
    return si.Allocation(allocationTags=devices.tags).SerializeToString(deterministic=True)


def _release(rm_id: str, released: Released) -> bytes:
    second, sixth, app, key = _HEADS[2], _HEADS[6], released.application_id.encode(), released.key.encode()
    reason = _reason(rm_id, released.partition, released.termination, released.message)
    return b"".join((second[len(app)], app, sixth[len(key)], key, reason))


@lru_cache(maxsize=16)
def _reason(rm_id: str, partition: str, termination: Termination, message: str) -> bytes:
    return si.AllocationRelease(
        partitionName=f"[{rm_id}]{partition}",
        terminationType=si.TerminationType.ValueType(termination),
        message=shorten(message),
    ).SerializeToString()


def _updates(changes: Iterable[StateChanged]) -> Iterator[Part]:
    return _parts(Kind.APPLICATION, Section.UPDATES, _in_field(3, [_update(each) for each in changes]))


def _update(change: StateChanged) -> bytes:
    app = change.application_id.encode()
    return b"".join((_HEADS[1][len(app)], app, _transition(change.state, change.at, change.message)))


@lru_cache(maxsize=16)
def _transition(state: AppState, at: float, message: str) -> bytes:
    return si.UpdatedApplication(
        state=state.value, stateTransitionTimestamp=min(INT64_MAX, int(at * 1e9)), message=message
    ).SerializeToString()
