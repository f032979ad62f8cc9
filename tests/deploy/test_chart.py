"""The chart on the real API server, with each command run as the chart runs it."""

import base64
import json
import ssl

import pytest
import yaml

from tests.cluster import builders, chart
from tests.cluster.admin import PODS, ROOT, Admin, AdminError, condition
from tests.cluster.probes import status_of
from tests.cluster.waiting import eventually
from tests.cluster.webhooks import LocalWebhook, until_consulted
from tests.deploy.release import IN_RELEASE, secret
from tests.training.jobs import Watched

LEASE = f"/apis/coordination.k8s.io/v1/{IN_RELEASE}/leases/fairhorn"
EVERYTHING = {"training": {"enabled": True}, "webhook": {"enabled": True}}
QUEUES = {
    "partitions": [
        {"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": [{"name": "ml"}]}]}
    ]
}


async def node_of(admin, name):
    return (await admin.get(f"{PODS}/{name}"))["spec"].get("nodeName")


async def test_two_replicas_schedule_under_their_service_account_and_hand_over(release, admin):
    await release.install(queues=QUEUES, scheduler={"placeholderPods": True})
    await admin.create(builders.node("node"))
    leader, address = await release.start("scheduler")
    await release.start("scheduler")
    assert await status_of(address, "/healthz") == 200
    assert await status_of(address, "/ws/v1/partitions") == 401

    await admin.create(builders.pod("first", {"cpu": "1"}, labels={"queue": "root.ml"}))
    await eventually(lambda: node_of(admin, "first"))
    await eventually(lambda: admin.exists(f"/api/v1/{IN_RELEASE}/configmaps/fairhorn-last-good"))
    await release.install(queues="partitions: a typo", scheduler={"placeholderPods": True})
    assert await leader.stop() == 0

    await admin.create(builders.pod("second", {"cpu": "1"}, labels={"queue": "root.ml"}))
    huge = await admin.create(builders.pod("huge", {"cpu": "100"}, labels={"queue": "root.ml"}))
    await eventually(lambda: node_of(admin, "second"))

    async def reported():
        queues = await admin.list("/apis/fairhorn.io/v1alpha1/queues")
        assert any(queue.get("status") for queue in queues.values())
        return condition(await admin.get(huge), "PodScheduled") and await admin.events("huge")

    await eventually(reported)

    group = builders.manifest(
        "scheduling.volcano.sh/v1beta1", "PodGroup", "gang", spec={"queue": "root.ml", "minMember": 1}
    )
    await admin.create(group)
    gang = json.dumps([{"name": "workers", "minMember": 2, "minResource": {"cpu": "1"}}])
    driver = {"yunikorn.apache.org/task-groups": gang, "yunikorn.apache.org/app-id": "spark"}
    await admin.create(builders.pod("driver", labels={"queue": "root.ml"}, annotations=driver))

    async def gangs_served():
        assert (await admin.get(group)).get("status", {}).get("phase") == "Inqueue"
        return sum(name.startswith("tg-") for name in await admin.list(PODS)) == 2

    await eventually(gangs_served)
    assert (await admin.get(LEASE))["spec"]["leaseTransitions"] == 1
    assert release.refusals() == []


async def test_a_users_job_runs_through_the_webhook_the_controller_and_the_scheduler(
    release, cluster, admin, tmp_path
):
    await release.install(scheduler={"trustUserAnnotation": True, "ownedNodes": "!web"}, **EVERYTHING)
    local = LocalWebhook(tmp_path)
    for kind in ("mutating", "validating"):
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/fairhorn-webhook"
        await admin.request("PUT", path, local.redirect(await admin.get(path)))
    await release.start(
        "webhook", "--listen", local.address, "--tls-cert", local.certificate, "--tls-key", local.key
    )
    await release.start("training")
    await release.start("scheduler")
    await admin.create(builders.node("node"))
    await until_consulted(admin)
    data = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    web = builders.pod("web", schedulerName="", nodeSelector={"web": "yes"}, volumes=data)
    assert (await admin.create(web, dryRun="All"))["spec"]["schedulerName"] == "default-scheduler"

    async with Admin(
        cluster, headers=[("Impersonate-User", "ann"), ("Impersonate-Group", "system:masters")]
    ) as ann:
        example = yaml.safe_load((ROOT / "examples" / "pytorchjob.yaml").read_text())
        example["spec"]["runPolicy"]["ttlSecondsAfterFinished"] = 0
        job = Watched(admin, await ann.create(example))
        with pytest.raises(AdminError, match="line 1"):
            await ann.create(
                builders.config_map("yunikorn-configs", {"queues.yaml": "a: b"}, namespace=chart.NAMESPACE)
            )
    for pod in (await job.has("master-0", "worker-0", "worker-1")).values():
        assert json.loads(pod["metadata"]["annotations"]["yunikorn.apache.org/user.info"])["user"] == "ann"
        await eventually(lambda pod=pod: node_of(admin, pod["metadata"]["name"]))
    await job.exit("master-0")

    async def gone():
        return not await admin.exists(job.body)

    await eventually(gone)
    assert release.refusals() == []


