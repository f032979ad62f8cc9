"""`--admin`: the calls of fairhorn.v1, answered with what only the shim knows added."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

import grpc

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto import history_pb2 as history
from fairhorn_proto.admin_pb2_grpc import AdminServicer, AdminStub, add_AdminServicer_to_server
from fairhorn_proto.history_pb2_grpc import HistoryServicer, HistoryStub, add_HistoryServicer_to_server
from fairhorn_shims.client import SchedulerError
from fairhorn_shims.kube.answers.questions import explain, for_reader
from fairhorn_shims.kube.options import OptionsError
from fairhorn_shims.kube.overrides.levers import Declined, override
from fairhorn_shims.kube.shim import Shim
from fairhorn_shims.kube.term import Term

Call = grpc.aio.ServicerContext[Any, Any]
Response = TypeVar("Response")

_LEADERSHIP_CHECK_SECONDS = 1.0


@asynccontextmanager
async def serve_admin(address: str, shim: Shim) -> AsyncIterator[None]:
    """There is no authentication, so the address must be one that only this machine can reach."""
    # With SO_REUSEPORT, a second shim on the port would silently get half of the calls.
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    front = _Front(shim)
    add_AdminServicer_to_server(front, server)
    add_HistoryServicer_to_server(front, server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise OptionsError(f"cannot listen on {address} (--admin)") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(None)


def _name_workloads(term: Term, applications: Iterable[admin.Application]) -> None:
    for application in applications:
        application.workload = term.names.workload(application.id)


class _Front(AdminServicer, HistoryServicer):
    def __init__(self, shim: Shim) -> None:
        self._shim = shim
        self._overriding = asyncio.Lock()

    async def ListResourceManagers(
        self, request: admin.ListResourceManagersRequest, context: Call
    ) -> admin.ListResourceManagersResponse:
        return admin.ListResourceManagersResponse(rm_ids=[(await self._term(context)).context.rm_id])

    async def UpdateConfiguration(self, request: admin.UpdateConfigurationRequest, context: Call) -> NoReturn:
        await self._term(context)
        await context.abort(
            grpc.StatusCode.PERMISSION_DENIED,
            "the shim only reads; change its ConfigMap or --config file",
        )

    async def ListQueues(self, request: admin.ListRequest, context: Call) -> admin.ListQueuesResponse:
        return await self._forward(lambda stub: stub.ListQueues, request, context, admin.ListQueuesResponse)

    async def ListNodes(self, request: admin.ListRequest, context: Call) -> admin.ListNodesResponse:
        return await self._forward(lambda stub: stub.ListNodes, request, context, admin.ListNodesResponse)

    async def ListApplications(
        self, request: admin.ListRequest, context: Call
    ) -> admin.ListApplicationsResponse:
        page = await self._forward(
            lambda stub: stub.ListApplications, request, context, admin.ListApplicationsResponse
        )
        _name_workloads(await self._term(context), page.applications)
        return page

    async def ListAllocations(
        self, request: admin.ListAllocationsRequest, context: Call
    ) -> admin.ListAllocationsResponse:
        return await self._forward(
            lambda stub: stub.ListAllocations, request, context, admin.ListAllocationsResponse
        )

    async def DryRun(self, request: admin.DryRunRequest, context: Call) -> admin.DryRunResponse:
        return await self._forward(lambda stub: stub.DryRun, request, context, admin.DryRunResponse)

    async def Explain(self, request: admin.ExplainRequest, context: Call) -> admin.ExplainResponse:
        term = await self._term(context, request.rm_id)
        try:
            answers = await explain(term, request.id)
        except SchedulerError as error:
            await self._term(context)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        if not answers:
            await context.abort(
                grpc.StatusCode.NOT_FOUND, f"no application, ask or pod is named {request.id[:200]!r}"
            )
        return admin.ExplainResponse(explanations=for_reader(term, answers, lambda _: True))

    async def OverrideApplication(
        self, request: admin.OverrideRequest, context: Call
    ) -> admin.OverrideResponse:
        async def forward(own: admin.OverrideRequest) -> admin.OverrideResponse:
            return await self._forward(
                lambda stub: stub.OverrideApplication, own, context, admin.OverrideResponse
            )

        try:
            async with self._overriding:
                term = await self._term(context, request.rm_id)
                answer = await override(term, request, forward)
            _name_workloads(term, answer.applications)
            return answer
        except Declined as error:
            await context.abort(error.code, str(error))
        except SchedulerError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def Watch(self, request: admin.WatchRequest, context: Call) -> AsyncIterator[admin.WatchResponse]:
        term = await self._term(context, request.rm_id)
        request.rm_id = term.context.rm_id
        async with self._scheduler(context) as stub:
            call = stub.Watch(request, metadata=self._shim.endpoint.metadata())
            reading = asyncio.ensure_future(call.read())
            try:
                while True:
                    await asyncio.wait([reading], timeout=_LEADERSHIP_CHECK_SECONDS)
                    await self._term(context)  # a deposed leader's scheduler goes quiet, and is stale
                    if reading.done():
                        if not isinstance(response := reading.result(), admin.WatchResponse):
                            return
                        yield response
                        reading = asyncio.ensure_future(call.read())
            finally:
                reading.cancel()

    async def ListEndedApplications(self, request: history.ListHistoryRequest, context: Call) -> Any:
        return await self._ask_history("ListEndedApplications", request, context)

    async def ListEvictions(self, request: history.ListHistoryRequest, context: Call) -> Any:
        return await self._ask_history("ListEvictions", request, context)

    async def ListUsage(self, request: history.ListUsageRequest, context: Call) -> Any:
        return await self._ask_history("ListUsage", request, context)

    async def _ask_history(self, method: str, request: Any, context: Call) -> Any:
        request.filter.rm_id = (await self._term(context, request.filter.rm_id)).context.rm_id
        async with self._scheduler(context, HistoryStub) as stub:
            return await getattr(stub, method)(request, metadata=self._shim.endpoint.metadata())

    async def _forward(
        self, method: Callable[[Any], Any], request: Any, context: Call, _kind: type[Response]
    ) -> Response:
        request.rm_id = (await self._term(context, request.rm_id)).context.rm_id
        async with self._scheduler(context) as stub:
            response: Response = await method(stub)(request, metadata=self._shim.endpoint.metadata())
        return response

    @asynccontextmanager
    async def _scheduler(
        self, context: Call, service: Callable[[Any], Any] = AdminStub
    ) -> AsyncIterator[Any]:
        try:
            async with self._shim.endpoint.async_channel() as channel:
                yield service(channel)
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), error.details() or "")
        except SchedulerError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def _term(self, context: Call, rm_id: str = "") -> Term:
        term = self._shim.term
        if (why := self._shim.unavailable) or term is None:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, why)
        # The shim's token may reach other resource managers; those who ask the shim must not.
        if rm_id not in ("", term.context.rm_id):
            await context.abort(
                grpc.StatusCode.FAILED_PRECONDITION, f"this shim answers only for {term.context.rm_id!r}"
            )
        return term
