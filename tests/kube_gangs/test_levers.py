"""An operator's commands, against `fairhorn kube`."""

import asyncio

import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app as cli
from tests.cluster.builders import config_map, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import job, queues
from tests.kube_gangs.workloads import driver, leaf, owned_by, plugins_group, plugins_pod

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
