"""An application that declares its total: Spark's driver starts only if its executors will."""

import json
import random
from math import inf

import pytest

from fairhorn_contract.overrides import Override
from fairhorn_scheduler import Rejected
from fairhorn_scheduler.views.why.answers import Reason
from tests.core.chance import seeds
from tests.core.cluster import START, Cluster, config, constraints, having, queue
from tests.insight.asking import explain

TAINTED = {"fairhorn/taints": json.dumps([{"key": "pool"}])}


def declare(cluster, app, path="root.default", tags=None, timeout=0.0, **total):
    tags = {"fairhorn/min-resources": json.dumps(total), **(tags or {})}
    cluster.app(app, path, tags=tags, placeholder_timeout=timeout)


def admitted(cluster):
    return [app for app, states in cluster.states.items() if "Accepted" in states]


def reasons(cluster):
    waiting = cluster.scheduler.reader.partition("default").reasons()
    return {key: (each.reason, each.message) for each in waiting if each for key in each.allocation_keys}


@pytest.mark.parametrize(("quota", "nodes"), [("4", 4), (None, 2)], ids=["quota", "full cluster"])
def test_four_spark_jobs_run_in_turn(quota, nodes):
    cluster = Cluster(config(queue("default", max=quota and {"gpu": quota})))
    for number in range(nodes):
        cluster.node(f"n{number}", gpu=2)
    for app in "abcd":
        declare(cluster, app, gpu=4)
        cluster.ask(app, gpu=1)
    cluster.app("small")
    cluster.ask("small", gpu=1)
    for turn, app in enumerate("abcd"):
        cluster.wait(30)
        assert (admitted(cluster), list(cluster.placed)) == ([*"a", "small", *"bcd"[:turn]], [f"{app}-0"])
        cluster.ask(app, 3, gpu=1)
        assert cluster.running(app) == 4
        cluster.do("remove_application", app)
    assert cluster.running("small") == 1


def test_the_total_is_found_in_whatever_pieces_the_nodes_have_left():
    cluster = Cluster()
    cluster.node("cpu", vcore=3900, memory=10**10 + 7)
    cluster.node("gpu", vcore=1100, memory=3, gpu=2)
    declare(cluster, "more", vcore=5001, memory=1)
    declare(cluster, "all", vcore=5000, memory=10**10 + 10, gpu=2)
    assert admitted(cluster) == ["all"]


def test_cores_are_held_beside_memory():
    cluster = Cluster()
    for name, memory in (("a", 1), ("b", 80), ("c", 1)):
        cluster.node(name, vcore=4, memory=memory)
    declare(cluster, "job", vcore=4, memory=40)
    cluster.app("others")
    cluster.ask("others", 12, vcore=1)
    cluster.ask("job", 3, vcore=1, memory=10)
    assert (cluster.running("job"), cluster.running("others")) == (3, 8)


def test_two_that_hold_parts_of_each_others_nodes_both_start():
    cluster = Cluster()
    for name in "xyz":
        cluster.node(name, gpu=4)
    declare(cluster, "a", gpu=2)
    declare(cluster, "b", gpu=4)
    declare(cluster, "c", gpu=4)
    declare(cluster, "d", gpu=2)
    cluster.app("other")
    cluster.ask("other", gpu=1)
    for app, gpus in (("b", 4), ("c", 4), ("a", 2), ("d", 2)):
        cluster.ask(app, gpu=gpus)
    assert cluster.running("a", "b", "c", "d", "other") == (1, 1, 1, 1, 0)


def test_a_large_one_reserves_and_so_does_not_starve():
    cluster = Cluster()
    for number in range(4):
        cluster.node(f"n{number}", gpu=2)
    cluster.app("stream")
    cluster.ask("stream", 8, gpu=1)
    declare(cluster, "large", gpu=6)
    cluster.wait(5)
    cluster.app("later")
    cluster.ask("later", 20, gpu=1)
    for _ in range(8):
        cluster.release("stream", count=1)
    assert ("large" in admitted(cluster), cluster.running("later")) == (True, 2)


