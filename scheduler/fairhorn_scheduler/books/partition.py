"""All of one partition's books."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from math import inf

from ..config import PartitionConfig
from ..model.application import Application, EndedApplication
from ..model.ask import Ask
from ..model.clock import Clock
from ..model.node import Node
from ..model.reservation import Reservation, Tier
from ..model.shape import Shapes
from ..model.steps import Meter
from ..record import Record
from .attributes import Attributes
from .bookings import Bookings
from .changes import Changes
from .domains import Domains
from .ledger import Ledger
from .node_index import NodeIndex
from .over_time import OverTime
from .peers import Peers
from .queue_tree import QueueTree

_ENDED_APPLICATIONS_KEPT = 1000


class Partition:
    def __init__(self, config: PartitionConfig, clock: Clock, record: Record) -> None:
        self.name = config.name
        self.config = config
        self.clock = clock
        self.record = record
        self.began_at = clock.now
        self.numbers = count()
        self.meter = Meter()
        self.changes = Changes()

        self.nodes: dict[str, Node] = {}
        self.unlimited_node: Node | None = None
        self.attributes = Attributes(self.nodes, self.meter)
        self.bookings = Bookings(self.meter)
        self.index = NodeIndex(config, self.attributes, self.bookings, self.meter)
        self.domains = Domains(self)

        self.over_time = OverTime(self)
        self.queues = QueueTree(config, record, self.over_time)
        self.queues.rescale({}, unlimited=False)
        self.apps: dict[str, Application] = {}
        self.last_submission = -inf
        self.ended: deque[EndedApplication] = deque(maxlen=_ENDED_APPLICATIONS_KEPT)
        self.rejected: deque[EndedApplication] = deque(maxlen=_ENDED_APPLICATIONS_KEPT)
        self.foreign: dict[str, Ask] = {}
        self.ask_count = 0
        self.identity_count = 0  # of the asks that do not share the one in their terms
        self.reservations: dict[Reservation, None] = {}  # senior first

        self.shapes = Shapes()
        self.peers = Peers(self)
        self.ledger = Ledger(self)

        self.version = 0  # goes up with every change
        self.nodes_version = 0  # when what the empty partition could hold changes
        self.outlook_version = 0  # when work turns up that a reservation cannot wait out
        self.room_in_sum: dict[object, tuple[int, int]] = {}  # the planner's counts, each with its version
        self.scales_are_stale = False
        self.stale_lanes: dict[Application, None] = {}  # those whose lanes have yet to follow their limits

    def all_asks(self) -> Iterator[Ask]:
        yield from self.foreign.values()
        for app in self.apps.values():
            yield from app.asks.values()
        yield from (held.asks[0] for held in self.reservations if held.tier is Tier.VACANCY)

    def lists(self, ask: Ask) -> bool:
        return bool(ask.node or ask.reservation or (not ask.foreign and ask.is_waiting))

    def invalidate_shares(self) -> None:
        self.scales_are_stale = self.changes.any = True

    def is_live(self, app: Application) -> bool:
        return self.apps.get(app.spec.id) is app

    def has_node(self, node: Node) -> bool:
        return self.nodes.get(node.id) is node
