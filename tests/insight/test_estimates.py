import random

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Placed
from fairhorn_scheduler.model.steps import finish
from fairhorn_scheduler.plan.forecast import Forecast
from fairhorn_scheduler.views.why.estimates import Effort, Estimates
from tests.core import chance
from tests.core.cluster import START, Cluster, config, queue
from tests.insight.asking import explain


def estimate(cluster, key):
    (answer,) = explain(cluster.scheduler, key)
    return answer.estimated_start, answer.estimate_basis


@pytest.mark.parametrize("binding", ["nodes", "quota"])
def test_a_line_of_timed_work_starts_when_it_was_told(binding):
    cluster = Cluster(config(queue("default", max={"gpu": "2"} if binding == "quota" else None)))
    cluster.node("n", gpu=2 if binding == "nodes" else 100)
    cluster.app("a")
    for runtime in (100, 50, 30, 20):
        cluster.ask("a", gpu=2, runtime=runtime)
    cluster.wait(5)
    told = {key: estimate(cluster, key)[0] for key in ("a-1", "a-2", "a-3")}
    assert list(told.values()) == [START + 100, START + 150, START + 180]
    for key, at in told.items():
        cluster.wait(at - cluster.now)
        assert cluster.state.apps["a"].asks[key].placed_at == at


def test_work_that_declares_nothing_hides_what_is_behind_it():
    cluster = Cluster()
    cluster.node("n", gpu=1)
    cluster.app("a")
    for runtime in (100, None, 10):
        cluster.ask("a", gpu=1, runtime=runtime)
    assert estimate(cluster, "a-1")[0] == START + 100
    assert estimate(cluster, "a-2") == (None, "work in its way declares no runtime (fairhorn/max-runtime)")


def test_the_effort_is_capped():
    cluster = Cluster()
    cluster.node("n", gpu=1)
    cluster.app("a")
    cluster.ask("a", 600, gpu=1, runtime=10)
    assert estimate(cluster, "a-100")[0] == START + 1000
    assert estimate(cluster, "a-599")[0] is None
    assert len(finish(Estimates(cluster.state, Effort(jobs=5, steps=10**9)).times())) == 5
    assert len(finish(Estimates(cluster.state, Effort(jobs=500, steps=300)).times())) < 10


def submit_timed_job(cluster, rng, name):
    is_large = rng.random() < 0.3
    size = rng.randint(1, 3) if is_large else 1
    gpus, runtime = (
        (rng.choice([6, 8]), rng.randint(20, 60)) if is_large else (rng.randint(1, 3), rng.randint(3, 70))
    )
    tags = {"fairhorn/max-runtime": f"{runtime}s"}
    gang = {"fairhorn/gang-min": str(size)} if size > 1 else {}
    cluster.scheduler.add_application(
        "default", ApplicationSpec(name, rng.choice(["root.a", "root.b"]), "u", tags=gang)
    )
    for number in range(size):
        cluster.scheduler.submit("default", name, f"{name}-{number}", AskSpec({"gpu": gpus}, tags=tags))
    cluster.settle()


def test_backfill_never_makes_the_first_reserved_job_later_than_its_estimate():
    backfilled = kept = 0
    for seed in chance.seeds(8):
        rng = random.Random(seed)
        cluster = Cluster(config(queue("a", max=rng.choice([None, {"gpu": "24"}])), queue("b")))
        state, promises = cluster.state, {}
        for number in range(rng.randint(3, 6)):
            cluster.node(f"n{number}", gpu=8)
        for step in range(160):
            first = next(iter(state.reservations), None)
            if first and first.nodes:
                at, _ = estimate(cluster, first.asks[0].key)
                assert at == Forecast(state).start_of(first) >= first.starts_at, seed
                promises[first.asks[0]] = min(at, promises.get(first.asks[0], at))
            before = len(cluster.decisions)
            if step < 60:
                submit_timed_job(cluster, rng, f"job{step}")
            if rng.random() < 0.1 and cluster.placed:  # work often ends before its time
                early = rng.choice(list(cluster.placed.values()))
                cluster.release(early.application_id, early.key)
            if first in state.reservations:
                taken = {each.node_id for each in cluster.decisions[before:] if isinstance(each, Placed)}
                backfilled += any(node.id in taken and node.room["gpu"] < 0 for node in first.nodes)
            cluster.wait(rng.choice([1, 2, 4]))
        cluster.wait(10_000)
        assert not state.ask_count
        for ask, at in promises.items():
            assert ask.placed_at <= at, (seed, ask.key)
        kept += len(promises)
    assert backfilled > 8
    assert kept > 25
