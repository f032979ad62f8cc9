"""A seeded simulation of the client library and the core on a bad network.

    python -m tests.faults.simulation --commands 1000000

The streams overtake each other and deliver late or twice, connections break, nodes vanish, the
configuration changes and an operator holds and moves work.
Work has gangs, totals, topologies, parts of GPUs and named devices, under quotas by model and budgets.
The core recounts its books after every step. No ask may be placed twice, no node or device may
be overfilled, and whenever the network is allowed to drain, the core must hold exactly what the shim does.
"""

import argparse
import json
from collections import Counter
from contextlib import suppress
from random import Random

from fairhorn_scheduler import Override, Rejected
from fairhorn_scheduler.checker import check
from fairhorn_server.translate.requests import Kind
from tests.faults.link import Link
from tests.faults.shim import ORDERLY, RandomShim

COMMANDS_PER_SEED = 1000

_CONFIG = """
partitions:
  - name: default
    modelattributes: {gpu: gpu.product}
    queues:
      - name: root
        submitacl: "*"
        properties: {preemption.delay: 1s}
        queues:
          - {name: a, resources: {guaranteed: {vcore: %dm}}}
          - {name: b, resources: {guaranteed: {vcore: 6m}, max: {vcore: %dm}}}
          %s
"""
CONFIGS = [
    _CONFIG % (12, 20, "- {name: c, maxapplications: 1}"),
    _CONFIG % (4, 8, "- {name: c, properties: {application.sort.policy: fair}}"),
    _CONFIG % (20, 12, ""),
    _CONFIG % (12, 12, "- {name: c, properties: {fairhorn.paused: true, fairhorn.runtime.default: 30s}}"),
    _CONFIG
    % (12, 12, "- {name: c, properties: {fairhorn.budget: vcore=0.001h, fairhorn.budget.period: day}}"),
    _CONFIG
    % (
        8,
        20,
        "- {name: c, resources: {max: {gpu@A: 1, card: 1}}, properties: {fairhorn.share.halflife: 1m}}",
    ),
]


class Simulation:
    def __init__(self, seed, seen):
        self.random, self.seen = Random(seed), seen
        self.link = Link(CONFIGS[0])
        self.shim = RandomShim(self.link.ledger, self.random, seen)
        # Each seed has its own network, from one that hardly moves to one that keeps up with the shim.
        self.pace = self.random.choice([1, 3, 8, 20])
        self.break_rate = self.random.choice([0, 0.005, 0.03])

    def run(self, commands):
        chance = self.random.random
        for _ in range(commands):
            self.shim.act()
            self.seen["commands"] += 1
            for _ in range(self.random.randint(0, 2 * self.pace)):
                self._move()
            if chance() < 0.1:
                self._checked(self.link.advance, self.random.choice([0.1, 1, 3, 35]))
            if chance() < 0.01:
                self._checked(self.link.reload, self.random.choice(CONFIGS))
                self.seen["reloads"] += 1
            if chance() < 0.04:
                self._checked(self._override)
            if chance() < self.break_rate:
                self.link.register()
                self.seen["registrations"] += 1
            if chance() < 0.02:
                self._drain_and_compare()
        self._drain_and_compare()
        self._empty()

    def _override(self):
        choice = self.random.choice
        if apps := list(self.link.partition.apps.values()):
            app = choice(apps)
            queue = choice([app.override.queue, choice(["root.a", "root.b", "root.c"])])
            before, wanted = app.queue, Override(choice([True, False, False]), choice([None, -1, 3]), queue)
            with suppress(Rejected):
                self.link.override(app.id, wanted)
            self.seen["moves"] += app.queue is not before

    def _move(self):
        link, kind = self.link, self.random.choice(list(Kind))
        which, twice = self.random.random(), self.random.random() < 0.05
        if which < 0.15:
            link.send()
        elif which < 0.45 and link.requests[kind]:
            # Adding a node or an application twice is an error in si.v1; everything else may be repeated.
            self._checked(link.apply, kind, twice and kind is Kind.ALLOCATION)
        elif 0.45 <= which < 0.75 and link.responses[kind]:
            link.receive(kind, twice)
        elif 0.75 <= which < 0.85:
            self._checked(link.schedule, self.random.choice([1, 3, 100]))
        elif which >= 0.85:
            self.shim.read_event()

    def _checked(self, step, *arguments):
        before = (self.link.core.version, self.link.core.now)
        step(*arguments)
        if (self.link.core.version, self.link.core.now) != before:
            check(self.link.core)

    def _drain_and_compare(self):
        link, shim = self.link, self.shim
        mark = link.conversation.mark()
        self._checked(link.settle)
        assert link.conversation.has_applied(mark), "a flush would hang"
        while shim.read_event():
            pass
        partition = link.partition

        nodes = {
            node.id: (node.capacity, node.schedulable, node.attributes.get("zone"))
            for node in partition.nodes.values()
        }
        assert nodes == {
            node.id: (node.capacity, node.schedulable, node.attributes.get("zone"))
            for node in shim.nodes.values()
        }
        assert partition.apps.keys() == shim.apps.keys()
        for app in partition.apps.values():
            self.seen["admissions"] += bool(app.admission and app.admission.hold)
            heard = Override(**json.loads(shim.apps[app.id].tags.get("fairhorn/override", "{}")))
            assert (app.override.held, app.override.priority) == (heard.held, heard.priority)
            # A replay finds no queue to go back to while the configuration lacks it.
            assert app.override.queue == heard.queue or heard.queue == "root.c"
        asks = {("", key): ask for key, ask in partition.foreign.items()}
        asks |= {(app.id, key): ask for app in partition.apps.values() for key, ask in app.asks.items()}
        assert asks.keys() == shim.work.keys(), asks.keys() ^ shim.work.keys()
        for name, ask in asks.items():
            work = shim.work[name]
            assert (ask.node.id if ask.node else "") == work.node and not work.lost, work
            assert dict(ask.shape.stated) == work.spec.resources, work
            if work.node in ORDERLY and work.given:
                given = ask.shape.booking.devices.tags
                assert _named(given) == _named(work.given), f"{work} has other devices: {given}"
            assert work.stopping or not ask.leaving, f"{work} was never asked to stop"
            assert ask.node or ask.terms.spec.priority == work.spec.priority, work

    def _empty(self):
        """When the shim has nothing left, neither has the client."""
        shim, ledger = self.shim, self.link.ledger
        while shim.apps or shim.nodes:
            shim.remove_application()
            shim.remove_node()
        self._drain_and_compare()
        assert not (ledger.nodes or ledger.apps or ledger.work or ledger.changes or ledger.inbox)


def _named(tags):
    return json.loads(tags["fairhorn/devices"])


def simulate(seeds):
    """Returns how often each kind of thing happened."""
    seen = Counter()
    for seed in seeds:
        try:
            Simulation(seed, seen).run(COMMANDS_PER_SEED)
        except Exception as error:
            error.add_note(f"To see it again: python -m tests.faults.simulation --seed {seed} --commands 1")
            raise
    return seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--commands", type=int, default=100_000, help=f"rounded up to {COMMANDS_PER_SEED}s")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    runs = -(-options.commands // COMMANDS_PER_SEED)
    for name, times in sorted(simulate(range(options.seed, options.seed + runs)).items()):
        print(f"{times:>9} {name}")
