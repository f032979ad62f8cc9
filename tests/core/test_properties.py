"""What must hold whatever happens: random trees, gangs, constraints, preemption, node loss and reloads."""

import contextlib
import os
import random
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from fairhorn_scheduler import Placed, Rejected, Released, Termination
from fairhorn_scheduler.books.peer_check import AS_IT_IS
from fairhorn_scheduler.model.demand import Refusal
from fairhorn_scheduler.model.resources import excess
from fairhorn_scheduler.model.steps import finish
from fairhorn_scheduler.plan.start import find_start
from tests.core import chance
from tests.core.cluster import Cluster


def witness(commit):
    """Checks each placement at the moment that it is made."""
    place = commit.place

    def checked(ask, node, *booked):
        amounts = ask.shape.amounts
        # One that takes a placeholder's room may find that it has shrunk since.
        if ask.terms.spec.placeholder or not ask.terms.spec.task_group:
            assert all(node.free[name] >= amount for name, amount in amounts), (
                f"{ask.key} overfills {node.id}"
            )
            for limit in ask.app.limits:
                assert not excess(limit.unused(), amounts), f"{ask.key} breaks {limit}"
            assert node.suits(ask.shape)
            assert ask.app.gang or AS_IT_IS.allows(node, ask.shape)
        place(ask, node, *booked)

    commit.place = checked


class World:
    def __init__(self, seed, *, timed=True):
        self.rng = rng = random.Random(seed)
        self.cluster = Cluster(chance.tree(rng, preemption=True))
        self.state = self.cluster.state
        witness(self.cluster.commit)
        self.numbers = count()
        self.timed = timed
        self.constrained = rng.random() < 0.4
        self.gang_sizes = {}
        self.requests = {}  # key -> how to ask for it again
        for _ in range(rng.randint(2, 6)):
            self.add_node()

    def add_node(self):
        node_id = f"n{next(self.numbers) if self.rng.random() < 0.5 else self.rng.randrange(3)}"
        if node_id not in self.state.nodes:
            self.cluster.node(node_id, chance.attributes(self.rng, node_id), **chance.capacity(self.rng))

    def change_node(self):
        node_id = self.rng.choice([*self.state.nodes, "none"])
        match self.rng.randrange(4):
            case 0:
                self.cluster.do("update_node", node_id, chance.capacity(self.rng))
            case 1:
                self.cluster.do("set_schedulable", node_id, self.rng.random() < 0.6)
            case _:
                self.cluster.do("remove_node", node_id)

    def request(self):
        rng = self.rng
        tags = chance.rules(rng) if self.constrained and rng.random() < 0.5 else {}
        runtime = rng.choice([None, 5, 40]) if self.timed else None
        flags = {"preemptible": rng.random() < 0.8, "may_preempt": rng.random() < 0.8}
        return {
            "priority": rng.choice([0, 0, 1, 2]),
            "tags": tags,
            "runtime": runtime,
            **flags,
            **chance.resources(rng),
        }

    def ask(self, app_id, request, times=1, prefix="k"):
        for _ in range(times):
            key = f"{prefix}{next(self.numbers)}"
            self.requests[key] = request
            self.cluster.ask(app_id, key=key, **request)

    def submit(self):
        rng, cluster = self.rng, self.cluster
        app_id, user = f"app{next(self.numbers)}", rng.choice(list(chance.USERS))
        identity = (app_id, rng.choice(chance.LEAVES), user, chance.USERS[user])
        kind, size, request = rng.random(), rng.randint(2, 4), self.request()
        with contextlib.suppress(Rejected):  # its queue may be gone, too small or not fifo
            if kind < 0.3:
                cluster.app(*identity, tags={"fairhorn/gang-min": str(size)})
                self.gang_sizes[app_id] = size
                self.ask(app_id, self.request() if rng.random() < 0.4 else request)
                self.ask(app_id, request, size - rng.randint(0, 2))
            elif kind < 0.45 and self.timed:
                total = {name: request[name] * size for name in ("vcore", "memory", "gpu") if name in request}
                cluster.app(
                    *identity, placeholder_total=total, placeholder_timeout=20, hard_gang=rng.random() < 0.5
                )
                self.ask(app_id, {**request, "task_group": "w", "placeholder": True}, size)
                self.ask(
                    app_id,
                    {**rng.choice([request, self.request()]), "task_group": "w"},
                    rng.randint(0, size + 1),
                )
            else:
                cluster.app(*identity)
                self.ask(app_id, request, rng.randint(1, 5))

    def ask_more(self):
        if self.state.apps:
            app_id, request, prefix = self.rng.choice(list(self.state.apps)), self.request(), "k"
            if self.rng.random() < 0.2 and app_id not in self.gang_sizes:
                request["tags"] = {
                    "yunikorn.apache.org/requiredNode": self.rng.choice([*self.state.nodes, "none"])
                }
                prefix = "pinned"
            with contextlib.suppress(Rejected):  # it may be failing
                self.ask(app_id, request, prefix=prefix)

    def release(self):
        if asks := [ask for app in self.state.apps.values() for ask in app.asks.values()]:
            ask = self.rng.choice(asks)
            self.cluster.release(ask.app.id, ask.key)

    def remove_app(self):
        self.cluster.do("remove_application", self.rng.choice([*self.state.apps, "none"]))

    def reload(self):
        self.cluster.reload(chance.tree(self.rng, preemption=True, dropping=True))

    def wait(self):
        self.cluster.confirming = self.rng.random() < 0.7
        self.cluster.wait(self.rng.choice([0.5, 3, 3, 20]))

    def run(self, steps):
        weights = {
            self.add_node: 2,
            self.change_node: 2,
            self.submit: 8,
            self.ask_more: 3,
            self.release: 8,
            self.remove_app: 1,
            self.reload: 0.7,
            self.wait: 7,
        }
        for command in self.rng.choices(list(weights), list(weights.values()), k=steps):
            command()
            assert_nothing_could_run(self.state)


