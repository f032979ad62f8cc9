"""Which domain work takes, and what a required level binds. The world refuses a member outside its domain."""

import json
import random
from collections import Counter

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Rejected
from fairhorn_scheduler.plan import search
from tests.core.cluster import having, queue
from tests.insight.asking import dry_run, explain, waiting
from tests.planner.jobs import stream
from tests.planner.oracle import LEVELS, Part, Rules
from tests.planner.world import HOUR, MINUTE, OPEN_ENDED, World

ONE_RACK = Rules(parts=(Part(required="rack"),))


def racks(*queues, **sizes):
    """Nodes of 8 GPUs. The rack `a1` is in the zone `a`, and its nodes are `a1-0`, `a1-1` and so on."""
    world = World(*queues or [queue("default")])
    for rack, size in sizes.items():
        add_rack(world, rack, size)
    return world


def add_rack(world, rack, size):
    for number in range(size):
        world.node(f"{rack}-{number}", rack[1:], rack[0], gpu=8)


def topology(**levels):
    return {"fairhorn/topology": json.dumps({"levels": LEVELS, **levels})}


def sliced(world, app, name, members, size, **fields):
    part = {"levels": LEVELS, "required": "rack", "name": name, "size": size}
    return world.ask(app, members, gpu=8, tags={"fairhorn/parts": json.dumps([part])}, **fields)


def by_rack(works):
    return Counter(work.node.partition("-")[0] for work in works if work.node)


def occupy(world, *node_ids, app="other", leaf="default", **fields):
    if app not in world.apps:
        world.app(app, leaf)
    return [work for node_id in node_ids for work in world.ask(app, on=node_id, gpu=8, **fields)]


def reserved(world):
    return Counter(node.id.partition("-")[0] for node in world.reader.nodes() if node.reserved_for)


def message(world, app):
    return explain(world.scheduler, app)[0].causes[0].message


@pytest.mark.parametrize(
    ("levels", "members", "expected"),
    [
        ({"required": "rack"}, 2, {"a3": 2}),
        ({"required": "rack"}, 4, {"b1": 4}),
        ({"required": "rack"}, 5, {}),
        ({"required": "zone"}, 3, {"b1": 3}),
        ({"required": "zone", "preferred": "rack"}, 3, {"a1": 3}),
        ({"required": "zone"}, 10, {}),
        ({"preferred": "rack"}, 5, {"b1": 4, "b2": 1}),
        ({"preferred": "rack"}, 7, {"a1": 3, "a2": 3, "a4": 1}),
        ({"preferred": "rack"}, 11, {"a1": 3, "a2": 3, "a3": 2, "a4": 1, "b1": 2}),
    ],
)
def test_a_gang_takes_the_tightest_domain_or_else_the_fewest(levels, members, expected):
    world = racks(a1=3, a2=3, a3=2, a4=1, b1=4, b2=1)
    works = world.ask(world.app("g", gang=members, tags=topology(**levels)), members, gpu=8)
    world.run(1)
    assert by_rack(works) == expected


def test_fewer_racks_go_before_a_tighter_zone():
    world = racks(a1=1, a2=1, a3=1, a4=1, b1=3, b2=2)
    works = world.ask(world.app("g", gang=4, tags=topology(preferred="rack")), 4, gpu=8)
    world.run()
    assert by_rack(works) == {"b1": 3, "b2": 1}


def test_nodes_in_no_rack_are_the_last_resort_of_a_preference():
    world = racks(a=4, a1=1, a2=1)
    works = world.ask(world.app("g", gang=3, tags=topology(preferred="rack")), 3, gpu=8)
    world.run()
    assert by_rack(works) == {"a1": 1, "a2": 1, "a": 1}


def test_a_gang_starts_even_if_the_search_for_its_preferred_racks_gives_up(monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 500)
    world = racks(**{f"a{n}": 2 for n in range(100)})
    works = world.ask(world.app("g", gang=2, tags=topology(preferred="rack")), 2, gpu=8)
    world.run()
    assert by_rack(works).total() == 2


def test_soft_taints_and_preferences_choose_among_the_racks_that_hold_it():
    world = racks(a1=2, a2=3, a3=4)
    soft = {"fairhorn/soft-taints": json.dumps([{"key": "going"}])}
    world.do("update_node", "a1-0", None, world.nodes["a1-0"].attributes | soft)
    wish = {"version": 1, "nodes": [{"weight": 1, "match": having("host", "a3-3")}]}
    liking = {"fairhorn/preferences": json.dumps(wish)}
    picky = world.ask(world.app("picky", gang=2), 2, gpu=8, rules=ONE_RACK, tags=liking)
    world.run()
    assert "a3-3" in {work.node for work in picky}
    world.finish("picky")
    plain = world.ask(world.app("plain", gang=2), 2, gpu=8, rules=ONE_RACK)
    world.run()
    assert by_rack(plain) == {"a2": 2}


