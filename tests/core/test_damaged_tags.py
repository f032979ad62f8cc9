"""Seeded fuzzing of the formats for devices, topology and budgets: each is refused by name, or scheduled."""

import json
import random
from collections import Counter

import pytest

from fairhorn_scheduler import Rejected
from tests.config.test_fuzz import VALUES, number_like, slots
from tests.core.chance import seeds
from tests.core.cluster import Cluster, config, having, queue

GPUS = {"names": ["g0", "g1"], "kind": "H100", "resources": ["gpu"], "attributes": {"root": "0"}}
CHOICE = {"resource": "gpu", "kinds": ["H100"], "count": 1, "parts": {"H100": {"memory": 20}}, "ties": [0]}
LEVELS = {"levels": ["block", "rack"], "required": "block", "preferred": "rack"}
RULE = {"weight": 5, "select": having("job", "a"), "over": "rack"}
SOUND = {
    "fairhorn/inventory": {"version": 1, "groups": [GPUS | {"capacity": {"memory": 80}}], "marks": ["a"]},
    "fairhorn/soft-taints": [{"key": "spot", "value": "true"}],
    "fairhorn/topology": LEVELS,
    "fairhorn/min-resources": {"vcore": 2, "tpu": 1},
    "fairhorn/override": {"held": False, "priority": 3, "queue": "root.default"},
    "fairhorn/claims": {"version": 1, "claims": [{"ties": [{"attribute": "root"}], "requests": [[CHOICE]]}]},
    "fairhorn/parts": [LEVELS | {"required": "rack", "name": "0", "size": 2}],
    "fairhorn/preferences": {"version": 1, "tolerate": [{"key": "spot"}], "peers": [RULE]},
    "fairhorn/grants": [{"device": "g0", "resource": "gpu", "part": {"memory": 20}, "shared": "a"}],
    "fairhorn/devices": {"tpu": ["1"]},
    "fairhorn/fraction": "tpu=0.25",
    "fairhorn/rank": "1",
    "fairhorn.budget": "gpu=50h, tpu@v5=2.5h, vcore=1kh",
}
PIECES = [*'[]{}:,"=@\\ \n\0é', "null", "[" * 5000, "9" * 400, "e99", "\\ud800"]


def damaged(value, rng):
    if isinstance(value, str) or rng.random() < 0.3:
        text = value if isinstance(value, str) else json.dumps(value)
        at = rng.randrange(len(text) + 1)
        return text[:at] + rng.choice([rng.choice(PIECES), number_like(rng)]) + text[at + rng.randint(0, 2) :]
    value = json.loads(json.dumps(value))
    (holder, key), (other, other_key) = rng.choices(list(slots(value)), k=2)
    holder[key] = json.loads(json.dumps(rng.choice([other[other_key], rng.choice([*VALUES, 2**63 - 1])])))
    return json.dumps(value)


def play(changed):
    """The cluster recounts its books after each command."""
    texts = {name: each if isinstance(each, str) else json.dumps(each) for name, each in SOUND.items()}
    texts |= changed

    def tags(*names):
        return {f"fairhorn/{name}": texts[f"fairhorn/{name}"] for name in names}

    cluster = Cluster(config(queue("default", properties={"fairhorn.budget": texts["fairhorn.budget"]})))
    attributes = {"block": "a", "rack": "1", "tpu.product": "v5", **tags("inventory", "soft-taints")}
    cluster.node("n", attributes, vcore=8, tpu=2)
    cluster.app("a", tags=tags("topology", "min-resources", "override"))
    cluster.ask("a", vcore=1, tpu=1, node="n", tags=tags("grants", "fraction", "devices"))
    cluster.ask("a", 2, vcore=1, runtime=60, tags=tags("claims", "parts", "rank", "preferences"))
    cluster.ask("a", vcore=1, tpu=1, tags=tags("fraction"))
    cluster.wait(3)
    cluster.scheduler.reader.explain("a")
    return cluster


def test_the_sound_texts_are_all_placed():
    assert play({}).running("a") == 4


@pytest.mark.parametrize("name", SOUND)
def test_a_damaged_text_is_refused_by_name_or_scheduled(name):
    outcomes = Counter()
    for seed in {*range(50), *seeds(50)}:
        try:
            warnings = play({name: damaged(SOUND[name], random.Random(seed))}).scheduler.config.warnings
            causes = [each.message for each in warnings]
        except Rejected as error:
            causes = [str(error)]
        assert all(name in cause for cause in causes), (seed, causes)
        outcomes[bool(causes)] += 1
    assert outcomes[True] and outcomes[False]
