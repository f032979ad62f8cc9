"""The client's logic joined to the real core by three streams in memory, which move only when told to."""

from collections import deque

from fairhorn_proto import si_pb2 as si
from fairhorn_scheduler.config import load_config
from fairhorn_scheduler.scheduler import Scheduler
from fairhorn_server.translate.commands import Commands
from fairhorn_server.translate.requests import Kind, decode
from fairhorn_server.translate.responses import encode_decisions, encode_outcome, encode_override
from fairhorn_shims.client.conversation import Conversation
from fairhorn_shims.client.ledger import Ledger

RM_ID = "rm"
KINDS = {
    si.NodeRequest: Kind.NODE,
    si.ApplicationRequest: Kind.APPLICATION,
    si.AllocationRequest: Kind.ALLOCATION,
}
RESPONSES = {
    Kind.NODE: si.NodeResponse,
    Kind.APPLICATION: si.ApplicationResponse,
    Kind.ALLOCATION: si.AllocationResponse,
}


class Link:
    def __init__(self, config):
        self.now = 1_000_000.0
        self.ledger = Ledger(lambda: self.now)
        self.config = load_config(config)
        self.register()

    @property
    def partition(self):
        return self.core.partitions["default"]

    def register(self):
        """Break the connection, losing whatever was on its way, and register again."""
        self.core = Scheduler(self.config, self.now)
        self.commands = Commands(RM_ID, self.core)
        self.conversation = Conversation(self.ledger, RM_ID)
        self.requests = {kind: deque() for kind in Kind}
        self.responses = {kind: deque() for kind in Kind}

    def reload(self, config):
        self.config = load_config(config)
        self.core.reconfigure(self.config)
        self._publish()

    def override(self, app_id, wanted):
        app = self.core.reader.partition("default").application(app_id)
        override = self.core.override("default", app_id, wanted)
        self._queue(encode_override(app, override, self.now))
        self._publish()

    def advance(self, seconds):
        self.now += seconds
        self.core.advance(self.now)
        self._publish()

    def send(self):
        for request in self.conversation.next_requests():
            self.requests[KINDS[type(request)]].append(request.SerializeToString())

    def apply(self, kind, twice=False):
        """The server takes the next request of one stream."""
        payload = self.requests[kind].popleft()
        if not decode(kind, payload).size:
            self.responses[kind].append(b"")
        for _ in range(1 + twice):
            for batch in decode(kind, payload).batches:
                self._queue(encode_outcome(kind, self.commands.apply(batch)))
                self._publish()

    def schedule(self, budget=1000):
        held = {app: app.placed for app in self.partition.apps.values() if app.is_held}
        more = self.core.schedule(budget)
        assert [app.id for app, placed in held.items() if app.placed > placed] == [], "held work was placed"
        self._publish()
        return more

    def receive(self, kind, twice=False):
        """The client takes the next response of one stream."""
        payload = self.responses[kind].popleft()
        for _ in range(2 if twice and payload else 1):
            self.conversation.receive(RESPONSES[kind].FromString(payload))

    def deliver_requests(self):
        """The server takes all that has been sent, scheduling at every chance; no reply arrives."""
        self.send()
        for kind in Kind:
            while self.requests[kind]:
                self.apply(kind)
                while self.schedule():
                    pass

    def settle(self):
        """Let everything arrive, until neither side has more to say."""
        for _ in range(1000):
            while self.schedule():
                pass
            self.deliver_requests()
            if not any(self.responses.values()):
                return
            for kind in Kind:
                while self.responses[kind]:
                    self.receive(kind)
        raise AssertionError("the client and the core never fall silent")

    def events(self):
        return list(iter(self.ledger.next_event, None))

    def _publish(self):
        self._queue(encode_decisions(RM_ID, self.core.take_decisions()))

    def _queue(self, parts):
        for part in parts:
            self.responses[part.kind].append(part.data)
