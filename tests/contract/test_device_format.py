import json
import re
from pathlib import Path

import pytest

from fairhorn_contract import devices, tags

PARSERS = {
    tags.INVENTORY: devices.parse_inventory,
    tags.CLAIMS: devices.parse_claims,
    tags.GRANTS: devices.parse_grants,
}
PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
EXAMPLES = dict(re.findall(r"```json (fairhorn/\S+)\n(.*?)```", PAGE, re.DOTALL))


def group(**fields):
    return {"names": ["a"], "kind": "k", "resources": ["r"], **fields}


def inventory(*groups):
    return tags.INVENTORY, {"version": 1, "groups": groups}


def claims(*each):
    return tags.CLAIMS, {"version": 1, "claims": each}


def choice(**fields):
    return claims({"requests": [[{"resource": "r", **fields}]]})


@pytest.mark.parametrize("tag", PARSERS)
def test_the_protocol_pages_examples_survive_a_round_trip(tag):
    assert json.loads(devices.encode(PARSERS[tag](EXAMPLES[tag]))) == json.loads(EXAMPLES[tag])


def test_a_choice_matches_by_resource_and_kind_and_takes_a_part_only_of_what_has_parts():
    gpus, nics = devices.parse_inventory(EXAMPLES[tags.INVENTORY]).groups
    (quarter, whole), (card,) = devices.parse_claims(EXAMPLES[tags.CLAIMS]).claims[0].requests
    assert [each.accepts(gpus) for each in (quarter, whole, card)] == [True, False, False]
    assert card.accepts(nics)
    assert quarter.part_of(gpus) == {"memory": 20480}
    assert devices.Choice("example.com/nic", parts={"CX7": {}}).part_of(nics) is None


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (inventory(group(), group(kind="other")), "two devices named .a."),
        (inventory(group(names=list(map(str, range(2049))))), "2049 devices, and the limit is 2048"),
        (inventory(group(resources=["r", "r"])), r"listed twice.*groups\[0\].resources"),
        (inventory(group(capacity={"memory": -1})), r"groups\[0\].capacity"),
        (inventory(group(colour="red")), "unknown field `colour`"),
        (inventory(group(attributes={"a": "x" * 300_000})), "characters, and the limit"),
        ((tags.CLAIMS, {"version": 2}), "version"),
        (claims({}), "needs `requests`"),
        (claims({"requests": [[]]}), r"requests\[0\]"),
        (claims({"shared": "a"}, {"shared": "a"}), r"listed twice.*claims\[1\]"),
        (choice(count=33), "<= 32.*count"),
        (choice(count="some"), "count"),
        (choice(ties=[0]), "names tie 0, and its claim has 0"),
        ((tags.GRANTS, [{"device": "a"}]), "missing required field `resource`"),
    ],
)
def test_a_fault_is_named(sent, cause):
    tag, value = sent
    with pytest.raises(ValueError, match=cause):
        PARSERS[tag](json.dumps(value))


def test_device_names_come_by_resource():
    assert devices.parse_devices('{"nvidia.com/gpu": ["3"]}') == {"nvidia.com/gpu": ("3",)}
    with pytest.raises(ValueError, match="Expected `str`"):
        devices.parse_devices('{"nvidia.com/gpu": [3]}')


@pytest.mark.parametrize(
    ("number", "thousandths"), [("0.25", 250), (" .5 ", 500), ("1", 1000), ("0.0001", 1), (0.1 + 0.2, 300)]
)
def test_a_fraction_is_rounded_up_to_thousandths(number, thousandths):
    assert devices.parse_fraction(f"gpu={number}") == ("gpu", thousandths)


@pytest.mark.parametrize("text", ["0.5", "gpu=", "gpu=0", "gpu=1.5", "gpu=-0.5", "gpu=nan", "a=0.5,b=0.5"])
def test_a_bad_fraction_is_quoted(text):
    with pytest.raises(ValueError, match=re.escape(text)):
        devices.parse_fraction(text)


def test_a_part_is_charged_its_largest_share():
    capacity = {"memory": 80, "encoders": 3, "none": 0}
    assert devices.charge_for({"memory": 20, "encoders": 1}, capacity) == 334
    assert devices.charge_for({"memory": 20}, capacity) == 250
    assert devices.charge_for({}, capacity) == devices.charge_for({}, {}) == 1
    assert devices.charge_for(None, capacity) == devices.charge_for({"memory": 1}, None) == 1000