def test_admitted_work_does_not_take_what_an_older_job_has_collected():
    cluster = Cluster()
    cluster.node("a", gpu=4, vcore=8)
    cluster.node("b", gpu=1)
    cluster.app("first")
    cluster.ask("first", gpu=3, vcore=1)
    cluster.app("whole")
    cluster.ask("whole", gpu=4, vcore=1)
    cluster.wait(5)
    declare(cluster, "job", gpu=1, vcore=1)
    cluster.ask("job", gpu=1, vcore=1)
    assert cluster.running("job") == 0
    cluster.release("first", count=1)
    assert cluster.running("whole") == 1


def test_it_preempts_for_all_of_it_and_the_lowest_priority_goes():
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "4"}), queue("b")))
    cluster.app("borrower", "root.b")
    for name in "xy":
        cluster.node(name, gpu=4)
        cluster.ask("borrower", 2, gpu=1, priority=-5, node=name)
        cluster.ask("borrower", 2, gpu=1, node=name)
    declare(cluster, "meek", "root.a", {"fairhorn/preempt": "never"}, gpu=4)
    cluster.wait(120)
    assert not cluster.preempted()
    declare(cluster, "job", "root.a", {"fairhorn/priority": "1"}, gpu=4)
    cluster.wait(120)
    assert sorted(cluster.preempted()) == [f"borrower-{number}" for number in (0, 1, 4, 5)]
    cluster.ask("job", 4, gpu=1)
    assert cluster.running("job") == 4


def test_a_guarantee_and_a_daemon_take_held_room_and_the_hold_collects_it_again():
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "1"}), queue("b")))
    cluster.node("n", gpu=4)
    declare(cluster, "job", "root.b", gpu=4)
    for app, path, tags in (
        ("daemon", "root.b", {"yunikorn.apache.org/requiredNode": "n"}),
        ("owed", "root.a", {}),
    ):
        cluster.app(app, path)
        cluster.ask(app, gpu=1, tags=tags)
    cluster.app("other", "root.b")
    cluster.ask("other", gpu=1)
    cluster.wait(60)
    assert cluster.running("daemon", "owed", "other") == (1, 1, 0)
    cluster.release("owed", count=1)
    cluster.ask("job", 3, gpu=1)
    assert cluster.running("job", "other") == (3, 0)


@pytest.mark.parametrize("loss", ["remove_node", "set_schedulable"])
def test_the_hold_moves_off_a_node_that_is_lost(loss):
    cluster = Cluster()
    cluster.node("a", gpu=2)
    declare(cluster, "job", gpu=2)
    cluster.do(loss, "a", *([False] if loss == "set_schedulable" else []))
    cluster.app("other")
    cluster.ask("other", gpu=1)
    cluster.node("b", gpu=2)
    cluster.ask("job", 2, gpu=1)
    assert cluster.running("job", "other") == (2, 0)


@pytest.mark.parametrize("end", ["used", "idle", "time", "removed"])
def test_the_hold_ends(end):
    cluster = Cluster()
    cluster.node("n", gpu=3)
    declare(cluster, "job", timeout=600, gpu=3)
    cluster.ask("job", gpu=1)
    cluster.app("other")
    cluster.ask("other", 3, gpu=1)
    cluster.wait(599)
    assert cluster.running("other") == 0
    if end == "used":
        cluster.ask("job", 2, gpu=1)
        cluster.release("job", "job-1", "job-2")
    elif end == "idle":
        cluster.release("job", count=1)
    elif end == "time":
        cluster.wait(2)
    else:
        cluster.do("remove_application", "job")
    assert cluster.running("job") + cluster.running("other") == 3