def assert_nothing_could_run(state):
    for app in state.apps.values():
        for group in app.groups.values():
            outcome = finish(find_start(state, group.next_job()))
            assert isinstance(outcome, Refusal), f"{group.asks[0].key} was left parked"


def assert_gangs_start_whole(world):
    """A gang with no member placed gets all of them with no other decision between."""
    placed, owed = Counter(), {}
    live = set()
    for decision in world.cluster.decisions:
        app_id = decision.application_id
        if isinstance(decision, Placed):
            assert not any(missing for other, missing in owed.items() if other != app_id), (
                f"{owed} started in part"
            )
            if app_id in world.gang_sizes:
                owed[app_id] = max(0, (owed[app_id] if placed[app_id] else world.gang_sizes[app_id]) - 1)
            placed[app_id] += 1
            live.add(decision.key)
        elif isinstance(decision, Released) and decision.key in live:
            assert not owed.get(app_id)
            live.remove(decision.key)
            placed[app_id] -= 1
    assert not any(owed.values())


@pytest.mark.parametrize("seed", chance.seeds(20))
def test_limits_gangs_and_guarantees_hold_and_the_books_end_at_zero(seed):
    world = World(seed)
    world.run(70)
    assert_gangs_start_whole(world)

    cluster, state = world.cluster, world.state
    for app_id in list(state.apps):
        cluster.release(app_id, "")
    cluster.confirm()
    cluster.wait(3600)
    assert all(not any(queue.used.values()) for queue in state.queues.by_path.values())
    assert all(
        node.room[name] == most for node in state.nodes.values() for name, most in node.capacity.items()
    )
    assert (state.ask_count, state.reservations, state.peers.censuses, cluster.parking.demands) == (
        0,
        {},
        {},
        {},
    )
    assert cluster.scheduler.next_deadline() is None


@pytest.mark.parametrize("seed", chance.seeds(20))
def test_with_steady_demand_evictions_stop(seed):
    world = World(seed, timed=False)
    world.run(45)
    cluster = world.cluster
    cluster.confirm()
    seen = 0
    for _ in range(40):
        victims = [each for each in cluster.decisions[seen:] if isinstance(each, Released)]
        seen = len(cluster.decisions)
        for victim in victims:
            evicted = victim.termination is Termination.PREEMPTED_BY_SCHEDULER
            if evicted and victim.application_id in world.state.apps:
                world.ask(victim.application_id, world.requests[victim.key])
        cluster.wait(5)
        if len(cluster.decisions) == seen:
            break
    before = len(cluster.preempted())
    assert len(cluster.decisions) == seen
    cluster.wait(100)
    assert len(cluster.preempted()) == before
    assert cluster.scheduler.next_deadline() is None or world.state.reservations


def transcript():
    lines = []
    for seed in range(4):
        world = World(seed)
        world.run(50)
        lines += [
            (type(d).__name__, getattr(d, "key", ""), getattr(d, "node_id", ""))
            for d in world.cluster.decisions
        ]
    return lines


def test_decisions_do_not_depend_on_the_hash_seed():
    script = "from tests.core.test_properties import transcript; print(transcript())"
    elsewhere = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, "PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert elsewhere.stdout.strip() == str(transcript())