async def test_its_pods_are_restricted_its_rights_few_and_its_secrets_kept(release, cluster, admin, tmp_path):
    await release.install(**EVERYTHING)
    deployments = await admin.list(f"/apis/apps/v1/{IN_RELEASE}/deployments")
    assert {name: each["spec"]["replicas"] for name, each in deployments.items()} == {
        "fairhorn-scheduler": 2,
        "fairhorn-training": 1,
        "fairhorn-webhook": 2,
    }
    hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/fairhorn-webhook"
    authority = base64.b64decode((await admin.get(hooks))["webhooks"][0]["clientConfig"]["caBundle"]).decode()

    async def secrets():
        return [
            secret(await admin.get(f"/api/v1/{IN_RELEASE}/secrets/fairhorn-{p}"))
            for p in ("webhook", "scheduler")
        ]

    before = await secrets()
    await release.install(logLevel="debug", **EVERYTHING)
    assert await secrets() == before
    handshake(before[0], authority, f"fairhorn-webhook.{chart.NAMESPACE}.svc", tmp_path)

    await admin.delete(hooks)  # its Service leads nowhere here
    for name, deployment in deployments.items():
        pod = builders.pod(name, namespace=chart.NAMESPACE) | {"spec": deployment["spec"]["template"]["spec"]}
        await admin.create(pod, dryRun="All")
        async with Admin(cluster, await admin.token_for(chart.NAMESPACE, name)) as account:
            for path in (f"/api/v1/{IN_RELEASE}/secrets", f"/api/v1/{IN_RELEASE}/configmaps"):
                with pytest.raises(AdminError, match="forbidden"):
                    await account.get(path)
    with pytest.raises(AdminError, match="violates PodSecurity"):
        await admin.create(builders.pod("lax", namespace=chart.NAMESPACE), dryRun="All")


def handshake(files, authority, host, folder):
    """Raises unless the certificate is good for that host under that authority."""
    (folder / "pair.pem").write_text(files["tls.crt"] + files["tls.key"])
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(folder / "pair.pem")
    calling = ssl.create_default_context(cadata=authority)
    calling.verify_flags &= ~ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = (
        calling.wrap_bio(down, up, server_hostname=host),
        serving.wrap_bio(up, down, server_side=True),
    )
    for side in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def verbs(objects, resource):
    rules = [
        rule for name, each in objects.items() if "Role/fairhorn-scheduler" in name for rule in each["rules"]
    ]
    return {verb for rule in rules if resource in (None, *rule["resources"]) for verb in rule["verbs"]}


def test_by_default_there_is_one_deployment_and_no_other_projects_kind():
    objects = chart.render()
    assert [name for name in objects if name.startswith(("Deployment", "CustomResource", "ConfigMap"))] == [
        "CustomResourceDefinition/queues.fairhorn.io",
        "Deployment/fairhorn-scheduler",
    ]
    assert verbs(objects, "pods") == {"get", "list", "watch", "delete"}


def test_values_become_flags_rights_and_kinds():
    objects = chart.render(
        names=["fairhorn", "yunikorn"],
        configNamespace="yunikorn",
        settings={"admissionController.filtering.generateUniqueAppId": True, "kubernetes.qps": 1000000},
        scheduler={
            "placeholderPods": True,
            "applicationPerWorkload": True,
            "topologyLevels": ["block", "rack"],
            "ownedNodes": "pool in (a, b)",
        },
        webhook={"enabled": True, "certManagerIssuer": {"kind": "ClusterIssuer", "name": "internal"}},
        crds={"trainingJobs": True, "schedulerPluginsPodGroups": True, "volcanoPodGroups": True},
    )
    arguments = objects["Deployment/fairhorn-scheduler"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert {"--placeholder-pods", "--name=yunikorn", "--node-selector=pool in (a, b)"} <= set(arguments)
    assert {"--application-per-workload", "--topology-levels=block,rack"} <= set(arguments)
    assert "create" in verbs(objects, "pods")
    assert objects["Role/fairhorn-scheduler-config"]["metadata"]["namespace"] == "yunikorn"
    assert list(objects["ConfigMap/yunikorn-configs"]["data"].values()) == ["true", "1000000"]
    assert sum(name.startswith("CustomResourceDefinition/") for name in objects) == 5
    assert "Certificate/fairhorn-webhook" in objects
    assert "Secret/fairhorn-webhook" not in objects


def test_a_dialect_can_be_left_to_another_scheduler():
    assert "scheduling.volcano.sh" in str(chart.render())
    assert "scheduling.volcano.sh" not in str(chart.render(scheduler={"podGroups": ["scheduler-plugins"]}))


def test_an_observer_can_write_nothing():
    assert verbs(chart.render(scheduler={"observe": True}), None) == {"get", "list", "watch"}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"scheduler": {"placeholderpods": True}}, "placeholderpods"),
        ({"scheduler": {"observe": True}, "webhook": {"enabled": True}}, "only observes"),
    ],
)
def test_a_slip_in_the_values_is_named(values, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        chart.render(**values)