def test_tainted_nodes_count_if_its_first_ask_tolerates_them_or_nothing_else_would_do():
    cluster = Cluster()
    cluster.node("plain", gpu=2)
    cluster.node("pool", TAINTED, gpu=8)
    for app in "abc":
        declare(cluster, app, gpu=2)
    assert admitted(cluster) == ["a"]
    cluster.ask("b", gpu=1)
    cluster.ask("c", gpu=1, tags=constraints(tolerate=[{"key": "pool"}]))
    assert admitted(cluster) == ["a", "c"]
    declare(cluster, "large", gpu=6)
    cluster.wait(1)
    assert admitted(cluster) == ["a", "c", "large"]


@pytest.mark.parametrize("tags", [{}, {"fairhorn/admitted": "true"}])
def test_a_replay_restores_the_hold_in_any_order(tags):
    cluster = Cluster()
    declare(cluster, "job", tags=tags, gpu=4)
    cluster.app("other")
    cluster.ask("other", gpu=1, tags={"fairhorn/max-runtime": "1s"})
    cluster.scheduler.add_node("default", "a", {"gpu": 2}, None)
    cluster.ask("job", gpu=1, node="a")
    cluster.node("b", gpu=2)
    cluster.ask("job", 3, gpu=1)
    assert cluster.running("job", "other") == (4, 0)


def test_one_whose_time_is_up_still_takes_the_rest_of_its_replay():
    cluster = Cluster()
    cluster.node("n", gpu=2)
    declare(cluster, "job", tags={"fairhorn/admitted": "true"}, timeout=1, gpu=2)
    cluster.wait(100)
    cluster.ask("job", gpu=1, node="n")
    assert cluster.states["job"] == ["Accepted", "Running"]


def test_older_and_more_urgent_ones_are_admitted_first():
    cluster = Cluster()
    for app, age, priority in (("young", 1.25, 0), ("old", 1.5, 0), ("urgent", 0, 7)):
        tags = {"yunikorn.apache.org/creationTime": str(START - age), "fairhorn/priority": str(priority)}
        declare(cluster, app, tags=tags, gpu=1)
    for name in "xyz":
        cluster.node(name, gpu=1)
    assert admitted(cluster) == ["urgent", "old", "young"]


@pytest.mark.parametrize(("user", "is_admitted"), [("user", True), ("limited", False)])
def test_one_that_replaces_another_keeps_its_admission_if_its_own_limits_allow(user, is_admitted):
    limits = [{"users": ["limited"], "maxresources": {"gpu": "1"}}]
    cluster = Cluster(config(queue("default", max={"gpu": "2"}, limits=limits)))
    cluster.node("n", gpu=2)
    for app in ("old", "next"):
        declare(cluster, app, gpu=2)
    cluster.wait(5)
    cluster.app("new", user=user, tags={"fairhorn/min-resources": '{"gpu": 2}', "fairhorn/replaces": "old"})
    cluster.do("remove_application", "old")
    assert admitted(cluster) == ["old", "new" if is_admitted else "next"]


def test_asks_pass_what_waits_for_their_room_even_with_resources_that_the_total_omits():
    cluster = Cluster(config(queue("default", max={"gpu": "2"})))
    cluster.node("n", gpu=4, pods=10)
    declare(cluster, "first", gpu=2)
    declare(cluster, "urgent", tags={"fairhorn/priority": "9"}, gpu=2)
    cluster.wait(5)
    cluster.ask("first", 2, gpu=1, pods=1)
    assert (admitted(cluster), cluster.running("first")) == (["first"], 2)


def test_a_gang_within_the_total_still_starts_whole():
    cluster = Cluster()
    cluster.node("n", gpu=4)
    declare(cluster, "job", tags={"fairhorn/gang-min": "2"}, gpu=4)
    cluster.ask("job", gpu=1)
    assert (admitted(cluster), cluster.running("job")) == (["job"], 0)
    cluster.ask("job", 2, gpu=1)
    assert cluster.running("job") == 3


