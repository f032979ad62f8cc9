"""A budget leaves no gang half started, and a gang is no way around a budget."""

import pytest

from fairhorn_scheduler import Reason
from tests.core.cluster import queue
from tests.over_time.test_budgets import budget, cluster_with, reasons
from tests.planner.world import HOUR


def spent_by_a_gang(**options):
    cluster = cluster_with(queue("default", properties=budget(4)), **options)
    cluster.gang("g", 4)
    cluster.ask("g", 4, gpu=1)
    cluster.wait(2 * HOUR)
    return cluster


def test_a_member_that_crashed_is_replaced_and_no_more():
    cluster = spent_by_a_gang()
    cluster.release("g", "g-1")
    cluster.wait(600)
    cluster.ask("g", 3, gpu=1)
    assert (cluster.running("g"), reasons(cluster)) == (4, [(Reason.BUDGET, 2)])
    cluster.release("g", "g-2")
    assert (cluster.running("g"), reasons(cluster)) == (4, [(Reason.BUDGET, 1)])


def test_nodes_are_blamed_only_for_the_members_that_it_lacks():
    cluster = spent_by_a_gang(gpus=4)
    cluster.release("g", "g-1")
    cluster.app("foreign")
    cluster.ask("foreign", gpu=1, node="n")
    cluster.ask("g", 3, gpu=1)
    assert reasons(cluster) == [(Reason.NODES, 1), (Reason.BUDGET, 2)]
    cluster.wait(600)
    cluster.release("foreign", "foreign-0")
    assert cluster.running("g") == 4


def test_a_replacement_is_no_larger_than_a_first_member():
    cluster = spent_by_a_gang()
    cluster.release("g", "g-1")
    cluster.ask("g", gpu=8)
    assert (cluster.running("g"), reasons(cluster)) == (3, [(Reason.BUDGET, 1)])


def test_replacements_end_with_the_last_of_the_first_members():
    cluster = spent_by_a_gang()
    cluster.ask("g", 20, gpu=1)
    for number in range(7):
        cluster.release("g", f"g-{number}")
    assert (cluster.running("g"), reasons(cluster)[0][0]) == (0, Reason.BUDGET)


@pytest.mark.parametrize("runtime", [None, 3 * HOUR])
def test_a_gang_that_a_failover_left_half_bound_gets_the_rest(runtime):
    cluster = cluster_with(queue("default", properties=budget(0)))
    cluster.gang("g", 4)
    cluster.ask("g", 3, gpu=1, runtime=runtime)
    cluster.ask("g", 2, gpu=1, runtime=runtime, node="n")
    assert (cluster.running("g"), reasons(cluster)) == (4, [(Reason.BUDGET, 1)])


def test_a_gang_of_placeholders_keeps_its_size_too():
    cluster = cluster_with(queue("default", properties=budget(2)))
    cluster.app("g", placeholder_total={"gpu": 2})
    cluster.ask("g", 2, gpu=1, placeholder=True, task_group="workers")
    cluster.ask("g", 2, gpu=1, task_group="workers")
    cluster.wait(2 * HOUR)
    cluster.release("g", "g-2")
    cluster.ask("g", 2, gpu=1, task_group="workers")
    assert (cluster.running("g"), reasons(cluster)) == (2, [(Reason.BUDGET, 1)])
