"""An operator's holds, priorities and moves, and paused queues."""

import pytest

from fairhorn_scheduler import ApplicationSpec, AskSpec, Override, Reason, Rejected, Termination
from tests.core.cluster import Cluster, config, queue
from tests.insight.asking import dry_run, explain

HOUR = 3600
PINNED = {"yunikorn.apache.org/requiredNode": "n"}


def tree(paused=False):
    owed = queue("a", guaranteed={"gpu": "4"}, properties={"fairhorn.paused": "false"})
    return config(queue("org", owed, properties={"fairhorn.paused": str(paused).lower()}), queue("b"))


@pytest.fixture
def cluster():
    cluster = Cluster(tree())
    cluster.node("n", gpu=4)
    return cluster


@pytest.fixture(params=["held", "paused"])
def hold(request, cluster):
    """Stops or resumes the application `job` of root.org.a, in one way and then in the other."""

    def hold(on=True):
        if request.param == "held":
            cluster.do("override", "job", Override(held=on))
        else:
            cluster.reload(tree(paused=on))

    hold.reason = Reason.HELD if request.param == "held" else Reason.QUEUE_PAUSED
    return hold


def reader(cluster):
    return cluster.scheduler.reader.partition("default")


def fill(cluster, count=4, **fields):
    cluster.app("filler", "root.b")
    cluster.ask("filler", count, gpu=1, **fields)


def test_it_gives_up_its_reservation_and_later_its_age_counts_again(cluster, hold):
    fill(cluster)
    cluster.app("job", "root.org.a")
    cluster.ask("job", gpu=4, may_preempt=False)
    cluster.wait(60)
    cluster.release("filler", count=1)
    cluster.ask("filler", gpu=1)
    assert cluster.running("filler") == 3
    hold()
    assert cluster.running("filler") == 4
    cluster.wait(HOUR)
    assert not reader(cluster).application("job").reserved_keys
    hold(False)
    cluster.release("filler", count=4)
    assert cluster.running("job") == 1


@pytest.mark.parametrize("tags", [{}, PINNED])
def test_it_preempts_nobody_and_is_never_said_to_lack_nodes(cluster, hold, tags):
    fill(cluster)
    cluster.app("job", "root.org.a")
    hold()
    cluster.ask("job", 2, gpu=1, tags=tags)
    cluster.wait(HOUR)
    assert cluster.preempted() == []
    assert {each.reason for each in reader(cluster).reasons() if each} == {hold.reason}
    (answer,) = explain(cluster.scheduler, "job")
    assert ([cause.reason for cause in answer.causes], answer.place_in_line) == ([hold.reason], 0)
    (root,) = filter(None, reader(cluster).queues(["root"]))
    assert (root.pending, root.waiting_since) == ({"gpu": 2}, None)
    hold(False)
    cluster.wait(60)
    assert cluster.running("job") == 2


def test_room_that_it_preempted_for_goes_to_others(cluster, hold):
    fill(cluster, 5)
    cluster.confirming = False
    cluster.app("job", "root.org.a")
    cluster.ask("job", gpu=1)
    cluster.wait(60)
    assert len(cluster.preempted()) == 1
    hold()
    cluster.confirm()
    assert cluster.running("job", "filler") == (0, 4)


def test_a_gang_that_gathers_meanwhile_starts_whole(cluster, hold):
    cluster.gang("job", 3, "root.org.a")
    cluster.ask("job", 2, gpu=1)
    hold()
    cluster.ask("job", 3, gpu=1)
    cluster.release("job", "job-0")
    fill(cluster, 2)
    hold(False)
    assert cluster.running("job") == 0
    cluster.release("filler", count=1)
    assert cluster.running("job") == 3


def test_a_waiting_gangs_timeout_begins_anew(cluster, hold):
    fill(cluster, 3)
    cluster.app("job", "root.org.a", placeholder_total={"gpu": 2}, placeholder_timeout=100, hard_gang=True)
    cluster.ask("job", 2, gpu=1, placeholder=True, task_group="g", may_preempt=False)
    cluster.wait(90)
    hold()
    cluster.wait(HOUR)
    hold(False)
    cluster.wait(90)
    assert cluster.released(Termination.TIMEOUT) == []
    cluster.wait(20)
    assert cluster.states["job"][-1] == "Failed"


