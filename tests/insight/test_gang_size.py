"""A gang that no release would make room for is told so, and one that could start is not."""

import random

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec
from fairhorn_scheduler.views.why.answers import Outcome
from tests.core.cluster import Cluster, config, constraints, having, queue
from tests.insight.asking import dry_run, explain

TOO_LARGE = "could not hold its whole gang even if they were empty"
IN_POOL = constraints(nodes=[having("pool", "a")])


def trying(cluster, asks):
    return dry_run(cluster.scheduler, "default", ApplicationSpec("trial", "root.default", "sue"), asks)


def busy(most=None):
    """Pool a has three nodes of 6 GPUs, and a job that waits has reserved there."""
    cluster = Cluster(config(queue("default", max=most)))
    for number in range(3):
        cluster.node(f"a{number}", {"pool": "a"}, gpu=6, slots=6)
    cluster.node("b", gpu=6, slots=6)
    cluster.app("running")
    cluster.ask("running", 4, gpu=4)
    cluster.app("next")
    cluster.ask("next", gpu=4, tags=IN_POOL)
    cluster.wait(5)
    return cluster


@pytest.mark.parametrize(
    ("members", "spares"),
    [
        pytest.param([({"gpu": 6}, {}, 5)], 0, id="in all"),
        pytest.param([({"gpu": 4}, {}, 5)], 0, id="in pieces"),
        pytest.param([({"gpu": 4, "slots": 1}, {}, 1), ({"gpu": 4}, {}, 4)], 0, id="with a leader"),
        pytest.param([({"gpu": 1, "slots": 2}, IN_POOL, 7), ({"gpu": 2}, IN_POOL, 6)], 0, id="in a pool"),
        pytest.param([({"gpu": 4}, {}, 7)], 2, id="with spares"),
    ],
)
@pytest.mark.parametrize("most", [None, {"gpu": "32"}], ids=["nodes", "and a limit"])
def test_a_gang_that_is_too_large_is_not_told_to_wait(members, spares, most):
    cluster = busy(most)
    answers = [trying(cluster, [(AskSpec(size, tags=tags), count) for size, tags, count in members])]
    cluster.gang("g", sum(count for *_, count in members) - spares)
    for size, tags, count in members:
        cluster.ask("g", count, tags=tags, **size)
    answers.append(explain(cluster.scheduler, "g")[0])
    for answer in answers:
        assert TOO_LARGE in answer.summary
        remedies = [cause.remedy for cause in answer.causes]
        assert any("fewer or smaller members" in each for each in remedies)
        assert all("alone would not start it" in each for each in remedies if "wait for" in each)


def test_a_gang_that_starts_on_the_empty_nodes_is_not_called_too_large():
    outcomes = set()
    for seed in range(150):
        rng, cluster = random.Random(seed), Cluster()
        for number in range(rng.randint(1, 4)):
            cluster.node(f"n{number}", {"pool": rng.choice("ab")}, gpu=rng.randint(3, 8), slots=4)
        sizes = [{"gpu": rng.randint(1, 4), "slots": rng.randint(1, 2)} for _ in range(rng.randint(2, 3))]
        asks = [(AskSpec(size, tags=rng.choice([{}, {}, IN_POOL])), rng.randint(1, 2)) for size in sizes]
        starts = trying(cluster, asks).outcome is Outcome.STARTS
        cluster.app("filler")
        cluster.ask("filler", 16, slots=1)
        outcomes.add((starts, TOO_LARGE in trying(cluster, asks).summary))
    assert {(True, False), (False, True)} <= outcomes and (True, True) not in outcomes
