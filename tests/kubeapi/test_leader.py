import asyncio
import time

import pytest

from fairhorn_shims.kubeapi import LeaderElector, Refused, connect
from tests.cluster import builders
from tests.cluster.waiting import eventually

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/lock"
MAPS = "/api/v1/namespaces/default/configmaps"


def written_by(name):
    return lambda request: request.body["spec"]["holderIdentity"] == name


@pytest.fixture
def story():
    return []


@pytest.fixture
def stand(api, story, background):
    def start(name, seconds=15, client=api, **options):
        async def work():
            story.append(f"{name} starts")
            try:
                await asyncio.Event().wait()
            finally:
                story.append(f"{name} stops")

        elector = LeaderElector(client, "default", "lock", identity=name, lease_seconds=seconds, **options)
        elector.task = background(elector.lead(work))
        return elector

    return start


async def test_one_of_many_leads_and_all_know_which(stand, story):
    electors = [stand(name) for name in "abc"]
    await eventually(lambda: all(elector.leader for elector in electors))
    (leader,) = [elector.identity for elector in electors if elector.leading]
    assert {elector.leader for elector in electors} == {leader}
    assert story == [f"{leader} starts"]


async def test_a_clean_stop_hands_over_without_waiting_for_expiry(stand, story, admin):
    first = stand("a", seconds=3600)
    await eventually(lambda: story)
    second = stand("b", seconds=6)
    await eventually(lambda: second.leader == "a")
    first.task.cancel()
    await eventually(lambda: story == ["a starts", "a stops", "b starts"])
    assert (await admin.get(LEASE))["spec"]["leaseTransitions"] == 1


async def test_a_leader_that_cannot_renew_stops_before_its_successor_starts(stand, story, proxy):
    first = stand("a", seconds=3)
    await eventually(lambda: story)
    stand("b", seconds=6)
    cut_off = proxy.fail("PUT", "", "stall", times=None, when=written_by("a"))
    await eventually(lambda: story == ["a starts", "a stops", "b starts"])
    cut_off.lift()
    await eventually(lambda: first.leader == "b")
    assert not first.leading


async def test_expiry_goes_by_our_clock_and_not_by_the_time_in_the_lease(stand, story, admin):
    for renewed in ("2001-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"):
        spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": renewed}
        await admin.create(builders.manifest("coordination.k8s.io/v1", "Lease", "lock", spec=spec))
        started, elector = asyncio.get_running_loop().time(), stand("a", seconds=6)
        await eventually(lambda elector=elector: elector.leading)
        assert asyncio.get_running_loop().time() - started >= 1
        elector.task.cancel()
        await asyncio.wait([elector.task])
        await admin.delete(LEASE)


async def test_a_lost_answer_or_a_deleted_lease_does_not_end_a_term(stand, story, proxy, admin):
    stand("a", seconds=6)
    await eventually(lambda: story)
    proxy.fail("PUT", "", 500, applied=True)
    await eventually(lambda: [request.status for request in proxy.seen("PUT")][:2] == [500, 200])
    await admin.delete(LEASE)
    await eventually(lambda: admin.exists(LEASE))
    assert story == ["a starts"]


async def test_a_leader_yields_to_a_new_holder(stand, story, admin):
    elector = stand("a", seconds=6)
    await eventually(lambda: story)
    await admin.patch(LEASE, {"spec": {"holderIdentity": "b", "leaseDurationSeconds": 3600}})
    await eventually(lambda: story == ["a starts", "a stops"])
    elector.task.cancel()
    await asyncio.wait([elector.task])
    assert (await admin.get(LEASE))["spec"]["holderIdentity"] == "b"


async def test_renewal_does_not_queue_behind_other_requests(stand, proxy):
    stalled = proxy.fail("GET", "/pods", "stall")
    async with connect(proxy.kubeconfig, concurrency=1) as busy:
        blocker = asyncio.create_task(busy.request("GET", "/api/v1/pods"))
        await eventually(lambda: busy.saturated)
        elector = stand("a", seconds=3, client=busy)
        await eventually(lambda: proxy.count("PUT"))
        assert busy.saturated
        elector.task.cancel()
        stalled.lift()
        await asyncio.wait([blocker, elector.task])


async def test_work_that_fails_gives_the_lease_up(api, admin):
    async def work():
        raise LookupError

    with pytest.raises(LookupError):
        await LeaderElector(api, "default", "lock").lead(work)
    assert (await admin.get(LEASE))["spec"]["holderIdentity"] == ""


def keep_the_loop_busy(until):
    deadline = time.monotonic() + 60
    while not until():
        assert time.monotonic() < deadline


@pytest.fixture
async def direct(cluster):
    """A client that does without the proxy, which a busy loop would stop too."""
    async with connect(cluster.kubeconfig) as client:
        yield client


async def test_a_busy_loop_keeps_the_lease(direct, stand, story):
    elector = stand("a", seconds=4, client=direct)
    await eventually(lambda: story)
    expiry = time.monotonic() + 4
    keep_the_loop_busy(until=lambda: time.monotonic() > expiry)
    await direct.create(MAPS, builders.config_map("written", {}))
    assert (story, elector.leading) == (["a starts"], True)


async def test_a_loop_that_is_stuck_lets_the_lease_go_and_then_writes_nothing(direct, stand, story, admin):
    stand("a", seconds=3, client=direct, stuck_seconds=0.5)
    await eventually(lambda: story)
    keep_the_loop_busy(until=lambda: not direct.may_write())
    with pytest.raises(Refused, match="Lease"):
        await direct.request("POST", MAPS, builders.config_map("late", {}), attempts=1)
    await eventually(lambda: story == ["a starts", "a stops", "a starts"])
    assert not await admin.list(MAPS)


async def test_a_machine_that_was_suspended_writes_nothing(api, stand, story, monkeypatch):
    stand("a")
    await eventually(lambda: story)
    woken = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: woken)
    with pytest.raises(Refused, match="Lease"):
        await api.request("POST", MAPS, builders.config_map("late", {}), attempts=1)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_is_stopped_even_after_it_has_begun_to_connect(api, proxy, method):
    answers = iter([True])
    api.may_write = lambda: next(answers, False)
    with pytest.raises(Refused, match="Lease"):
        await api.request(method, MAPS, {}, attempts=1)
    await api.request("GET", MAPS)
    assert not proxy.writes()


async def test_a_standby_writes_nothing(api, stand, admin):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 3600}
    await admin.create(builders.manifest("coordination.k8s.io/v1", "Lease", "lock", spec=spec))
    elector = stand("a")
    await eventually(lambda: elector.leader == "other")
    with pytest.raises(Refused, match="Lease"):
        await api.request("POST", MAPS, builders.config_map("early", {}), attempts=1)