def test_members_still_take_the_placeholders_that_are_placed(cluster, hold):
    cluster.app("job", "root.org.a", placeholder_total={"gpu": 2})
    cluster.ask("job", 2, gpu=1, placeholder=True, task_group="g")
    hold()
    cluster.ask("job", 3, gpu=1, task_group="g")
    assert (cluster.running("job"), cluster.placeholders("job")) == (2, 0)
    hold(False)
    assert cluster.running("job") == 3


def test_no_room_is_kept_for_a_lost_member(cluster, hold):
    cluster.node("m", gpu=4)
    cluster.gang("job", 2, "root.org.a")
    cluster.ask("job", 2, gpu=3)
    hold()
    cluster.do("remove_node", "m")
    cluster.node("fresh", gpu=4)
    fill(cluster, 5)
    assert cluster.running("filler") == 5


def test_a_hold_that_comes_in_mid_pass_is_obeyed():
    for budget in range(1, 12):
        cluster = Cluster()
        for number in range(40):
            cluster.scheduler.add_node("default", f"n{number}", {"gpu": 1 + number % 3})
        cluster.gang("job", 40)
        for number in range(40):
            cluster.scheduler.submit("default", "job", f"k{number}", AskSpec({"gpu": 1 + number % 3}))
        for _ in range(budget):
            cluster.scheduler.schedule(1)
        before = reader(cluster).application("job").allocations
        cluster.do("override", "job", Override(held=True))
        assert cluster.running("job") == before


def test_a_pause_reaches_queues_that_rules_create_and_dry_runs():
    paused = queue("teams", parent=True, properties={"fairhorn.paused": "true"})
    cluster = Cluster(config(paused, placementrules=[{"name": "provided", "create": True}]))
    cluster.node("n", gpu=4)
    cluster.app("job", "root.teams.x.y")
    cluster.ask("job", gpu=1)
    assert cluster.running("job") == 0
    spec = ApplicationSpec("trial", "root.teams.z", "ann")
    answer = dry_run(cluster.scheduler, "default", spec, [(AskSpec({"gpu": 1}), 1)])
    assert answer.summary == "It would wait: queue root.teams is paused."


@pytest.mark.parametrize(
    ("name", "priorities", "winner"),
    [("young", [6], "young"), ("old", [4], "young"), ("young", [6, None], "old"), ("old", [0, None], "old")],
)
def test_a_priority_orders_the_line_until_it_is_taken_back(cluster, name, priorities, winner):
    fill(cluster, priority=9)
    for app in ("old", "young"):
        cluster.app(app, "root.b")
        cluster.ask(app, gpu=1, priority=5)
    cluster.wait(60 if len(priorities) == 1 else 0)  # one that is raised and lowered keeps a reservation
    for priority in priorities:
        cluster.do("override", name, Override(priority=priority))
    cluster.release("filler", count=1)
    assert cluster.running(winner) == 1


@pytest.mark.parametrize(("name", "priority"), [("job", 6), ("filler", 4)])
def test_a_priority_counts_in_preemption_on_either_side(name, priority):
    cluster = Cluster(config(queue("b", properties={"fairhorn.preemption.within": "priority"})))
    cluster.node("n", gpu=4)
    fill(cluster, priority=5)
    cluster.app("job", "root.b")
    cluster.ask("job", gpu=1, priority=5)
    cluster.wait(60)
    assert cluster.preempted() == []
    cluster.do("override", name, Override(priority=priority))
    cluster.wait(1)
    assert cluster.running("job", "filler") == (1, 3)


