import pytest

from tests.core.cluster import Cluster, config, queue

FAIR = {"application.sort.policy": "fair"}


def compete(text, demands, **capacity):
    """Each (application, queue, request) asks for far too much; then one node arrives."""
    cluster = Cluster(text)
    for app_id, path, request in demands:
        cluster.app(app_id, path)
        cluster.ask(app_id, 40, **request)
    cluster.node("n", **capacity)
    return cluster.running(*(app_id for app_id, _, _ in demands))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {}, (10, 10)),
        ({"guaranteed": {"gpu": 4}}, {"guaranteed": {"gpu": 1}}, (16, 4)),
        ({"properties": {"fairhorn.weight": "1.5"}}, {}, (12, 8)),
        ({}, {"properties": {"priority.offset": "1"}}, (0, 20)),
        ({"max": {"gpu": 3}}, {}, (3, 17)),
    ],
)
def test_two_queues_split_twenty_gpus(first, second, expected):
    text = config(queue("x", **first), queue("y", **second))
    assert compete(text, [("x", "root.x", {"gpu": 1}), ("y", "root.y", {"gpu": 1})], gpu=20) == expected


@pytest.mark.parametrize(
    ("text", "paths"),
    [(config(queue("x"), queue("y")), "xy"), (config(queue("x", properties=FAIR)), "xx")],
    ids=["queues", "applications"],
)
def test_dominant_shares_are_equalised(text, paths):
    demands = [
        ("a", f"root.{paths[0]}", {"gpu": 1, "memory": 10}),
        ("b", f"root.{paths[1]}", {"gpu": 4, "memory": 1}),
    ]
    assert compete(text, demands, gpu=24, memory=120) == (8, 4)


def test_shares_follow_the_total_as_nodes_come():
    cluster = Cluster(config(queue("default", properties=FAIR)))
    cluster.node("n", vcore=10, memory=10)
    for app_id, request in (("cpu", {"vcore": 3}), ("mem", {"memory": 8})):
        cluster.app(app_id)
        cluster.ask(app_id, **request)
        cluster.ask(app_id, gpu=1)
    cluster.node("roomy", memory=1000, gpu=1)
    assert cluster.running("cpu", "mem") == (1, 2)


def test_fifo_goes_by_priority_then_age_and_does_not_block():
    demands = [
        ("huge", "root.default", {"gpu": 99}),
        ("old", "root.default", {"gpu": 3}),
        ("young", "root.default", {"gpu": 1}),
        ("urgent", "root.default", {"vcore": 1, "gpu": 1, "priority": 1}),
    ]
    assert compete(config(), demands, gpu=10, vcore=2) == (0, 2, 2, 2)


def test_a_fence_hides_the_priorities_inside_it():
    text = config(queue("x", properties={"priority.policy": "fence"}), queue("y"))
    demands = [("x", "root.x", {"gpu": 1, "priority": 99}), ("y", "root.y", {"gpu": 1, "priority": 1})]
    assert compete(text, demands, gpu=5) == (0, 5)


def test_a_parents_maximum_binds_its_children_together():
    text = config(queue("org", queue("x"), queue("y"), max={"gpu": 6}))
    assert compete(text, [("x", "root.org.x", {"gpu": 1}), ("y", "root.org.y", {"gpu": 1})], gpu=20) == (3, 3)


def test_each_user_has_an_allowance_and_a_group_shares_one():
    limits = [
        {"users": ["lead"], "maxresources": {"gpu": 6}},
        {"groups": ["guests"], "maxresources": {"gpu": 4}},
        {"users": ["*"], "maxresources": {"gpu": 3}},
    ]
    cluster = Cluster(config(queue("default", limits=limits)))
    cluster.node("n", gpu=99)
    for user, group in (("lead", "staff"), ("one", "guests"), ("two", "guests")):
        cluster.app(user, user=user, groups=[group])
        cluster.ask(user, 9, gpu=1)
    assert cluster.running("lead", "one", "two") == (6, 3, 1)
    cluster.do("remove_application", "one")
    assert cluster.running("two") == 3


def test_an_application_waits_for_a_slot():
    cluster = Cluster(config(queue("default", maxapplications=1)))
    cluster.node("n", gpu=9)
    for app_id in "ab":
        cluster.app(app_id)
        cluster.ask(app_id, 2, gpu=1)
    cluster.release("a", "a-0")
    cluster.release("b", "")
    cluster.ask("b", 2, gpu=1)  # cancelling and asking again is no way round
    assert cluster.running("a", "b") == (1, 0)
    cluster.release("a", "a-1")
    assert cluster.running("b") == 2


def test_a_full_cluster_comes_to_rest_with_no_timer():
    cluster = Cluster()
    cluster.node("n", gpu=1)
    cluster.app("a")
    cluster.ask("a", 50, gpu=1)
    cluster.wait(3600)  # past the patience
    assert cluster.scheduler.next_deadline() is None
    assert not cluster.parking.open
