import re

import pytest

from tests.cluster.processes import find_program
from tests.kube_gangs.jobs import API, STAND_IN, stand_in
from tests.kube_gangs.workloads import GangBench


@pytest.fixture
def kube(cluster, admin, fairhorn, tmp_path):
    return GangBench(cluster, admin, fairhorn, tmp_path)


@pytest.fixture
def job_controller(cluster, spawn):
    flags = ("--secure-port=0", "--leader-elect=false", "--controllers=job", "--kube-api-qps=200")
    spawn(find_program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}", *flags)


@pytest.fixture
async def serve(admin, proxy):
    """Has the proxy serve one of Kubernetes' own kinds of gang, from a CRD of another API group."""
    proxy.route = lambda path: re.sub(rf"{API}(?=/v1(alpha|beta))", STAND_IN, path)
    installed = []

    async def install(kind, *versions):
        installed.append(stand_in(STAND_IN, kind, *versions))
        await admin.install_definition(installed[-1])

    yield install
    for crd in installed:
        await admin.remove_definition(crd)
