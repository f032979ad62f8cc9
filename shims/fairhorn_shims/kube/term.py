"""One term as leader: all that the shim knows, built afresh from the API server."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

from fairhorn_shims.kube.answers.owned_nodes import OwnedNodes
from fairhorn_shims.kube.configuration import ConfigSource
from fairhorn_shims.kube.context import Context
from fairhorn_shims.kube.devices.tracker import Devices
from fairhorn_shims.kube.extension import Extension
from fairhorn_shims.kube.gangs import Gangs
from fairhorn_shims.kube.inbound.daemons import Daemons
from fairhorn_shims.kube.inbound.disruption_budgets import DisruptionBudgets
from fairhorn_shims.kube.inbound.mirror import Mirror
from fairhorn_shims.kube.inbound.promises import Promises
from fairhorn_shims.kube.inbound.queue_labels import QueueLabels
from fairhorn_shims.kube.inbound.quotas import QuotaUpdates
from fairhorn_shims.kube.inbound.recount import Recount
from fairhorn_shims.kube.inbound.stranded import StrandedPods
from fairhorn_shims.kube.outbound.binder import Binder
from fairhorn_shims.kube.outbound.decisions import Decisions
from fairhorn_shims.kube.outbound.observer import Observer
from fairhorn_shims.kube.outbound.stopper import Stopper
from fairhorn_shims.kube.outbound.waiting import WaitingReporter
from fairhorn_shims.kube.overrides.keeper import Overrides
from fairhorn_shims.kube.queue_status import QueueStatus
from fairhorn_shims.kube.storage.tracker import Volumes
from fairhorn_shims.kube.topology.network import Network

log = structlog.get_logger()


def _extensions(context: Context, mirror: Mirror, promises: Promises, devices: Devices) -> list[Extension]:
    extensions = [Recount(context, mirror), QuotaUpdates(context, mirror)]
    extensions += [network := Network(context, mirror), Gangs(context, mirror, network)]
    extensions += [DisruptionBudgets(context, mirror.pods), StrandedPods(context, mirror.pods)]
    extensions += [promises, Daemons(context, mirror, promises)]
    extensions += [Volumes(context, mirror), devices]  # after gangs, whose task groups they look at
    if context.options.observe:
        return extensions
    return [QueueLabels(context), *extensions, QueueStatus(context)]


async def _complain_of_silence() -> None:
    await asyncio.sleep(5)
    while True:
        log.warning("cannot reach the scheduler; still trying")
        await asyncio.sleep(60)


class Term:
    def __init__(self, context: Context, source: ConfigSource) -> None:
        self.context = context
        self.mirror = Mirror(context)
        self.names = self.mirror.names
        self.owned_nodes = OwnedNodes(context)
        self.ready = False
        """The scheduler has been told everything."""
        self._source = source
        self._waiting: WaitingReporter | None = None
        self._workers: list[Callable[[], Coroutine[Any, Any, None]]] = [
            self._watch,
            self._follow_configuration,
        ]
        pods, promises = self.mirror.pods, Promises(context, self.mirror)
        devices = Devices(context, self.mirror)
        if context.options.observe:
            observer = Observer(context, pods)
            self._workers += [
                observer.run,
                Decisions(context, self.mirror, self.names, observer, observer).run,
            ]
        else:
            binder, stopper = (
                Binder(context, self.mirror, promises, devices),
                Stopper(context, pods, self.names),
            )
            self._waiting = WaitingReporter(context, pods, self.names)
            decisions = Decisions(context, self.mirror, self.names, binder, stopper)
            self._workers += [binder.run, stopper.run, self._waiting.run, decisions.run]
        context.extensions.extend(
            [self.names, self.owned_nodes, *_extensions(context, self.mirror, promises, devices)]
        )
        self.gangs = next(each for each in context.extensions if isinstance(each, Gangs))
        self.overrides = Overrides(context, self.mirror, self.gangs)
        context.extensions.append(self.overrides)  # last: it goes by the application that the rest chose

    async def run(self) -> None:
        context = self.context
        # The client closes last, or whatever waits for the scheduler would fail as the term ends.
        async with asyncio.TaskGroup() as connection, asyncio.TaskGroup() as background:
            for extension in context.extensions:
                background.create_task(extension.run())
            await context.cluster.synced()
            for extension in context.extensions:
                await extension.synced()
            # All is put before the client connects, so no ask is placed before every running pod is counted.
            await self.mirror.start()
            for extension in context.extensions:
                extension.started()
            log.info(
                "registering",
                rm=context.rm_id,
                nodes=len(self.mirror.nodes),
                pods=len(self.mirror.pods.records),
            )
            complaint = background.create_task(_complain_of_silence())
            connection.create_task(self._stay_connected(connected := asyncio.Event()))
            await connected.wait()
            async with asyncio.TaskGroup() as workers:
                complaint.cancel()
                for work in self._workers:
                    workers.create_task(work())
                await context.client.flush()
                self.ready = True
                log.info(
                    "observing" if context.options.observe else "scheduling", names=context.options.names
                )

    async def _stay_connected(self, connected: asyncio.Event) -> None:
        async with self.context.client:
            connected.set()
            await asyncio.Future()

    async def _watch(self) -> None:
        async for fresh, response in self.context.client.watch(waiting=True, queues=True):
            try:
                for extension in self.context.extensions:
                    extension.watched(fresh, response)
                if self._waiting:
                    self._waiting.watched(response)
            except Exception:
                log.exception("cannot act on the scheduler's state; carrying on")

    async def _follow_configuration(self) -> None:
        def reloaded(settings_changed: bool) -> None:
            pods = self.mirror.pods
            for record in [each for each in pods.records.values() if each.rejection and not each.failure]:
                pods.reject(record, "")
            if settings_changed:
                pods.reconcile_all(each for each in pods.records.values() if not each.node)

        await self._source.follow(self.context.client, reloaded)
