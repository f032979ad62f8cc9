"""The client's rules, one race at a time, against the real core with no network."""

import json

import pytest

from fairhorn_proto import si_pb2 as si
from fairhorn_server.translate.requests import Kind
from fairhorn_shims.client import (
    Allocation,
    AllocationRejected,
    Application,
    ApplicationChanged,
    ApplicationRejected,
    Node,
    NodeRejected,
    Placed,
    Released,
    ReleaseRequested,
    Termination,
    wire,
)
from tests.devices.terms import GPU, choice, group, inventory, wanting
from tests.faults.link import Link

CONFIG = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: %s}]}]}]"
ONE = {"vcore": 1}


@pytest.fixture
def link():
    """One node with room for one ask, and one application."""
    link = Link(CONFIG % "q")
    link.ledger.put_node(Node("n", ONE))
    link.ledger.put_application(Application("app", queue="root.q", user="u"))
    link.settle()
    return link


def ask(link, key, resources=ONE, **fields):
    link.ledger.put_allocation(Allocation("app", key, resources, **fields))


def outcome(link):
    link.settle()
    return [event for event in link.events() if not isinstance(event, ApplicationChanged)]


def held(link):
    return {ask.key: ask.node and ask.node.id for ask in link.partition.all_asks()}


def test_a_placement_that_crosses_a_cancellation_is_dropped(link):
    ask(link, "k")
    link.deliver_requests()
    link.ledger.release("app", "k")
    assert outcome(link) == []
    assert held(link) == {}


def test_an_unread_placement_is_taken_back_by_a_cancellation(link):
    ask(link, "k")
    link.settle()
    link.ledger.release("app", "k")
    assert outcome(link) == []


def test_a_key_asked_for_again_does_not_inherit_the_old_placement(link):
    ask(link, "k")
    link.deliver_requests()
    link.ledger.release("app", "k")
    ask(link, "k", {"vcore": 2})
    assert outcome(link) == []
    assert held(link) == {"k": None}


def test_an_ask_that_grew_is_not_started_on_the_room_found_for_its_old_size(link):
    ask(link, "k")
    link.deliver_requests()
    ask(link, "k", {"vcore": 2})
    assert outcome(link) == []
    assert held(link) == {"k": None}


def test_leaving_the_constraints_out_lifts_them(link):
    ask(link, "k", tags={"fairhorn/constraints": '{"version": 1, "nodes": [[]]}'})
    assert outcome(link) == []
    ask(link, "k")
    assert outcome(link) == [Placed("app", "k", "n")]


def test_an_ask_placed_on_a_node_that_has_gone_is_asked_for_again(link):
    ask(link, "k")
    link.deliver_requests()
    link.ledger.remove_node("n")
    link.ledger.put_node(Node("other", ONE))
    assert outcome(link) == [Placed("app", "k", "other")]


def test_running_work_is_released_with_its_node(link):
    ask(link, "k")
    outcome(link)
    link.ledger.remove_node("n")
    assert outcome(link) == [Released("app", "k", Termination.STOPPED_BY_RM, "node 'n' was removed")]
    assert held(link) == {}


def test_the_shims_word_on_where_work_runs_beats_a_placement_on_its_way(link):
    link.ledger.put_node(Node("other", ONE, schedulable=False))
    link.settle()
    ask(link, "k")
    link.deliver_requests()
    ask(link, "k", node_id="other")
    assert outcome(link) == []
    assert held(link) == {"k": "other"}


def test_an_application_added_again_keeps_its_new_asks(link):
    ask(link, "k")
    outcome(link)
    link.ledger.remove_application("app")
    link.ledger.put_application(Application("app", queue="root.q", user="u"))
    ask(link, "k")
    assert outcome(link) == [Placed("app", "k", "n")]