def test_slices_take_a_rack_each_in_one_zone():
    world = racks(a1=3, a2=1, a3=1, b1=2, b2=3, c1=2)
    world.app("g", gang=4, tags=topology(required="zone"))
    first, second = (sliced(world, "g", name, 2, 2) for name in "01")
    world.run()
    assert [by_rack(first), by_rack(second)] == [{"b1": 2}, {"b2": 2}]


@pytest.mark.parametrize("placeholders", [False, True])
def test_ranks_follow_the_order_of_racks_and_nodes(placeholders):
    world, rng = racks(a10=2, a9=11), random.Random(1)
    world.app(
        "g", gang=13, placeholders={"gpu": 104} if placeholders else None, tags=topology(required="zone")
    )
    for fields in [{"placeholder": True}, {}] if placeholders else [{}]:
        works = {
            rank: world.ask("g", gpu=8, task_group="t", tags={"fairhorn/rank": str(rank)}, **fields)[0]
            for rank in rng.sample(range(13), 13)
        }
        world.run(1)
    assert [works[rank].node for rank in range(13)] == [*(f"a9-{n}" for n in range(11)), "a10-0", "a10-1"]


def test_an_elastic_gang_takes_a_rack_for_all_that_wait_and_later_members_stay_in_it():
    world = racks(a1=2, a2=4, a3=8)
    works = world.ask(world.app("g", gang=2, tags=topology(required="rack")), 3, gpu=8)
    world.run()
    world.restart(random.Random(1))
    works += world.ask("g", 2, gpu=8)
    world.run(MINUTE)
    assert by_rack(works) == {"a2": 4}
    assert message(world, "g").startswith("it needs 1 node in rack 2, beside its other members, and they")

    world.end(*works[:4])
    works += world.ask("g", gpu=8)
    world.run()
    assert by_rack(works[4:]) == {"a1": 2}, "with no member left, it may go to any rack"


def test_later_members_stay_near_a_preferred_rack_and_do_not_wait_for_it():
    world = racks(a1=1, b1=3, b2=2)
    works = world.ask(world.app("g", gang=2, tags=topology(preferred="rack")), 2, gpu=8)
    for expected in [{"b2": 2}, {"b2": 2, "b1": 1}, {"b2": 2, "b1": 2}, {"b2": 2, "b1": 3}]:
        world.run()
        assert by_rack(works) == expected
        works += world.ask("g", gpu=8)
    world.run()
    assert works[-1].node == "a1-0"


def test_work_that_is_no_gang_starts_in_the_roomiest_rack():
    world = racks(a1=1, a2=3)
    works = world.ask(world.app("spark", tags=topology(required="rack")), gpu=8)
    world.run()
    works += world.ask("spark", 3, gpu=8)
    world.run()
    assert by_rack(works) == {"a2": 3}


def test_a_lost_members_room_is_kept_in_its_rack():
    world = racks(a1=3, a2=1)
    (other,) = occupy(world, "a1-2")
    works = world.ask(world.app("g", gang=2), 2, gpu=8, rules=ONE_RACK)
    world.run()
    world.lose(works[0].node)
    world.run(5)
    assert reserved(world) == {"a1": 1}
    replacement = world.ask_again(works[0])
    world.run(5)
    assert not replacement.node
    world.end(other)
    world.run()
    assert replacement.node == "a1-2"


@pytest.mark.parametrize("delay", [0, HOUR])
def test_slices_that_were_lost_whole_each_find_a_rack_that_can_hold_them(delay):
    world = racks(a1=3, a2=3, a3=3)
    world.app("g", gang=9)
    lost = [work for name in "012" for work in sliced(world, "g", name, 3, 3)][:6]
    world.run()
    for rack, size in {"b1": 2, "b2": 5, "b3": 3}.items():
        add_rack(world, rack, size)
    occupy(world, "b3-0", "b3-1", lasts=2 * HOUR)
    for work in lost:
        world.lose(work.node)
    world.run(delay)
    for work in [lost[at] for at in (0, 3, 1, 4, 2, 5)]:
        world.ask_again(work)
        world.run(1)
    assert world.run(3 * HOUR, lambda: world.running("g") == 9)


