"""The tests make each JobSet's Jobs as its controller does, and the real Job controller makes the pods."""

import copy

from tests.cluster.builders import manifest, node, pod
from tests.kube_gangs.jobs import collect, end, give_cpus, job_spec, live_pods, short_of_room, stand_in
from tests.kube_gangs.workloads import leaf

KIND = stand_in("jobset.x-k8s.io", "JobSet", "v1alpha2")
KEY = "jobset.sigs.k8s.io/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def replicated(name, replicas, *sizes, after=None, **template):
    depends = {"dependsOn": [{"name": after, "status": "Complete"}]} if after else {}
    return {"name": name, "replicas": replicas, "template": {"spec": job_spec(*sizes, **template)}, **depends}


def job_set(name, *jobs, annotations=None, **spec):
    spec = {"replicatedJobs": jobs, **spec}
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", name, annotations=annotations, spec=spec)


def labels_of(stored, role, attempt=0):
    meta = stored["metadata"]
    labels = {"jobset-name": meta["name"], "jobset-uid": meta["uid"], "replicatedjob-name": role}
    return {KEY + key: value for key, value in (labels | {"restart-attempt": str(attempt)}).items()}


async def make_jobs(admin, stored, role, attempt=0, suffix=""):
    """Returns their pods."""
    (wanted,) = (each for each in stored["spec"]["replicatedJobs"] if each["name"] == role)
    labels, spec = labels_of(stored, role, attempt), copy.deepcopy(wanted["template"]["spec"])
    owner = {key: stored[key] for key in ("apiVersion", "kind")} | {"controller": True}
    owner |= {key: stored["metadata"][key] for key in ("name", "uid")}
    for index in range(wanted["replicas"]):
        spec["template"]["metadata"]["labels"] = labels | {KEY + "job-index": str(index)}
        job = manifest("batch/v1", "Job", f"{role}-{attempt}-{index}{suffix}", labels=labels, spec=spec)
        job["metadata"]["ownerReferences"] = [owner]
        await admin.create(job)
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return await live_pods(
        admin, wanted["replicas"] * min(spec["parallelism"], spec["completions"]), selector
    )


def pod_of(stored, role, name, index=0, **annotations):
    annotations["batch.kubernetes.io/job-completion-index"] = str(index)
    return pod(name, {"cpu": "1"}, labels=labels_of(stored, role), annotations=annotations)


def alone_in_a_rack(body):
    """What the JobSet's webhook adds to a Job's first pod under exclusive topology."""
    key, name = KEY + "job-key", body["metadata"]["name"]

    def required(*tests):
        term = {
            "topologyKey": "rack",
            "labelSelector": {"matchExpressions": [{"key": key, **t} for t in tests]},
        }
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    body["metadata"]["labels"][key] = name
    body["spec"]["affinity"] = {
        "podAffinity": required({"operator": "In", "values": [name]}),
        "podAntiAffinity": required({"operator": "Exists"}, {"operator": "NotIn", "values": [name]}),
    }
    return body


async def test_each_stage_of_each_attempt_starts_whole(kube, admin, job_controller):
    await admin.install_definition(KIND)
    stages = (
        replicated("data", 1, 1),
        replicated("launcher", 1, 5, 1, after="data"),
        replicated("node", 2, 2, after="data"),
    )
    train = await kube.create(node("a", {"cpu": "4"}), job_set("train", *stages))
    shim = await kube.start_with(leaf("default"))
    await kube.all_bound(data := await make_jobs(admin, train, "data"))
    await end(admin, *data)
    nodes = await make_jobs(admin, train, "node")
    await kube.waits(nodes[-1], "SchedulingSkipped", "gang")
    launcher = await make_jobs(admin, train, "launcher")
    await short_of_room(kube, [*launcher, *nodes])
    await give_cpus(admin, 5)
    await kube.all_bound([*launcher, *nodes])

    # A Job that is made again needs no others, though their pods are gone and the shim has restarted.
    shim.kill()
    await end(admin, *launcher, *nodes)
    await collect(admin, *launcher, *nodes)
    await admin.delete("/apis/batch/v1/namespaces/default/jobs/launcher-0-0")
    again = await make_jobs(admin, train, "launcher", suffix="-again")
    await kube.restart()
    await kube.all_bound(again)

    # The next attempt owes nothing to this one.
    await kube.waits((await make_jobs(admin, train, "launcher", attempt=1))[0], "SchedulingSkipped", "gang")


