"""The node order `gpupacking`, against a plain reading of its rule."""

import random
from collections import Counter
from fractions import Fraction

import pytest

from benchmarks import packing
from fairhorn_cli.simulator.model import Job, Node
from fairhorn_scheduler import load_config
from tests.core.chance import seeds
from tests.core.cluster import Cluster, config
from tests.devices.terms import GPU, choice, group, inventory, names_of, part, wanting


class Machine:
    def __init__(self, name, rng):
        self.name, self.gpus = name, [Fraction(1)] * rng.choice([0, 1, 2, 4, 8])
        self.size = {"vcore": rng.choice([16, 32, 64]), "memory": rng.choice([32, 64, 128])}
        self.free = Counter(self.size)

    def fits(self, host, gpu):
        has_gpus = self.gpus.count(1) >= gpu or (gpu < 1 and max(self.gpus, default=0) >= gpu)
        return has_gpus and self.free >= host

    def rank(self, host, gpu):
        if not self.gpus:
            return 0, sum(1 - Fraction(self.free[name], size) for name, size in self.size.items()), self.name
        left = Fraction(sum(self.gpus) - gpu, len(self.gpus))
        strands = any(self.free[name] - host[name] < left * size / 2 for name, size in self.size.items())
        return 1 + strands, sum(self.gpus), self.name

    def take(self, host, gpu):
        self.free -= host
        for amount in [gpu] if 0 < gpu < 1 else [1] * int(gpu):
            self.gpus[self.gpus.index(min(left for left in self.gpus if left >= amount))] -= amount


@pytest.mark.parametrize("seed", seeds(8))
def test_each_ask_takes_the_node_that_the_rule_names(seed):
    rng = random.Random(seed)
    cluster = Cluster(config(nodesortpolicy="gpupacking"))
    machines = [Machine(f"n{number}", rng) for number in range(12)]
    for each in machines:
        cluster.node(each.name, **each.size, **{GPU: len(each.gpus)})
    cluster.app("a")
    for number in range(70):
        host = Counter(vcore=rng.choice([1, 4, 12]), memory=rng.choice([2, 8, 24]))
        gpu = Fraction(rng.choice(["0", "0.25", "0.4", "0.7", "1", "1", "2", "4"]))
        if fitting := [each for each in machines if each.fits(host, gpu)]:
            best = min(fitting, key=lambda each: each.rank(host, gpu))
            best.take(host, gpu)
            cluster.ask("a", key=f"k{number}", **host, **part(float(gpu)) if 0 < gpu < 1 else {GPU: int(gpu)})
            assert cluster.where(f"k{number}") == best.name
    assert any(each.devices and names_of(each) for each in cluster.placed.values())


def test_a_part_finds_a_nearly_full_device_that_is_larger_than_others_of_its_kind():
    cluster = Cluster(config(nodesortpolicy="gpupacking"))
    cluster.app("a")
    cluster.node("small", inventory(group("k", "g", capacity={"memory": 10})))
    cluster.ask("a", tags=wanting(choice(parts={"k": {"memory": 8}})))
    cluster.node("large", inventory(group("k", "g", capacity={"memory": 100})))
    for memory in (92, 8):
        cluster.ask("a", tags=wanting(choice(parts={"k": {"memory": memory}})))
    assert cluster.per_node() == {"small": 1, "large": 2}


def test_a_part_finds_a_device_that_is_full_only_in_a_capacity_that_it_does_not_take():
    cluster = Cluster(config(nodesortpolicy="gpupacking"))
    cluster.app("a")
    cluster.node("n", inventory(group("k", "g", capacity={"memory": 10, "encoders": 1})))
    for taken in ({"encoders": 1}, {"memory": 10}):
        cluster.ask("a", tags=wanting(choice(parts={"k": taken})))
    assert cluster.running("a") == 2


def test_the_benchmark_shows_whole_nodes_kept_free():
    nodes = [Node(name, {GPU: 8, "vcore": 64}) for name in "ab"]
    jobs = [Job(name="", submit=0, runtime=1, resources={GPU: gpus, "vcore": gpus}) for gpus in (1, 1, 8)]
    assert [packing.allocated(order, nodes, jobs) for order in ("fair", "gpupacking")] == [2, 10]


def test_it_is_the_built_in_order():
    assert [each.node_sort for each in load_config("").partitions] == ["gpupacking"]
