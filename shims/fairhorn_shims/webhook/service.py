"""The webhook as a process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import structlog
from aiohttp import web

from fairhorn_contract.constraints import Alternative
from fairhorn_shims.kubeapi import Certificate, connect, serve_health, serve_http

from .admission import Admission, CheckQueues
from .review import Denied, Request, Review, denied

log = structlog.get_logger()


@dataclass(frozen=True)
class WebhookSettings:
    listen: str
    tls_cert: Path
    tls_key: Path
    kubeconfig: Path | None = None
    http: str = "off"
    config_namespace: str | None = None
    names: Sequence[str] = ("fairhorn",)
    trusted_users: Sequence[str] = ()
    owned_nodes: Alternative = ()


async def run_webhook(settings: WebhookSettings, check_queues: CheckQueues) -> None:
    """Until cancelled. Raises CredentialsError or OSError if it cannot start."""
    certificate = Certificate(settings.tls_cert, settings.tls_key)
    async with connect(settings.kubeconfig, component="fairhorn-webhook") as api:
        namespace = settings.config_namespace or api.namespace
        admission = Admission(
            api, namespace, settings.names, settings.trusted_users, settings.owned_nodes, check_queues
        )
        routes = [
            web.post("/mutate", partial(_handle, admission, admission.mutate)),
            web.post("/validate-conf", partial(_handle, admission, admission.validate)),
        ]
        async with (
            serve_http(settings.listen, routes, certificate.context),
            serve_health(settings.http, lambda: admission.synced),
        ):
            log.info("serving", address=settings.listen, config_namespace=namespace)
            await asyncio.gather(admission.run(), certificate.follow())


async def _handle(
    admission: Admission, decide: Callable[[Request], Awaitable[bytes]], incoming: web.Request
) -> web.Response:
    if not admission.synced:
        raise web.HTTPServiceUnavailable(text="the settings are not read yet\n")
    try:
        request = msgspec.json.decode(await incoming.read(), type=Review).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}\n") from None
    try:
        answer = await decide(request)
    except Denied as why:
        log.info(
            "denied",
            kind=request.kind.kind,
            namespace=request.namespace,
            user=request.user_info.username,
            why=str(why),
        )
        answer = denied(request, why)
    return web.Response(body=answer, content_type="application/json")
