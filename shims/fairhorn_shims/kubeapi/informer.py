"""A cache of one kind of object, kept current by listing and then watching."""

import asyncio
import random
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
import structlog

from .backoff import Backoff
from .client import ApiClient, error_from_status
from .errors import ApiError, OutcomeUnknown
from .objects import KubeObject, ObjectMeta, Struct
from .resources import Resource

T = TypeVar("T", bound=KubeObject)
log = structlog.get_logger()

_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_OBJECTS_BETWEEN_YIELDS = 500
_LATE_SECONDS = 5


class _ListMeta(Struct):
    resource_version: str
    next_page: str = msgspec.field(name="continue", default="")


class _Page(Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _WatchEvent(Struct):
    type: str
    object: msgspec.Raw


class _Undecodable(KubeObject):
    """All that is known of an object which does not fit its struct."""

    problem: str


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_event = msgspec.json.Decoder(_WatchEvent).decode
_decode_metadata = msgspec.json.Decoder(KubeObject).decode


class Informer(Generic[T]):
    """Calls `on_change(old, new)` for every change, after the cache has taken it.

    A creation has no `old` and a deletion no `new`; otherwise both have the same uid. Objects that
    vanished while the watch was down are reported as deletions, ahead of any that took their names.
    An object that does not fit `type` goes to `on_undecodable`, and its last good version stays cached.
    An `optional` resource may be a CRD that is not installed: it counts as empty until it appears.
    """

    def __init__(
        self,
        api: ApiClient,
        resource: Resource,
        type: type[T],
        on_change: Callable[[T | None, T | None], None] | None = None,
        *,
        namespace: str | None = None,
        label_selector: str = "",
        field_selector: str = "",
        optional: bool = False,
        on_undecodable: Callable[[ObjectMeta, str], None] | None = None,
        page_size: int = 500,
        watch_seconds: int = 12,
    ) -> None:
        self.resource = resource
        self.objects: dict[str, T] = {}
        """By uid."""
        self.synced = asyncio.Event()
        """Set once the first list has been handed over in full."""
        self.installed = False
        self.on_installed: Callable[[], None] = lambda: None
        """Called when the resource can no longer be listed, and when a list has been handed over."""
        self._api = api
        self._path = resource.path(namespace)
        selectors = {"labelSelector": label_selector, "fieldSelector": field_selector}
        self._selectors = {name: value for name, value in selectors.items() if value}
        self._decode = msgspec.json.Decoder(type).decode
        self._on_change = on_change
        self._on_undecodable = on_undecodable
        self._optional = optional
        self._page_size = page_size
        self._watch_seconds = watch_seconds
        self._by_name: dict[tuple[str, str], T] = {}
        self._version = ""
        self._log = log.bind(resource=f"{resource.plural}.{resource.group}".rstrip("."))

    def get(self, namespace: str | None, name: str) -> T | None:
        return self._by_name.get((namespace or "", name))

    async def run(self) -> None:
        """Until cancelled, whatever the API server does."""
        backoff, probes = Backoff(0.4, 15.0), Backoff(0.5, 10.0)
        clock = asyncio.get_running_loop().time
        while True:
            started, pause = clock(), None
            try:
                if not self._version:
                    await self._list()
                    probes.reset()
                await self._watch()
            except ApiError as error:
                if self._optional and error.status in (403, 404):
                    await self._do_without(error)
                    await asyncio.sleep(probes.next())
                    continue
                if error.status == 410 or "ResourceVersionTooLarge" in error.causes:
                    self._version = ""
                else:
                    self._log.warning("cannot watch; will try again", error=str(error))
                pause = error.retry_after
            # The end of a long watch is routine; one that ends at once must not become a busy loop.
            if clock() - started > 5 and pause is None:
                backoff.reset()
            else:
                await asyncio.sleep(backoff.next(pause))

    async def _do_without(self, error: ApiError) -> None:
        if self.installed or not self.synced.is_set():
            report = self._log.info if error.status == 404 else self._log.warning
            report("not available; will look again", error=str(error))
        self.installed, self._version = False, ""
        self.on_installed()
        if error.status == 404:  # a 403 hides the objects; it does not say that they are gone
            await self._replace([])
        self.synced.set()

    async def _list(self) -> None:
        found: list[T | _Undecodable] = []
        query = {**self._selectors, "limit": str(self._page_size)}
        while True:
            body = await self._api.request("GET", self._path, query=query, timeout=90)
            try:
                page = _decode_page(body)
                found.extend(map(self._read, page.items or ()))
            except _UNDECODABLE as error:
                raise OutcomeUnknown(0, f"the answer is not a list: {error}") from error
            if not page.metadata.next_page:
                break
            query["continue"] = page.metadata.next_page
        self.installed = True
        await self._replace(found)
        self._version = page.metadata.resource_version
        self.on_installed()
        self.synced.set()

    async def _replace(self, found: list[T | _Undecodable]) -> None:
        present = {item.metadata.uid for item in found}
        for uid in [uid for uid in self.objects if uid not in present]:
            self._remove(uid)
        for count, item in enumerate(found, 1):
            self._store(item)
            if count % _OBJECTS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)  # let probes be answered

    async def _watch(self) -> None:
        seconds = random.randint(self._watch_seconds, 2 * self._watch_seconds)
        query = {
            **self._selectors,
            "watch": "1",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        # A dead connection is silent, and so is a quiet resource. Only a watch's end tells them apart,
        # so watches are short: one of at most 24 s is given up after 29. The next resumes where it was.
        deadline = seconds + min(seconds, _LATE_SECONDS)
        async with self._api.stream(self._path, query, deadline=deadline) as batches:
            async for lines in batches:
                for line in filter(None, lines):
                    try:
                        self._apply(_decode_event(line))
                    except _UNDECODABLE as error:
                        self._version = ""  # a change may be lost with it
                        raise OutcomeUnknown(0, f"a line is not a watch event: {error}") from error

    def _apply(self, event: _WatchEvent) -> None:
        if event.type == "ERROR":
            raise error_from_status(bytes(event.object))
        if event.type in ("ADDED", "MODIFIED"):
            item = self._read(event.object)
            self._store(item)
            metadata = item.metadata
        else:
            metadata = _decode_metadata(event.object).metadata
            if event.type == "DELETED":
                self._remove(metadata.uid)
        self._version = metadata.resource_version

    def _read(self, raw: msgspec.Raw) -> T | _Undecodable:
        try:
            return self._decode(raw)
        except _UNDECODABLE as error:
            return _Undecodable(_decode_metadata(raw).metadata, str(error))

    def _store(self, new: T | _Undecodable) -> None:
        metadata = new.metadata
        if isinstance(new, _Undecodable):
            self._log.warning(
                "cannot read", name=metadata.name, namespace=metadata.namespace, error=new.problem
            )
            self._notify(self._on_undecodable, metadata, new.problem)
            return
        old = self.objects.get(metadata.uid)
        if old is None or old.metadata.resource_version != metadata.resource_version:
            self.objects[metadata.uid] = self._by_name[metadata.namespace, metadata.name] = new
            self._notify(self._on_change, old, new)

    def _remove(self, uid: str) -> None:
        old = self.objects.pop(uid, None)
        if old is not None:
            self._by_name.pop((old.metadata.namespace, old.metadata.name), None)
            self._notify(self._on_change, old, None)

    def _notify(self, handler: Callable[..., None] | None, first: object, second: object) -> None:
        if handler is not None:
            try:
                handler(first, second)
            except Exception:
                self._log.exception("a handler failed; carrying on with the other objects")
