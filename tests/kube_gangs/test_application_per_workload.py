"""`--application-per-workload`."""

from tests.cluster.admin import PODS
from tests.cluster.builders import manifest, node, pod
from tests.cluster.waiting import eventually
from tests.kube.bench import YK
from tests.kube_gangs.jobs import end, job, live_pods
from tests.kube_gangs.workloads import leaf, owned_by

FLAG = "--application-per-workload"


async def test_workloads_take_turns_and_preempt_each_other_inside_a_queue(kube, admin, job_controller):
    def replica(revision):
        labels = {"pod-template-hash": revision, "queue": "web"}
        return owned_by(pod(f"web-{revision}", labels=labels), "ReplicaSet", f"web-{revision}")

    by_priority = {"fairhorn.preemption.within": "priority", "preemption.delay": "1ms"}
    leaves = (
        leaf("default", maxapplications=1),
        leaf("web", maxapplications=1),
        leaf("ml", properties=by_priority),
    )
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100)
    await kube.create(node("a", {"cpu": "4"}), urgent, job("first", 2), job("low", 2, labels={"queue": "ml"}))
    await kube.start_with(*leaves, flags=[FLAG])
    await kube.all_bound(first := await live_pods(admin, 2, "job-name=first"))
    await kube.all_bound(await live_pods(admin, 2, "job-name=low"))

    # The ID that the webhook fills in is no choice of the user's.
    await admin.create(job("second", 1, labels={YK + "app-id": "yunikorn-default-autogen"}))
    (second,) = await live_pods(admin, 1, "job-name=second")
    await kube.waits(second, "SchedulingSkipped", "application")
    await kube.waits(await admin.create(pod("bare")), "SchedulingSkipped", "application")
    await kube.place(replica("old"))
    await kube.place(replica("new"))

    async def victims():
        pods = (await admin.list(PODS)).values()
        return [
            each["metadata"]["labels"]["job-name"] for each in pods if "deletionTimestamp" in each["metadata"]
        ]

    await admin.create(job("high", 1, labels={"queue": "ml"}, priorityClassName="urgent"))
    assert await eventually(victims) == ["low"]
    await end(admin, *first)
    await kube.bound(second)
