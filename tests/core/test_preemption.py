import pytest

from tests.core.cluster import Cluster, config, constraints, queue

PINNED = {"yunikorn.apache.org/requiredNode": "n0"}


def shared(*sizes, spot=None, prod=None, **partition):
    """`prod` is guaranteed 4 GPUs, and `spot` nothing."""
    queues = queue("spot", **(spot or {})), queue("prod", **{"guaranteed": {"gpu": 4}, **(prod or {})})
    cluster = Cluster(config(*queues, **partition))
    for number, size in enumerate(sizes):
        cluster.node(f"n{number}", gpu=size)
    cluster.app("spot", "root.spot")
    cluster.app("prod", "root.prod")
    return cluster


def test_a_queue_takes_back_its_guarantee_after_the_delay_and_no_more():
    cluster = shared(4, 4)
    cluster.ask("spot", 20, gpu=1)
    cluster.ask("prod", 20, gpu=1)
    cluster.wait(29)
    assert cluster.preempted() == []
    cluster.wait(1000)
    assert cluster.running("spot", "prod") == (4, 4)
    assert len(cluster.preempted()) == 4


def test_the_freed_room_is_held_for_the_ask_that_caused_it_until_the_release():
    cluster = shared(2)
    cluster.ask("spot", 2, gpu=1)
    cluster.ask("prod", gpu=2)
    cluster.confirming = False
    cluster.wait(50)
    cluster.ask("spot", 2, gpu=1, priority=9)
    cluster.release("spot", "spot-0")
    assert (cluster.running("spot", "prod"), len(cluster.preempted())) == ((0, 0), 2)
    cluster.confirm()
    assert cluster.running("spot", "prod") == (0, 1)


@pytest.mark.parametrize(
    ("settings", "victim", "asker"),
    [
        ({"preemption": {"enabled": False}}, {}, {}),
        ({"spot": {"properties": {"preemption.policy": "disabled"}}}, {}, {}),
        ({"prod": {"properties": {"preemption.policy": "fence"}}}, {}, {}),
        ({"spot": {"properties": {"priority.offset": "1"}}}, {}, {}),
        ({"spot": {"guaranteed": {"gpu": 3}}}, {}, {}),
        ({"prod": {"guaranteed": {"gpu": 1}}}, {}, {}),
        ({"prod": {"limits": [{"users": ["*"], "maxresources": {"gpu": 1}}]}}, {}, {}),
        ({}, {"priority": 1}, {}),
        ({}, {"tags": PINNED}, {}),
        ({}, {}, {"may_preempt": False}),
        ({}, {}, {"tpu": 1}),
    ],
)
def test_nobody_is_evicted(settings, victim, asker):
    cluster = shared(4, **settings)
    cluster.ask("spot", 2, gpu=2, **victim)
    cluster.ask("prod", gpu=2, **asker)
    cluster.wait(100)
    assert cluster.preempted() == []


@pytest.mark.parametrize(
    ("running", "expected"),
    [
        ({"big": {"gpu": 2}, "x": {"gpu": 1}, "y": {"gpu": 1}}, ["big"]),
        ({"low": {"gpu": 2, "priority": -1}, "new": {"gpu": 2}}, ["low"]),
        ({"old": {"gpu": 2}, "new": {"gpu": 2}}, ["new"]),
        ({"x": {"gpu": 1}, "y": {"gpu": 1}, "shy": {"gpu": 2, "preemptible": False}}, ["x", "y"]),
        ({"worker": {"gpu": 2}, "driver": {"gpu": 2, "originator": True}}, ["worker"]),
        ({"x": {"gpu": 1}, "shy": {"gpu": 3, "preemptible": False}}, ["shy"]),
    ],
)
def test_the_choice_of_victims(running, expected):
    cluster = shared(4)
    for key, request in running.items():
        cluster.ask("spot", key=key, **request)
    cluster.ask("prod", gpu=2)
    cluster.wait(31)
    assert (sorted(cluster.preempted()), cluster.running("prod")) == (expected, 1)


