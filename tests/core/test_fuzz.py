"""Damaged tags, attributes and properties are refused with a cause, or else scheduled and explained."""

import json
import random
from contextlib import suppress

import pytest

from fairhorn_scheduler import ConfigError, Rejected, load_config
from tests.core.chance import seeds
from tests.core.cluster import Cluster, config, having, queue
from tests.insight.asking import explain

GPU = "nvidia.com/gpu"
GROUP = {
    "names": ["a", "b"],
    "kind": "H",
    "resources": ["card"],
    "attributes": {"r": "0"},
    "capacity": {"m": 8},
}
CHOICE = {
    "resource": "card",
    "kinds": ["H"],
    "count": 1,
    "parts": {"H": {"m": 2}},
    "ties": [0],
    "unless": ["x"],
}
LEVELS = {"levels": ["block", "rack"], "required": "block", "preferred": "rack"}
NODE = {
    "fairhorn/inventory": {"version": 1, "groups": [GROUP], "marks": ["y"]},
    "fairhorn/soft-taints": [{"key": "spot", "value": "v"}],
    f"{GPU}.product": "H100",
    "block": "b",
    "rack": "r",
}
APPLICATION = {
    "fairhorn/topology": LEVELS,
    "fairhorn/gang-min": "2",
    "fairhorn/min-resources": {"vcore": 2},
    "fairhorn/priority": "3",
    "fairhorn/override": {"priority": 1, "held": False, "queue": "root.default"},
    "yunikorn.apache.org/creationTime": "999990.25",
}
ASK = {
    "fairhorn/fraction": f"{GPU}=0.25",
    "fairhorn/claims": {"version": 1, "claims": [{"ties": [{"attribute": "r"}], "requests": [[CHOICE]]}]},
    "fairhorn/parts": [{**LEVELS, "name": "0", "size": 2}],
    "fairhorn/rank": "1",
    "fairhorn/max-runtime": "90s",
    "fairhorn/preferences": {
        "version": 1,
        "nodes": [{"weight": 30, "match": having("rack", "r")}],
        "peers": [{"weight": -5, "select": having("job", "j"), "over": "rack"}],
    },
}
PLACED = {
    "fairhorn/fraction": f"{GPU}=0.5",
    "fairhorn/devices": {GPU: ["1"]},
    "fairhorn/grants": [{"device": "a", "resource": "card", "part": {"m": 1}, "shared": "s"}],
}
PROPERTIES = {
    "fairhorn.budget": f"{GPU}=50h, {GPU}@H100=20h, memory=2Tih",
    "fairhorn.budget.period": "week",
    "fairhorn.share.halflife": "24h",
    "fairhorn.runtime.max": "2h",
    "fairhorn.reservation.patience": "30m",
}
ODD = [None, True, 0, -1, 0.5, 2**63 - 1, 2**64, 1e308, "", "all", "é" * 2000, "\0", [], {}, [[]], [None]]
PIECES = [
    "-",
    "0",
    "9" * 30,
    "e400",
    "e-400",
    ".",
    "=",
    ",",
    "@",
    " ",
    "h",
    "nan",
    "inf",
    "٣",
    '"',
    "[" * 2000,
]


def damaged(rng, value):
    if isinstance(value, str) and rng.random() < 0.8:
        at = rng.randint(0, len(value))
        return value[:at] + rng.choice(PIECES) + value[at + rng.choice([0, 0, 1, 99]) :]
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(ODD)
    value, which = value.copy(), rng.random()
    at = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    if which < 0.1:
        del value[at]
    elif which < 0.2 and isinstance(value, list):
        value *= rng.choice([2, 40])
    else:
        value[at] = damaged(rng, value[at])
    return value


def play(rng, victim):
    """Returns how many asks were placed, or None if a property was ignored with a warning."""

    def texts(sample):
        name = rng.choice(list(sample))
        sample = sample | ({name: damaged(rng, sample[name])} if sample is victim else {})
        return {name: each if isinstance(each, str) else json.dumps(each) for name, each in sample.items()}

    text = config(queue("default", properties=texts(PROPERTIES)))
    cluster = Cluster(text)
    cluster.node("n", texts(NODE), vcore=8, **{GPU: 2})
    cluster.app("old")
    cluster.ask("old", node="n", tags=texts(PLACED), **{GPU: 1})
    cluster.app("job", tags=texts(APPLICATION))
    cluster.ask("job", 3, tags=texts(ASK), vcore=1, **{GPU: 1})
    cluster.wait(3)
    assert explain(cluster.scheduler, "job")
    return None if load_config(text).warnings else cluster.running("job")


def test_the_samples_are_sound():
    assert play(random.Random(0), None) == 3


@pytest.mark.parametrize(
    "victim", [NODE, APPLICATION, ASK, PLACED, PROPERTIES], ids=lambda each: next(iter(each))
)
def test_damage_is_refused_or_borne(victim):
    borne = 0
    for seed in seeds(40):
        with suppress(Rejected, ConfigError):
            borne += play(random.Random(seed), victim) is not None
    assert 0 < borne < len(seeds(40))
