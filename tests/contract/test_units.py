import pytest

from fairhorn_contract.units import (
    format_duration,
    format_quantity,
    format_resources,
    parse_duration,
    parse_quantity,
)


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("vcore", "2", 2000),
        ("vcore", "500m", 500),
        ("vcore", "0.5", 500),
        ("vcore", ".001", 1),
        ("vcore", "1k", 1_000_000),
        ("cpu", "2", 2),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "1.1Ki", 1127),
        ("memory", " 10 G ", 10**10),
        ("memory", "2e3", 2000),
        ("memory", "2E", 2 * 10**18),
        ("memory", "010", 10),
        ("memory", "9223372036854775807", 2**63 - 1),
    ],
)
def test_a_quantity_is_read_exactly(resource, text, amount):
    parsed = parse_quantity(resource, text)
    assert (parsed, type(parsed)) == (amount, int)


@pytest.mark.parametrize(
    ("resource", "text", "cause"),
    [
        ("memory", "", "not a quantity"),
        ("memory", "1,000", "not a quantity"),
        ("memory", "\N{ARABIC-INDIC DIGIT ONE}", "not a quantity"),
        ("memory", "1e999999999", "not a quantity"),
        pytest.param("memory", "9" * 5000, "not a quantity", id="long"),
        ("memory", "-1", "negative"),
        ("memory", "4GB", "unknown suffix"),
        ("memory", "4K", "unknown suffix"),
        ("memory", "512m", "only vcore"),
        ("memory", "8Ei", "too large"),
        ("vcore", "10P", "too large"),
        ("vcore", "0.0005", "whole number of thousandths"),
        ("nvidia.com/gpu", "0.5", "whole number"),
    ],
)
def test_a_bad_quantity_is_refused_with_its_cause(resource, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_quantity(resource, text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("30s", 30), ("1h30m", 5400), ("1.5h", 5400), ("1m5ms", 60.005), ("-2m", -120), ("5µs", 5e-6)],
)
def test_a_duration_is_read_as_in_go(text, seconds):
    assert parse_duration(text) == seconds


def test_a_day_is_24_hours():
    assert (parse_duration("7d"), parse_duration("1d2h30m")) == (7 * 24 * 3600, 26.5 * 3600)


@pytest.mark.parametrize("text", ["", "30", "s", "1w", "1h 30m", "1h-5m", "1e3s", "3000000h", "1s" * 60])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("vcore", 1500, "1.5"),
        ("vcore", 10_000, "10"),
        ("vcore", -1, "-0.001"),
        ("memory", 0, "0"),
        ("memory", 1000, "1k"),
        ("memory", 1001, "1001"),
        ("memory", 3 << 29, "1.5Gi"),
        ("memory", 1000 << 20, "1000Mi"),
        ("memory", 500 * 10**9, "500G"),
        ("memory", (1 << 30) + (100 << 20), "1.1Gi"),
        ("hugepages-2Mi", 4 << 20, "4Mi"),
        ("pods", 2048, "2048"),
    ],
)
def test_a_quantity_is_shown_in_human_units(resource, amount, text):
    assert format_quantity(resource, amount) == text


def test_resources_are_shown_in_order_of_name():
    resources = {"vcore": 1500, "nvidia.com/gpu": 2, "memory": 4 << 30}
    assert format_resources(resources) == "4Gi memory, 2 nvidia.com/gpu, 1.5 vcore"
    assert format_resources({}) == "nothing"


@pytest.mark.parametrize("text", ["0s", "1ns", "1.5µs", "100ms", "1.1s", "1m0s", "1h0m0s", "-26h3m0.3s"])
def test_a_duration_is_shown_as_in_go(text):
    assert format_duration(parse_duration(text)) == text
