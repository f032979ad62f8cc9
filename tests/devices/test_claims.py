"""Named devices."""

from fractions import Fraction

import pytest

from fairhorn_scheduler import Rejected
from tests.core.cluster import Cluster, config, queue
from tests.devices.terms import (
    GPU,
    NIC,
    choice,
    claim,
    claims,
    grants_of,
    group,
    holding,
    inventory,
    names_of,
    wanting,
)
from tests.insight.asking import explain, waiting

TWO = group("H100", "g0", "g1", capacity={"memory": 80})


def cluster_of(*groups, queues=(), **capacity):
    cluster = Cluster(config(*queues))
    cluster.node("n", inventory(*groups), **capacity)
    cluster.app("a", f"root.{queues[0]['name']}" if queues else "root.default")
    return cluster


def used(cluster, path="root"):
    (view,) = filter(None, cluster.scheduler.reader.partition("default").queues([path]))
    return view.allocated


def test_a_device_is_given_once_and_again_when_it_is_released():
    cluster = cluster_of(TWO)
    cluster.ask("a", 3, tags=wanting(choice()))
    assert [names_of(each) for each in cluster.placed.values()] == [["g0"], ["g1"]]
    assert [each.message for each in waiting(cluster.scheduler)] == [
        "no suitable node has 1 nvidia.com/gpu free"
    ]
    cluster.release("a", "a-1")
    assert names_of(cluster.placed["a-2"]) == ["g1"]
    assert "with the device g1" in explain(cluster.scheduler, "a-2")[0].summary


def test_counted_and_named_devices_do_not_stand_in_for_each_other():
    cluster = cluster_of(TWO, **{GPU: 1})
    cluster.ask("a", 2, **{GPU: 1})
    cluster.ask("a", 3, tags=wanting(choice()))
    assert sorted(cluster.placed) == ["a-0", "a-2", "a-3"]


def test_the_search_goes_back_over_an_earlier_pick():
    cluster = cluster_of(group("H100", "h"), group("L4", "l"))
    cluster.ask("a", tags=wanting(choice(), choice(1, "H100")))
    assert [each["device"] for each in grants_of(cluster.placed["a-0"])] == ["l", "h"]


def test_a_tie_keeps_a_gpu_and_a_card_under_one_root():
    cluster = cluster_of(
        group("H100", "g0", root="0"),
        group("H100", "g1", root="1"),
        group("CX7", "c", resource=NIC, root="1"),
    )
    cluster.ask(
        "a", tags=wanting(choice(ties=[0]), choice(resource=NIC, ties=[0]), ties=[{"attribute": "root"}])
    )
    assert names_of(cluster.placed["a-0"]) == ["c", "g1"]


def test_a_later_choice_is_taken_when_the_first_is_in_use_or_over_a_limit():
    either = wanting([choice(), choice(resource="mig")])
    cluster = cluster_of(TWO, group("1g", "m0", "m1", resource="mig"), queues=[queue("q", max={GPU: 1})])
    cluster.ask("a", 4, tags=either)
    assert [names_of(each) for each in cluster.placed.values()] == [["g0"], ["m0"], ["m1"]]
    assert [each.reason.name for each in waiting(cluster.scheduler)] == ["QUEUE_LIMIT"]
    cluster.release("a", "a-0")
    assert names_of(cluster.placed["a-3"]) == ["g0"]


def test_all_needs_every_device_and_admin_access_takes_none():
    cluster = cluster_of(TWO)
    cluster.ask("a", tags=wanting(choice()))
    cluster.ask("a", key="all", tags=wanting(choice("all")))
    cluster.ask("a", key="admin", tags=wanting(choice("all", admin=True)))
    assert (cluster.where("all"), names_of(cluster.placed["admin"])) == (None, ["g0", "g1"])
    assert used(cluster) == {GPU: 1}
    cluster.release("a", "a-0")
    assert (cluster.where("all"), used(cluster)) == ("n", {GPU: 2})


def test_a_mark_rules_out_the_choices_that_name_it_until_it_is_gone():
    cluster, every = cluster_of(), choice("all", unless=["failed"])
    cluster.do("update_node", "n", None, inventory(TWO, marks=["failed"]))
    cluster.ask("a", key="all", tags=wanting(every))
    cluster.ask("a", key="or one", tags=wanting([every, choice(unless=["other"])]))
    assert names_of(cluster.placed["or one"]) == ["g0"]
    cluster.release("a", "or one")
    assert cluster.where("all") is None
    cluster.do("update_node", "n", None, inventory(TWO))
    assert cluster.where("all") == "n"


