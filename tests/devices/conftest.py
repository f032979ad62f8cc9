"""A failed test shows its world's log."""

from tests.planner.conftest import pytest_runtest_makereport as pytest_runtest_makereport
