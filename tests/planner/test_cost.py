"""Cost is counted in function calls, which unlike time do not depend on the machine."""

import sys

import pytest

from benchmarks import long_steps

SMALL, LARGE = 40, 160


def played(case, size):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    def counted(cluster):
        for _ in case(cluster):
            yield
            sys.settrace(count)

    before = sys.gettrace()
    try:
        return long_steps.Cluster(size, clock=lambda: calls).play(counted)
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("case", long_steps.CASES, ids=lambda case: case.__name__)
def test_four_times_the_cluster_costs_about_four_times_as_much_at_most(case):
    assert played(case, LARGE).total < 5.5 * played(case, SMALL).total


def test_no_call_does_much_of_a_long_search():
    cluster = played(long_steps.a_gang_for_every_node_preempts_all_that_runs, 400)
    assert cluster.longest[0] < cluster.total / 45
