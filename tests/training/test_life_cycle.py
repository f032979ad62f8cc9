"""Success, failure, restarts and the run policy."""

from datetime import datetime

import pytest

from tests.cluster.admin import condition
from tests.cluster.waiting import eventually
from tests.training.jobs import PLUGINS_GROUPS, SERVICES, pytorchjob, replicas, tfjob

pytestmark = pytest.mark.usefixtures("controller")


def true_conditions(job):
    return [each["type"] for each in job["status"]["conditions"] if each["status"] == "True"]


async def no_group(admin):
    return not await admin.list(PLUGINS_GROUPS)


async def test_conditions_tell_the_story_and_the_last_one_is_the_state(submit):
    job = await submit(tfjob(Chief=1, PS=1))
    await job.has("chief-0", "ps-0")
    assert true_conditions(await job.reaches("Created")) == ["Created"]
    await job.run("chief-0", "ps-0")
    running = await job.reaches("Running", Chief={"active": 1}, PS={"active": 1})
    await job.exit("chief-0")
    done = await job.reaches("Succeeded", Chief={"succeeded": 1}, PS={"succeeded": 1})

    assert true_conditions(done) == ["Created", "Succeeded"]
    assert [each["status"]["conditions"][-1]["type"] for each in (running, done)] == ["Running", "Succeeded"]
    assert running["status"]["startTime"] == done["status"]["startTime"] <= done["status"]["completionTime"]

    async def told():
        reasons = {event["reason"] for event in await job.admin.events(job.name)}
        return reasons == {"TFJobCreated", "TFJobRunning", "TFJobSucceeded"}

    await eventually(told)


@pytest.mark.parametrize(
    ("body", "not_enough", "decisive"),
    [
        (tfjob(Master=1, Worker=1), "worker-0", "master-0"),
        (tfjob(Worker=3), "worker-1", "worker-0"),
        (tfjob(options={"successPolicy": "AllWorkers"}, Worker=2), "worker-0", "worker-1"),
        (pytorchjob(Master=1, Worker=1), "worker-0", "master-0"),
        (pytorchjob(Worker=2), "worker-0", "worker-1"),
        (pytorchjob(options={"elasticPolicy": {}}, Worker=3), None, "worker-2"),
    ],
)
async def test_success_rules(submit, body, not_enough, decisive):
    job = await submit(body)
    await eventually(
        lambda: job.admin.exists(f"/api/v1/namespaces/default/pods/job-{not_enough or decisive}")
    )
    await eventually(lambda: job.admin.exists(f"/api/v1/namespaces/default/pods/job-{decisive}"))
    if not_enough:
        await job.exit(not_enough)
        assert true_conditions(await job.reaches("Created", Worker={"succeeded": 1})) == ["Created"]
    await job.exit(decisive)
    await job.reaches("Succeeded")


@pytest.mark.parametrize(("policy", "code"), [("Never", 137), ("ExitCode", 127)])
async def test_a_permanent_failure_fails_the_job(submit, policy, code):
    job = await submit(tfjob(Worker=replicas(2, policy)))
    pods = await job.has("worker-0", "worker-1")
    assert pods["worker-1"]["spec"]["restartPolicy"] == "Never"
    await job.exit("worker-1", code)
    failed = condition(await job.reaches("Failed", Worker={"failed": 1}), "Failed")
    assert f"job-worker-1 exited with code {code}" in failed["message"]


@pytest.mark.parametrize(("policy", "code"), [("Always", 1), ("OnFailure", 1), ("ExitCode", 128)])
async def test_a_passing_failure_replaces_the_pod(submit, policy, code):
    job = await submit(tfjob(Worker=replicas(1, policy, restartPolicy="Never")))
    pod = (await job.has("worker-0"))["worker-0"]
    assert pod["spec"]["restartPolicy"] == policy.replace("ExitCode", "Never")
    await job.exit("worker-0", code)
    await job.replaced(pod)
    await job.reaches("Restarting", Worker={"failed": 1})
    await job.run("worker-0")
    assert true_conditions(await job.reaches("Running", Worker={"active": 1, "failed": 1})) == [
        "Created",
        "Running",
    ]


async def test_deleting_a_never_replica_fails_the_job(submit, admin):
    job = await submit(tfjob(Worker=1))
    pod = (await job.has("worker-0"))["worker-0"]
    await job.bind("worker-0")
    await job.run("worker-0")
    await admin.delete(pod, grace_seconds=30)
    assert "was deleted" in condition(await job.reaches("Failed"), "Failed")["message"]


async def test_a_deleted_master_that_exits_cleanly_is_replaced_and_is_no_success(submit, admin):
    job = await submit(pytorchjob(Master=1))
    pod = (await job.has("master-0"))["master-0"]
    await job.bind("master-0")
    await job.run("master-0")
    await admin.delete(pod, grace_seconds=30)
    await job.reaches("Restarting")
    await job.exit("master-0")
    await admin.delete(pod)
    await job.replaced(pod)
    assert true_conditions(await job.reaches("Restarting", Master={"failed": 1})) == ["Created", "Restarting"]


