import json

import pytest

from fairhorn_contract.topology import Part, Topology, encode_parts, parse_parts, parse_rank, parse_topology


def test_a_domain_is_the_whole_path_down_to_its_level():
    topology = parse_topology('{"levels": ["block", "rack", "host"], "required": "rack"}')
    assert topology.down_to(topology.required) == ("block", "rack")
    assert topology.down_to(topology.preferred) == ()


def test_what_is_written_reads_back():
    whole = Topology(("block", "rack"), preferred="rack")
    parts = (Part(("block", "rack"), "block"), Part(("block", "rack"), "rack", name="3", size=8))
    assert parse_topology(whole.encode()) == whole
    assert parse_parts(encode_parts(parts)) == parts


@pytest.mark.parametrize(
    ("parse", "value", "fault"),
    [
        (parse_topology, {"required": "rack"}, "levels"),
        (parse_topology, {"levels": []}, "levels"),
        (parse_topology, {"levels": [""]}, "levels"),
        (parse_topology, {"levels": list("abcdefghijklmnopq")}, "16"),
        (parse_topology, {"levels": ["rack", "rack"]}, "twice"),
        (parse_topology, {"levels": ["rack"], "required": "row"}, "required level 'row'"),
        (parse_topology, {"levels": ["rack"], "preferred": "row"}, "preferred level 'row'"),
        (parse_topology, {"levels": ["rack"], "requires": "rack"}, "requires"),
        (parse_topology, {"levels": ["r" * 40_000]}, "characters"),
        (parse_parts, {"levels": ["rack"]}, "array"),
        (parse_parts, [{"levels": ["rack"], "size": -1}], "size"),
        (parse_parts, [{"levels": ["rack"]}] * 9, "9 parts"),
        (parse_rank, -1, "whole number"),
        (parse_rank, 1.5, "whole number"),
    ],
)
def test_a_fault_is_named(parse, value, fault):
    with pytest.raises(ValueError, match=fault):
        parse(json.dumps(value))
