"""Reading one object while the API server waits for the webhook's answer."""

import asyncio
import contextlib
from typing import TypeVar

from fairhorn_shims.kubeapi import ApiClient, ApiError, KubeObject, Resource

T = TypeVar("T", bound=KubeObject)

_SECONDS = 2.0


async def look_up(
    api: ApiClient, resource: Resource, kind: type[T], name: str, namespace: str = ""
) -> T | None:
    """None if it is not there, or not there in time."""
    with contextlib.suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_SECONDS):
            return await api.get(resource.path(namespace, name), kind)
    return None
