"""Gangs by `fairhorn/gang-min` and `fairhorn/gang`."""

import yaml

from tests.cluster.admin import ROOT
from tests.cluster.builders import node, pod
from tests.kube_gangs.jobs import collect, end, give_cpus, job, live_pods, short_of_room
from tests.kube_gangs.workloads import leaf, owned_by, plugins_group

MIN, NAME = "fairhorn/gang-min", "fairhorn/gang"


def annotated(name, minimum=None, gang=None, **fields):
    annotations = {key: value for key, value in ((MIN, minimum), (NAME, gang)) if value is not None}
    return pod(name, {"cpu": "1"}, annotations=annotations, **fields)


async def test_a_job_starts_whole_and_finishes_over_retries_and_a_restart(kube, admin, job_controller):
    train = job("train", 3, 5, annotations={MIN: "3"})
    train["spec"]["backoffLimitPerIndex"] = 1
    await kube.create(node("a", {"cpu": "2"}), train)
    shim = await kube.start_with(leaf("default"))

    async def live(count):
        return await live_pods(admin, count, "job-name=train")

    await short_of_room(kube, pods := await live(3))
    await give_cpus(admin, 3)
    await kube.all_bound(pods)

    # One retry joins the others.
    await end(admin, pods[0], phase="Failed")
    await kube.all_bound(pods := await live(3))

    # Index 0 fails for good and three others succeed, unseen, and their pods are deleted.
    shim.kill()
    await end(admin, pods[0], phase="Failed")
    await end(admin, *pods[1:])
    fourth, last = await live(2)
    await collect(admin, *pods)
    await give_cpus(admin, 1)
    await kube.restart()
    await short_of_room(kube, [fourth, last])
    await give_cpus(admin, 2)
    await kube.all_bound([fourth, last])

    # When all that is left fails, its retries do not wait for those that are done.
    await end(admin, fourth, last, phase="Failed")
    await kube.all_bound(await live(2))

    await admin.create(yaml.safe_load((ROOT / "examples" / "gang-job.yaml").read_text()))
    await short_of_room(kube, pods := await live_pods(admin, 4, "job-name=together"))
    await give_cpus(admin, 3)
    await kube.all_bound(pods)

    # KAI gives the size on the Job. It may come after the pods.
    late = await admin.create(job("late", 2))
    await kube.waits((pods := await live_pods(admin, 2, "job-name=late"))[0], "Unschedulable")
    for size, reason, saying in [
        ("two", "SchedulingSkipped", "batch-min-member"),
        ("2", "Unschedulable", "gang"),
    ]:
        await admin.patch(late, {"metadata": {"annotations": {"kai.scheduler/batch-min-member": size}}})
        await kube.waits(pods[0], reason, saying)


async def test_who_is_in_a_gang(kube, admin):
    await admin.install_kinds("plugins-podgroups", "volcano-podgroups")
    await admin.create(node("a", {"cpu": "20"}))
    await kube.start_with(leaf("default"))

    # Not the pods of an earlier controller of the same name.
    old, new = (owned_by(annotated(name, "2"), "Job", "j") for name in ("old", "new"))
    new["metadata"]["ownerReferences"][0]["uid"] = "another"
    for each in (old, new):
        await kube.waits(await admin.create(each), "SchedulingSkipped", "gang")

    # A name joins the pods of any controllers. One may give the size for all, and the largest counts.
    silent = await admin.create(owned_by(annotated("silent", gang="g"), "Job", "one"))
    await kube.waits(silent, "SchedulingSkipped", "no pod of its gang gives a size")
    await kube.create(annotated("large", " 4 ", "g"), small := annotated("small", "2", "g"))
    await kube.waits(small, "SchedulingSkipped", "gang")
    await kube.create(last := annotated("last", gang="g"))
    await kube.all_bound([silent, small, last])

    # A member that another scheduler places is not waited for.
    await admin.create(annotated("theirs", "2", "mixed", schedulerName="default-scheduler"))
    await kube.place(annotated("ours", "2", "mixed"))

    await admin.create(plugins_group("explicit", 1))
    await kube.place(annotated("grouped", "9", "h", labels={"scheduling.x-k8s.io/pod-group": "explicit"}))
    await kube.place(annotated("single", "1"))

    # Volcano's controller may yet give its pods a group.
    late = annotated("late", "1")
    late["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = "ml"
    await kube.waits(await admin.create(late), "SchedulingSkipped", "Volcano's controller")

    # Pods beyond the minimum are elastic.
    enough = [annotated(f"elastic-{n}", "2", "elastic") for n in range(2)]
    await kube.create(*enough, annotated("extra", "2", "elastic", nodeSelector={"no": "node"}))
    await kube.all_bound(enough)
    assert await kube.none_bound([old, new])

    for number, value in enumerate(["", "0", "-1", "2.0", "two", "٢", "1" * 5000]):
        bad = await admin.create(annotated(f"bad-{number}", value, "bad"))
        assert len(await kube.waits(bad, "SchedulingSkipped", f"annotation {MIN} is '{value[:9]}")) < 300
    await kube.waits(
        await admin.create(annotated("odd", "1", "a~1")), "SchedulingSkipped", f"{NAME} is 'a~1'"
    )
    await kube.waits(
        await admin.create(alone := annotated("alone", "2")), "SchedulingSkipped", "no controller"
    )

    # A correction applies to a waiting pod, and a mistake does not disturb a running one.
    await admin.patch(alone, {"metadata": {"annotations": {NAME: "g"}}})
    await kube.bound(alone)
    await admin.patch(alone, {"metadata": {"annotations": {NAME: None, MIN: "x"}}})
    await kube.place(annotated("later", gang="g"))
