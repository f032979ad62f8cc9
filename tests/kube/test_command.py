"""What `fairhorn kube` says when it cannot start, and who may use its HTTP port."""

import pytest

from tests.cluster.builders import node, pod
from tests.cluster.processes import free_address
from tests.kube.bench import http_get


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--kubeconfig", "missing.yaml"], "missing.yaml"),
        (["--config", "{home}/queues.yaml"], "no partition named default"),
        (["--node-selector", "pool in batch"], "--node-selector"),
        (["--scheduler", "nowhere"], "is not an address"),
        (["--token-file", "token"], "--scheduler"),
        (["--history", "missing/history.db"], "--history"),
    ],
)
async def test_a_mistake_gets_one_line(kube, tmp_path, flags, saying):
    (tmp_path / "queues.yaml").write_text("partitions: [{name: gpu, queues: [{name: root}]}]")
    shim = kube.start("--log-level", "error", *(flag.format(home=tmp_path) for flag in flags))
    assert await shim.exited() != 0
    (line,) = shim.output.splitlines()
    assert saying in line


async def test_tokens_guard_the_state_but_not_health_or_metrics(kube, tmp_path):
    (tmp_path / "tokens").write_text("a-long-enough-secret read\n")
    address = free_address()
    await kube.create(node("a"))
    await kube.started("--http", address, "--tokens", tmp_path / "tokens")
    await kube.place(pod("p"))
    paths = ("/healthz", "/readyz", "/metrics", "/ws/v1/partitions")
    assert [(await http_get(address, path))[0] for path in paths] == [200, 200, 200, 401]
    assert (await http_get(address, paths[-1], Authorization="Bearer a-long-enough-secret"))[0] == 200
