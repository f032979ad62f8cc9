"""No device is given twice, whatever becomes of a write."""

import pytest

from tests.cluster.admin import AdminError
from tests.cluster.builders import node, pod
from tests.cluster.waiting import eventually
from tests.kube_devices.builders import (
    FINALIZER,
    allocate,
    claim,
    claimant,
    deallocate,
    device_class,
    given,
    gpu_node,
    using,
)

GANG = {"fairhorn/gang": "train", "fairhorn/gang-min": "3"}


def status_of(name):
    return f"/resourceclaims/{name}/status$"


async def lands(admin, request):
    """Deliver a request that the proxy kept back. False if the API server refuses it as out of date."""
    headers = {"Content-Type": "application/json-patch+json"}
    try:
        await admin.request("PATCH", request.path, request.body, headers=headers)
    except AdminError as error:
        assert error.status == 409
        return False
    return True


async def test_writes_that_conflict_break_or_go_unseen_end_in_one_allocation(kube, admin, proxy):
    names = "edited", "lost", "late", "none"
    await kube.create(device_class(), *gpu_node("a", 3), *map(claim, names))
    await kube.started(via=proxy)
    proxy.hold_events(lambda _, body: body["kind"] == "ResourceClaim")
    await admin.patch(claim("edited"), {"metadata": {"finalizers": ["example.com/other"]}})
    proxy.fail("PATCH", status_of("lost"), "reset", applied=True)
    proxy.fail("PATCH", status_of("late"), 504)
    pods = [await admin.create(using(name)) for name in names]
    for each in pods[:3]:
        await kube.bound(each)
    await kube.waits(pods[3], "Unschedulable")
    assert sorted((await given(admin)).values()) == [["a/gpu-0"], ["a/gpu-1"], ["a/gpu-2"]]
    assert "example.com/other" in (await admin.get(claim("edited")))["metadata"]["finalizers"]


async def test_a_write_in_doubt_keeps_its_device_until_it_can_no_longer_land(kube, admin, proxy):
    await kube.create(device_class(), *gpu_node("a", 1))
    unanswered = proxy.fail("PATCH", status_of("first"), 504, times=None)
    shim = await kube.started(via=proxy)
    first = await kube.create(*claimant("first"))
    await eventually(lambda: unanswered.hits)
    fence = proxy.fail("PATCH", "/resourceclaims/first$", 504, times=None)
    second = await kube.create(*claimant("second"))
    await admin.delete(first)
    await eventually(lambda: fence.hits > 2)
    assert not proxy.writes("/resourceclaims/second")
    stalled = proxy.fail("PATCH", status_of("second"), "stall")
    fence.lift()
    await eventually(lambda: stalled.hits)
    assert not await lands(admin, proxy.writes(status_of("first"))[0])

    # The same goes for the write of a leader that has died.
    shim.kill()
    await admin.delete(second)
    third = await kube.create(*claimant("third"))
    await kube.started()
    await kube.bound(third)
    assert not await lands(admin, proxy.writes(status_of("second"))[0])
    assert await given(admin) == {"third": ["a/gpu-0"]}


async def test_a_claim_that_cannot_be_fenced_stops_only_pods_with_claims(kube, admin, proxy):
    await kube.create(device_class(), *gpu_node("a", 1), claim("half"))
    await admin.patch(claim("half"), {"metadata": {"finalizers": [FINALIZER]}})
    broken = proxy.fail("PATCH", "/resourceclaims/half$", 500, times=None)
    await kube.started(via=proxy)
    await kube.place(pod("plain"))
    await kube.waits(user := await kube.create(*claimant("user")), "SchedulerError", "the last leader's")
    broken.lift()
    await kube.bound(user)


async def test_a_device_that_another_scheduler_takes_meanwhile_is_given_up(kube, admin, proxy):
    await kube.create(device_class(), *gpu_node("a", 1), claim("theirs"))
    slow = proxy.fail("PATCH", status_of("ours"), "stall")
    await kube.started(via=proxy)
    ours = await kube.create(*claimant("ours"))
    await eventually(lambda: slow.hits)
    await allocate(admin, "theirs", "a", "gpu-0")
    slow.lift()
    await kube.waits(ours, "Unschedulable")
    assert await given(admin) == {"theirs": ["a/gpu-0"]}
    assert "finalizers" not in (await admin.get(claim("ours")))["metadata"]
    await deallocate(admin, "theirs")
    await kube.bound(ours)


