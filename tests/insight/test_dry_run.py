import json

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec
from fairhorn_scheduler.views.why.answers import Outcome, Reason
from tests.core.cluster import Cluster, config, constraints, having, queue
from tests.insight.asking import dry_run

ONE = AskSpec({"gpu": 1})


def trying(cluster, asks, partition="default", **app):
    spec = ApplicationSpec(**{"id": "trial", "queue": "root.default", "user": "sue", **app})
    return dry_run(cluster.scheduler, partition, spec, asks)


def test_a_gang_gets_its_nodes_in_the_order_asked_or_none():
    cluster = Cluster()
    cluster.node("large", gpu=4)
    cluster.node("small", gpu=1)
    large = AskSpec({"gpu": 4}, priority=1)
    assert trying(cluster, [(ONE, 1), (large, 1)]).node_ids == ("small", "large")
    answer = trying(cluster, [(ONE, 2), (large, 1)])
    assert (answer.outcome, answer.node_ids) == (Outcome.WAITS, ())
    assert "room for 2 of its gang's 3 members" in answer.summary


def test_a_new_rule_sees_what_runs_and_what_would_be_evicted():
    cluster = Cluster(config(queue("default", guaranteed={"gpu": "1"}), queue("other")))
    cluster.node("n", {"zone": "a"}, gpu=4)
    cluster.app("noisy", "root.other")
    cluster.ask("noisy", gpu=1, tags=constraints(labels={"noisy": "yes"}))
    apart = constraints(antiAffinity=[{"select": having("noisy", "yes"), "over": "zone"}])
    answer = trying(cluster, [(AskSpec({"gpu": 1}, tags=apart, may_preempt=True), 1)])
    assert answer.outcome is Outcome.STARTS_AFTER_PREEMPTION
    assert [(victim.allocation_key, victim.node_id) for victim in answer.victims] == [("noisy-0", "n")]
    assert answer.summary.endswith("it may preempt 1 allocation of noisy in 30s.")


def test_a_new_rule_does_not_cost_a_gang_that_it_selects_its_reservation():
    cluster = Cluster()
    cluster.node("n", {"zone": "a"}, gpu=2)
    cluster.app("a")
    cluster.ask("a", gpu=1)
    cluster.gang("g", 2)
    cluster.ask("g", 2, gpu=1, tags=constraints(labels={"job": "g"}))
    cluster.wait(5)
    (held,) = cluster.state.reservations
    beside = constraints(affinity=[{"select": having("job", "g"), "over": ["zone"]}])
    assert trying(cluster, [(AskSpec({"gpu": 1}, tags=beside), 1)]).outcome is Outcome.WAITS
    assert list(cluster.state.reservations) == [held]


@pytest.mark.parametrize("exists", [False, True])
def test_a_queue_and_its_quota_are_only_imagined(exists):
    cluster = Cluster(config(placementrules=[{"name": "provided", "create": True}]))
    cluster.node("n", gpu=4)
    if exists:
        cluster.app("a", "root.team")
    quota = {"namespace.resourcequota": json.dumps({"resources": {"gpu": {"value": 1}}})}
    answer = trying(cluster, [(ONE, 2)], queue="root.team", tags=quota)
    assert (answer.queue, [cause.reason for cause in answer.causes]) == ("root.team", [Reason.QUEUE_LIMIT])
    assert trying(cluster, [(ONE, 2)], queue="root.team").outcome is Outcome.STARTS
    assert ("root.team" in cluster.state.queues.by_path) == exists


def test_too_few_for_the_gang_that_the_tags_declare():
    cluster = Cluster()
    cluster.node("n", gpu=4)
    answer = trying(cluster, [(ONE, 2)], tags={"fairhorn/gang-min": "3"})
    assert answer.summary == "It would wait: its gang has 2 of 3 members."


@pytest.mark.parametrize(
    ("asks", "fields", "cause"),
    [
        ([], {}, "1 to 10000 asks"),
        ([(ONE, 0)], {}, "1 to 10000 asks"),
        ([(ONE, 10**12)], {}, "1 to 10000 asks"),
        ([(AskSpec({}), 1)], {}, "asks for no resources"),
        ([(AskSpec({"gpu": -1}), 1)], {}, "is negative"),
        ([(AskSpec({"gpu": 1}, tags={"fairhorn/constraints": "{"}), 1)], {}, "tag fairhorn/constraints"),
        ([(AskSpec({"gpu": 1}, tags={"foreign": "default"}), 1)], {}, "another scheduler's"),
        ([(ONE, 1)], {"partition": "far"}, "partition 'far' does not exist"),
        ([(ONE, 1)], {"user": ""}, "names no user"),
    ],
)
def test_bad_input_is_rejected_with_the_cause(asks, fields, cause):
    cluster = Cluster()
    answer = trying(cluster, asks, **fields)
    assert answer.outcome is Outcome.REJECTED
    assert cause in answer.summary
    assert not cluster.state.rejected
