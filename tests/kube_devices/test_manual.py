"""The manifests of docs/gpus.md, under the chart's role and with Kubernetes' own claim controller."""

import re

import yaml

from tests.cluster.admin import ROOT
from tests.cluster.builders import node, pod
from tests.cluster.processes import find_program
from tests.cluster.waiting import eventually
from tests.deploy.conftest import release  # noqa: F401
from tests.kube_devices.builders import (
    CLAIMS,
    DRIVER,
    claimant,
    device_class,
    given,
    gpus,
    request,
    resource_slice,
    results_of,
)


def manifests():
    blocks = re.findall(r"(?ms)^```yaml\n(apiVersion.*?)^```", (ROOT / "docs" / "gpus.md").read_text())
    return [each for block in blocks for each in yaml.safe_load_all(block)]


async def test_the_examples_run_and_their_devices_come_back(release, kube, cluster, admin, spawn):  # noqa: F811
    flags = ("--secure-port=0", "--leader-elect=false", "--controllers=resourceclaim-controller")
    spawn(find_program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}", *flags)
    await release.install()
    devices = [each | {"allowMultipleAllocations": True} for each in gpus("a", 3)]
    await kube.create(device_class(), node("a"), resource_slice("a", *devices))
    await release.start("scheduler")
    train, notebook = pod("train"), pod("notebook")
    for each in manifests():
        await admin.create(each)
        if each["kind"] == "Pod":
            await kube.bound(each)
    (share,) = results_of((await admin.list(CLAIMS))["notebook"])
    assert share["consumedCapacity"] == {"memory": "20Gi"}
    assert list((await given(admin)).values()) == [["a/gpu-2"], ["a/gpu-0", "a/gpu-1"]]

    # Parameters with spaces in them are written by an update, not a patch.
    config = {"config": [{"opaque": {"driver": DRIVER, "parameters": {"sharing": "MPS"}}}]}
    whole_node = claimant("all", request(kind="h100", count=3), devices=config)
    await kube.waits(await kube.create(*whole_node), "Unschedulable")
    await admin.set_status(train, phase="Succeeded")
    await admin.delete(notebook)
    await kube.bound(pod("all"))

    async def only_that_is_left():
        return list(await given(admin)) == ["all"]

    await eventually(only_that_is_left)
    assert release.refusals() == []
