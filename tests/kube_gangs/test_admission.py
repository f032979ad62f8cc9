"""A PodGroup's `minResources`."""

import time

import pytest

from fairhorn_shims.kube.gangs.pod_groups.admission import total_of
from fairhorn_shims.kubeapi import parse_time
from tests.cluster.admin import condition
from tests.cluster.builders import manifest, node, pod
from tests.cluster.waiting import eventually
from tests.kube.bench import job
from tests.kube_gangs.workloads import ONE_CPU, leaf, plugins_group, plugins_pod, volcano_group, volcano_pod

KINDS = ("plugins-podgroups", "volcano-podgroups")
TWO_CPUS = {"cpu": "2"}


def plugins_spark(name):
    return plugins_group(name, 1) | {"spec": {"minMember": 1, "minResources": TWO_CPUS}}


def volcano_spark(name, **spec):
    return volcano_group(name, 1, minResources=TWO_CPUS, **spec)


async def is_held_back(kube, body):
    async def told():
        stored = await kube.admin.get(body)
        return stored if condition(stored, "PodScheduled") else None

    return not (await eventually(told))["spec"].get("nodeName")


@pytest.mark.parametrize(
    ("group", "member", "cpus", "quota"),
    [
        (plugins_spark, plugins_pod, "2", None),
        (plugins_spark, plugins_pod, "8", 2),
        (volcano_spark, volcano_pod, "2", None),
        (volcano_spark, volcano_pod, "8", 2),
    ],
)
async def test_spark_jobs_run_in_turn_even_across_a_restart(kube, admin, group, member, cpus, quota):
    def spark(name, role):
        return member(name, role, serviceAccountName="spark")

    await admin.install_kinds(*KINDS)
    await admin.create(node("a", {"cpu": cpus}))
    shim = await kube.start_with(leaf("default", quota))
    await admin.create(group("z"))
    await kube.place(spark("z", "driver"))
    await kube.create(group("a"), spark("a", "driver"), small := pod("small", ONE_CPU))
    assert await is_held_back(kube, spark("a", "driver"))
    assert await is_held_back(kube, small)

    shim.kill()
    await kube.restart()
    await kube.seen_pods()
    await kube.place(spark("z", "executor"))
    assert await kube.none_bound([spark("a", "driver"), small])
    await admin.delete(small)

    await kube.finish(spark("z", "executor"), spark("z", "driver"))
    await kube.bound(spark("a", "driver"))
    # A driver that fails before it has an executor leaves nothing held.
    await kube.finish(spark("a", "driver"), phase="Failed")
    await kube.place(pod("whole", TWO_CPUS))


@pytest.mark.parametrize(("group", "member"), [(plugins_spark, plugins_pod), (volcano_spark, volcano_pod)])
async def test_drivers_whose_binds_were_refused_still_run_in_turn(kube, admin, proxy, group, member):
    async def started():
        return [name for name in "ab" if await kube.node_of(member(name, "driver"))]

    await admin.install_kinds(*KINDS)
    await kube.create(node("n"), *(each for name in "ab" for each in (group(name), member(name, "driver"))))
    outage = proxy.fail("POST", "/binding$", 403, times=None)
    await kube.start_with(leaf("default", 2), via=proxy)
    await eventually(lambda: proxy.count("POST", "/b-driver/binding$"))
    outage.lift()
    (first,) = await eventually(started)
    second = member("b" if first == "a" else "a", "driver")
    await kube.waits(second, "SchedulingSkipped", "minResources")
    await kube.place(member(first, "executor"))
    await kube.finish(member(first, "executor"), member(first, "driver"))
    await kube.bound(second)


async def test_pending_groups_keep_their_places_in_line_and_a_restart_writes_nothing(kube, admin, proxy):
    await admin.install_kinds(*KINDS)
    await kube.create(node("a"), manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100))
    shim = await kube.start_with(leaf("ml", 2), via=proxy)
    await kube.status(first := await admin.create(volcano_spark("first", queue="ml")), phase="Inqueue")
    second = await admin.create(volcano_spark("second", queue="ml"))
    status = await kube.status(second, phase="Pending")
    assert condition({"status": status}, "Unschedulable")["reason"] == "NotEnoughResources"
    await kube.event(second, "Unschedulable", "root.ml")
    urgent = await admin.create(volcano_spark("urgent", queue="ml", priorityClassName="urgent"))
    await kube.status(urgent, phase="Pending")
    # Creation times are in whole seconds, and a restart knows no finer order.
    await eventually(lambda: time.time() > parse_time(second["metadata"]["creationTimestamp"]) + 1)
    await kube.waits(small := await admin.create(job("younger", "ml")), "SchedulingSkipped")

    writes = len(proxy.writes("podgroups"))
    shim.kill()
    await kube.restart(via=proxy, env={"PYTHONHASHSEED": "7"})
    await kube.status(await admin.create(volcano_group("marker", 2, queue="ml")), phase="Inqueue")
    await kube.seen_pods()
    assert [write.path for write in proxy.writes("podgroups")[writes:] if "marker" not in write.path] == []

    await kube.place(whole := volcano_pod("first", 0, "2", serviceAccountName="spark"))
    await kube.status(first, phase="Running")
    await kube.finish(whole)
    await kube.status(first, phase="Completed", succeeded=1)
    await kube.status(urgent, phase="Inqueue")
    await kube.status(second, phase="Pending")
    await admin.delete(urgent)
    await kube.status(second, phase="Inqueue")
    assert not await kube.node_of(small)


async def test_a_group_that_lacks_only_nodes_makes_pods_for_an_autoscaler_to_see(kube, admin):
    await admin.install_kinds(*KINDS)
    await kube.start_with(leaf("default"))
    group = await admin.create(volcano_group("g", 2, minResources={"cpu": "3"}))
    await kube.status(group, phase="Pending")
    await kube.status(group, phase="Inqueue")
    pods = await admin.create_all(volcano_pod("g", n) for n in range(2))
    await kube.waits(pods[0], "Unschedulable")
    await admin.create(node("a"))
    await kube.status(group, phase="Running")


async def test_nothing_is_held_for_a_group_that_was_admitted_long_ago_or_that_no_queue_takes(kube, admin):
    long_ago = {"type": "Admitted", "status": "True", "reason": "AwaitingPods"}
    status = {"phase": "Inqueue", "conditions": [long_ago | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}
    await admin.install_kinds(*KINDS)
    await kube.create(node("a", TWO_CPUS), volcano_spark("abandoned", queue="ml") | {"status": status})
    await kube.start_with(leaf("ml"))
    await kube.status(await admin.create(volcano_spark("lost", queue="nowhere")), phase="Inqueue")
    await kube.status(await admin.create(volcano_pod("lost", 0)), reason="ApplicationRejected")
    await kube.place(job("whole", "ml", "2"))


def test_a_total_may_be_written_as_a_quotas_usage():
    usage = {"cpu": "2", "requests.cpu": "2", "limits.cpu": "8", "count/pods": "3", "pods": "3"}
    usage |= {"requests.nvidia.com/gpu": "1", "memory": "0"}
    assert total_of(usage) == {"vcore": 2000, "pods": 3, "nvidia.com/gpu": 1}
