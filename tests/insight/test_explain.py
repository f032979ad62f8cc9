import json

import pytest

from fairhorn_contract.tags import POD_NAME, POD_NAMESPACE
from fairhorn_scheduler import ApplicationSpec, AskSpec, Override, Rejected, Released
from fairhorn_scheduler.views.why.answers import Reason
from tests.core.cluster import START, Cluster, config, constraints, having, queue
from tests.insight.asking import dry_run, explain


def one(cluster, name):
    (answer,) = explain(cluster.scheduler, name)
    return answer


def said(cluster, name):
    return [(cause.reason, cause.message) for cause in one(cluster, name).causes]


def test_every_limit_that_binds_and_by_how_much():
    each = [{"limit": "each", "users": ["*"], "maxresources": {"gpu": "31"}}]
    cluster = Cluster(config(queue("ml", max={"gpu": "32"}, limits=each, maxapplications=1)))
    cluster.node("n", gpu=64)
    for app, gpus in (("running", 30), ("next", 4)):
        cluster.app(app, "root.ml", user="sue")
        cluster.ask(app, gpu=gpus)
    assert said(cluster, "next") == [
        (Reason.APPLICATION_LIMIT, "queue root.ml runs 1 of 1 application"),
        (Reason.QUEUE_LIMIT, "queue root.ml is at 30 of 32 gpu and this needs 4 gpu"),
        (Reason.USER_LIMIT, "user sue in queue root.ml is at 30 of 31 gpu and this needs 4 gpu"),
    ]
    cause = one(cluster, "next").causes[1]
    assert (cause.subject, cause.shortfall) == ("root.ml", {"gpu": 2})
    assert cause.remedy == "raise its maximum to 34 gpu, or wait for 2 gpu to be released there"


def test_work_larger_than_its_limit_never_starts():
    cluster = Cluster(config(queue("default", max={"memory": "8Gi"})))
    cluster.node("n", memory=64 << 30)
    cluster.app("a")
    cluster.ask("a", memory=12 << 30)
    answer = one(cluster, "a")
    assert "needs 12Gi memory, which is more than the 8Gi memory" in answer.summary
    assert (answer.estimated_start, "never" in answer.estimate_basis) == (None, True)


def test_every_node_is_accounted_for():
    cluster = Cluster()
    tainted = {"disk": "ssd", "fairhorn/taints": json.dumps([{"key": "repair"}])}
    for number in range(40):
        cluster.node(f"plain-{number}", gpu=8)
    for number in range(12):
        cluster.node(f"tainted-{number}", tainted, gpu=8)
    cluster.app("a")
    for number, used in enumerate((8, 6, 7)):
        cluster.node(f"n{number}", {"disk": "ssd"}, gpu=8)
        cluster.ask("a", node=f"n{number}", gpu=used)
    cluster.ask("a", key="k", gpu=4, tags=constraints(nodes=[having("disk", "ssd")]))
    (cause,) = one(cluster, "k").causes
    assert cause.message == (
        "40 nodes do not match disk=ssd, 12 are tainted (repair) "
        "and the closest of the other 3, n1, is short of 2 gpu"
    )
    assert (cause.subject, cause.shortfall) == ("n1", {"gpu": 2})
    assert "tolerate repair" in cause.remedy


def test_a_gang_that_is_short_of_members_and_then_of_room():
    cluster = Cluster()
    cluster.node("n", gpu=13)
    cluster.gang("g", 8)
    cluster.ask("g", 5, gpu=2)
    assert said(cluster, "g") == [(Reason.GANG, "its gang has 5 of 8 members")]
    cluster.ask("g", 3, gpu=2)
    (cause,) = one(cluster, "g-7").causes
    assert "the nodes have room for 6 of its gang's 8 members" in cause.message
    assert cause.shortfall == {"gpu": 4}


def test_placeholders_that_fall_short_and_one_that_is_not_released():
    cluster = Cluster()
    cluster.confirming = False
    cluster.node("n", vcore=4000)
    cluster.app("g", placeholder_total={"vcore": 2000})
    cluster.ask("g", vcore=1000, task_group="t", placeholder=True)
    cluster.ask("g", key="real", vcore=1000, task_group="t")
    assert "add up to 1 vcore of the 2 vcore" in one(cluster, "real").summary
    cluster.ask("g", vcore=1000, task_group="t", placeholder=True)
    (cause,) = one(cluster, "real").causes
    assert (cause.reason, cause.subject) == (Reason.UNCONFIRMED_RELEASE, "g-0")


def test_behind_a_reservation_and_how_to_slip_past():
    cluster = Cluster()
    cluster.node("n", vcore=4000)
    for app in ("running", "big", "small"):
        cluster.app(app)
    cluster.ask("running", vcore=2000, runtime=100)
    cluster.ask("big", vcore=4000)
    cluster.wait(10)
    cluster.ask("small", vcore=1000)
    (cause,) = one(cluster, "small").causes
    assert (cause.reason, cause.subject) == (Reason.RESERVATION, "big")
    assert cause.shortfall == {"vcore": 1000}, "no more than it asks for"
    assert "fairhorn/max-runtime that ends within 1m30s" in cause.remedy
    assert one(cluster, "big").estimated_start == START + 100
    cluster.ask("small", key="short", vcore=1000, runtime=90)
    assert cluster.where("short") == "n"


