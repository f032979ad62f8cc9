import json
from collections import Counter

import pytest

from fairhorn_scheduler import AskSpec
from fairhorn_scheduler.views.why.answers import Reason
from tests.core.cluster import START, Cluster, config, constraints, having, queue
from tests.insight.asking import first_reason, waiting

TAINTED = {"fairhorn/taints": json.dumps([{"key": "dedicated", "value": "ml"}])}


def by_key(cluster):
    return {key: asks for asks in waiting(cluster.scheduler) for key in asks.allocation_keys}


def reasons(cluster):
    return Counter(asks.reason for asks in by_key(cluster).values())


def limited(**fields):
    return Cluster(config(queue("default", **fields)))


@pytest.mark.parametrize(
    ("nodes", "ask", "message"),
    [
        ([], {}, "partition default has no nodes"),
        ([{"schedulable": False}], {}, "every node that could take it is drained"),
        ([{}], {"gpu": 1}, "no node has any gpu"),
        ([{}], {"vcore": 5000}, "it needs 5 vcore, and no node has that much even when empty"),
        ([{}], {"tags": constraints(nodes=[having("zone", "b", "a")])}, "no node matches zone=a|b"),
        ([{"attributes": TAINTED}], {}, "has a taint that it does not tolerate: dedicated=ml"),
        ([{}], {"tags": {"yunikorn.apache.org/requiredNode": "x"}}, "node x, which is not registered"),
    ],
)
def test_a_lack_of_nodes_is_named_and_is_never_quota(nodes, ask, message):
    cluster = limited(max={"vcore": "10", "gpu": "4"})
    for node in nodes:
        cluster.node("n", vcore=4000, **node)
    cluster.app("a")
    cluster.ask("a", **{"vcore": 1000, **ask})
    (asks,) = waiting(cluster.scheduler)
    assert asks.reason is first_reason(cluster.scheduler, "a") is Reason.NODES
    assert asks.message.endswith(message)


def test_a_full_cluster_names_the_resource_whatever_the_rest_do():
    cluster = Cluster()
    cluster.node("n", vcore=4000, gpu=1)
    cluster.app("a")
    cluster.ask("a", 2, vcore=1000, gpu=1)
    before = by_key(cluster)["a-1"]
    cluster.ask("a", vcore=3000)
    assert by_key(cluster) == {"a-1": before}
    assert before.message == "no suitable node has enough free gpu"


def test_a_peer_rule_is_named():
    cluster = Cluster()
    cluster.node("n", {"zone": "a"}, vcore=4000)
    cluster.app("a")
    apart = constraints(labels={"x": "1"}, antiAffinity=[{"select": having("x", "1"), "over": "zone"}])
    cluster.ask("a", 2, vcore=1000, tags=apart)
    assert by_key(cluster)["a-1"].message.endswith("is ruled out by anti-affinity over zone")


def test_nodes_are_blamed_for_only_what_the_quota_admits_oldest_first():
    cluster = limited(max={"vcore": "5"})
    cluster.node("n", vcore=1000)
    for app in ("old", "new"):
        cluster.app(app)
    cluster.ask("old", 4, vcore=1000)
    cluster.ask("new", 4, vcore=1000)
    before = by_key(cluster)
    assert [key for key, asks in before.items() if asks.reason is Reason.NODES] == [
        "old-1",
        "old-2",
        "old-3",
        "new-0",
    ]
    assert "queue root.default may use 5 vcore" in before["new-1"].message
    cluster.wait(10)
    assert cluster.state.reservations
    assert {key: asks.message for key, asks in by_key(cluster).items()} == {
        key: asks.message for key, asks in before.items()
    }


def test_a_gang_counts_whole_against_the_quota():
    cluster = limited(max={"vcore": "5"})
    for app in ("first", "second"):
        cluster.gang(app, 3)
        cluster.ask(app, 3, vcore=1000)
    assert [(asks.reason, len(asks.allocation_keys), asks.gang) for asks in waiting(cluster.scheduler)] == [
        (Reason.NODES, 3, True),
        (Reason.QUEUE_LIMIT, 3, True),
    ]


def test_application_slots_are_shared_out_too():
    cluster = limited(maxapplications=2)
    for app in "abc":
        cluster.app(app)
        cluster.ask(app, 2, vcore=1000)
    assert reasons(cluster) == {Reason.NODES: 4, Reason.APPLICATION_LIMIT: 2}
    assert by_key(cluster)["c-0"].reason is Reason.APPLICATION_LIMIT


def test_a_users_limit_and_work_larger_than_it():
    cluster = limited(limits=[{"limit": "each", "users": ["*"], "maxresources": {"vcore": "2"}}])
    cluster.app("a", user="sue")
    cluster.ask("a", vcore=3000)
    (asks,) = waiting(cluster.scheduler)
    assert asks.reason is Reason.USER_LIMIT
    assert asks.message == "it needs 3 vcore, and user sue in queue root.default may use only 2 vcore in all"


