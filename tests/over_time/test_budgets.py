"""Budgets in the core, in virtual time."""

import os
import random
from datetime import UTC, datetime
from math import inf

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Reason, Scheduler, load_config
from tests.core.cluster import START, Cluster, config, queue
from tests.insight.asking import dry_run, explain, waiting
from tests.planner.world import DAY, HOUR, MINUTE, World

MIDNIGHT = START // DAY * DAY + DAY  # 1970-01-13, ten hours after START


def budget(hours, period="day"):
    return {"fairhorn.budget": f"gpu={hours}h", "fairhorn.budget.period": period}


def cluster_with(*queues, gpus=32, **options):
    cluster = Cluster(config(*queues, **options))
    cluster.node("n", gpu=gpus, vcore=64)
    return cluster


def figures(scheduler, path="root.default"):
    """Hours spent, promised and left."""
    (view,) = filter(None, scheduler.reader.partition("default").queues([path]))
    return tuple(each["gpu"] / HOUR for each in (view.budget.spent, view.budget.promised, view.budget.left))


def reasons(cluster):
    return [(each.reason, len(each.allocation_keys)) for each in waiting(cluster.scheduler)]


def test_declared_work_starts_only_if_all_of_it_fits():
    cluster = cluster_with(queue("default", properties=budget(16)))
    cluster.app("a")
    cluster.ask("a", 3, gpu=8, runtime=HOUR)
    cluster.wait(HOUR / 4)
    assert (cluster.running("a"), figures(cluster.scheduler)) == (2, (4, 12, 0))
    cluster.release("a", "a-0")
    assert (cluster.running("a"), figures(cluster.scheduler)) == (1, (4, 6, 6))
    cluster.ask("a", gpu=6, runtime=HOUR)
    assert cluster.running("a") == 2
    cluster.wait(MIDNIGHT - cluster.now - 1)
    assert (cluster.where("a-2"), figures(cluster.scheduler)) == (None, (16, 0, 0))
    cluster.wait(1)
    assert (cluster.where("a-2"), figures(cluster.scheduler)) == ("n", (0, 8, 8))


def test_other_work_starts_while_something_is_left_and_is_never_killed():
    cluster = cluster_with(queue("default", properties=budget(8)))
    cluster.app("a")
    cluster.ask("a", gpu=4)
    cluster.wait(2 * HOUR - 1)
    cluster.ask("a", gpu=1)
    cluster.wait(1)
    cluster.ask("a", gpu=1)
    cluster.ask("a", vcore=1)
    cluster.wait(HOUR)
    assert sorted(cluster.placed) == ["a-0", "a-1", "a-3"]
    cluster.wait(MIDNIGHT + HOUR - cluster.now)
    assert figures(cluster.scheduler) == (6, 0, 2)


def test_a_budget_covers_all_below_it_and_is_not_inherited():
    teams = queue("teams", queue("x", properties=budget(2)), queue("y"), properties=budget(5))
    cluster = cluster_with(teams, queue("free"))
    for name, path in (("x", "teams.x"), ("y", "teams.y"), ("free", "free")):
        cluster.app(name, f"root.{path}")
        cluster.ask(name, 8, gpu=1, runtime=HOUR)
    assert cluster.running("x", "y", "free") == (2, 3, 8)
    assert cluster.state.queues.by_path["root.teams.y"].budget is None


def test_a_gang_pays_for_all_its_members_at_once():
    cluster = cluster_with(queue("default", properties=budget(10)))
    for name, hours in (("long", 3), ("short", 2)):
        cluster.gang(name, 4)
        cluster.ask(name, 4, gpu=1, runtime=hours * HOUR)
    assert cluster.running("long", "short") == (0, 4)


@pytest.mark.parametrize(
    ("period", "now", "renews"),
    [
        ("day", "2024-02-28 23:59:59", "2024-02-29"),
        ("week", "2025-03-02 12:00", "2025-03-03"),
        ("week", "2025-03-03 00:00", "2025-03-10"),
        ("month", "2024-02-01 00:00", "2024-03-01"),
        ("month", "2025-12-31 23:00", "2026-01-01"),
    ],
)
def test_periods_are_those_of_the_calendar(period, now, renews):
    now, renews = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in (now, renews))
    scheduler = Scheduler(load_config(config(queue("default", properties=budget(1, period)))), now)
    (view,) = filter(None, scheduler.reader.partition("default").queues(["root.default"]))
    assert view.budget.renews_at == renews


def test_nodes_are_blamed_for_no_more_work_than_could_pay():
    cluster = Cluster(config(queue("default", properties=budget(16))))
    cluster.app("a")
    cluster.ask("a", 5, gpu=8, runtime=HOUR)
    assert reasons(cluster) == [(Reason.NODES, 2), (Reason.BUDGET, 3)]
    cluster.node("n", gpu=32)
    cluster.wait(HOUR / 2)
    (held,) = waiting(cluster.scheduler)
    assert held.message == (
        "queue root.default has a budget of 16h of gpu a day, and too little of it is left for it; "
        "it renews on 1970-01-13 at 00:00 UTC"
    )
    ((cause,),) = [each.causes for each in explain(cluster.scheduler, "a")]
    assert "8h are spent and 8h promised, and this needs 8h; it renews on 1970-01-13" in cause.message
    assert cause.remedy == "wait for the renewal, or raise the budget by 8h"
    spec = ApplicationSpec("try", "root.default", "ann")
    answer = dry_run(cluster.scheduler, "default", spec, [(AskSpec({"gpu": 1}), 1)])
    assert [each.reason for each in answer.causes] == [Reason.BUDGET]


