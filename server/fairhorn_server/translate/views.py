"""Variants of si.v1's requests that parse only a part of the same bytes."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from fairhorn_proto import si_pb2 as si

_NAMES = frozenset({"allocationKey", "applicationID", "partitionName", "nodeID"})
_TAGS = "allocationTags"


def _variant(request: str, inner: str, keep: Callable[[str], bool], *, text: bool = True) -> Any:
    """`request`, where the message `inner` has only some fields and leaves its own messages as bytes."""
    file = descriptor_pb2.FileDescriptorProto.FromString(si.DESCRIPTOR.serialized_pb)
    message = next(each for each in file.message_type if each.name == inner)
    for field in list(message.field):
        if not keep(field.name):
            message.field.remove(field)
        elif field.type == field.TYPE_STRING and not text:
            field.type = field.TYPE_BYTES
        elif field.type == field.TYPE_MESSAGE:
            field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
            field.ClearField("type_name")
    del message.nested_type[:]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"si.v1.{request}"))


# Building the maps of every ask would cost more than all else in decoding, and most asks are alike. So a
# request is read as three columns: the names, the tags, and the rest, whose bytes are the key to an AskSpec.
AllocationNames = _variant("AllocationRequest", "Allocation", lambda name: name in _NAMES)
AllocationTags = _variant("AllocationRequest", "Allocation", lambda name: name == _TAGS)
AllocationTerms = _variant(
    "AllocationRequest", "Allocation", lambda name: name not in {*_NAMES, _TAGS}, text=False
)


def column(variant: Any, payload: bytes) -> Sequence[bytes]:
    """Each allocation of a request, serialized with only the variant's fields."""
    request = variant.FromString(payload)
    request.DiscardUnknownFields()
    allocations: Sequence[bytes] = (
        shallow("AllocationRequest").FromString(request.SerializeToString()).allocations
    )
    return allocations


@cache
def shallow(message: str) -> Any:
    """Leaves items unparsed. An empty one takes two bytes on the wire, and a hundred once it is parsed."""
    return _variant(message, message, lambda _: True)