def test_a_relabelled_node_moves_the_gangs_domain_with_it():
    world = racks(a1=1, a2=1)
    world.app("g", tags=topology(required="rack"))
    occupy(world, "a1-0", app="g")
    (second,) = world.ask("g", gpu=8)
    world.run(1)
    assert not second.node
    world.do("update_node", "a1-0", None, world.nodes["a2-0"].attributes)
    world.run(1)
    assert second.node == "a2-0"


def test_members_on_nodes_that_lost_their_rack_still_bind_the_next():
    world = racks(a1=3, a2=1)
    works = world.ask(world.app("g", gang=2), 2, gpu=8, rules=ONE_RACK)
    world.run()
    for node_id in ("a1-0", "a1-1", "a1-2"):
        world.do("update_node", node_id, None, {"zone": "a"})
    later = world.ask_again(works[0])
    world.run(MINUTE)
    assert message(world, "g").endswith("its other members run on nodes without the attribute rack")
    for node_id, node in world.nodes.items():
        world.do("update_node", node_id, None, node.attributes)
    world.run()
    assert later.node == "a1-2"


def test_a_running_member_that_is_sent_again_with_a_part_binds_the_next():
    world = racks(a1=1, a2=3)
    (first,) = occupy(world, "a1-0", app="g")
    world.resend(first, tags=ONE_RACK.tags())
    (second,) = world.ask("g", gpu=8, rules=ONE_RACK)
    world.run(MINUTE)
    assert not second.node
    world.end(first)
    world.run()
    assert by_rack([second]) == {"a2": 1}


@pytest.mark.parametrize("runtime", [0, 5 * HOUR])
def test_a_replacement_whose_gang_fills_the_rack_is_promised_nothing(runtime):
    world = racks(a1=3, a2=4)
    works = world.ask(world.app("g", gang=3), 3, gpu=8, rules=ONE_RACK, runtime=runtime)
    world.run()
    world.lose(works[0].node)
    world.ask_again(works[0])
    for seconds in (5, HOUR):
        world.run(seconds)
        assert message(world, "g").endswith("they take all the room there that it could use")
        assert "stop the other members" in world.explanation("g")


