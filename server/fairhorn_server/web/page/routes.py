"""The page's files, which anyone may fetch, and its data, which needs the same token as the REST API."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from fairhorn_scheduler import PartitionReader

from ...history.service import History
from ..access import public
from ..replies import Replies
from ..scope import Scope
from . import applications, cluster, usage

_TYPES = {
    "html": "text/html; charset=UTF-8",
    "css": "text/css; charset=UTF-8",
    "js": "text/javascript; charset=UTF-8",
    "svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}

View = Callable[[PartitionReader, Mapping[str, str]], object]


class PageRoutes:
    def __init__(self, replies: Replies, history: History | None) -> None:
        self._history = history
        self._replies = replies

    def add_to(self, app: web.Application) -> None:
        for file in (files(__package__) / "static").iterdir():
            if content_type := _TYPES.get(file.name.rpartition(".")[2]):
                path = "/" if file.name == "index.html" else f"/page/{file.name}"
                app.router.add_get(path, self._file(file.read_bytes(), content_type))
        app.router.add_get("/page/partitions", self._partitions)
        app.router.add_get("/page/usage", self._usage)
        for view in (cluster.queues, cluster.nodes, cluster.node, applications.applications):
            app.router.add_get(f"/page/{view.__name__}", partial(self._view, view))

    def _file(self, content: bytes, content_type: str) -> Handler:
        @public
        async def send(request: web.Request) -> web.StreamResponse:
            return await self._replies.send(request, None, lambda: [content], content_type, headers=_HEADERS)

        return send

    async def _partitions(self, request: web.Request) -> web.StreamResponse:
        scope = Scope.of(request)

        def build() -> object:
            return [{"rm": rm.id, "partition": each.name} for rm, each in scope.again(request).partitions()]

        return await self._replies.json(request, scope.key, build)

    async def _usage(self, request: web.Request) -> web.StreamResponse:
        rm, partition = Scope.of(request).partition(request.query.get("partition", "default"))
        plot = await usage.plot(self._history, rm.id, partition.name, request.query)
        return await self._replies.json(request, object(), lambda: plot)

    async def _view(self, view: View, request: web.Request) -> web.StreamResponse:
        scope = Scope.of(request)

        def build() -> object:
            rm, partition = scope.again(request).partition(request.query.get("partition", "default"))
            rm.catch_up()
            return view(partition, request.query)

        return await self._replies.json(request, (scope.key, request.query_string), build)
