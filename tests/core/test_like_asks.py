"""An ask that shares its AskSpec with the one before it fares as one that brings an equal spec of its own."""

import random
import re
from dataclasses import replace

import pytest

from fairhorn_contract import bounds
from fairhorn_scheduler import AskSpec, Identity, Override, Rejected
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
        for n in range(rng.randint(0, 4)):
            key = f"{app}{step - (rng.random() < 0.1)}-{n}"  # now and then, one that is known
            identity = rng.choice([None, Identity({**spec.tags, "creationTime": str(cluster.now + 2 - n)})])
            node = rng.choice("xyz") if rng.random() < 0.05 and key not in cluster.placed else ""
            try:
                core.submit("default", app, key, replace(spec) if own_spec else spec, node, identity)
            except Rejected as error:
                told.append(str(error))
        cluster.wait(rng.choice([0, 1, 20]))
        told += [re.sub("0x[0-9a-f]+", "", repr(entry)) for entry in core.record.take_entries()]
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
