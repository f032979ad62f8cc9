import csv
import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from benchmarks import backfill
from fairhorn_cli.simulator import progress
from tests.simulator.helpers import EXAMPLES, simulate
from tests.web.browser import browser  # noqa: F401

SAMPLE = (EXAMPLES / "jobs.csv", "--nodes", EXAMPLES / "nodes.csv")
COMPARISON = (*SAMPLE, "--config", EXAMPLES / "queues.yaml", "--compare", EXAMPLES / "guaranteed.yaml")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_one_run_has_a_row_for_each_queue():
    output = simulate(*SAMPLE).stdout
    assert re.search(r"QUEUE +JOBS .*VCORE USE +MEDIAN WAIT +P95 WAIT +WORST WAIT +PREEMPTIONS", output)
    assert re.findall(r"^(\S+)  +(\d+) ", output, re.M) == [
        ("root.product", "6"),
        ("root.research", "8"),
        ("(all)", "14"),
    ]


def test_a_comparison_is_side_by_side():
    output = simulate(*COMPARISON).stdout
    assert re.search(r"MEASURE +queues.yaml +guaranteed.yaml", output)
    assert re.search(r"preemptions +0 +[1-9]", output)


def test_json_shows_what_a_guarantee_buys():
    runs = json.loads(simulate(*COMPARISON, "-o", "json").stdout)["runs"]
    before, after = (run["queues"]["root.product"]["wait"]["worst"] for run in runs)
    assert after < before
    assert len(runs[0]["jobs"]) == 14


def test_two_runs_give_identical_output_whatever_the_hash_seed(tmp_path):
    def output(seed):
        page = tmp_path / f"{seed}.html"
        arguments = [*COMPARISON, "--backfill", "both", "-o", "json", "--report", page]
        command = [sys.executable, "-m", "fairhorn_cli", "simulate", *arguments]
        return subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}), page.read_bytes()

    assert output("1") == output("2")


def test_progress_stays_out_of_the_results(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    result = simulate(*SAMPLE, "-o", "json")
    assert result.stderr.endswith("14 of 14 jobs\n")
    assert json.loads(result.stdout)


def test_users_text_stays_text_and_the_page_needs_no_other_file(tmp_path):
    name, workload, nodes = '<script>"$x\x1b[2J', tmp_path / "<img>.csv", tmp_path / "nodes.csv"
    resource = 'resource:" onload="<b>'
    with workload.open("w") as jobs, nodes.open("w") as cluster:
        csv.writer(jobs).writerows(
            [["job", "submit", "runtime", resource], [name, 0, 1, 9], ["fits", 0, 9, 1]]
        )
        csv.writer(cluster).writerows([["node", resource], ["n", 2]])
    output = simulate(workload, "--nodes", nodes, "--report", tmp_path / "out.html").stdout
    page = Page(tmp_path / "out.html")
    for shown in (output, page.text):
        assert "1 job can never finish" in shown
        assert r'<script>"$x\x1b[2J' in shown
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "b", "link"}
    assert not page.attributes & {"src", "href", "onload"}


async def test_tasks_that_never_start_count_as_waiting(tmp_path, browser):  # noqa: F811
    jobs = "job,submit,runtime,gpu,queue\nfits,0,100,1,a\nhuge,10,100,2,a\nlate,500,100,2,a\nalone,10,9,2,b\n"
    (tmp_path / "jobs.csv").write_text(jobs)
    (tmp_path / "nodes.csv").write_text("node,gpu\nn,1\n")
    arguments = (tmp_path / "jobs.csv", "--nodes", tmp_path / "nodes.csv")
    assert re.search(r"root.a .* for ever +for ever +for ever", simulate(*arguments).stdout)
    (run,) = json.loads(simulate(*arguments, "-o", "json", "--report", tmp_path / "out.html").stdout)["runs"]
    assert (run["total"]["wait"]["worst"], run["total"]["wait_of_all"]["worst"]) == (0, None)
    page = await browser.new_page()
    await page.goto((tmp_path / "out.html").as_uri())
    plot = page.locator("figure", has_text="Tasks waiting")
    line_ends_at = await plot.locator("[stroke-width]").evaluate(
        "p => p.getPointAtLength(p.getTotalLength()).y"
    )
    three = await plot.get_by_text("3", exact=True).evaluate("t => [t.getBBox().y, t.getBBox().height]")
    assert 0 < line_ends_at - three[0] < three[1]
    bars = page.locator("figure", has_text="Median wait").get_by_text(re.compile("^root|for ever"))
    assert await bars.all_text_contents() == ["root.a", "for ever", "root.b", "for ever"]


def test_a_report_can_be_made_when_nothing_ran(tmp_path):
    (tmp_path / "nodes.csv").write_text("node,gpu\nn,1\n")
    simulate(EXAMPLES / "jobs.csv", "--nodes", tmp_path / "nodes.csv", "--report", tmp_path / "out.html")
    assert "14 jobs can never finish" in Page(tmp_path / "out.html").text


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--nodes", "node,gpu\nn,many", "file:2: nvidia.com/gpu: 'many' is not a quantity"),
        ("--compare", "partitions:\n- name: default", "file:2: "),
        ("--config", "partitions: []", "file: to be simulated it needs one partition"),
        ("--config", None, "file: No such file"),
    ],
)
def test_bad_input_is_one_line(option, content, message, tmp_path):
    if content:
        (tmp_path / "file").write_text(content)
    result = simulate(*SAMPLE, option, tmp_path / "file")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_the_report_never_replaces_an_input(tmp_path):
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("node,gpu\nn,1\n")
    assert simulate(EXAMPLES / "jobs.csv", "--nodes", nodes, "--report", nodes).exit_code == 1
    assert nodes.read_text() == "node,gpu\nn,1\n"


def test_the_backfill_benchmark_runs(capsys):
    backfill.main(["--days", "0.1", "--loads", "0.9", "--seeds", "1"])
    assert re.findall(r" (on|off) +[\d.]+%", capsys.readouterr().out) == ["off", "on"]