def test_an_operators_hold_gives_the_room_up_until_it_is_lifted():
    cluster = Cluster()
    cluster.node("n", gpu=2)
    for app in "ab":
        declare(cluster, app, gpu=2)
    cluster.do("override", "b", Override(held=True))
    cluster.do("override", "a", Override(held=True))
    cluster.app("other")
    cluster.ask("other", gpu=1)
    assert (admitted(cluster), cluster.running("other")) == (["a", "other"], 1)
    cluster.do("override", "a", Override())
    cluster.ask("other", gpu=1)
    assert cluster.running("other") == 1
    for app in ("a", "other"):
        cluster.do("remove_application", app)
    cluster.do("override", "b", Override())
    assert "b" in admitted(cluster)


def _lift_a_hold(cluster):
    declare(cluster, "a", "root.ml", gpu=2)
    cluster.do("override", "a", Override(held=True))
    declare(cluster, "b", "root.ml", gpu=2)
    cluster.do("override", "a", Override())


def _move_in(cluster):
    declare(cluster, "a", gpu=2)
    declare(cluster, "b", "root.ml", gpu=2)
    cluster.do("override", "a", Override(queue="root.ml"))


def _replay_under_a_lowered_maximum(cluster):
    for app in "ba":
        declare(cluster, app, "root.ml", {"fairhorn/admitted": "true"}, gpu=2)


@pytest.mark.parametrize("drivers", ["ab", "ba"])
@pytest.mark.parametrize("overbook", [_lift_a_hold, _move_in, _replay_under_a_lowered_maximum])
def test_holds_that_exceed_a_limit_together_take_turns(overbook, drivers):
    cluster = Cluster(config(queue("default"), queue("ml", max={"gpu": "2"})))
    cluster.node("n", gpu=8)
    overbook(cluster)
    for app in drivers:
        cluster.ask(app, gpu=1)
    for app in "ba":
        cluster.wait(10)
        cluster.ask(app, gpu=1)
        assert (cluster.running(app), len(cluster.placed)) == (2, 2)
        cluster.do("remove_application", app)


def test_a_hold_whose_driver_runs_goes_before_one_that_has_started_nothing():
    cluster = Cluster(config(queue("ml", max={"gpu": "3"})))
    cluster.node("n", gpu=8)
    declare(cluster, "a", "root.ml", gpu=3)
    cluster.ask("a", gpu=1)
    cluster.do("override", "a", Override(held=True))
    declare(cluster, "b", "root.ml", gpu=2)
    cluster.do("override", "a", Override())
    cluster.ask("b", gpu=1)
    cluster.ask("a", 2, gpu=1)
    assert (cluster.running("a"), cluster.running("b")) == (3, 0)


def test_an_operator_raises_one_that_has_no_asks_yet():
    cluster = Cluster()
    cluster.node("n", gpu=2)
    for app in "abc":
        declare(cluster, app, gpu=2)
    cluster.wait(30)
    cluster.do("override", "c", Override(priority=5))
    cluster.wait(30)
    cluster.do("remove_application", "a")
    assert admitted(cluster) == ["a", "c"]


