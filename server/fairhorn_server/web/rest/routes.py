"""The routes under /ws/v1 and /debug: their parameters, and their refusals."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from fairhorn_scheduler import AppState, PartitionReader, UsageKind
from fairhorn_scheduler.config import MAX_BYTES, is_group_name, is_queue_name, is_user_name

from ...driver.registry import Registry
from ..access import public
from ..cors import preflight
from ..encoding import Fields, json_pieces
from ..records.journal import Journal
from ..records.recorder import Recorder
from ..replies import Failure, Replies
from ..scope import Scope
from . import applications, configuration, debug, nodes, partitions, queues, usage
from .events import EventRoutes
from .health import Health

_YAML = "application/x-yaml; charset=UTF-8"
_ACTIVE_STATES = {
    state.lower(): state
    for state in AppState
    if state not in (AppState.COMPLETED, AppState.FAILED, AppState.REJECTED)
}


class _Call(NamedTuple):
    """A request about one partition."""

    request: web.Request
    journal: Journal
    partition: PartitionReader

    def name(self, variable: str) -> str:
        """YuniKorn decodes the names of queues, users and groups twice."""
        return unquote(self.request.match_info[variable])

    def queue(self) -> str:
        path = self.name("queue")
        if not all(map(is_queue_name, path.split("."))):
            raise Failure(400, "Invalid queue name")
        if self.partition.has_queue(path.lower()):
            return path.lower()
        raise Failure(404, "Queue not found")


def _queue(call: _Call) -> object:
    return queues.one(call.partition, call.queue(), subtree="subtree" in call.request.query)


def _applications(call: _Call) -> object:
    request, journal, partition = call
    queue = call.queue() if "queue" in request.match_info else ""
    state = request.match_info.get("state", "active").lower()
    if queue and state != "active":
        raise Failure(400, "Only the application state 'active' is allowed for a queue")
    if state in ("completed", "rejected"):
        ended, rejected = partition.ended_applications(), state == "rejected"
        return applications.ended(
            journal, (app for app in ended if (app.state is AppState.REJECTED) == rejected)
        )
    if state != "active":
        raise Failure(400, "Only these application states are allowed: active, rejected, completed")
    status = request.query.get("status", "").lower() if "state" in request.match_info else ""
    if status and status not in _ACTIVE_STATES:
        raise Failure(400, f"Only these active statuses are allowed: {', '.join(_ACTIVE_STATES)}")
    return applications.listed(
        journal, partition, partition.application_ids(queue), _ACTIVE_STATES.get(status)
    )


def _application(call: _Call) -> object:
    queue = call.queue() if "queue" in call.request.match_info else ""
    if (app := call.partition.application(call.request.match_info["id"])) and queue in ("", app.queue):
        return applications.one(call.journal, call.partition, app)
    raise Failure(404, "Application not found")


def _node(call: _Call) -> object:
    if node := call.partition.node(call.request.match_info["id"]):
        return nodes.node(call.journal, call.partition, node)
    raise Failure(404, "Node not found")


def _usage(kind: UsageKind, call: _Call) -> object:
    name = call.name("name")
    if not (is_user_name if kind == "user" else is_group_name)(name):
        raise Failure(400, f"Invalid {kind} name")
    if found := next(usage.listed(kind, call.partition, name), None):
        return found
    raise Failure(404, f"{kind.capitalize()} not found")


_PARTITION_ROUTES: dict[str, Callable[[_Call], object]] = {
    "placementrules": lambda call: partitions.placement_rules(call.partition),
    "queues": lambda call: queues.tree(call.partition),
    "queue/{queue}": _queue,
    "queue/{queue}/applications": _applications,
    "queue/{queue}/applications/{state}": _applications,
    "queue/{queue}/application/{id}": _application,
    "applications/{state}": _applications,
    "application/{id}": _application,
    "nodes": lambda call: nodes.node_list(call.journal, call.partition),
    "node/{id}": _node,
    "usage/users": lambda call: usage.listed("user", call.partition),
    "usage/user/{name}": partial(_usage, "user"),
    "usage/groups": lambda call: usage.listed("group", call.partition),
    "usage/group/{name}": partial(_usage, "group"),
}


class RestRoutes:
    def __init__(self, registry: Registry, recorder: Recorder, replies: Replies) -> None:
        self._registry = registry
        self._recorder = recorder
        self._replies = replies
        self._events = EventRoutes(recorder, replies)
        self._health = Health(registry, recorder)
        self._validating = asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        recorder, started_at = self._recorder, self._registry.started_at
        overviews: dict[str, Callable[[Scope], object]] = {
            "clusters": lambda scope: (partitions.cluster(started_at, *each) for each in scope.partitions()),
            "partitions": lambda scope: (partitions.summary(*each) for each in scope.partitions()),
            "history/apps": partial(partitions.application_history, recorder),
            "history/containers": partial(partitions.container_history, recorder),
            "scheduler/node-utilizations": _utilizations,
        }
        for path, view in overviews.items():
            add_route(app, f"/ws/v1/{path}", partial(self._overview, view))
        for path, partition_view in _PARTITION_ROUTES.items():
            add_route(
                app, f"/ws/v1/partition/{{partition}}/{path}", partial(self._in_partition, partition_view)
            )
        add_route(app, "/ws/v1/config", self._config)
        add_route(app, "/ws/v1/validate-conf", self._validate, "POST")
        add_route(app, "/ws/v1/scheduler/healthcheck", public(partial(self._healthcheck)))
        add_route(app, "/ws/v1/events/batch", self._events.batch)
        add_route(app, "/ws/v1/events/stream", self._events.stream)
        add_route(app, "/ws/v1/fullstatedump", _to_debug)
        add_route(app, "/ws/v1/stack", _to_debug)
        add_route(app, "/debug/fullstatedump", self._state_dump)
        add_route(app, "/debug/stack", self._stack)

    async def _overview(self, view: Callable[[Scope], object], request: web.Request) -> web.StreamResponse:
        scope = Scope.of(request)
        key = scope.key, self._recorder.history[-1][0] if self._recorder.history else 0
        return await self._replies.json(request, key, lambda: view(scope.again(request)))

    async def _in_partition(
        self, view: Callable[[_Call], object], request: web.Request
    ) -> web.StreamResponse:
        scope = Scope.of(request)

        def build() -> object:
            rm, partition = scope.again(request).partition(request.match_info["partition"])
            return view(_Call(request, self._recorder.journals[rm.id], partition))

        key = scope.key, "subtree" in request.query, request.query.get("status")
        return await self._replies.json(request, key, build)

    async def _config(self, request: web.Request) -> web.StreamResponse:
        rm = Scope.of(request).only()
        config, extra = (rm.scheduler.config, rm.extra_config) if rm else (self._registry.default_config, {})
        key = config.checksum, tuple(extra.items())
        if request.headers.get("Accept") == "application/json":
            return await self._replies.json(request, key, lambda: configuration.as_json(config, extra))
        return await self._replies.send(
            request, (key, _YAML), lambda: configuration.as_yaml(config, extra), _YAML
        )

    async def _validate(self, request: web.Request) -> web.StreamResponse:
        text = bytearray()
        while len(text) <= MAX_BYTES and (more := await request.content.read(MAX_BYTES)):
            text += more
        verdict = await asyncio.shield(self._validate_in_turn(bytes(text)))
        return await self._replies.json(request, object(), lambda: verdict)

    async def _validate_in_turn(self, text: bytes) -> Fields:
        """It cannot be sliced, so it runs in a thread, which goes on even if the caller hangs up."""
        async with self._validating:
            await self._replies.pacer.turn()
            verdict, seconds = await asyncio.to_thread(_timed_validation, text)
            self._replies.pacer.charge(seconds)
            return verdict

    async def _healthcheck(self, request: web.Request) -> web.StreamResponse:
        return await self._replies.json(request, None, self._health.report, fresh=True)

    async def _state_dump(self, request: web.Request) -> web.StreamResponse:
        asked = Scope.of(request)

        def build() -> Iterator[bytes]:
            scope = asked.again(request)
            streams = self._events.open_streams(scope)
            return json_pieces(
                debug.state_dump(self._registry.started_at, self._recorder, scope, streams), b"\n"
            )

        return await self._replies.send(request, asked.key, build, fresh=True)

    async def _stack(self, request: web.Request) -> web.StreamResponse:
        return await self._replies.send(request, None, debug.stacks, "text/plain; charset=UTF-8", fresh=True)


def add_route(app: web.Application, path: str, handler: Handler, method: str = "GET") -> None:
    """With its CORS preflight, and a redirect for a stray slash."""
    path = re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", path)  # by default a value could hold no brace
    app.add_routes(
        [
            web.route(method, path, handler),
            web.options(path, preflight),
            web.route(method, f"{path}/", _unslash),
        ]
    )


def _timed_validation(text: bytes) -> tuple[Fields, float]:
    start = time.thread_time()
    return configuration.validate(text), time.thread_time() - start


def _utilizations(scope: Scope) -> object:
    found = scope.partitions()
    return (nodes.utilization(rm.id, partition) for rm, partition in found) if found else None


@public
async def _unslash(request: web.Request) -> web.Response:
    return _redirect(request, request.rel_url.raw_path.removesuffix("/"))


@public
async def _to_debug(request: web.Request) -> web.Response:
    return _redirect(request, request.path.replace("/ws/v1/", "/debug/"))


def _redirect(request: web.Request, path: str) -> web.Response:
    query = request.rel_url.raw_query_string
    location = f"{path}?{query}" if query else path
    return web.Response(status=307 if request.method == "POST" else 301, headers={"Location": location})
