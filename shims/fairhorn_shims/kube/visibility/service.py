"""`--visibility`: explanations as a resource of the Kubernetes API, which can only be read."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from fairhorn_contract.text import quote
from fairhorn_contract.visibility import GROUP, KIND_SEPARATOR, RESOURCE, VERSION
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import SchedulerError
from fairhorn_shims.kube.answers.questions import explain_in, for_reader
from fairhorn_shims.kube.shim import Shim
from fairhorn_shims.kube.term import Term
from fairhorn_shims.kube.visibility.callers import Caller, FrontProxy
from fairhorn_shims.kubeapi import ApiError, Certificate, connect, serve_http

_API_VERSION = f"{GROUP}/{VERSION}"
_KIND = "Explanation"
_ANSWER_SECONDS = 25
# Beyond this many, a namespace's names stay hidden without the API server being asked.
_MOST_NAMESPACES_REVIEWED = 16
_REASONS = {401: "Unauthorized", 403: "Forbidden", 404: "NotFound", 503: "ServiceUnavailable"}


@asynccontextmanager
async def serve_visibility(shim: Shim, address: str, chain: Path, key: Path) -> AsyncIterator[None]:
    """Raises CredentialsError or OSError if it cannot start."""
    certificate = Certificate(chain, key, asks_clients=True)
    # A client of its own, so that a question neither waits behind binds nor holds one up.
    async with connect(shim.options.kubeconfig, component="fairhorn-visibility", concurrency=4) as api:
        proxy = FrontProxy(api, certificate)
        routes = [
            web.get(f"/apis/{_API_VERSION}", _discovery),
            web.get(
                f"/apis/{_API_VERSION}/namespaces/{{namespace}}/{RESOURCE}/{{name}}",
                _Explanations(shim, proxy).get,
            ),
        ]
        following = asyncio.gather(proxy.informer.run(), certificate.follow())
        try:
            async with serve_http(address, routes, certificate.context):
                yield
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)


async def _discovery(_: web.Request) -> web.Response:
    """Standbys answer this too, or the API server would take the whole API for unavailable."""
    resource = {"name": RESOURCE, "singularName": _KIND.lower(), "kind": _KIND}
    return web.json_response(
        {
            "apiVersion": "v1",
            "kind": "APIResourceList",
            "groupVersion": _API_VERSION,
            "resources": [{**resource, "namespaced": True, "verbs": ["get"]}],
        }
    )


class _Explanations:
    def __init__(self, shim: Shim, proxy: FrontProxy) -> None:
        self._shim = shim
        self._proxy = proxy
        # However many ask, scheduling gives way to one question at a time.
        self._turn = asyncio.Lock()

    async def get(self, request: web.Request) -> web.Response:
        caller = self._proxy.caller(request)
        if caller is None:
            return _failure(401, "ask through the Kubernetes API server")
        namespace, name = request.match_info["namespace"], request.match_info["name"]
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._answer(caller, namespace, name)
        except TimeoutError:
            return _failure(503, "the scheduler is too busy to answer; try again")
        except (ApiError, SchedulerError) as error:
            return _failure(503, f"Fairhorn cannot answer: {error}")

    async def _answer(self, caller: Caller, namespace: str, name: str) -> web.Response:
        term = self._shim.term
        if (why := self._shim.unavailable) or term is None:
            return _failure(503, why, elsewhere=True)
        if not await caller.may("get", RESOURCE, namespace, group=GROUP, name=name):
            return _failure(403, f"{caller.user} may not get {RESOURCE}.{GROUP} in namespace {namespace}")
        kind, named = name.split(KIND_SEPARATOR, 1) if KIND_SEPARATOR in name else ("pod", name)
        async with self._turn:
            answers = await explain_in(term, namespace, kind, named)
        if not answers:
            what = f"pod {quote(named)}" if kind == "pod" else f"pod of {quote(f'{kind}/{named}')}"
            return _failure(404, f"there is no {what} in namespace {namespace}")
        return web.json_response(
            {
                "apiVersion": _API_VERSION,
                "kind": _KIND,
                "metadata": {"name": name, "namespace": namespace},
                "explanations": list(map(_published, await _as_seen_by(caller, term, namespace, answers))),
            }
        )


async def _as_seen_by(
    caller: Caller, term: Term, namespace: str, answers: list[admin.Explanation]
) -> list[admin.Explanation]:
    """With the names of another namespace only if the caller may list its pods."""
    mentioned: dict[str, None] = {}

    def is_own(other: str) -> bool:
        if other != namespace:
            mentioned[other] = None
        return other == namespace

    hidden = for_reader(term, answers, is_own)
    others = list(mentioned)[:_MOST_NAMESPACES_REVIEWED]
    visible = {each for each in others if await caller.may("list", "pods", each)}
    return for_reader(term, answers, {namespace, *visible}.__contains__) if visible else hidden


def _published(answer: admin.Explanation) -> dict[str, Any]:
    """Field by field, so that one which is added later is not shown before someone has thought about it."""
    causes = [
        admin.Cause(
            reason=each.reason,
            message=each.message,
            remedy=each.remedy,
            shortfall=each.shortfall,
            exact_shortfall=each.exact_shortfall,
        )
        for each in answer.causes
    ]
    return MessageToDict(
        admin.Explanation(
            application_id=answer.application_id,
            pod=answer.pod,
            workload=answer.workload,
            queue=answer.queue,
            summary=answer.summary,
            node_id=answer.node_id,
            count=answer.count,
            resources=answer.resources,
            exact_resources=answer.exact_resources,
            causes=causes,
            place_in_line=answer.place_in_line,
            line_length=answer.line_length,
            estimated_start=answer.estimated_start if answer.HasField("estimated_start") else None,
            estimate_basis=answer.estimate_basis,
            waiting_since=answer.waiting_since,
            override=answer.override if answer.override.ListFields() else None,
            # Only the shim's own placeholders have a key and no pod.
            allocation_key=answer.pod or ("a placeholder" if answer.allocation_key else ""),
        )
    )


def _failure(code: int, message: str, *, elsewhere: bool = False) -> web.Response:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": _REASONS[code]}
    response = web.json_response({**status, "code": code, "message": message}, status=code)
    if elsewhere:
        # kubectl tries again up to ten times, and each new connection may reach the leader.
        response.headers["Retry-After"] = "1"
        response.force_close()
    return response