def test_work_behind_a_reservation():
    cluster = Cluster()
    cluster.node("n", vcore=4000)
    for app in ("running", "big", "small"):
        cluster.app(app)
    cluster.ask("running", vcore=2000, runtime=100)
    cluster.ask("big", vcore=4000, runtime=50)
    cluster.wait(5)
    cluster.ask("small", vcore=1000)
    found = by_key(cluster)
    assert (found["big-0"].reason, found["big-0"].estimated_start) == (Reason.NODES, START + 100)
    assert (found["small-0"].reason, found["small-0"].estimated_start) == (Reason.RESERVATION, START + 150)
    assert first_reason(cluster.scheduler, "small") is Reason.RESERVATION

    cluster.confirming = False
    for _ in range(3):
        cluster.wait(40)
        assert by_key(cluster) == found, "an overdue release must not move the estimates"


def test_a_gang_from_its_first_member_to_its_spare_ones():
    cluster = Cluster()
    cluster.gang("g", 3)
    cluster.ask("g", 2, vcore=1000)
    assert reasons(cluster) == {Reason.GANG: 2}
    assert first_reason(cluster.scheduler, "g") is Reason.GANG
    cluster.ask("g", 2, vcore=1000)
    assert reasons(cluster) == {Reason.NODES: 3, Reason.GANG: 1}
    assert by_key(cluster)["g-3"].message.endswith("to start: partition default has no nodes")


def test_real_asks_wait_for_placeholders_and_then_for_their_release():
    cluster = Cluster()
    cluster.confirming = False
    cluster.app("g", placeholder_total={"vcore": 2000})
    cluster.ask("g", 2, vcore=1000, task_group="t", placeholder=True)
    cluster.ask("g", key="real", vcore=1000, task_group="t")
    assert reasons(cluster) == {Reason.NODES: 2, Reason.GANG: 1}
    cluster.node("n", vcore=2000)
    assert reasons(cluster) == {Reason.UNCONFIRMED_RELEASE: 1}


def test_work_that_has_preempted_waits_for_the_release():
    cluster = Cluster(config(queue("a", guaranteed={"vcore": "2"}), queue("b")))
    cluster.confirming = False
    cluster.node("n", vcore=2000)
    for app in "ba":
        cluster.app(app, f"root.{app}")
        cluster.ask(app, vcore=2000)
    cluster.wait(40)
    assert reasons(cluster) == {Reason.UNCONFIRMED_RELEASE: 1}


def test_work_that_has_not_been_tried_is_in_line():
    cluster = Cluster()
    cluster.node("n", vcore=1000)
    cluster.app("a")
    assert first_reason(cluster.scheduler, "a") is None
    cluster.scheduler.submit("default", "a", "k", AskSpec({"vcore": 1000}))
    assert reasons(cluster) == {Reason.IN_LINE: 1}


def test_a_gang_that_is_too_large_and_one_that_is_crowded_out():
    cluster = Cluster()
    cluster.node("n0", gpu=3)
    cluster.gang("g", 2)
    cluster.ask("g", 2, gpu=2)
    assert by_key(cluster)["g-0"].message.endswith("its whole gang even if they were empty")
    cluster.app("a")
    cluster.node("n1", schedulable=False, gpu=3)
    cluster.ask("a", node="n1", gpu=2)
    cluster.do("set_schedulable", "n1", True)
    assert by_key(cluster)["g-0"].message == "the suitable nodes have too little free gpu for its whole gang"


def test_a_node_that_goes_between_two_reasons_does_not_take_its_kind_with_it():
    cluster = Cluster()
    for node in ("n0", "n1"):
        cluster.node(node, gpu=1)
    cluster.app("a")
    cluster.ask("a", 3, gpu=1)
    cluster.ask("a", gpu=1, tags=constraints(tolerate=[{}]))
    answers = waiting(cluster.scheduler)
    first = next(answers)
    cluster.do("remove_node", "n0")
    assert next(answers).message == first.message


def test_an_unlimited_node_leaves_only_the_limits():
    cluster = limited(max={"gpu": "1"})
    cluster.node("n", {"yunikorn.apache.org/nodeType": "unlimited"}, schedulable=False)
    cluster.app("a")
    cluster.ask("a", 2, gpu=1, tags=constraints(nodes=[having("zone", "a")]))
    assert by_key(cluster)["a-0"].message == "every node that could take it is drained"
    cluster.do("set_schedulable", "n", True)
    assert reasons(cluster) == {Reason.QUEUE_LIMIT: 1}


def test_nodes_are_blamed_for_those_members_of_an_elastic_gang_that_its_limit_has_room_for():
    cluster = Cluster(config(queue("default", max={"gpu": "5"})))
    cluster.gang("job", 2)
    for gpus in (4, 4, 1):
        cluster.ask("job", gpu=gpus)
    reasons = {key: each.reason for each in waiting(cluster.scheduler) for key in each.allocation_keys}
    assert reasons == {"job-0": Reason.NODES, "job-1": Reason.QUEUE_LIMIT, "job-2": Reason.NODES}
