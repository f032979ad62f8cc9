"""Where a dialect finds its PodGroups, if not in one informer."""

import asyncio
from collections.abc import Mapping
from typing import Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Source(Protocol[T_co]):
    """The part of `Informer` that gangs use."""

    @property
    def objects(self) -> Mapping[str, T_co]:
        """By uid, those that the API server stores."""

    @property
    def synced(self) -> asyncio.Event: ...

    @property
    def installed(self) -> bool: ...

    def get(self, namespace: str, name: str) -> T_co | None: ...

    async def run(self) -> None: ...
