"""The queue configuration and the settings: from a file, or from YuniKorn's two ConfigMaps."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import structlog
from prometheus_client import Gauge

from fairhorn_shims.client import Client, Refused
from fairhorn_shims.kube.options import Options
from fairhorn_shims.kube.stored import Stored
from fairhorn_shims.kubeapi import ApiClient, ApiError, Backoff, EventRecorder, configmaps, resources

log = structlog.get_logger()

CLUSTER_ID = "service.clusterId"
# `kubectl replace --force` deletes a ConfigMap and makes it again. No quota may lapse in between.
_REPLACEMENT_SECONDS = 2.0
CONFIGURATION_INVALID = Gauge(
    "fairhorn_configuration_invalid", "1 while the queue configuration is invalid, and so not in force."
)

Review = Callable[[str], Sequence[str]]
"""Gives the warnings about a queue configuration, or raises ValueError if it cannot be loaded."""


@dataclass(frozen=True)
class Configuration:
    queues: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    # Why it looks as if the queues had been put under the wrong key.
    misplaced: str = ""

    @classmethod
    def of(cls, values: Mapping[str, str]) -> Self:
        """From the keys of a ConfigMap."""
        settings = {key: value for key, value in values.items() if not key.endswith(".yaml")}
        return cls(
            values.get(configmaps.queues_key(values), ""), settings, configmaps.misplaced_queues(values)
        )

    def values(self) -> dict[str, str]:
        return {**self.settings, configmaps.queues_key(self.settings): self.queues}


class QueueFile:
    """The text of `--config`, which its reader replaces when the file changes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.changed = asyncio.Event()

    def replace(self, text: str) -> None:
        self.text = text
        self.changed.set()


class ConfigSource:
    def __init__(
        self, api: ApiClient, events: EventRecorder, options: Options, file: QueueFile | None, review: Review
    ) -> None:
        self.settings: dict[str, str] = {}
        """Those in force. A reload changes them in place."""
        namespace = options.config_namespace or api.namespace
        self._events = events
        self._options = options
        self._file = file
        self._review = review
        self._changed = file.changed if file else asyncio.Event()
        self._seen: Configuration | None = None
        self._informers = [] if file else configmaps.informers(api, namespace, self._changed.set)
        # Laid out like `yunikorn-configs`, so an administrator can read it and copy it back.
        self._last_good = Stored(api, namespace, f"{options.names[0]}-last-good")
        self._first = Configuration()
        self._in_force: Configuration | None = None
        self._maps_read = 0
        self._fell_back = False

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._last_good.run())
                for informer in self._informers:
                    tasks.create_task(informer.run())
        finally:
            self._set_invalid(False)  # a standby does not follow the ConfigMaps, so it cannot say

    async def first(self) -> Configuration:
        """In place of an invalid one the last good one. Never the built-in queues, which have no quotas."""
        for informer in self._informers:
            await informer.synced.wait()
        backoff = Backoff(1.0, 60.0)
        while (configuration := await self._current() or await self._fall_back()) is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), backoff.next())
        self._first = configuration
        self.settings.update(configuration.settings)
        return configuration

    async def follow(self, client: Client, reloaded: Callable[[bool], None]) -> None:
        """Call it once `client` has registered. `reloaded` is told whether a setting changed."""
        self._keep(self._first)
        while True:
            await self._changed.wait()
            if len(self._config_maps()) < self._maps_read:
                await asyncio.sleep(_REPLACEMENT_SECONDS)
            configuration = await self._current()
            if configuration is None:
                continue
            refresh = configuration.settings.get("service.enableConfigHotRefresh", "")
            if not (configmaps.switch(refresh, default=True) or self._fell_back):
                log.warning("not reloading the configuration: service.enableConfigHotRefresh is false")
                continue
            try:
                await client.update_configuration(configuration.queues, configuration.settings)
            except Refused as error:
                self._refuse(error)
                continue
            self._fell_back = False
            self._keep(configuration)
            reloaded(self._take_settings(configuration.settings))
            log.info("reloaded the configuration")

    def _take_settings(self, settings: Mapping[str, str]) -> bool:
        if settings.get(CLUSTER_ID) != self._first.settings.get(CLUSTER_ID) and not self._options.rm_id:
            log.warning("a changed setting needs a restart", setting=CLUSTER_ID)
        changed = settings != self.settings
        self.settings.clear()
        self.settings.update(settings)
        return changed

    async def _current(self) -> Configuration | None:
        """None if it is invalid, or the same as last time."""
        self._changed.clear()
        seen, self._seen = self._seen, None
        try:
            configuration = self._seen = self._read()
            if configuration == seen:
                return None
            if configuration.misplaced and await self._had_queues():
                raise ValueError(configuration.misplaced)
            warnings = await asyncio.to_thread(self._review, configuration.queues)
        except ValueError as error:
            self._refuse(error)
            return None
        self._set_invalid(False)
        for warning in warnings:
            log.warning("the queue configuration has a likely mistake", warning=warning)
            self._record("ConfigurationWarning", warning)
        return configuration

    async def _had_queues(self) -> bool:
        """Whether the built-in queues would take the place of an administrator's."""
        try:
            return bool((self._in_force or Configuration.of(await self._last_good.load())).queues)
        except (ApiError, ValueError):
            return False

    async def _fall_back(self) -> Configuration | None:
        copy = self._last_good.name
        try:
            if not (values := await self._last_good.load()):
                raise ValueError("none has been saved")
            configuration = Configuration.of(values)
            await asyncio.to_thread(self._review, configuration.queues)
        except (ApiError, ValueError) as error:
            log.error("not scheduling: there is no last good configuration", copy=copy, cause=str(error))
            return None
        log.warning("using the last good configuration", copy=copy)
        self._fell_back = True
        return configuration

    def _keep(self, configuration: Configuration) -> None:
        self._in_force = configuration
        if not (self._file or self._options.observe):
            self._last_good.save(configuration.values())

    def _read(self) -> Configuration:
        if self._file:
            return Configuration(self._file.text)
        maps = self._config_maps()
        self._maps_read = len(maps)
        return Configuration.of(configmaps.merge(maps))

    def _config_maps(self) -> list[configmaps.ConfigMap]:
        return [each for informer in self._informers for each in informer.objects.values()]

    def _refuse(self, error: Exception) -> None:
        cause = "; ".join(str(error).splitlines())
        log.error("the queue configuration is invalid and is not applied", cause=cause)
        self._set_invalid(True)
        self._record("InvalidConfiguration", cause)

    def _set_invalid(self, invalid: bool) -> None:
        if not self._file:  # a file's faults never get this far, so its reader sets the gauge
            CONFIGURATION_INVALID.set(invalid)

    def _record(self, reason: str, note: str) -> None:
        for config_map in self._config_maps()[-1:]:
            self._events.record(
                resources.CONFIG_MAPS, config_map.metadata, reason, note, warning=True, action="Loading"
            )
