"""The applications that pods belong to, and their names in the scheduler."""

import itertools
from collections.abc import Iterator

from fairhorn_shims.client import Application
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.translate.applications import ApplicationSpec, Identity


class Applications:
    def __init__(self, context: Context) -> None:
        self.by_id: dict[str, App] = {}
        self._by_identity: dict[Identity, App] = {}
        self._context = context

    def find(self, identity: Identity) -> App | None:
        return self._by_identity.get(identity)

    def join(self, record: PodRecord, spec: ApplicationSpec) -> App:
        """Make a pod a member, and submit the application if the scheduler does not have it."""
        app = self._by_identity.get(spec.identity)
        if app and app.live and not app.members and (spec != app.spec or spec.placeholder_total):
            # A job run again must not inherit the queue, or the used-up gang, of its last run.
            self._context.client.remove_application(app.id)
            self.ended(app)
            app = None
        app = app or self._add(spec)
        if not (app.live and app.members):
            app.originator = record.uid
        app.members[record.uid] = record
        record.app = app
        if not app.live:
            self._put(app, spec)
        return app

    def submit(self, spec: ApplicationSpec) -> App:
        """Give the scheduler an application that has no pod yet."""
        app = self._by_identity.get(spec.identity) or self._add(spec)
        self._put(app, spec)
        return app

    def _add(self, spec: ApplicationSpec) -> App:
        app = App(self.free_id(spec), spec)
        self.by_id[app.id] = self._by_identity[spec.identity] = app
        return app

    def _put(self, app: App, spec: ApplicationSpec) -> None:
        app.spec, app.live = spec, True
        application = request(app.id, spec)
        for extension in self._context.extensions:
            application = extension.request_for(app, application)
        self._context.client.put_application(application)
        for extension in self._context.extensions:
            extension.application_started(app)

    def leave(self, record: PodRecord) -> None:
        if app := record.app:
            del app.members[record.uid]
            record.app = None
            self._forget_if_unused(app)

    def ended(self, app: App) -> None:
        app.live, app.queue = False, ""
        for extension in self._context.extensions:
            extension.application_ended(app)
        self._forget_if_unused(app)

    def free_id(self, spec: ApplicationSpec) -> str:
        return next(name for name in _names(spec) if name not in self.by_id)

    def _forget_if_unused(self, app: App) -> None:
        if not app.live and not app.members and self.by_id.get(app.id) is app:
            del self.by_id[app.id], self._by_identity[app.spec.identity]


def request(app_id: str, spec: ApplicationSpec) -> Application:
    return Application(
        app_id,
        queue=spec.queue,
        user=spec.user,
        groups=spec.groups,
        tags=spec.tags,
        placeholder_total=spec.placeholder_total,
        placeholder_timeout=spec.placeholder_timeout,
        hard_gang=spec.hard_gang,
    )


def _names(spec: ApplicationSpec) -> Iterator[str]:
    qualified = f"{spec.id}@{spec.queue if spec.catch_all and spec.queue else spec.namespace}"
    yield from (spec.id, qualified)
    yield from (f"{qualified}-{number}" for number in itertools.count(2))