def test_the_devices_decide_what_fits_though_the_charges_are_rounded_up():
    cluster = cluster_of(group("H100", "g", capacity={"memory": 3}))
    cluster.ask("a", 4, tags=wanting(choice(parts={"H100": {"memory": 1}})))
    assert (cluster.running("a"), used(cluster)) == (3, {GPU: Fraction(1002, 1000)})


def test_a_shared_claim_is_held_once_and_its_charge_passes_on():
    cluster = cluster_of(group("H100", "g"), queues=[queue("x", max={GPU: 1}), queue("y")])
    cluster.app("b", "root.y")
    cluster.ask("a", 2, tags=wanting(choice(), shared="team"))
    cluster.ask("b", tags=claims(claim(shared="team")))
    cluster.ask("b", key="other", tags=wanting(choice()))
    assert [names_of(each) for each in cluster.placed.values()] == [["g"]] * 3
    assert (used(cluster, "root.x"), used(cluster, "root.y")) == ({GPU: 1}, {})
    cluster.release("a", "a-0", "a-1")
    assert (used(cluster, "root.x"), used(cluster, "root.y"), cluster.where("other")) == ({}, {GPU: 1}, None)
    cluster.release("b", "b-0")
    assert cluster.where("other") == "n"


def test_preemption_gains_a_shared_device_only_by_evicting_all_its_holders():
    cluster = cluster_of(group("H100", "g"), queues=[queue("x", guaranteed={GPU: 1}), queue("y")])
    cluster.app("b", "root.y")
    cluster.ask("b", 3, tags=wanting(choice(), shared="team"))
    cluster.ask("a", tags=wanting(choice()))
    cluster.wait(31)
    assert (len(cluster.preempted()), cluster.running("a")) == (3, 1)


def test_preemption_takes_the_holder_of_the_kind_that_is_needed():
    cluster = cluster_of(
        group("H100", "h"), group("L4", "l"), queues=[queue("x", guaranteed={GPU: 1}), queue("y")]
    )
    cluster.app("b", "root.y")
    cluster.ask("b", 2, tags=wanting(choice()))
    cluster.ask("a", tags=wanting(choice(1, "H100")))
    cluster.wait(31)
    assert (cluster.preempted(), names_of(cluster.placed["a-0"])) == (["b-0"], ["h"])


def test_whoever_preempted_waits_for_a_device_that_is_freed_later_than_its_work():
    cluster = cluster_of(TWO, queues=[queue("x", guaranteed={GPU: 1}), queue("y")])
    cluster.app("b", "root.y")
    cluster.ask("b", 2, tags=wanting(choice()))
    cluster.ask("a", tags=wanting(choice()))
    cluster.confirming = False
    cluster.wait(31)
    cluster.ask(
        "", key="claim", node="n", tags={"foreign": "x", "fairhorn/stopping": "true", **holding("g1")}
    )
    cluster.confirm()
    cluster.wait(20)
    assert (cluster.preempted(), cluster.running("a")) == (["b-1"], 0)
    cluster.release("", "claim")
    assert names_of(cluster.placed["a-0"]) == ["g1"]


def test_reported_grants_are_kept_replaced_and_given_up():
    cluster = cluster_of(TWO, vcore=1000)
    cluster.ask("a", key="old", node="n", vcore=1, tags=holding("g0", "g1"))
    cluster.ask("a", 2, tags=wanting(choice()))
    cluster.ask("a", key="old", node="n", vcore=2)
    assert cluster.running("a") == 1
    cluster.ask("a", key="old", node="n", vcore=2, tags=holding("g0"))
    assert names_of(cluster.placed["a-0"]) == ["g1"]
    cluster.ask("a", key="old", node="n", vcore=2, tags=holding())
    assert names_of(cluster.placed["a-1"]) == ["g0"]


def test_a_device_that_is_dropped_and_listed_again_is_still_its_holders():
    cluster = cluster_of(group("H100", "g"))
    cluster.ask("a", 2, tags=wanting(choice()))
    cluster.do("update_node", "n", None, inventory())
    assert used(cluster) == {GPU: 1}
    cluster.do("update_node", "n", None, inventory(group("H100", "g")))
    assert cluster.running("a") == 1
    cluster.do("update_node", "n", None, inventory(group("H100", "g", "new")))
    assert names_of(cluster.placed["a-1"]) == ["new"]