def test_late_releases_from_a_removed_application_spare_its_successor(link):
    ask(link, "k", node_id="n")
    outcome(link)
    link.ledger.remove_application("app")
    link.ledger.put_application(Application("app", queue="root.q", user="u"))
    ask(link, "k", node_id="n")
    for _ in range(5):  # only the applications' stream moves
        link.deliver_requests()
        while link.responses[Kind.APPLICATION]:
            link.receive(Kind.APPLICATION)
    assert outcome(link) == []
    assert held(link) == {"k": "n"}


def test_a_new_node_opens_only_after_what_runs_on_it_is_known(link):
    ask(link, "big", {"vcore": 4})
    link.settle()
    link.ledger.put_node(Node("full", {"vcore": 4}))
    link.ledger.put_allocation(Allocation("", "daemon", ONE, node_id="full"))
    assert outcome(link) == []
    link.ledger.release("", "daemon")
    assert outcome(link) == [Placed("app", "big", "full")]


def test_a_replay_keeps_what_runs_and_the_order_of_what_waits(link):
    link.ledger.put_application(Application("another", queue="root.q", user="u"))
    ask(link, "running")
    outcome(link)
    link.ledger.put_application(Application("a-late-one", queue="root.q", user="u"))
    link.advance(1)
    link.ledger.put_allocation(Allocation("another", "early", ONE))
    link.advance(1)
    link.ledger.put_allocation(Allocation("a-late-one", "late", ONE))
    link.advance(1)
    link.register()
    assert outcome(link) == []
    link.ledger.release("app", "running")
    assert outcome(link) == [Placed("another", "early", "n")]


def test_a_placement_names_its_devices_and_a_replay_restores_them(link):
    link.ledger.put_node(Node("gpus", {GPU: 2}, attributes=inventory(group("k", "g0", "g1"))))
    for key in "ab":
        ask(link, key, {GPU: 1}, tags={"fairhorn/fraction": f"{GPU}=0.6"})
    for key in "cd":
        ask(link, key, {}, tags=wanting(choice()))

    def given():
        return {each.key: json.loads(each.tags["fairhorn/devices"])[GPU] for each in outcome(link)}

    assert given() == {"a": ["0"], "b": ["1"], "c": ["g0"], "d": ["g1"]}
    for key in "ac":
        link.ledger.release("app", key)
    link.register()
    ask(link, "e", {GPU: 1}, tags={"fairhorn/fraction": f"{GPU}=0.6"})
    ask(link, "f", {}, tags=wanting(choice()))
    assert given() == {"e": ["0"], "f": ["g0"]}


def test_a_replay_does_not_restart_a_declared_runtime_or_lose_the_request_to_stop(link):
    ask(link, "k", tags={"fairhorn/max-runtime": "100s"})
    outcome(link)
    link.advance(60)
    link.register()
    link.settle()
    link.advance(41)
    (request,) = outcome(link)
    assert (type(request), request.reason) == (ReleaseRequested, Termination.TIMEOUT)

    link.register()
    ask(link, "next")
    assert outcome(link) == []
    assert link.partition.apps["app"].asks["k"].being_freed
    link.ledger.release("app", "k")
    assert outcome(link) == [Placed("app", "next", "n")]


def test_a_gang_that_has_lost_members_goes_on_after_a_replay(link):
    link.ledger.put_node(Node("n", {"vcore": 3}))
    link.ledger.put_application(
        Application("gang", queue="root.q", user="u", tags={"fairhorn/gang-min": "3"})
    )
    for key in "abc":
        link.ledger.put_allocation(Allocation("gang", key, ONE))
    assert len(outcome(link)) == 3
    link.ledger.release("gang", "a")
    link.ledger.release("gang", "b")
    link.register()
    link.ledger.put_allocation(Allocation("gang", "d", ONE))
    assert outcome(link) == [Placed("gang", "d", "n")]


def test_running_work_is_replayed_even_if_its_queue_has_gone(link):
    ask(link, "k")
    outcome(link)
    link.reload(CONFIG % "renamed")
    link.register()
    assert outcome(link) == []
    assert held(link) == {"k": "n"}


