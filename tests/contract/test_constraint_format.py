import itertools
import json
import random

import pytest

from fairhorn_contract import constraints
from fairhorn_contract.constraints import matches, merged, parse_constraints


def parsed(**fields):
    return parse_constraints(json.dumps({"version": 1, **fields}))


def exists(count):
    return [{"key": f"k{n}", "op": "exists"} for n in range(count)]


def test_rules_of_all_kinds_count_towards_one_limit():
    rule = {"select": [exists(1)], "over": "host"}
    rules = {"affinity": [rule | {"over": ["host"]}] * 10, "antiAffinity": [rule] * 10}
    assert len(parsed(**rules, spread=[rule] * 12).spread) == 12
    with pytest.raises(ValueError, match="33 affinity, anti-affinity and spread rules, and the limit is 32"):
        parsed(**rules, spread=[rule] * 13)


def test_the_tests_of_all_matches_count_towards_one_limit():
    spread = [{"select": [exists(50)], "over": "host", "nodes": [[exists(6)]]}]
    assert parsed(nodes=[[exists(200)]], spread=spread).nodes
    with pytest.raises(ValueError, match="257 tests, and the limit is 256"):
        parsed(nodes=[[exists(201)]], spread=spread)
    with pytest.raises(ValueError, match="1000 tests"):
        parsed(antiAffinity=[{"select": [[]] * 1000, "over": "host"}])


def test_a_list_of_hosts_is_one_test_however_it_is_written():
    zone = {"key": "zone", "op": "in", "values": ["a"]}
    hosts = [[{"key": "host", "op": "in", "values": [f"h{n}"]}, zone] for n in range(2000)]
    (match,) = parsed(nodes=[hosts]).nodes
    assert [len(alternative) for alternative in match] == [2]
    assert matches(match, {"host": "h1999", "zone": "a"})
    assert not matches(match, {"host": "h1999", "zone": "b"})
    assert not matches(match, {"host": "h2000", "zone": "a"})


def test_merging_alternatives_changes_no_verdict():
    rng = random.Random(1)
    nodes = [
        {k: v for k, v in zip("xy", pair, strict=True) if v}
        for pair in itertools.product(["", *"abc"], repeat=2)
    ]

    def any_test():
        op = rng.choice(["in", "in", "in", "notIn", "exists"])
        return constraints.Test(rng.choice("xy"), op, frozenset(rng.sample("abc", rng.randrange(3))))

    shortened = 0
    for _ in range(1000):
        match = tuple(tuple(any_test() for _ in range(rng.randrange(3))) for _ in range(rng.randrange(6)))
        shorter = merged(match)
        shortened += len(shorter) < len(match)
        assert [matches(shorter, node) for node in nodes] == [matches(match, node) for node in nodes], match
    assert shortened > 20


def test_what_is_encoded_reads_back_the_same():
    original = parsed(
        labels={"a": "b"},
        tolerate=[{}, {"key": "gpu", "value": ""}],
        spread=[{"select": [[{"key": "a", "op": "in", "values": ["c", "b"]}]], "over": "rack", "maxSkew": 2}],
    )
    assert parse_constraints(original.encode()) == original
    assert '"values":["b","c"]' in original.encode()
