"""Which pods preemption takes, and for whom."""

from tests.cluster.builders import daemon_set, manifest, node, pod
from tests.kube.bench import job
from tests.kube_gangs.workloads import ONE_CPU, leaf, owned_by, volcano_group, volcano_pod


def owed(cpus):
    return leaf(
        "owed", resources={"guaranteed": {"vcore": str(cpus)}}, properties={"preemption.delay": "1ms"}
    )


def daemon(name, queue="owed", **spec):
    """A DaemonSet's pod for node a."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return owned_by(job(name, queue, affinity={"nodeAffinity": required}, **spec), "DaemonSet", name)


async def is_stopping(admin, body):
    return "deletionTimestamp" in (await admin.get(body))["metadata"]


async def test_a_disruption_budget_puts_its_pods_last_except_those_that_it_can_spare(kube, admin):
    def server(name):
        return pod(name, ONE_CPU, labels={"queue": "spare", "app": "server"}, nodeName="a")

    async def allow(count):
        counts = {"currentHealthy": 2, "desiredHealthy": 2 - count, "expectedPods": 2}
        await admin.set_status(budget, observedGeneration=1, disruptionsAllowed=count, **counts)

    async def takes(victim, asker):
        await admin.create(job(asker, "owed"))
        await kube.terminating(victim)
        await admin.delete(victim)
        await kube.bound(job(asker, "owed"))

    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "server"}}}
    budget = await admin.create(manifest("policy/v1", "PodDisruptionBudget", "server", spec=spec))
    low = manifest("scheduling.k8s.io/v1", "PriorityClass", "low", value=-1)
    plain = job("plain", "spare", nodeName="a")
    servers = [server(f"server-{n}") for n in range(2)]
    for each in servers:  # so that they would be the first choice
        each["spec"]["priorityClassName"] = "low"
    await kube.create(low, node("a", {"cpu": "3"}), plain, *servers)
    await allow(1)
    await kube.start_with(owed(3), leaf("spare"))
    await kube.seen_pods()
    await admin.create(job("first", "owed"))
    await kube.terminating(servers[1])
    await allow(0)
    await admin.delete(servers[1])
    await kube.bound(job("first", "owed"))
    await kube.seen_pods()

    await takes(plain, "second")
    await takes(servers[0], "third")


async def test_a_pod_that_is_being_deleted_spares_another_whoever_scheduled_it(kube, admin, proxy):
    ours = job("ours", "spare", nodeName="a")
    theirs = pod("theirs", ONE_CPU, schedulerName="another", nodeName="a")
    await kube.create(node("a", {"cpu": "4"}), ours, theirs, job("healthy", "spare", "2", nodeName="a"))
    await kube.start_with(owed(2), leaf("spare"), via=proxy)
    for each in (ours, theirs):
        await admin.delete(each, grace_seconds=300)
    asker = await admin.create(job("asker", "owed", "2"))
    await kube.seen_pods()
    for each in (ours, theirs):
        await admin.delete(each)
    await kube.bound(asker)
    assert not proxy.seen("DELETE")


async def test_a_pinned_pod_that_may_not_preempt_does_not(kube, admin):
    polite = manifest("scheduling.k8s.io/v1", "PriorityClass", "polite", value=100, preemptionPolicy="Never")
    await kube.create(polite, node("a", ONE_CPU), victim := job("victim", "spare", nodeName="a"))
    await kube.start_with(owed(1), leaf("spare"))
    await kube.waits(
        waiting := await admin.create(daemon("polite", priorityClassName="polite")), "Unschedulable"
    )
    await kube.seen_pods()
    assert not await is_stopping(admin, victim)
    await admin.delete(waiting)
    await admin.create(daemon("pushy"))
    await kube.terminating(victim)


async def test_a_groups_total_does_not_preempt_for_a_pod_that_may_not(kube, admin):
    def spark(name, **spec):
        group = volcano_group(name, 1, queue="owed", priorityClassName="high", minResources={"cpu": "2"})
        return volcano_pod(name, "driver", **spec), group

    await admin.install_kinds("volcano-podgroups")
    await kube.create(
        manifest("scheduling.k8s.io/v1", "PriorityClass", "polite", value=100, preemptionPolicy="Never"),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100),
        node("a", {"cpu": "2"}),
        victim := job("victim", "spare", "2", nodeName="a"),
        *(polite := spark("polite", priorityClassName="polite")),
    )
    await kube.start_with(owed(2), leaf("spare"))
    await kube.waits(polite[0], "Unschedulable")
    assert not await is_stopping(admin, victim)
    await kube.create(*spark("pushy"))
    await kube.terminating(victim)


async def test_a_daemon_of_its_own_gets_the_room_that_was_kept_for_it(kube, admin, proxy):
    agents = await kube.create(
        node("a", {"cpu": "2"}), daemon_set("agent", ONE_CPU, schedulerName="fairhorn")
    )
    running, older = [await kube.create(job(name, "spare")) for name in ("first", "second")]
    await kube.start_with(leaf("spare"), via=proxy)
    await kube.bound(running)
    await kube.waits(older, "Unschedulable")
    agent = daemon("agent", "spare")
    agent["metadata"]["ownerReferences"][0]["uid"] = agents["metadata"]["uid"]
    await kube.place(agent)
    assert not proxy.seen("DELETE")


async def test_a_preemptor_is_nominated_for_its_victims_node(kube, admin):
    await kube.create(node("a", ONE_CPU), victim := job("victim", "spare", nodeName="a"))
    await kube.start_with(owed(1), leaf("spare"))
    asker = await admin.create(job("asker", "owed"))
    await kube.terminating(victim)
    await kube.status(asker, nominatedNodeName="a")


async def test_a_volcano_pod_is_no_victim_while_its_group_is_not_preemptable(kube, admin):
    await admin.install_kinds("volcano-podgroups")
    group = volcano_group("g", 1, queue="spare")
    group["metadata"]["labels"] = {"volcano.sh/preemptable": "false"}
    await kube.create(node("a", ONE_CPU), group)
    await kube.start_with(owed(1), leaf("spare"))
    await kube.place(precious := volcano_pod("g", 0))
    await kube.waits(await admin.create(job("asker", "owed")), "Unschedulable")
    assert not await is_stopping(admin, precious)

    await admin.patch(precious, {"metadata": {"annotations": {"volcano.sh/preemptable": "true"}}})
    await kube.terminating(precious)
