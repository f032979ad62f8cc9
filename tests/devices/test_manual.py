"""The examples of docs/gpus.md that need no Kubernetes."""

import re
from pathlib import Path

import pytest

from fairhorn_cli.views import devices, lists
from fairhorn_server.translate.state import node_messages
from tests.core.cluster import Cluster
from tests.devices.terms import GPU, model, part

PAGE = (Path(__file__).parents[2] / "docs" / "gpus.md").read_text()


def block(title):
    (text,) = re.findall(rf"(?ms)^```{title}\n(.*?)^```", PAGE)
    return text


@pytest.fixture
def cluster():
    cluster = Cluster(block("yaml queues.yaml"))
    for name in ("H100", "T4"):
        cluster.node(name, model(name), **{GPU: 8})
    return cluster


def test_students_share_two_gpus_as_quarters_and_get_no_h100(cluster):
    name, value = block("text tag").strip().split(": ")
    cluster.app("class", "root.students")
    cluster.ask("class", 9, tags={name: value}, **{GPU: 1})
    assert cluster.per_node() == {"T4": 8}


def test_a_researcher_gets_one_h100_and_any_others(cluster):
    cluster.app("study", "root.research")
    cluster.ask("study", 16, **{GPU: 1})
    assert cluster.per_node() == {"H100": 1, "T4": 8}


def test_training_wins_its_h100s_back(cluster):
    for user in "abcdefghijklmnop":
        cluster.app(user, "root.research", user)
        cluster.ask(user, **{GPU: 1})
    cluster.app("train", "root.training")
    cluster.ask("train", **{GPU: 8})
    cluster.wait(60)
    cluster.confirm()
    assert cluster.where("train-0") == "H100"
    assert cluster.per_node() == {"H100": 1, "T4": 8}


def test_the_tables_are_what_the_command_prints():
    cluster = Cluster()
    cluster.app("work")
    cluster.node("a", model("T4"), **{GPU: 2})
    cluster.ask("work", 2, **part(0.6))
    cluster.node("b", model("H100"), **{GPU: 8})
    cluster.ask("work", **{GPU: 3})
    cluster.node("c", model("H100"), **{GPU: 8})
    nodes = list(node_messages(cluster.scheduler.reader.partition("default"), list("abc")))
    assert [*lists.node_table(nodes), *devices.device_table(nodes)] == block("console").splitlines()[1:]
