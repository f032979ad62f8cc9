"""The recipes with a real spark-submit, and a real driver that asks for its executors. `make spark-check`."""

import os
from pathlib import Path

import pytest
import yaml

from tests.cluster.admin import PODS, ROOT
from tests.cluster.builders import node
from tests.cluster.processes import LOOPBACK, find_program
from tests.cluster.waiting import eventually
from tests.kube.bench import job
from tests.kube_gangs.workloads import leaf
from tests.recipes.page import blocks

pytestmark = pytest.mark.timeout(600)
PATIENCE = 240


class Spark:
    def __init__(self, cluster, admin, spawn, folder):
        self._cluster, self._admin, self._spawn, self._folder = cluster, admin, spawn, folder
        self._submit = find_program("spark-submit")
        folders = [str(Path(each).parent) for each in (self._submit, find_program("kubectl"))]
        self._env = {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "SPARK_LOCAL_IP": LOOPBACK}

    async def pods(self, role):
        return list((await self._admin.list(PODS, labelSelector=f"spark-role={role}")).values())

    async def submit(self, heading):
        """Returns the driver's pod."""
        script = "".join(blocks("Spark with `spark-submit`") + blocks(heading))
        shell = self._spawn(
            "sh", "-ec", script, env=self._env | {"KUBECONFIG": str(self._cluster.kubeconfig)}
        )
        await eventually(lambda: shell.exit_code is not None, timeout=PATIENCE)
        assert shell.exit_code == 0
        (driver,) = await self.pods("driver")
        return driver

    async def run(self, driver):
        """As the kubelet and the image would, under the pod's service account. Returns its executors."""
        (name,) = {each["configMap"]["name"] for each in driver["spec"]["volumes"] if "configMap" in each}
        stored = await self._admin.get(f"/api/v1/namespaces/default/configmaps/{name}")
        properties, program = self._folder / "spark.properties", self._folder / "program.py"
        properties.write_text(stored["data"]["spark.properties"])
        program.write_text("import pyspark, time; pyspark.SparkContext(); time.sleep(600)")
        account = driver["spec"]["serviceAccountName"]
        kubeconfig = await self._admin.kubeconfig_for("default", account, self._folder / "kubeconfig")
        here = {
            "spark.kubernetes.driver.master": self._cluster.url,
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
        }
        self._spawn(
            *(self._submit, "--deploy-mode", "client", "--properties-file", properties),
            *(f"--conf={key}={value}" for key, value in here.items()),
            program,
            env=self._env | {"KUBECONFIG": str(kubeconfig)},
        )

        async def executors():
            return found if len(found := await self.pods("executor")) == 3 else None

        return await eventually(executors, timeout=PATIENCE)


@pytest.fixture
async def spark(kube, cluster, admin, spawn, tmp_path):
    """On four cores, of which another job has one."""
    example = yaml.safe_load_all((ROOT / "examples" / "spark-driver.yaml").read_text())
    await kube.create(node("a", {"cpu": "4"}), *(each for each in example if each["kind"] != "Pod"))
    await kube.start_with(leaf("batch"), leaf("other"))
    await kube.place(job("other", "other"))
    return Spark(cluster, admin, spawn, tmp_path)


async def test_without_a_gang_each_pod_starts_when_it_fits(spark, kube):
    driver = await spark.submit("Without a gang")
    await kube.bound(driver)
    *first, last = await spark.run(driver)
    await kube.all_bound(first)
    await kube.waits(last, "Unschedulable")
    await kube.finish(job("other", "other"))
    await kube.bound(last)


async def test_as_a_gang_the_driver_waits_for_its_executors_room_and_keeps_it(spark, kube, admin):
    driver = await spark.submit("As a gang")
    await kube.waits(driver, "Unschedulable", "gang")
    await kube.finish(job("other", "other"))
    await kube.bound(driver)
    rival = await kube.create(job("rival", "other"))
    await kube.waits(rival, "Unschedulable")
    executors = await spark.run(driver)
    await kube.all_bound(executors)
    assert not await kube.node_of(rival)
    for each in (driver, *executors):
        assert each["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1", "memory": "1433Mi"}
        assert (await admin.get(each))["metadata"]["annotations"]["fairhorn/queue"] == "root.batch"