def test_a_reservation_holds_named_devices_against_a_stream():
    cluster = cluster_of(TWO)
    half = wanting(choice(parts={"H100": {"memory": 40}}))
    cluster.ask("a", 4, tags=half)
    cluster.app("large")
    cluster.ask("large", tags=wanting(choice(2)))
    cluster.app("more")
    cluster.ask("more", 20, tags=half)
    for _ in range(4):
        cluster.wait(5)
        cluster.release("a", count=1)
    assert cluster.running("more", "large") == (0, 1)


def test_nine_of_eight_like_devices_is_refused_for_good():
    cluster = cluster_of(group("H100", *"abcdefgh"))
    cluster.ask("a", tags=wanting(*[choice()] * 9))
    assert "emptying it would not do" in explain(cluster.scheduler, "a")[0].summary


def test_explain_says_when_the_search_was_cut_short():
    groups = [group(f"kind{n}", f"g{n}") for n in range(12)]
    cluster = cluster_of(*groups)
    cluster.ask("a", tags=wanting(*[choice()] * 13))
    assert "cut short" in explain(cluster.scheduler, "a")[0].summary


def test_bad_devices_are_rejected_by_name():
    cluster = cluster_of(TWO)
    with pytest.raises(Rejected, match="attribute fairhorn/inventory: it has two devices named 'g0'"):
        cluster.node("m", inventory(TWO, TWO))
    with pytest.raises(Rejected, match="tag fairhorn/claims"):
        cluster.ask("a", tags=wanting(choice(0)))
    with pytest.raises(Rejected, match="no resources"):
        cluster.ask("a", tags=holding("g0"))


def test_two_half_free_named_gpus_are_not_one_and_explain_says_so():
    def part_of(memory):
        return wanting(choice(parts={"k": {"memory": memory}}))

    cluster = Cluster(config(root={"properties": {"fairhorn.reservation.patience": "off"}}))
    cluster.node("n", inventory(group("k", "g0", "g1", capacity={"memory": 80})))
    for app, count, tags in (
        ("parts", 2, part_of(48)),
        ("half", 1, part_of(40)),
        ("whole", 1, wanting(choice())),
    ):
        cluster.app(app)
        cluster.ask(app, count, tags=tags)
    why = "parts of different devices do not add up"
    half, whole = (explain(cluster.scheduler, app)[0] for app in ("half", "whole"))
    for answer in (half, whole):
        assert f"0.8 {GPU} is free on 2 devices that other work has a part of, and {why}" in answer.summary
    assert half.resources == half.causes[0].shortfall == {GPU: 0.5}
    assert [why in each.message for each in waiting(cluster.scheduler)] == [True, False]


def test_a_gang_is_packed_where_giving_each_member_the_first_devices_would_not_do():
    cluster = Cluster(config())
    cluster.node("n", inventory(group("k", "g0", "g1"), group("k", "g2", capacity={"memory": 2})))
    cluster.gang("pair", 2)
    cluster.ask("pair", 2, tags=wanting(choice(2, parts={"k": {"memory": 1}})))
    assert sorted(map(names_of, cluster.placed.values())) == [["g0", "g2"], ["g1", "g2"]]


@pytest.mark.parametrize(("parts", "kept", "outcome"), [(40, 4, (1, 160)), (10, 5, (0, 0))])
def test_a_node_with_many_parts_is_cleared_or_refused_in_few_steps(parts, kept, outcome):
    cluster = Cluster(config(queue("a", guaranteed={GPU: 4}), queue("b", guaranteed={GPU: kept})))
    cluster.node("n", inventory(group("k", *"01234567", capacity={"m": parts})))
    for name, count, wanted in (("b", 8 * parts, choice(parts={"k": {"m": 1}})), ("a", 1, choice(4))):
        cluster.app(name, f"root.{name}")
        cluster.ask(name, count, tags=wanting(wanted))
    cluster.wait(29)
    before = cluster.state.meter.steps
    cluster.wait(2)
    assert (cluster.running("a"), len(cluster.preempted())) == outcome
    assert cluster.state.meter.steps - before < 80_000
