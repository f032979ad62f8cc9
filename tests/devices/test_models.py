"""Maxima, guarantees and limits by model."""

import random

from tests.core.cluster import Cluster, config, constraints, having, queue
from tests.devices.terms import GPU, choice, group, inventory, model, part, wanting
from tests.devices.world import DeviceWorld
from tests.insight.asking import explain, waiting
from tests.planner.jobs import stream
from tests.planner.world import HOUR, MINUTE

H100 = f"{GPU}@H100"
ONLY_H100 = constraints(nodes=[having(f"{GPU}.product", "H100")])


def cluster_of(*queues, **options):
    cluster = Cluster(config(*queues, **options))
    for name in ("H100", "T4"):
        cluster.node(name, model(name), **{GPU: 4})
    for each in queues:
        cluster.app(each["name"], f"root.{each['name']}")
    return cluster


def test_a_full_model_rules_out_its_nodes_for_that_queue_alone():
    cluster = cluster_of(queue("a", max={H100: 1}), queue("b"))
    cluster.ask("a", 7, **{GPU: 1})
    assert cluster.per_node() == {"H100": 1, "T4": 4}
    assert [each.reason.name for each in waiting(cluster.scheduler)] == ["QUEUE_LIMIT"]
    assert "queue root.a is at 1 of 1 nvidia.com/gpu@H100" in explain(cluster.scheduler, "a")[0].summary
    cluster.ask("b", 3, **{GPU: 1})
    assert cluster.running("b") == 3
    cluster.release("a", "a-0")
    assert cluster.per_node() == {"H100": 4, "T4": 4}


def test_a_users_limit_on_a_model_counts_parts_and_named_devices():
    cluster = Cluster(config(queue("a", limits=[{"users": ["*"], "maxresources": {H100: 2}}])))
    cluster.node("n", model("H100") | inventory(group("H100", "g0", "g1")), **{GPU: 4})
    cluster.app("a", "root.a")
    cluster.ask("a", 2, **part(0.5))
    cluster.ask("a", 2, tags=wanting(choice()))
    assert cluster.running("a") == 3
    assert [each.reason.name for each in waiting(cluster.scheduler)] == ["USER_LIMIT"]


def test_a_gang_takes_no_more_of_a_model_than_is_left():
    cluster = cluster_of(queue("a", max={H100: 2}))
    for app, size in (("seven", 7), ("six", 6)):
        cluster.gang(app, size, "root.a")
        cluster.ask(app, size, **{GPU: 1})
    assert (cluster.running("seven", "six"), cluster.per_node()) == ((0, 6), {"H100": 2, "T4": 4})


def test_work_that_waits_for_a_models_headroom_is_not_starved_and_holds_no_node():
    cluster = cluster_of(queue("a", max={H100: 2}))
    cluster.ask("a", 20, tags=ONLY_H100, **{GPU: 1})
    cluster.app("large", "root.a")
    cluster.ask("large", priority=1, tags=ONLY_H100, **{GPU: 2})
    cluster.wait(5)
    assert not any(node.reserved_for for node in cluster.scheduler.reader.partition("default").nodes())
    for _ in range(2):
        cluster.release("a", count=1)
        cluster.wait(5)
    assert cluster.running("large") == 1


def test_a_guarantee_of_h100s_is_won_back_on_h100s_and_no_further():
    cluster = cluster_of(queue("a", guaranteed={H100: 3}), queue("b", guaranteed={GPU: 8}))
    cluster.ask("b", 8, **{GPU: 1})
    cluster.ask("a", 5, **{GPU: 1})
    cluster.wait(300)
    assert [cluster.where(f"a-{n}") for n in range(5)] == ["H100"] * 3 + [None] * 2
    cluster.ask("b", 3, **{GPU: 1})
    cluster.wait(300)
    assert len(cluster.preempted()) == 3


def test_a_victim_keeps_its_own_guarantee_of_the_model():
    cluster = cluster_of(queue("a", guaranteed={H100: 4}), queue("b", guaranteed={H100: 3}))
    cluster.ask("b", 4, tags=ONLY_H100, **{GPU: 1})
    cluster.ask("a", 4, tags=ONLY_H100, **{GPU: 1})
    cluster.wait(300)
    assert cluster.running("a", "b") == (1, 3)


def test_the_attribute_that_names_the_model_can_be_set_and_reloaded():
    cluster = Cluster(config(queue("a", max={f"{GPU}@a100": 2})))
    cluster.node("n", {"accelerator": "a100"}, **{GPU: 4})
    cluster.app("a", "root.a")
    cluster.ask("a", **{GPU: 1})
    cluster.reload(config(queue("a", max={f"{GPU}@a100": 2}), modelattributes={GPU: "accelerator"}))
    cluster.ask("a", 3, **{GPU: 1})
    assert cluster.running("a") == 2


def test_a_zero_for_a_model_binds_by_itself():
    limits = [{"users": ["*"], "maxresources": {H100: 0}}]
    for barred in (queue("a", max={H100: 0}), queue("a", limits=limits)):
        cluster = cluster_of(barred)
        cluster.ask("a", 8, **{GPU: 1})
        assert cluster.per_node() == {"T4": 4}


def test_an_older_stream_of_parts_does_not_starve_work_at_a_maximum_of_a_model():
    world = DeviceWorld(queue("org", queue("a"), max={"gpu@A": 2}))
    world.equip("n", {"gpu.product": "A"}, gpu=4)
    rng = random.Random(1)
    stream(world, "notebooks", "org.a", lambda: rng.uniform(3, 14) * MINUTE, **part(0.2, "gpu"))
    world.run(15 * MINUTE)
    (whole,) = world.ask(world.app("train", "org.a"), gpu=1)
    assert world.run(HOUR, lambda: whole.node)
