"""YuniKorn's task groups, with placeholders that exist only in the scheduler."""

import json

import yaml

from tests.cluster.admin import PODS, ROOT
from tests.cluster.builders import manifest, node, pod
from tests.cluster.processes import free_address
from tests.kube.bench import YK, job
from tests.kube_gangs.workloads import (
    ONE_CPU,
    configuration,
    driver,
    executors,
    leaf,
    member,
    owned_by,
    task_group,
)


async def test_the_spark_example_holds_room_for_its_executors_with_no_pause_pods(kube, admin):
    await admin.create(node("small", {"cpu": "3"}))
    await kube.started()
    example = await kube.create(*yaml.safe_load_all((ROOT / "examples/spark-driver.yaml").read_text()))

    await kube.waits(example, "Unschedulable", "its gang waits for room")
    await kube.event(example, "FailedScheduling", "--placeholder-pods")
    await admin.create(node("more", {"cpu": "1"}))
    await kube.bound(example)
    rival = await admin.create(pod("rival", ONE_CPU))
    await kube.waits(rival, "Unschedulable")
    assert (await admin.list(PODS)).keys() == {"spark-pi-driver", "rival"}

    await kube.all_bound(await admin.create_all(executors("spark-pi", 3)))
    assert not await kube.node_of(rival)


async def test_drivers_never_fill_a_queue_even_across_a_restart(kube, admin):
    await admin.create(node("big", {"cpu": "32"}))
    # With no reservations, the one core that is left shows that nothing is counted twice.
    shim = await kube.start_with(leaf("batch", 4, properties={"fairhorn.reservation.patience": "off"}))
    first = await admin.create(driver("z", 2))
    await kube.bound(first)
    others = await admin.create_all(driver(app, 2) for app in "abc")
    for other in others:
        assert "--placeholder-pods" not in await kube.waits(other, "SchedulingSkipped", "root.batch")
    await kube.place(executors("z", 1)[0])

    shim.kill()
    await kube.restart()
    await kube.place(job("fits", "batch"))
    await kube.waits(await admin.create(job("greedy", "batch")), "SchedulingSkipped")
    await kube.place(executors("z", 2)[1])
    assert await kube.none_bound(others)

    await admin.delete(job("greedy", "batch"))
    await kube.finish(first, *executors("z", 2))
    await kube.bound(others[0])
    await kube.all_bound(await admin.create_all(executors("a", 2)))
    assert await kube.none_bound(others[1:])


async def test_a_ray_cluster_starts_whole_on_the_nodes_that_its_groups_name(kube, admin):
    groups = [
        task_group("headgroup", 1),
        task_group(
            "gpu",
            2,
            "2",
            NodeSelector={"pool": "gpu"},
            tolerations=[{"Key": "gpu", "Operator": "Exists"}],
            affinity=None,
        ),
        task_group("spot", 0),
    ]

    def ray(name, group, cpu="1", **spec):
        annotations = {YK + "task-groups": json.dumps(groups), YK + "task-group-name": group}
        return pod(name, {"cpu": cpu}, labels={"applicationId": "ray"}, annotations=annotations, **spec)

    def gpu_node(name):
        return node(
            name, {"cpu": "2"}, labels={"pool": "gpu"}, taints=[{"key": "gpu", "effect": "NoSchedule"}]
        )

    on_gpus = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    await kube.create(node("plain"), gpu_node("gpu-1"))
    await kube.started()
    pods = await admin.create_all(
        [ray("head", "headgroup"), *(ray(f"gpu-{n}", "gpu", "2", **on_gpus) for n in range(2))]
    )
    for each in pods:
        await kube.waits(each, "Unschedulable")

    await admin.create(gpu_node("gpu-2"))
    head, *workers = await kube.all_bound(pods)
    assert (head, sorted(workers)) == ("plain", ["gpu-1", "gpu-2"])
    assert await kube.place(ray("spot-0", "spot")) == "plain"


async def test_a_soft_gang_that_times_out_goes_on_and_a_hard_one_fails(kube, admin):
    await admin.create(node("small", {"cpu": "2"}))
    await kube.start_with(leaf("batch"))
    timeout = "placeholderTimeoutInSeconds=1"

    hard = await admin.create(driver("hard", 3, parameters=f"{timeout} junk gangSchedulingStyle=Hard"))
    await kube.status(hard, phase="Failed", reason="ResourceReservationTimeout")
    assert not await kube.node_of(hard)
    soft = await admin.create(driver("soft", 3, parameters=timeout))
    await kube.bound(soft)
    await kube.event(soft, "GangTimedOut")

    # Unused placeholders give their room back, and a failed gang's ID may be used again.
    await admin.delete(soft)
    await admin.delete(hard)
    again = await admin.create(driver("hard", 1, parameters=f"{timeout} gangSchedulingStyle=Hard"))
    await kube.bound(again)
    await kube.place(job("after", "batch"))
    assert (await admin.get(again))["status"]["phase"] == "Pending"


async def test_turning_task_groups_off_frees_a_gang_that_waits(kube, admin):
    await admin.create(node("small", {"cpu": "2"}))
    await kube.start_with(leaf("batch"))
    await kube.waits(stuck := await admin.create(driver("stuck", 3)), "Unschedulable")
    await admin.patch(configuration(), {"data": {"service.disableGangScheduling": "True"}})
    await kube.bound(stuck)


