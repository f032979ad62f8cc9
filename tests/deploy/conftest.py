import pytest

from tests.cluster import builders, chart
from tests.deploy.release import Release
from tests.training.jobs import KINDS


@pytest.fixture
async def release(cluster, admin, fairhorn, tmp_path):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    await admin.create(builders.namespace(chart.NAMESPACE, labels=restricted))
    await admin.install_kinds("queues", *KINDS)
    return Release(cluster, admin, fairhorn, tmp_path)
