"""Seeded fuzzing: a parser gives a sound result or its own error, and nothing else."""

import json
import random
from collections import Counter
from contextlib import suppress

import pytest
import yaml

from fairhorn_contract.units import (
    INT64_MAX,
    format_duration,
    format_quantity,
    parse_duration,
    parse_quantity,
)
from fairhorn_scheduler.config import ConfigError, load_config
from fairhorn_scheduler.config.placement import place
from fairhorn_scheduler.messages import ApplicationSpec, Rejected
from tests.config.helpers import queues_of

SAMPLE = """\
partitions:
  - name: default
    nodesortpolicy: {type: fair, resourceweights: {vcore: 2}}
    preemption: {enabled: true}
    limits: [{users: [sue, "*"], maxresources: &small {vcore: 4, memory: 1Gi}}]
    placementrules:
      - {name: tag, value: namespace, filter: {type: deny, users: ["^s.*"], groups: [dev, ops]}}
      - name: user
        create: true
        parent: {name: fixed, value: root.a}
    queues:
      - name: a
        submitacl: sue dev
        maxapplications: 5
        properties: {fairhorn.weight: 2, preemption.delay: 1m, priority.offset: 3}
        childtemplate: {resources: {max: *small}}
        queues:
          - name: b
            maxapplications: 2
            resources: {max: {<<: *small, tpu: 1}, guaranteed: *small}
            limits: [{groups: [dev], maxapplications: 1}]
"""
SAMPLE_AS_JSON = json.dumps(yaml.safe_load(SAMPLE))
NUMBER_PIECES = [
    *"0123456789..+-eE kMGimshnu_,",
    "µ",
    "²",
    "\N{ARABIC-INDIC DIGIT ONE}",
    "9" * 19,
    "Gi",
    "ms",
]
YAML_PIECES = [
    *"[]{}:,-?*&!|>'\"#%@\\ \t\r\n\0\x85\ufeff\ud800é",
    *("<<: ", "*small", "&small ", "!!str ", "!%ff ", "\n---\n", '"\\U99999999"', "queues.yaml: |\n"),
]
VALUES = [
    None,
    "",
    "*",
    "root",
    "a",
    "fixed",
    "a.b",
    "@recovery@",
    "(",
    -1,
    0,
    0.5,
    1e999,
    2**64,
    True,
    [],
    {},
]


def number_like(rng):
    return "".join(rng.choices(NUMBER_PIECES, k=rng.randint(0, 6)))


def damaged_text(rng):
    text = SAMPLE
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", *YAML_PIECES]) + text[at + rng.choice([0, 0, 1, 8]) :]
    if rng.random() < 0.2:
        return text.encode(rng.choice(["utf-8", "utf-16"]), "surrogatepass")[: rng.randrange(3000)]
    return text


def slots(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def damaged_structure(rng):
    document = json.loads(SAMPLE_AS_JSON)
    for _ in range(rng.randint(1, 2)):
        (holder, key), (other, other_key) = rng.choices(list(slots(document)), k=2)
        holder[key] = json.loads(json.dumps(rng.choice([other[other_key], rng.choice(VALUES)])))
    return json.dumps(document, indent=1)


def outcome(source):
    try:
        config = load_config(source)
    except ConfigError as error:
        assert error.problems
        assert all(problem.message.isprintable() for problem in error.problems)
        return "refused"
    json.dumps(config.document)
    for partition in config.partitions:
        with suppress(Rejected):
            app = ApplicationSpec("app", "a", "sue", ("dev",), {"namespace": "a"})
            assert place(partition.placement_rules, app, queues_of(partition).get, forced=False).startswith(
                "root."
            )
    return "loaded"


@pytest.mark.parametrize("damage", [damaged_text, damaged_structure])
def test_a_damaged_file_loads_or_is_refused(damage):
    outcomes = Counter(outcome(damage(random.Random(seed))) for seed in range(1000))
    assert min(outcomes["loaded"], outcomes["refused"]) > 50


def test_a_quantity_is_in_range_and_survives_being_shown():
    rng, accepted = random.Random(1), 0
    for _ in range(20_000):
        resource, text = rng.choice(["vcore", "memory", "pods"]), number_like(rng)
        try:
            amount = parse_quantity(resource, text)
        except ValueError as error:
            assert str(error).startswith("'")
            continue
        accepted += 1
        assert 0 <= amount <= INT64_MAX
        again = parse_quantity(resource, format_quantity(resource, amount))
        assert again == (pytest.approx(amount, rel=0.005, abs=1) if resource == "memory" else amount)
    assert accepted > 1000


def test_a_duration_survives_being_shown():
    rng, accepted = random.Random(2), 0
    for _ in range(20_000):
        try:
            seconds = parse_duration(number_like(rng) + rng.choice(["", "s", "m", "h", "ns"]))
        except ValueError as error:
            assert "duration" in str(error)
            continue
        accepted += 1
        assert parse_duration(format_duration(seconds)) == seconds
    assert accepted > 1000
