"""What a new leader finds: the last good configuration, and the queues that running work is in."""

import asyncio

from tests.cluster.builders import config_map, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, http_get, job, logged, queues

ONE = {"cpu": "1"}
COPY = config_map("fairhorn-last-good", {})


def capped(cores, *names):
    return queues(*({"name": name, "resources": {"max": {"vcore": cores}}} for name in names))


def configs(text, **settings):
    return config_map("yunikorn-configs", {"queues.yaml": text, **settings})


async def invalid_gauge_is(address, value):
    async def scraped():
        return f"\nfairhorn_configuration_invalid {value}.0\n" in (await http_get(address, "/metrics"))[1]

    await eventually(scraped)


async def test_the_last_good_queues_outlast_a_typo_and_a_restart(kube, admin):
    await kube.create(node("n"), configs(capped(1, "a")))
    address = free_address()
    shim = await kube.started("--http", address)
    await eventually(lambda: admin.exists(COPY))
    first_copy = await admin.get(COPY)
    await admin.patch(configs(""), configs(capped(2, "a") + "\n#" + " long enough to be gzipped" * 4000))

    async def copied_again():
        return await admin.get(COPY) != first_copy

    await eventually(copied_again)
    await admin.patch(configs(""), configs(capped(3, "a").replace("resources", "resuorces")))
    await invalid_gauge_is(address, 1)
    shim.kill()

    pods = [await kube.create(job(f"p{n}", "root.a")) for n in range(3)]
    await kube.started("--http", address)
    await kube.bound(pods[1])
    await kube.waits(pods[2], "SchedulingSkipped", "root.a")
    await invalid_gauge_is(address, 1)

    await admin.patch(configs(""), configs(capped(3, "a")))
    await kube.bound(pods[2])
    await invalid_gauge_is(address, 0)


async def test_queues_under_a_misspelt_key_lift_no_quota(kube, admin):
    await kube.create(node("n"), config_map("yunikorn-configs", {"notes.yaml": "no queues yet"}))
    address = free_address()
    shim = await kube.started("--http", address)
    await admin.patch(configs(""), configs(capped(1, "default")))

    async def copied():
        return (await admin.get(COPY))["data"]["queues.yaml"]

    await eventually(copied)
    await admin.patch(configs(""), {"data": {"queues.yaml": None, "queues.yml": capped(2, "default")}})
    await kube.event(configs(""), "InvalidConfiguration", "no key queues.yaml, only notes.yaml, queues.yml")
    shim.kill()

    await kube.started("--http", address)
    await invalid_gauge_is(address, 1)
    await kube.place(pod("first", ONE))
    await kube.waits(await kube.create(pod("second", ONE)), "SchedulingSkipped", "root.default")
    await admin.delete(configs(""))
    await invalid_gauge_is(address, 0)


async def test_a_config_map_that_is_deleted_and_made_again_lifts_no_quota(kube, admin):
    await kube.create(node("n"), configs(capped(1, "default")))
    pods = [await kube.create(pod(f"p{n}", ONE)) for n in range(3)]
    await kube.started()
    await kube.waits(pods[2], "SchedulingSkipped")
    await admin.delete(configs(""))
    await asyncio.sleep(0.3)
    await admin.create(configs(capped(2, "default")))
    await kube.bound(pods[1])
    await kube.seen_pods()
    assert not await kube.node_of(pods[2])


async def test_a_role_that_lacks_the_newer_grants_still_serves(kube, proxy):
    for kind in ("daemonsets", "poddisruptionbudgets", "csinodes", "volumeattachments", "fairhorn-last-good"):
        proxy.fail("GET", f"/{kind}", 403, times=None)
    shim = await kube.started(via=proxy)
    await kube.create(node("n"))
    await kube.place(pod("p", ONE))
    warnings = [line for line in logged(shim, "not available; will look again") if line["level"] == "warning"]
    assert len(warnings) == 4


async def test_a_damaged_copy_is_not_used(kube, admin):
    await kube.create(node("n"), configs("partitions: 3"), COPY | {"data": {"queues.yaml": "partitions: 4"}})
    waiting = await kube.create(job("p", "root.a"))
    shim = kube.start()
    await kube.until_logged(shim, "not scheduling: there is no last good configuration")
    await admin.patch(configs(""), configs(capped(1, "a")))
    await kube.bound(waiting)


async def test_a_fault_in_the_config_file_shows_in_the_metric(kube, fairhorn, tmp_path):
    file, scheduler, address = tmp_path / "queues.yaml", free_address(), free_address()
    file.write_text(capped(1, "a"))
    fairhorn("serve", "--grpc", scheduler, "--http", "off")
    await kube.started("--config", file, "--scheduler", scheduler, "--http", address)
    file.write_text("partitions: 3")
    await invalid_gauge_is(address, 1)
    file.write_text(capped(2, "a"))
    await invalid_gauge_is(address, 0)


async def test_running_work_stays_in_its_queue_over_a_restart(kube, admin):
    await kube.create(node("n"), configs(capped(1, "default", "spark", "edited", "other")))
    shim = await kube.started()
    await kube.place(pod("names-none", ONE))
    await kube.place(driver := pod("driver", labels={"applicationId": "etl", "queue": "root.spark"}))
    await kube.place(pod("executor", ONE, labels={"applicationId": "etl"}))
    await admin.delete(driver)
    await kube.place(edited := job("edited", "root.edited"))
    await admin.patch(edited, {"metadata": {"labels": {YK + "queue": "root.other"}}})
    shim.kill()

    full = ("default", "spark", "edited")
    waiting = {queue: await kube.create(job(f"next-{queue}", f"root.{queue}")) for queue in full}
    await kube.started()
    for queue, body in waiting.items():
        await kube.waits(body, "SchedulingSkipped", f"root.{queue}")
    await kube.place(job("unrelated", "root.other"))


async def test_running_work_keeps_its_user_over_a_restart_once_the_first_pod_is_gone(kube, admin):
    def of_cluster(name, requests=None, **spec):
        return pod(name, requests, labels={"applicationId": "ray", "queue": "root.ml"}, **spec)

    most = {"resources": {"max": {"vcore": 1}}, "submitacl": "system:serviceaccount:default:head"}
    await kube.create(node("n"), configs(queues({"name": "ml", **most}, submitacl="")))
    shim = await kube.started()
    await kube.place(head := of_cluster("head", serviceAccountName="head"))
    await kube.place(of_cluster("worker", ONE, annotations={"fairhorn/service-account": "stale"}))
    await admin.delete(head)
    shim.kill()

    await kube.started()
    later = await kube.create(job("later", "root.ml", serviceAccountName="head"))
    await kube.waits(later, "SchedulingSkipped", "root.ml")


async def test_a_reloaded_setting_applies_or_is_said_to_need_a_restart(kube, admin):
    text = queues({"name": "default", "maxapplications": 1})
    await kube.create(node("n"), configs(text))
    shim = await kube.started()
    await kube.place(pod("first"))
    await kube.place(pod("same-application"))
    settings = {"admissionController.filtering.generateUniqueAppId": "True", "service.clusterId": "west"}
    await admin.patch(configs(""), configs(text, **settings))
    await kube.until_logged(shim, "reloaded the configuration")
    await kube.waits(await kube.create(pod("own-application")), "SchedulingSkipped", "application")
    assert [line["setting"] for line in logged(shim, "a changed setting needs a restart")] == [
        "service.clusterId"
    ]
