import asyncio

import pytest

from fairhorn_shims.kubeapi import KubeObject, OutcomeUnknown, Refused, connect
from tests.cluster import builders
from tests.cluster.controlplane import write_kubeconfig
from tests.cluster.processes import free_address
from tests.cluster.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
NAMESPACE = "/api/v1/namespaces/default"
MAP = builders.config_map("map", {})


async def test_a_refusal_carries_the_servers_words(api):
    await api.create(MAPS, MAP)
    with pytest.raises(Refused, match='"map" already exists') as refusal:
        await api.create(MAPS, MAP)
    assert (refusal.value.status, refusal.value.reason) == (409, "AlreadyExists")


async def test_a_throttled_write_waits_as_long_as_it_is_told(api, proxy, admin):
    proxy.fail("POST", "", 429, headers={"Retry-After": "1"})
    await api.create(MAPS, MAP)
    first, second = proxy.seen("POST")
    assert second.at - first.at >= 1
    assert await admin.exists(MAP)


async def test_attempts_are_bounded(api, proxy):
    proxy.fail("POST", "", 429, times=None)
    with pytest.raises(Refused):
        await api.request("POST", MAPS, MAP, attempts=2)
    assert proxy.count("POST") == 2


@pytest.mark.parametrize("fault", [500, 503, "reset"])
async def test_a_read_is_tried_again(api, proxy, fault):
    proxy.fail("GET", "", fault, times=2)
    assert (await api.get(NAMESPACE, KubeObject)).metadata.name == "default"


@pytest.mark.parametrize("fault", [500, 504, "reset", "stall"])
async def test_a_write_with_an_unknown_outcome_is_never_repeated(api, proxy, admin, fault):
    proxy.fail("POST", "", fault, applied=True)
    with pytest.raises(OutcomeUnknown):
        await api.request("POST", MAPS, MAP, timeout=1 if fault == "stall" else 30)
    await eventually(lambda: proxy.count("POST") == 1)


async def test_a_write_that_was_never_sent_is_a_refusal(tmp_path):
    nowhere = write_kubeconfig(tmp_path / "config", {"server": f"http://{free_address()}"}, {"token": "t"})
    async with connect(nowhere) as api:
        with pytest.raises(Refused, match="cannot reach"):
            await api.request("POST", MAPS, MAP, attempts=1)


async def test_deleting_spares_a_successor_with_the_same_name(api, admin):
    first = await admin.create(MAP)
    assert await api.delete(f"{MAPS}/map", uid=first["metadata"]["uid"]) is True
    assert await api.delete(f"{MAPS}/map", uid=first["metadata"]["uid"]) is False
    await admin.create(MAP)
    assert await api.delete(f"{MAPS}/map", uid=first["metadata"]["uid"]) is False
    assert await admin.exists(MAP)


async def test_concurrency_is_bounded_but_urgent_requests_pass(proxy):
    stalled = proxy.fail("GET", "/configmaps", "stall", times=None)
    async with connect(proxy.kubeconfig, concurrency=3) as api:
        reads = asyncio.gather(*(api.request("GET", MAPS) for _ in range(8)))
        await eventually(lambda: stalled.hits == 3)
        await api.request("GET", NAMESPACE, urgent=True)
        assert (stalled.hits, api.saturated) == (3, True)
        stalled.lift()
        assert len(await reads) == 8


async def test_a_write_that_is_no_longer_wanted_when_its_turn_comes_is_not_sent(proxy):
    stalled, wanted = proxy.fail("GET", "", "stall"), True
    async with connect(proxy.kubeconfig, concurrency=1) as api:
        ahead = asyncio.create_task(api.request("GET", "/version"))
        write = asyncio.create_task(
            api.request("POST", "/api/v1/nodes", {}, attempts=1, provided=lambda: wanted)
        )
        await eventually(lambda: stalled.hits)
        wanted = False
        stalled.lift()
        await ahead
        with pytest.raises(Refused, match="not sent"):
            await write
    assert not proxy.writes()
