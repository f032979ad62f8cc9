"""Processes that die in mid-burst: every pod ends bound, and no node is overfilled."""

import json
import signal

import pytest

from tests.cluster.builders import namespace, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, http_get, logged

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/fairhorn"
NODES, CORES = 12, 10


@pytest.fixture
async def burst(admin, proxy):
    """Pods that fill the nodes exactly. Of their binds 40 succeed, 10 land unanswered and the rest hang."""
    await admin.create_all(node(f"n{n}", {"cpu": str(CORES)}) for n in range(NODES))
    await admin.create_all(
        pod(f"p{n}", {"cpu": "1"}, labels={"applicationId": f"job{n % 7}"}) for n in range(NODES * CORES)
    )

    def after(count):
        return lambda _: proxy.count("POST", "/binding$") > count

    unanswered = proxy.fail("POST", "/binding$", "stall", times=10, applied=True, when=after(40))
    hanging = proxy.fail("POST", "/binding$", "stall", times=None, when=after(40))

    class Burst:
        async def halfway(self):
            await eventually(lambda: hanging.hits >= 22)

        def go_on(self):
            unanswered.lift()
            hanging.lift()

    return Burst()


async def holder(admin):
    return (await admin.get(LEASE))["spec"].get("holderIdentity")


async def test_the_shim_is_killed(kube, proxy, burst):
    shim = kube.start(via=proxy)
    await burst.halfway()
    shim.kill()
    kube.start()
    await kube.all_bound_within_capacity()


async def test_the_scheduler_is_killed(kube, admin, proxy, burst, fairhorn, tmp_path):
    (tmp_path / "tokens").write_text("a-long-enough-secret write fairhorn\n")
    (tmp_path / "token").write_text("a-long-enough-secret\n")
    address, health = free_address(), free_address()
    serve = ("serve", "--grpc", address, "--http", "off", "--tokens", tmp_path / "tokens")

    async def readiness_is(status):
        return (await http_get(health, "/readyz"))[0] == status

    shim = kube.start("--scheduler", address, "--token-file", tmp_path / "token", "--http", health, via=proxy)
    await eventually(lambda: readiness_is(503))
    server = fairhorn(*serve)
    await burst.halfway()
    server.kill()
    await eventually(lambda: readiness_is(503))
    assert (await http_get(health, "/healthz"))[0] == 200
    surplus = await admin.create(pod("surplus", {"cpu": "1"}))
    fairhorn(*serve)
    await kube.until_logged(shim, "reconnected to the scheduler")
    await eventually(lambda: readiness_is(200))
    burst.go_on()

    await kube.waits(surplus, "Unschedulable")
    await admin.delete(surplus)
    await kube.all_bound_within_capacity()

    intruder = kube.start("--scheduler", address)
    assert await intruder.exited() == 1
    assert "token" in intruder.output and "Traceback" not in intruder.output


async def test_the_leader_is_killed(kube, admin, proxy, burst):
    leader = kube.start("--leader-elect", "--lease-seconds", "6", via=proxy)
    await burst.halfway()
    address = free_address()
    standby = kube.start("--leader-elect", "--http", address)

    async def refuses_and_names_the_leader():
        status, text = await http_get(address, "/ws/v1/partitions")
        return status == 503 and await holder(admin) in text

    await eventually(refuses_and_names_the_leader)
    assert (await http_get(address, "/readyz"))[0] == 200
    assert not logged(standby, "registering")
    leader.kill()
    await kube.all_bound_within_capacity()
    assert json.loads((await http_get(address, "/ws/v1/partitions"))[1])[0]["totalNodes"] == NODES


async def test_a_stopped_leader_finishes_its_binds_and_hands_over_at_once(kube, admin, proxy, burst):
    flags = ("--leader-elect", "--lease-seconds")
    leader = kube.start(*flags, "3600", via=proxy)
    await burst.halfway()
    kube.start(*flags, "15")
    leader.signal(signal.SIGTERM)
    burst.go_on()
    assert await leader.exited() == 0

    handover = proxy.seen("PUT", LEASE)[-1]
    assert handover.body["spec"]["holderIdentity"] == ""
    assert all(bind.status == 201 and bind.at < handover.at for bind in proxy.seen("POST", "/binding$"))
    await kube.all_bound_within_capacity()


async def test_a_shim_that_stops_while_it_waits_for_the_scheduler_logs_no_error(kube, fairhorn):
    address = free_address()
    server = fairhorn("serve", "--grpc", address, "--http", "off")
    shim = await kube.started("--scheduler", address)
    server.kill()
    await kube.until_logged(shim, "lost the scheduler; reconnecting")
    await kube.create(pod("to-be-checked", labels={"queue": "root.default"}))
    for _ in range(3):  # each takes half a second, and its queue is checked after one
        await kube.seen_pods()
    assert await shim.stop() == 0
    assert "Traceback" not in shim.output


async def test_a_leader_that_loses_its_lease_while_it_connects_logs_no_error(kube, proxy):
    await kube.create(pod("to-be-checked", labels={"queue": "root.default"}))
    shim = kube.start("--scheduler", free_address(), "--leader-elect", "--lease-seconds", "3", via=proxy)
    await kube.until_logged(shim, "registering")
    cut = proxy.fail("PUT", "/leases/", 503, times=None)
    await eventually(lambda: proxy.watching("/pods$") == 0)
    cut.lift()
    await kube.until_logged(shim, "registering", count=2)
    assert "Traceback" not in shim.output


async def test_a_leader_cut_off_from_its_lease_stops_and_later_starts_afresh(kube, admin, proxy):
    await kube.create(node("a", {"cpu": "2"}))
    shim = await kube.started("--leader-elect", "--lease-seconds", "3", via=proxy)
    cut = proxy.fail("PUT", "/leases/", 503, times=None)
    await eventually(lambda: proxy.watching("/pods$") == 0)
    await kube.create(pod("squatter", {"cpu": "1"}, nodeName="a"), first := pod("p1", {"cpu": "1"}))
    second = await kube.create(pod("p2", {"cpu": "1"}))
    assert not proxy.seen("POST", "/binding$")
    cut.lift()
    await kube.bound(first)
    await kube.waits(second, "Unschedulable")
    assert shim.exit_code is None


async def test_the_api_server_is_killed(kube, cluster, proxy, burst):
    shim = kube.start(via=proxy)
    await burst.halfway()
    proxy.fail("POST", "/binding$", "reset", times=20)
    burst.go_on()
    await cluster.restart()
    await kube.all_bound_within_capacity()
    await kube.admin.delete(pod("p0"))
    await kube.place(pod("afterwards", {"cpu": "1"}))
    assert shim.exit_code is None


async def test_the_order_of_a_queue_and_its_usage_survive_a_restart(kube, admin):
    await kube.create(node("a"), namespace("team", annotations={YK + "namespace.quota": '{"cpu": "1"}'}))
    shim = await kube.started()

    def member(name):
        return pod(name, {"cpu": "1"}, namespace="team", labels={"applicationId": name})

    await kube.place(running := member("running"))
    eldest = await kube.create(member("zebra"))
    stamp = eldest["metadata"]["creationTimestamp"]

    async def a_second_has_passed():
        return (await admin.create(member("probe"), dryRun="All"))["metadata"]["creationTimestamp"] > stamp

    await eventually(a_second_has_passed)
    line = [eldest, await kube.create(member("worker-9")), await kube.create(member("worker-10"))]
    shim.kill()
    await kube.started()
    for following in line:
        await kube.waits(following, "SchedulingSkipped")
        await admin.delete(running)
        await kube.bound(running := following)
