"""Soft preferences choose among the nodes that fit. The oracle scores every node."""

import json
import random
from collections import Counter
from math import inf

import pytest

from fairhorn_scheduler import Rejected
from tests.core.chance import seeds
from tests.core.cluster import Cluster, config, constraints, having


def prefers(labels=None, **fields):
    tags = {"fairhorn/preferences": json.dumps({"version": 1, **fields})} if fields else {}
    return tags | (constraints(labels=labels) if labels else {})


def soft(*keys):
    return {"fairhorn/soft-taints": json.dumps([{"key": key} for key in keys])} if keys else {}


def near(job, over, weight):
    return {"weight": weight, "select": having("job", job), "over": over}


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.sign = rng.choice([1, -1])
        order = {"type": "fair" if self.sign > 0 else "binpacking"}
        self.cluster = Cluster(config(nodesortpolicy=order))
        self.nodes, self.taints, self.running = {}, {}, {}
        for number in range(rng.choice([4, 20, 80])):
            name = f"n{number:02}"
            facts = {"host": name, "zone": rng.choice("abc"), "disk": rng.choice(["ssd", "hdd"])}
            self.nodes[name] = {key: value for key, value in facts.items() if rng.random() < 0.97}
            self.taints[name] = rng.sample(["spot", "old"], rng.choice([0, 0, 0, 1, 2]))
            self.cluster.scheduler.add_node(
                "default", name, {"vcore": 4}, self.nodes[name] | soft(*self.taints[name])
            )
        self.cluster.app("a")

    def wishes(self):
        rng = self.rng
        job, over = rng.choice("xy"), rng.choice(["host", "zone"])
        every = {
            "tolerate": [{"key": "spot"}],
            "nodes": [
                {"weight": rng.choice([-20, 10, 30]), "match": match}
                for match in (having("disk", "ssd"), having("zone", "a"))
            ],
            "peers": [near(job, over, rng.choice([-50, -5, 5, 50]))],
            "spread": [{"select": having("job", job), "over": rng.choice(["host", "zone"])}],
        }
        return {name: value for name, value in every.items() if rng.random() < 0.35}

    def dislike(self, name, job, wishes):
        facts = self.nodes[name]

        def beside(over):
            return [
                each for each in self.running.values() if self.nodes[each[0]].get(over, 0) == facts.get(over)
            ]

        def named(match):
            return match[0][0]["values"][0]

        weight = sum(r["weight"] for r in wishes.get("nodes", ()) if named(r["match"]) in facts.values())
        for rule in wishes.get("peers", ()):
            weight += sum(
                rule["weight"] for _, other, _ in beside(rule["over"]) if other == named(rule["select"])
            )
        for over in ("host", "zone"):
            rules = [rule for _, _, theirs in beside(over) for rule in theirs.get("peers", ())]
            weight += sum(r["weight"] for r in rules if r["over"] == over and named(r["select"]) == job)
        crowding = sum(
            sum(other == named(rule["select"]) for _, other, _ in beside(rule["over"]))
            if rule["over"] in facts
            else inf
            for rule in wishes.get("spread", ())
        )
        taints = sum(not (taint == "spot" and "tolerate" in wishes) for taint in self.taints[name])
        return taints, -weight, crowding, self.sign * self.cluster.per_node()[name], name


@pytest.mark.parametrize("seed", seeds(8))
def test_each_ask_gets_the_node_that_it_likes_best(seed):
    world = World(seed)
    cluster, rng = world.cluster, world.rng
    for number in range(70):
        job, wishes, key = rng.choice("xy"), world.wishes(), f"k{number}"
        fitting = [name for name in world.nodes if cluster.per_node()[name] < 4]
        best = min(fitting, key=lambda name: world.dislike(name, job, wishes))
        cluster.ask("a", key=key, vcore=1, tags=prefers({"job": job}, **wishes))
        assert cluster.where(key) == best
        world.running[key] = best, job, wishes
        if len(fitting) == 1 or rng.random() < 0.2:
            cluster.release("a", gone := rng.choice(list(world.running)))
            del world.running[gone]


@pytest.mark.parametrize(
    ("wishes", "by_zone"),
    [
        ({"peers": [near("g", "zone", 10)]}, [6]),
        ({"spread": [{"select": having("job", "g"), "over": "zone"}]}, [2, 2, 2]),
    ],
)
def test_a_gangs_members_count_each_other(wishes, by_zone):
    cluster = Cluster()
    for name in ("a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2"):
        cluster.node(name[::-1], {"zone": name[0]}, vcore=2)
    cluster.gang("g", 6)
    cluster.ask("g", 6, vcore=1, tags=prefers({"job": "g"}, **wishes))
    assert list(Counter(at.node_id[1] for at in cluster.placed.values()).values()) == by_zone


def test_a_preference_never_makes_a_gang_wait():
    cluster = Cluster()
    for number in range(7):
        cluster.node(f"large{number}", {"size": "large"}, vcore=3)
        cluster.node(f"small{number}", vcore=2, memory=1)
    cluster.gang("g", 14)
    large = prefers(nodes=[{"weight": 100, "match": having("size", "large")}])
    cluster.ask("g", 7, vcore=2, tags=large | constraints(nodes=[[[]]]))
    cluster.ask("g", 7, vcore=3)
    assert cluster.running("g") == 14


def test_a_soft_taint_that_comes_later_moves_the_node_back():
    cluster = Cluster()
    cluster.node("a", vcore=2)
    cluster.node("b", vcore=2)
    cluster.do("update_node", "a", None, soft("leaving"))
    cluster.app("job")
    cluster.ask("job", 3, vcore=1)
    assert [at.node_id for at in cluster.placed.values()] == ["b", "b", "a"]


def test_a_malformed_preference_or_soft_taint_is_named():
    cluster = Cluster()
    cluster.app("a")
    with pytest.raises(Rejected, match=r"fairhorn/preferences.*weight"):
        cluster.ask("a", vcore=1, tags=prefers(nodes=[{"weight": 101, "match": [[]]}]))
    with pytest.raises(Rejected, match="fairhorn/soft-taints"):
        cluster.node("n", {"fairhorn/soft-taints": "spot"}, vcore=1)
