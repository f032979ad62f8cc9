"""The shim as a whole: its connection, its Lease, and a term for each time that it leads."""

import asyncio

from fairhorn_shims.client import Client, Endpoint
from fairhorn_shims.kube.cluster import Cluster
from fairhorn_shims.kube.configuration import CLUSTER_ID, ConfigSource, QueueFile, Review
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.options import Options, OptionsError
from fairhorn_shims.kube.outbound.binder import CONCURRENCY
from fairhorn_shims.kube.term import Term
from fairhorn_shims.kubeapi import (
    ApiClient,
    ApiError,
    EventRecorder,
    Expectations,
    LeaderElector,
    StatusWriter,
    connect,
    resources,
)


class Shim:
    def __init__(
        self, options: Options, endpoint: Endpoint, review: Review, file: QueueFile | None = None
    ) -> None:
        self.options = options
        self.endpoint = endpoint
        self.term: Term | None = None
        self._review = review
        self._file = file
        self._elector: LeaderElector | None = None

    @property
    def unavailable(self) -> str:
        """Why this process cannot answer questions about the cluster. Empty if it can."""
        if self.term and self.term.ready:
            return "" if self.term.context.client.connected else "the shim is reconnecting to the scheduler"
        if self._standing_by and self._elector:
            return f"this replica is a standby; the leader is {self._elector.leader}"
        return "the shim is starting"

    def ready(self) -> bool:
        """A standby counts as ready, or no rollout of two replicas would ever finish."""
        return self._standing_by or not self.unavailable

    @property
    def _standing_by(self) -> bool:
        elector = self._elector
        return elector is not None and not elector.leading and elector.leader not in ("", elector.identity)

    async def run(self) -> None:
        """Until cancelled. Raises CredentialsError, OptionsError or SchedulerError."""
        options = self.options
        # Binds can take every slot, which is what makes Events wait for them.
        async with connect(options.kubeconfig, component="fairhorn", concurrency=CONCURRENCY) as api:
            await _check_selector(api, options.node_selector)
            try:
                if options.leader_elect and not options.observe:
                    self._elector = LeaderElector(
                        api,
                        options.lease_namespace or api.namespace,
                        options.lease_name or options.names[0],
                        lease_seconds=options.lease_seconds,
                    )
                    await self._elector.lead(lambda: self._lead(api))
                else:
                    await self._lead(api)
            except ExceptionGroup as group:
                raise _first(group) from None

    async def _lead(self, api: ApiClient) -> None:
        options = self.options
        # The lists begin only now, so they hold all that the last leader did.
        cluster = Cluster(api, options.node_selector)
        events, status = EventRecorder(api, "fairhorn"), StatusWriter(api)
        source = ConfigSource(api, events, options, self._file, self._review)
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (cluster, source) if options.observe else (cluster, source, events, status):
                    tasks.create_task(part.run())
                configuration = await source.first()
                settings = source.settings
                rm_id = options.rm_id or settings.get(CLUSTER_ID) or options.names[0]
                if options.observe and not options.rm_id:
                    rm_id += "-observer"  # under the same ID it would replace the shim that it watches
                client = Client(
                    self.endpoint,
                    rm_id,
                    config=configuration.queues,
                    extra_config=settings,
                    connect_timeout=None,
                )
                context = Context(
                    options, settings, rm_id, api, cluster, client, events, status, Expectations(api)
                )
                self.term = Term(context, source)
                await self.term.run()
        finally:
            self.term = None


async def _check_selector(api: ApiClient, selector: str) -> None:
    """Other failures may pass, and are left to the informer."""
    try:
        if selector:
            query = {"labelSelector": selector, "limit": "1"}
            await api.request("GET", resources.NODES.path(), query=query, attempts=1)
    except ApiError as error:
        if error.status == 400:
            raise OptionsError(f"--node-selector {selector!r}: {error.message}") from error


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