def test_work_that_no_renewal_will_pay_for_is_told_so_and_sets_no_timer():
    cluster = cluster_with(queue("default", properties=budget(16)))
    cluster.app("a")
    cluster.ask("a", gpu=8, runtime=3 * HOUR)
    cluster.wait(HOUR)
    (held,) = waiting(cluster.scheduler)
    assert held.message.endswith("and it needs 24h, which no renewal will give")
    assert cluster.scheduler.next_deadline() is None
    cluster.reload(config(queue("default", properties=budget(24))))
    assert cluster.running("a") == 1


def test_with_nothing_waiting_no_timer_is_set():
    cluster = cluster_with(queue("default", properties=budget(1)))
    cluster.app("a")
    cluster.ask("a", gpu=8)
    assert cluster.scheduler.next_deadline() is None


def test_held_work_neither_reserves_nor_preempts():
    owed = queue("owed", guaranteed={"gpu": 8}, properties=budget(8))
    cluster = cluster_with(queue("default"), owed, gpus=8)
    cluster.app("a", "root.owed")
    cluster.ask("a", gpu=8, runtime=HOUR)
    cluster.wait(HOUR)
    cluster.app("b")
    cluster.ask("b", gpu=4)
    cluster.app("late", "root.owed")
    cluster.ask("late", gpu=8, runtime=HOUR)
    cluster.wait(MINUTE)
    cluster.ask("b", gpu=4)
    assert (cluster.running("b"), cluster.preempted(), cluster.state.reservations) == (2, [], {})
    cluster.wait(MIDNIGHT + 1 - cluster.now)
    assert cluster.running("b", "late") == (0, 1)


def test_no_more_is_evicted_than_the_budget_can_use():
    owed = queue("owed", guaranteed={"gpu": 8}, properties=budget(3))
    cluster = cluster_with(queue("default"), owed, gpus=8)
    cluster.app("b")
    cluster.ask("b", 8, gpu=1)
    cluster.confirming = False
    cluster.app("a", "root.owed")
    cluster.ask("a", 8, gpu=1, runtime=HOUR)
    cluster.wait(40)
    cluster.confirm()
    assert (len(cluster.preempted()), cluster.running("a")) == (3, 3)


def test_a_reservation_is_given_up_when_running_work_has_spent_its_budget():
    cluster = cluster_with(queue("default", properties=budget(9)), queue("other"), gpus=8)
    cluster.app("a")
    cluster.ask("a", gpu=4)
    cluster.app("big")
    cluster.ask("big", gpu=8, runtime=HOUR)
    cluster.wait(MINUTE)
    cluster.app("b", "root.other")
    cluster.ask("b", gpu=4)
    cluster.wait(13 * MINUTE)
    assert (cluster.running("b"), figures(cluster.scheduler)[1]) == (0, 8)
    cluster.wait(3 * MINUTE)
    assert (cluster.running("b"), reasons(cluster)) == (1, [(Reason.BUDGET, 1)])


def test_a_drivers_executors_may_spend_what_is_held_for_a_job_that_waits_for_it():
    cluster = cluster_with(queue("default", properties=budget(9)), gpus=8)
    cluster.app("spark")
    cluster.ask("spark", vcore=1, originator=True)
    cluster.app("big")
    cluster.ask("big", gpu=8, vcore=64, runtime=HOUR)
    cluster.wait(5)
    cluster.ask("spark", gpu=2, runtime=HOUR)
    assert cluster.running("spark") == 1
    cluster.wait(30)
    assert cluster.running("spark") == 2


@pytest.mark.parametrize("hours", [1, 9, 17])
def test_cheaper_work_cannot_starve_a_job_that_needs_most_of_the_budget(hours):
    world = World(queue("default", properties=budget(100)))
    world.node("n", gpu=4)
    world.on_start["small"] = lambda _: world.ask("small", gpu=1, runtime=hours * HOUR)
    world.ask(world.app("small"), 8, gpu=1, runtime=hours * HOUR)
    world.run(8 * HOUR)
    world.ask(world.app("big"), gpu=4, runtime=24 * HOUR)
    assert world.run(4 * DAY, until=lambda: world.running("big"), least_step=10)


