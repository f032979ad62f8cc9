"""`--admin`: the reading calls of fairhorn.v1.Admin, answered with what only the shim knows added."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

import grpc

from fairhorn_proto import admin_pb2 as admin
from fairhorn_proto.admin_pb2_grpc import AdminServicer, AdminStub, add_AdminServicer_to_server
from fairhorn_shims.client import SchedulerError
from fairhorn_shims.kube.gangs import AwaitsPlaceholders
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.options import OptionsError
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kube.shim import Shim
from fairhorn_shims.kube.term import Term
from fairhorn_shims.kube.translate.resources import capped, effective_request
from fairhorn_shims.kubeapi import parse_time

Call = grpc.aio.ServicerContext[Any, Any]
Response = TypeVar("Response")

_LEADERSHIP_CHECK_SECONDS = 1.0
_MOST_HOLDS = 100


@asynccontextmanager
async def serve_admin(address: str, shim: Shim) -> AsyncIterator[None]:
    """There is no authentication, so the address must be one that only this machine can reach."""
    # With SO_REUSEPORT, a second shim on the port would silently get half of the calls.
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    add_AdminServicer_to_server(_Front(shim), server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise OptionsError(f"cannot listen on {address} (--admin)") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(None)


class _Front(AdminServicer):
    def __init__(self, shim: Shim) -> None:
        self._shim = shim

    async def ListResourceManagers(
        self, request: admin.ListResourceManagersRequest, context: Call
    ) -> admin.ListResourceManagersResponse:
        return admin.ListResourceManagersResponse(rm_ids=[(await self._term(context)).context.rm_id])

    async def UpdateConfiguration(self, request: admin.UpdateConfigurationRequest, context: Call) -> NoReturn:
        await self._term(context)
        await context.abort(
            grpc.StatusCode.PERMISSION_DENIED, "the shim only reads; change its ConfigMap or --config file"
        )

    async def ListQueues(self, request: admin.ListRequest, context: Call) -> admin.ListQueuesResponse:
        return await self._forward(lambda stub: stub.ListQueues, request, context, admin.ListQueuesResponse)

    async def ListNodes(self, request: admin.ListRequest, context: Call) -> admin.ListNodesResponse:
        return await self._forward(lambda stub: stub.ListNodes, request, context, admin.ListNodesResponse)

    async def ListApplications(
        self, request: admin.ListRequest, context: Call
    ) -> admin.ListApplicationsResponse:
        return await self._forward(
            lambda stub: stub.ListApplications, request, context, admin.ListApplicationsResponse
        )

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
        own, ask_about = _known_to_shim(term, request.id)
        try:
            theirs = await term.context.client.explain(ask_about) if ask_about else []
        except SchedulerError as error:
            await self._term(context)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        if not own and not theirs:
            await context.abort(
                grpc.StatusCode.NOT_FOUND, f"no application, ask or pod is named {request.id[:200]!r}"
            )
        return admin.ExplainResponse(explanations=[*own, *theirs])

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

    async def _forward(
        self, method: Callable[[Any], Any], request: Any, context: Call, _kind: type[Response]
    ) -> Response:
        request.rm_id = (await self._term(context, request.rm_id)).context.rm_id
        async with self._scheduler(context) as stub:
            response: Response = await method(stub)(request, metadata=self._shim.endpoint.metadata())
        return response

    @asynccontextmanager
    async def _scheduler(self, context: Call) -> AsyncIterator[Any]:
        try:
            async with self._shim.endpoint.async_channel() as channel:
                yield AdminStub(channel)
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


def _known_to_shim(term: Term, name: str) -> tuple[list[admin.Explanation], str]:
    """The shim's own explanations, and what to ask the scheduler about, if anything."""
    pods = term.context.cluster.pods
    pod = pods.by_name.get(name) or pods.informer.objects.get(name)
    if pod is None:
        app = term.mirror.applications.by_id.get(name)
        return _held_members(list(app.members.values())) if app else [], name
    record = term.mirror.pods.records.get(pod.metadata.uid)
    if record is None or not record.owned or (record.node and record.rejection) or record.stranded:
        return [_outsider(pod, term.context.options.names)], ""
    if record.held is None:
        return [], record.uid
    behind = record.app.id if record.app and isinstance(record.held, AwaitsPlaceholders) else ""
    return _held_members([record]), behind


def _held_members(records: list[PodRecord]) -> list[admin.Explanation]:
    """One for each reason."""
    found: dict[str, admin.Explanation] = {}
    for record in records:
        if held := record.held:
            if held.message not in found and len(found) < _MOST_HOLDS:
                found[held.message] = _explanation(record.pod, "The shim has not handed it to the scheduler.")
                found[held.message].application_id = record.app.id if record.app else ""
                found[held.message].causes.add(
                    reason=admin.REASON_HELD_BY_SHIM, message=held.message, remedy=held.remedy
                )
                if record.node:
                    found[held.message].summary = f"It is not counted: {held.message}."
            if held.message in found:
                found[held.message].count += 1
    return list(found.values())


def _outsider(pod: Pod, names: tuple[str, ...]) -> admin.Explanation:
    if pod.finished:
        answer = _explanation(pod, f"It has ended, in phase {pod.status.phase}, and takes no room.")
        answer.ClearField("resources")
        answer.ClearField("waiting_since")
        return answer
    if pod.spec.node_name:
        return _explanation(pod, f"It takes room on {pod.spec.node_name}, and is in none of the queues.")
    answer = _explanation(pod, "It is not this scheduler's to place.")
    answer.causes.add(
        reason=admin.REASON_HELD_BY_SHIM,
        message=f"its schedulerName is {pod.spec.scheduler_name}, and this one answers to {', '.join(names)}",
        remedy=f"Ask that scheduler, or create the pod with schedulerName: {names[0]}.",
    )
    return answer


def _explanation(pod: Pod, summary: str) -> admin.Explanation:
    created = pod.metadata.creation_timestamp
    return admin.Explanation(
        allocation_key=pod.full_name,
        summary=summary,
        node_id=pod.spec.node_name,
        resources=capped(effective_request(pod)),
        waiting_since=parse_time(created) if created else 0.0,
    )
