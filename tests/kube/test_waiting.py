"""What a waiting pod is told, with the scheduler's side scripted."""

from types import SimpleNamespace

import msgspec
import pytest

from fairhorn_proto import admin_pb2
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.outbound import waiting
from fairhorn_shims.kube.records import PodRecord
from fairhorn_shims.kubeapi import EventRecorder, StatusWriter, connect
from tests.cluster.builders import pod
from tests.cluster.waiting import eventually

FULL = {"reason": admin_pb2.REASON_NODES, "message": "not enough free"}
RESERVED = {"reason": admin_pb2.REASON_RESERVATION, "message": "reserved"}
QUOTA = {"reason": admin_pb2.REASON_QUEUE_LIMIT, "message": "over quota"}
VICTIMS = {"reason": admin_pb2.REASON_UNCONFIRMED_RELEASE, "message": "victims are stopping"}


class Script:
    def __init__(self, api, admin):
        self._admin = admin
        self._pods = SimpleNamespace(records={}, listeners=[])
        self.events = EventRecorder(api, "fairhorn")
        context = SimpleNamespace(status=StatusWriter(api), events=self.events, extensions=[])
        names = SimpleNamespace(for_pod=lambda text, _: text)
        self.reporter = waiting.WaitingReporter(context, self._pods, names)

    async def add(self, name, **status):
        body = await self._admin.create(pod(name))
        body = await self._admin.set_status(body, **status)
        record = PodRecord(msgspec.convert(body, Pod), owned=True)
        self._pods.records[record.uid] = record
        return body

    def says(self, why, *bodies, **fields):
        keys = [body["metadata"]["uid"] for body in bodies]
        asks = admin_pb2.WaitingAsks(allocation_keys=keys, **why, **fields)
        self.reporter.watched(admin_pb2.WatchResponse(waiting=[asks]))


@pytest.fixture
async def script(proxy, admin, monkeypatch):
    monkeypatch.setattr(waiting, "_COALESCE_SECONDS", 0.01)
    async with connect(proxy.kubeconfig) as api:
        yield Script(api, admin)


async def test_messages_that_alternate_with_each_release_are_written_once(kube, proxy, script, background):
    background(script.reporter.run())
    body = await script.add("p")
    for why in (FULL, RESERVED):
        script.says(why, body)
        await kube.waits(body, "Unschedulable", why["message"])
    for n, why in enumerate([FULL, RESERVED] * 3):
        script.says(why, body, later := await script.add(f"later-{n}"))
        await kube.waits(later, "Unschedulable")
    assert len(proxy.writes("/pods/p/")) == 2

    for why, reason in [(QUOTA, "SchedulingSkipped"), (FULL, "Unschedulable")]:  # autoscalers act on these
        script.says(why, body)
        await kube.waits(body, reason, why["message"])


async def test_an_earlier_message_returns_once_it_stands(kube, script, background, monkeypatch):
    monkeypatch.setattr(waiting, "_RETURN_SECONDS", 0.2)
    background(script.reporter.run())
    body = await script.add("p")
    for why in (FULL, RESERVED, FULL):
        script.says(why, body)
        await kube.waits(body, "Unschedulable", why["message"])


async def test_an_unsent_event_gives_way_to_a_newer_one(kube, admin, script, background):
    background(script.reporter.run())
    body, later = await script.add("p"), await script.add("later")
    for why, reason in [(FULL, "Unschedulable"), (QUOTA, "SchedulingSkipped")]:
        script.says(why, body)
        await kube.waits(body, reason)
    script.says(FULL, later)
    await kube.waits(later, "Unschedulable")
    background(script.events.run())
    await kube.event(body, "FailedScheduling", "over quota")
    assert len(await admin.events("p")) == 1


async def test_a_preemptor_is_nominated_for_as_long_as_room_is_being_freed(admin, script, background):
    background(script.reporter.run())
    first, second = await script.add("first"), await script.add("second", nominatedNodeName="left-over")

    async def nominations_are(*nodes):
        stored = [await admin.get(body) for body in (first, second)]
        return tuple(each["status"].get("nominatedNodeName") for each in stored) == nodes

    script.says(VICTIMS, first, second, nominated_node_ids=["10", ""])
    await eventually(lambda: nominations_are("10", None))
    script.says(VICTIMS, first, second, nominated_node_ids=["010", "b"])
    await eventually(lambda: nominations_are("010", "b"))
    script.says(FULL, first, second)
    await eventually(lambda: nominations_are(None, None))