async def test_no_device_is_given_while_claims_cannot_be_listed_and_pods_go_on_afterwards(kube, admin, proxy):
    await kube.create(device_class(), *gpu_node("a", 2), claim("theirs"))
    await kube.started(via=proxy)
    ours = await kube.create(*claimant("ours", nodeSelector={"open": "yes"}))
    await kube.waits(ours, "Unschedulable")
    revoked = proxy.fail("GET|WATCH", "/v1/resourceclaims", 403, times=None)
    proxy.end_watches("/resourceclaims")
    await kube.waits(ours, "SchedulerError", "resourceclaims cannot be listed")
    await allocate(admin, "theirs", "a", "gpu-0")
    await admin.patch(node("a"), {"metadata": {"labels": {"open": "yes"}}})
    await kube.place(pod("plain", nodeSelector={"open": "yes"}))
    assert not proxy.writes("/resourceclaims/")
    revoked.lift()
    await kube.bound(ours)
    assert await given(admin) == {"theirs": ["a/gpu-0"], "ours": ["a/gpu-1"]}


async def test_a_refused_bind_gives_the_claim_back(kube, admin, proxy):
    await kube.create(device_class(), *gpu_node("a", 1))
    proxy.fail("POST", "/pods/refused/binding$", 403, times=None)
    await kube.started(via=proxy)
    await kube.waits(await kube.create(*claimant("refused")), "SchedulerError", "binding was refused")
    await kube.bound(await kube.create(*claimant("next")))
    assert await given(admin) == {"next": ["a/gpu-0"]}


async def test_a_gang_writes_no_claim_until_it_is_placed_and_binds_none_until_all_are_written(
    kube, admin, proxy
):
    async def nothing_is_kept():
        return not await given(admin)

    await kube.create(device_class(), *gpu_node("a", 1), launcher := pod("launcher", annotations=GANG))
    workers = [await kube.create(*claimant(f"w{n}", annotations=GANG)) for n in range(2)]
    await kube.started(via=proxy)
    await kube.waits(workers[0], "Unschedulable")
    assert not proxy.writes("/resourceclaims/")

    refusal = proxy.fail("PATCH", status_of("w1"), 422, times=None)
    await kube.create(*gpu_node("b", 1))
    await kube.waits(workers[1], "SchedulerError", "cannot be reserved")
    await eventually(nothing_is_kept)
    assert not proxy.writes("/binding$")
    refusal.lift()
    for each in (launcher, *workers):
        await kube.bound(each)
    assert all(each.path.endswith("/binding") for each in proxy.writes("/resourceclaims/|/binding$")[-3:])


@pytest.mark.parametrize("loss", ["deleted", "cordoned"])
async def test_a_gang_that_loses_a_member_while_its_claims_are_written_starts_over(loss, kube, admin, proxy):
    async def kept():
        return len(await given(admin))

    await kube.create(device_class(), *(each for host in "abc" for each in gpu_node(host, 1)))
    stuck = proxy.fail("PATCH", status_of("w2"), 504, times=None)
    await kube.started(via=proxy)
    workers = [await kube.create(*claimant(f"w{n}", annotations=GANG)) for n in range(3)]
    await eventually(lambda: len(proxy.writes(status_of("w2"))) > 1)
    await eventually(kept)
    if loss == "deleted":
        await admin.delete(workers[2])
    else:
        written = proxy.writes(status_of("w2"))[0].body[-1]["value"]
        await admin.patch(node(written["devices"]["results"][0]["pool"]), {"spec": {"unschedulable": True}})

    async def all_given_back():
        assert not proxy.writes("/binding$")
        return not await kept()

    await eventually(all_given_back, timeout=20)
    stuck.lift()
    await kube.create(*gpu_node("d", 1))
    if loss == "deleted":
        workers[2] = await admin.create(using("w2", annotations=GANG))
    assert len({await kube.bound(each) for each in workers}) == 3


async def test_a_gang_whose_placement_arrives_in_parts_is_not_bound_before_its_claims(kube, admin, proxy):
    """The client hands over 500 events in one turn of the loop."""
    gang = {"annotations": GANG | {"fairhorn/gang-min": "541"}}
    await kube.create(device_class(), *gpu_node("a", 1), node("b", {"cpu": "1", "pods": "600"}))
    await admin.create_all(pod(f"w{n}", {"cpu": "1m"}, **gang) for n in range(540))
    last = await kube.create(*claimant("x", requests={}, **gang))
    proxy.fail("PATCH", status_of("x"), 422, times=None)
    await kube.started(via=proxy)
    await kube.waits(last, "SchedulerError", "cannot be reserved")
    assert not proxy.writes("/binding$")
