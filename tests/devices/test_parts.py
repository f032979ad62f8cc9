"""Parts of counted devices."""

import json
import operator
from fractions import Fraction
from itertools import product

import pytest

from fairhorn_contract.devices import in_thousandths
from fairhorn_scheduler import ApplicationSpec, AskSpec, Rejected
from tests.core.cluster import Cluster, config, queue
from tests.devices.terms import GPU, names_of, part
from tests.insight.asking import dry_run, explain, waiting

NO_RESERVATIONS = {"properties": {"fairhorn.reservation.patience": "off"}}


def cluster_of(*queues, gpus=2, **options):
    cluster = Cluster(config(*queues, **options))
    cluster.node("n", **{GPU: gpus})
    return cluster


def test_a_part_goes_to_the_fullest_device_that_fits_it():
    cluster = cluster_of(gpus=3)
    cluster.app("a")
    for fraction in (0.5, 0.7, 0.3, 0.4, 0.2):
        cluster.ask("a", **part(fraction))
    assert [names_of(each) for each in cluster.placed.values()] == [["0"], ["1"], ["1"], ["0"], ["2"]]
    assert cluster.placed["a-0"].devices.charge == {GPU: Fraction(1, 2)}


def test_two_half_free_gpus_are_not_one_and_explain_says_so():
    cluster = cluster_of(root=NO_RESERVATIONS)
    for app in ("halves", "whole", "most"):
        cluster.app(app)
    cluster.ask("halves", 4, **part(0.5))
    cluster.release("halves", "halves-0", "halves-2")
    cluster.ask("whole", **{GPU: 1})
    cluster.ask("most", **part(0.75))
    assert cluster.running("whole", "most") == (0, 0)
    assert explain(cluster.scheduler, "whole")[0].causes[0].message == (
        "the only node, n, is short of 1 nvidia.com/gpu; 1 nvidia.com/gpu is free on 2 devices that other "
        "work has a part of, and parts of different devices do not add up"
    )
    assert explain(cluster.scheduler, "most")[0].causes[0].message == (
        "the only node, n, does not have 0.75 of one nvidia.com/gpu free: the most on one device is "
        "0.5 nvidia.com/gpu; 1 nvidia.com/gpu is free in all, but parts of different devices do not add up"
    )
    assert [each.message for each in waiting(cluster.scheduler)] == [
        "no suitable node has enough free nvidia.com/gpu, as parts of different devices do not add up",
        "no suitable node has 0.75 of one nvidia.com/gpu free",
    ]
    cluster.release("halves", "halves-1")
    assert cluster.running("whole", "most") == (1, 0)


def test_parts_add_up_exactly_under_a_maximum():
    cluster = cluster_of(queue("default", max={GPU: 1}), gpus=8)
    cluster.app("a")
    cluster.ask("a", 12, **part(0.1))
    assert cluster.running("a") == 10
    assert (
        "is at 1 of 1 nvidia.com/gpu and this needs 0.1 nvidia.com/gpu"
        in explain(cluster.scheduler, "a")[0].summary
    )


def test_a_replay_restores_each_part_to_its_device():
    cluster = cluster_of()
    cluster.app("a")
    for device in "10":
        cluster.ask("a", node="n", **part(0.25, **{"fairhorn/devices": json.dumps({GPU: [device]})}))
    assert [names_of(each) for each in cluster.placed.values()] == [["1"], ["0"]]
    cluster.ask("a", **{GPU: 1})
    assert cluster.running("a") == 2


def test_a_stream_of_notebooks_does_not_starve_a_gang_of_whole_gpus():
    cluster = cluster_of()
    cluster.app("notebooks")
    cluster.ask("notebooks", 8, **part(0.25))
    cluster.gang("train", 2)
    cluster.ask("train", 2, **{GPU: 1})
    cluster.app("more")
    cluster.ask("more", 20, **part(0.25))
    cluster.wait(5)
    for _ in range(8):
        cluster.release("notebooks", count=1)
        cluster.wait(5)
    assert cluster.running("more", "train") == (0, 2)


