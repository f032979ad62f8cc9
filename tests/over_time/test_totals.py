"""A declared total is admitted only if its budget can pay for all of it."""

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Reason
from fairhorn_scheduler.checker import check
from tests.core.cluster import config, queue
from tests.over_time.test_budgets import MIDNIGHT, budget, cluster_with, reasons
from tests.planner.test_admission import admitted, declare
from tests.planner.world import HOUR

FIRM = {"fairhorn.runtime.default": "1h"}


@pytest.mark.parametrize("runtime", [None, HOUR], ids=["by the queue", "by its pods"])
def test_of_five_spark_jobs_those_start_that_can_pay_for_their_executors(runtime):
    cluster = cluster_with(queue("default", properties=budget(10) | ({} if runtime else FIRM)))
    for app in "abcde":
        spec = ApplicationSpec(app, "root.default", "ann", (), {"fairhorn/min-resources": '{"gpu": 4}'})
        cluster.scheduler.add_application("default", spec)
        cluster.ask(app, gpu=1, runtime=runtime)
    cluster.wait(20)
    assert (cluster.running(*"abcde"), {each for each, _ in reasons(cluster)}) == (
        (1, 1, 0, 0, 0),
        {Reason.BUDGET},
    )
    for app in "ab":
        cluster.ask(app, 3, gpu=1, runtime=runtime)
    assert cluster.running("a", "b") == (4, 4)
    cluster.wait(MIDNIGHT - cluster.now + 1)
    assert cluster.running(*"cde") == (1, 1, 0)


def test_those_that_were_admitted_before_their_runtime_was_known_take_turns():
    cluster = cluster_with(queue("default", properties=budget(8)))
    for app in "abc":
        declare(cluster, app, gpu=4)
    for app in "abc":
        cluster.ask(app, gpu=1, runtime=HOUR)
    for app in "cba":
        cluster.ask(app, 3, gpu=1, runtime=HOUR)
    assert cluster.running(*"abc") == (4, 4, 0)


def test_one_that_cannot_pay_evicts_nobody():
    team = queue("team", guaranteed={"gpu": 4}, properties=budget(5) | FIRM)
    cluster = cluster_with(team, queue("default"), gpus=4)
    cluster.app("earlier", "root.team")
    cluster.ask("earlier", gpu=4)
    cluster.app("borrower")
    cluster.ask("borrower", 4, gpu=1)
    cluster.wait(HOUR)
    declare(cluster, "job", "root.team", gpu=4)
    cluster.ask("job", gpu=4)
    cluster.wait(HOUR)
    assert (cluster.preempted(), cluster.running("borrower")) == ([], 4)


def test_cheap_work_does_not_spend_each_new_period_before_it():
    cluster = cluster_with(queue("default", properties=budget(10) | FIRM))
    cluster.app("cheap")
    cluster.ask("cheap", 10, gpu=1)
    cluster.wait(60)
    declare(cluster, "job", gpu=8)
    cluster.ask("job", gpu=8)
    cluster.wait(60)
    cluster.ask("cheap", 30, gpu=1)
    cluster.wait(MIDNIGHT - cluster.now + 1)
    assert cluster.running("job", "cheap") == (1, 2)


def test_a_long_lived_driver_does_not_make_its_total_too_costly_for_ever():
    cluster = cluster_with(queue("default", properties=budget(10) | FIRM))
    declare(cluster, "job", gpu=32, vcore=1)
    cluster.ask("job", vcore=1, runtime=100 * HOUR)
    assert cluster.running("job") == 1


def test_it_follows_a_reload_of_the_runtime():
    cluster = cluster_with(queue("default", properties=budget(10) | FIRM))
    for app in "ab":
        declare(cluster, app, gpu=8)
    assert admitted(cluster) == ["a"]
    cluster.reload(config(queue("default", properties=budget(10) | {"fairhorn.runtime.default": "30m"})))
    assert admitted(cluster) == ["a", "b"]


def test_a_total_that_already_runs_whole_holds_none_of_the_budget():
    cluster = cluster_with(queue("default", properties=budget(10) | FIRM))
    spec = ApplicationSpec("job", "root.default", "ann", (), {"fairhorn/min-resources": '{"gpu": 4}'})
    cluster.scheduler.add_application("default", spec)
    cluster.scheduler.submit("default", "job", "k", AskSpec({"gpu": 4}), next(iter(cluster.state.nodes)))
    check(cluster.scheduler)
    assert not cluster.state.queues.by_path["root.default"].budget.reserved_for
