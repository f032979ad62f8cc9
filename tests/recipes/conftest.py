import pytest

from tests.kube_gangs.workloads import GangBench


@pytest.fixture
def kube(cluster, admin, fairhorn, tmp_path):
    return GangBench(cluster, admin, fairhorn, tmp_path)