async def test_no_gang_waits_for_pods_that_cannot_come(kube, admin):
    await admin.install_definition(KIND)
    await kube.create(*(node(name, labels={"rack": name}) for name in "ab"))
    await kube.start_with(leaf("default"))

    async def start_together(*pods):
        for each in pods[:-1]:
            await kube.waits(await admin.create(each), "SchedulingSkipped", "gang")
        await admin.create(pods[-1])
        await kube.all_bound(pods)

    roles = replicated("x", 1, 2), replicated("y", 1, 1)
    ordered = await admin.create(job_set("ordered", *roles, startupPolicy={"startupPolicyOrder": "InOrder"}))
    await start_together(pod_of(ordered, "x", "x0"), pod_of(ordered, "x", "x1", 1))
    await start_together(pod_of(ordered, "y", "y0"))

    led = await admin.create(job_set("led", replicated("x", 2, 2), annotations={EXCLUSIVE: "rack"}))
    firsts = [alone_in_a_rack(pod_of(led, "x", f"first-{number}")) for number in range(2)]
    await start_together(*firsts)
    assert set(await kube.all_bound(firsts)) == {"a", "b"}
    await start_together(pod_of(led, "x", "second-0", 1), pod_of(led, "x", "second-1", 1))

    by_selector = {EXCLUSIVE: "rack", "alpha.jobset.sigs.k8s.io/node-selector": ""}
    pinned = await admin.create(job_set("pinned", replicated("x", 1, 2), annotations=by_selector))
    await start_together(pod_of(pinned, "x", "pinned-0"), pod_of(pinned, "x", "pinned-1", 1))

    apart = {"fairhorn/gang-min": "1"}
    mixed = await admin.create(job_set("mixed", roles[0], replicated("sweep", 1, 50, annotations=apart)))
    await start_together(pod_of(mixed, "sweep", "sweep-0", **apart))
    await start_together(pod_of(mixed, "x", "mixed-0"), pod_of(mixed, "x", "mixed-1", 1))
    await kube.waits(await admin.create(pod_of(mixed, "z", "z0")), "SchedulingSkipped", "no replicated job z")


async def test_pods_wait_until_their_job_set_can_be_read(kube, admin, proxy):
    await admin.install_definition(KIND)
    train = await kube.create(node("a"), job_set("train", replicated("x", 1, 2)))
    bound, waiting = pod_of(train, "x", "bound"), pod_of(train, "x", "waiting", 1)
    bound["spec"]["nodeName"] = "a"
    earlier = pod_of({"metadata": {"name": "train", "uid": "an-earlier-one"}}, "x", "earlier")
    await kube.create(bound, waiting, earlier)
    refusal = proxy.fail("GET", "/jobsets$", 403, times=None)
    await kube.start_with(leaf("default"), via=proxy)
    await kube.waits(waiting, "SchedulingSkipped", "JobSet train (jobset.x-k8s.io) has not been found")
    refusal.lift()
    await kube.bound(waiting)
    await kube.waits(earlier, "SchedulingSkipped", "has not been found")


async def test_a_replicated_job_that_gives_its_own_size_is_not_waited_for(kube, admin, job_controller):
    await admin.install_definition(KIND)
    await kube.create(node("a", {"cpu": "3"}))
    await kube.start_with(leaf("default"))
    sweep = replicated("sweep", 1, 5)
    sweep["template"]["metadata"] = {"annotations": {"kai.scheduler/batch-min-member": "1"}}
    stored = await admin.create(job_set("mixed", replicated("x", 1, 2), sweep))
    assert await kube.all_bound(await make_jobs(admin, stored, "x")) == ["a", "a"]
