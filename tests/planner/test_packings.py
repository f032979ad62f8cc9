"""On up to five nodes, a gang starts if and only if some packing exists."""

import random

import pytest

from tests.core.chance import seeds
from tests.core.cluster import queue
from tests.planner.jobs import gang, small_rules, with_topology
from tests.planner.oracle import Rules, packing
from tests.planner.world import PATIENCE, World

FAMILIES = ["like", "unlike", "placeholders", "elastic", "constrained", "elastic_constrained"]
FAMILIES += [f"{family} in domains" for family in FAMILIES]


def problem(seed, family):
    """Nodes are cut to fit the members and then nudged, so that most gangs only just fit or just miss."""
    rng = random.Random(f"{family} {seed}")
    sizes = [{"gpu": rng.randint(1, 5), "memory": rng.randint(1, 4)} for _ in range(3)]
    kinds = [{**size, "rules": Rules()} for size in sizes[: 1 if family.startswith("like") else 3]]
    if "constrained" in family:
        one_rack = rng.random() < 0.4
        for kind in kinds:
            avoids, over = rng.choice(
                [("", ""), ("", ""), ("g", "host"), ("noisy", "host"), ("noisy", "rack")]
            )
            kind["rules"] = Rules(
                "g", rng.random() < 0.2, rng.choice(["", "", "", "y"]), avoids, over, one_rack
            )
    members = [rng.choice(kinds) for _ in range(rng.randint(2, 6))]
    if "domains" in family:
        members = with_topology(rng, members)
    elastic = rng.randint(1, max(1, len(members) - 2)) if "elastic" in family else 0
    needed = rng.sample(members, len(members) - elastic)

    most = None
    if "placeholders" not in family and rng.random() < 0.25:
        most = {"gpu": sum(member["gpu"] for member in needed) + rng.choice([-1, 0, 0, 1]) or 1}
    world = World(queue("jobs", max=most), queue("other"), properties={PATIENCE: "off"}, seed=seed)
    world.app("other", "other")
    homes = [f"n{number}" for number in range(rng.randint(2, 5))]
    planted = [(member, rng.choice(homes)) for member in needed]
    for node_id in homes:
        taken = rng.choice([0, 0, 1, 2])
        capacity = {
            name: sum(member[name] for member, at in planted if at == node_id) for name in ("gpu", "memory")
        }
        capacity["gpu"] += taken + rng.choice([-1, 0, 0, 0, 0, 1])
        capacity["memory"] += rng.choice([0, 0, 1, 4])
        if (
            "constrained" in family or family.endswith(("like in domains", "holders in domains"))
        ) and rng.random() < 0.5:
            capacity = {name: amount + 5 for name, amount in capacity.items()}
        world.node(
            node_id,
            rng.choice([*"pppq", ""] if "domains" in family else "ppq"),
            rng.choice("yyz"),
            **{n: max(1, a) for n, a in capacity.items()},
        )
        if taken and rng.random() < 0.3:
            world.foreign(node_id, gpu=taken, rules=small_rules(rng))
        elif taken:
            world.ask("other", on=node_id, gpu=taken, rules=small_rules(rng))
        if rng.random() < 0.05:
            world.drain(node_id)
    kind = "placeholders" if "placeholders" in family else "gang-min"
    asks = gang(world, "g", "jobs", members, kind=kind, elastic=elastic)
    return world, packing(world, asks, world.placed(), len(needed))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", seeds(60))
def test_a_gang_starts_if_and_only_if_it_can_be_packed(seed, family):
    world, found = problem(seed, family)
    world.run(1)
    assert bool(world.running("g")) == bool(found), f"the packing that was found by trying all: {found}"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_problems_go_both_ways(family):
    assert 6 <= sum(bool(problem(seed, family)[1]) for seed in range(40)) <= 34