def test_free_room_counts_in_choosing_the_node():
    cluster = shared(4, 4)
    cluster.ask("spot", 3, node="n0", gpu=1)
    cluster.ask("spot", 4, node="n1", gpu=1)
    cluster.ask("prod", gpu=2)
    cluster.wait(31)
    assert (cluster.preempted(), cluster.where("prod-0")) == (["spot-2"], "n0")


def test_a_guarantee_in_a_resource_that_is_not_fought_over_shields_nothing():
    cluster = shared(spot={"guaranteed": {"gpu": 2, "memory": 100}})
    cluster.node("n", gpu=4, memory=200)
    cluster.ask("spot", 4, gpu=1, memory=1)
    cluster.ask("prod", 4, gpu=1, memory=1)
    cluster.wait(100)
    assert cluster.running("spot", "prod") == (2, 2)


def test_a_sibling_is_evicted_for_headroom_under_the_parent():
    org = queue("org", queue("spot"), queue("prod", guaranteed={"gpu": 2}), max={"gpu": 4})
    cluster = Cluster(config(org, queue("outside")))
    cluster.node("n", gpu=64)
    for name in ("org.spot", "outside", "org.prod"):
        cluster.app(name, f"root.{name}")
        cluster.ask(name, 4, gpu=1)
    cluster.wait(100)
    assert cluster.running("org.spot", "outside", "org.prod") == (2, 4, 2)


def test_the_holder_of_an_exclusive_key_is_the_victim():
    port = constraints(exclusive=[{"key": "port/80"}])
    cluster = shared(4)
    cluster.ask("spot", key="holder", gpu=1, tags=port)
    cluster.ask("spot", 3, gpu=1)
    cluster.ask("prod", gpu=1, tags=port)
    cluster.wait(31)
    assert (cluster.preempted(), cluster.running("prod")) == (["holder"], 1)


@pytest.mark.parametrize(("wanted", "left"), [(1, 3), (2, 0), (4, 0)])
def test_a_gang_loses_its_elastic_members_first_and_otherwise_goes_whole(wanted, left):
    cluster = shared(4)
    cluster.gang("g", 3, "root.spot")
    cluster.ask("g", 4, gpu=1)
    cluster.ask("prod", gpu=wanted)
    cluster.wait(31)
    assert cluster.running("g", "prod") == (left, 1)


def test_room_that_is_already_being_freed_spares_a_second_gang():
    cluster = shared(3, 3)
    for app_id in "gh":
        cluster.gang(app_id, 3, "root.spot")
        cluster.ask(app_id, 3, gpu=1)
    cluster.ask("prod", 3, gpu=1)
    cluster.confirming = False
    cluster.wait(60)
    cluster.confirm()
    assert cluster.running("g", "h", "prod") == (3, 0, 3)


