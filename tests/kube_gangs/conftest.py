import pytest

from tests.cluster.processes import find_program
from tests.kube_gangs.workloads import GangBench


@pytest.fixture
def kube(cluster, admin, fairhorn, tmp_path):
    return GangBench(cluster, admin, fairhorn, tmp_path)


@pytest.fixture
def job_controller(cluster, spawn):
    flags = ("--secure-port=0", "--leader-elect=false", "--controllers=job", "--kube-api-qps=200")
    spawn(find_program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}", *flags)
