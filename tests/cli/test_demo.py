"""The demo, and the other commands against the real server that it leaves running."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from typer.testing import CliRunner

from fairhorn_cli.main import app

DEMO = [sys.executable, "-m", "fairhorn_cli", "demo"]


@pytest.fixture(scope="module")
def printed():
    """What `demo --stay` has printed, while it runs."""
    with subprocess.Popen([*DEMO, "--stay"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            lines = []
            while not lines or "Ctrl-C" not in lines[-1]:
                lines.append(demo.stdout.readline())
                assert lines[-1], "".join(lines)
            yield "".join(lines)
        finally:
            demo.terminate()
    assert demo.returncode == 0


@pytest.fixture
def fairhorn(printed):
    address = re.search(r"export FAIRHORN_SCHEDULER=(\S+)", printed)[1]
    return lambda arguments: CliRunner().invoke(app, arguments, env={"FAIRHORN_SCHEDULER": address})


def test_the_demo_tells_who_got_what_and_why_the_rest_waits(tmp_path):
    done = subprocess.run(DEMO, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert done.stderr == ""
    assert dict(re.findall(r"^(\S+) \(root.*\n  -> (\d of \d)", done.stdout, re.MULTILINE)) == {
        "nightly-etl": "6 of 6",
        "asr": "3 of 3",
        "asr-rerun": "0 of 1",
        "notebooks": "4 of 4",
        "finetune": "3 of 3",
        "homework": "2 of 3",
        "pretrain": "0 of 3",
        "quick-eval": "1 of 1",
        "debug": "0 of 1",
    }
    assert {"queue limit", "nodes", "reservation", "budget"} <= set(
        re.findall(r"Cause: +([a-z ]+):", done.stdout)
    )
    assert "on rack-b-1, rack-b-2, rack-b-3" in done.stdout
    assert re.search(r"^notebooks .*\n  -> 4 of 4 started, on rack-a-1 ?\S*$", done.stdout, re.MULTILINE)
    assert "in about 2h" in done.stdout


def test_the_page_and_the_commands_that_it_suggests_work(printed, fairhorn):
    connection = HTTPConnection(re.search(r"http://(\S+?)/", printed)[1])
    connection.request("GET", "/")
    assert b"Fairhorn" in connection.getresponse().read()
    connection.close()
    suggestions = re.findall(r"^  fairhorn (.*)", printed, re.MULTILINE)
    assert [fairhorn(suggestion).exit_code for suggestion in suggestions] == [0, 0, 0]


def test_a_dry_run_changes_nothing(fairhorn):
    before = fairhorn("nodes -o json").stdout
    outcomes = [
        json.loads(fairhorn(f"dry-run {ask} -o json").stdout)["outcome"]
        for ask in (
            "vcore=1 --queue root.analytics",
            "nvidia.com/gpu=1 --queue root.students",
            "vcore=1 --queue x",
        )
    ]
    assert outcomes == ["STARTS", "WAITS", "REJECTED"]
    assert fairhorn("nodes -o json").stdout == before


@pytest.mark.parametrize(
    "arguments", ["explain typo", "nodes --rm typo", "nodes --partition typo", "apps --queue typo"]
)
def test_a_name_that_the_server_does_not_know_gets_one_line(fairhorn, arguments):
    result = fairhorn(arguments)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and "typo" in line and "cannot reach" not in line


def test_a_dry_run_says_that_a_gang_is_too_large_for_the_cluster(fairhorn):
    text = fairhorn("dry-run vcore=8 nvidia.com/gpu=4 --count 8 --queue root.research.vision").stdout
    assert "could not hold its whole gang even if they were empty" in " ".join(text.split())
