"""Preemption, declared runtimes and start estimates."""

import json
import re
import time

from fairhorn_shims.kubeapi import parse_time, timestamp
from tests.cluster.admin import condition
from tests.cluster.builders import config_map, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, http_get, job, queues

GUARANTEED = {
    "name": "owed",
    "resources": {"guaranteed": {"vcore": "2"}},
    "properties": {"preemption.delay": "100ms"},
}


async def test_a_victim_is_marked_and_deleted_and_its_room_is_given_only_once_it_is_gone(kube, admin, proxy):
    await kube.create(
        node("a", {"cpu": "2"}),
        config_map("yunikorn-configs", {"queues.yaml": queues(GUARANTEED, {"name": "spare"})}),
        victim := job("victim", "root.spare", nodeName="a", terminationGracePeriodSeconds=77),
        spared := job("spared", "root.spare", nodeName="a", annotations={YK + "allow-preemption": "false"}),
    )
    uid = (await admin.get(victim))["metadata"]["uid"]
    proxy.fail("DELETE", "/pods/victim$", 500)
    await kube.started(via=proxy)
    owed = await kube.create(job("owed", "root.owed"))

    going = await kube.terminating(victim)
    assert going["metadata"]["deletionGracePeriodSeconds"] == 77
    assert condition(going, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert [each.body["preconditions"] for each in proxy.seen("DELETE")] == [{"uid": uid}] * 2
    await kube.event(victim, "Preempted")
    await kube.waits(owed, "SchedulingSkipped")

    await admin.delete(victim)
    assert await kube.bound(owed) == "a"
    assert "deletionTimestamp" not in (await admin.get(spared))["metadata"]


async def test_a_namesake_of_the_victim_is_left_alone(kube, admin, proxy):
    await kube.create(
        node("a", {"cpu": "1"}),
        config_map("yunikorn-configs", {"queues.yaml": queues(GUARANTEED, {"name": "spare"})}),
        job("victim", "root.spare", nodeName="a"),
    )
    slow = proxy.fail("DELETE", "/pods/victim$", "stall")
    await kube.started(via=proxy)
    owed = await kube.create(job("owed", "root.owed"))
    await eventually(lambda: slow.hits)
    await admin.delete(pod("victim"))
    namesake = await admin.create(pod("victim", schedulerName="other"))
    slow.lift()

    await kube.bound(owed)
    await eventually(lambda: proxy.seen("DELETE")[0].status == 409)
    assert await admin.get(namesake) == namesake


async def test_a_pod_that_outlives_its_declared_runtime_is_deleted(kube, admin):
    await kube.create(node("a"), overdue := pod("overdue", nodeName="a", activeDeadlineSeconds=3600))
    await admin.set_status(overdue, startTime="2020-01-01T00:00:00Z")
    failing = pod("failing", nodeName="a", activeDeadlineSeconds=1, terminationGracePeriodSeconds=3600)
    await admin.set_status(await admin.create(failing), startTime=timestamp())
    await kube.started()
    await kube.place(patient := pod("patient", activeDeadlineSeconds=3600))
    await kube.place(brief := pod("brief", annotations={"fairhorn/max-runtime": "1s"}))

    for each in (overdue, brief):
        assert not condition(await kube.terminating(each), "DisruptionTarget")
        await kube.event(each, "TimedOut")
    for each in (patient, failing):  # the second is for its kubelet to end
        assert "deletionTimestamp" not in (await admin.get(each))["metadata"]


async def test_short_pods_backfill_and_the_waiting_pod_is_told_when_it_should_start(kube, admin):
    def lasting(name, cpu, seconds, grace=30):
        return pod(name, {"cpu": cpu}, activeDeadlineSeconds=seconds, terminationGracePeriodSeconds=grace)

    async def reserved():
        return json.loads((await http_get(address, "/ws/v1/partition/default/nodes"))[1])[0].get(
            "reservations"
        )

    address = free_address()
    await kube.create(node("a", {"cpu": "4"}))
    await kube.started("--http", address)
    await kube.place(running := lasting("running", "2", 3600, grace=400))
    started = time.time()
    large = await kube.create(lasting("large", "4", 60))
    note = (await kube.event(large, "FailedScheduling", "Estimated start"))["note"]
    assert abs(parse_time(re.search(r"start: (\S+)", note)[1]) - (started + 4000)) < 60

    await eventually(reserved)
    slow_to_stop = await kube.create(lasting("slow-to-stop", "1", 600, grace=4000))
    await kube.waits(slow_to_stop, "Unschedulable")
    await kube.place(short := lasting("short", "1", 600))
    await admin.delete(short)
    await admin.delete(running)
    await kube.bound(large)
    assert len([each for each in await admin.events("large") if "Estimated" in each["note"]]) == 1


async def test_a_restart_while_a_victim_stops_costs_no_second_victim(kube, admin, proxy):
    await kube.create(
        node("a", {"cpu": "1"}),
        config_map("yunikorn-configs", {"queues.yaml": queues(GUARANTEED, {"name": "spare"})}),
        victim := job("victim", "root.spare", nodeName="a"),
        owed := job("owed", "root.owed"),
    )
    shim = await kube.started()
    await kube.terminating(victim)
    shim.kill()
    # The newest pod is the first choice of a scheduler that does not know of the victim.
    await kube.create(node("b", {"cpu": "1"}), job("younger", "root.spare", nodeName="b"))
    await kube.started(via=proxy)
    await kube.seen_pods()

    await admin.delete(victim)
    assert await kube.bound(owed) == "a"
    assert not proxy.seen("DELETE")


async def test_a_pod_stuck_on_a_dead_node_gives_back_its_quota_but_not_its_room(kube, admin):
    limited = {"name": "batch", "resources": {"max": {"vcore": "2"}}}
    stuck, slow = (job(name, "root.batch", nodeName=name) for name in ("dead", "slow"))
    await kube.create(
        *(node(name, {"cpu": "1"}) for name in ("dead", "slow", "free")),
        config_map("yunikorn-configs", {"queues.yaml": queues(limited)}),
        stuck,
        slow,
    )
    for each in (slow, stuck):
        await admin.delete(each, grace_seconds=1)
    await kube.started()
    await kube.waits(first := await kube.create(job("first", "root.batch")), "SchedulingSkipped")
    await admin.set_status(node("dead"), conditions=[{"type": "Ready", "status": "Unknown"}])
    assert await kube.bound(first) == "free"

    await kube.waits(second := await kube.create(job("second", "root.batch")), "SchedulingSkipped")
    await admin.patch(node("slow"), {"spec": {"unschedulable": True}})
    await admin.delete(slow)
    await kube.waits(second, "Unschedulable")


async def test_a_spark_driver_is_an_originator_whichever_pod_is_seen_first(kube, admin):
    address = free_address()
    pods = [
        pod(role, labels={"spark-app-selector": "pi", "spark-role": role}, nodeName="a")
        for role in ("an-executor", "driver", "executor")
    ]
    await kube.create(node("a"), *pods)
    await kube.started("--http", address)
    application = json.loads((await http_get(address, "/ws/v1/partition/default/application/pi"))[1])
    originators = {
        each["allocationTags"]["kubernetes.io/meta/podName"]: each.get("originator", False)
        for each in application["allocations"]
    }
    assert (originators["driver"], originators["executor"]) == (True, False)
