import json

import pytest

from fairhorn_shims.kubeapi import Informer, KubeObject, Struct, connect, resources
from tests.cluster import builders
from tests.cluster.proxy import status_body
from tests.cluster.waiting import eventually


class Data(Struct):
    value: str = ""


class Map(KubeObject):
    data: Data


def item(name, value="1", **fields):
    return builders.config_map(name, {"value": value}, **fields)


@pytest.fixture
def follow(api, background):
    """Start an informer on the default namespace's ConfigMaps; its `story` lists the changes it reported."""

    async def start(client=api, resource=resources.CONFIG_MAPS, type=Map, on_change=None, **options):
        story = []

        def note(old, new):
            story.append(
                ("add" if old is None else "delete" if new is None else "change", (new or old).metadata.name)
            )
            if on_change:
                on_change(old, new)

        informer = Informer(client, resource, type, note, namespace="default", **options)
        informer.story = story
        background(informer.run())
        await eventually(informer.synced.is_set)
        return informer

    return start


async def test_lists_in_pages_then_follows_changes(admin, proxy, follow):
    await admin.create_all(item(f"m{n}") for n in range(7))
    informer = await follow(page_size=3)
    assert informer.story == [("add", f"m{n}") for n in range(7)]
    assert proxy.count("GET") == 3
    assert all("resourceVersion" not in request.query for request in proxy.seen("GET"))

    await admin.patch(item("m1"), {"data": {"value": "2"}})
    await admin.delete(item("m2"))
    await eventually(lambda: informer.story[7:] == [("change", "m1"), ("delete", "m2")])
    assert informer.get("default", "m1").data.value == "2"
    assert informer.get("default", "m2") is None


async def test_an_expired_page_token_starts_the_list_again(admin, proxy, follow):
    await admin.create_all(item(f"m{n}") for n in range(4))
    proxy.fail("GET", "configmaps", 410, when=lambda request: "continue" in request.query)
    informer = await follow(page_size=3)
    assert informer.story == [("add", f"m{n}") for n in range(4)]
    assert proxy.count("GET") == 4


@pytest.mark.parametrize("how", ["close", "reset"])
async def test_a_broken_watch_resumes_where_it_was_without_a_list(admin, proxy, follow, how):
    informer = await follow()
    seen = await admin.create(item("seen"))
    await eventually(lambda: informer.story)
    held = proxy.hold_events()
    await admin.create(item("missed"))
    await eventually(lambda: held.caught)
    held.discard()
    proxy.end_watches(how=how)

    await eventually(lambda: informer.story == [("add", "seen"), ("add", "missed")])
    assert proxy.count("GET") == 1
    assert proxy.seen("WATCH")[-1].query["resourceVersion"] == seen["metadata"]["resourceVersion"]


async def test_a_bookmark_only_moves_the_version(admin, proxy, follow):
    informer = await follow()
    await eventually(proxy.watching)
    version = (await admin.create(builders.namespace("elsewhere")))["metadata"]["resourceVersion"]
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}}
    proxy.send_line("", json.dumps(bookmark).encode())
    proxy.end_watches()
    await eventually(lambda: proxy.count("WATCH") == 2)
    assert proxy.seen("WATCH")[1].query["resourceVersion"] == version
    assert informer.story == []


@pytest.mark.parametrize("how", ["410 event", "410 status", "version too large", "garbage"])
async def test_a_relist_reports_what_was_missed_by_uid(admin, proxy, follow, how):
    await admin.create_all(map(item, ["changed", "gone", "reborn", "same"]))
    informer = await follow()
    held = proxy.hold_events()
    await admin.patch(item("changed"), {"data": {"value": "2"}})
    await admin.delete(item("gone"))
    await admin.delete(item("reborn"))
    reborn = await admin.create(item("reborn"))
    await eventually(lambda: len(held.caught) == 4)
    held.discard()

    if how == "garbage":
        proxy.send_line("", b"<html>")
    elif how == "410 event":
        proxy.end_watches(how="expire")
    else:
        too_large = status_body(504, causes=[{"reason": "ResourceVersionTooLarge"}])
        proxy.fail("WATCH", "", 410 if how == "410 status" else too_large)
        proxy.end_watches()

    missed = [("delete", "gone"), ("delete", "reborn"), ("change", "changed"), ("add", "reborn")]
    await eventually(lambda: informer.story[4:] == missed)
    assert informer.get("default", "reborn").metadata.uid == reborn["metadata"]["uid"]


