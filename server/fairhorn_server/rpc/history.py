"""fairhorn.v1.History, and what Admin's Explain says of work that is gone."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypeVar

import grpc
from google.protobuf.message import Message
from grpc import StatusCode
from msgspec.structs import replace

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as wire

from ..driver.manager import ResourceManager
from ..driver.registry import Registry
from ..errors import Refusal
from ..history import messages
from ..history.recall import warnings_for
from ..history.records import DAY, HOUR, Application, Eviction, Filter, HistoryError
from ..history.service import History
from ..limits import PAGE_ITEMS, RESPONSE_BYTES
from ..security.tokens import Grant
from ..translate.values import bare_partition, shorten
from .calls import Calls, only_manager, require

if TYPE_CHECKING:
    from ..history.store import Store

SERVICE = "fairhorn.v1.History"

T = TypeVar("T")
RecordT = TypeVar("RecordT", Application, Eviction)
MessageT = TypeVar("MessageT", bound=Message)
_By = wire.ListUsageRequest


class HistoryService:
    """Messages are built on the history's thread, which a busy scheduler takes turns with."""

    def __init__(self, registry: Registry, history: History | None) -> None:
        self._registry = registry
        self._history = history

    def handler(self, calls: Calls) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            SERVICE,
            {
                "ListEndedApplications": calls.unary(wire.ListHistoryRequest, self._list_applications),
                "ListEvictions": calls.unary(wire.ListHistoryRequest, self._list_evictions),
                "ListUsage": calls.unary(wire.ListUsageRequest, self._list_usage),
            },
        )

    def warnings(self, rm: ResourceManager) -> list[str]:
        return warnings_for(rm, self._history)

    async def explain(self, rm_id: str, name: str) -> list[admin.Explanation]:
        """The last application of that name, or else the last eviction."""

        def look_up(store: Store) -> list[admin.Explanation]:
            wanted = Filter(rm=rm_id, name=name)
            apps = store.applications(wanted, 1, newest_first=True)
            evictions = [] if apps and apps[0].name == name else store.evictions(wanted, 1, newest_first=True)
            if evictions and not (apps and apps[0].submitted_at > evictions[0].evicted_at):
                return [messages.eviction_explanation(evictions[0])]
            return [messages.application_explanation(each) for each in apps]

        unknown = f"no application, ask or pod is named {shorten(name, 200)!r}"
        try:
            if self._history and name and (found := await self._history.ask(look_up)):
                return found
        except HistoryError as error:
            unknown += f" now, and the history cannot be read: {error}"
        raise Refusal(StatusCode.NOT_FOUND, unknown)

    async def _list_applications(self, request: wire.ListHistoryRequest, grant: Grant) -> Message:
        page, token = await self._list(
            request, grant, lambda store: store.applications, messages.application_message
        )
        return wire.ListEndedApplicationsResponse(applications=page, next_page_token=token)

    async def _list_evictions(self, request: wire.ListHistoryRequest, grant: Grant) -> Message:
        page, token = await self._list(
            request, grant, lambda store: store.evictions, messages.eviction_message
        )
        return wire.ListEvictionsResponse(evictions=page, next_page_token=token)

    async def _list(
        self,
        request: wire.ListHistoryRequest,
        grant: Grant,
        method: Callable[[Store], Callable[..., list[RecordT]]],
        message_of: Callable[[RecordT], MessageT],
    ) -> tuple[list[MessageT], str]:
        if request.page_size < 0:
            raise Refusal(StatusCode.INVALID_ARGUMENT, "page_size must not be negative")
        most, after = min(request.page_size or PAGE_ITEMS, PAGE_ITEMS), _read_token(request.page_token)
        wanted = replace(await self._filter(request.filter, grant), name=request.name)

        def read(store: Store) -> tuple[list[MessageT], str]:
            found = method(store)(wanted, most + 1, after, newest_first=request.newest_first)
            page = _fitting(map(message_of, found[:most]))
            return page, str(found[len(page) - 1].id) if len(page) < len(found) else ""

        return await self._ask(read, fresh=not after)

    async def _list_usage(self, request: wire.ListUsageRequest, grant: Grant) -> Message:
        """A token has the time at which its part of the report begins, and the rows given of that part."""
        since, _, given = request.page_token.partition("+")
        wanted, skipped = await self._filter(request.filter, grant), _read_token(given)
        wanted = replace(wanted, since=min(max(wanted.since, _read_token(since)), wanted.until))
        groupings: dict[int, Literal["queue", "user"]] = {_By.QUEUE: "queue", _By.USER: "user"}
        by = [name for grouping, name in groupings.items() if grouping in request.by]
        step = HOUR if _By.HOUR in request.by else DAY if _By.DAY in request.by else 0

        def read(store: Store) -> Message:
            end = store.end_of_part(wanted, step)
            found = store.usage(replace(wanted, until=end), by, step)
            rows = messages.usage_messages(found, by_model=_By.MODEL in request.by)
            page = _fitting(islice(rows, skipped, None))
            if next(rows, None) is not None:
                token = f"{int(wanted.since)}+{skipped + len(page)}"
            else:
                token = str(int(end)) if end < wanted.until else ""
            return wire.ListUsageResponse(usage=page, next_page_token=token)

        return await self._ask(read, fresh=not request.page_token)

    async def _filter(self, given: wire.HistoryFilter, grant: Grant) -> Filter:
        rm_id = given.rm_id
        if not rm_id:
            known = list(filter(grant.may_read, self._registry.managers))
            rm_id = only_manager(known or filter(grant.may_read, await self._stored_managers()))
        require(grant.may_read(rm_id), "read", rm_id)
        if rm_id not in self._registry.managers and rm_id not in await self._stored_managers():
            raise Refusal(
                StatusCode.NOT_FOUND, f"the history has no resource manager {shorten(rm_id, 200)!r}"
            )
        wanted = Filter(
            rm=rm_id,
            since=given.since,
            partition=given.partition and bare_partition(rm_id, given.partition),
            queue=given.queue.lower(),
            user=given.user,
        )
        if not 0 <= given.since <= (given.until or wanted.until) <= wanted.until:
            raise Refusal(StatusCode.INVALID_ARGUMENT, "since and until must be Unix seconds, in that order")
        return replace(wanted, until=given.until or wanted.until)

    async def _stored_managers(self) -> list[str]:
        return await self._ask(lambda store: store.resource_managers(), fresh=True)

    async def _ask(self, question: Callable[[Store], T], *, fresh: bool) -> T:
        if self._history is None:
            raise Refusal(StatusCode.FAILED_PRECONDITION, "this scheduler runs with --history off")
        try:
            return await self._history.ask(question, fresh=fresh)
        except HistoryError as error:
            raise Refusal(StatusCode.UNAVAILABLE, f"the history cannot be read: {error}") from None


def _fitting(items: Iterable[MessageT]) -> list[MessageT]:
    page, size = [], 0
    for item in items:
        page.append(item)
        if (size := size + item.ByteSize()) > RESPONSE_BYTES:
            break
    return page


def _read_token(token: str) -> int:
    if not re.fullmatch("[0-9]{0,18}", token):
        raise Refusal(StatusCode.INVALID_ARGUMENT, "page_token is not one that this server gave")
    return int(token or 0)
