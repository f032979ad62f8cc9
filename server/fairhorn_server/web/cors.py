"""Which pages of other origins may read the REST API."""

import ipaddress
from contextlib import suppress

from aiohttp import web
from yarl import URL

from ..errors import Refusal
from .access import AUTHENTICATOR, public


@public
async def preflight(_request: web.Request) -> web.Response:
    return web.Response()


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if not request.path.startswith(("/ws/v1/", "/debug/")):
        return
    needs_token = _needs_token(request.app)
    origin = request.headers.get("Origin")
    # Loopback is all that guards an open server, and any site that its user visits runs inside that guard.
    if origin and not needs_token and _is_loopback(f"//{request.host}") and not _is_loopback(origin):
        return
    posts = request.path.endswith("/validate-conf")
    allowed = "X-Requested-With,Content-Type,Accept,Origin" + (",Authorization" if needs_token else "")
    response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["Access-Control-Allow-Methods"] = "OPTIONS, POST" if posts else "GET, OPTIONS"
    response.headers["Access-Control-Allow-Headers"] = allowed


def _needs_token(app: web.Application) -> bool:
    with suppress(Refusal):
        app[AUTHENTICATOR].authenticate("")
        return False
    return True


def _is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = URL(url).host or ""
        if host.rpartition(".")[2] == "localhost":
            return True
        address = ipaddress.ip_address(host)
        # Some browsers send 0.0.0.0 to loopback, and ::ffff:127.0.0.1 goes there too.
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return False
