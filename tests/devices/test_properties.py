"""Random devices and asks, judged by trying everything. The world checks each placement and the books."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from tests.core.chance import seeds
from tests.core.cluster import queue
from tests.devices.terms import choice, claim, claims, group, inventory
from tests.devices.world import GPU, MODEL, DeviceWorld, fault, seating, ways
from tests.insight.asking import dry_run
from tests.planner.jobs import gang, stream
from tests.planner.world import HOUR, MINUTE, PATIENCE

families = pytest.mark.parametrize("family", ["counted", "named"])
ORDERS = ["fair", "binpacking", "gpupacking"]


def add_nodes(world, rng, family, count):
    for number in range(count):
        attributes = {MODEL: rng.choice("AB")} if rng.random() < 0.8 else {}
        if family == "counted":
            world.equip(f"n{number}", attributes, gpu=rng.randint(1, 3), memory=8)
            continue
        groups = [
            group(
                rng.choice("xy"),
                f"g{n}",
                resource=GPU,
                capacity=rng.choice([None, {"m": 6}, {"m": 6}]),
                root=rng.choice("01"),
            )
            for n in range(rng.randint(1, 3))
        ]
        groups += [group("z", "c", resource="nic", root=rng.choice("01"))] * (rng.random() < 0.6)
        world.equip(f"n{number}", attributes | inventory(*groups), memory=8)


def terms(rng, family):
    memory = {"memory": rng.choice([1, 1, 3])} if family == "counted" or rng.random() < 0.6 else {}
    if family == "counted":
        part = {"fairhorn/fraction": f"gpu={rng.choice([0.2, 0.3, 0.5, 0.7])}"} if rng.random() < 0.65 else {}
        return {**memory, "gpu": 1 if part else rng.choice([1, 1, 2]), "tags": part}

    def gpus(**fields):
        size = rng.choice([2, 3, 4])
        parts = {"parts": {kind: {"m": size} for kind in "xy"}} if rng.random() < 0.45 else {}
        return choice(
            rng.choice([1, 1, 1, 2]), *rng.choice(["", "", "x", "y"]), resource=GPU, **parts, **fields
        )

    tied = {"ties": [0]}
    made = rng.choice(
        [
            *[lambda: [claim(gpus())]] * 5,
            lambda: [claim([gpus(), choice(resource="nic")])],
            lambda: [claim(gpus(), gpus())],
            lambda: [claim(gpus()), claim(choice(resource="nic"))],
            lambda: [claim(gpus(**tied), choice(resource="nic", **tied), ties=[{"attribute": "root"}])],
            lambda: [claim(choice(2, resource=GPU, **tied), ties=[{"attribute": "root", "distinct": True}])],
            lambda: [claim(choice("all", resource=GPU, admin=rng.random() < 0.3))],
        ]
    )()
    return {**memory, "tags": claims(*made)}


def maximum(rng):
    return rng.choice([None, None, {GPU: rng.randint(2, 4)}, {f"{GPU}@A": rng.randint(1, 2)}])


def part_used(seed, family, *queues, asks):
    rng = random.Random(f"{family} {seed}")
    queues = [each(rng) for each in queues]
    world = DeviceWorld(*queues, properties={PATIENCE: "off"}, nodesortpolicy=rng.choice(ORDERS), seed=seed)
    add_nodes(world, rng, family, rng.randint(1, 3))
    world.app("other", "other")
    for _ in range(rng.randint(*asks)):
        world.ask("other", **terms(rng, family))
        world.run(1)
    world.end(*world.waiting("other"))
    return rng, world


def packing_problem(seed, family):
    rng, world = part_used(
        seed, family, lambda rng: queue("jobs", max=maximum(rng)), lambda _: queue("other"), asks=(0, 3)
    )
    members = [terms(rng, family) for _ in range(2)]
    asks = gang(world, "g", "jobs", rng.choices(members, k=rng.randint(1, 3)))
    return world, seating(world, asks, world.seats())


@families
@pytest.mark.parametrize("seed", seeds(60))
def test_a_job_starts_if_and_only_if_there_are_devices_for_it(seed, family):
    world, found = packing_problem(seed, family)
    world.run(1)
    assert bool(world.running("g")) == bool(found), f"found by trying everything: {found}"


@families
def test_the_problems_go_both_ways(family):
    assert 6 <= sum(bool(packing_problem(seed, family)[1]) for seed in range(40)) <= 34


@families
@pytest.mark.parametrize("seed", seeds(60))
def test_an_ask_evicts_as_few_as_free_its_devices_and_nobody_if_none_would(seed, family):
    owed = {GPU: 9, "nic": 9, "memory": 99}
    rng, world = part_used(
        seed, family, lambda _: queue("owed", guaranteed=owed), lambda _: queue("other"), asks=(5, 9)
    )
    seats = world.seats()
    asks = world.ask(world.app("a", "owed"), **terms(rng, family))
    enough = (
        size
        for size in range(len(seats) + 1)
        for gone in combinations(seats, size)
        if seating(world, asks, [each for each in seats if each not in gone])
    )
    fewest = next(enough, None)
    world.run(5 * MINUTE)
    assert (len(world.evictions), world.running("a")) == ((0, 0) if fewest is None else (fewest, 1))


@families
@pytest.mark.parametrize("seed", seeds(12))
def test_a_job_that_fits_the_empty_nodes_starts_among_endless_streams_of_parts(seed, family):
    rng = random.Random(f"{family} {seed}")
    org = queue("org", queue("a"), queue("b"), max=maximum(rng))
    world = DeviceWorld(org, nodesortpolicy=rng.choice(ORDERS), seed=seed)
    add_nodes(world, rng, family, rng.randint(1, 3))
    for number in range(2):
        # Admin access takes nothing, so without memory there would be no end to what starts at once.
        fields = {"memory": 1, "runtime": rng.choice([0, 15 * MINUTE]), **terms(rng, family)}
        stream(world, f"stream{number}", "org.a", lambda: rng.uniform(3, 14) * MINUTE, **fields)
    world.run(15 * MINUTE)
    for number in range(100):
        asks = gang(
            world, f"job{number}", rng.choice(["org.a", "org.b"]), [terms(rng, family)] * rng.randint(1, 3)
        )
        if seating(world, asks, []):
            break
        world.finish(f"job{number}")
    assert world.run(6 * HOUR, lambda: all(ask.node for ask in asks)), (
        f"it starves; {world.holders()} hold room"
    )


def churn(seed, family, *, asking=False):
    rng = random.Random(f"{family} {seed}")

    def leaf(name):
        guaranteed = rng.choice([None, {GPU: 2}, {f"{GPU}@A": 1}, {GPU: 1, f"{GPU}@B": 1}])
        return queue(name, max=maximum(rng), guaranteed=guaranteed)

    world = DeviceWorld(*map(leaf, "abc"), nodesortpolicy=rng.choice(ORDERS), seed=seed)
    world.stop_time = lambda _: rng.choice([0, 5, 25])
    world.at_rest += [lambda: _ask_everything(world)] * asking
    add_nodes(world, rng, family, rng.randint(2, 3))
    for number in range(14):
        app, lasts = f"job{number}", rng.choice([50, 8 * MINUTE, 50 * MINUTE])
        options = {"runtime": rng.choice([0, 1.5 * lasts]), "priority": rng.choice([0, 0, 1])}
        if rng.random() < 0.4:
            members = rng.choices([terms(rng, family) for _ in range(2)], k=rng.randint(2, 3))
            gang(world, app, rng.choice("abc"), members, lasts=lasts, **options)
        else:
            world.ask(
                world.app(app, rng.choice("abc")),
                rng.randint(1, 4),
                lasts=lasts,
                **terms(rng, family),
                **options,
            )
        world.on_loss[app] = world.ask_again
        if rng.random() < 0.1:
            world.restart(rng)
        elif rng.random() < 0.05 and len(world.nodes) > 1:
            world.lose(rng.choice(list(world.nodes)))
        world.run(rng.choice([0, 3, 40, 4 * MINUTE]))
        _compare_usage(world)
    return world


def _ask_everything(world):
    list(world.reader.reasons())
    list(world.reader.nodes())
    assert not any(world.reader.audit())
    for app in list(world.apps)[-3:]:
        assert "\\" not in world.explanation(app) and "('" not in world.explanation(app)
        if asks := [(work.spec, 1) for work in world.waiting(app)]:
            dry_run(world.scheduler, "default", replace(world.apps[app], id="trial"), asks)


def _compare_usage(world):
    (root,) = filter(None, world.reader.queues(["root"]))
    assert root.allocated == sum((seat.charge(world) for seat in world.seats()), Counter())


@families
@pytest.mark.parametrize("seed", seeds(7))
def test_in_the_end_no_device_is_held_and_nothing_waits_that_fits(seed, family):
    world = churn(seed, family)
    world.run_out()
    for app in world.apps:
        waiting, seats = world.waiting(app), world.seats()
        if app in world.gangs and not world.running(app):
            assert len(waiting) < world.gangs[app] or not seating(world, waiting, seats), (
                f"{app} waits for ever"
            )
        else:
            assert all(
                fault(world, seat, seats) for w in waiting for n in world.nodes for seat in ways(world, w, n)
            )
    assert not world.holders()
    assert len(world.evictions) < 100, "evictions do not settle"


@families
@pytest.mark.parametrize("seed", seeds(2))
def test_questions_about_devices_change_no_decision(seed, family):
    assert churn(seed, family, asking=True).log == churn(seed, family).log