def test_the_estimate_of_a_whole_gpu_is_when_the_last_part_of_one_ends_and_short_parts_backfill():
    cluster = cluster_of()
    cluster.app("parts")
    for runtime in (100, 900, 200, 600):
        cluster.ask("parts", runtime=runtime, **part(0.5))
    cluster.app("whole")
    cluster.ask("whole", **{GPU: 1})
    start = cluster.now
    cluster.wait(101)
    assert explain(cluster.scheduler, "whole")[0].estimated_start == start + 600
    cluster.ask("parts", key="long", runtime=1000, **part(0.5))
    cluster.ask("parts", key="short", runtime=60, **part(0.5))
    assert (cluster.where("long"), cluster.where("short")) == (None, "n")
    cluster.wait(500)
    assert cluster.running("whole") == 1


def test_preemption_for_a_whole_gpu_empties_one_device_and_touches_no_other():
    cluster = cluster_of(queue("a", guaranteed={GPU: 1}), queue("b"))
    cluster.app("b", "root.b")
    for fraction in (0.5, 0.5, 0.3, 0.3, 0.3):
        cluster.ask("b", **part(fraction))
    cluster.app("a", "root.a")
    cluster.ask("a", **{GPU: 1})
    cluster.wait(31)
    assert (sorted(cluster.preempted()), cluster.running("a")) == (["b-0", "b-1"], 1)


def test_nobody_is_evicted_if_each_device_keeps_a_part():
    cluster = cluster_of(queue("a", guaranteed={GPU: 1}), queue("b"))
    cluster.app("b", "root.b")
    for _ in range(2):
        cluster.ask("b", **part(0.9))
        cluster.ask("b", **part(0.1, **{"fairhorn/evict": "never"}))
    cluster.app("a", "root.a")
    cluster.ask("a", **{GPU: 1})
    cluster.wait(31)
    assert cluster.preempted() == []


def test_a_real_ask_takes_its_placeholders_part():
    cluster = cluster_of(gpus=1)
    cluster.app("g", placeholder_total={GPU: 2})
    cluster.ask("g", 2, task_group="t", placeholder=True, **part(0.5))
    cluster.ask("g", 2, task_group="t", **part(0.5))
    assert (cluster.running("g"), cluster.placeholders("g")) == (2, 0)


def test_a_gang_of_unlike_parts_is_packed_where_the_fullest_device_would_not_do():
    cluster = cluster_of()
    cluster.gang("g", 6)
    for fraction in (0.5, 0.4, 0.3, 0.3, 0.3, 0.2):
        cluster.ask("g", **part(fraction))
    assert cluster.running("g") == 6


def test_a_dry_run_counts_parts():
    cluster = cluster_of()
    app, spec = ApplicationSpec("x", "root.default", "u"), AskSpec({GPU: 1}, tags=part(0.4)["tags"])
    outcomes = [dry_run(cluster.scheduler, "default", app, [(spec, count)]).outcome.name for count in (4, 5)]
    assert outcomes == ["STARTS", "WAITS"]


@pytest.mark.parametrize(
    ("count", "text", "cause"),
    [
        (2, f"{GPU}=0.5", "needs an ask for 1"),
        (1, "amd.com/gpu=0.5", "not for 0"),
        (1, f"{GPU}=1.5", "at most 1"),
    ],
)
def test_a_bad_fraction_is_rejected_with_its_cause(count, text, cause):
    cluster = cluster_of()
    cluster.app("a")
    with pytest.raises(Rejected, match=f"tag fairhorn/fraction.*{cause}"):
        cluster.ask("a", tags={"fairhorn/fraction": text}, **{GPU: count})


@pytest.mark.parametrize(
    "operation", [operator.add, operator.sub, operator.mul, operator.truediv, operator.lt]
)
def test_charges_count_like_fractions(operation):
    pairs = [(in_thousandths(count), Fraction(count, 1000)) for count in (1, 250, 750, -334, 10**20 + 1)]
    pairs += [(each, each) for each in (3, 0.1, Fraction(1, 3))]
    for (left, plain_left), (right, plain_right) in product(pairs, repeat=2):
        assert operation(left, right) == operation(plain_left, plain_right)
