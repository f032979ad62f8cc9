"""Views are frozen, and lists can be read while commands run."""

import copy

import pytest

from tests.core.cluster import Cluster


@pytest.fixture
def cluster():
    cluster = Cluster()
    for name in ("n1", "n2", "n3"):
        cluster.node(name, gpu=1)
    for name in ("a", "b", "c"):
        cluster.app(name)
        cluster.ask(name, gpu=1)
    for name in ("a", "b", "c"):
        cluster.ask(name, gpu=1)
    return cluster


@pytest.fixture
def reader(cluster):
    return cluster.scheduler.reader.partition("default")


def test_a_view_stays_as_it_was(cluster, reader):
    def look():
        queues = filter(None, reader.queues())
        return [reader.summary(), *queues, *reader.nodes(), reader.application("a"), *reader.usage("user")]

    views = look()
    copies = copy.deepcopy(views)
    cluster.do("update_node", "n1", {"gpu": 9}, {"zone": "z"})
    cluster.do("remove_application", "b")
    assert views == copies != look()
    with pytest.raises(AttributeError):
        views[0].nodes = 0


def test_what_goes_between_two_items_is_left_out(cluster, reader):
    nodes, reasons, queues = reader.nodes(), reader.reasons(), reader.queues()
    assert next(nodes).id == "n1"
    assert next(filter(None, reasons)).application_id == "a"
    next(queues)
    cluster.do("remove_application", "b")
    cluster.do("remove_node", "n2")
    assert [node.id for node in nodes] == ["n3"]
    assert "b" not in {each.application_id for each in filter(None, reasons)}
    assert [queue.path for queue in filter(None, queues)] == ["root", "root.default"]


def test_some_applications_have_the_reasons_that_they_have_among_all(reader):
    every = list(filter(None, reader.reasons()))
    assert len(every) == 3
    for wanted in (["b"], ["c", "a"], ["unknown"], []):
        some = list(filter(None, reader.reasons(wanted)))
        assert some == [each for each in every if each.application_id in wanted]


def test_an_application_is_found_by_its_node_key_or_pod(cluster, reader):
    pod = {"kubernetes.io/meta/namespace": "team", "kubernetes.io/meta/podName": "worker"}
    cluster.ask("c", gpu=1, tags=pod)
    expected = {
        cluster.where("a-0"): ["a"],
        "b-1": ["b"],
        "worker": ["c"],
        "team/worker": ["c"],
        "other/worker": [],
    }
    assert {name: list(filter(None, reader.applications_at(name))) for name in expected} == expected
