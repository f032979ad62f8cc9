"""What has happened since the last look that could let parked work run."""

from ..model.application import Application
from ..model.ask import Ask
from ..model.census import Census
from ..model.limit import Limit
from ..model.node import Node
from ..model.topology import Members, keys_of


class Changes:
    """Dicts stand in for sets, whose order would depend on addresses."""

    __slots__ = ("any", "censuses", "gangs", "limits", "nodes", "parts")

    def __init__(self) -> None:
        self.any = False
        self.nodes: dict[Node, None] = {}
        self.limits: dict[Limit, None] = {}
        self.censuses: dict[Census, None] = {}
        self.gangs: dict[Application, None] = {}
        self.parts: dict[Members, None] = {}  # that may have come to another domain

    def node_changed(self, node: Node) -> None:
        self.nodes[node] = None
        self.any = True

    def limit_changed(self, limit: Limit) -> None:
        self.limits[limit] = None
        self.any = True

    def census_changed(self, census: Census) -> None:
        census.generation += 1
        self.censuses[census] = None
        self.any = True

    def member_moved(self, ask: Ask) -> None:
        for members in filter(None, map(ask.app.parts.get, keys_of(ask.terms.topology))):
            self.parts[members] = None
            self.any = True

    def gang_changed(self, app: Application) -> None:
        self.gangs[app] = None
        self.any = True
