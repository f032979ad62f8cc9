"""Room that kube-scheduler is about to take. The tests play its part, and the DaemonSet controller's."""

import signal
import time

import msgspec
import pytest

from fairhorn_server import Settings, running
from fairhorn_shims.client import Endpoint
from fairhorn_shims.kube import Options, Shim
from fairhorn_shims.kube.inbound import promises
from fairhorn_shims.kube.outbound import waiting
from fairhorn_shims.kube.translate.daemons import DaemonSet, daemon_pod
from fairhorn_shims.kube.translate.resources import effective_request
from fairhorn_shims.kube.translate.volumes import SELECTED_NODE
from tests.cluster.admin import PODS
from tests.cluster.builders import container, daemon_set, manifest, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import http_get
from tests.kube.storage import claim, late_class, mounts

ONE = {"cpu": "1"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


@pytest.fixture
async def start(cluster, monkeypatch):
    """Runs the shim in this process, where its patience can be set."""
    monkeypatch.setattr(waiting, "_COALESCE_SECONDS", 0.1)
    async with running(Settings(grpc=free_address(), http=None)) as server:

        async def started(background, patience=3600):
            monkeypatch.setattr(promises, "PATIENCE_SECONDS", patience)
            shim = Shim(Options(kubeconfig=cluster.kubeconfig), Endpoint(server.grpc_address), lambda _: [])
            background(shim.run())
            await eventually(shim.ready)
            return shim

        yield started


def foreign(name, requests=ONE, *, tied_to=None, owner=None, **spec):
    if tied_to:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [tied_to]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    body = pod(name, requests, schedulerName="default-scheduler", **spec)
    if owner:
        named = {field: owner["metadata"][field] for field in ("name", "uid")}
        body["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "controller": True, **named}
        ]
    return body


async def bind(admin, body, node):
    name = body["metadata"]["name"]
    binding = manifest("v1", "Binding", name, target={"name": node})
    await admin.request("POST", f"{PODS}/{name}/binding", binding)


async def backlog(kube, count):
    return [await kube.create(pod(f"batch-{n}", ONE)) for n in range(count)]


async def only_these_run(kube, pods, count):
    for each in pods[:count]:
        await kube.bound(each)
    await kube.seen_pods()
    await kube.waits(pods[count], "Unschedulable")


async def test_room_freed_for_a_nominated_pod_is_left_to_it(kube, admin, start, background):
    await kube.create(node("a", {"cpu": "2"}))
    pods = await backlog(kube, 4)
    await start(background)
    await only_these_run(kube, pods, 2)
    agent = await kube.create(foreign("agent"))
    await admin.set_status(agent, nominatedNodeName="a")
    await admin.delete(pods.pop(0))
    await only_these_run(kube, pods, 1)

    await bind(admin, agent, "a")
    await admin.delete(pods.pop(0))
    await only_these_run(kube, pods, 1)  # so it is counted once, not twice


@pytest.mark.parametrize("change", ["cleared", "moved", "deleted"])
async def test_a_nomination_that_ends_frees_its_room(kube, admin, start, background, change):
    agent = await kube.create(node("a", ONE), foreign("agent"))
    await admin.set_status(agent, nominatedNodeName="a")
    pods = await backlog(kube, 1)
    await start(background)
    await only_these_run(kube, pods, 0)
    if change == "deleted":
        await admin.delete(agent)
    else:
        await admin.set_status(agent, nominatedNodeName="b" if change == "moved" else None)
    await kube.bound(pods[0])


@pytest.mark.parametrize("preemptor", ["default-scheduler", "fairhorn"])
async def test_the_room_of_anothers_victim_waits_for_the_nomination(
    kube, admin, start, background, monkeypatch, preemptor
):
    async def preempt(victim):
        mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        await admin.set_status(victim, conditions=[mark | {"message": f"{preemptor}: preempting"}])
        await admin.delete(victim)

    await kube.create(node("a", {"cpu": "2"}))
    pods = await backlog(kube, 5)
    await start(background)
    await only_these_run(kube, pods, 2)
    monkeypatch.setattr(promises, "NOMINATION_SECONDS", 0.1)
    await preempt(pods.pop(0))
    await only_these_run(kube, pods, 2)  # no nomination came

    monkeypatch.setattr(promises, "NOMINATION_SECONDS", 3600)
    await preempt(pods.pop(0))
    await only_these_run(kube, pods, 2 if preemptor == "fairhorn" else 1)


async def test_a_pods_own_nomination_does_not_keep_it_out(kube, admin, start, background):
    own = await kube.create(node("a", ONE), pod("own", ONE))
    await admin.set_status(own, nominatedNodeName="a")
    await start(background)
    await kube.bound(own)


@pytest.mark.parametrize("how", ["new", "untainted", "uncordoned", "labelled", "new DaemonSet"])
async def test_a_node_is_not_filled_before_its_daemons_are_counted(kube, admin, start, background, how):
    pool = {"pool": "batch"}
    agents = daemon_set("agent", {"cpu": "200m"}, nodeSelector=pool)
    before, change = {
        "untainted": ({"taints": [NOT_READY], "labels": pool}, {"spec": {"taints": None}}),
        "uncordoned": ({"unschedulable": True, "labels": pool}, {"spec": {"unschedulable": False}}),
        "labelled": ({}, {"metadata": {"labels": pool}}),
        "new DaemonSet": ({"unschedulable": True, "labels": pool}, {"spec": {"unschedulable": False}}),
        "new": (None, None),
    }[how]
    if before is not None:
        await kube.create(node("a", {"cpu": "3"}, **before))
    if how != "new DaemonSet":
        await kube.create(agents)
    pods = [await kube.create(pod(f"batch-{n}", ONE, nodeSelector=pool)) for n in range(3)]
    await start(background)
    if how == "new DaemonSet":
        await kube.create(agents)
        await kube.seen_pods()
    await (admin.patch(node("a"), change) if change else kube.create(node("a", {"cpu": "3"}, labels=pool)))
    await only_these_run(kube, pods, 2)
    await admin.delete(agents)
    await kube.bound(pods[2])


async def test_a_daemons_room_is_kept_from_template_to_pod_to_replacement(kube, admin, start, background):
    agents = await kube.create(node("a", {"cpu": "4"}), daemon_set("agent", ONE))
    await start(background)
    with_sidecar = {"cpu": "2"}
    agent = await kube.create(foreign("agent-a", with_sidecar, tied_to="a", owner=agents))
    pods = await backlog(kube, 3)
    await only_these_run(kube, pods, 2)
    await bind(admin, agent, "a")
    await admin.delete(agent)
    await only_these_run(kube, pods, 2)


async def test_daemons_that_will_not_come_hold_nothing(kube, start, background):
    taint = {"key": "dedicated", "effect": "NoSchedule"}
    anywhere = [{"operator": "Exists"}]
    await kube.create(
        node("a", ONE, taints=[taint]),
        daemon_set("intolerant", ONE),
        daemon_set("elsewhere", ONE, tolerations=anywhere, nodeSelector={"pool": "other"}),
        daemon_set("named", ONE, tolerations=anywhere, nodeName="b"),
        daemon_set("too-large", {"cpu": "2"}, tolerations=anywhere),
        foreign("gated", tied_to="a", tolerations=anywhere, schedulingGates=[{"name": "later"}]),
    )
    await start(background)
    await kube.place(pod("batch", ONE, tolerations=anywhere))


async def test_a_promise_lapses_if_its_pod_never_comes(kube, admin, start, background):
    nominated = await kube.create(
        node("a", {"cpu": "3"}), daemon_set("agent", ONE), foreign("tied", tied_to="a"), foreign("nominated")
    )
    await admin.set_status(nominated, nominatedNodeName="a")
    await start(background, patience=0.3)
    await kube.place(pod("whole-node", {"cpu": "3"}))


async def test_a_lapsed_promise_is_made_again_when_a_pod_leaves(kube, admin, start, background, monkeypatch):
    await kube.create(node("a", ONE), foreign("tied", tied_to="a"))
    pods = await backlog(kube, 2)
    await start(background, patience=0.1)
    await kube.bound(pods[0])
    monkeypatch.setattr(promises, "PATIENCE_SECONDS", 3600)
    await admin.delete(pods.pop(0))
    await only_these_run(kube, pods, 0)


async def test_a_nomination_lasts_while_its_victim_stops(kube, admin, start, background):
    victim = await kube.create(node("a", {"cpu": "2"}), pod("victim", ONE, nodeName="a"))
    await admin.delete(victim, grace_seconds=3600)
    await admin.set_status(await kube.create(foreign("agent", {"cpu": "2"})), nominatedNodeName="a")
    await start(background, patience=0.05)
    await only_these_run(kube, await backlog(kube, 1), 0)


async def test_room_is_kept_for_a_pod_while_its_volume_is_made(kube, admin, start, background, monkeypatch):
    def database(name):
        return foreign(name, volumes=mounts(name))

    async def select(name, node):
        await admin.patch(claim(name), {"metadata": {"annotations": {SELECTED_NODE: node}}})

    await kube.create(node("a", {"cpu": "3"}), late_class("late"))
    for name in ("slow", "failed", "made-long-ago"):
        await kube.create(claim(name, "late"), database(name))
    await select("made-long-ago", "a")
    await admin.set_status(claim("made-long-ago"), phase="Bound")
    await select("failed", "a")
    await start(background, patience=0.05)
    await select("slow", "a")
    await kube.seen_pods()
    pods = await backlog(kube, 3)
    await only_these_run(kube, pods, 1)

    monkeypatch.setattr(promises, "PATIENCE_SECONDS", 3600)
    await admin.set_status(claim("slow"), phase="Bound")
    await select("failed", None)
    await only_these_run(kube, pods, 2)
    await admin.delete(database("slow"))
    await kube.bound(pods[2])


@pytest.mark.parametrize("paused", [False, True])
async def test_a_placed_pod_is_not_bound_if_its_room_has_been_taken_since(kube, admin, proxy, paused):
    """32 binds hang, so the last pod stands in line with its node chosen."""
    await kube.create(node("a", {"cpu": "33"}))
    await admin.create_all(pod(f"batch-{n}", ONE) for n in range(33))
    hanging = proxy.fail("POST", "/binding$", "stall", times=32, applied=True)
    address = free_address()
    shim = kube.start("--http", address, via=proxy)
    await eventually(lambda: hanging.hits == 32)
    if paused:
        shim.signal(signal.SIGSTOP)
        hanging.lift()  # so the answers to the binds reach it before the news does
        resume_at = time.monotonic() + 1.5
        await kube.create(foreign("agent", nodeName="a"))
        await eventually(lambda: time.monotonic() > resume_at)
        shim.signal(signal.SIGCONT)
    else:
        await kube.create(foreign("agent", nodeName="a"))
        await eventually(lambda: is_counted(address, "agent"))
        hanging.lift()
    (last,) = await eventually(lambda: lone_unbound(kube))
    await kube.waits(pod(last), "Unschedulable")


async def is_counted(address, name):
    return name in (await http_get(address, "/ws/v1/partition/default/nodes"))[1]


async def lone_unbound(kube):
    unbound = [name for name, node in (await kube.placements()).items() if not node]
    assert len(unbound) == 1
    return unbound


def test_a_template_gets_the_defaults_that_its_pods_will():
    limited = container(ports=[{"containerPort": 9100}]) | {
        "resources": {"limits": {"cpu": "2", "memory": "1Ki"}, "requests": {"cpu": "1"}}
    }
    body = daemon_set("agent", None, hostNetwork=True, containers=[limited])
    made = daemon_pod(msgspec.convert(body, DaemonSet))
    assert effective_request(made) == {"vcore": 1000, "memory": 1024, "pods": 1}
    assert made.spec.containers[0].ports[0].host_port == 9100