def test_it_is_told_why_with_asks_or_without():
    cluster = Cluster(config(queue("default"), queue("ml", max={"gpu": "4"})))
    cluster.node("n", gpu=4)
    cluster.node("m", gpu=4)
    cluster.app("running", "root.ml")
    cluster.ask("running", 3, gpu=1)
    declare(cluster, "quota", "root.ml", gpu=2)
    declare(cluster, "nodes", gpu=6)
    declare(cluster, "never", gpu=9)
    whole = "its whole application (minResources)"
    for _ in range(2):
        said = {app: explain(cluster.scheduler, app)[0].causes[0] for app in ("quota", "nodes", "never")}
        assert {app: (cause.reason, cause.message) for app, cause in said.items()} == {
            "quota": (Reason.QUEUE_LIMIT, f"queue root.ml is at 3 of 4 gpu and {whole} needs 2 gpu"),
            "nodes": (Reason.NODES, f"{whole} needs 6 gpu, and the nodes have 5 gpu free"),
            "never": (Reason.NODES, f"{whole} needs 9 gpu, and the nodes have 8 gpu in all"),
        }
        for app in said:
            cluster.ask(app, key=f"{app}-driver", gpu=1)
    assert {key: reason for key, (reason, _) in reasons(cluster).items()} == {
        f"{app}-driver": cause.reason for app, cause in said.items()
    }


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tags": {"fairhorn/min-resources": "4 gpus"}}, "tag fairhorn/min-resources: Expected `object`"),
        ({"tags": {"fairhorn/min-resources": '{"gpu": -1}'}}, "is negative"),
        (
            {"tags": {"fairhorn/min-resources": '{"gpu": 1}', "fairhorn/priority": "high"}},
            "tag fairhorn/priority",
        ),
        (
            {"tags": {"fairhorn/min-resources": '{"gpu": 1}'}, "placeholder_total": {"gpu": 1}},
            "use one of them",
        ),
    ],
)
def test_a_bad_total_is_refused(fields, cause):
    with pytest.raises(Rejected, match=cause):
        Cluster().app("job", **fields)


@pytest.mark.parametrize("seed", seeds(12))
def test_every_spark_job_ends_and_nothing_is_overfilled(seed):
    rng = random.Random(seed)
    quota, sizes = rng.randint(6, 12), [rng.randint(2, 6) for _ in range(rng.randint(3, 6))]
    cluster = Cluster(config(queue("a", max={"gpu": str(quota)}), queue("b", guaranteed={"gpu": "2"})))
    for number, size in enumerate(sizes):
        cluster.node(f"n{number}", gpu=size, memory=10 * size)
    executors, queues, ends_at, coming = {}, {}, {}, [f"job{number}" for number in range(12)]
    for _ in range(400):
        if coming and rng.random() < 0.6:
            app = coming.pop()
            executors[app], queues[app] = rng.randint(1, 5), rng.choice("ab")
            pods, tags = 1 + executors[app], {"fairhorn/priority": str(rng.choice([0, 0, 0, 5]))}
            declare(cluster, app, f"root.{queues[app]}", tags, 10**6, gpu=pods, memory=7 * pods)
            cluster.ask(app, gpu=1, memory=7, originator=True)
        if rng.random() < 0.05:
            name = rng.randrange(len(sizes))
            cluster.do("set_schedulable", f"n{name}", False)
            cluster.do("set_schedulable", f"n{name}", True)
        for app in list(executors):
            asked = len(cluster.state.apps[app].asks)
            if asked == 1 and cluster.running(app) and rng.random() < 0.5:
                cluster.ask(app, executors[app], gpu=1, memory=7)
            was_preempted = any(key.startswith(f"{app}-") for key in cluster.preempted())
            if cluster.running(app) > executors[app]:
                ends_at.setdefault(app, cluster.now + rng.randint(0, 60))
            if was_preempted or ends_at.get(app, inf) <= cluster.now:
                cluster.do("remove_application", app)
                del executors[app]
        assert all(count <= sizes[int(node[1:])] for node, count in cluster.per_node().items())
        assert sum(cluster.running(app) for app in executors if queues[app] == "a") <= quota
        if not (coming or executors):
            break
        cluster.wait(10)
    assert not executors, reasons(cluster)
    assert not cluster.state.reservations


def borrowed_in_full():
    """Four nodes of 4 GPUs, each in a pool of its own. Queue a is owed 4, and the newest work is on all."""
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "4"}), queue("b")))
    cluster.app("borrower", "root.b")
    for number in range(4):
        cluster.node(f"n{number}", {"pool": str(number)}, gpu=4)
    for number in range(16):
        cluster.ask("borrower", gpu=1, node=f"n{number % 4}")
    return cluster


def test_one_guarantee_is_won_back_once_however_many_wait_for_it():
    cluster = borrowed_in_full()
    for app in "wxyz":
        declare(cluster, app, "root.a", gpu=4)
    cluster.app("plain", "root.a")
    cluster.ask("plain", gpu=1)
    cluster.wait(120)
    cluster.ask("w", 4, gpu=1)
    assert (len(cluster.preempted()), cluster.running("w", "plain")) == (4, (4, 0))