@pytest.mark.parametrize(("protected", "evicted"), [(0, 4), (1, 0)])
def test_a_gang_evicts_only_if_all_of_it_then_fits(protected, evicted):
    cluster = shared(2, 2)
    cluster.ask("spot", protected, gpu=1, priority=1)
    cluster.ask("spot", 4 - protected, gpu=1)
    cluster.gang("g", 2, "root.prod")
    cluster.ask("g", 2, gpu=2)
    cluster.wait(60)
    assert (len(cluster.preempted()), cluster.running("g")) == (evicted, evicted // 2)


@pytest.mark.parametrize(
    ("within", "priority", "evicted"), [("priority", 1, 1), ("priority", 0, 0), (None, 1, 0)]
)
def test_inside_a_queue_that_opts_in_only_a_higher_priority_evicts(within, priority, evicted):
    cluster = shared(2, spot={"properties": within and {"fairhorn.preemption.within": within}})
    cluster.ask("spot", 2, gpu=1)
    cluster.app("rival", "root.spot")
    cluster.ask("rival", gpu=1, priority=priority)
    cluster.wait(60)
    assert len(cluster.preempted()) == cluster.running("rival") == evicted


def test_an_ask_tied_to_a_node_evicts_at_once_whatever_the_settings():
    cluster = shared(2, preemption={"enabled": False})
    cluster.ask("prod", 2, gpu=1)
    cluster.ask("spot", gpu=1, tags=PINNED, may_preempt=False)
    assert (cluster.preempted(), cluster.where("spot-0")) == (["prod-1"], "n0")


def test_an_ask_tied_to_a_node_that_cannot_evict_collects_room_there():
    cluster = shared(2)
    cluster.ask("prod", 2, gpu=1, priority=1)
    cluster.ask("spot", gpu=2, tags=PINNED)
    cluster.release("prod", "prod-0")
    cluster.ask("prod", gpu=1)
    cluster.release("prod", "prod-1")
    assert (cluster.preempted(), list(cluster.placed)) == ([], ["spot-0"])


def quota(gpus, enabled=True):
    org = queue(
        "org",
        queue("x"),
        queue("y"),
        queue("safe", guaranteed={"gpu": 2}),
        max={"gpu": gpus},
        properties={"quota.preemption.delay": "1m"},
    )
    return config(org, preemption={"quotapreemptionenabled": enabled})


@pytest.mark.parametrize(("enabled", "expected"), [(True, (4, 2, 2)), (False, (8, 4, 2))])
def test_a_cut_quota_is_enforced_after_its_delay_in_proportion(enabled, expected):
    cluster = Cluster(quota(14))
    cluster.node("n", gpu=14)
    for name, count in (("x", 7), ("y", 4), ("safe", 2)):
        cluster.app(name, f"root.org.{name}")
        cluster.ask(name, count, gpu=1)
    cluster.ask("x", key="driver", gpu=1, originator=True)
    cluster.reload(quota(8, enabled))
    cluster.wait(59)
    assert cluster.preempted() == []
    cluster.wait(1)
    assert cluster.running("x", "y", "safe") == expected
    assert cluster.where("driver") == "n"


def test_a_gangs_one_large_member_is_not_taken_for_an_elastic_one():
    cluster = shared(5)
    cluster.gang("g", 2, "root.spot")
    cluster.ask("g", key="chief", gpu=2)
    cluster.ask("g", 3, gpu=1)
    cluster.ask("prod", gpu=2)
    cluster.wait(31)
    assert sorted(cluster.preempted()) == ["g-1", "g-2"]


def test_an_ask_tied_to_a_node_does_not_evict_the_gang_that_it_needs():
    cluster = shared(2)
    cluster.gang("g", 2, "root.spot")
    cluster.ask("g", 2, gpu=1)
    cluster.ask("g", gpu=1, tags=PINNED)
    cluster.wait(31)
    assert cluster.preempted() == []


@pytest.mark.parametrize(("spot", "priority"), [({"guaranteed": {"gpu": 3}}, 0), ({}, 5)])
def test_the_largest_victim_is_passed_over_if_it_leads_nowhere_or_is_dearer(spot, priority):
    cluster = shared(7, spot=spot)
    cluster.ask("spot", key="largest", gpu=3, priority=priority)
    cluster.ask("spot", 2, gpu=2)
    cluster.ask("prod", gpu=4, priority=9)
    cluster.wait(31)
    assert sorted(cluster.preempted()) == ["spot-0", "spot-1"]


def test_a_victim_from_before_a_restart_is_waited_for_and_no_second_one_is_taken():
    cluster = shared(2)
    cluster.ask("spot", key="victim", node="n0", gpu=1, tags={"fairhorn/stopping": "true"})
    cluster.ask("spot", node="n0", gpu=1)
    cluster.ask("prod", gpu=1)
    cluster.wait(50)
    cluster.release("spot", "victim")
    assert (cluster.preempted(), cluster.running("spot", "prod")) == ([], (1, 1))
