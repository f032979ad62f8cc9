"""Paged lists. A token holds the last name given, so changes between pages skip and repeat nothing else."""

import base64
import json
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import PartitionReader

from ..driver.manager import ResourceManager
from ..errors import Refusal
from ..limits import PAGE_ITEMS, RESPONSE_BYTES
from ..translate.values import bare_partition, shorten

ItemT = TypeVar("ItemT", admin.Queue, admin.Node, admin.Application)


class Listing(NamedTuple, Generic[ItemT]):
    names: Callable[[PartitionReader], Iterable[str]]
    # For those of the names that still exist, in their order, with None wherever it may be paused.
    messages: Callable[[PartitionReader, list[str]], Iterable[ItemT | None]]


async def page(
    rm: ResourceManager, request: admin.ListRequest, listing: Listing[ItemT]
) -> tuple[list[ItemT], str]:
    """The items, and the token of the next page."""
    if request.page_size < 0:
        raise Refusal(StatusCode.INVALID_ARGUMENT, "page_size must not be negative")
    most = min(request.page_size or PAGE_ITEMS, PAGE_ITEMS)
    after = last = _read_token(request.page_token)
    items: list[ItemT] = []
    size = 0
    for partition in partitions_named(rm, request.partition):
        if partition.name < after[0]:
            continue
        names = sorted(listing.names(partition))
        if partition.name == after[0]:
            del names[: bisect_right(names, after[1])]
        wanted = names[: most - len(items)]
        async for some in rm.pacer.slices(listing.messages(partition, wanted) if wanted else ()):
            for item in some:
                if size > RESPONSE_BYTES:
                    return items, _token(last)
                items.append(item)
                size += item.ByteSize()
                last = partition.name, item.path if isinstance(item, admin.Queue) else item.id
        if len(wanted) < len(names):
            return items, _token(last)
    return items, ""


def partitions_named(rm: ResourceManager, wanted: str) -> list[PartitionReader]:
    reader = rm.scheduler.reader
    if not wanted:
        return reader.partitions()
    if found := reader.partition(bare_partition(rm.id, wanted)):
        return [found]
    known = ", ".join(each.name for each in reader.partitions()) or "none"
    raise Refusal(StatusCode.NOT_FOUND, f"there is no partition {shorten(wanted, 200)!r} (there is: {known})")


def _token(last: tuple[str, str]) -> str:
    return base64.urlsafe_b64encode(json.dumps(last).encode()).decode()


def _read_token(token: str) -> tuple[str, str]:
    if not token:
        return "", ""
    try:
        match json.loads(base64.urlsafe_b64decode(token)):
            case [str(partition), str(name)]:
                return partition, name
    except (ValueError, RecursionError):
        pass
    raise Refusal(StatusCode.INVALID_ARGUMENT, "page_token is not one that this server gave")
