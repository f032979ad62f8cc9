from tests.faults.simulation import simulate

MUST_HAPPEN = [
    "registrations",
    "reloads",
    "moves",
    "admissions",
    "fairhorn/devices",
    "fairhorn/grants",
    "ApplicationOverridden",
    "Placed",
    "Released",
    "AllocationRejected",
    "ApplicationRejected",
    "TIMEOUT",
    "PREEMPTED_BY_SCHEDULER",
    "PLACEHOLDER_REPLACED",
    "Completed",
    "Failed",
]


def test_nothing_is_lost_doubled_or_overfilled_on_a_bad_network():
    seen = simulate(range(8))
    for seed in range(8, 30):  # a preemption comes in about one run of three
        if not all(seen[name] for name in MUST_HAPPEN):
            seen += simulate([seed])
    assert [name for name in MUST_HAPPEN if not seen[name]] == []


def test_a_seed_always_tells_the_same_story():
    assert simulate([11]) == simulate([11])
