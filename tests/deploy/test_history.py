"""The history, as the chart sets it up."""

import asyncio
import json
import time

import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app
from tests.cluster import builders, chart
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually
from tests.deploy.test_chart import QUEUES, node_of
from tests.history.conftest import postgres  # noqa: F401

GPU = "nvidia.com/gpu"


async def ask(address, *arguments):
    command = [*arguments, "-o", "json", "--scheduler", address]
    result = await asyncio.to_thread(CliRunner().invoke, app, command)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


async def test_the_next_leader_knows_what_ran_under_the_last(release, admin, postgres):  # noqa: F811
    url = {"uri": postgres.new_database()}
    await admin.create(builders.manifest("v1", "Secret", "db", namespace=chart.NAMESPACE, stringData=url))
    await release.install(queues=QUEUES, history={"secret": "db"})
    await admin.create(builders.node("node", {"cpu": "4", GPU: "4"}, labels={f"{GPU}.product": "H100"}))
    leader, _ = await release.start("scheduler")
    await release.start("scheduler", f"--admin={(address := free_address())}")

    began = time.time()
    labels = {"queue": "root.ml", "applicationId": "train"}
    await admin.create(builders.pod("worker", {GPU: "2"}, labels=labels))
    await eventually(lambda: node_of(admin, "worker"))
    bound = time.time()
    assert await leader.stop() == 0
    await admin.create(builders.pod("later", {"cpu": "1"}, labels={"queue": "root.ml"}))
    await eventually(lambda: node_of(admin, "later"))

    asked = time.time()
    (row,) = await ask(address, "usage", "--by", "queue", "--by", "model")
    assert (row["queue"], row["model"]) == ("root.ml", "H100")
    assert 2 * (asked - bound) <= row["resource_seconds"][GPU] <= 2 * (time.time() - began)


async def test_a_claim_holds_a_file_for_one_replica(release, admin):
    await release.install(history={"claim": "data"}, scheduler={"replicas": 1})
    deployment = await admin.get(f"/apis/apps/v1/namespaces/{chart.NAMESPACE}/deployments/fairhorn-scheduler")
    spec = deployment["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    (volume,) = [each["name"] for each in spec["volumes"] if "persistentVolumeClaim" in each]
    (folder,) = [each["mountPath"] for each in container["volumeMounts"] if each["name"] == volume]
    assert f"--history={folder}/history.db" in container["args"]
    assert spec["securityContext"]["fsGroup"] == spec["securityContext"]["runAsGroup"]
    with pytest.raises(RuntimeError, match="replicas cannot share"):
        chart.render(history={"claim": "data"})
