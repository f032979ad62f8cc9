"""Queues, quotas, users and the configuration."""

import base64
import gzip
import json

import pytest
import trustme

from tests.cluster.admin import PODS, condition
from tests.cluster.builders import config_map, namespace, node, pod
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.kube.bench import YK, http_get, job, logged, queues


def capped(name, cores):
    return {"name": name, "resources": {"max": {"vcore": str(cores)}}}


async def applications(address):
    """The queue and the user of each application, by ID."""
    status, text = await http_get(address, "/ws/v1/partition/default/applications/active")
    assert status == 200, text
    return {app["applicationID"]: (app["queueName"], app["user"]) for app in json.loads(text)}


async def test_only_pods_within_their_quota_ask_for_nodes(kube, admin):
    await kube.create(namespace("team", annotations={YK + "namespace.quota": '{"cpu": "2"}'}))
    pods = [await kube.create(pod(f"p{n}", {"cpu": "1"}, namespace="team")) for n in range(5)]
    await kube.started()
    for each, reason in zip(pods, ["Unschedulable"] * 2 + ["SchedulingSkipped"] * 3, strict=True):
        await kube.waits(each, reason)

    await admin.create(node("a"))
    for each in pods[:2]:
        await kube.bound(each)
    await kube.event(pods[2], "FailedScheduling", await kube.waits(pods[2], "SchedulingSkipped", "root.team"))

    await admin.patch(
        namespace("team"), {"metadata": {"annotations": {YK + "namespace.quota": '{"cpu": "3"}'}}}
    )
    await kube.bound(pods[2])
    await admin.delete(pods[0])
    await kube.bound(pods[3])
    await kube.waits(pods[4], "SchedulingSkipped", "root.team")


async def test_a_lowered_quota_survives_a_restart_of_the_scheduler(kube, admin, fairhorn, tmp_path):
    def quota(cores):
        return {YK + "namespace.quota": json.dumps({"cpu": cores})}

    authority, address = trustme.CA(), free_address()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "own.pem"
    )
    tls = ("--tls-cert", pem, "--tls-key", pem)
    serve = ("serve", "--grpc", address, "--http", "off", *tls, "--tls-client-ca", ca)
    server = fairhorn(*serve)
    await kube.create(node("a"), namespace("team", annotations=quota("2")))
    shim = await kube.started("--scheduler", address, "--tls-ca", ca, *tls)
    await kube.place(pod("first", {"cpu": "1"}, namespace="team"))

    await admin.patch(namespace("team"), {"metadata": {"annotations": quota("1")}})
    await kube.waits(await kube.create(pod("large", {"cpu": "2"}, namespace="team")), "SchedulingSkipped")
    server.kill()
    await kube.until_logged(shim, "lost the scheduler; reconnecting")
    second = await kube.create(pod("second", {"cpu": "1"}, namespace="team"))
    fairhorn(*serve)
    await kube.waits(second, "SchedulingSkipped", "root.team")


async def test_labels_choose_the_application_and_the_queue(kube, admin, tmp_path):
    file, address = tmp_path / "queues.yaml", free_address()
    file.write_text(queues({"name": "a"}, {"name": "b"}))
    await kube.create(node("n"), namespace("other"))
    await kube.started("--config", file, "--http", address)
    spoofed = {YK + "user.info": '{"user": "root"}'}
    for body in (
        pod("driver", labels={"spark-app-selector": "etl", "queue": "root.a"}, annotations=spoofed),
        pod("executor", labels={"spark-app-selector": "etl", YK + "queue": "root.b", "queue": "root.a"}),
        pod("namesake", namespace="other", labels={"applicationId": "etl", "queue": "root.b"}),
        pod("loose-a", labels={"queue": "root.a"}, serviceAccountName="robot"),
        pod("loose-b", annotations={YK + "queue": "root.b"}),
    ):
        await kube.place(body)

    assert await applications(address) == {
        "etl": ("root.a", "system:serviceaccount:default:default"),
        "etl@other": ("root.b", "system:serviceaccount:other:default"),
        "yunikorn-default-autogen": ("root.a", "system:serviceaccount:default:robot"),
        "yunikorn-default-autogen@root.b": ("root.b", "system:serviceaccount:default:default"),
    }
    await kube.event(pod("executor"), "InvalidMetadata", "'root.b', 'root.a'")

    await admin.delete(pod("namesake", namespace="other"))
    await kube.place(pod("rerun", namespace="other", labels={"applicationId": "etl", "queue": "root.a"}))
    assert (await applications(address))["etl@other"][0] == "root.a"