def test_a_dynamic_queue_keeps_what_it_spent_and_follows_its_template():
    def queues(hours):
        rules = [{"name": "provided", "create": True}]
        return config(root={"childtemplate": {"properties": budget(hours)}}, placementrules=rules)

    cluster = Cluster(queues(2))
    cluster.node("n", gpu=8)
    cluster.app("first", "root.ann")
    cluster.ask("first", gpu=2)
    cluster.wait(HOUR)
    cluster.do("remove_application", "first")
    assert "root.ann" not in cluster.state.queues.by_path
    for name in ("ann", "bob"):
        cluster.app(name, f"root.{name}")
        cluster.ask(name, gpu=1)
    assert cluster.running("ann", "bob") == (0, 1)
    cluster.reload(queues(3))
    assert (cluster.running("ann"), figures(cluster.scheduler, "root.ann")) == (1, (2, 0, 1))


def test_a_reload_counts_the_promises_of_what_runs_and_can_lift_a_budget():
    cluster = cluster_with()
    cluster.app("a")
    cluster.ask("a", gpu=4, runtime=2 * HOUR)
    cluster.wait(HOUR)
    cluster.reload(config(queue("default", properties=budget(5))))
    cluster.ask("a", gpu=2, runtime=HOUR)
    assert (cluster.running("a"), figures(cluster.scheduler)) == (1, (0, 4, 1))
    cluster.reload(config())
    assert cluster.running("a") == 2


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("nvidia.com/gpu=5000h", {"nvidia.com/gpu": 5000 * HOUR}),
        (" cpu = 1.5h, memory=2Ti h, ", {"vcore": 1500 * HOUR, "memory": 2**41 * HOUR}),
        ("gpu=5kh", {"gpu": 5000 * HOUR}),
        ("gpu=0h", {"gpu": 0}),
        ("off", {}),
        ("memory=0h, storage=1Gih", {"memory": 0, "storage": 2**30 * 3600}),
        ("gpu=100h, memory=100h", "'memory' is counted in bytes"),
        ("ephemeral-storage=5000000h", "'ephemeral-storage' is counted in bytes"),
        ("gpu=5000", "not a number of hours"),
        ("gpu=5,000h", "not a number of hours"),
        ("gpu=-1h", "not a number of hours"),
        ("5000h", "is not a list"),
        ("gpu=1h,gpu=2h", "twice"),
        pytest.param(",".join(f"r{n}=1h" for n in range(257)), "the limit is 256", id="257 resources"),
    ],
)
def test_how_a_budget_is_written(text, meaning):
    loaded = load_config(config(root={"properties": {"fairhorn.budget": text}}))
    if isinstance(meaning, str):
        assert meaning in loaded.warnings[0].message
    else:
        assert (loaded.partitions[0].root.settings.budget, loaded.warnings) == (meaning, ())


class Accountant:
    """Keeps its own list of what ran when, and judges each start by it."""

    def __init__(self, world, totals):
        self.world, self.totals, self.stays, self.judged = world, totals, {}, 0
        world.at_rest.append(self.audit)

    def audit(self):
        world = self.world
        for work in self.stays:
            if self.stays[work] == inf and work.key not in world.work:
                self.stays[work] = world.now
        new = world.starts[len(self.stays) :]
        self.stays |= {work: inf if work.key in world.work else world.now for work in new}
        for path, total in self.totals.items():
            spent, promised = self.count(path)
            assert figures(world.scheduler, path)[0] * HOUR == pytest.approx(spent, abs=1)
            for work in [work for work in new if work.queue.startswith(path)]:
                self.judged += 1
                assert spent + promised * bool(runtime_of(work)) <= total * HOUR + 1, world.report()

    def count(self, path):
        now, spent, promised = self.world.now, 0.0, 0.0
        for work, end in self.stays.items():
            if work.queue.startswith(path):
                spent += work.resources["gpu"] * max(
                    0, min(end, now) - max(work.started_at, now // DAY * DAY)
                )
                if end == inf and not work.leaving:
                    promised += work.resources["gpu"] * max(0, work.started_at + runtime_of(work) - now)
        return spent, promised


def runtime_of(work):
    return float(work.spec.tags.get("fairhorn/max-runtime", "0s")[:-1])


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAIRHORN_TEST_SEEDS", 3))))
def test_every_start_can_pay_and_every_job_starts_in_the_end(seed):
    rng = random.Random(seed)
    inner = queue("x", properties=budget(30), max={"gpu": 6})
    world = World(queue("t", inner, queue("y"), properties=budget(60)), queue("free"), seed=seed)
    for name in "ab":
        world.node(name, gpu=4)
    accountant, asked = Accountant(world, {"root.t": 60, "root.t.x": 30}), 0
    for number in range(40):
        members, lasts = rng.choice([1, 1, 2, 3]), rng.uniform(0.2, 4) * HOUR
        app = world.app(f"job{number}", rng.choice(["t.x", "t.y", "free"]), gang=members * (members > 1))
        runtime = rng.choice([0, lasts * 0.9, lasts * 1.2])
        fields = {"gpu": rng.randint(1, 2), "priority": rng.choice([0, 0, 0, 1])}
        asked += len(world.ask(app, members, lasts=lasts, runtime=runtime, **fields))
        world.run(rng.uniform(0, 2) * HOUR, least_step=5)
    world.run(10 * DAY, least_step=5)
    assert len(world.starts) == asked and accountant.judged
    assert world.scheduler.next_deadline() is None
