"""The PodGroups of scheduler-plugins and Volcano."""

from tests.cluster.builders import manifest, node, pod
from tests.kube.bench import YK, job
from tests.kube_gangs.workloads import (
    ONE_CPU,
    leaf,
    owned_by,
    plugins_group,
    plugins_pod,
    volcano_group,
    volcano_pod,
)

KINDS = ("plugins-podgroups", "volcano-podgroups")
PREEMPTS_WITHIN = {"fairhorn.preemption.within": "priority", "preemption.delay": "1ms"}


async def test_a_kind_that_is_installed_late_is_noticed_and_its_phases_are_kept(kube, admin):
    await admin.remove_kinds(*KINDS)
    await admin.create(node("a"))
    await kube.start_with(leaf("default"), leaf("ml", 3))
    await kube.place(pod("plain"))
    pods = [*(plugins_pod("g", n) for n in range(3)), plugins_pod("g", "last", "3")]
    await kube.waits(await admin.create(pods[0]), "SchedulingSkipped", "PodGroup g")

    await admin.install_kinds(*KINDS)
    group = await admin.create(plugins_group("g", 3, annotations={YK + "queue": "ml"}))
    await kube.status(group, phase="Pending")
    await admin.create(pods[1])
    await kube.waits(pods[1], "SchedulingSkipped", "gang")
    await admin.create(pods[2])
    await kube.all_bound(pods[:3])
    await kube.status(group, phase="Scheduling")
    await kube.waits(await admin.create(pods[3]), "SchedulingSkipped", "root.ml")

    await kube.finish(*pods[:3], phase="Running")
    await kube.status(group, phase="Running", running=3)
    await kube.finish(*pods[:3])
    await kube.status(group, phase="Finished", succeeded=3)
    # Stragglers need no new gang, whether they waited for the others to finish or came later.
    await kube.bound(pods[3])
    await kube.finish(pods[3])
    await kube.place(plugins_pod("g", "later"))


async def test_a_volcano_gang_has_each_role_and_the_priority_of_its_group(kube, admin):
    await admin.install_kinds(*KINDS)
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100)
    group = volcano_group("g", 3, minTaskMember={"master": 1, "worker": 2}, priorityClassName="urgent")
    older = await kube.create(urgent, group, pod("older", {"cpu": "3"}))
    await kube.started()
    for number in range(4):
        last = await admin.create(volcano_pod("g", number))
    await kube.waits(last, "SchedulingSkipped", "minTaskMember")
    master = await admin.create(volcano_pod("g", "master", role="master"))
    await kube.waits(master, "Unschedulable")

    await admin.create(node("a", {"cpu": "3"}))
    await kube.all_bound([master, volcano_pod("g", 0), volcano_pod("g", 1)])
    await kube.waits(last, "Unschedulable")
    await kube.waits(older, "Unschedulable")


async def test_finished_members_count_after_a_restart_and_a_changed_size_is_followed(kube, admin):
    await admin.install_kinds(*KINDS)
    await kube.create(
        node("a", {"cpu": "16"}), *(plugins_group(name, 3) for name in ("done", "hurt", "shrunk"))
    )
    for group, phase in (("done", "Succeeded"), ("hurt", "Failed")):
        await kube.create(plugins_pod(group, 0, nodeName="a"), plugins_pod(group, 1, nodeName="a"))
        await kube.finish(plugins_pod(group, 0), phase=phase)
    await kube.create(plugins_pod("done", 2), plugins_pod("hurt", 2), plugins_pod("shrunk", 0, nodeName="a"))
    await kube.started()
    await kube.all_bound([plugins_pod("done", 2), plugins_pod("hurt", 2)])

    await kube.finish(plugins_pod("hurt", 1), plugins_pod("hurt", 2), phase="Running")
    await kube.status(plugins_group("hurt", 3), phase="Failed", failed=1, running=2)

    shrunk = await admin.create(plugins_pod("shrunk", 1))
    await kube.waits(shrunk, "SchedulingSkipped", "gang")
    await admin.patch(plugins_group("shrunk", 3), {"spec": {"minMember": 2}})
    await kube.bound(shrunk)
    await kube.place(pod("the-rest", {"cpu": "10"}))
    await kube.waits(await admin.create(pod("too-much", ONE_CPU)), "Unschedulable")


