"""Creations and deletions that were sent but that the cache does not show yet.

A controller that acted on such a cache would create a pod twice. So all that an owner has sent, of
every kind and replica type, sits in one set, and the owner may create or delete again only when that
set is empty. Entries are names and uids, not counts, so an event that nobody expected changes nothing.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from .client import ApiClient
from .errors import ApiError, OutcomeUnknown, Refused
from .objects import KubeObject, ObjectMeta
from .resources import Resource

_Entry = tuple[Literal["create"], Resource, str, str] | tuple[Literal["delete"], str]


class Expectations:
    """An `owner` is any key, usually a uid. Feed `observe` from the informer of each kind concerned."""

    def __init__(
        self, api: ApiClient, *, expiry_seconds: float = 300.0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._api = api
        self._expiry = expiry_seconds
        self._clock = clock
        self._deadlines: dict[str, dict[_Entry, float]] = {}
        self._owners: dict[_Entry, str] = {}

    async def create(self, owner: str, resource: Resource, namespace: str, body: Mapping[str, Any]) -> None:
        """Create an object whose `metadata.name` is set, or raise `ApiError`."""
        name = body["metadata"]["name"]
        entry: _Entry = ("create", resource, namespace, name)
        self._note(owner, entry)
        try:
            await self._api.create(resource.path(namespace), body)
        except ApiError as error:
            if await self._was_not_created(error, resource.path(namespace, name)):
                self._settle(entry)
            raise

    async def delete(
        self, owner: str, resource: Resource, metadata: ObjectMeta, *, grace_seconds: int | None = None
    ) -> None:
        """Delete an object with a uid guard, or raise `ApiError`. Already gone or going is success."""
        entry: _Entry = ("delete", metadata.uid)
        if _is_going(metadata) or entry in self._deadlines.get(owner, ()):
            return
        self._note(owner, entry)
        path = resource.path(metadata.namespace, metadata.name)
        try:
            if not await self._api.delete(path, uid=metadata.uid, grace_seconds=grace_seconds):
                self._settle(entry)
        except ApiError:
            self._settle(entry)  # even if it arrived, the guard makes sending it again harmless
            raise

    def observe(self, resource: Resource, old: KubeObject | None, new: KubeObject | None) -> str | None:
        """Take an informer's change. Returns the owner who was waiting for it, if any."""
        if not self._owners:
            return None
        owner = None
        if old is None and new is not None:
            owner = self._settle(("create", resource, new.metadata.namespace, new.metadata.name))
        elif old is not None and (new is None or _is_going(new.metadata)):
            owner = self._settle(("delete", old.metadata.uid))
        return owner

    def blocked_for(self, owner: str) -> float:
        """0 if the owner may create and delete; else the seconds after which to look again."""
        now = self._clock()
        for entry in [entry for entry, deadline in self._deadlines.get(owner, {}).items() if deadline <= now]:
            self._settle(entry)
        return max(self._deadlines.get(owner, {}).values(), default=now) - now

    def forget(self, owner: str) -> None:
        for entry in self._deadlines.pop(owner, ()):
            del self._owners[entry]

    def _note(self, owner: str, entry: _Entry) -> None:
        self._settle(entry)
        self._owners[entry] = owner
        self._deadlines.setdefault(owner, {})[entry] = self._clock() + self._expiry

    def _settle(self, entry: _Entry) -> str | None:
        owner = self._owners.pop(entry, None)
        if owner is not None:
            del self._deadlines[owner][entry]
            if not self._deadlines[owner]:
                del self._deadlines[owner]
        return owner

    async def _was_not_created(self, error: ApiError, path: str) -> bool:
        """After a timeout the creation may yet happen. After a plain 500 or 503 it has or it has not,
        and asking spares the owner a wait of minutes because an admission webhook was down once."""
        if isinstance(error, OutcomeUnknown) and error.status in (500, 503) and "Timeout" not in error.reason:
            try:
                await self._api.request("GET", path, attempts=2)
            except ApiError as answer:
                return answer.status == 404
        return isinstance(error, Refused)


def _is_going(metadata: ObjectMeta) -> bool:
    """Whether it is marked as deleted, and waits for a kubelet or a finalizer.

    With neither to wait for, the API server marks a pod and then removes it. A request that is cut off
    in between leaves the pod marked until someone deletes it again.
    """
    waits = metadata.deletion_grace_period_seconds != 0 or bool(metadata.finalizers)
    return metadata.deletion_timestamp is not None and waits