def test_when_it_may_preempt_and_then_whose_release_it_awaits():
    cluster = Cluster(config(queue("a", guaranteed={"vcore": "2"}), queue("b")))
    cluster.confirming = False
    cluster.node("n", vcore=2000)
    for app in "ba":
        cluster.app(app, f"root.{app}")
        cluster.ask(app, vcore=2000)
    cluster.wait(10)
    assert one(cluster, "a").causes[0].remedy.endswith("it may preempt 1 allocation of b in 20s")
    cluster.wait(20)
    (cause,) = one(cluster, "a").causes
    assert (cause.reason, cause.subject) == (Reason.UNCONFIRMED_RELEASE, "b-0")
    assert "it was preempted" in one(cluster, "b-0").summary


@pytest.mark.parametrize(
    ("leaf", "ask", "why"),
    [
        ({}, {}, "queue root.default is guaranteed none of what it needs"),
        ({}, {"may_preempt": False}, "its own preemption policy forbids it"),
        ({"guaranteed": {"vcore": "1"}}, {}, "guarantee of queue root.default, which is at 1 of 1 vcore"),
        ({"guaranteed": {"vcore": "2"}}, {}, "would not let it start"),
    ],
)
def test_why_it_will_not_preempt(leaf, ask, why):
    cluster = Cluster(config(queue("default", **leaf)))
    cluster.node("n", vcore=1000)
    cluster.app("a")
    cluster.ask("a", 2, vcore=1000, **ask)
    assert one(cluster, "a-1").causes[0].remedy.endswith(why)


def test_an_unknown_required_node():
    cluster = Cluster()
    cluster.app("a")
    cluster.ask("a", vcore=1, tags={"yunikorn.apache.org/requiredNode": "gone"})
    assert said(cluster, "a") == [(Reason.NODES, "it must run on node gone, which is not registered")]


def test_quota_that_older_work_will_take_is_a_cause_too():
    cluster = Cluster(config(queue("default", max={"vcore": "2"})))
    cluster.app("a")
    cluster.ask("a", 3, vcore=1000)
    assert [reason for reason, _ in said(cluster, "a-1")] == [Reason.NODES]
    assert [reason for reason, _ in said(cluster, "a-2")] == [Reason.QUEUE_LIMIT, Reason.NODES]


@pytest.mark.parametrize("policy", ["fifo", "fair"])
def test_the_place_in_line_is_the_order_of_placement(policy):
    cluster = Cluster(config(queue("default", properties={"application.sort.policy": policy})))
    cluster.node("n", schedulable=False, vcore=100_000)
    for app, size in (("a", 3000), ("b", 1000), ("c", 2000)):
        cluster.app(app)
        cluster.ask(app, 4, vcore=size)
    cluster.ask("c", vcore=500, priority=5)
    answers = [one(cluster, ask.key) for ask in cluster.state.all_asks()]
    assert {answer.line_length for answer in answers} == {13}
    cluster.do("set_schedulable", "n", True)
    assert {answer.allocation_key: answer.place_in_line for answer in answers} == {
        key: place for place, key in enumerate(cluster.placed, 1)
    }


def test_what_does_not_wait_gets_a_true_answer():
    cluster = Cluster()
    cluster.node("n", vcore=4000)
    cluster.app("a")
    pod = {"kubernetes.io/meta/namespace": "ml", "kubernetes.io/meta/podName": "train"}
    cluster.ask("a", key="uid", vcore=1000, tags=pod)
    cluster.ask("", key="other", node="n", vcore=1000, tags={"foreign": "default"})
    with pytest.raises(Rejected):
        cluster.app("lost", user="")
    assert one(cluster, "ml/train") == one(cluster, "uid")
    assert one(cluster, "uid").node_id == "n"
    assert "1 allocation and nothing waiting" in one(cluster, "a").summary
    assert "another scheduler" in one(cluster, "other").summary
    assert "it names no user" in one(cluster, "lost").summary
    cluster.release("a", "uid")
    cluster.wait(90)
    assert one(cluster, "a").summary == "It completed 1m0s ago."
    assert [explain(cluster.scheduler, name) for name in ("", "/", "ml/train", "web/train")] == [[]] * 4


def test_an_application_of_many_kinds_gets_a_bounded_answer_that_counts_them_all():
    cluster = Cluster()
    cluster.app("a")
    for size in range(1, 101):
        cluster.scheduler.submit("default", "a", f"k{size}", AskSpec({"vcore": size}))
    answers = explain(cluster.scheduler, "a")
    assert len(answers) == 21
    assert sum(answer.count for answer in answers) == 100


