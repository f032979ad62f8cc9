"""Pods that the cluster stops, and pods that would start after their job has ended."""

import pytest

from tests.cluster.admin import condition
from tests.cluster.waiting import eventually
from tests.training.jobs import pytorchjob, replicas, tfjob

NO_RETRIES = {"backoffLimit": 0}


async def running(job, *names):
    pods = await job.has(*names)
    await job.bind(*names)
    await job.run(*names)
    await job.reaches("Running")
    return pods


async def test_a_disrupted_job_queues_again_whole_even_across_a_restart(
    submit, admin, controller, start_controller
):
    job = await submit(pytorchjob(run=NO_RETRIES, Master=replicas(1, "Never"), Worker=replicas(2, "Never")))
    old = await running(job, "master-0", "worker-0", "worker-1")
    started = (await admin.get(job.body))["status"]["startTime"]
    controller.cancel()
    await job.evict("worker-0")
    await job.exit("worker-1", 1)  # it has lost its peer
    controller = await start_controller()
    assert "job-worker-0" in await job.warning("PyTorchJobDisrupted")

    async def master_is_stopping():
        return "deletionTimestamp" in (await admin.get(old["master-0"]))["metadata"]

    await eventually(master_is_stopping)
    controller.cancel()
    await job.exit("master-0")  # as a program that handles SIGTERM does
    await start_controller()
    await job.has("master-0", "worker-0")
    for name in ("master-0", "worker-0"):
        await admin.delete(old[name])
    for pod in old.values():
        await job.replaced(pod)
    queued = await job.reaches("Created", Master={}, Worker={})
    assert condition(queued, "Restarting")["reason"] == "PyTorchJobRequeued"
    assert queued["status"]["startTime"] == started

    await job.exit("worker-1", 1)
    await job.reaches("Failed", Worker={"failed": 1})


async def test_a_deletion_that_was_interrupted_is_finished(
    submit, admin, cluster, controller, start_controller
):
    job = await submit(pytorchjob(run=NO_RETRIES, Master=replicas(1, "Never"), Worker=replicas(1, "Never")))
    old = await running(job, "master-0", "worker-0")
    controller.cancel()
    await job.evict("worker-0")
    cluster.undo_removal(await admin.delete(old["master-0"]))
    assert (await admin.get(old["master-0"]))["metadata"]["deletionGracePeriodSeconds"] == 0

    await start_controller()
    await job.has("worker-0")
    await admin.delete(old["worker-0"])
    for pod in old.values():
        await job.replaced(pod)


@pytest.mark.parametrize(
    ("body", "other"),
    [
        (pytorchjob(run=NO_RETRIES, options={"elasticPolicy": {}}, Worker=2), "worker-1"),
        (pytorchjob(run=NO_RETRIES | {"schedulingPolicy": {"minAvailable": 1}}, Worker=2), "worker-1"),
        (tfjob(run=NO_RETRIES, PS=1, Worker=1), "ps-0"),
    ],
)
async def test_a_job_that_can_do_without_a_replica_has_only_that_one_replaced(
    submit, admin, controller, body, other
):
    job = await submit(body)
    old = await running(job, "worker-0", other)
    await job.evict("worker-0")
    await job.reaches("Restarting")
    await job.exit("worker-0")  # which would be the success of two of these jobs
    await admin.delete(old["worker-0"])
    await job.replaced(old["worker-0"])
    await job.run("worker-0")
    counts = (await job.reaches("Running"))["status"]["replicaStatuses"]
    assert not counts["Worker"].get("failed")
    kept = (await admin.get(old[other]))["metadata"]
    assert (kept["uid"], kept.get("deletionTimestamp")) == (old[other]["metadata"]["uid"], None)


async def test_a_mark_that_no_deletion_follows_is_no_disruption(submit, admin, controller):
    job = await submit(tfjob(Worker=2))
    old = await running(job, "worker-0", "worker-1")
    await admin.set_status(old["worker-1"], conditions=[{"type": "DisruptionTarget", "status": "True"}])
    await job.exit("worker-0")
    assert not condition(await job.reaches("Succeeded"), "Restarting")


async def test_nothing_starts_after_the_success_however_late_it_is_written(submit, admin, controller, proxy):
    job = await submit(pytorchjob(options={"elasticPolicy": {}}, Worker=4))
    await job.has(*(f"worker-{n}" for n in range(4)))
    await job.run("worker-0", "worker-1")
    await job.reaches("Running", Worker={"active": 2})
    slow = proxy.fail("PATCH", "/pytorchjobs/", "stall")
    await job.exit("worker-0")
    await eventually(lambda: slow.hits)
    await job.run("worker-2")
    slow.lift()
    await job.reaches("Succeeded")
    await job.has("worker-0", "worker-1")


async def test_a_failed_job_keeps_only_the_pods_that_have_a_node(submit, controller):
    job = await submit(tfjob(Worker=3))
    await job.has("worker-0", "worker-1", "worker-2")
    await job.bind("worker-0", "worker-1")
    await job.exit("worker-0", 1)
    await job.has("worker-0", "worker-1")
