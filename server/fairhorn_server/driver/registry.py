"""The registered resource managers, and the configuration that each has."""

import asyncio
from collections.abc import Callable, Mapping

from grpc import StatusCode

from fairhorn_scheduler.config import Config, ConfigError, Problem, load_config

from .. import limits
from ..errors import Refusal
from ..logs import follow_levels, log
from ..translate.values import shorten
from . import clock
from .advice import Adviser
from .manager import Registration, ResourceManager
from .observer import Observer
from .pacing import Pacer

_LOGGED_WARNINGS = 20
_REMEMBERED_INSTANCES = 64


class Registry:
    def __init__(self) -> None:
        self.managers: dict[str, ResourceManager] = {}
        self.observers: list[Observer] = [Adviser()]
        self.pacer = Pacer()
        self._built_in = load_config("")
        self.default_config = self._built_in  # for an RM that brings none
        self.started_at = clock.now()
        self.failed: set[str] = set()  # RMs whose core failed, until they register again
        self.on_health_change: Callable[[], None] = lambda: None
        self.stopping: Refusal | None = None

    def get(self, rm_id: str, instance: str = "") -> ResourceManager:
        if rm := self.managers.get(rm_id):
            if instance in rm.replaced_instances:
                raise _registered_again(rm_id)
            return rm
        raise Refusal(
            StatusCode.FAILED_PRECONDITION,
            f"resource manager {shorten(rm_id, 200)!r} is not registered; call RegisterResourceManager first",
        )

    async def register(self, registration: Registration, text: str, extra_config: Mapping[str, str]) -> None:
        rm_id = registration.id
        if not 0 < len(rm_id) <= limits.NAME_CHARACTERS:
            raise Refusal(
                StatusCode.INVALID_ARGUMENT, f"rmID must have 1 to {limits.NAME_CHARACTERS} characters"
            )
        _check_details(extra_config, registration.build_info)
        own = await _parse(rm_id, text)
        if self.stopping:
            raise self.stopping
        earlier = self.get(rm_id, registration.instance) if rm_id in self.managers else None
        if not earlier and len(self.managers) >= limits.RESOURCE_MANAGERS:
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED,
                f"this server has its limit of {limits.RESOURCE_MANAGERS} resource managers",
            )
        rm = ResourceManager(
            registration, own or self.default_config, self.observers, self.pacer, self._on_failure
        )
        rm.has_own_config, rm.extra_config = own is not None, extra_config
        if earlier:
            rm.replaced_instances = earlier.replaced_instances[1 - _REMEMBERED_INSTANCES :]
            if earlier.registration.instance not in ("", registration.instance):
                rm.replaced_instances.append(earlier.registration.instance)
            self._drop(earlier, _registered_again(rm_id))
        self.managers[rm_id] = rm
        self.failed.discard(rm_id)
        self.on_health_change()
        self._follow_log_levels()
        log.info("registered", rm=rm_id, again=earlier is not None, own_config=rm.has_own_config)
        rm.tell(lambda observer: observer.registered(rm))

    async def update(self, rm_id: str, text: str, extra_config: Mapping[str, str]) -> tuple[bool, Config]:
        """Replace one RM's configuration. Returns whether anything changed, and what is now in force."""
        _check_details(extra_config)
        own = await _parse(rm_id, text)
        rm, config = self.get(rm_id), own or self.default_config
        queues_differ = config.checksum != rm.scheduler.config.checksum
        changed = queues_differ or extra_config != rm.extra_config
        if queues_differ:
            try:
                rm.reconfigure(config)
            except ConfigError as error:
                raise _refuse(rm_id, error) from None
        rm.has_own_config, rm.extra_config = own is not None, extra_config
        if changed:
            self._follow_log_levels()
            log.info("configuration updated", rm=rm_id, checksum=config.checksum)
            rm.tell(lambda observer: observer.reconfigured(rm))
        return changed, config

    def set_default(self, config: Config) -> None:
        """For all RMs that brought no configuration. Raises ConfigError unless each can take it."""
        if config.checksum == self.default_config.checksum:
            return
        if config.checksum == self._built_in.checksum:
            # More likely a failed write than a wish to open every queue to everyone.
            raise ConfigError([Problem(0, "the file has become empty")])
        governed = [rm for rm in self.managers.values() if not rm.has_own_config]
        for rm in governed:
            try:
                rm.scheduler.check_config(config)
            except ConfigError as error:
                problems = [Problem(each.line, f"for {rm.id!r}, {each.message}") for each in error.problems]
                raise ConfigError(problems) from None
        self.default_config = config
        _log_warnings(config, file="--config")
        for rm in governed:
            try:
                rm.reconfigure(config)
            except Refusal:
                continue  # its core failed, and it gets the new file when it registers again
            rm.tell(lambda observer: observer.reconfigured(rm))  # noqa: B023

    def stop(self) -> Refusal:
        self.stopping = Refusal(StatusCode.UNAVAILABLE, "the server is stopping")
        self.on_health_change()
        for rm in list(self.managers.values()):
            self._drop(rm, self.stopping)
        self._follow_log_levels()
        return self.stopping

    def trouble(self) -> str:
        """Why the server is not healthy, or nothing. It names no RM, since anyone may ask."""
        if self.stopping:
            return str(self.stopping)
        return "a core failed, and its resource manager has not registered again" if self.failed else ""

    def _on_failure(self, rm: ResourceManager, refusal: Refusal) -> None:
        self.failed.add(rm.id)
        self.on_health_change()
        self._drop(rm, refusal)

    def _drop(self, rm: ResourceManager, refusal: Refusal) -> None:
        del self.managers[rm.id]
        rm.end(refusal)
        rm.tell(lambda observer: observer.dropped(rm))

    def _follow_log_levels(self) -> None:
        follow_levels(rm.extra_config for rm in self.managers.values())


def _registered_again(rm_id: str) -> Refusal:
    return Refusal(StatusCode.ABORTED, f"resource manager {rm_id!r} has registered again")


def _log_warnings(config: Config, **source: str) -> None:
    for warning in config.warnings[:_LOGGED_WARNINGS]:
        log.warning("the configuration has a likely slip", warning=str(warning), **source)


async def _parse(rm_id: str, text: str) -> Config | None:
    if not text.strip():
        return None
    try:
        config = await asyncio.to_thread(load_config, text)
    except ConfigError as error:
        raise _refuse(rm_id, error) from None
    _log_warnings(config, rm=rm_id)
    return config


def _refuse(rm_id: str, error: ConfigError) -> Refusal:
    log.warning("configuration refused", rm=rm_id, problems=shorten(str(error)))
    return Refusal(StatusCode.INVALID_ARGUMENT, f"the configuration was refused: {error}")


def _check_details(*maps: Mapping[str, str]) -> None:
    if (
        sum(len(key) + len(value) for each in maps for key, value in each.items())
        > limits.REGISTRATION_DETAILS_BYTES
    ):
        raise Refusal(
            StatusCode.INVALID_ARGUMENT,
            f"extraConfig and buildInfo may hold {limits.REGISTRATION_DETAILS_BYTES} characters in all",
        )
