"""The core and its brute-force twin get the same commands, and must make the same placements."""

import random

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, load_config
from fairhorn_scheduler.books import node_index
from tests.core import chance
from tests.core.cluster import Cluster
from tests.core.twin import Node, Twin


class Pair:
    """No ask here may preempt or reserve, since the twin does neither."""

    def __init__(self, rng):
        self.rng = rng
        text = chance.tree(rng)
        self.cluster, self.twin = Cluster(text), Twin(load_config(text).partitions[0])
        self.core = self.cluster.scheduler
        self.names = (f"{n:03}" for n in range(1000))
        self.constrained = rng.random() < 0.5

    def any(self, items):
        return self.rng.choice(list(items)) if items else None

    def add_node(self):
        node_id = f"n{self.rng.randrange(12)}"
        if node_id not in self.twin.nodes:
            node = self.twin.nodes[node_id] = Node(
                node_id, chance.capacity(self.rng), chance.attributes(self.rng, node_id)
            )
            self.core.add_node("default", node_id, node.capacity, node.attributes)

    def change_node(self):
        if node := self.any(self.twin.nodes.values()):
            node.capacity, node.attributes = chance.capacity(self.rng), chance.attributes(self.rng, node.id)
            node.schedulable = self.rng.random() < 0.7
            self.core.update_node("default", node.id, node.capacity, node.attributes)
            self.core.set_schedulable("default", node.id, node.schedulable)

    def remove_node(self):
        if node := self.any(self.twin.nodes.values()):
            self.twin.remove(lambda ask: ask.node is node)
            del self.twin.nodes[node.id]
            self.core.remove_node("default", node.id)

    def add_app(self):
        app_id, path, user = f"app{next(self.names)}", self.any(chance.LEAVES), self.any(chance.USERS)
        self.twin.add_app(app_id, path, user, chance.USERS[user], self.core.now)
        self.core.add_application("default", ApplicationSpec(app_id, path, user, chance.USERS[user]))

    def remove_app(self):
        if app := self.any(self.twin.apps.values()):
            self.twin.remove(lambda ask: ask.app is app)
            del self.twin.apps[app.id]
            self.core.remove_application("default", app.id)

    def submit(self, app_id, key, node_id="", **tags):
        tags |= chance.rules(self.rng) if self.constrained and self.rng.random() < 0.6 else {}
        spec = AskSpec(chance.resources(self.rng), self.rng.choice([0, 0, 0, 1, 2]), tags)
        for each in (
            [key]
            if key
            else [f"k{next(self.names)}" for _ in range(1 if node_id else self.rng.randint(1, 4))]
        ):
            self.twin.submit(app_id, each, spec, node_id, self.core.now)
            self.core.submit("default", app_id, each, spec, node_id)
            if node_id:
                self.reported.add(each)

    def ask(self):
        if app_id := self.any(self.twin.apps):
            earlier = {"creationTime": str(self.rng.uniform(0, 1000))} if self.rng.random() < 0.2 else {}
            self.submit(app_id, "", **earlier)

    def recover(self):
        if (app_id := self.any(self.twin.apps)) and (node_id := self.any(self.twin.nodes)):
            self.submit(app_id, "", node_id)

    def foreign(self):
        if node_id := self.any(self.twin.nodes):
            self.submit("", "", node_id, foreign="default")

    def resize(self):
        if ask := self.any([ask for ask in self.twin.asks.values() if ask.app]):
            self.submit(ask.app.id, ask.key)

    def release(self):
        if gone := self.any(self.twin.asks.values()):
            self.twin.remove(lambda ask: ask is gone)
            self.core.release("default", gone.app.id if gone.app else "", gone.key)

    def reload(self):
        loaded = load_config(chance.tree(self.rng))
        self.twin.reconfigure(loaded.partitions[0])
        self.core.reconfigure(loaded)

    def step(self):
        """Returns the placements of the core, then those of the twin."""
        self.reported = set()
        weights = {
            self.add_node: 5,
            self.change_node: 2,
            self.remove_node: 1,
            self.add_app: 4,
            self.remove_app: 1,
            self.ask: 10,
            self.recover: 1,
            self.foreign: 1,
            self.resize: 2,
            self.release: 12,
            self.reload: 0.5,
        }
        for command in self.rng.choices(list(weights), list(weights.values()), k=self.rng.randint(1, 4)):
            command()
        seen = len(self.cluster.decisions)
        self.cluster.settle()
        made = [each for each in self.cluster.decisions[seen:] if isinstance(each, Placed)]
        return [
            (each.key, each.node_id) for each in made if each.key not in self.reported
        ], self.twin.schedule()


@pytest.mark.parametrize("seed", chance.seeds(24))
def test_the_core_decides_as_a_scheduler_that_tries_everything_would(seed, monkeypatch):
    monkeypatch.setattr(node_index, "_BLOCK_SIZE", 3)  # so that a dozen nodes split and empty blocks
    monkeypatch.setattr("fairhorn_scheduler.policy.reservations.policy.RESERVE_AFTER_SECONDS", float("inf"))
    monkeypatch.setattr("fairhorn_scheduler.policy.reservations.recovery.RESERVE_AFTER_SECONDS", float("inf"))
    pair, placements = Pair(random.Random(seed)), 0
    for step in range(70):
        by_core, by_twin = pair.step()
        assert by_core == by_twin, f"at step {step}"
        placements += len(by_core)
    assert placements
