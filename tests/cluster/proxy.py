"""A loopback proxy in front of the real API server, which records requests and injects faults."""

import asyncio
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.cluster.controlplane import write_kubeconfig
from tests.cluster.processes import LOOPBACK


@dataclass
class Request:
    method: str
    """The HTTP method, except that a watch is `WATCH`."""
    path: str
    query: dict
    body: object
    at: float
    status: int | None = None

    def matches(self, methods, path):
        return re.fullmatch(methods, self.method) and re.search(path, self.path)


@dataclass
class Fault:
    methods: str
    path: str
    when: Callable
    times: float
    answer: object
    applied: bool
    headers: dict
    hits: int = 0
    lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def lift(self):
        """Stop injecting, and let stalled requests go on."""
        self.times = 0
        self.lifted.set()


@dataclass
class EventFilter:
    chosen: Callable
    caught: list = field(default_factory=list)
    active: bool = True

    def release(self):
        """Deliver what was held, in order, and hold no more."""
        self.active = False
        for outbox, line in self.caught:
            outbox.put_nowait(line)

    def discard(self):
        """What was held is lost; hold no more."""
        self.active = False


def status_body(code, reason="Injected", **details):
    return {
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "injected fault",
        "metadata": {},
        "details": details,
    }


class FaultProxy:
    """`methods` and `path` are regular expressions, such as `"PATCH|PUT"` and `"/pods/a/binding$"`."""

    def __init__(self, cluster, kubeconfig):
        self.route = lambda path: path
        """Given the path of each request, returns the one to ask the API server for."""
        self.rewrite = lambda body: body
        """Given the bytes of each answer and watch event, returns those to pass on."""
        self.kubeconfig = kubeconfig
        self.requests = []
        self._cluster = cluster
        self._faults, self._filters, self._watches = [], [], {}

    def seen(self, methods, path=""):
        return [request for request in self.requests if request.matches(methods, path)]

    def count(self, methods, path=""):
        return len(self.seen(methods, path))

    def writes(self, path=""):
        return self.seen("POST|PUT|PATCH|DELETE", path)

    def fail(self, methods, path, answer, *, times=1, applied=False, headers=None, when=lambda request: True):
        """Meet the next `times` (None: all) matching requests with `answer`.

        That is an HTTP status, a `status_body`, "reset", or "stall" until the fault is lifted.
        With `applied`, the API server gets the request first, and only its answer is lost or late.
        """
        times = math.inf if times is None else times
        self._faults.append(Fault(methods, path, when, times, answer, applied, headers or {}))
        return self._faults[-1]

    def hold_events(self, chosen=lambda kind, body: True):
        """Keep back watch events for which `chosen(type, object)` holds; then `release` or `discard` them."""
        self._filters.append(EventFilter(chosen))
        return self._filters[-1]

    def watching(self, path=""):
        """How many watches are open."""
        return sum(1 for watched in self._watches.values() if re.search(path, watched))

    def end_watches(self, path="", how="close"):
        """`close` in good order, `reset`, or `expire` with a 410 ERROR event, which forces a relist."""
        if how == "expire":
            self.send_line(
                path, json.dumps({"type": "ERROR", "object": status_body(410, "Expired")}).encode()
            )
        self._post(path, "reset" if how == "reset" else "close")

    def send_line(self, path, line):
        """Put a line into the open watches."""
        self._post(path, line + b"\n")

    def _post(self, path, item):
        for outbox, watched in self._watches.items():
            if re.search(path, watched):
                outbox.put_nowait(item)

    async def __aenter__(self):
        self._upstream = aiohttp.ClientSession(
            self._cluster.url,
            connector=aiohttp.TCPConnector(ssl=self._cluster.tls(), limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**22,
        )
        application = web.Application(client_max_size=2**23)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0).start()
        self.endpoint = {"server": f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"}
        write_kubeconfig(self.kubeconfig, self.endpoint, {"token": self._cluster.token})
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _handle(self, incoming):
        data = await incoming.read()
        method = "WATCH" if "watch" in incoming.query else incoming.method
        now = asyncio.get_running_loop().time()
        request = Request(method, incoming.path, dict(incoming.query), json.loads(data or "null"), now)
        self.requests.append(request)
        armed = (f for f in self._faults if f.hits < f.times and request.matches(f.methods, f.path))
        fault = next((f for f in armed if f.when(request)), None)
        response = None
        if fault:
            fault.hits += 1
            if fault.applied:
                response = await self._forward(incoming, data)
            if fault.answer == "stall":
                await fault.lifted.wait()
            elif fault.answer == "reset":
                return _reset(incoming)
            else:
                body = status_body(fault.answer) if isinstance(fault.answer, int) else fault.answer
                response = web.json_response(body, status=body["code"], headers=fault.headers)
        if response is None:
            response = await self._forward(incoming, data)
        request.status = response.status
        return response

    async def _forward(self, incoming, data):
        headers = _pick(incoming.headers, "Authorization", "Content-Type", "Accept", "User-Agent")
        try:
            async with self._upstream.request(
                incoming.method,
                incoming.rel_url.with_path(self.route(incoming.path), keep_query=True),
                data=data,
                headers=headers,
            ) as answer:
                if "watch" in incoming.query and answer.ok:
                    return await self._relay(incoming, answer)
                headers = _pick(answer.headers, "Content-Type", "Retry-After")
                return web.Response(
                    status=answer.status, body=self.rewrite(await answer.read()), headers=headers
                )
        except aiohttp.ClientError:
            return _reset(incoming)

    async def _relay(self, incoming, answer):
        outbox = asyncio.Queue()
        self._watches[outbox] = incoming.path
        reader = asyncio.create_task(self._sift(answer, outbox))
        try:
            response = web.StreamResponse(headers={"Content-Type": "application/json"})
            await response.prepare(incoming)
            while isinstance(item := await outbox.get(), bytes):
                await response.write(item)
            return _reset(incoming) if item == "reset" else response
        finally:
            reader.cancel()
            del self._watches[outbox]

    async def _sift(self, answer, outbox):
        try:
            async for received in answer.content:
                line = self.rewrite(received)
                filters = [each for each in self._filters if each.active]
                event = json.loads(line) if filters else None
                catcher = next(
                    (each for each in filters if each.chosen(event["type"], event["object"])), None
                )
                if catcher:
                    catcher.caught.append((outbox, line))
                else:
                    outbox.put_nowait(line)
            outbox.put_nowait("close")
        except aiohttp.ClientError:
            outbox.put_nowait("reset")


def _pick(headers, *names):
    return {name: headers[name] for name in names if name in headers}


def _reset(incoming):
    if incoming.transport:
        incoming.transport.abort()
    return web.Response()