def test_an_application_is_not_told_to_wait_for_itself_by_name():
    cluster = Cluster()
    cluster.node("n", gpu=4)
    cluster.app("filler")
    cluster.ask("filler", gpu=2)
    cluster.app("train")
    cluster.ask("train", gpu=4)
    cluster.wait(60)
    cluster.ask("train", gpu=1)
    (answer,) = explain(cluster.scheduler, "train-1")
    assert answer.causes[0].remedy.startswith("wait for other work of its own to start")


def as_pod(name):
    return {"kubernetes.io/meta/namespace": "ml", "kubernetes.io/meta/podName": name}


def test_pods_are_called_by_their_names_and_never_by_their_keys():
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "4"}), queue("b")))
    cluster.node("n", gpu=4)
    cluster.confirming = False
    cluster.app("shared", "root.b")
    cluster.ask("shared", key="uid-1", gpu=2, tags=as_pod("runs"))
    cluster.ask("shared", key="uid-2", gpu=4, tags=as_pod("large"))
    cluster.wait(60)
    cluster.ask("shared", key="uid-3", gpu=1, tags=as_pod("small"))
    cluster.app("other", "root.b")
    cluster.ask("other", gpu=1)
    assert one(cluster, "uid-3").causes[0].remedy.startswith("wait for ml/large to start")
    assert one(cluster, "other").causes[0].remedy.startswith("wait for ml/large of shared to start")
    assert [one(cluster, key).pod for key in ("uid-1", "uid-3", "other-0")] == ["ml/runs", "ml/small", ""]

    spec, ask = ApplicationSpec("owed", "root.a", "ann"), AskSpec({"gpu": 4}, may_preempt=True, priority=1)
    assert [each.pod for each in dry_run(cluster.scheduler, "default", spec, [(ask, 1)]).victims] == [
        "ml/runs"
    ]
    cluster.app("owed", "root.a")
    cluster.ask("owed", gpu=4, priority=1)
    cluster.wait(60)
    assert "asked to release ml/runs and" in one(cluster, "owed").summary


def test_an_id_is_not_cut_short_behind_a_long_pod_name():
    cluster = Cluster()
    cluster.node("n", gpu=4)
    cluster.app("takeover-of-acme")
    for gpus in (2, 4):
        cluster.ask("takeover-of-acme", gpu=gpus, tags=as_pod(str(gpus) * 104))
    cluster.wait(60)
    cluster.app("other")
    cluster.ask("other", gpu=1)
    assert one(cluster, "other").causes[0].message.endswith("is reserved for ml/" + "4" * 104)


def drivers(*apps, **limits):
    """Each runs a driver of 2 GPUs."""
    cluster = Cluster(config(queue("default", **limits)))
    cluster.node("n", gpu=64)
    for app in apps:
        cluster.app(app)
        cluster.ask(app, gpu=2, originator=True, tags=as_pod(f"{app}-driver"))
    return cluster


@pytest.mark.parametrize("held", [False, True])
def test_drivers_that_fill_their_queue_are_told_so_even_if_one_is_held(held):
    cluster = drivers("left", "right", max={"gpu": "5"})
    cluster.do("override", "right", Override(held=held))
    for app in ("left", "right"):
        cluster.ask(app, gpu=2)
    assert one(cluster, "left").causes[0].remedy.endswith("run such jobs as gangs or set maxapplications")


@pytest.mark.parametrize(("most", "is_stuck"), [("3", True), ("5", False)])
def test_an_executor_that_can_never_run_beside_its_driver_is_told_so(most, is_stuck):
    cluster = drivers("pi", max={"gpu": most})
    cluster.ask("pi", 2, gpu=2)
    assert ("cannot run beside ml/pi-driver" in one(cluster, "pi").causes[0].remedy) == is_stuck


@pytest.mark.parametrize("limits", [{"maxapplications": 1}, {"max": {"gpu": "4"}}])
def test_work_behind_a_held_driver_is_told_that_it_may_not_end(limits):
    cluster = drivers("pi", **limits)
    cluster.app("next")
    cluster.ask("next", gpu=4)
    assert "operator" not in one(cluster, "next").causes[0].remedy
    cluster.do("override", "pi", Override(held=True))
    cluster.ask("pi", gpu=2)
    assert "pi may not end until an operator" in one(cluster, "next").causes[0].remedy


@pytest.mark.parametrize(
    ("pod", "name"), [("train-0", "ml/train-0"), (None, "a-0"), pytest.param("x" * 2000, "a-0", id="long")]
)
def test_a_victim_is_told_the_name_of_the_pod_that_it_makes_room_for(pod, name):
    cluster = Cluster(config(queue("default", guaranteed={"gpu": "1"}), queue("other")))
    cluster.node("n", gpu=1)
    cluster.app("borrower", "root.other")
    cluster.ask("borrower", gpu=1)
    cluster.app("a")
    cluster.ask("a", gpu=1, tags={POD_NAMESPACE: "ml", POD_NAME: pod} if pod else {})
    cluster.wait(60)
    (release,) = [each for each in cluster.decisions if isinstance(each, Released)]
    assert release.message == f"preempted for {name} of application a in queue root.default"
