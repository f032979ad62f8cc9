"""The answers against what the scheduler then does, in random worlds."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed, Rejected, Released
from fairhorn_scheduler.views.why.answers import Outcome, Reason
from tests.core import chance
from tests.core.test_properties import World
from tests.insight.asking import dry_run, explain, first_reason, waiting

WANTS_NODES = (Reason.NODES, Reason.RESERVATION)


def waiting_asks(state):
    return {ask.key: ask for app in state.apps.values() for ask in app.waiting_asks()}


def imagine(rng):
    user = rng.choice(list(chance.USERS))
    app = ApplicationSpec("trial", rng.choice(chance.LEAVES), user, chance.USERS[user])
    asks = []
    for _ in range(rng.choice([1, 1, 2])):
        tags = chance.rules(rng) if rng.random() < 0.5 else {}
        tags |= {"fairhorn/max-runtime": "5s"} if rng.random() < 0.3 else {}
        spec = AskSpec(chance.resources(rng), rng.choice([0, 2]), tags, may_preempt=True)
        asks.append((spec, rng.choice([1, 1, 2])))
    return app, asks


def transcript(world):
    return [(d.key, d.node_id) if isinstance(d, Placed) else d for d in world.cluster.decisions]


def assert_nodes_are_blamed_within_the_limits(state, answers):
    wanted, unseated = defaultdict(Counter), defaultdict(set)
    for asks in (asks for asks in answers if asks.reason in WANTS_NODES):
        app = state.apps[asks.application_id]
        for limit in app.accounts:
            for key in asks.allocation_keys:
                wanted[limit].update(app.asks[key].terms.spec.resources)
            if limit.max_apps and not app.has_slot:
                unseated[limit].add(app)
    for limit, amounts in wanted.items():
        assert all(amounts[name] <= max(0, left) for name, left in limit.unused().items()), str(limit)
    for limit, apps in unseated.items():
        assert limit.running_apps + len(apps) <= limit.max_apps, str(limit)


@pytest.mark.parametrize("seed", chance.seeds(8))
def test_every_waiting_ask_has_a_reason_and_asking_changes_nothing(seed):
    left_alone, world, rng = World(seed), World(seed), random.Random(seed)
    scheduler, state = world.cluster.scheduler, world.state
    for _ in range(12):
        left_alone.run(5)
        world.run(5)
        version, asks = scheduler.version, waiting_asks(state)
        answers = list(waiting(scheduler))
        assert sorted(key for each in answers for key in each.allocation_keys) == sorted(asks)
        assert Reason.IN_LINE not in {each.reason for each in answers}
        assert_nodes_are_blamed_within_the_limits(state, answers)
        for app in state.apps.values():
            its_own = [each for each in answers if each.application_id == app.id]
            assert list(waiting(scheduler, [app.id])) == its_own
            explanations = explain(scheduler, app.id)
            assert not app.waiting or explanations[0].causes[0].reason is first_reason(scheduler, app.id)
            assert sum(each.count for each in explanations) == app.waiting
            assert Reason.IN_LINE not in {cause.reason for each in explanations for cause in each.causes}
        for _ in range(3):
            dry_run(scheduler, "default", *imagine(rng))
        assert (scheduler.version, state.changes.any) == (version, False)
        assert list(waiting(scheduler)) == answers
    assert transcript(world) == transcript(left_alone)


@pytest.mark.parametrize("seed", chance.seeds(8))
def test_commands_may_run_between_the_reasons(seed):
    world = World(seed)
    world.run(40)
    throughout, given = set(waiting_asks(world.state)), Counter()
    for asks in waiting(world.cluster.scheduler):
        assert set(asks.allocation_keys) <= set(waiting_asks(world.state))
        given.update(asks.allocation_keys)
        world.run(2)
        throughout &= set(waiting_asks(world.state))
    assert all(given[key] == 1 for key in throughout)


def raised(queue, path, causes):
    """A queue's configuration with each limit that is named raised by just the shortfall."""

    def more(most, reason):
        lacks = [cause.shortfall for cause in causes if (cause.reason, cause.subject) == (reason, path)]
        return {name: n + max((lack.get(name, 0) for lack in lacks), default=0) for name, n in most.items()}

    slots = 100 * any((cause.reason, cause.subject) == (Reason.APPLICATION_LIMIT, path) for cause in causes)
    return replace(
        queue,
        max_resources=more(queue.max_resources, Reason.QUEUE_LIMIT),
        max_applications=queue.max_applications and queue.max_applications + slots,
        limits=tuple(
            replace(
                limit,
                max_resources=more(limit.max_resources, Reason.USER_LIMIT),
                max_applications=limit.max_applications and limit.max_applications + slots,
            )
            for limit in queue.limits
        ),
        children=tuple(raised(child, f"{path}.{child.name}", causes) for child in queue.children),
    )