@pytest.mark.parametrize("total", [{}, ONE])
def test_running_work_that_names_no_queue_stays_within_the_default_queues_quota(total):
    link = Link(CONFIG % "default, resources: {max: {vcore: 1m}}")
    link.ledger.put_node(Node("n", {"vcore": 9}))
    link.ledger.put_application(Application("app", user="u", placeholder_total=total))
    link.ledger.put_application(Application("next", user="u"))
    ask(link, "runs", task_group="g" * bool(total), placeholder=bool(total))
    assert outcome(link) == [Placed("app", "runs", "n")]
    link.ledger.put_allocation(Allocation("next", "waits", ONE))
    link.register()
    assert outcome(link) == []
    assert held(link)["runs"] == "n"


def test_a_running_gang_is_replayed_even_if_its_queue_has_become_too_small(link):
    link.ledger.put_node(Node("n", {"vcore": 2}))
    link.ledger.put_application(Application("gang", queue="root.q", user="u", placeholder_total={"vcore": 2}))
    for key in "ab":
        link.ledger.put_allocation(Allocation("gang", key, ONE, task_group="g", placeholder=True))
    assert len(outcome(link)) == 2
    link.reload(CONFIG % "q, resources: {max: {vcore: 1m}}")
    link.register()
    assert outcome(link) == []
    assert held(link) == {"a": "n", "b": "n"}


@pytest.mark.parametrize("first", [Kind.ALLOCATION, Kind.APPLICATION])
def test_an_ask_that_crosses_its_applications_completion_is_not_lost(link, first):
    ask(link, "old")
    outcome(link)
    link.ledger.release("app", "old")
    outcome(link)
    link.advance(31)
    ask(link, "new")
    link.deliver_requests()
    while link.responses[first]:
        link.receive(first)
    assert outcome(link) == [Placed("app", "new", "n")]


@pytest.mark.parametrize("end", [lambda link: link.advance(31), Link.register], ids=["timer", "replay"])
def test_a_completed_application_is_forgotten(link, end):
    ask(link, "k")
    outcome(link)
    link.ledger.release("app", "k")
    outcome(link)
    end(link)
    link.settle()
    assert [event.state for event in link.events()] == ["Completed"]
    assert not link.ledger.apps and not link.partition.apps


def test_a_hard_gangs_failure_is_not_hidden_by_putting_the_application_again(link):
    gang = Application("gang", queue="root.q", user="u", placeholder_total={"vcore": 2}, hard_gang=True)
    link.ledger.put_application(gang)
    for key in "ab":
        link.ledger.put_allocation(Allocation("gang", key, ONE, task_group="g", placeholder=True))
    link.settle()
    link.advance(901)
    link.settle()
    link.ledger.put_application(gang)
    events = link.events()
    assert [event.key for event in events if isinstance(event, Released)] == ["a", "b"]
    assert events[-1].state == "Failed"