async def test_room_comes_back_when_the_driver_ends_and_is_found_again_when_a_node_goes(kube, admin):
    await kube.create(*(node(name, ONE_CPU) for name in "ab"))
    await kube.start_with(leaf("batch"), leaf("idle"))
    first = await admin.create(driver("first", 1))
    (spare,) = {"a", "b"} - {await kube.bound(first)}
    rival = await admin.create(job("rival", "idle"))  # its queue puts it first in line
    await kube.waits(rival, "Unschedulable")

    await admin.delete(node(spare))
    await kube.seen_pods()
    await admin.create(node("c", ONE_CPU))
    assert await kube.place(executors("first", 1)[0]) == "c"

    await kube.finish(first, *executors("first", 1))
    await kube.bound(rival)
    await kube.finish(rival)
    second = await admin.create(driver("second", 1))
    await kube.bound(second)
    await kube.finish(second, phase="Failed")
    await kube.all_bound(await admin.create_all([job("x", "batch"), job("y", "batch")]))


async def test_a_gang_that_cannot_be_read_or_admitted_says_why(kube, admin):
    await admin.create(node("big"))
    shim = await kube.start_with(leaf("batch", 4), leaf("other"))
    unreadable = await admin.create(
        member("bad", "0", "g", groups=[task_group("g", 2, "lots")], queue="other")
    )
    huge = await admin.create(driver("huge", 9))
    await kube.bound(unreadable)
    await kube.event(unreadable, "InvalidTaskGroups", "'lots' is not a quantity")
    assert "root.batch allows only" in (await kube.status(huge, reason="ApplicationRejected"))["message"]

    # A job that runs is not failed because its queue would no longer admit it.
    shim.kill()
    *fitting, last = executors("grown", 4)
    await kube.create(driver("grown", 9, nodeName="big"), *fitting)
    await kube.restart()
    await kube.all_bound(fitting)
    await kube.waits(await admin.create(last), "SchedulingSkipped")


async def test_pods_that_name_no_application_still_make_a_gang(kube, admin):
    annotations = {YK + "task-groups": json.dumps([task_group("g", 3)]), YK + "task-group-name": "g"}
    await admin.create(node("small", {"cpu": "2"}))
    await kube.started()
    await kube.place(pod("plain"))
    pods = await admin.create_all(pod(f"m-{n}", ONE_CPU, annotations=annotations) for n in range(3))
    for each in pods:
        await kube.waits(each, "Unschedulable")
    await admin.create(node("more", ONE_CPU))
    await kube.all_bound(pods)

    # The next run's pods arrive while those of this one are still stopping.
    for each in pods:
        await admin.delete(each, grace_seconds=300)
    await admin.delete(pods[0])
    await kube.seen_pods()
    again = await admin.create(pod("again", ONE_CPU, annotations=annotations))
    await kube.waits(again, "Unschedulable", "its gang")
    for each in pods[1:]:
        await admin.delete(each)
    await kube.bound(again)


async def test_a_preempted_gang_starts_again_only_as_a_whole(kube, admin):
    def workers(*numbers):
        return [member("low", f"w{n}", "g", groups=[task_group("g", 3)]) for n in numbers]

    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100)
    await kube.create(urgent, node("only", {"cpu": "3"}))
    properties = {"fairhorn.preemption.within": "priority", "preemption.delay": "1ms"}
    await kube.start_with(leaf("batch", properties=properties))
    await kube.all_bound(await admin.create_all(workers(0, 1)))

    high = await admin.create(job("high", "batch", priorityClassName="urgent"))
    for victim in workers(0, 1):
        await kube.terminating(victim)
    replacements = await admin.create_all(workers(2, 3))
    for victim in workers(0, 1):
        await admin.delete(victim)
    await kube.bound(high)
    for each in replacements:
        await kube.waits(each, "Unschedulable", "its gang")
    await kube.finish(high)
    await kube.all_bound(replacements)


async def test_a_gang_keeps_its_room_when_only_the_scheduler_restarts(kube, admin, fairhorn):
    address = free_address()
    scheduler = fairhorn("serve", "--grpc", address, "--http", "off")
    await admin.create(node("a", {"cpu": "4"}))
    shim = await kube.start_with(leaf("batch"), flags=("--scheduler", address))
    await kube.place(driver("first", 2))
    await kube.place(executors("first", 1)[0])
    second = await admin.create(driver("second", 1))
    await kube.waits(second, "Unschedulable")

    scheduler.kill()
    fairhorn("serve", "--grpc", address, "--http", "off")
    await kube.until_logged(shim, "reconnected to the scheduler")
    await kube.place(executors("first", 2)[1])
    assert not await kube.node_of(second)
    await kube.finish(driver("first", 2), *executors("first", 2))
    await kube.bound(second)


async def test_each_ray_jobs_submitter_takes_the_place_that_its_own_cluster_holds(kube, admin):
    groups = json.dumps([task_group("head", 1), task_group("workers", 1), task_group("submitter", 1)])

    def ray(job, group, kind, owner, **spec):
        annotations = {YK + "task-groups": groups, YK + "task-group-name": group}
        return owned_by(pod(f"{job}-{group}", ONE_CPU, annotations=annotations, **spec), kind, owner)

    def cluster(job):
        owner = "RayCluster", f"{job}-x7k2p"
        return [ray(job, "head", *owner, serviceAccountName="autoscaler"), ray(job, "workers", *owner)]

    await admin.create(node("a", {"cpu": "6"}))
    await kube.started()
    for name in ("first", "second"):
        await kube.all_bound(await admin.create_all(cluster(name)))
    await kube.place(submitter := ray("second", "submitter", "Job", "second"))

    # The first job's place is still held when the second has gone.
    await kube.finish(submitter, *cluster("second"))
    await kube.place(pod("filler", {"cpu": "3"}))
    await kube.place(ray("first", "submitter", "Job", "first"))
