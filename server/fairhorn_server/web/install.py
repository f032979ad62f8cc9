"""Putting the parts together."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from ..driver.registry import Registry
from ..history.service import History
from . import cors
from .metrics.scrape import MetricsRoutes
from .page.routes import PageRoutes
from .records.recorder import Recorder
from .replies import Replies, errors_as_json
from .rest.routes import RestRoutes


def install(app: web.Application, registry: Registry, history: History | None) -> None:
    """Call before any resource manager registers."""
    recorder, replies = Recorder(), Replies(registry.pacer)
    registry.observers.append(recorder)
    if history:
        history.on_use = recorder.tallies.add_use

    async def keep_history(_app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(recorder.keep_history())
        yield
        task.cancel()

    app.cleanup_ctx.append(keep_history)
    app.middlewares.append(errors_as_json)
    app.on_response_prepare.append(cors.add_headers)
    RestRoutes(registry, recorder, replies).add_to(app)
    MetricsRoutes(recorder, replies, history).add_to(app)
    PageRoutes(replies, history).add_to(app)
