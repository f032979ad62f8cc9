"""Which resource managers, and which partition, a request is about."""

from dataclasses import dataclass

from aiohttp import web

from fairhorn_contract.text import quote
from fairhorn_scheduler import PartitionReader

from ..driver.manager import ResourceManager
from .access import REGISTRY, grant_of
from .replies import Failure


@dataclass(frozen=True)
class Scope:
    """Those that the caller's token may read, narrowed by the parameter `rm`, in order of ID."""

    managers: tuple[ResourceManager, ...]

    @staticmethod
    def of(request: web.Request) -> "Scope":
        grant, wanted = grant_of(request), request.query.get("rm", "")
        known = sorted(request.app[REGISTRY].managers.items())
        visible = tuple(rm for rm_id, rm in known if grant.may_read(rm_id) and wanted in ("", rm_id))
        if wanted and not visible:
            raise Failure(404, "Resource manager not found")
        return Scope(visible)

    def again(self, request: web.Request) -> "Scope":
        """As they are now, but with no newcomer: a reply is shared by all whose scope had this key."""
        key = self.key
        return Scope(tuple(rm for rm in Scope.of(request).managers if rm.id in key))

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(rm.id for rm in self.managers)

    def partitions(self) -> list[tuple[ResourceManager, PartitionReader]]:
        return [(rm, each) for rm in self.managers for each in rm.scheduler.reader.partitions()]

    def partition(self, name: str) -> tuple[ResourceManager, PartitionReader]:
        having = {rm: found for rm in self.managers if (found := rm.scheduler.reader.partition(name))}
        rm = Scope(tuple(having)).only()
        if rm is None:
            raise Failure(404, "Partition not found")
        return rm, having[rm]

    def only(self) -> ResourceManager | None:
        if len(self.managers) > 1:
            choices = ", ".join(map(quote, self.key))
            raise Failure(400, f"There are several resource managers; add ?rm= with one of {choices}")
        return self.managers[0] if self.managers else None