async def test_a_silent_watch_is_given_up(admin, proxy, follow):
    proxy.fail("WATCH", "", "stall")
    informer = await follow(watch_seconds=1)
    await admin.create(item("late"))
    await eventually(lambda: informer.story == [("add", "late")])


async def test_by_default_a_silent_watch_is_given_up_within_45_seconds(api, follow, monkeypatch):
    deadlines, stream = [], api.stream

    def noting(path, query, *, deadline):
        deadlines.append(deadline)
        return stream(path, query, deadline=deadline)

    monkeypatch.setattr(api, "stream", noting)
    monkeypatch.setattr("random.randint", max)
    await follow()
    await eventually(lambda: deadlines)
    assert deadlines[0] + 15 < 45  # it may have begun on a dead connection, which the pool keeps for 15 s


async def test_a_quiet_watch_that_ends_on_time_is_resumed_without_a_list(admin, proxy, follow):
    informer = await follow(watch_seconds=1)
    await eventually(lambda: proxy.count("WATCH") == 2)
    await admin.create(item("late"))
    await eventually(lambda: informer.story == [("add", "late")])
    assert proxy.count("GET") == 1


async def test_a_line_of_several_megabytes_arrives_whole(admin, follow):
    informer = await follow()
    value = "<" * 900_000  # JSON spells each as six characters
    await admin.create(item("huge", value))
    await eventually(lambda: informer.story)
    assert informer.get("default", "huge").data.value == value


async def test_an_undecodable_object_stops_nothing_and_keeps_its_last_good_version(admin, follow):
    await admin.create_all([builders.config_map("a-bad", None), item("good")])
    complaints = []
    informer = await follow(
        on_undecodable=lambda metadata, problem: complaints.append((metadata.name, problem))
    )
    await admin.patch(item("good"), {"data": None})
    await admin.create(item("next"))
    await eventually(lambda: informer.story == [("add", "good"), ("add", "next")])
    assert [name for name, problem in complaints if "data" in problem] == ["a-bad", "good"]
    assert informer.get("default", "good").data.value == "1"

    await admin.delete(item("good"))
    await eventually(lambda: informer.story[-1] == ("delete", "good"))


async def test_a_handler_that_raises_stops_nothing(admin, follow):
    await admin.create_all(map(item, "ab"))
    informer = await follow(on_change=lambda old, new: 1 / 0)
    await admin.create(item("c"))
    await eventually(lambda: informer.story == [("add", name) for name in "abc"])


async def test_leaving_the_selector_is_a_deletion(admin, follow):
    await admin.create_all([item("in", labels={"team": "a.b"}), item("out")])
    informer = await follow(label_selector="team in (a.b)")
    await admin.patch(item("in"), {"metadata": {"labels": None}})
    await eventually(lambda: informer.story == [("add", "in"), ("delete", "in")])


async def test_an_optional_kind_may_come_and_go(admin, follow):
    await admin.remove_kinds("plugins-podgroups")
    informer = await follow(resource=resources.PLUGINS_POD_GROUPS, type=KubeObject, optional=True)
    assert not informer.installed

    await admin.install_kinds("plugins-podgroups")
    await admin.create(builders.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "gang"))
    await eventually(lambda: informer.story == [("add", "gang")])
    assert informer.installed

    await admin.remove_kinds("plugins-podgroups")
    await eventually(lambda: not informer.installed and not informer.objects)


async def test_outlives_a_restart_of_the_api_server(cluster, admin, follow):
    async with connect(cluster.kubeconfig) as direct:
        await admin.create(item("before"))
        informer = await follow(direct)
        await cluster.restart()
        await admin.delete(item("before"))
        await admin.create(item("after"))
        await eventually(
            lambda: informer.story == [("add", "before"), ("delete", "before"), ("add", "after")]
        )
