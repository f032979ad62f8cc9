import pytest

from fairhorn_scheduler import Termination
from tests.core.cluster import Cluster, config, queue


def full_cluster(nodes=1, text=None, **request):
    """Nodes of 4 GPUs and 4 cores, whose GPUs are all taken by the application `small`."""
    cluster = Cluster(text)
    for number in range(nodes):
        cluster.node(f"n{number:02}", gpu=4, vcore=4)
    cluster.app("small")
    cluster.ask("small", 4 * nodes, gpu=1, **request)
    cluster.app("large")
    return cluster


def churn(cluster, rounds):
    """The oldest small allocation ends each second, and another is asked for."""
    for _ in range(rounds):
        cluster.release("small", count=1)
        cluster.ask("small", gpu=1)
        cluster.wait(1)


def held_nodes(cluster):
    return sorted(node.id for node in cluster.state.nodes.values() if node.holds)


def test_a_stream_of_small_asks_cannot_starve_a_large_one():
    cluster = full_cluster()
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    churn(cluster, 4)
    assert cluster.running("large") == 1


def test_nor_a_gang_that_needs_the_whole_cluster():
    cluster = full_cluster(3, config(queue("default"), queue("other")))
    cluster.ask("small", 5, gpu=1)
    cluster.wait(3)
    cluster.gang("g", 3, "root.other")
    cluster.ask("g", 3, gpu=4)
    cluster.wait(2)
    churn(cluster, 14)
    assert cluster.running("g") == 3


def test_nor_a_large_ask_in_a_full_queue_which_holds_no_node():
    cluster = full_cluster(1, config(queue("default", max={"gpu": 4})))
    cluster.node("spare", gpu=64)
    cluster.ask("large", gpu=3)
    cluster.wait(2)
    assert held_nodes(cluster) == []
    churn(cluster, 3)
    assert cluster.running("large") == 1


def test_nor_one_that_lacks_both_headroom_and_a_node():
    cluster = full_cluster(2, config(queue("default", max={"gpu": 8})))
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    churn(cluster, 10)
    assert cluster.running("large") == 1


def test_a_reservation_holds_only_what_it_needs():
    cluster = full_cluster()
    cluster.ask("large", gpu=4, vcore=1)
    cluster.wait(2)
    cluster.app("cpu")
    cluster.ask("cpu", 9, vcore=1)
    assert cluster.running("cpu") == 3


def test_a_tenth_of_the_nodes_at_most_are_held_and_the_emptiest_first():
    cluster = full_cluster(20)
    cluster.ask("large", 9, gpu=4)
    cluster.release("small", *[key for key in cluster.placed if cluster.where(key) == "n07"][:2])
    cluster.wait(5)
    assert held_nodes(cluster) == ["n00", "n07"]


@pytest.mark.parametrize("request_", [{"gpu": 5}, {"gpu": 1, "tpu": 1}, {"vcore": 3}])
def test_nothing_is_held_for_work_that_could_never_run(request_):
    cluster = full_cluster(2, config(queue("default", max={"vcore": 2})))
    cluster.ask("large", **request_)
    cluster.wait(5)
    assert not cluster.state.reservations


def test_a_reservation_yields_to_a_higher_priority_and_ends_with_its_ask():
    cluster = full_cluster()
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    cluster.release("small", count=2)
    cluster.ask("small", key="urgent", gpu=1, priority=1)
    cluster.ask("small", key="plain", gpu=1)
    assert (cluster.where("urgent"), cluster.where("plain")) == ("n00", None)
    cluster.release("large", "large-0")
    assert cluster.where("plain") == "n00"


def test_a_higher_priority_takes_over_the_last_reservation():
    cluster = full_cluster()
    cluster.ask("large", key="low", gpu=3)
    cluster.wait(2)
    cluster.ask("large", key="high", gpu=4, priority=1)
    cluster.wait(3)
    churn(cluster, 4)
    assert (cluster.where("high"), cluster.where("low")) == ("n00", None)


def test_a_reservation_leaves_a_node_that_is_drained():
    cluster = full_cluster(2)
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    cluster.do("set_schedulable", "n00", False)
    cluster.wait(1)
    assert held_nodes(cluster) == ["n01"]


