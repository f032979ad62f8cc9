"""The three laws of progress, for nodes and for headroom, on random worlds.

In every test the world also refuses a placement that overfills a node or a limit, breaks a constraint or
starts a part of a gang.
"""

import random
from dataclasses import replace
from math import inf

import pytest

from tests.core.chance import seeds
from tests.core.cluster import queue
from tests.insight.asking import dry_run
from tests.planner.jobs import GANG_KINDS, Churn, driver, gang, gang_rules, small_rules, stream, with_topology
from tests.planner.oracle import packing
from tests.planner.world import HOUR, MINUTE, OPEN_ENDED, PATIENCE, World

scarcities = pytest.mark.parametrize("scarce", ["nodes", "headroom"])
topologies = pytest.mark.parametrize("topology", [False, True], ids=["anywhere", "in_domains"])


class Tight:
    """A cluster in which a large job needs every GPU of the nodes, or of one limit.

    Whatever else runs is therefore in its way under any plan.
    """

    def __init__(self, seed, scarce, patience, topology):
        self.rng = rng = random.Random(seed)
        self.scarce, self.topology = scarce, topology
        limit = rng.choice(["leaf", "parent", "user"]) if scarce == "headroom" else None
        most = {"gpu": 8}
        large = queue(
            "large",
            max=most if limit == "leaf" else None,
            limits=[{"users": ["ann"], "maxresources": most}] if limit == "user" else [],
        )
        org = queue("org", large, queue("small"), max=most if limit == "parent" else None)
        self.world = world = World(org, properties={PATIENCE: f"{patience}s"}, seed=seed)
        self.small_leaf = "org.large" if limit in ("leaf", "user") else "org.small"
        for number in range(5 if limit else rng.randint(1, 4)):
            foreign = rng.choice([0, 0, 2])
            world.node(f"n{number}", gpu=(32 if limit else 8) + foreign)
            if foreign:
                world.foreign(f"n{number}", gpu=foreign)

    def add_small(self, app, **fields):
        return self.world.ask(self.world.app(app, self.small_leaf), gpu=1, **fields)[0]

    def add_large(self, app):
        world, rng = self.world, self.rng
        size = len(world.nodes) if self.scarce == "nodes" else rng.choice([1, 2, 4])
        member = {"gpu": 8 if self.scarce == "nodes" else 8 // size, "rules": gang_rules(rng, app)}
        priority = rng.choice([0, 0, 5])
        members = with_topology(rng, [member] * size) if self.topology else [member] * size
        if size == 1:
            world.ask(world.app(app, "org.large"), priority=priority, **members[0])
        else:
            gang(world, app, "org.large", members, kind=rng.choice(GANG_KINDS), priority=priority)


@topologies
@scarcities
@pytest.mark.parametrize("seed", seeds(20))
def test_a_driver_in_a_reservations_way_gets_its_executors_within_30_seconds(seed, scarce, topology):
    """Premise: the executor fits the room that is free. The patience is too long to be what lets it in."""
    tight = Tight(seed, scarce, 24 * HOUR, topology)
    world, rng = tight.world, tight.rng
    drivers = [f"spark{number}" for number in range(rng.randint(1, 3))]
    declared = rng.choice([0, 10 * HOUR])
    for app in drivers:
        tight.add_small(app, originator=rng.random() < 0.7, runtime=declared)
    if rng.random() < 0.5:
        tight.add_small("other", lasts=rng.choice([5 * MINUTE, inf]), runtime=declared)
    world.run(10)
    for number in range(rng.choice([1, 1, 2])):
        tight.add_large(f"large{number}")
    for _ in range(5):
        world.run(rng.choice([1, 5, 4 * MINUTE]))
        if rng.random() < 0.2:
            world.restart(rng)
        (executor,) = world.ask(
            rng.choice(drivers), gpu=rng.randint(1, 3), lasts=6 * MINUTE, runtime=rng.choice([0, 20 * HOUR])
        )
        if packing(world, [executor], world.placed()):
            world.run(31)
            assert executor.node, f"{executor} fits, and is kept out by {world.holders()}"
        else:
            world.end(executor)


@topologies
@scarcities
@pytest.mark.parametrize("seed", seeds(20))
def test_work_that_never_ends_is_waited_for_with_patience_and_no_longer(seed, scarce, topology):
    patience = random.Random(seed).choice([5 * MINUTE, 30 * MINUTE, 2 * HOUR])
    tight = Tight(seed, scarce, patience, topology)
    world, rng = tight.world, tight.rng
    marks = [rng.random() < 0.2 for _ in range(rng.randint(1, 3))]
    endless = [
        tight.add_small(f"notebook{n}", tags=OPEN_ENDED if mark else {}) for n, mark in enumerate(marks)
    ]
    tight.add_small("brief", lasts=2 * MINUTE)
    world.run(MINUTE)
    tight.add_large("large")
    since = world.now
    world.run(5)
    small = tight.add_small("small")

    if any(marks):
        world.run(5)
        assert small.node, "room is held although older, open-ended work is in the way of every plan"
    else:
        given_up_by = since + patience
        if rng.random() < 0.4:
            world.run(rng.uniform(0.1, 0.8) * patience)
            world.restart(rng)  # which may begin a new try
            given_up_by = world.now + max(patience, 2 * (world.now - since))
        world.run(since + patience - 10 - world.now)
        assert not small.node, "the large job lost its room before its patience ran out"
        world.run(given_up_by + 40 - world.now)
        assert small.node, "room is still held after the patience ran out"
    assert "large" not in world.holders()

    world.end(small, *endless)
    assert world.run(3 * MINUTE, lambda: world.running("large")), "it does not start on the empty cluster"


@topologies
@scarcities
# In 77 the job is one ask, and another queue's small asks come first for every reservation.
@pytest.mark.parametrize("seed", sorted({*seeds(30), 77}))
def test_a_job_that_fits_the_empty_cluster_starts_among_endless_streams_of_work_that_ends(
    seed, scarce, topology
):
    """Premises: all running work ends, and nothing that waits has a higher priority than the job."""
    rng = random.Random(seed)
    most = {"gpu": rng.choice([6, 8, 10])} if scarce == "headroom" else None
    org = queue("org", queue("a"), queue("b"), queue("c"), max=most)
    world = World(org, properties={PATIENCE: "30m"}, seed=seed)
    for number in range(rng.randint(2, 5)):
        world.node(f"n{number}", rng.choice("pq"), gpu=4)
    if rng.random() < 0.3:
        world.foreign("n0", gpu=1)
    foreign = world.placed()

    longest = rng.choice([15 * MINUTE, 15 * MINUTE, 90 * MINUTE])
    for leaf in rng.sample("ab", rng.randint(1, 2)):
        terms = {"gpu": rng.choice([1, 2]), "rules": small_rules(rng), "runtime": rng.choice([0, 0, longest])}
        stream(world, f"stream_{leaf}", f"org.{leaf}", lambda: rng.uniform(0.3, 0.99) * longest, **terms)

    def spark(number):
        app = f"spark{number}"
        driver(world, app, "org.b", [1, 1], lasts=longest / 3)
        world.after(longest, lambda: world.finish(app))  # with or without its executors
        world.after(longest * rng.uniform(0.4, 0.8), lambda: spark(number + 1))

    if rng.random() < 0.4:
        spark(0)
    world.run(longest)

    for number in range(100):
        job = f"job{number}"
        rules, sizes = gang_rules(rng, job), [rng.choice([2, 3, 4, 4]) for _ in range(rng.randint(1, 4))]
        if not 3 <= sum(sizes) <= (most["gpu"] if most else inf):
            continue
        members, leaf = [{"gpu": size, "rules": rules} for size in sizes], rng.choice(["org.a", "org.c"])
        members = with_topology(rng, members) if topology else members
        if len(members) == 1:
            asks = world.ask(world.app(job, leaf), **members[0])
        else:
            asks = gang(world, job, leaf, members, kind=rng.choice(GANG_KINDS))
        if packing(world, asks, foreign):
            break
        world.finish(job)

    def has_started():
        return all(ask.node for ask in asks)

    for _ in range(rng.choice([0, 0, 3])):
        if world.run(rng.uniform(0.1, 0.5) * longest, has_started):
            break
        match rng.randrange(3):
            case 0:
                world.restart(rng)
            case 1:
                node_id = rng.choice(list(world.nodes))
                world.drain(node_id)
                world.run(MINUTE)
                world.drain(node_id, False)
            case _ if small := [w for w, _ in world.placed() if w.app.startswith("stream")]:
                world.resend(rng.choice(small), gpu=rng.choice([1, 2]))
    assert world.run(30 * longest, has_started), f"{job} starves; room is held for {world.holders()}"


@topologies
@pytest.mark.parametrize("preemption", [False, True], ids=["polite", "preempting"])
@pytest.mark.parametrize("endless", [0, 0.3], ids=["all_ends", "some_never_ends"])
@pytest.mark.parametrize("seed", seeds(5))
def test_in_the_end_no_room_is_held_and_nothing_waits_that_fits(seed, endless, preemption, topology):
    """What the laws come to once no more work arrives. If all work ends, all that can run has run."""
    churn = Churn(seed, endless=endless, upsets=True, preemption=preemption, topology=topology)
    world = churn.world
    churn.play(22)
    world.run_out()
    for app in world.apps:
        needed = max(1, world.gangs.get(app, 1) - world.running(app))
        found = packing(world, world.waiting(app), world.placed(), needed)
        assert not found, f"{app} waits for ever, though {found} fits; room is held for {world.holders()}"
    assert not world.holders(), "room is held for ever"


@topologies
@pytest.mark.parametrize("seed", seeds(2))
def test_questions_change_no_decision(seed, topology):
    def log(asking):
        churn = Churn(seed, endless=0.3, upsets=True, preemption=True, topology=topology)
        world = churn.world

        def ask_everything():
            list(world.reader.reasons())
            for app in list(world.apps)[-3:]:
                world.explanation(app)
                asks = [(work.spec, 1) for work in world.waiting(app) if not work.spec.task_group]
                if asks:
                    dry_run(world.scheduler, "default", replace(world.apps[app], id="trial"), asks)

        world.at_rest += [ask_everything] * asking
        churn.play(18)
        return world.log

    assert log(asking=True) == log(asking=False)
