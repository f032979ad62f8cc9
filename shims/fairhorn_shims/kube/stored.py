"""What a leader leaves for the next one, in a ConfigMap."""

import asyncio
import base64
import gzip
from collections.abc import Mapping
from typing import Any

from fairhorn_shims.kubeapi import ApiClient, Refused, WorkQueue, configmaps, resources

# A longer value is gzipped, because a ConfigMap holds only 1 MiB.
_LONGEST_PLAIN = 64 * 1024


class Stored:
    def __init__(self, api: ApiClient, namespace: str, name: str) -> None:
        self.name = name
        self._api = api
        self._collection = resources.CONFIG_MAPS.path(namespace)
        self._path = resources.CONFIG_MAPS.path(namespace, self.name)
        self._values: Mapping[str, str] = {}
        self._queue = WorkQueue[str](lambda _: self.flush(), workers=1)
        self._writing = asyncio.Lock()

    async def run(self) -> None:
        await self._queue.run()

    async def load(self) -> dict[str, str]:
        """Empty if nothing was ever saved. Raises ApiError, or ValueError if it has been damaged."""
        try:
            return configmaps.merge([await self._api.get(self._path, configmaps.ConfigMap)])
        except Refused as error:
            if error.status != 404:
                raise
            return {}

    def save(self, values: Mapping[str, str]) -> None:
        """In the background, trying until it works."""
        self._values = values
        self._queue.add(self.name)

    async def flush(self) -> None:
        """Return once what was last saved is stored. Raises ApiError."""
        async with self._writing:
            await self._write()

    async def _write(self) -> None:
        content = _content(self._values)
        try:
            stored = await self._api.get(self._path, dict[str, Any])
        except Refused as error:
            if error.status != 404:
                raise
            await self._api.create(self._collection, {"metadata": {"name": self.name}, **content})
            return
        if any(stored.get(field, {}) != wanted for field, wanted in content.items()):
            await self._api.update(self._path, stored | content)


def _content(values: Mapping[str, str]) -> dict[str, dict[str, str]]:
    plain = {key: text for key, text in values.items() if len(text) <= _LONGEST_PLAIN}
    packed = {
        f"{key}.gz": base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
        for key, text in values.items()
        if key not in plain
    }
    return {"data": plain, "binaryData": packed}