@pytest.mark.parametrize(("limit", "tolerated"), [(0, 0), (3, 2)])
async def test_backoff_limit_counts_container_restarts_over_all_pods(submit, limit, tolerated):
    job = await submit(pytorchjob(run={"backoffLimit": limit}, Master=1, Worker=1))
    await job.has("master-0", "worker-0")
    await job.run("master-0", restarts=tolerated)
    await job.reaches("Running")
    await job.run("worker-0", restarts=1)
    assert "backoffLimit" in condition(await job.reaches("Failed"), "Failed")["message"]


async def test_backoff_limit_bounds_replacements_across_a_restart(submit, controller, start_controller):
    job = await submit(tfjob(run={"backoffLimit": 2}, Worker=replicas(1, "ExitCode")))
    pod = (await job.has("worker-0"))["worker-0"]
    for _ in range(2):
        await job.exit("worker-0", 137)
        pod = await job.replaced(pod)
        controller.cancel()
        controller = await start_controller()
    await job.exit("worker-0", 137)
    await job.reaches("Failed", Worker={"failed": 3})


async def test_the_deadline_counts_time_spent_pending(submit):
    job = await submit(tfjob(run={"activeDeadlineSeconds": 2, "cleanPodPolicy": "Running"}, Worker=1))
    failed = await job.reaches("Failed")
    assert "activeDeadlineSeconds" in condition(failed, "Failed")["message"]
    start, end = (datetime.fromisoformat(failed["status"][key]) for key in ("startTime", "completionTime"))
    assert (end - start).total_seconds() >= 2
    await job.has()


@pytest.mark.parametrize(
    ("policy", "left"), [("None", ["chief-0", "ps-0"]), ("Running", ["chief-0"]), ("All", [])]
)
async def test_clean_pod_policy(submit, admin, policy, left):
    job = await submit(tfjob(run={"cleanPodPolicy": policy}, Chief=1, PS=1, Worker=1))
    await job.has("chief-0", "ps-0", "worker-0")
    await job.run("ps-0")
    await job.exit("chief-0")
    await eventually(lambda: no_group(admin))  # it goes last
    await job.has(*left)
    await job.has(*left, path=SERVICES)


async def test_a_finished_job_is_deleted_after_its_ttl(submit, admin):
    kept = await submit(tfjob("kept", run={"ttlSecondsAfterFinished": 3600}, Worker=1))
    job = await submit(tfjob(run={"ttlSecondsAfterFinished": 1}, Worker=1))
    for each in (kept, job):
        await each.has("worker-0")
        await each.exit("worker-0")

    async def gone():
        return not await admin.exists(job.body)

    await eventually(gone)
    await kept.reaches("Succeeded")


async def test_suspending_removes_everything_and_resuming_starts_afresh(submit, admin):
    job = await submit(tfjob(Worker=1))
    pod = (await job.has("worker-0"))["worker-0"]
    await job.bind("worker-0")
    await job.run("worker-0")
    await job.reaches("Running")

    await job.edit(runPolicy={"suspend": True})
    suspended = await job.reaches("Suspended", Worker={})
    assert true_conditions(suspended) == ["Created", "Suspended"]
    assert "startTime" not in suspended["status"]
    await eventually(lambda: no_group(admin))
    await job.has(path=SERVICES)

    # The old pod is still on its way out, and dies badly; that is no failure of the resumed job.
    await job.edit(runPolicy={"suspend": False})
    await job.exit("worker-0", 143)
    await admin.delete(pod)
    await job.replaced(pod)
    resumed = await job.reaches("Created", Worker={})
    assert true_conditions(resumed) == ["Created"]
    assert condition(resumed, "Suspended")["reason"] == "TFJobResumed"
    assert resumed["status"]["startTime"]
    assert await admin.list(PLUGINS_GROUPS)


async def test_suspended_and_foreign_jobs_get_nothing(submit, admin, proxy):
    foreign = await submit(tfjob("foreign", run={"managedBy": "kueue.x-k8s.io/multikueue"}, Worker=1))
    await (await submit(tfjob("held", run={"suspend": True}, Worker=1))).reaches("Suspended")
    await (await submit(tfjob(Worker=1))).has("worker-0")
    assert [request.body["metadata"]["name"] for request in proxy.seen("POST", "/(pods|podgroups)$")] == [
        "job",
        "job-worker-0",
    ]
    assert "status" not in await admin.get(foreign.body)


async def test_scaling_down_and_up_again_is_no_failure(submit, admin):
    job = await submit(tfjob(options={"enableDynamicWorker": True}, Worker=2))
    pod = (await job.has("worker-0", "worker-1"))["worker-1"]
    await job.bind("worker-1")
    await job.run("worker-0", "worker-1")
    await job.edit(tfReplicaSpecs={"Worker": {"replicas": 1}})
    await job.has("worker-0", path=SERVICES)
    await job.edit(tfReplicaSpecs={"Worker": {"replicas": 2}})
    await job.has("worker-0", "worker-1", path=SERVICES)
    await admin.delete(pod)
    await job.replaced(pod)
    await job.reaches("Running", Worker={"active": 1})
