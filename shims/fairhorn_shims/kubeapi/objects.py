"""What all objects have in common. Each user adds a struct with only the fields it reads."""

from datetime import UTC, datetime

import msgspec


class Struct(msgspec.Struct, rename="camel", gc=False):
    """Fields are snake_case here and camelCase in JSON.

    Decoded objects are trees, so the cycle collector is spared the whole cache.
    """


class OwnerReference(Struct):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Struct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] = []
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class KubeObject(Struct):
    metadata: ObjectMeta


def timestamp(*, micro: bool = False) -> str:
    """The time now as Kubernetes writes it; Leases and Events need exactly six fractional digits."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> float:
    """Unix seconds of an RFC 3339 time."""
    return datetime.fromisoformat(text.upper()).timestamp()
