"""Budgets on parts of devices, claimed devices and models."""

import os
import random
from collections import Counter

import pytest

from fairhorn_scheduler import Placed, Reason
from tests.core.cluster import Cluster, config, constraints, having, queue
from tests.devices.terms import GPU, choice, group, inventory, model, part, wanting
from tests.insight.asking import explain, waiting
from tests.over_time.test_budgets import MIDNIGHT, reasons
from tests.planner.world import DAY, HOUR, MINUTE

H100 = f"{GPU}@H100"
ONLY_H100 = constraints(nodes=[having(f"{GPU}.product", "H100")])


def budgeted(name, hours, **fields):
    properties = {"fairhorn.budget": f"{name}={hours}h", "fairhorn.budget.period": "day"}
    return queue("default", properties=properties, **fields)


def cluster_with(*queues, **gpus_by_model):
    cluster = Cluster(config(*queues))
    for name, gpus in gpus_by_model.items():
        cluster.node(name, model(name), **{GPU: gpus})
    cluster.app("a")
    return cluster


def test_a_part_pays_for_that_part():
    cluster = cluster_with(budgeted(GPU, 1), T4=4)
    cluster.ask("a", 5, runtime=HOUR, **part(0.25))
    assert (cluster.running("a"), reasons(cluster)) == (4, [(Reason.BUDGET, 1)])


def test_a_claim_pays_for_the_part_that_it_gets():
    cluster = cluster_with(budgeted(GPU, 1))
    cluster.node("n", inventory(group("big", "d0", "d1", capacity={"memory": 80})))
    cluster.ask("a", 3, runtime=HOUR, tags=wanting(choice(parts={"big": {"memory": 40}})))
    assert (cluster.running("a"), reasons(cluster)) == (2, [(Reason.BUDGET, 1)])


def test_a_model_that_is_promised_rules_out_its_nodes_until_the_renewal():
    cluster = cluster_with(budgeted(H100, 4), H100=8, T4=2)
    cluster.ask("a", 5, runtime=2 * HOUR, **{GPU: 1})
    assert cluster.per_node() == {"H100": 2, "T4": 2}
    (held,) = waiting(cluster.scheduler)
    assert held.reason is Reason.BUDGET and f"4h of {H100} a day" in held.message
    ((cause,),) = [each.causes for each in explain(cluster.scheduler, "a") if each.causes]
    assert "0h are spent and 4h promised, and this needs 2h; it renews on 1970-01-13" in cause.message


def test_work_without_a_runtime_gets_a_model_while_something_is_left():
    cluster = cluster_with(budgeted(H100, 4), H100=8)
    cluster.ask("a", **{GPU: 2})
    cluster.wait(2 * HOUR)
    cluster.ask("a", **{GPU: 1})
    cluster.wait(MIDNIGHT - cluster.now - 1)
    assert (cluster.running("a"), reasons(cluster), cluster.state.reservations) == (
        1,
        [(Reason.BUDGET, 1)],
        {},
    )
    cluster.wait(1)
    assert cluster.running("a") == 2


def test_work_that_needs_a_spent_model_asks_for_no_node():
    cluster = cluster_with(budgeted(H100, 4))
    cluster.ask("a", 3, runtime=2 * HOUR, tags=ONLY_H100, **{GPU: 1})
    assert [count for reason, count in reasons(cluster) if reason is Reason.BUDGET] == [1]


def test_nobody_is_evicted_from_a_model_that_cannot_be_paid_for():
    cluster = cluster_with(budgeted(H100, 0, guaranteed={GPU: 4}), queue("other"), H100=2, T4=1)
    cluster.app("b", "root.other")
    cluster.ask("b", 3, **{GPU: 1})
    cluster.ask("a", 3, **{GPU: 1})
    cluster.wait(MINUTE)
    assert (len(cluster.preempted()), cluster.where("a-0"), cluster.running("a")) == (1, "T4", 1)


def test_a_reservation_leaves_a_model_once_that_is_spent():
    cluster = cluster_with(budgeted(H100, 1), queue("other"), H100=2)
    cluster.ask("a", **{GPU: 1})
    cluster.ask("a", **{GPU: 2})
    cluster.wait(MINUTE)
    cluster.app("b", "root.other")
    cluster.ask("b", **{GPU: 1})
    assert cluster.running("b") == 0
    cluster.wait(HOUR + MINUTE)
    assert cluster.running("b") == 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAIRHORN_TEST_SEEDS", 3))))
def test_declared_work_never_overspends_a_model_and_all_of_it_runs(seed):
    rng = random.Random(seed)
    cluster, asked = cluster_with(budgeted(H100, 20), H100=4, T4=4), {}
    for number in range(30):
        name, members, runtime = f"job{number}", rng.choice([1, 1, 2]), rng.randint(12, 180) * MINUTE
        gpus = rng.choice([0.5, 1, 3])
        size = part(gpus) if gpus < 1 else {GPU: gpus, "tags": {}}
        size["tags"] |= rng.choice([{}, ONLY_H100]) if gpus < 3 else {}
        cluster.gang(name, members)
        asked[name] = cluster.now, members, gpus, runtime
        cluster.ask(name, members, runtime=runtime, **size)
        cluster.wait(rng.uniform(0, 1) * HOUR)
    cluster.wait(15 * DAY)
    starts = [each for each in cluster.decisions if isinstance(each, Placed)]
    assert len(starts) == sum(members for _, members, _, _ in asked.values())
    hours = Counter()
    for placed in [each for each in starts if each.node_id == "H100"]:
        asked_at, _, gpus, runtime = asked[placed.application_id]
        start = asked_at + placed.waited
        for day in (start // DAY, start // DAY + 1):
            hours[day] += gpus * max(0, min(start + runtime, (day + 1) * DAY) - max(start, day * DAY)) / HOUR
    assert 10 < max(hours.values()) <= 20.001
