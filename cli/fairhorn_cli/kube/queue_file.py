"""The one reader behind `fairhorn validate` and `fairhorn kube --config`."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

from fairhorn_cli.kube.review import default_partition
from fairhorn_scheduler.config import MAX_BYTES, Config, ConfigError, Problem, config_text, load_config


class Queues(NamedTuple):
    text: str
    config: Config


def read_queues(stream: BinaryIO) -> Queues:
    """Raises ConfigError."""
    text = config_text(stream.read(MAX_BYTES + 1))
    return Queues(text, load_config(text))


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
