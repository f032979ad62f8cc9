"""An operator's commands, against `fairhorn kube`."""

import asyncio

import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app as cli
from tests.cluster.builders import config_map, namespace, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, job, queues
from tests.kube_gangs import test_job_sets as job_sets
from tests.kube_gangs import test_leader_worker_sets as leader_worker_sets
from tests.kube_gangs.workloads import (
    driver,
    executors,
    leaf,
    owned_by,
    plugins_group,
    plugins_pod,
    volcano_group,
    volcano_pod,
)

STORED = "/api/v1/namespaces/default/configmaps/fairhorn-overrides"
ON_HOLD = "SchedulingSkipped", "an operator has put it on hold"


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def operate(address):
    async def operate(*arguments, status=0):
        command = await asyncio.to_thread(CliRunner().invoke, cli, [*arguments, "--scheduler", address])
        assert command.exit_code == status, command.output
        return command.output

    return operate


def of_job(name, number, **fields):
    return owned_by(pod(f"{name}-{number}", {"cpu": "1"}, **fields), "Job", name)


async def test_a_workload_is_held_moved_and_raised_alone_and_stays_so_over_a_failover(
    kube, admin, address, operate
):
    tree = queues(leaf("default", submitacl="*"), leaf("urgent", submitacl="*"), leaf("closed"), submitacl="")
    await admin.create(config_map("yunikorn-configs", {"queues.yaml": tree}))
    shim = await kube.restart("--admin", address)
    train, other = await kube.create(of_job("train", 0), of_job("train", 1)), await kube.create(pod("other"))
    await kube.waits(train, "Unschedulable")

    assert "no ACL lets" in await operate("move", "default/job/train", "closed", status=1)
    await operate("hold", "default/train-0")
    await operate("priority", "default/job/train", "-5")
    assert "root.urgent: on hold, priority -5, moved to" in await operate(
        "move", "default/job/train", "urgent"
    )
    await kube.waits(train, *ON_HOLD)
    await kube.waits(other, "Unschedulable")

    shim.kill()
    await admin.create(node("a", {"cpu": "8"}))
    await kube.restart("--admin", address)
    await kube.bound(other)
    later = await kube.create(of_job("train", 2))
    await kube.waits(later, *ON_HOLD)
    told = await operate("explain", "default/job/train")
    assert told.startswith("job/train in root.urgent") and "Operator: on hold, priority -5" in told
    await operate("release", "default/job/train")
    await kube.all_bound([train, later])
    assert "only a job of which nothing runs" in await operate("move", "default/other", "urgent", status=1)


async def test_an_override_passes_to_a_retry_and_not_to_the_next_job_of_that_name(
    kube, admin, address, operate
):
    await kube.start_with(leaf("default"), flags=("--admin", address))
    named = {"labels": {"applicationId": "nightly"}}
    first = await kube.create(of_job("monday", 0, **named))
    await kube.waits(first, "Unschedulable")
    await operate("hold", "nightly")
    await admin.delete(first)
    retry = await kube.create(of_job("monday", 1, **named))
    await kube.waits(retry, *ON_HOLD)

    await admin.delete(retry)
    forged = {"fairhorn/override": '{"held": true}'}
    await kube.waits(await kube.create(of_job("tuesday", 0, annotations=forged, **named)), "Unschedulable")

    async def forgotten():
        return (await admin.get(STORED))["data"] == {"overrides.json": "[]"}

    await eventually(forgotten)


async def test_gangs_stay_held_as_they_change_and_start_whole_on_release(kube, admin, address, operate):
    await admin.install_kinds("plugins-podgroups")
    await kube.start_with(leaf("default"), leaf("batch"), flags=("--admin", address))
    group = await kube.create(plugins_group("mpi", 3))
    members = [await kube.create(plugins_pod("mpi", number)) for number in range(3)]
    spark = await kube.create(driver("spark", 2))
    for each in (members[0], spark):
        await kube.waits(each, "Unschedulable")
    await operate("hold", "default/podgroup/mpi")
    await operate("hold", "spark")
    await admin.patch(group, {"spec": {"minMember": 2}})  # for which its application is submitted anew
    await admin.create(node("a", {"cpu": "8"}))
    await kube.place(job("bystander", "batch"))
    for each in (*members, spark):
        await kube.waits(each, *ON_HOLD)
    await operate("release", "default/mpi-1")
    await operate("release", "default/spark-driver")
    await kube.all_bound([*members, spark])


async def test_a_paused_queue_shows_autoscalers_nothing_until_it_resumes(kube, admin):
    def configured(paused):
        tree = queues(leaf("batch", properties={"fairhorn.paused": paused}))
        return config_map("yunikorn-configs", {"queues.yaml": tree})

    await admin.create(configured(True))
    await kube.restart()
    waiting = await kube.create(job("etl", "batch"))
    await kube.waits(waiting, "SchedulingSkipped", "queue root.batch is paused")
    await admin.patch(configured(True), configured(False))
    await kube.waits(waiting, "Unschedulable")


async def test_two_drivers_that_fill_their_queue_are_told_of_gangs_and_maxapplications(
    kube, admin, address, operate
):
    await admin.create(node("a", {"cpu": "8"}))
    await kube.start_with(leaf("batch", 2), flags=("--admin", address))

    def spark(app, role):
        labels = {"spark-app-selector": app, "spark-role": role, "queue": "batch"}
        return pod(f"{app}-{role}", {"cpu": "1"}, labels=labels)

    for app in ("left", "right"):
        await kube.place(spark(app, "driver"))
    for app in ("left", "right"):
        await kube.waits(await kube.create(spark(app, "executor")), "SchedulingSkipped")
    remedy = (await operate("explain", "default/left-executor")).partition("Remedy:")[2].splitlines()[0]
    assert all(word in remedy for word in ("left", "right", "gangs", "maxapplications")), remedy


