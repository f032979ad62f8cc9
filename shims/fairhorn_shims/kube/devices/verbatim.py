"""Edits a claim as protobuf, which keeps every byte of what is not edited.

The API server stores a driver's parameters as they were sent, spaces and all, and compares the bytes to
enforce that a spec and an allocation never change. JSON loses the spaces, so it refuses any JSON write.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from fairhorn_shims.kube.devices.objects import Consumer

PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"

_Field = descriptor_pb2.FieldDescriptorProto
_ONE, _MANY = _Field.LABEL_OPTIONAL, _Field.LABEL_REPEATED
# Kubernetes' numbers for the few fields that are edited, and each one's message unless it is a string.
_MESSAGES = {
    "Envelope": [("claim", 2, _ONE, "Claim")],
    "Claim": [("metadata", 1, _ONE, "Metadata"), ("status", 3, _ONE, "Status")],
    "Metadata": [("resource_version", 6, _ONE, ""), ("finalizers", 14, _MANY, "")],
    "Status": [("reserved_for", 2, _MANY, "Consumer")],
    "Consumer": [
        ("api_group", 1, _ONE, ""),
        ("resource", 3, _ONE, ""),
        ("name", 4, _ONE, ""),
        ("uid", 5, _ONE, ""),
    ],
}


def edited(
    stored: bytes, version: str, finalizers: Sequence[str] | None, consumers: Iterable[Consumer] | None
) -> bytes:
    """The body of an update on condition of `version`. None leaves a list as it is."""
    envelope = _envelope().FromString(stored.removeprefix(_MAGIC))
    claim = envelope.claim
    claim.metadata.resource_version = version
    if finalizers is not None:
        claim.metadata.finalizers[:] = finalizers
    if consumers is not None:
        del claim.status.reserved_for[:]
        for each in consumers:
            claim.status.reserved_for.add(
                api_group=each.api_group, resource=each.resource, name=each.name, uid=each.uid
            )
    return _MAGIC + bytes(envelope.SerializeToString())


@cache
def _envelope() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="claim.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number, label, kind in fields:
            message.field.add(
                name=field,
                number=number,
                label=label,
                type=_Field.TYPE_MESSAGE if kind else _Field.TYPE_STRING,
                type_name=kind or None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Envelope"))
