"""An ask that shares its AskSpec with the one before it fares as one that brings an equal spec of its own."""

import random
import re
from dataclasses import replace

import pytest

from fairhorn_contract import bounds
from fairhorn_scheduler import AskSpec, Identity, Override
from tests.core import chance
from tests.core.cluster import START, Cluster, config, constraints, having, queue

TAGS = [
    {},
    {},
    {"fairhorn/max-runtime": "90s"},
    {"creationTime": str(START - 50)},
    constraints(labels={"app": "a"}),
    constraints(labels={"app": "b"}, antiAffinity=[{"select": having("app", "a"), "over": "host"}]),
    constraints(exclusive=[{"key": "port/80"}]),
]
PROPERTIES = [
    {},
    {"application.sort.policy": "fair"},
    {"fairhorn.runtime.default": "30s"},
    {"fairhorn.runtime.max": "60s"},
    {"fairhorn.paused": "true"},
]


def story(seed, own_spec):
    """All that the core records, and its rejections."""
    rng, cluster = random.Random(seed), Cluster()
    core, told = cluster.scheduler, []
    core.record.keep()
    specs = [AskSpec({"gpu": rng.randint(1, 2)}, rng.choice([0, 0, 1]), tags) for tags in rng.sample(TAGS, 3)]
    for name in "xyz":
        cluster.node(name, {"host": name}, gpu=2)
    for step in range(40):
        app, spec, roll = rng.choice("ab"), rng.choice(specs), rng.random()
        if app not in cluster.state.apps:
            cluster.app(app)
        if roll < 0.1:
            cluster.reload(config(queue("default", properties=rng.choice(PROPERTIES))))
        elif roll < 0.15:
            cluster.do("override", app, Override(priority=rng.choice([None, -1, 2])))
        elif roll < 0.4:
            cluster.release(app, count=2)
        asks = []
        for n in range(rng.randint(0, 6)):
            key = f"{app}{step - (rng.random() < 0.1)}-{n}"  # now and then, one that is known
            spec = rng.choice(specs) if rng.random() < 0.2 else spec
            identity = rng.choice([None, Identity({**spec.tags, "creationTime": str(cluster.now + 2 - n)})])
            node = rng.choice("xyz") if rng.random() < 0.05 and key not in cluster.placed else ""
            asks.append((app, key, replace(spec) if own_spec else spec, node, identity))
        core.submit_all("default", asks, lambda *rejection: told.append(str(rejection)))
        cluster.wait(rng.choice([0, 1, 20]))
        told.extend(re.sub("0x[0-9a-f]+", "", repr(entry)) for entry in core.record.take_entries())
    return told


@pytest.mark.parametrize("seed", chance.seeds(12))
def test_sharing_a_spec_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_ASKS", 16)
    assert story(seed, own_spec=False) == story(seed, own_spec=True)


def test_an_ask_is_kept_apart_for_labels_that_the_one_before_it_lacks():
    cluster = Cluster()
    cluster.node("x", {"host": "x"}, gpu=1)
    cluster.app("a")
    cluster.ask("a", gpu=1, tags=TAGS[5])
    spec = AskSpec({"gpu": 1}, tags=constraints())
    for label in "cad":
        cluster.do("submit", "a", label, spec, "", Identity(constraints(labels={"app": label})))
    cluster.do("update_node", "x", {"gpu": 4})
    assert set(cluster.placed) == {"a-0", "c", "d"}


@pytest.mark.parametrize(
    ("partition", "rejected"), [("default", ["", "k3"]), ("other", ["k1", "", "k2", "k3"])]
)
def test_one_rejection_does_not_stop_the_other_asks(partition, rejected):
    cluster, spec, told = Cluster(), AskSpec({"gpu": 1}), []
    cluster.app("a")
    asks = [(app, key, spec, "", None) for app, key in [("a", "k1"), ("a", ""), ("a", "k2"), ("b", "k3")]]
    cluster.scheduler.submit_all(partition, asks, lambda _app, key, _error: told.append(key))
    assert told == rejected
    assert list(cluster.state.apps["a"].asks) == [key for key in ("k1", "k2") if key not in rejected]
