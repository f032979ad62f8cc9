"""A failed test shows its world's log: both ends, or with FAIRHORN_TEST_LOG=all the whole."""

import os
import sys

import pytest

from tests.planner.world import World


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if call.when == "call":
        world, World.latest = World.latest, None
        if world and report.failed:
            whole = os.environ.get("FAIRHORN_TEST_LOG") == "all"
            report.sections.append(("the world", world.report(sys.maxsize) if whole else world.report()))
    return report
