"""The tests make each LeaderWorkerSet's pods as its controller and webhook do."""

from tests.cluster.builders import manifest, node, pod
from tests.kube_gangs.jobs import give_cpus, short_of_room, stand_in
from tests.kube_gangs.workloads import leaf

KIND = stand_in("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "v1")
KEY = "leaderworkerset.sigs.k8s.io/"


def lws(name, policy="LeaderCreated"):
    return manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec={"startupPolicy": policy})


def group(name, index=0, size=3, **annotations):
    """The leader, then the workers."""

    def member(worker):
        labels = {"name": name, "group-index": index, "worker-index": worker, "template-revision-hash": "r1"}
        return pod(
            f"{name}-{index}-{worker}".removesuffix("-0"),
            {"cpu": "1"},
            labels={KEY + key: str(value) for key, value in labels.items()},
            annotations={KEY + "size": str(size), **annotations},
        )

    return [member(worker) for worker in range(3)]


async def test_each_group_starts_whole_and_so_does_its_successor(kube, admin):
    await admin.install_definition(KIND)
    first, second = group("llm", 0), group("llm", 1)
    await kube.create(node("a", {"cpu": "5"}), lws("llm"), *first, *second)
    shim = await kube.start_with(leaf("default"))
    await kube.all_bound(first)
    await short_of_room(kube, second)

    shim.kill()
    await admin.delete(first[2])
    await admin.create(first[2])
    await kube.restart()
    await kube.bound(first[2])

    # A new leader comes while the old one's workers still run, and they are no gang for it.
    for each in (*second, first[0]):
        await admin.delete(each)
    await kube.waits(await admin.create(first[0]), "SchedulingSkipped", "gang")
    for each in first[1:]:
        await admin.delete(each)
    await kube.create(*first[1:])
    await kube.all_bound(first)


async def test_workers_that_wait_for_their_leader_are_a_gang_of_their_own(kube, admin):
    await admin.install_definition(KIND)
    await kube.create(node("a", {"cpu": "2"}), lws("ready", "LeaderReady"), lws("exclusive"), lws("apart"))
    await kube.start_with(leaf("default"))
    ready, apart = group("ready"), group("apart")
    apart[0]["metadata"]["annotations"]["fairhorn/gang-min"] = "1"
    for number, (leader, *workers) in enumerate(
        [ready, group("exclusive", **{KEY + "exclusive-topology": "rack"}), apart], 1
    ):
        await give_cpus(admin, 3 * number - 1)
        await kube.place(leader)
        await short_of_room(kube, await admin.create_all(workers))
        await give_cpus(admin, 3 * number)
        await kube.all_bound(workers)

    # A replacement is not cut off from its peers by a change of policy.
    await admin.patch(lws("ready"), {"spec": {"startupPolicy": "LeaderCreated"}})
    await admin.delete(ready[1])
    await kube.place(ready[1])

    await give_cpus(admin, 20)
    leader, *workers = group("unread")
    await kube.waits(await admin.create(leader), "SchedulingSkipped", "LeaderWorkerSet unread")
    await kube.all_bound([leader, *await admin.create_all(workers)])

    leader, *workers = group("ready", 1)
    await kube.waits(await kube.create(*workers), "SchedulingSkipped", "pod ready-1, does not exist")
    await kube.all_bound([await admin.create(leader), *workers])
    await kube.waits(await admin.create(group("ready", 2, "many")[0]), "SchedulingSkipped", "size is 'many'")