def test_a_rack_that_only_looks_cheap_to_clear_is_passed_over():
    world = racks(queue("default"), queue("owed", guaranteed={"gpu": 800}), a1=6, a2=6, a3=6)
    for node_id in world.nodes:
        if node_id.startswith("a1"):
            world.foreign(node_id, gpu=5)  # so it takes one member, where an empty one takes four
        else:
            size = 4 if node_id.startswith("a2") else 2
            world.ask(world.app(node_id), 8 // size, on=node_id, gpu=size)
    works = world.ask(world.app("g", "owed", gang=12), 12, gpu=2, rules=ONE_RACK)
    world.run(MINUTE)
    assert (by_rack(works), len(world.evictions)) == ({"a2": 12}, 6)


def test_a_gang_reserves_the_rack_that_is_free_soonest_and_short_work_backfills_it():
    world = racks(a1=4, a2=4, a3=3)
    occupy(world, "a1-0", runtime=2 * HOUR)
    occupy(world, "a2-0", "a2-1", runtime=40 * MINUTE, lasts=40 * MINUTE - 1)
    occupy(world, "a3-0", "a3-1", "a3-2", runtime=2 * HOUR)
    began, works = world.now, world.ask(world.app("g", gang=4), 4, gpu=8, rules=ONE_RACK)
    world.run(MINUTE)
    assert reserved(world) == {"a2": 4}
    assert message(world, "g") == (
        "it needs 4 nodes in one rack; the best, 2, has 2 free and will have 4 in 39m0s; "
        "that room is reserved for it"
    )
    assert explain(world.scheduler, "g")[0].estimated_start == began + 40 * MINUTE
    (steady,) = waiting(world.scheduler, ["g"])
    assert (
        steady.message == "it needs 4 nodes in one rack, and no rack has that much free; 2 is reserved for it"
    )

    def pair(app, runtime):
        members = world.ask(
            world.app(app, gang=2), 2, gpu=8, rules=ONE_RACK, runtime=runtime, lasts=runtime - 1
        )
        world.run(1)
        return by_rack(members)

    assert pair("unheld", 10 * MINUTE) == {"a1": 2}, "held room is borrowed only at need"
    assert pair("long", HOUR) == {}
    assert pair("short", 10 * MINUTE) == {"a2": 2}
    world.run(39 * MINUTE)
    assert by_rack(works) == {"a2": 4}


def test_a_gang_keeps_its_rack_over_a_restart():
    world = racks(a1=4, a2=4)
    running = occupy(world, *world.nodes)
    works = world.ask(world.app("g", gang=4), 4, gpu=8, rules=ONE_RACK)
    world.end(running[-1])
    world.run(MINUTE)
    stream(world, "small", "default", lambda: HOUR, gpu=8)
    for work in running[4:7]:
        world.restart(random.Random(1))
        world.run(MINUTE)
        assert reserved(world)["a2"] == 4
        world.end(work)
    world.run()
    assert by_rack(works) == {"a2": 4}


def test_a_restart_does_not_drive_a_gang_from_its_rack_because_a_driver_there_has_asks():
    world = racks(a1=4, a2=4)
    occupy(world, "a1-0", "a1-1", "a1-2", "a1-3")
    occupy(world, "a2-0", app="spark")
    world.ask(world.app("g", gang=4), 4, gpu=8, rules=ONE_RACK)
    world.run(5)
    (executor,) = world.ask("spark", gpu=8)
    world.restart(random.Random(1))
    world.run(5)
    assert (reserved(world), by_rack([executor])) == ({"a2": 4}, {})


def test_like_gangs_each_keep_their_rack_over_a_restart():
    world = racks(**{f"a{n}": 2 for n in range(1, 31)})
    running = occupy(world, *world.nodes)
    world.end(*(work for work in running if work.node in ("a7-0", "a8-0", "a9-0")))
    for app in ("g1", "g2", "g3"):
        world.ask(world.app(app, gang=2), 2, gpu=8, rules=ONE_RACK)
    world.run(5)
    small = world.ask(world.app("small"), 3, gpu=8)
    world.restart(random.Random(1))
    world.run(5)
    assert (reserved(world), by_rack(small)) == ({"a7": 2, "a8": 2, "a9": 2}, {})


def test_a_rack_with_a_service_in_it_is_not_reserved():
    world = racks(a1=2, a2=2)
    occupy(world, "a1-0", tags=OPEN_ENDED)
    occupy(world, "a2-0", "a2-1")
    world.ask(world.app("g", gang=2), 2, gpu=8, rules=ONE_RACK)
    world.run(5)
    assert reserved(world) == {"a2": 2}


def test_a_gang_clears_the_rack_with_the_fewest_victims():
    world = racks(queue("default"), queue("owed", guaranteed={"gpu": 800}), a1=12, a2=12, a3=11)
    occupy(world, *(f"a1-{n}" for n in range(12)))
    fewest = occupy(world, *(f"a2-{n}" for n in range(11)))
    works = world.ask(world.app("g", "owed", gang=12), 12, gpu=8, rules=ONE_RACK)
    world.run(MINUTE)
    assert (by_rack(works), world.evicted()) == ({"a2": 12}, sorted(work.key for work in fewest))


def test_two_asks_of_one_part_preempt_in_one_rack():
    world = racks(queue("default"), queue("owed", guaranteed={"gpu": 16}), a1=2, a2=2)
    world.stop_time = lambda _: 20
    for node_id in ("a1-0", "a2-0", "a1-1", "a2-1"):
        occupy(world, node_id)
        world.run(1)
    works = world.ask(world.app("g", "owed"), 2, gpu=8, rules=ONE_RACK)
    world.run(5 * MINUTE)
    assert (by_rack(works), len(world.evictions)) == ({"a2": 2}, 2)


@pytest.mark.parametrize(
    ("levels", "why"),
    [
        (LEVELS, "it needs 3 nodes in one rack, and the largest would have room for 2 even if it were empty"),
        (["row"], "it needs 3 nodes in one row, and no node has the attribute row"),
    ],
)
def test_a_gang_that_no_domain_can_hold_is_told_so_and_holds_nothing(levels, why):
    world = racks(a1=2, b1=2)
    tags = {"fairhorn/topology": json.dumps({"levels": levels, "required": levels[-1]})}
    world.ask(world.app("g", gang=3, tags=tags), 3, gpu=8)
    world.run(MINUTE)
    (answer,) = explain(world.scheduler, "g")
    assert (answer.causes[0].message, world.holders()) == (why, set())
    assert "never" in answer.estimate_basis
    trial = ApplicationSpec("trial", "root.default", "ann", tags=tags)
    assert why in dry_run(world.scheduler, "default", trial, [(AskSpec({"gpu": 8}), 3)]).summary


def test_a_tag_that_cannot_be_read_is_rejected_by_name():
    world = racks(a1=1)
    with pytest.raises(Rejected, match="tag fairhorn/topology: the required level 'row' is not among"):
        world.app("g", tags=topology(required="row"))
    for tag in ("fairhorn/parts", "fairhorn/rank"):
        with pytest.raises(Rejected, match=f"tag {tag}: "):
            world.ask(world.app(tag), gpu=1, tags={tag: "first"})
