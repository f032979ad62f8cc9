"""Reaching a running scheduler from a command."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import grpc

from fairhorn_cli.terminal import fail
from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as history
from fairhorn_proto.admin_pb2_grpc import AdminStub
from fairhorn_proto.history_pb2_grpc import HistoryStub
from fairhorn_shims.client import Endpoint, SchedulerError
from fairhorn_shims.client.errors import translate

_CALL_SECONDS = 30
_ASIDE_SECONDS = 3

Response = TypeVar("Response")
Page = TypeVar("Page", admin.ListQueuesResponse, admin.ListNodesResponse, admin.ListApplicationsResponse)


def endpoint(
    address: str, token_file: Path | None, tls_ca: Path | None, tls_cert: Path | None, tls_key: Path | None
) -> Endpoint:
    """The shared options as an endpoint. A token has no option, since arguments show in process lists."""
    token = os.environ.get("FAIRHORN_TOKEN")
    try:
        return Endpoint(
            address, token=token, token_file=token_file, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key
        )
    except SchedulerError as error:
        fail(str(error))


class Inspector:
    """The questions of the Admin and History services, asked synchronously."""

    def __init__(self, channel: grpc.Channel, target: Endpoint, rm_id: str) -> None:
        self._stub = AdminStub(channel)
        self._history = HistoryStub(channel)
        self._target = target
        self._rm_id = rm_id

    def queues(self, partition: str = "") -> list[admin.Queue]:
        found = [queue for page in self._pages(self._stub.ListQueues, partition) for queue in page.queues]
        return sorted(found, key=lambda queue: (queue.partition, queue.path.split(".")))

    def nodes(self, partition: str = "") -> list[admin.Node]:
        found = [node for page in self._pages(self._stub.ListNodes, partition) for node in page.nodes]
        return sorted(found, key=lambda node: (node.partition, node.id))

    def applications(self, partition: str = "") -> list[admin.Application]:
        pages = self._pages(self._stub.ListApplications, partition)
        found = [application for page in pages for application in page.applications]
        return sorted(found, key=lambda application: (application.partition, application.id))

    def allocations_on(self, node_id: str, partition: str = "") -> admin.ListAllocationsResponse:
        request = admin.ListAllocationsRequest(rm_id=self._rm_id, partition=partition, node_id=node_id)
        return self._call(self._stub.ListAllocations, request)

    def allocations_of(self, application_id: str) -> admin.ListAllocationsResponse:
        """Empty if it has ended, or if the scheduler is too old to say."""
        request = admin.ListAllocationsRequest(rm_id=self._rm_id, application_id=application_id)
        try:
            return self._call(self._stub.ListAllocations, request)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.UNIMPLEMENTED):
                return admin.ListAllocationsResponse()
            raise

    def explain(self, name: str) -> list[admin.Explanation]:
        return list(
            self._call(self._stub.Explain, admin.ExplainRequest(rm_id=self._rm_id, id=name)).explanations
        )

    def dry_run(self, request: admin.DryRunRequest) -> admin.DryRunResponse:
        request.rm_id = self._rm_id
        return self._call(self._stub.DryRun, request)

    def ended_applications(self, request: history.ListHistoryRequest) -> Iterator[history.EndedApplication]:
        for page in self._history_pages(self._history.ListEndedApplications, request):
            yield from page.applications

    def evictions(self, request: history.ListHistoryRequest) -> Iterator[history.Eviction]:
        for page in self._history_pages(self._history.ListEvictions, request):
            yield from page.evictions

    def usage(self, request: history.ListUsageRequest) -> Iterator[history.Usage]:
        for page in self._history_pages(self._history.ListUsage, request):
            yield from page.usage

    def last_evictions(self, name: str, most: int) -> history.ListEvictionsResponse:
        """Empty if the history cannot say at once: why a job waits must not wait for a database."""
        request = history.ListHistoryRequest(name=name, newest_first=True, page_size=most)
        request.filter.rm_id = self._rm_id
        try:
            return self._history.ListEvictions(
                request, timeout=_ASIDE_SECONDS, metadata=self._target.metadata()
            )
        except grpc.RpcError:
            return history.ListEvictionsResponse()

    def _history_pages(
        self, method: Callable[..., Any], request: history.ListHistoryRequest | history.ListUsageRequest
    ) -> Iterator[Any]:
        request.filter.rm_id = self._rm_id
        while True:
            yield (page := method(request, timeout=_CALL_SECONDS, metadata=self._target.metadata()))
            request.page_token = page.next_page_token
            if not request.page_token:
                return

    def override(self, request: admin.OverrideRequest) -> list[admin.Application]:
        request.rm_id = self._rm_id
        return list(self._call(self._stub.OverrideApplication, request).applications)

    def _pages(self, method: Callable[..., Page], partition: str) -> Iterator[Page]:
        token = ""
        while True:
            page = self._call(
                method, admin.ListRequest(rm_id=self._rm_id, partition=partition, page_token=token)
            )
            yield page
            if not (token := page.next_page_token):
                return

    def _call(self, method: Callable[..., Response], request: object) -> Response:
        metadata = self._target.metadata()
        try:
            return method(request, timeout=_CALL_SECONDS, metadata=metadata)
        except grpc.RpcError as error:
            if self._rm_id and error.code() is grpc.StatusCode.FAILED_PRECONDITION:
                question = admin.ListResourceManagersRequest()
                known = self._stub.ListResourceManagers(
                    question, timeout=_CALL_SECONDS, metadata=metadata
                ).rm_ids
                if known and self._rm_id not in known:
                    fail(f"there is no resource manager {self._rm_id!r} (there is: {', '.join(known)})")
            raise


@contextmanager
def inspecting(target: Endpoint, rm_id: str) -> Iterator[Inspector]:
    """An inspector whose every failure ends the command with one line."""
    try:
        with target.channel() as channel:
            yield Inspector(channel, target, rm_id)
    except grpc.RpcError as error:
        fail(_describe(error, target))
    except SchedulerError as error:
        fail(str(error))


def _describe(error: grpc.RpcError, target: Endpoint) -> str:
    code, details = error.code(), error.details()
    if details and code in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION):
        return details
    if details and details.startswith("the history cannot be read"):  # the scheduler itself was reached
        return details
    hints = {
        grpc.StatusCode.UNAVAILABLE: " (check --scheduler, and --tls-ca if it uses TLS)",
        grpc.StatusCode.UNAUTHENTICATED: " (give --token-file or set FAIRHORN_TOKEN)",
    }
    return f"{translate(error, target.address)}{hints.get(code, '')}"