@pytest.fixture
def queues():
    text = config(
        queue("full", max={"gpu": "1"}, submitacl="*", properties={"fairhorn.runtime.default": "1m"}),
        queue("open", submitacl="*", properties={"fairhorn.runtime.max": "1h"}),
        queue("small", max={"gpu": "1"}, submitacl="*"),
        queue("private", submitacl="boss"),
        queue("made", parent=True, submitacl="*"),
        root={"submitacl": ""},
        placementrules=[{"name": "provided", "create": True}],
    )
    cluster = Cluster(text)
    cluster.node("n", gpu=4)
    return cluster


def test_a_moved_job_keeps_its_age_and_takes_its_new_queues_limits(queues):
    queues.app("job", "root.full")
    queues.ask("job", gpu=4)
    queues.app("filler", "root.open")
    queues.ask("filler", 2, gpu=4)
    queues.app("young", "root.open")
    queues.ask("young", gpu=4)
    queues.do("override", "job", Override(queue="OPEN"))
    queues.release("filler", count=1)
    assert queues.running("job") == 1
    queues.wait(HOUR - 1)
    assert queues.released(Termination.TIMEOUT) == []
    queues.wait(2)
    assert queues.released(Termination.TIMEOUT) == ["job-0"]


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("private", "no ACL lets user 'user'"),
        ("made", "is a parent"),
        ("made.new", "not in the configuration"),
        ("small", "allows only 1 gpu"),
        ("open", "fairhorn.runtime.max"),
    ],
)
def test_a_move_that_is_refused_changes_nothing(queues, target, why):
    queues.app("job", "root.made.own", placeholder_total={"gpu": 2})
    queues.ask("job", gpu=9, runtime=2 * HOUR)
    with pytest.raises(Rejected, match=why):
        queues.do("override", "job", Override(held=True, queue=target))
    job = reader(queues).application("job")
    assert (job.queue, job.override) == ("root.made.own", Override())


def test_running_work_is_not_moved(queues):
    queues.app("job", "root.small")
    queues.ask("job", 2, gpu=1)
    with pytest.raises(Rejected, match="1 allocation"):
        queues.do("override", "job", Override(queue="open"))


def test_a_move_back_to_a_queue_that_a_rule_made_makes_it_again(queues):
    queues.app("job", "root.made.own", tags={"namespace.resourcequota": '{"resources":{"gpu":{"value":1}}}'})
    queues.do("override", "job", Override(queue="small"))
    assert "root.made.own" not in reader(queues).queue_paths()
    queues.do("override", "job", Override(queue="made.own"))
    queues.ask("job", 2, gpu=1)
    assert (queues.running("job"), reader(queues).application("job").override) == (1, Override())


@pytest.mark.parametrize(("moved_to", "path"), [("root.open", "root.open"), ("root.gone", "root.small")])
def test_a_replayed_move_holds_while_its_queue_is_there(queues, moved_to, path):
    queues.app("job", "root.small", tags={"fairhorn/override": Override(queue=moved_to).encode()})
    assert reader(queues).application("job").queue == path


@pytest.mark.parametrize("lever", [Override(held=True), Override(queue="other")])
def test_a_job_that_is_held_or_moved_gives_up_its_part_of_the_next_budget(lever):
    daily = {"fairhorn.budget": "gpu=100h", "fairhorn.budget.period": "day"}
    cluster = Cluster(config(queue("default", properties=daily), queue("other")))
    cluster.node("n", gpu=4)
    cluster.app("first", "root.default")
    cluster.ask("first", gpu=1, runtime=10 * HOUR)
    cluster.app("filler", "root.other")
    cluster.ask("filler", gpu=1, runtime=100 * HOUR)
    cluster.ask("filler", gpu=4, runtime=24 * HOUR)  # waits for just what `big` does
    cluster.app("big")
    cluster.ask("big", gpu=4, runtime=24 * HOUR)
    cluster.wait(60)
    cluster.app("small")
    cluster.ask("small", gpu=1, runtime=30 * HOUR)
    assert cluster.running("small") == 0
    cluster.do("override", "big", lever)
    cluster.wait(1)
    assert cluster.running("small") == 1
