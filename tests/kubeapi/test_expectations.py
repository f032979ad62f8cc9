import msgspec
import pytest

from fairhorn_shims.kubeapi import ApiError, Expectations, KubeObject, ObjectMeta
from fairhorn_shims.kubeapi.resources import PODS, SERVICES
from tests.cluster import builders


def seen(name, **fields):
    return KubeObject(ObjectMeta(name=name, namespace="default", **fields))


async def test_an_owner_is_blocked_until_all_it_sent_is_seen(api):
    expectations = Expectations(api)
    for name in ("master", "ps"):
        await expectations.create("job", PODS, "default", builders.pod(name))
    assert not expectations.blocked_for("other job")

    assert expectations.observe(PODS, None, seen("master")) == "job"
    assert expectations.observe(PODS, None, seen("master")) is None
    assert expectations.observe(SERVICES, None, seen("ps")) is None
    assert expectations.observe(PODS, seen("ps", uid="earlier"), None) is None
    assert expectations.blocked_for("job")
    expectations.observe(PODS, None, seen("ps"))
    assert not expectations.blocked_for("job")


@pytest.mark.parametrize(
    ("fault", "applied", "blocked"),
    [(403, False, False), (500, False, False), (500, True, True), (504, False, True), ("reset", False, True)],
)
async def test_only_a_definite_failure_withdraws_a_creation(api, proxy, fault, applied, blocked):
    proxy.fail("POST", "", fault, applied=applied)
    expectations = Expectations(api)
    with pytest.raises(ApiError):
        await expectations.create("job", PODS, "default", builders.pod("pod"))
    assert bool(expectations.blocked_for("job")) == blocked


async def test_a_deletion_is_sent_once_and_settled_by_its_timestamp_or_a_404(api, proxy, admin):
    expectations = Expectations(api)
    pod = msgspec.convert(await admin.create(builders.pod("pod")), KubeObject)
    for _ in range(2):
        await expectations.delete("job", PODS, pod.metadata)
    assert proxy.count("DELETE") == 1
    assert expectations.observe(PODS, pod, pod) is None
    assert (
        expectations.observe(PODS, pod, seen("pod", uid=pod.metadata.uid, deletion_timestamp="now")) == "job"
    )

    await expectations.delete("job", PODS, pod.metadata)
    assert not expectations.blocked_for("job")


async def test_a_half_deleted_pod_is_deleted_again_and_settled_only_by_its_removal(api, admin, cluster):
    created = await admin.create(builders.pod("pod"))
    cluster.undo_removal(await admin.delete(created))
    whole, marked = (msgspec.convert(each, KubeObject) for each in (created, await admin.get(created)))
    assert marked.metadata.deletion_timestamp

    expectations = Expectations(api)
    await expectations.delete("job", PODS, marked.metadata)
    assert not await admin.list(PODS.path("default"))
    assert expectations.observe(PODS, whole, marked) is None
    assert expectations.observe(PODS, marked, None) == "job"


@pytest.mark.parametrize(("grace", "finalizers"), [(30, []), (0, ["example.com/keep"])])
async def test_a_pod_that_waits_for_its_kubelet_or_a_finalizer_is_left_alone(
    api, proxy, admin, grace, finalizers
):
    body = builders.pod("pod", nodeName="a")
    body["metadata"]["finalizers"] = finalizers
    going = msgspec.convert(await admin.delete(await admin.create(body), grace_seconds=grace), KubeObject)
    await Expectations(api).delete("job", PODS, going.metadata)
    assert not proxy.seen("DELETE")


async def test_records_expire_and_go_with_their_owner(api):
    now = 0
    expectations = Expectations(api, clock=lambda: now)
    for owner in ("a", "b"):
        await expectations.create(owner, PODS, "default", builders.pod(owner))
    now = 299
    expectations.forget("b")
    assert (expectations.blocked_for("a"), expectations.blocked_for("b")) == (1, 0)
    now = 300
    assert not expectations.blocked_for("a")
