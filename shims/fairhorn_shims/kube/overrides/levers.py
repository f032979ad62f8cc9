"""Passes an operator's request on for the job that it names, and answers once the outcome is stored."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable

from grpc import StatusCode

from fairhorn_contract.text import quote
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.answers.questions import find, singular
from fairhorn_shims.kube.overrides.keeper import MOST_JOBS
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.term import Term
from fairhorn_shims.kube.translate.workloads import workload_id
from fairhorn_shims.kubeapi import ApiError

Forward = Callable[[admin.OverrideRequest], Awaitable[admin.OverrideResponse]]

_ANSWER_SECONDS = 20.0


class Declined(Exception):
    def __init__(self, message: str, code: StatusCode = StatusCode.FAILED_PRECONDITION) -> None:
        super().__init__(message)
        self.code = code


async def override(term: Term, request: admin.OverrideRequest, forward: Forward) -> admin.OverrideResponse:
    """Raises Declined. Make one call at a time."""
    if term.context.options.observe:
        raise Declined("this shim only observes; ask the one that schedules")
    response, overrides = admin.OverrideResponse(), term.overrides
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            with contextlib.ExitStack() as afterwards:
                afterwards.callback(overrides.drop_unused)
                for app in _applications(term, request, afterwards):
                    heard, request.id = overrides.expect(app), app.id
                    await term.context.client.flush()
                    response.MergeFrom(await forward(request))
                    await heard.wait()
            await overrides.stored.flush()
    except TimeoutError:
        raise Declined("it is not certain that this took effect; try again", StatusCode.UNAVAILABLE) from None
    except ApiError as error:
        where = f"the ConfigMap {overrides.stored.name} cannot be written"
        raise Declined(f"this is in force, but a restart would undo it, since {where}: {error}") from None
    return response


def _applications(term: Term, request: admin.OverrideRequest, afterwards: contextlib.ExitStack) -> list[App]:
    app, records = _named(term, request.id, afterwards)
    specs = [each.app.spec for each in records if each.app] if app is None else [app.spec]
    if not specs:
        why = next((each.held.message for each in records if each.held), "it is in none of the queues")
        raise Declined(f"{quote(request.id)} has not been handed to the scheduler: {why}")
    if not all(map(term.overrides.has_room_for, specs)):
        raise Declined(f"{MOST_JOBS} jobs have an override, which is the limit; pause their queue instead")
    shared = {} if app else _sharing_a_catch_all(term, records)
    if request.queue:  # before any is asked, so that no job is moved in part
        leaving = {record for members in shared.values() for record in members}
        whole = _applications_of(term, app, [each for each in records if each not in leaving])
        _require_none_placed([*leaving, *(record for each in whole for record in each.members.values())])
    for (catch_all, _), members in shared.items():
        term.overrides.set_apart(catch_all.spec, members)
    return _applications_of(term, app, records)


def _applications_of(term: Term, app: App | None, records: list[PodRecord]) -> list[App]:
    return term.overrides.with_other_stages([app] if app else (each.app for each in records if each.app))


def _require_none_placed(records: list[PodRecord]) -> None:
    if running := min((each.pod.full_name for each in records if each.node), default=""):
        raise Declined(f"{running} runs, and only a job of which nothing runs can be moved")


def _named(term: Term, name: str, afterwards: contextlib.ExitStack) -> tuple[App | None, list[PodRecord]]:
    """An application that is named as such, or else the pods that have not ended."""
    app, pods = find(term, name)
    match name.split("/"):
        case [namespace, kind, group] if not (app or pods) and singular(kind) == "podgroup":
            if gang := term.gangs.of_pod_group(namespace, group):  # only an application can be overridden
                app = afterwards.enter_context(gang.some_application())
    if not (app or pods):
        raise Declined(f"no application, pod or workload is named {quote(name)}", StatusCode.NOT_FOUND)
    records = term.mirror.pods.records
    return app, [record for pod in pods if (record := records.get(pod.metadata.uid))]


def _sharing_a_catch_all(term: Term, records: list[PodRecord]) -> dict[tuple[App, str], list[PodRecord]]:
    """All the pods of each of these pods' workloads that shares an application with other workloads."""
    wanted = {(each.app, workload_id(each.pod)) for each in records if each.app and each.app.spec.catch_all}
    shared = defaultdict(list)
    for app in dict.fromkeys(each.app for each in records if each.app and each.app.spec.catch_all):
        for member in app.members.values():
            if (app, workload := workload_id(member.pod)) in wanted and workload != app.spec.id:
                shared[app, workload].append(member)
    return shared
