import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairhorn_shims.kubeapi.quantity import (
    INT64_MAX,
    NANO,
    QuantityError,
    canonical,
    canonical_for,
    parse,
)
from tests.cluster import builders

SUFFIXES = {
    **{name: Fraction(1000) ** (n - 3) for n, name in enumerate(["n", "u", "m", "", *"kMGTPE"])},
    **{f"{name}i": 1024**n for n, name in enumerate("KMGTPE", 1)},
    **{f"{letter}{n:+}": Fraction(10) ** n for letter, n in zip("eE" * 6, range(-33, 33, 6), strict=False)},
}
seeded = settings(derandomize=True, max_examples=300, deadline=None)


@pytest.mark.parametrize(
    ("text", "milli", "units"),
    [
        ("0.1", 100, 1),
        ("100u", 1, 1),
        ("100m", 100, 1),
        ("1.1Ki", 1126400, 1127),
        ("129e6", 129 * 10**9, 129 * 10**6),
        ("1E3", 10**6, 1000),
        ("5.", 5000, 5),
        (".5", 500, 1),
        ("+1", 1000, 1),
        ("-0", 0, 0),
        ("0e999999999999", 0, 0),
        ("1e-999999999999", 1, 1),
        (2, 2000, 2),
        (0.3, 300, 1),
        (1e-07, 1, 1),
    ],
)
def test_examples(text, milli, units):
    exact = Fraction(parse(text), NANO)
    assert (math.ceil(exact * 1000), math.ceil(exact)) == (milli, units)


def test_the_edge_of_int64():
    assert parse("1E") == 10**18 * NANO
    assert parse("100Ei") == parse(str(INT64_MAX)) == INT64_MAX * NANO


@pytest.mark.parametrize(
    "text",
    [
        *[
            "",
            ".",
            "+",
            "Gi",
            "1K",
            "1GB",
            "1ki",
            "1 Gi",
            " 1",
            "1\n",
            "1e",
            "1e1.5",
            "1e3Ki",
            "1_000",
            "0x1",
            "\u0661",
        ],
        *[
            "-1",
            "-1n",
            "100E",
            "1e30",
            "1e999999999999",
            str(INT64_MAX + 1),
            "9" * 5000,
            math.inf,
            math.nan,
            True,
        ],
    ],
    ids=lambda text: ascii(text)[:20],
)
def test_refused(text):
    with pytest.raises(QuantityError):
        parse(text)


@seeded
@given(st.integers(0, 10**20), st.text("0123456789", max_size=14), st.sampled_from(sorted(SUFFIXES)))
def test_agrees_with_rational_arithmetic(whole, fraction, suffix):
    exact = math.ceil(Fraction(f"{whole}.{fraction}0") * SUFFIXES[suffix] * NANO)
    text = f"{whole}.{fraction}{suffix}"
    if exact <= INT64_MAX * NANO or suffix.endswith("i"):
        assert parse(text) == min(exact, INT64_MAX * NANO)
    else:
        with pytest.raises(QuantityError):
            parse(text)


@seeded
@given(st.text("0123456789.+-eEinumkKMG "))
def test_any_text_is_parsed_or_refused_and_survives_formatting(text):
    try:
        nanos = parse(text)
    except QuantityError:
        return
    assert parse(canonical(nanos)) == parse(canonical(nanos, binary=True)) == nanos


async def test_the_api_server_agrees_on_values_and_keeps_our_canonical_form(admin):
    typed = [
        f"{n}{suffix}" for n in ("1.5", "1024", "2000", ".125") for suffix in ("", "k", "M", "Ki", "Gi", "e2")
    ]
    room = {f"example.test/r{n}": text for n, text in enumerate(typed) if parse(text) % NANO == 0}
    room |= {f"hugepages-{n}": text for n, text in enumerate(typed)}
    ours = {name: canonical_for(name, parse(text)) for name, text in room.items()}
    for name, amounts in (("typed", room), ("ours", ours)):
        quota = builders.manifest("v1", "Node", name, status={"capacity": amounts})
        stored = (await admin.create(quota))["status"]["capacity"]
        assert {key: parse(text) for key, text in stored.items()} == {
            key: parse(t) for key, t in room.items()
        }
    assert stored == ours
