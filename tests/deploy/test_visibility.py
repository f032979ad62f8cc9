"""`kubectl fairhorn explain`, as someone with Kubernetes' own `view` role in one namespace."""

import asyncio
import itertools
import json
import os
import re
import ssl
import sys
from pathlib import Path

import aiohttp
import pytest
import trustme

from tests.cluster import chart
from tests.cluster.admin import ROOT, Admin, AdminError, condition
from tests.cluster.builders import manifest, namespace, node, pod
from tests.cluster.processes import LOOPBACK, clean_environment, find_program, free_address
from tests.cluster.waiting import eventually
from tests.deploy.release import IN_RELEASE
from tests.kube.bench import queues
from tests.kube_gangs.workloads import owned_by

API = "/apis/visibility.fairhorn.io/v1alpha1"
API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.visibility.fairhorn.io"
RBAC = "rbac.authorization.k8s.io"
AN_HOUR = {"fairhorn/max-runtime": "1h"}


async def bind(admin, user, role, where):
    subjects = [{"kind": "ServiceAccount", "name": user, "namespace": "ml"}]
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    await admin.create(
        manifest(f"{RBAC}/v1", "RoleBinding", user, namespace=where, roleRef=reference, subjects=subjects)
    )


async def account(admin, user, role, folder):
    """Its kubeconfig, whose namespace is ml."""
    await admin.create(manifest("v1", "ServiceAccount", user, namespace="ml"))
    await bind(admin, user, role, "ml")
    return await admin.kubeconfig_for("ml", user, folder / user)


async def balance(addresses):
    """What a Service does: each new connection goes to the next replica."""
    turns = itertools.cycle(addresses)

    async def copy(reader, writer):
        try:
            while data := await reader.read(2**16):
                writer.write(data)
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def connect(reader, writer):
        upstream = await asyncio.open_connection(*next(turns).split(":"))
        await asyncio.gather(copy(reader, upstream[1]), copy(upstream[0], writer))

    return await asyncio.start_server(connect, LOOPBACK, 0)


@pytest.fixture
def aggregation(cluster, spawn):
    """The controller that fills in `view` and `edit`."""
    flags = ("--secure-port=0", "--leader-elect=false", "--controllers=clusterrole-aggregation")
    spawn(find_program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}", *flags)