@pytest.mark.parametrize("text", [None, config(queue("default", max={"gpu": 4}))], ids=["node", "queue"])
def test_only_work_that_ends_in_time_backfills(text):
    cluster = full_cluster(1, text, runtime=100)
    cluster.ask("large", gpu=4)
    cluster.release("small", count=3)
    cluster.wait(10)
    cluster.ask("small", key="open-ended", gpu=1)
    cluster.ask("small", key="long", gpu=1, runtime=91)
    cluster.ask("small", key="slow-to-stop", gpu=1, runtime=80, tags={"fairhorn/grace-period": "30s"})
    cluster.ask("small", key="short", gpu=1, runtime=90)
    assert set(cluster.placed) == {"small-3", "short"}
    cluster.wait(90)
    assert set(cluster.placed) == {"large-0"}
    assert cluster.released(Termination.TIMEOUT) == ["small-3", "short"]


def test_backfill_begins_when_the_last_open_ended_work_is_gone():
    cluster = full_cluster(0)
    cluster.node("n", gpu=4)
    cluster.ask("small", key="open-ended", gpu=1)
    cluster.ask("small", gpu=1, runtime=100)
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    cluster.ask("small", key="short", gpu=1, runtime=10)
    assert cluster.where("short") is None
    cluster.release("small", "open-ended")
    assert cluster.where("short") == "n"


def test_the_node_that_will_be_free_soonest_is_reserved():
    cluster = full_cluster(0)
    for node_id, gpus, runtime in (("late", 1, 900), ("never", 1, None), ("soon", 4, 60)):
        cluster.node(node_id, gpu=4)
        cluster.ask("small", node=node_id, gpu=gpus, runtime=runtime)
    cluster.ask("large", gpu=4)
    cluster.wait(2)
    assert held_nodes(cluster) == ["soon"]


def test_recovered_work_is_stopped_by_when_it_really_started():
    cluster = full_cluster(0)
    cluster.node("n", gpu=1)
    cluster.ask("small", node="n", gpu=1, runtime=100, tags={"fairhorn/started-at": str(cluster.now - 90)})
    cluster.wait(10)
    assert cluster.released(Termination.TIMEOUT) == ["small-0"]


@pytest.mark.parametrize(
    "narrow",
    [{"max": {"gpu": 2}}, {"limits": [{"users": ["ann"], "maxresources": {"gpu": 2}}]}],
    ids=["queue", "user"],
)
def test_work_at_its_own_limit_holds_shared_headroom_only_once_it_could_use_it(narrow):
    cluster = Cluster(config(queue("org", queue("x", **narrow), queue("y"), max={"gpu": 4})))
    cluster.node("n", gpu=64)
    cluster.app("ann", "root.org.x", user="ann")
    cluster.app("small", "root.org.y")
    cluster.ask("ann", 2, gpu=1)
    cluster.ask("small", 2, gpu=1)
    cluster.ask("ann", key="large", gpu=2)
    cluster.wait(3)
    churn(cluster, 3)
    assert cluster.running("ann", "small") == (2, 2)
    cluster.ask("small", 9, gpu=1)
    for _ in range(2):
        cluster.release("ann", count=1)
        cluster.wait(3)
    churn(cluster, 3)
    assert cluster.where("large") == "n"


@pytest.mark.parametrize(("sort", "winner"), [("enabled", "urgent"), ("disabled", "large")])
def test_priority_takes_reserved_room_only_where_it_sorts_first(sort, winner):
    cluster = full_cluster(1, config(queue("default", properties={"application.sort.priority": sort})))
    cluster.ask("large", gpu=4)
    cluster.app("urgent")
    cluster.ask("urgent", gpu=4, priority=9)
    cluster.wait(3)
    cluster.release("small", count=4)
    assert cluster.running(winner) == 1


@pytest.mark.parametrize("text", [None, config(queue("default", max={"gpu": 4}))], ids=["node", "queue"])
def test_an_older_application_that_always_has_a_backlog_does_not_starve_a_large_ask(text):
    cluster = full_cluster(1, text)
    cluster.ask("small", 4, gpu=1)
    cluster.ask("large", gpu=3)
    cluster.wait(60)
    churn(cluster, 12)
    assert cluster.running("large") == 1


def test_a_creation_time_in_the_future_does_not_put_a_reservation_off():
    cluster = full_cluster()
    cluster.ask("large", gpu=4, tags={"creationTime": str(cluster.now + 3600)})
    cluster.wait(2)
    assert held_nodes(cluster) == ["n00"]