async def test_a_moved_gang_starts_whole_in_its_new_queue_and_a_new_leader_finds_it_there(
    kube, admin, address, operate
):
    await admin.create(node("a", {"cpu": "8"}))
    shim = await kube.start_with(leaf("batch", 3), leaf("urgent", 3), flags=("--admin", address))
    await kube.place(job("filler", "batch", "2"))
    spark = await kube.create(driver("spark", 2))
    await kube.waits(spark, "SchedulingSkipped")
    await operate("move", "default/spark-driver", "urgent")
    await kube.bound(spark)
    assert "it keeps its 3 allocations" in await operate("hold", "spark")
    await operate("release", "spark")

    shim.kill()
    await kube.restart("--admin", address)
    await kube.waits(await kube.create(job("rival", "urgent")), "SchedulingSkipped", "root.urgent")
    await kube.all_bound(await admin.create_all(executors("spark", 2)))
    assert " in root.urgent" in await operate("explain", "default/spark-exec-1")


async def test_a_job_sets_override_covers_its_later_stages_and_its_restarts(kube, admin, address, operate):
    await admin.install_definition(job_sets.KIND)
    stages = job_sets.replicated("data", 1, 1), job_sets.replicated("node", 1, 1, after="data")
    train = await kube.create(node("a", {"cpu": "8"}), job_sets.job_set("train", *stages))
    await kube.start_with(leaf("default", 1), leaf("urgent"), flags=("--admin", address))
    await kube.place(job("filler", "default"))

    def member(role, attempt):
        body = pod(f"{role}-{attempt}", {"cpu": "1"}, labels=job_sets.labels_of(train, role, attempt))
        return owned_by(body, "Job", f"{role}-{attempt}")

    data = await kube.create(member("data", 0))
    await kube.waits(data, "SchedulingSkipped", "root.default")
    await operate("move", "default/jobset/train", "urgent")
    await kube.bound(data)
    await kube.finish(data)
    await kube.place(worker := member("node", 0))
    await operate("hold", "default/node-0")
    await kube.finish(worker, phase="Failed")
    again = await kube.create(member("data", 1))
    await kube.waits(again, *ON_HOLD)
    await operate("release", "default/jobset/train")
    await kube.bound(again)


async def test_workers_behind_their_own_leader_are_told_so_and_share_its_override(
    kube, admin, address, operate
):
    await admin.install_definition(leader_worker_sets.KIND)
    await kube.create(node("a", {"cpu": "8"}), leader_worker_sets.lws("serve", "LeaderReady"))
    await kube.start_with(leaf("default", maxapplications=1), leaf("urgent"), flags=("--admin", address))
    leader, *workers = (owned_by(each, "StatefulSet", "s") for each in leader_worker_sets.group("serve"))
    await kube.place(leader)
    for each in await admin.create_all(workers):
        await kube.waits(each, "SchedulingSkipped", "1 application")
    await operate("priority", "default/serve-0", "7")
    told = await operate("explain", "default/lws/serve")
    assert "its own job's default/serve-0" in told and told.count("Operator: priority 7") == 2, told
    assert "default/serve-0 runs" in await operate("move", "default/serve-0-1", "urgent", status=1)


async def test_no_annotation_wins_a_priority_that_was_meant_for_another(kube, admin, address, operate):
    await kube.start_with(leaf("default"), flags=("--admin", address))
    claims = {YK + "app-id": "default/job/train", "fairhorn/override": '{"priority": 99}'}
    impostor = await kube.create(namespace("other"), pod("mine", namespace="other", annotations=claims))
    for each in (impostor, await kube.create(of_job("train", 0))):
        await kube.waits(each, "Unschedulable")
    await operate("priority", "default/job/train", "1000")
    assert "priority 1000" in await operate("explain", "default/train-0")
    assert "Operator" not in await operate("explain", "other/mine")


async def test_a_group_with_no_pods_is_held_and_moved_and_its_namesake_is_not(kube, admin, address, operate):
    def spark(name):
        return volcano_group(name, 1, queue="full", minResources={"cpu": "2"})

    await admin.install_kinds("volcano-podgroups")
    plain = volcano_group("plain", 1, queue="full")
    await kube.create(
        node("a"), job("filler", "full", "2", nodeName="a"), spark("etl"), spark("again"), plain
    )
    shim = await kube.start_with(leaf("full", 2), leaf("free"), flags=("--admin", address))
    for name in ("podgroup/etl", "podgroup/again", "podgroups.scheduling.volcano.sh/plain"):
        await operate("hold", f"default/{name}")
        assert "root.free: on hold, moved to" in await operate("move", f"default/{name}", "free")
    assert "no application, pod or workload" in await operate("hold", "default/podgroup/none", status=1)
    assert "volcano:plain" not in await operate("apps")

    await admin.delete(spark("again"))
    again = await admin.create(volcano_group("again", 1, queue="free", minResources={"cpu": "2"}))
    await kube.status(again, phase="Inqueue")

    shim.kill()
    await kube.restart("--admin", address)
    await kube.waits(member := await admin.create(volcano_pod("plain", 0)), *ON_HOLD)
    await kube.status(spark("etl"), phase="Pending")
    for name in ("etl", "plain"):
        await operate("release", f"default/podgroup/{name}")
    await kube.status(spark("etl"), phase="Inqueue")
    await kube.bound(member)
    await kube.place(volcano_pod("etl", "driver", serviceAccountName="spark"))