async def test_a_job_that_is_restarted_does_not_lean_on_its_dying_pods(kube, admin):
    await admin.install_kinds(*KINDS)
    group = await kube.create(node("a", {"cpu": "3"}), volcano_group("g", 2))
    await kube.started()
    old = await admin.create_all(volcano_pod("g", f"old-{n}") for n in range(2))
    await kube.status(group, phase="Running")
    for each in old:
        await admin.delete(each, grace_seconds=300)
    await kube.seen_pods()

    new = await admin.create_all(volcano_pod("g", f"new-{n}") for n in range(2))
    for each in new:
        await kube.waits(each, "Unschedulable")
    await admin.delete(old[0])
    await kube.all_bound(new)

    await admin.delete(new[0])
    await admin.create(volcano_pod("g", "too-large", "9"))
    await kube.status(group, phase="Unknown")


async def test_another_schedulers_group_is_left_alone(kube, admin):
    await admin.install_kinds(*KINDS)
    theirs = await admin.create(volcano_group("theirs", 1))
    await admin.create(volcano_pod("theirs", 0, schedulerName="volcano"))
    await kube.started()
    await kube.status(await admin.create(volcano_group("ours", 1)), phase="Inqueue")
    await kube.seen_pods()
    assert await admin.get(theirs) == theirs


async def test_a_groups_class_beats_the_default_and_brings_its_preemption_policy(kube, admin):
    def priority_class(name, value, **fields):
        return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)

    await admin.install_kinds(*KINDS)
    await kube.create(
        priority_class("ordinary", 10, globalDefault=True),
        priority_class("polite", 200, preemptionPolicy="Never"),
        node("a", ONE_CPU),
        low := job("low", "default", nodeName="a"),
        *(volcano_group(name, 1, priorityClassName=name) for name in ("polite", "urgent")),
    )
    await kube.start_with(leaf("default", properties=PREEMPTS_WITHIN))
    await kube.waits(polite := await admin.create(volcano_pod("polite", 0)), "Unschedulable")
    await kube.waits(await admin.create(volcano_pod("urgent", 0)), "Unschedulable")
    assert "deletionTimestamp" not in (await admin.get(low))["metadata"]

    await admin.delete(polite)
    await admin.create(priority_class("urgent", 100))
    await kube.terminating(low)


async def test_a_role_may_be_a_label(kube, admin):
    await admin.install_kinds(*KINDS)
    await kube.create(node("a"), volcano_group("g", 2, minTaskMember={"ps": 1, "worker": 1}))
    await kube.started()
    pods = [
        volcano_pod("g", role, role="", labels={"volcano.sh/task-spec": role}) for role in ("ps", "worker")
    ]
    await kube.all_bound(await admin.create_all(pods))


async def test_plain_volcano_pods_wait_for_the_group_that_comes_after_them(kube, admin):
    def plain(name, owner, queue):
        annotations = {"scheduling.volcano.sh/queue-name": queue}
        return owned_by(pod(name, ONE_CPU, annotations=annotations, schedulerName="volcano"), "Job", owner)

    await admin.install_kinds(*KINDS)
    await admin.create(node("a", {"cpu": "2"}))
    await kube.start_with(leaf("ml"), leaf("closed", "1m"), flags=("--name", "volcano"))
    pods = await admin.create_all(plain(f"w{n}", "train", "ml") for n in range(3))
    await admin.create(volcano_group("podgroup-job-train", 3, queue="ml"))
    forgotten = await admin.create(plain("forgotten", "other", "closed"))
    await kube.waits(forgotten, "SchedulingSkipped", "root.closed")

    for each in pods:
        await kube.waits(each, "SchedulingSkipped", "Volcano's controller")
        await admin.patch(
            each, {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "podgroup-job-train"}}}
        )
    await kube.waits(pods[0], "Unschedulable")
    await admin.create(node("b", ONE_CPU))
    await kube.all_bound(pods)


async def test_running_pods_stay_in_their_queue_over_a_restart_whatever_became_of_their_group(kube, admin):
    await admin.install_kinds(*KINDS)
    await admin.create(node("a"))
    shim = await kube.start_with(leaf("deleted", 1), leaf("edited", 1), leaf("other", 1))
    for name in ("deleted", "edited"):
        await admin.create(volcano_group(name, 1, queue=name))
        await kube.place(volcano_pod(name, 0))
    await admin.delete(volcano_group("deleted", 1))
    await admin.patch(volcano_group("edited", 1), {"spec": {"queue": "other"}})
    shim.kill()

    await kube.restart()
    for name in ("deleted", "edited"):
        await kube.waits(await admin.create(job(f"next-{name}", name)), "SchedulingSkipped", f"root.{name}")
    await kube.place(job("unrelated", "other"))