def test_a_rejected_application_takes_its_asks_along(link):
    link.ledger.put_application(Application("lost", queue="root.nowhere", user="u"))
    link.ledger.put_allocation(Allocation("lost", "k", ONE))
    assert [type(event) for event in outcome(link)] == [ApplicationRejected, AllocationRejected]
    assert not link.ledger.work


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (Allocation("nobody", "bad", ONE), "'nobody' is unknown"),
        (Allocation("app", "bad", ONE, node_id="nowhere"), "'nowhere' is unknown"),
        (Allocation("app", "", ONE), "needs a key"),
        (Allocation("", "bad", ONE), "needs an application"),
        (Allocation("app", "bad", {"vcore": -1}), "negative"),
        (Allocation("app", "bad", {"vcore": 2**63}), "cannot carry"),
        (Allocation("app", "bad", {"vcore": 0.5}), "cannot carry"),
        (Allocation("app", "bad\udc80", ONE), "cannot carry"),
        (Allocation("app", "bad", ONE, priority=2**31), "cannot carry"),
        (Allocation("app", "bad", ONE, tags={"note": "x" * 2**22}), "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_allocation_is_rejected_alone(link, bad, cause):
    link.ledger.put_allocation(bad)
    ask(link, "good")
    rejection, placement = sorted(outcome(link), key=lambda event: event.key)
    assert (rejection.key, rejection.kept) == (bad.key, False)
    assert cause in rejection.reason
    assert placement == Placed("app", "good", "n")


def test_a_refused_change_leaves_the_earlier_version_also_for_a_replay(link):
    ask(link, "k")
    outcome(link)
    ask(link, "k", {"vcore": -1})
    link.ledger.put_node(Node("n", ONE, attributes={"fairhorn/taints": "not JSON"}))
    assert [(type(event), event.kept) for event in outcome(link)] == [
        (NodeRejected, True),
        (AllocationRejected, True),
    ]
    link.register()
    assert outcome(link) == []
    assert held(link) == {"k": "n"}


def test_a_mapping_that_the_shim_changes_and_puts_again_counts_as_a_change(link):
    capacity = {"vcore": 5}
    link.ledger.put_node(Node("n", capacity))
    link.settle()
    capacity["vcore"] = 6
    link.ledger.put_node(Node("n", capacity))
    link.settle()
    assert link.partition.nodes["n"].capacity == {"vcore": 6}


def test_churn_while_the_scheduler_is_silent_leaves_nothing_behind(link):
    ask(link, "k")
    link.send()
    for number in range(100):
        link.ledger.put_node(Node(f"n{number}", ONE))
        ask(link, f"k{number}")
        link.ledger.release("app", f"k{number}")
        link.ledger.remove_node(f"n{number}")
    assert not link.ledger.changes and not link.ledger.inbox


def sent_tags(link):
    """Of each allocation that the client sends until it falls silent."""
    tags = []
    for _ in range(20):
        link.send()
        requests = map(si.AllocationRequest.FromString, link.requests[Kind.ALLOCATION])
        tags += [dict(each.allocationTags) for request in requests for each in request.allocations]
        link.deliver_requests()
        for kind in Kind:
            while link.responses[kind]:
                link.receive(kind)
    return tags


@pytest.mark.parametrize("app", ["app", ""])
def test_changed_tags_of_placed_work_are_sent_and_replayed(link, app):
    started = link.now
    link.ledger.put_allocation(Allocation(app, "k", ONE, node_id="n", tags={"fairhorn/evict": "last"}))
    link.settle()
    link.advance(60)
    link.ledger.put_allocation(Allocation(app, "k", ONE, node_id="n", tags={"fairhorn/stopping": "true"}))
    (changed,) = sent_tags(link)
    assert (changed["fairhorn/stopping"], float(changed["fairhorn/started-at"])) == ("true", started)
    assert "fairhorn/evict" not in changed
    link.register()
    assert sent_tags(link) == [changed]


def test_a_replay_keeps_an_admission_for_what_is_left_of_its_time(link):
    def replayed():
        link.register()
        return wire.application(link.ledger.apps["spark"])

    tags = {"fairhorn/min-resources": '{"vcore": 1}'}
    ask(link, "k")
    link.settle()
    link.ledger.put_application(
        Application("spark", queue="root.q", user="u", tags=tags, placeholder_timeout=60)
    )
    link.settle()
    assert replayed().tags == tags
    link.settle()
    assert link.ledger.apps["spark"].state == "New"

    link.ledger.release("app", "k")
    link.settle()
    link.advance(45)
    message = replayed()
    assert (message.tags["fairhorn/admitted"], message.executionTimeoutMilliSeconds) == ("true", 15_000)
    link.settle()
    link.advance(15)
    assert replayed().tags == {}
