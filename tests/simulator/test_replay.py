import random

import pytest

from fairhorn_cli.simulator.measures import Wait, measure
from fairhorn_cli.simulator.model import Job, Node
from fairhorn_cli.simulator.replay import replay
from fairhorn_cli.simulator.report.plots import averages
from fairhorn_scheduler import load_config
from tests.core.cluster import config, queue

NODES = [Node("a", {"slot": 2}), Node("b", {"slot": 2})]
GUARANTEED = config(queue("default"), queue("owed", guaranteed={"slot": 2}), queue("small", max={"slot": 1}))


def job(name, submit, runtime, slots=1, **fields):
    return Job(name=name, submit=submit, runtime=runtime, resources={"slot": slots}, **fields)


def run(*jobs, text="", **options):
    result = measure("", replay(jobs, NODES, load_config(text), **options), NODES)
    return result, {each.job: each for each in result.jobs}


def test_the_figures():
    result, jobs = run(job("late", 1010, 50, 2, queue="y"), job("first", 1000, 100, 2, count=2, queue="x"))
    assert (jobs["late"].submit, jobs["late"].start, jobs["late"].end) == (10, 100, 150)
    assert result.duration == 150
    assert result.total.wait == Wait(median=45, p95=90, worst=90)
    assert result.total.utilisation["slot"] == pytest.approx(500 / 600)
    assert result.queues["root.y"].utilisation["slot"] == pytest.approx(100 / 600, abs=1e-6)


def test_the_95th_percentile_is_by_nearest_rank():
    result, _ = run(*(job(f"j{number}", 0, 1, 2, count=2, gang=2) for number in range(100)))
    assert result.total.wait == Wait(median=49.5, p95=94, worst=99)


@pytest.mark.parametrize(("backfill", "short_starts"), [(True, 20), (False, 200)])
def test_backfill_uses_held_room_and_does_not_delay_the_gang(backfill, short_starts):
    _, jobs = run(
        job("running", 0, 100, 2, declared_runtime=100),
        job("gang", 10, 100, 2, count=2, gang=2, declared_runtime=100),
        job("short", 20, 30, declared_runtime=40),
        backfill=backfill,
    )
    assert (jobs["gang"].start, jobs["short"].start) == (100, short_starts)


@pytest.mark.parametrize("backfill", [True, False])
def test_a_job_is_stopped_at_its_declared_runtime(backfill):
    result, jobs = run(
        job("over", 0, 100, declared_runtime=60.1),
        job("exact", 0, 60, declared_runtime=60),
        backfill=backfill,
    )
    assert [(each.outcome, each.end) for each in jobs.values()] == [("timed_out", 60.1), ("finished", 60)]
    assert result.total.timed_out == 1


@pytest.mark.parametrize(("gang", "preempted"), [(0, 1), (2, 2)])
def test_preempted_work_starts_again_from_nothing(gang, preempted):
    result, jobs = run(
        job("big", 0, 1000, 2, count=2, gang=gang), job("owed", 100, 50, 2, queue="owed"), text=GUARANTEED
    )
    assert (jobs["owed"].start, jobs["big"].wait, jobs["big"].end) == (130, 50, 1180)
    assert result.queues["root.default"].preemptions == preempted


def test_the_last_tasks_run_though_they_are_too_few_for_the_gang():
    _, jobs = run(job("elastic", 0, 10, count=5, gang=3))
    assert (jobs["elastic"].outcome, jobs["elastic"].end) == ("finished", 20)


def test_work_that_can_never_run_is_reported_with_the_reason_and_blocks_nothing():
    result, jobs = run(
        job("huge", 0, 1, 3),
        job("wide", 0, 1, count=5, gang=5),
        job("over-quota", 0, 1, 2, queue="small"),
        job("misnamed", 0, 1, queue="a b"),
        job("fine", 5, 1),
        text=GUARANTEED,
    )
    assert (result.total.never_finished, jobs["fine"].wait) == (4, 0)
    assert "slot" in jobs["huge"].reason
    assert "gang" in jobs["wide"].reason
    assert "root.small" in jobs["over-quota"].reason
    assert "invalid queue name" in jobs["misnamed"].reason


@pytest.mark.parametrize("seed", range(30))
def test_whatever_fits_finishes_and_no_node_is_overfilled(seed):
    chance = random.Random(seed)
    jobs = [
        job(
            f"j{number}",
            chance.randrange(600),
            chance.choice([0, 10, 60, 300]),
            chance.randint(1, 2),
            count=(count := chance.randint(1, 5)),
            gang=min(count, chance.randint(0, 2)),
            declared_runtime=chance.choice([0, 60, 400]),
            priority=chance.randint(0, 2),
            queue=chance.choice(["default", "owed"]),
        )
        for number in range(20)
    ]
    histories = replay(jobs, NODES, load_config(GUARANTEED))
    changes = []
    for history in histories:
        whole = [stint for stint in history.stints if not stint.preempted]
        assert sorted(stint.task for stint in whole) == list(range(history.job.count)), history.problem
        assert all(stint.end - stint.start == pytest.approx(history.job.duration) for stint in whole)
        slots = history.job.resources["slot"]
        for stint in history.stints:
            changes += [(stint.start, slots, stint.node), (stint.end, -slots, stint.node)]
    used = dict.fromkeys("ab", 0)
    for _, change, node in sorted(changes):
        used[node] += change
        assert used[node] <= 2


def test_a_plot_averages_within_each_step():
    levels = averages([(0.5, 2, 4), (0, 160, 1)], 160)
    assert levels[:3] + levels[-1:] == pytest.approx([3, 5, 1, 1])


def test_a_budget_renews_on_the_workloads_own_calendar():
    march_31_at_noon = 1_743_422_400
    text = config(queue("default", properties={"fairhorn.budget": "slot=2h"}))
    _, jobs = run(
        *(job(name, march_31_at_noon, 3600, 2, declared_runtime=3600) for name in ("first", "next")),
        job("too-costly", march_31_at_noon, 7200, 2, declared_runtime=7200),
        text=text,
    )
    assert (jobs["first"].start, jobs["next"].start) == (0, 12 * 3600)
    assert "which no renewal will give" in jobs["too-costly"].reason


@pytest.mark.parametrize(("half_life", "first"), [("off", "again"), ("24h", "fresh")])
def test_a_half_life_lets_the_queue_that_has_had_less_go_first(half_life, first):
    text = config(queue("x"), queue("y"), root={"properties": {"fairhorn.share.halflife": half_life}})
    whole = {"count": 2, "gang": 2}
    _, jobs = run(
        job("early", 0, 9000, 2, queue="x", **whole),
        job("again", 9001, 100, 2, queue="x", **whole),
        job("fresh", 9001, 100, 2, queue="y", **whole),
        text=text,
    )
    assert jobs[first].start == 9001
