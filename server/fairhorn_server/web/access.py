"""Who may call a route."""

import ipaddress
from contextlib import suppress
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ..driver.registry import Registry
from ..errors import Refusal
from ..security.access import Authenticator
from ..security.tokens import Grant

HandlerT = TypeVar("HandlerT", bound=Handler)

REGISTRY = web.AppKey("registry", Registry)
AUTHENTICATOR = web.AppKey("authenticator", Authenticator)


def public(handler: HandlerT) -> HandlerT:
    """Let a route be called without credentials. All others need them."""
    handler.__dict__["is_public"] = True
    return handler


def grant_of(request: web.Request) -> Grant:
    """What the caller may see. Raises Refusal if the token has been revoked since the request came in."""
    return request.app[AUTHENTICATOR].authenticate(request.headers.get("Authorization", ""))


def door(*, needs_certificate: bool, any_host: bool) -> Middleware:
    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not getattr(request.match_info.handler, "is_public", False):
            if needs_certificate and not request.get_extra_info("peercert"):
                return _refuse(403, "this server needs a client certificate")
            if not any_host and not _names_this_machine(request):
                return _refuse(
                    403, "without --tokens or --insecure, the host in the URL must be localhost or an IP"
                )
            try:
                grant_of(request)
            except Refusal as refusal:
                return _refuse(401, str(refusal))
        return await handler(request)

    return admit


def _names_this_machine(request: web.Request) -> bool:
    """Any web site can point its own name at 127.0.0.1, and so have a browser read an open server."""
    with suppress(ValueError):
        host = request.url.host or ""
        return host.rpartition(".")[2] == "localhost" or bool(ipaddress.ip_address(host))
    return False


def _refuse(status: int, message: str) -> web.Response:
    body = {"status_code": status, "message": message, "description": message}
    return web.json_response(
        body, status=status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else None
    )
