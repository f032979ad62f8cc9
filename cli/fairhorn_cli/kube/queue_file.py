"""The one reader behind `fairhorn validate` and `fairhorn kube --config`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fairhorn_cli.kube.manifests import config_map_values
from fairhorn_cli.kube.review import default_partition
from fairhorn_scheduler.config import MAX_BYTES, Config, ConfigError, Problem, config_text, load_config
from fairhorn_shims.kubeapi import configmaps

# Without these the queues are under `queues.yaml`, where `load_config` finds them with the lines of the file.
_REDIRECTIONS = ("binaryData", "service.policyGroup")


class Queues(NamedTuple):
    text: str
    config: Config


def read_queues(stream: BinaryIO) -> Queues:
    """Raises ConfigError."""
    text = config_text(stream.read(MAX_BYTES + 1))
    values = config_map_values(text) if any(word in text for word in _REDIRECTIONS) else {}
    key = configmaps.queues_key(values)
    if key not in values:
        config, complaint = load_config(text), configmaps.misplaced_queues(values)
        warnings = (Problem(0, complaint), *config.warnings) if complaint else config.warnings
        return Queues(text, replace(config, warnings=warnings))
    try:
        config = load_config(values[key])
    except ConfigError as error:
        raise ConfigError(_within(key, error.problems)) from None
    return Queues(values[key], replace(config, warnings=_within(key, config.warnings)))


def _within(key: str, problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Their lines are those of one value, not of the file."""
    return tuple(Problem(0, f"{key}: {problem}") for problem in problems)


class ConfigOption:
    """Reads `--config`, at the start and after each change."""

    def __init__(self) -> None:
        self._has_own_queues = False

    def read(self, path: Path) -> str:
        with path.open("rb") as stream:
            queues = read_queues(stream)
        default_partition(queues.config)
        is_empty = queues.config.checksum == load_config("").checksum
        if is_empty and self._has_own_queues:
            # More likely a failed write than a wish to lift every quota.
            raise ConfigError([Problem(0, "the file has become empty")])
        self._has_own_queues = not is_empty
        return queues.text
