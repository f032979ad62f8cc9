"""fairhorn.v1.Admin."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, count
from weakref import WeakValueDictionary

import grpc
from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import ApplicationSpec, AskSpec, AskView, PartitionReader

from .. import limits
from ..driver.manager import ResourceManager
from ..driver.registry import Registry
from ..errors import Refusal
from ..security.tokens import Grant
from ..translate import state
from ..translate.values import bare_partition, read_map, shorten
from .calls import Calls, Context, abort, only_manager, read_one, refusal_for, require
from .history import HistoryService
from .overrides import override_application
from .pages import Listing, page, partitions_named
from .watch import Feed, Watcher

SERVICE = "fairhorn.v1.Admin"
_DRY_RUN_APPLICATION = "dry-run"


class AdminService:
    def __init__(self, registry: Registry, calls: Calls, history: HistoryService) -> None:
        self._history = history
        self._registry = registry
        self._calls = calls
        self._feeds: WeakValueDictionary[ResourceManager, Feed] = WeakValueDictionary()

    def handler(self) -> grpc.GenericRpcHandler:
        unary = self._calls.unary
        return grpc.method_handlers_generic_handler(
            SERVICE,
            {
                "ListResourceManagers": unary(admin.ListResourceManagersRequest, self._list_managers),
                "UpdateConfiguration": unary(admin.UpdateConfigurationRequest, self._update_configuration),
                "ListQueues": unary(admin.ListRequest, self._list_queues),
                "ListNodes": unary(admin.ListRequest, self._list_nodes),
                "ListApplications": unary(admin.ListRequest, self._list_applications),
                "ListAllocations": unary(admin.ListAllocationsRequest, self._list_allocations),
                "Explain": unary(admin.ExplainRequest, self._explain),
                "DryRun": unary(admin.DryRunRequest, self._dry_run),
                "OverrideApplication": unary(admin.OverrideRequest, self._override),
                "Watch": grpc.stream_stream_rpc_method_handler(self._watch),
            },
        )

    async def _list_managers(
        self, _request: admin.ListResourceManagersRequest, grant: Grant
    ) -> admin.ListResourceManagersResponse:
        return admin.ListResourceManagersResponse(rm_ids=self._visible(grant))

    async def _update_configuration(
        self, request: admin.UpdateConfigurationRequest, grant: Grant
    ) -> admin.UpdateConfigurationResponse:
        rm_id = self._choose(request.rm_id, grant).id
        require(grant.may_write(rm_id), "act for", rm_id)
        changed, config = await self._registry.update(rm_id, request.config, read_map(request.extra_config))
        warnings = [shorten(str(warning), 500) for warning in config.warnings]
        warnings += self._history.warnings(self._registry.get(rm_id))
        return admin.UpdateConfigurationResponse(changed=changed, warnings=warnings)

    async def _list_queues(self, request: admin.ListRequest, grant: Grant) -> admin.ListQueuesResponse:
        listing = Listing(PartitionReader.queue_paths, state.queue_messages)
        queues, token = await page(self._choose(request.rm_id, grant), request, listing)
        return admin.ListQueuesResponse(queues=queues, next_page_token=token)

    async def _list_nodes(self, request: admin.ListRequest, grant: Grant) -> admin.ListNodesResponse:
        listing = Listing(PartitionReader.node_ids, state.node_messages)
        nodes, token = await page(self._choose(request.rm_id, grant), request, listing)
        return admin.ListNodesResponse(nodes=nodes, next_page_token=token)

    async def _list_applications(
        self, request: admin.ListRequest, grant: Grant
    ) -> admin.ListApplicationsResponse:
        listing = Listing(PartitionReader.application_ids, state.application_messages)
        apps, token = await page(self._choose(request.rm_id, grant), request, listing)
        return admin.ListApplicationsResponse(applications=apps, next_page_token=token)

    async def _list_allocations(
        self, request: admin.ListAllocationsRequest, grant: Grant
    ) -> admin.ListAllocationsResponse:
        rm = self._choose(request.rm_id, grant)
        response, size = admin.ListAllocationsResponse(), 0
        for partition, total, asks in _allocations(partitions_named(rm, request.partition), request):
            response.omitted += total
            async for some in rm.pacer.slices(map(partial(state.allocation_message, partition), asks)):
                for message in some:
                    if (size := size + message.ByteSize()) <= limits.RESPONSE_BYTES:
                        response.allocations.append(message)
                if size > limits.RESPONSE_BYTES:
                    break
        response.omitted -= len(response.allocations)
        return response

    async def _explain(self, request: admin.ExplainRequest, grant: Grant) -> admin.ExplainResponse:
        rm = self._choose(request.rm_id, grant)
        explanations = await rm.pacer.collect(rm.scheduler.reader.explain(request.id))
        if not explanations:
            return admin.ExplainResponse(explanations=await self._history.explain(rm.id, request.id))
        response, size = admin.ExplainResponse(), 0
        for message in map(state.explanation_message, explanations):
            response.explanations.append(message)
            if (size := size + message.ByteSize()) > limits.RESPONSE_BYTES:
                break
        return response

    async def _dry_run(self, request: admin.DryRunRequest, grant: Grant) -> admin.DryRunResponse:
        rm = self._choose(request.rm_id, grant)
        counts = [ask.count or 1 for ask in request.asks]
        if not counts or min(counts) < 0 or sum(counts) > limits.DRY_RUN_ASKS:
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"a dry run needs 1 to {limits.DRY_RUN_ASKS} asks")
        groups = tuple(request.groups) or await rm.groups_of(request.partition, request.user)
        app = ApplicationSpec(
            _unused_application_id(rm),
            request.queue,
            request.user,
            groups,
            read_map(request.application_tags),
        )
        specs = [
            AskSpec(
                dict(sorted(ask.resources.items())),
                request.priority,
                read_map(ask.tags),
                may_preempt=request.may_preempt,
            )
            for ask in request.asks
        ]
        partition = bare_partition(rm.id, request.partition)
        steps = rm.scheduler.reader.dry_run(partition, app, list(zip(specs, counts, strict=True)))
        (answer,) = await rm.pacer.collect(steps)
        response = state.dry_run_message(answer)
        if response.ByteSize() > 3 * limits.RESPONSE_BYTES:
            response.summary += (
                f" (The lists of nodes and of {len(response.victims)} victims are too long to send.)"
            )
            del response.node_ids[:], response.victims[:]
        return response

    async def _override(self, request: admin.OverrideRequest, grant: Grant) -> admin.OverrideResponse:
        rm = self._choose(request.rm_id, grant)
        require(grant.may_write(rm.id), "act for", rm.id)
        return await override_application(rm, request)

    async def _watch(self, _requests: object, context: Context) -> None:
        try:
            grant = self._calls.grant(context)
            request = await read_one(context, admin.WatchRequest)
            rm = self._choose(request.rm_id, grant)
            watcher = Watcher(self._feeds.setdefault(rm, Feed(rm)), context.write)
            with self._calls.stream(lambda: self._choose(rm.id, self._calls.grant(context)), watcher.end):
                refusal = await watcher.run(request)
        except grpc.aio.BaseError:
            return  # the client has gone
        except Exception as error:
            refusal = refusal_for(error)
        await abort(context, refusal)

    def _visible(self, grant: Grant) -> list[str]:
        return sorted(filter(grant.may_read, self._registry.managers))

    def _choose(self, rm_id: str, grant: Grant) -> ResourceManager:
        rm_id = rm_id or only_manager(self._visible(grant))
        require(grant.may_read(rm_id), "read", rm_id)
        rm = self._registry.get(rm_id)
        rm.catch_up()
        return rm


def _allocations(
    partitions: list[PartitionReader], request: admin.ListAllocationsRequest
) -> list[tuple[PartitionReader, int, Iterator[AskView]]]:
    """With their number, for each partition that has the node or the application."""
    if not request.HasField("of"):
        raise Refusal(StatusCode.INVALID_ARGUMENT, "give node_id or application_id")
    found: list[tuple[PartitionReader, int, Iterator[AskView]]] = []
    for each in partitions:
        if node := each.node(request.node_id):
            asks = chain(each.allocations_on(node.id), each.foreign_allocations_on(node.id))
            found.append((each, node.allocations + node.foreign_allocations, asks))
        elif app := each.application(request.application_id):
            found.append((each, app.allocations, each.allocations(app.id)))
    if not found:
        kind = "node" if request.HasField("node_id") else "live application"
        name = shorten(request.node_id or request.application_id, 200)
        raise Refusal(StatusCode.NOT_FOUND, f"no {kind} is named {name!r}")
    return found


def _unused_application_id(rm: ResourceManager) -> str:
    """A real application may be called dry-run too, and a second of one name is rejected."""
    names = chain([_DRY_RUN_APPLICATION], (f"{_DRY_RUN_APPLICATION}-{number}" for number in count(2)))
    partitions = rm.scheduler.reader.partitions()
    return next(name for name in names if not any(each.application(name) for each in partitions))
