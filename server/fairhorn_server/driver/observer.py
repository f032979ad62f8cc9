"""The seam through which metrics and events learn what the cores do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairhorn_scheduler import Entry

from ..translate.commands import Outcome
from ..translate.requests import Kind

if TYPE_CHECKING:
    from .manager import ResourceManager


class Observer:
    """Called on the event loop, once per batch and never per item. It must be quick, and decide nothing."""

    wants_entries = True
    wants_asks = True  # an entry for each new one, and a detailed one for each release

    def registered(self, rm: ResourceManager) -> None:
        """An earlier registration of the same ID has been `dropped`."""

    def dropped(self, rm: ResourceManager) -> None:
        """It registered again, its core failed, or the server stops."""

    def reconfigured(self, rm: ResourceManager) -> None:
        """Its configuration or its `extra_config` was replaced."""

    def recorded(self, rm: ResourceManager, entries: Sequence[Entry]) -> None:
        """What its core did next."""

    def answered(self, rm: ResourceManager, kind: Kind, outcome: Outcome) -> None:
        """Follows the entries of a batch of requests. Some rejections are the server's, not the core's."""

    def scheduled(self, rm: ResourceManager, seconds: float) -> None:
        """Follows the entries of one slice of scheduling, which took this long."""
