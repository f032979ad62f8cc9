"""A gang's size is about one run, in PodGroups and in task groups."""

from collections import Counter

import pytest

from fairhorn_shims.kube.gangs.pod_groups.dialect import PodGroupSpec
from fairhorn_shims.kube.gangs.pod_groups.lineup import Lineup, line_up
from tests.cluster.builders import container, manifest, node, pod
from tests.cluster.waiting import eventually
from tests.kube_gangs.workloads import (
    driver,
    executors,
    leaf,
    member,
    owned_by,
    plugins_group,
    plugins_pod,
    task_group,
)


def in_pod_group(name):
    return plugins_pod("g", name)


def in_task_group(name):
    return member("g", name, "workers", groups=[task_group("workers", 3)], queue="default")


WAITS_FOR_GANG = {in_pod_group: ("SchedulingSkipped", "gang"), in_task_group: ("Unschedulable", "gang")}


async def start(kube, admin):
    await admin.install_kinds("plugins-podgroups")
    await kube.create(node("a", {"cpu": "3"}), plugins_group("g", 3))
    return await kube.start_with(leaf("default"))


async def start_only_together(kube, admin, pods):
    """With room for one of the three."""
    await kube.place(filler := pod("filler", {"cpu": "2"}))
    await kube.create(*pods)
    for each in pods:
        await kube.waits(each, "Unschedulable")
    await admin.delete(filler)
    await kube.all_bound(pods)


@pytest.mark.parametrize("make", [in_pod_group, in_task_group])
async def test_successes_let_a_retry_start_alone_and_never_part_of_a_later_run(kube, admin, make):
    def job(name, count=3):
        return [owned_by(make(f"{name}-{n}"), "Job", name) for n in range(count)]

    await start(kube, admin)
    *first, retry = job("first", 4)
    await kube.all_bound(await admin.create_all(first))
    await kube.finish(*first[:2])
    await kube.finish(first[2], phase="Failed")
    for each in first:
        await admin.delete(each)
    await kube.place(filler := pod("filler", {"cpu": "2"}))
    await kube.place(retry)
    await kube.finish(retry)
    await admin.delete(filler)

    # Another Job's first pod is no retry, however long its peers take to come.
    second = job("second", 9)
    await kube.place(filler)
    await kube.waits(await admin.create(second[0]), *WAITS_FOR_GANG[make])
    await admin.delete(second[0])
    await admin.delete(filler)
    await start_only_together(kube, admin, second[3:6])

    # Nor is a full set of pods from a Job that has had successes.
    await kube.finish(*second[3:6])
    await start_only_together(kube, admin, second[6:])


@pytest.mark.parametrize("make", [in_pod_group, in_task_group])
async def test_evicted_members_that_exit_with_0_have_not_succeeded(kube, admin, make):
    await start(kube, admin)
    old = await admin.create_all(make(f"old-{n}") for n in range(3))
    await kube.all_bound(old)
    for each in old[:2]:
        await admin.delete(each, grace_seconds=300)
    await admin.set_status(old[2], conditions=[{"type": "DisruptionTarget", "status": "True"}])
    await kube.finish(*old)
    await kube.place(pod("filler", {"cpu": "1"}))
    for number in range(2):
        new = await admin.create(make(f"new-{number}"))
    await kube.waits(new, *WAITS_FOR_GANG[make])


async def test_a_pod_group_remembers_deleted_successes_across_a_restart(kube, admin):
    async def recorded():
        annotations = (await admin.get(plugins_group("g", 3)))["metadata"].get("annotations", {})
        return annotations.get("fairhorn/succeeded") == '{"job-j":{"":3}}'

    shim = await start(kube, admin)
    *pods, last = (owned_by(in_pod_group(n), "Job", "j") for n in range(4))
    await kube.all_bound(await admin.create_all(pods))
    await kube.finish(*pods)
    await eventually(recorded)
    shim.kill()
    for each in pods:
        await admin.delete(each)
    await admin.create(last)
    await kube.restart()
    await kube.bound(last)


@pytest.mark.parametrize("make", [in_pod_group, in_task_group])
async def test_a_retry_starts_once_its_job_counts_the_members_that_no_leader_saw_end(kube, admin, make):
    await start(kube, admin)
    template = {"spec": {"restartPolicy": "Never", "containers": [container()]}}
    spec = {"completions": 3, "parallelism": 3, "template": template}
    job = await admin.create(manifest("batch/v1", "Job", "j", spec=spec))
    retry = owned_by(make("retry"), "Job", "j")
    retry["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"]
    await kube.place(pod("filler", {"cpu": "2"}))
    await admin.set_status(job, succeeded=1)
    await kube.waits(await admin.create(retry), *WAITS_FOR_GANG[make])
    await admin.set_status(job, succeeded=2)
    await kube.bound(retry)


async def test_a_driver_that_is_run_again_needs_room_for_its_executors_again(kube, admin):
    await admin.create(node("a", {"cpu": "3"}))
    await kube.start_with(leaf("batch"), leaf("default"))
    await kube.place(driver("pi", 2))
    await kube.all_bound(await admin.create_all(executors("pi", 2)))
    await kube.finish(*executors("pi", 2), driver("pi", 2))
    await admin.delete(driver("pi", 2))
    await kube.place(pod("filler", {"cpu": "1"}))
    await kube.waits(await admin.create(driver("pi", 2)), "Unschedulable", "its gang")


@pytest.mark.parametrize(
    ("live", "succeeded", "afresh", "expected"),
    [
        ("w1 w2 w3", {}, True, Lineup(0, frozenset({"w1", "w2"}))),
        ("w1", {"m": 1, "w": 1}, True, Lineup(2, frozenset({"w1"}))),
        ("w1", {"w": 2}, True, Lineup(1, frozenset({"w1"}))),
        ("m1 w1 w2", {"m": 1, "w": 2}, True, Lineup(0, frozenset({"m1", "w1", "w2"}))),
        ("m1 w1 w2", {"w": 1}, False, Lineup(1, frozenset({"m1", "w1"}))),
        ("w1", {"w": 3}, False, Lineup(3, None)),
    ],
)
def test_places_go_by_role(live, succeeded, afresh, expected):
    wants = PodGroupSpec(min_member=3, min_task_member={"m": 1, "w": 2})
    roles = {uid: uid[0] for uid in live.split()}
    assert line_up(wants, roles, Counter(succeeded), afresh=afresh) == expected