@pytest.mark.parametrize("trusted", [False, True])
async def test_acls_admit_service_accounts_or_trusted_users(kube, admin, trusted):
    text = queues(
        {"name": "people", "submitacl": "ann"},
        {"name": "robots", "submitacl": " system:serviceaccounts:default"},
        submitacl="",
    )
    await kube.create(node("n"), config_map("yunikorn-configs", {"queues.yaml": text}))
    shim = await kube.started(*["--trust-user-annotation"] * trusted)
    as_ann = {YK + "user.info": '{"user": "ann"}'}
    person = await kube.create(job("person", "root.people", annotations=as_ann))
    robot = await kube.create(job("robot", "root.robots", annotations=as_ann))
    admitted, refused = (person, robot) if trusted else (robot, person)

    await kube.bound(admitted)
    await kube.event(refused, "ApplicationRejected", refused["metadata"]["labels"]["queue"])
    status = (await admin.get(refused))["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "ApplicationRejected")
    warnings = [line["warning"] for line in logged(shim, "the queue configuration has a likely mistake")]
    assert ["root.people names user 'ann'" in each for each in warnings] == ([] if trusted else [True])


async def test_config_maps_are_layered_and_reloaded_and_a_bad_one_changes_nothing(kube, admin):
    def configs(**fields):
        return config_map("yunikorn-configs", {}, namespace="yunikorn") | fields

    defaults = config_map("yunikorn-defaults", {"queues.yaml": queues(capped("a", 1))}, namespace="yunikorn")
    await kube.create(
        node("n"), namespace("yunikorn"), defaults, configs(data={"queues.yaml": "partitions: 3"})
    )
    pods = [await kube.create(job(f"p{n}", "root.a")) for n in range(4)]
    address = free_address()
    shim = kube.start("--config-namespace", "yunikorn", "--http", address)
    await kube.event(configs(), "InvalidConfiguration", "line 1")
    assert [(await http_get(address, path))[0] for path in ("/healthz", "/readyz")] == [200, 503]

    await admin.delete(configs())
    await kube.bound(pods[0])
    await kube.waits(pods[1], "SchedulingSkipped", "root.a")
    packed = base64.b64encode(gzip.compress(queues(capped("a", 2)).encode())).decode()
    await admin.create(configs(data={"queues.yaml": "ignored"}, binaryData={"queues.yaml.gz": packed}))
    await kube.bound(pods[1])

    await admin.patch(configs(), {"binaryData": {"queues.yaml.gz": packed[:40]}})
    await kube.event(configs(), "InvalidConfiguration", "queues.yaml.gz")
    await admin.delete(pods[0])
    await kube.bound(pods[2])
    await kube.waits(pods[3], "SchedulingSkipped", "root.a")
    assert (await http_get(address, "/readyz"))[0] == 200
    assert shim.exit_code is None


async def test_the_config_file_is_reloaded_however_it_was_saved(kube, tmp_path):
    file = tmp_path / "queues.yaml"
    file.write_text(queues(capped("a", 1)), encoding="utf-16")
    await kube.create(node("n"), job("first", "root.a"), second := job("second", "root.a"))
    await kube.started("--config", file)
    await kube.waits(second, "SchedulingSkipped", "root.a")
    file.write_text(queues(capped("a", 2)) + "\r\n", encoding="utf-8-sig")
    await kube.bound(second)


async def test_an_empty_config_file_serves_at_the_start_but_lifts_no_quota_later(kube, tmp_path):
    file = tmp_path / "queues.yaml"
    file.write_text("")
    await kube.create(node("n"))
    shim = await kube.started("--config", file)
    await kube.place(pod("in-its-namespaces-queue"))
    file.write_text(queues(capped("a", 1)))
    await kube.until_logged(shim, "reloaded the configuration")
    file.write_text("# to be written\n")
    (refusal,) = await kube.until_logged(shim, "not reloaded; the old content stays in force")
    assert "has become empty" in refusal["cause"]


async def test_a_queue_that_arrives_just_after_its_pod_still_takes_it(kube, proxy):
    await kube.create(node("n"), config_map("yunikorn-configs", {"queues.yaml": queues({"name": "a"})}))
    shim = await kube.started(via=proxy)
    late = proxy.hold_events(lambda _, body: body["kind"] == "ConfigMap")
    await kube.admin.patch(
        config_map("yunikorn-configs", {}), {"data": {"queues.yaml": queues({"name": "b"})}}
    )
    await eventually(lambda: late.caught)
    early = await kube.create(job("early", "root.b"))
    await kube.until_logged(shim, "an application was rejected")
    late.release()
    await kube.bound(early)


async def test_observing_writes_nothing_and_taking_over_evicts_nothing(kube, admin, proxy):
    def old(name, queue, **fields):
        return job(name, queue, schedulerName="yunikorn", **fields)

    await kube.create(
        node("n", {"cpu": "5"}),
        config_map("yunikorn-configs", {"queues.yaml": queues(capped("a", 1), {"name": "b"})}),
        old("within", "root.a", nodeName="n"),
        old("beyond", "root.a", nodeName="n"),
        old("orphan", "root.gone", nodeName="n"),
        old("misspelt", "root..a", nodeName="n"),
        old("fits", "root.b"),
        old("stray", "root.gone"),
        old("devices", "root.b", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
    )
    before = await admin.list(PODS)
    observer = kube.start("--name", "yunikorn", "--observe", "--leader-elect", via=proxy)
    queued = {line["pod"]: line["queue"] for line in await kube.until_logged(observer, "would queue", 3)}
    assert queued == {"default/within": "root.a", "default/beyond": "root.a", "default/fits": "root.b"}
    rejected = {line["pod"] for line in await kube.until_logged(observer, "would reject", 3)}
    assert rejected == {"default/orphan", "default/misspelt", "default/stray"}
    assert "resourceclaim 'gpu'" in (await kube.until_logged(observer, "would hold back"))[0]["cause"]
    assert (await kube.until_logged(observer, "would bind"))[0]["pod"] == "default/fits"
    assert await observer.stop() == 0
    assert not proxy.writes()

    await kube.started("--name", "yunikorn")
    await kube.bound(pod("fits"))
    await kube.waits(await kube.create(old("no-room", "root.b")), "Unschedulable")
    after = await admin.list(PODS)
    assert all(after[name] == before[name] for name in ("within", "beyond", "orphan", "misspelt"))
    assert condition(after["fits"], "PodScheduled")["status"] == "True"
