"""The points at which gangs, volumes and queue status hook into the shim."""

from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.client import Allocation, Application, Event
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App, PodRecord, Waiting
from fairhorn_shims.kube.translate.applications import ApplicationSpec
from fairhorn_shims.kube.translate.nodes import NodeView


class Extension:
    """Each method does nothing until it is overridden. An instance lives as long as one term as leader."""

    async def run(self) -> None:
        """Background work, from before the first pod is sent until cancelled."""

    async def synced(self) -> None:
        """Return once the first pod may be sent."""

    def started(self) -> None:
        """Every pod has been put, and the scheduler is about to hear of them."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Any pod, finished and foreign ones too, before the shim acts on the change.

        At the start every pod is announced, oldest first, before any is sent.
        """

    def node_for(self, name: str, view: NodeView) -> NodeView:
        """What to send for an owned node. `Mirror.update_node` has it asked again."""
        return view

    def application_for(self, record: PodRecord, spec: ApplicationSpec) -> ApplicationSpec:
        """The application of an owned pod. May raise Held, unless the pod has a node."""
        return spec

    def request_for(self, app: App, request: Application) -> Application:
        """What to send for an application."""
        return request

    def application_started(self, app: App) -> None:
        """It has just been put, and its first pod is about to be."""

    def application_ended(self, app: App) -> None:
        """It completed, failed, was rejected or gave way to a new one, and has no allocation left."""

    def allocation_for(self, record: PodRecord, allocation: Allocation) -> Allocation:
        """What to send for a pod of `record.app`. May raise Held, unless the pod has a node."""
        return allocation

    def intercept(self, event: Event) -> bool:
        """Sees each of the scheduler's events first. True keeps it from the shim."""
        return False

    def watched(self, fresh: bool, response: admin.WatchResponse) -> None:
        """Sees each response of the watch of waiting asks and queues."""

    def waiting_for(self, record: PodRecord, asks: admin.WaitingAsks, waiting: Waiting) -> Waiting:
        """What to tell a pod whose own ask waits."""
        return waiting
