"""Sentences that the scheduler might give, however it words them, as a reader in one namespace sees them."""

import uuid
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhorn_contract.text import quote
from fairhorn_proto import admin_pb2 as admin
from fairhorn_shims.kube.answers import names as module
from fairhorn_shims.kube.objects import Pod
from fairhorn_shims.kube.records import App, PodRecord
from fairhorn_shims.kube.translate.applications import application_spec, namespace_view
from tests.cluster.builders import pod
from tests.kube.bench import YK
from tests.kube_gangs.workloads import owned_by

HIDDEN = "work in another namespace"


class Known:
    """What a shim would have been told."""

    def __init__(self):
        self.pods, self.by_name, self.apps = {}, {}, {}
        pods = SimpleNamespace(informer=SimpleNamespace(objects=self.pods), by_name=self.by_name)
        cluster = SimpleNamespace(pods=pods)
        mirror = SimpleNamespace(
            applications=SimpleNamespace(by_id=self.apps), nodes={"gpu-7"}, namespaces={"ours", "theirs"}
        )
        self.names = module.Names(SimpleNamespace(cluster=cluster), mirror)
        self.reader = self.add("reader", "ours", "readers-app")

    def add(self, name, namespace, app_id="", job="", **fields):
        body = pod(name, namespace=namespace, annotations={YK + "app-id": app_id}, **fields)
        body["metadata"]["uid"] = str(uuid.UUID(int=len(self.pods) + 1))
        made = msgspec.convert(owned_by(body, "Job", job) if job else body, Pod)
        self.pods[made.metadata.uid] = self.by_name[made.full_name] = made
        self.names.pod_changed(None, made)
        spec = application_spec(made, namespace_view(namespace, {}, {}), trust_user=False, unique_ids=False)
        if spec.id not in self.apps:
            self.names.application_started(self.apps.setdefault(spec.id, App(spec.id, spec)))
            self.apps[spec.id].originator = made.metadata.uid
        self.apps[spec.id].members[made.metadata.uid] = PodRecord(made, owned=True)
        return made

    def remove(self, gone, app_id):
        self.names.pod_changed(self.pods.pop(gone.metadata.uid), None)
        self.names.application_ended(self.apps.pop(app_id))

    def shown(self, text):
        return self.names.for_pod(text, self.reader)


@pytest.fixture
def known():
    return Known()


def test_own_work_gets_its_kubernetes_names(known):
    first = known.add("train-0", "ours", job="train").metadata.uid
    assert known.shown("held for yunikorn-ours-autogen.") == "held for ours/job/train."
    second = known.add("notebook", "ours").metadata.uid
    assert known.shown("held for yunikorn-ours-autogen.") == "held for work in namespace ours."
    for uid, expected in [(first, "ours/train-0 of application ours/job/train"), (second, "ours/notebook")]:
        assert known.shown(f"for {uid} of application yunikorn-ours-autogen") == f"for {expected}"
    assert known.shown("for ours/train-0 of yunikorn-ours-autogen") == "for ours/train-0 of ours/job/train"
    assert known.shown("for ours/notebook of yunikorn-ours-autogen") == "for ours/notebook"
    assert known.shown("held for readers-app") == "held for readers-app"


@pytest.mark.parametrize("app_id", ["spark-" + "0c" * 16, "gang:pi:1a2b3c4d~1", "jobset:pi:1a2b3c4d:0:node"])
def test_an_id_that_nobody_chose_gives_way_to_the_first_pods_workload(known, app_id):
    known.add("pi-0", "ours", app_id, job="pi")
    known.add("pi-exec-1", "ours", app_id)
    assert known.shown(f"held for {app_id}") == "held for ours/job/pi"


def test_a_hidden_pod_and_its_application_are_hidden_as_one(known):
    known.add("merger-0", "theirs", "takeover")
    assert known.shown("for theirs/merger-0 of takeover.") == f"for {HIDDEN}."


@pytest.mark.parametrize("name", ["merger-0", "reader", "node", "7"])
@pytest.mark.parametrize("namespace", ["theirs", "default"])
def test_whom_a_pod_was_preempted_for_is_hidden_even_once_it_has_gone(known, namespace, name):
    asker = known.add(name, namespace, "takeover")
    message = f"preempted for {namespace}/{name} of application takeover"
    assert known.shown(message) == f"preempted for {HIDDEN}"
    known.remove(known.by_name.pop(asker.full_name), "takeover")
    assert known.shown(message) == f"preempted for {HIDDEN}"


@pytest.mark.parametrize(
    "form",
    ["{}", "for {}.", "({}),", "'{}'", "theirs/{}", "app={}", "{}:", "tg-{}-workers-3", "{}@theirs", "{}~2"],
)
def test_a_name_is_hidden_wherever_it_stands(known, form):
    secret = known.add("merger-0", "theirs", "takeover")
    for name in ("merger-0", "takeover", secret.metadata.uid):
        text = known.shown(form.format(name))
        assert HIDDEN in text and not any(each in text for each in (name, "merger", "takeover", "theirs"))
        assert HIDDEN not in known.names.rewrite(form.format(name), lambda _: True)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(" \n\\'\"./-@é%xZ0", max_size=130), st.text(" \n\\'./-x", max_size=3))
def test_any_text_as_an_id_is_hidden_even_when_quoted_and_cut(after, before):
    known, app_id = Known(), f"{before}takeover{after}"
    known.add("merger-0", "theirs", app_id)
    for written in (app_id, quote(app_id), app_id[:120] + "..."):
        assert "takeover" not in known.shown(f"reserved for {written} until noon")


def test_a_long_name_is_hidden_though_one_of_ours_begins_alike(known):
    start = "experiment-" * 6
    known.add("a-0", "ours", start + "mine")
    known.add("b-0", "theirs", start + "takeover" + "x" * 100)
    assert known.shown(f"{start}mine and {start}takeover...") == f"{start}mine and {HIDDEN}..."


def test_what_has_no_known_owner_is_hidden(known):
    assert known.shown(f"{uuid.UUID(int=99)}@gpu-7, theirs/claim and {uuid.UUID(int=98)}") == HIDDEN


def test_a_name_stays_hidden_for_a_while_after_it_has_gone_and_is_then_forgotten(known, monkeypatch):
    known.remove(known.add("merger-0", "theirs", "takeover"), "takeover")
    assert known.shown("merger-0 or takeover") == f"{HIDDEN} or {HIDDEN}"
    later = module.time.monotonic() + 3600
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: later))
    known.remove(known.add("last", "theirs", "last"), "last")
    assert known.shown("merger-0 or takeover") == "merger-0 or takeover"


def test_others_choice_of_names_does_not_garble_an_answer(known):
    for name in ("a", "node", "2", "gpu", "gpu-7", "vision", "scratch"):
        known.add(name, "theirs", name)
    known.names.watched(True, admin.WatchResponse(queues=[admin.Queue(path="root.vision")]))
    known.reader = known.add("asks", "ours", volumes=[{"persistentVolumeClaim": {"claimName": "scratch"}}])
    text = "add a node with 2 nvidia.com/gpu like gpu-7 to root.vision, and the claim scratch"
    assert known.shown(text) == text
