"""Admin.OverrideApplication."""

from grpc import StatusCode

from fairhorn_proto import admin_pb2 as admin
from fairhorn_scheduler import ApplicationView, Override, Rejected

from ..driver.manager import ResourceManager
from ..errors import Refusal
from ..logs import log
from ..translate import state
from ..translate.values import shorten
from .pages import partitions_named


async def override_application(rm: ResourceManager, request: admin.OverrideRequest) -> admin.OverrideResponse:
    if not (request.HasField("held") or request.HasField("new_priority") or request.queue):
        raise Refusal(StatusCode.INVALID_ARGUMENT, "give held, priority, own_priority or queue")
    app = _only_application(rm, request)
    try:
        override = rm.override(app, _changed(app.override, request))
    except Rejected as rejection:
        raise Refusal(StatusCode.FAILED_PRECONDITION, str(rejection)) from None
    log.info("overridden", rm=rm.id, application=app.id, override=override.encode())
    response = admin.OverrideResponse()
    for partition in partitions_named(rm, app.partition):
        async for some in rm.pacer.slices(state.application_messages(partition, [app.id])):
            response.applications.extend(filter(None, some))
    return response


def _only_application(rm: ResourceManager, request: admin.OverrideRequest) -> ApplicationView:
    found = [app for each in partitions_named(rm, request.partition) if (app := each.application(request.id))]
    name = shorten(request.id, 200)
    if not found:
        raise Refusal(StatusCode.NOT_FOUND, f"no live application is named {name!r}")
    if len(found) > 1:
        partitions = ", ".join(app.partition for app in found)
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"{name!r} is in the partitions {partitions}; name one")
    return found[0]


def _changed(old: Override, request: admin.OverrideRequest) -> Override:
    kept = None if request.own_priority else old.priority
    return Override(
        held=request.held if request.HasField("held") else old.held,
        priority=request.priority if request.HasField("priority") else kept,
        queue=request.queue or old.queue,
    )
