import pytest

from tests.kube.bench import Bench


@pytest.fixture
def kube(cluster, admin, fairhorn, tmp_path):
    return Bench(cluster, admin, fairhorn, tmp_path)
