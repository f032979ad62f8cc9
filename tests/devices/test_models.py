"""Maxima, guarantees and limits by model."""

import random

import pytest

from tests.core.cluster import Cluster, config, constraints, having, queue
from tests.devices.terms import GPU, choice, group, inventory, model, part, wanting
from tests.devices.world import DeviceWorld
from tests.insight.asking import explain, waiting
from tests.planner.jobs import stream
from tests.planner.world import HOUR, MINUTE

H100, T4 = f"{GPU}@H100", f"{GPU}@T4"
ONLY_T4 = constraints(nodes=[having(f"{GPU}.product", "T4")])
ONLY_H100 = constraints(nodes=[having(f"{GPU}.product", "H100")])


def cluster_of(*queues, **options):
    cluster = Cluster(config(*queues, **options))
    for name in ("H100", "T4"):
        cluster.node(name, model(name), memory=16, **{GPU: 4})
    for each in [each for each in queues if "queues" not in each]:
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


def test_a_guarantee_of_a_model_is_kept_when_the_fight_is_over_a_maximum_of_all_gpus():
    leaves = queue("a", guaranteed={H100: 2}), queue("b", guaranteed={GPU: 2}), queue("c")
    cluster = cluster_of(queue("org", *leaves, max={GPU: 4}))
    for name, only in (("c", ONLY_T4), ("a", ONLY_H100), ("b", ONLY_T4)):
        cluster.app(name, f"root.org.{name}")
        cluster.ask(name, 2, tags=only, **{GPU: 1})
        cluster.wait(60)
    assert cluster.running("a", "b", "c") == (2, 2, 0)


def test_a_guarantee_of_all_gpus_is_kept_when_the_fight_is_over_a_maximum_of_a_model():
    leaves = queue("a", guaranteed={GPU: 2, "memory": 1}), queue("b", guaranteed={GPU: 2})
    cluster = cluster_of(queue("org", *leaves, max={H100: 2}))
    for name in "ab":
        cluster.app(name, f"root.org.{name}")
        cluster.ask(name, 2, tags=ONLY_H100, memory=2, **{GPU: 1})
        cluster.wait(60)
    assert cluster.running("a", "b") == (2, 0)


def test_a_lowered_maximum_of_all_gpus_spares_a_guarantee_of_a_model():
    def org(**fields):
        leaves = queue("a", guaranteed={H100: 2}), queue("b")
        return queue("org", *leaves, properties={"quota.preemption.delay": "10s"}, **fields)

    enabled = {"preemption": {"quotapreemptionenabled": True}}
    cluster = cluster_of(org(), **enabled)
    for name, count, only in (("b", 4, ONLY_T4), ("a", 2, ONLY_H100)):
        cluster.app(name, f"root.org.{name}")
        cluster.ask(name, count, tags=only, **{GPU: 1})
    cluster.reload(config(org(max={GPU: 4}), **enabled))
    cluster.wait(100)
    assert cluster.running("a", "b") == (2, 2)


def test_a_model_is_won_back_by_a_queue_that_has_used_its_total_on_another():
    cluster = cluster_of(queue("a", guaranteed={GPU: 4, H100: 2}), queue("b"))
    cluster.ask("b", 4, tags=ONLY_H100, **{GPU: 1})
    cluster.ask("a", 7, **{GPU: 1})
    cluster.wait(300)
    assert cluster.running("a", "b") == (6, 2)


@pytest.mark.parametrize(
    ("ours", "theirs", "running"),
    [
        ({H100: 2, T4: 2}, {GPU: 8}, (4, 4)),
        ({H100: 2}, None, (4, 4)),
        ({H100: 2}, {GPU: 8}, (0, 8)),
        ({H100: 2, T4: 1}, None, (0, 8)),
    ],
)
def test_a_gang_whose_members_select_two_models_wins_back_what_it_is_owed(ours, theirs, running):
    cluster = cluster_of(queue("a", guaranteed=ours), queue("b", guaranteed=theirs))
    cluster.ask("b", 8, **{GPU: 1})
    cluster.gang("serve", 4, "root.a")
    for only in (ONLY_H100, ONLY_T4):
        cluster.ask("serve", 2, tags=only, **{GPU: 1})
    cluster.wait(300)
    assert cluster.running("serve", "b") == running


@pytest.mark.parametrize("others", ["T4", "H100"])
def test_a_model_is_won_back_among_many_kinds_of_device(others):
    cluster = Cluster(config(queue("a", guaranteed={H100: 1}), queue("b")))
    for number, name in enumerate([others] * 70 + ["H100"]):
        cluster.node(f"n{number}", model(name) | inventory(group(f"kind{number}", "g")))
    for name, count, wanted in (("b", 71, choice()), ("a", 1, choice(1, "kind70"))):
        cluster.app(name, f"root.{name}")
        cluster.ask(name, count, tags=wanting(wanted))
    cluster.wait(60)
    assert cluster.where("a-0") == "n70"


def test_a_node_that_has_lost_its_gpus_does_not_stand_for_its_model():
    cluster = cluster_of(queue("a", guaranteed={H100: 1}), queue("b"))
    cluster.node("broken", model("H100"), memory=16, disk=1)
    cluster.ask("b", 8, **{GPU: 1})
    cluster.ask("a", **part(0.5))
    cluster.wait(60)
    assert cluster.where("a-0") == "H100"


def test_explain_names_a_guarantee_of_a_model_that_is_used_up():
    cluster = cluster_of(queue("a", guaranteed={H100: 1}), queue("b"))
    cluster.ask("b", 8, **{GPU: 1})
    cluster.ask("a", 2, **{GPU: 1})
    cluster.wait(60)
    remedy = explain(cluster.scheduler, "a")[0].causes[0].remedy
    assert remedy.endswith(f"the guarantee of queue root.a, which is at 1 of 1 {H100}")


@pytest.mark.parametrize(("tags", "remedy"), [({}, "wait for devices of another"), (ONLY_H100, "raise its")])
def test_explain_does_not_blame_a_barred_model_alone_while_another_would_do(tags, remedy):
    cluster = cluster_of(queue("a", max={H100: 0}), queue("b"))
    cluster.ask("b", 4, tags=ONLY_T4, **{GPU: 1})
    cluster.ask("a", tags=tags, **{GPU: 1})
    (cause,) = explain(cluster.scheduler, "a")[0].causes
    assert cause.message.startswith(f"on the nodes that have room, this needs 1 {H100}")
    assert cause.remedy.startswith(remedy)
    assert next(waiting(cluster.scheduler)).message.startswith("on the nodes that have room")


def test_work_within_a_guarantee_of_its_model_is_not_taken_for_memory_and_won_back_for_ever():
    cluster = cluster_of(queue("a", guaranteed={GPU: 1, H100: 1}), queue("b", guaranteed={H100: 1}))
    cluster.ask("a", tags=ONLY_T4, **{GPU: 1})
    for name in "ab":
        cluster.ask(name, tags=ONLY_H100, memory=10, **{GPU: 1})
    cluster.wait(300)
    assert cluster.preempted() == []
