"""Variants of si.v1's requests that parse only a part of the same bytes."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from fairhorn_proto import si_pb2 as si

_NAMES = ("partitionName", "applicationID", "allocationKey", "nodeID")
_IDENTITY = frozenset({*_NAMES, "allocationTags"})


def _variant(
    request: str, inner: str, keep: Callable[[str], bool], *, text: bool = True, merged: bool = False
) -> Any:
    """`request`, where the message `inner` has only some fields and leaves its own messages as bytes.

    With `merged`, all of its `inner` messages are read as one, in which each field lists their values.
    """
    file = descriptor_pb2.FileDescriptorProto.FromString(si.DESCRIPTOR.serialized_pb)
    messages = {each.name: each for each in file.message_type}
    message = messages[inner]
    for field in list(message.field):
        if not keep(field.name):
            message.field.remove(field)
        elif field.type == field.TYPE_STRING and not text:
            field.type = field.TYPE_BYTES
        elif field.type == field.TYPE_MESSAGE:
            field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
            field.ClearField("type_name")
        elif merged:
            field.label = field.LABEL_REPEATED
    del message.nested_type[:]
    for field in messages[request].field if merged else ():
        field.label = field.LABEL_OPTIONAL
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"si.v1.{request}"))


# Building a message for every ask would cost more than all else in decoding, and most asks are alike. So a
# request is read as columns: the names, the tags, and the rest, whose bytes are the key to an AskSpec.
_Identities = _variant("AllocationRequest", "Allocation", lambda name: name in _IDENTITY)
_Merged = _variant("AllocationRequest", "Allocation", lambda name: name in _IDENTITY, merged=True)
_Terms = _variant("AllocationRequest", "Allocation", lambda name: name not in _IDENTITY, text=False)


class Columns(NamedTuple):
    """Of some allocations."""

    partitions: Sequence[str] = ()
    applications: Sequence[str] = ()
    keys: Sequence[str] = ()
    nodes: Sequence[str] = ()
    tags: Sequence[bytes] = ()  # an Allocation with its names and tags; empty if the request has no tags
    terms: Sequence[bytes] = ()  # an Allocation with all the rest

    def cut(self, rows: slice) -> "Columns":
        return Columns._make(each[rows] for each in self)


def read_allocations(payload: bytes) -> tuple[str, Columns, Sequence[si.AllocationRelease]]:
    """An AllocationRequest's rmID, allocations and releases."""
    request = _Identities.FromString(payload)
    asks, releases = request.allocations, request.releases.allocationsToRelease
    if not asks:
        return request.rmID, Columns(), releases
    identities = _without_the_rest(request)  # which also leaves each name there only once
    merged = _Merged.FromString(identities).allocations

    def column(name: str) -> Sequence[str]:
        # An empty name is not written, so the values are in line only if every ask has one or none has.
        values = getattr(merged, name) or [""] * len(asks)
        return values if len(values) == len(asks) else [getattr(each, name) for each in asks]

    partitions, applications, keys, nodes = map(column, _NAMES)
    tags = _items(identities) if merged.allocationTags else [b""] * len(asks)
    terms = _items(_without_the_rest(_Terms.FromString(payload)))
    return request.rmID, Columns(partitions, applications, keys, nodes, tags, terms), releases


def _without_the_rest(request: Any) -> bytes:
    request.DiscardUnknownFields()
    serialized: bytes = request.SerializeToString()
    return serialized


def _items(payload: bytes) -> Sequence[bytes]:
    allocations: Sequence[bytes] = shallow("AllocationRequest").FromString(payload).allocations
    return allocations


@cache
def shallow(message: str) -> Any:
    """Leaves items unparsed. An empty one takes two bytes on the wire, and a hundred once it is parsed."""
    return _variant(message, message, lambda _: True)