def test_its_own_hold_does_not_use_up_the_guarantee_that_its_asks_need():
    cluster = borrowed_in_full()
    cluster.release("borrower", count=4)
    declare(cluster, "job", "root.a", gpu=4)
    cluster.ask("job", gpu=4)
    cluster.wait(60)
    assert (len(cluster.preempted()), cluster.running("job")) == (3, 1)


@pytest.mark.parametrize(
    ("count", "gpus", "pool", "started"), [(1, 4, "", 1), (4, 1, "2", 4), (4, 1, "none", 0)]
)
def test_it_evicts_only_where_the_asks_that_it_has_can_start(count, gpus, pool, started):
    cluster = borrowed_in_full()
    declare(cluster, "job", "root.a", gpu=4)
    cluster.ask("job", count, gpu=gpus, tags=constraints(nodes=[having("pool", pool)]) if pool else {})
    cluster.wait(200)
    assert (len(cluster.preempted()), cluster.running("job")) == (started * gpus, started)


def test_the_room_that_it_has_evicted_for_is_held_against_any_priority_and_any_driver():
    cluster = borrowed_in_full()
    cluster.ask("borrower", 8, gpu=1, priority=3)
    declare(cluster, "job", "root.a", gpu=4)
    cluster.wait(120)
    cluster.ask("job", 4, gpu=1)
    assert (len(cluster.preempted()), cluster.running("job")) == (4, 4)


@pytest.mark.parametrize(("guaranteed", "keeps"), [({"gpu": "4"}, True), ({"memory": "99"}, False)])
def test_a_hold_within_its_guarantee_is_not_taken_for_another(guaranteed, keeps):
    cluster = Cluster(config(queue("a", guaranteed={"gpu": "4"}), queue("b", guaranteed=guaranteed)))
    cluster.node("n", gpu=4, memory=100)
    declare(cluster, "first", "root.b", gpu=4, memory=4)
    declare(cluster, "second", "root.a", gpu=4, memory=4)
    cluster.wait(60)
    assert admitted(cluster) == (["first"] if keeps else ["first", "second"])


def test_a_hold_on_every_node_does_not_keep_an_ask_from_reserving():
    cluster = Cluster()
    cluster.app("stream")
    for name in "xy":
        cluster.node(name, gpu=4, memory=1)
        cluster.ask("stream", 4, gpu=1, node=name)
    declare(cluster, "job", memory=2)
    cluster.app("large")
    cluster.ask("large", gpu=4)
    cluster.wait(5)
    cluster.app("later")
    cluster.ask("later", 8, gpu=1)
    for _ in range(8):
        cluster.release("stream", count=1)
    assert cluster.running("large") == 1


@pytest.mark.parametrize(("age", "held_for"), [(86400, 0), (600, 300)])
def test_a_restart_does_not_lengthen_the_hold(age, held_for):
    cluster = Cluster()
    cluster.node("n", gpu=4)
    declare(cluster, "job", gpu=4)
    cluster.ask("job", gpu=1, node="n", tags={"fairhorn/started-at": str(START - age)})
    cluster.app("other")
    cluster.ask("other", 3, gpu=1)
    if held_for:
        cluster.wait(held_for - 1)
        assert cluster.running("other") == 0
    cluster.wait(2)
    assert cluster.running("other") == 3


@pytest.mark.parametrize("gpus", [4, 3])
def test_before_its_asks_have_come_it_clears_one_node_and_not_a_part_of_each(gpus):
    cluster = borrowed_in_full()
    declare(cluster, "job", "root.a", gpu=gpus)
    cluster.wait(60)
    cluster.ask("job", gpu=gpus)
    assert (len(cluster.preempted()), cluster.running("job")) == (gpus, 1)
