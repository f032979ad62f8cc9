"""Budgets, as a cluster sees them."""

from tests.cluster.builders import node
from tests.cluster.waiting import eventually
from tests.kube.bench import job, queues

QUEUE = "/apis/fairhorn.io/v1alpha1/queues/root.ml"


async def test_held_pods_ask_for_no_node_and_the_queue_object_shows_the_budget(kube, admin, tmp_path):
    await admin.install_kinds("queues")
    (path := tmp_path / "queues.yaml").write_text(
        queues({"name": "ml", "properties": {"fairhorn.budget": "cpu=150h"}})
    )
    declared = {"fairhorn/max-runtime": "100h"}
    first, second = [await kube.create(job(name, "root.ml", annotations=declared)) for name in "ab"]
    shim = await kube.started("--config", path)
    await kube.waits(first, "Unschedulable")
    await kube.waits(second, "SchedulingSkipped", "a budget of 150h of vcore a month")
    assert "no lasting history is kept" in shim.output
    await admin.create(node("n"))
    await kube.bound(first)

    async def published(expected):
        assert await admin.exists(QUEUE)
        budget = (await admin.get(QUEUE)).get("status", {}).get("budget", {})
        assert [
            (each["name"], each["total"], each["left"]) for each in budget.get("resources", ())
        ] == expected
        return True

    await eventually(lambda: published([("cpu", "150h", "50h")]))
    path.write_text(queues({"name": "ml"}))
    await kube.bound(second)
    await eventually(lambda: published([]))