def lift(cluster, unit, causes):
    scheduler, state = cluster.scheduler, cluster.state
    (partition,) = scheduler.config.partitions
    root = raised(partition.root, "root", causes)
    scheduler.reconfigure(replace(scheduler.config, partitions=(replace(partition, root=root),)))
    for cause in causes:
        if cause.reason is Reason.UNCONFIRMED_RELEASE:
            cluster.confirming = True
        elif cause.reason is Reason.RESERVATION:
            named = cause.message.rpartition("reserved for ")[2].replace(",", "").split()
            for held in list(state.reservations):
                if held.app.id in named and held.asks[0] not in unit and held in state.reservations:
                    cluster.commit.unreserve(held)
        elif cause.reason is Reason.NODES and cause.subject and cause.shortfall:
            capacity = Counter(state.nodes[cause.subject].capacity) + Counter(cause.shortfall)
            scheduler.update_node("default", cause.subject, capacity)
        elif cause.reason is Reason.NODES:
            scheduler.add_node("default", cause.subject or "new", cause.shortfall)


def test_lift_the_named_causes_and_the_ask_is_placed():
    lifted = Counter()
    for seed in chance.seeds(80):
        world = World(seed)
        cluster, state = world.cluster, world.state
        world.run(30)
        groups = [g for app in state.apps.values() for g in app.groups.values() if not app.queue.draining]
        if not groups:
            continue
        unit = world.rng.choice(groups).next_job().asks
        for ask in waiting_asks(state).values():
            if ask not in unit and not ask.reservation:
                cluster.scheduler.release("default", ask.app.id, ask.key)
        cluster.settle()
        if not unit[0].group:
            continue
        causes = explain(cluster.scheduler, unit[0].key)[0].causes
        needs_a_new_node = any(c.reason is Reason.NODES and c.subject not in state.nodes for c in causes)
        if any(c.reason is Reason.NODES and not c.shortfall for c in causes) or (
            needs_a_new_node and any(ask.shape.peers or ask.shape.filter.nodes for ask in unit)
        ):
            continue  # what makes a node suitable is not in the figures
        before = len(cluster.decisions)
        holds = {(held, held.assignments) for held in state.reservations}
        lift(cluster, unit, causes)
        cluster.settle()
        if all(ask.node for ask in unit):
            lifted.update({cause.reason for cause in causes})
        else:
            overtaken = any(isinstance(each, Placed) for each in cluster.decisions[before:])
            overtaken |= any(
                (held, held.assignments) not in holds
                for held in state.reservations
                if held.asks[0] not in unit
            )
            assert overtaken, (seed, causes, explain(cluster.scheduler, unit[0].key)[0].causes)
    assert set(lifted) >= set(Reason) - {
        Reason.GANG,
        Reason.IN_LINE,
        Reason.BUDGET,
        Reason.HELD,
        Reason.QUEUE_PAUSED,
    }, lifted


def test_a_dry_run_agrees_with_submitting():
    seen = Counter()
    for seed in chance.seeds(80):
        world = World(seed, timed=False)
        cluster, scheduler = world.cluster, world.cluster.scheduler
        world.run(25)
        if seed % 2:  # with nothing else waiting, nobody can preempt first
            for ask in waiting_asks(world.state).values():
                scheduler.release("default", ask.app.id, ask.key)
            cluster.confirm()
            cluster.wait(1)
        app, asks = imagine(world.rng)
        answer = dry_run(scheduler, "default", app, asks)
        if answer.outcome is Outcome.REJECTED:
            with pytest.raises(Rejected) as rejection:
                scheduler.add_application("default", app)
            assert str(rejection.value) in answer.summary
            continue
        specs = [spec for spec, count in asks for _ in range(count)]
        keys = [f"trial-{number}" for number in range(len(specs))]
        gang = {"fairhorn/gang-min": str(len(specs))} if len(specs) > 1 else {}
        before = len(cluster.decisions)
        scheduler.add_application("default", replace(app, tags=gang))
        for key, spec in zip(keys, specs, strict=True):
            scheduler.submit("default", app.id, key, spec)
        cluster.settle()
        assert any(map(cluster.where, keys)) == (answer.outcome is Outcome.STARTS), (seed, answer)
        if seed % 2:
            cluster.wait(2)
            evicted = {each.key for each in cluster.decisions[before:] if isinstance(each, Released)}
            assert evicted == {victim.allocation_key for victim in answer.victims}, (seed, answer)
        if seed % 2 or answer.outcome is Outcome.STARTS:
            assert tuple(filter(None, map(cluster.where, keys))) == answer.node_ids, (seed, answer)
            seen[answer.outcome] += 1
    assert len(seen) == 3, seen