@pytest.fixture
def kubectl(tmp_path):
    """The real one, which finds the plugin on PATH by the name and entry point that the package gives."""
    entry = re.search(r'(?m)^(kubectl-\w+) = "(.*):(.*)"', (ROOT / "pyproject.toml").read_text())
    plugin = tmp_path / entry[1]
    plugin.write_text(f"#!{sys.executable}\nfrom {entry[2]} import {entry[3]}\n{entry[3]}()\n")
    plugin.chmod(0o755)
    program = Path(find_program("kubectl"))
    path = os.pathsep.join([str(tmp_path), str(program.parent), os.environ["PATH"]])

    async def run(kubeconfig, *arguments):
        env = clean_environment() | {"PATH": path, "KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
        child = await asyncio.create_subprocess_exec(
            program, *arguments, env=env, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        output, _ = await child.communicate()
        return child.returncode, output.decode()

    return run


@pytest.fixture
def admin_address():
    return free_address()


@pytest.fixture
async def leader_address(release, admin, admin_address):
    """Two replicas behind the chart's APIService, the standby first. Gives the leader's own address."""
    addresses = free_address(), free_address()
    await release.install(
        visibility={"enabled": True},
        queues=queues({"name": "shared"}, rules=[{"name": "fixed", "value": "root.shared"}]),
    )
    try:
        await release.start("scheduler", "--visibility", addresses[0], "--admin", admin_address)
        await release.start("scheduler", "--visibility", addresses[1])
        service = await balance(addresses[::-1])
        local = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "selector": None}
        await admin.patch(f"/api/v1/{IN_RELEASE}/services/fairhorn-scheduler-api", {"spec": local})
        await admin.patch(API_SERVICE, {"spec": {"service": {"port": service.sockets[0].getsockname()[1]}}})

        async def available():
            assert condition(await admin.get(API_SERVICE), "Available").get("status") == "True"
            return await admin.get(API)

        await eventually(available)
        yield addresses[0]
        service.close()
    finally:
        await admin.delete(API_SERVICE)


async def test_a_viewer_gets_the_whole_answer_and_no_other_namespaces_names(
    aggregation, leader_address, admin_address, release, cluster, admin, kubectl, fairhorn, tmp_path
):
    def theirs(name, cpu, app, **spec):
        labels = {"applicationId": app}
        return pod(name, {"cpu": cpu}, namespace="deals", labels=labels, annotations=AN_HOUR, **spec)

    def ours(name, **spec):
        return owned_by(pod(name, {"cpu": "1"}, namespace="ml", **spec), "Job", "train")

    for body in (namespace("ml"), namespace("deals"), node("n1", {"cpu": "4"})):
        await admin.create(body)
    ann = await account(admin, "ann", "view", tmp_path)
    await admin.create(theirs("audit-0", "2", "audit", nodeName="n1"))
    large = await admin.create(theirs("merger-0", "4", "takeover"))

    async def explained(name):
        return str(await admin.get(f"{API}/namespaces/deals/explanations/{name}"))

    async def reserved():
        return "reserved" in await explained("merger-0")

    await eventually(reserved)
    for body in (ours("train-0"), ours("train-1"), ours("train-2", schedulingGates=[{"name": "a.io/gate"}])):
        await admin.create(body)

    async def answered():
        status, text = await kubectl(ann, "fairhorn", "explain", "job/train")
        assert status == 0 and "a.io/gate" in text, text
        return text

    text = await eventually(answered)
    assert text.startswith("job/train in root.shared: ml/train-0 and 1 more pod like it\n")
    assert re.search(r"Cause: +reservation: .*work in another namespace", text)
    assert re.search(r"Remedy: .*\n +In line: +2 of 3 in its queue\n +Start: +in about 2h", text), text
    _, document = await kubectl(ann, "get", "explanation", "train-1", "-o", "json")
    assert json.loads(document)["explanations"][0]["placeInLine"] == "3"
    for secret in ("takeover", "merger", "audit", "deals", large["metadata"]["uid"], "autogen"):
        assert secret not in text and (secret == "autogen" or secret not in document)

    lowered = fairhorn("priority", "ml/job/train", "-1", "--scheduler", admin_address)
    assert await lowered.exited() == 0, lowered.output
    assert "Operator: priority -1" in (await kubectl(ann, "fairhorn", "explain", "job/train"))[1]

    status, text = await kubectl(ann, "fairhorn", "explain", "merger-0", "-n", "deals")
    assert status == 1 and "Forbidden" in text
    async with Admin(cluster, await admin.token_for("ml", "ann")) as viewer:
        for name in ("merger-0", "app:takeover", large["metadata"]["uid"], "job:absent"):
            with pytest.raises(AdminError, match=r"404: .*in namespace ml"):
                await viewer.get(f"{API}/namespaces/ml/explanations/{name}")
        await bind(admin, "ann", "view", "deals")

        async def named():
            return "takeover" in str(await viewer.get(f"{API}/namespaces/ml/explanations/train-0"))

        await eventually(named)

    async def status_of(certificate):
        """Of a call that goes round the API server, and claims to be an administrator's."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if certificate:
            certificate.configure_cert(tls)
        url = f"https://{leader_address}{API}/namespaces/deals/explanations/merger-0"
        headers = {"X-Remote-User": "admin", "X-Remote-Group": group}
        async with aiohttp.ClientSession() as http, http.get(url, headers=headers, ssl=tls) as response:
            return response.status

    group, proxy = "system:masters", cluster.proxy_authority.issue_cert(LOOPBACK, common_name="front-proxy")
    assert await status_of(proxy) == 200
    assert await status_of(None) == 401
    assert await status_of(cluster.proxy_authority.issue_cert(LOOPBACK, common_name="another")) == 401
    for authority in (cluster.client_authority, trustme.CA()):
        with pytest.raises(aiohttp.ClientError):
            await status_of(authority.issue_cert(LOOPBACK, common_name="front-proxy"))
    group = "nobody"
    assert await status_of(proxy) == 403
    assert release.refusals() == []


async def test_view_reads_and_edit_writes_the_kinds_that_the_chart_installs(
    aggregation, release, cluster, admin, kubectl, tmp_path
):
    kinds = {"trainingJobs": True, "schedulerPluginsPodGroups": True, "volcanoPodGroups": True}
    rendered = chart.render(crds=kinds)
    for role in ("view", "edit"):
        await admin.create(rendered[f"ClusterRole/fairhorn-{role}"])
    await admin.create(namespace("ml"))
    ann = await account(admin, "ann", "view", tmp_path)
    await account(admin, "bo", "edit", tmp_path)

    async def verbs(user, definition):
        what = {"namespace": "ml", "group": definition["group"], "resource": definition["names"]["plural"]}
        allowed = set()
        for verb in ("list", "create", "delete"):
            spec = {"user": f"system:serviceaccount:ml:{user}", "resourceAttributes": what | {"verb": verb}}
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            if (await admin.request("POST", path, {"spec": spec}))["status"]["allowed"]:
                allowed.add(verb)
        return allowed

    async def as_expected():
        definitions = [each["spec"] for name, each in rendered.items() if name.startswith("CustomResource")]
        for each in definitions:
            writes = {"create", "delete"} if each["scope"] == "Namespaced" else set()
            assert (await verbs("ann", each), await verbs("bo", each)) == ({"list"}, {"list", *writes})
        return len(definitions) == 5

    await eventually(as_expected)
    status, text = await kubectl(ann, "fairhorn", "explain", "train-0")
    assert status == 1 and "`visibility.enabled`" in text


def test_only_a_clusters_first_release_serves_it():
    def served(**values):
        return "APIService/v1alpha1.visibility.fairhorn.io" in chart.render(**values)

    assert served()
    assert not served(crds={"queues": False})
    assert not served(scheduler={"observe": True})
    assert not served(visibility={"enabled": False})
    # `helm upgrade --reuse-values` gives none of the values that are newer than the release.
    assert served(**dict.fromkeys(["visibility", "monitoring", "createPriorityClass", "createFlowSchema"]))
