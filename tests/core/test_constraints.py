"""Corners of the constraint format. The twin covers how the rules combine."""

import contextlib
import json
import random

import pytest

from fairhorn_scheduler import Rejected
from tests.core import chance
from tests.core.cluster import Cluster, constraints, having


def lands(attributes, **rules):
    cluster = Cluster()
    cluster.node("n", attributes, gpu=1)
    cluster.app("a")
    cluster.ask("a", gpu=1, tags=constraints(**rules))
    return cluster.running("a") == 1


@pytest.mark.parametrize(
    ("op", "values", "verdicts"),
    [
        ("in", ["5"], (True, False, False)),
        ("notIn", ["5"], (False, True, True)),
        ("exists", [], (True, True, False)),
        ("absent", [], (False, False, True)),
        ("gt", ["4"], (True, False, False)),
        ("lt", ["5"], (False, False, False)),
        ("lt", ["9" * 19], (False, False, False)),
    ],
)
def test_operators(op, values, verdicts):
    match = [[{"key": "k", "op": op, "values": values}]]
    assert tuple(lands(attributes, nodes=[match]) for attributes in ({"k": "5"}, {"k": "x"}, {})) == verdicts


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [({}, True), ({"key": "t"}, True), ({"key": "t", "value": ""}, False), ({"effect": "other"}, False)],
)
def test_tolerations(toleration, expected):
    assert lands({"fairhorn/taints": '[{"key": "t", "value": "v"}]'}, tolerate=[toleration]) is expected


def test_an_empty_scope_overlaps_every_other():
    cluster = Cluster()
    cluster.node("n", gpu=9)
    cluster.app("a")
    for scope in ("one", "two", "one", ""):
        cluster.ask("a", gpu=1, tags=constraints(exclusive=[{"key": "port", "scope": scope}]))
    assert set(cluster.placed) == {"a-0", "a-1"}


def test_with_too_few_domains_spread_counts_an_empty_one():
    cluster = Cluster()
    cluster.app("a")
    rule = {"select": having("job", "j"), "over": "zone", "minDomains": 2}
    cluster.ask("a", 4, gpu=1, tags=constraints(labels={"job": "j"}, spread=[rule]))
    cluster.node("p", {"zone": "p"}, gpu=9)
    assert cluster.running("a") == 1
    cluster.node("q", {"zone": "q"}, gpu=9)
    assert cluster.per_node() == {"p": 2, "q": 2}


def test_labels_that_nobody_selects_on_leave_asks_alike():
    cluster = Cluster()
    cluster.app("a")
    for index in range(20):
        rule = {"select": having("job", "j"), "over": "host"}
        cluster.ask(
            "a", gpu=1, tags=constraints(labels={"job": "j", "index": str(index)}, antiAffinity=[rule])
        )
    assert len(cluster.state.queues.root.lanes) == 1


def test_damaged_constraints_are_rejected_or_scheduled_and_never_crash():
    rng, cluster = random.Random(1), Cluster()
    cluster.node("n", {"zone": "p", "host": "n1"}, gpu=9999)
    cluster.app("a")
    pieces = ["[", "]", "{", "null", "-1", "1e999", '"\\ud800"', "[" * 5000, json.dumps("x"), "", "\ud800"]
    rejected = 0
    for _ in range(400):
        text = chance.rules(rng)["fairhorn/constraints"]
        start = rng.randrange(len(text))
        text = text[:start] + rng.choice(pieces) + text[start + rng.randrange(8) :]
        rejected += 1
        with contextlib.suppress(Rejected):
            cluster.ask("a", gpu=1, tags={"fairhorn/constraints": text})
            rejected -= 1
    assert 0 < rejected < 400
